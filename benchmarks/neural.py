"""NeuralLikelihood against exact Bayes, on the same data sets.

Usage: python benchmarks/neural.py [part ...] [--budget N|auto] [--datasets N] [--tasks NAME ...]

Prints Markdown. Fits and exact posteriors are kept in benchmarks/results, so a run resumes.
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from neural_fresh import FRESH
from neural_problems import OTHERS, TUNED, real_problems

import skabc
from skabc.methods.neural import tempering
from skabc.methods.neural.coordinates import Unbounded
from skabc.samplers.mixture import Mixture

TASKS = {task.__name__: task for task in TUNED + FRESH + OTHERS}
RESULTS = Path(__file__).parent / "results" / "neural"
DATA = Path(__file__).parents[2] / "shared" / "data"


def kept(name, compute, *arguments):
    """The result of ``compute``, from a file if it is there."""
    path = RESULTS / f"{name}.json"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(compute(*arguments), default=np.ndarray.tolist))
    return {key: np.array(value) for key, value in json.loads(path.read_text()).items()}


def exact(task, y):
    """Means and sds by ExactBayes or, where that is too slow, by importance sampling."""
    if not task.costly:
        function = skabc.vectorized(lambda _, **given: task.log_likelihood(y, **given))
        options = {"n_particles": 4000, "random_state": 0, "verbose": False}
        posterior = skabc.ExactBayes(function, task.prior, **options).fit([0, 1]).posterior_
    else:
        prior, rng = skabc.Prior(task.prior), np.random.default_rng(0)
        space = Unbounded(prior)

        def log_likelihood(u):
            given = prior.parameters(space.points(u))
            return task.log_likelihood(y, **{name: value[:, None] for name, value in given.items()})

        centre = space.coordinates(np.hstack(list(task.truth.values()), dtype=float)[None])
        proposal = Mixture.from_roots(np.ones(1), centre, 0.3 * np.eye(prior.dim)[None])
        proposal = tempering.temper(space, log_likelihood, 0.5, proposal, rng).proposal
        draws = tempering.sample(space, log_likelihood, proposal, 4000, rng)
        posterior = skabc.Posterior(prior.values(space.points(draws.u)), draws.weights)
    return {"mean": posterior.mean().to_numpy(), "sd": posterior.std().to_numpy()}


def fit(task, y, options, seed):
    started, budget = time.process_time(), options.budget
    given = {} if budget == "auto" else {"n_simulations": int(budget)}
    kind = getattr(skabc, options.estimator)
    fitted = kind(task.simulator, task.prior, random_state=seed, verbose=False, **given)
    with warnings.catch_warnings(action="ignore"):
        fitted.fit(task.given.get("X"), y, task.given.get("groups"))
    table = fitted.summary()
    if not hasattr(fitted, "posterior_"):
        table = pd.DataFrame({"mean": fitted.params_, "sd": fitted.bse_})
    return {column: table[column].to_numpy() for column in table} | {
        "seconds": time.process_time() - started,
        "simulations": fitted.n_simulations_,
        "outliers": 0 if fitted.outliers_ is None else int(fitted.outliers_.sum()),
        "warnings": fitted.warnings_,
    }


def fits(label, options, spoil=None):
    """For each data set, a fit and the exact posterior of the clean data, as stacked arrays."""
    name, _, n = label.partition(":")
    task, rows = TASKS[name](*map(int, n.split())), []
    for seed in range(options.datasets):
        y = task.data(seed)
        best = kept(f"exact/{label}-{seed}", exact, task, y)
        y = spoil(y, np.random.default_rng(seed)) if spoil else y
        key = f"{label}{'-spoiled' * bool(spoil)}-{options.budget}-{seed}"
        got = kept(f"{options.estimator}/{key}", fit, task, y, options, seed)
        rows.append(
            got | {"warnings": len(got["warnings"])} | {f"exact {k}": best[k] for k in best}
        )
    return task, {key: np.array([row[key] for row in rows]) for key in rows[0]}


def line(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells):
    print()
    line(*cells)
    line(*["---"] * len(cells))


def rms(x, axis=None):
    return np.sqrt(np.mean(np.square(x), axis))


def compare(labels, options, spoil=None):
    header("Problem", "n", "Error", "Sd ratio", "Simulations", "Seconds", "Warned")
    for label in options.tasks or labels:
        task, got = fits(label, options, spoil)
        ratios = np.exp(np.log(got["sd"] / got["exact sd"]).mean(axis=0))
        line(
            label.partition(":")[0],
            f"{task.n:,}",
            f"{rms((got['mean'] - got['exact mean']) / got['exact sd']):.2f}",
            f"{ratios.min():.2f} to {ratios.max():.2f}",
            f"{np.median(got['simulations']):,.0f}",
            f"{np.median(got['seconds']):.0f}",
            f"{np.count_nonzero(got['warnings'])} of {options.datasets}",
        )


def accuracy(options):
    compare([task.__name__ for task in TUNED + FRESH], options)


def sizes(options):
    compare(["g_and_k:30", "arma:30", "g_and_k:20000", "regression:20000"], options)


def gross(options):
    """2% of the rows move by 5 to 10 sds of the data."""

    def spoil(y, rng):
        rows, y = rng.choice(len(y), len(y) // 50, replace=False), y.copy()
        y[rows] += y.std() * rng.uniform(5, 10, len(rows)) * rng.choice([-1, 1], len(rows))
        return y

    compare(["arma", "regression"], options, spoil)


def panel(options):
    compare(["panel"], options)
    task, got = fits("panel", options)
    X, groups = sm.add_constant(task.given["X"]), task.given["groups"]
    mixed = [sm.MixedLM(task.data(seed), X, groups).fit() for seed in range(options.datasets)]
    best, errors = (np.array([getattr(m, key) for m in mixed]) for key in ("fe_params", "bse_fe"))
    gap, ratios = rms((got["mean"][:, :3] - best) / errors), (got["sd"][:, :3] / errors).mean(0)
    print(f"\nCoefficients against MixedLM: {gap:.2f} standard errors; sd ratios {ratios.round(2)}")


def mixture(options):
    """Frazier's mixture with 5% outliers at 9, against exact Bayes on the clean data."""
    spoil = lambda y, rng: skabc.datasets.contaminate(y, random_state=rng)  # noqa: E731
    task, got = fits("mixture", options, spoil)
    truth = np.array(list(task.truth.values()))
    header("", *task.truth)
    ratios = rms(got["mean"] - truth, 0) / rms(got["exact mean"] - truth, 0)
    line("RMSE ratio", *ratios.round(2))
    line("Coverage, %", *(100 * ((got["lower"] < truth) & (truth < got["upper"])).mean(0)).round())


