"""How time and memory grow with workers, rows and the budget.

Usage: python benchmarks/scaling.py [part ...]

Prints Markdown. Run it on an idle machine with at least two cores.
"""

import multiprocessing
import resource
import tempfile
import time

import numpy as np
from calibrated import main
from joblib.externals.loky import get_reusable_executor
from scipy import stats
from study import print_markdown

import skabc
from skabc.models import Normal
from skabc.summaries import Moments

PRIOR = {"mu": stats.uniform(-5, 10), "sigma": stats.uniform(0, 5)}


def data(n):
    return np.random.default_rng(0).normal(1, 2, n)


def seconds(estimator, y):
    started = time.perf_counter()
    estimator.set_params(random_state=0, verbose=False).fit(y)
    return time.perf_counter() - started


def busy(mu, sigma, size, rng):
    """Keeps a core busy for 10 ms."""
    until = time.thread_time() + 0.01
    while time.thread_time() < until:
        pass
    return rng.normal(mu, sigma, size)


def run_workers(options):
    cases = {
        "10 ms, 4,000 simulations": (busy, 4000),
        "plain, 500,000": (lambda mu, sigma, size, rng: rng.normal(mu, sigma, size), 500_000),
        "vectorised, 500,000": (Normal(), 500_000),
    }
    rows = []
    for title, (simulator, budget) in cases.items():
        abc = skabc.WassersteinABC(simulator, PRIOR, n_simulations=budget)
        one = seconds(abc, data(100))
        with tempfile.TemporaryDirectory() as folder:
            stored = seconds(abc.set_params(checkpoint=f"{folder}/fit"), data(100))
        get_reusable_executor().shutdown()
        abc.set_params(n_jobs=2, checkpoint=None)
        cold, warm = (seconds(abc, data(100)) for _ in range(2))
        rows.append(
            {
                "Simulator": title,
                "One worker": f"{one:.2f} s",
                "With a checkpoint": f"{stored:.2f} s",
            }
            | {
                "Speed-up with two": f"{one / cold:.2f}",
                "Once they have started": f"{one / warm:.2f}",
            }
        )
    print_markdown(rows)


def run_rows(options):
    sizes, rows = (100, 1000, 10_000, 100_000), []
    for name in skabc.distances.NAMED:
        abc = skabc.DistanceABC(Normal(), PRIOR, distance=name, n_simulations=1000, n_particles=50)
        times = np.array([seconds(abc, data(n)) for n in sizes])
        cells = {f"n = {n:,}": f"{value:.2f}" for n, value in zip(sizes, times, strict=True)}
        rows.append(
            {"Distance": name} | cells | {"Largest step": f"{max(times[1:] / times[:-1]):.1f}"}
        )
    print_markdown(rows)


def peak_megabytes(kind, budget, options):
    seconds(kind(Normal(), PRIOR, n_simulations=budget, **options), data(100))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def run_memory(options):
    """The whole process's peak. The settings make each fit spend all of its budget."""
    cases = {
        skabc.HellingerABC: {},
        skabc.CvMABC: {"sampler": "mcmc"},
        skabc.WassersteinABC: {"sampler": "rejection"},
        skabc.SummaryABC: {"summary": Moments(4)},
        skabc.CalibratedABC: {"tolerance": 1e-9},
        skabc.SyntheticLikelihood: {"summary": Moments(4), "n_particles": 50_000},
    }
    rows = []
    for kind, settings in cases.items():
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            jobs = [(kind, budget, settings) for budget in (500_000, 5_000_000)]
            small, large = pool.starmap(peak_megabytes, jobs, chunksize=1)
        rows.append(
            {"Estimator": kind.__name__, "Sampler": settings.get("sampler", "")}
            | {"500,000": f"{small:.0f} MB", "5,000,000": f"{large:.0f} MB"}
        )
    print_markdown(rows)


if __name__ == "__main__":
    parts = [run_memory, run_workers, run_rows]  # A child starts with its parent's peak.
    main({part.__name__.removeprefix("run_"): part for part in parts}, __doc__)