def noise(options):
    """The spread of the means over seeds, on one data set, over their mcse."""
    header("Problem", "Spread over mcse")
    for label in options.tasks or ["gaussian", "mixture", "arma"]:
        task = TASKS[label]()
        runs = [
            kept(f"seeds/{label}-{options.budget}-{seed}", fit, task, task.data(0), options, seed)
            for seed in range(options.datasets)
        ]
        means, errors = (np.array([run[key] for run in runs]) for key in ("mean", "mcse"))
        line(label, f"{rms(means.std(axis=0, ddof=1) / rms(errors, 0)):.2f}")


def calibration(options):
    """Simulation-based calibration, with truths from the prior."""

    def ranks(task):
        given = {"n_simulations": int(options.budget), "verbose": False}
        estimator = skabc.NeuralLikelihood(task.simulator, task.prior, **given)
        found = skabc.diagnostics.check_calibration(
            estimator, task.n, n_replications=options.datasets, random_state=0
        )
        return {"passed": bool(found.passed), "ranks": found.ranks.to_numpy()}

    header("Problem", "Replications", "Passed", "In the central 90%")
    for label in options.tasks or ["gaussian", "mixture", "arma:100"]:
        name, _, n = label.partition(":")
        key = f"calibration/{label}-{options.budget}-{options.datasets}"
        got = kept(key, ranks, TASKS[name](*map(int, n.split())))
        inside = (np.abs(got["ranks"] - 0.5) < 0.45).mean()
        line(name, len(got["ranks"]), got["passed"], f"{inside:.0%}")


def real(options):
    if not DATA.exists():
        print(f"Skipped: the public data sets are not in {DATA}.")
        return
    header("Data", "Parameter", "Mean (sd)", "Reference (sd)", "Simulations", "Seconds")
    for name, (task, y, reference) in real_problems(DATA).items():
        if options.tasks and name not in options.tasks:
            continue
        got = kept(f"real/{name}-{options.budget}", fit, task, y, options, 0)
        for parameter, mean, sd, known in zip(
            task.prior, got["mean"], got["sd"], reference, strict=True
        ):
            cost = f"{got['simulations']:,}", f"{got['seconds']:.0f}"
            line(name, parameter, f"{mean:.4g} ({sd:.2g})", known, *cost)
        line(name, f"{got['outliers']} set aside", *got["warnings"])


PARTS = {f.__name__: f for f in (accuracy, sizes, panel, gross, mixture, noise, calibration, real)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--budget", default="2000", help="n_simulations, or auto for the default")
    parser.add_argument("--datasets", type=int, default=10)
    parser.add_argument("--tasks", nargs="*", help="in place of a part's own, as name or name:n")
    parser.add_argument("--estimator", default="NeuralLikelihood")
    arguments = parser.parse_args()
    for part in arguments.parts:
        PARTS[part](arguments)
