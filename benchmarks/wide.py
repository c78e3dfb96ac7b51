"""Time, peak memory and the share of time outside the simulator, on every path that users take.

Usage: python benchmarks/wide.py [PATTERN] [--profile]

Prints Markdown, sorted by the seconds spent outside the simulator. Each case runs in a forked
process of its own. Budgets are cut so that a case simulates about 2e7 numbers, where its
estimator allows that. PATTERN, a regular expression, selects cases by name.
"""

import argparse
import cProfile
import multiprocessing
import pstats
import re
import resource
import time
import warnings

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, QuantileTransformer, StandardScaler
from statsmodels.tsa.statespace.sarimax import SARIMAX
from study import print_markdown

import skabc
from skabc import diagnostics, models
from skabc.preprocessing import LagEmbedding
from skabc.summaries import Autocovariances, Learned, Moments, Octiles
from skabc.utils.functions import is_vectorized

NUMBERS = 20_000_000
KINDS = [skabc.HellingerABC, skabc.CvMABC, skabc.WassersteinABC, skabc.CalibratedABC]
KINDS += [skabc.MDEstimator, skabc.SummaryABC, skabc.SyntheticLikelihood]
NORMAL = {"mu": stats.uniform(-5, 10), "sigma": stats.uniform(0, 5)}
CASES = {}


class Timed:
    """A simulator that adds up the time spent inside it."""

    seconds = 0.0

    def __init__(self, function, plain=False):
        self.function, self.is_vectorized = function, is_vectorized(function) and not plain

    def __call__(self, **arguments):
        started = time.perf_counter()
        result = self.function(**arguments)
        Timed.seconds += time.perf_counter() - started
        return result


class TimedRegression(Timed):
    def __call__(self, X, **arguments):
        return super().__call__(X=X, **arguments)


@skabc.vectorized
def columns(mu, sigma, size, rng):
    """Independent normal columns, one for each entry of mu."""
    return mu + np.expand_dims(sigma, -1) * rng.standard_normal((*np.ravel(size), mu.shape[-1]))


@skabc.vectorized
def linear(beta, sigma, X, size, rng):
    return np.vecdot(beta, X) + sigma * rng.standard_normal(size)


def build(kind, simulator, prior, y, **options):
    """An estimator with its default budget, or less for large data."""
    if kind in (skabc.SummaryABC, skabc.SyntheticLikelihood):
        options.setdefault("summary", Moments(2))
    estimator = kind(simulator, prior, random_state=0, verbose=False, **options)
    dim = (prior if isinstance(prior, skabc.Prior) else skabc.Prior(prior)).dim
    least = {skabc.SyntheticLikelihood: 150_000 * y[0].size ** 0.7}.get(kind, 2000)
    if kind in (skabc.CalibratedABC, skabc.MDEstimator):
        least = 2000 * dim
    budget = min(estimator.n_simulations, max(NUMBERS // y.size, int(least)))
    return estimator.set_params(n_simulations=budget)


def add_fit(name, kind, simulator, prior, y, *, plain=False, **options):
    estimator = build(kind, Timed(simulator, plain), prior, y, **options)
    CASES[f"{kind.__name__}, {name}"] = lambda: lambda: estimator.fit(y).n_simulations_


def add_estimators(rng):
    for kind in KINDS:
        for n in (20, 100, 2000, 100_000):
            if n < 100_000 or kind is not skabc.SyntheticLikelihood:  # That is 1e10 numbers.
                add_fit(f"n = {n:,}", kind, models.Normal(), NORMAL, rng.normal(1, 2, n))
        add_fit("plain", kind, models.Normal(), NORMAL, rng.normal(1, 2, 100), plain=True)
        for k in (2, 10):
            prior = NORMAL | {"mu": stats.uniform(np.full(k, -5), 10)}
            add_fit(f"{k} columns", kind, columns, prior, rng.normal(1, 2, (200, k)))
    for kind in (skabc.SummaryABC, skabc.WassersteinABC):
        prior = NORMAL | {"mu": stats.uniform(np.full(19, -5), 10)}
        options = {"method": "sliced"} if kind is skabc.WassersteinABC else {}
        add_fit("20 parameters", kind, columns, prior, rng.normal(1, 2, (20, 19)), **options)
    for n in (20, 100, 2000, 100_000):
        exact, y = skabc.ExactBayes(models.Normal(), NORMAL, verbose=False), rng.normal(1, 2, n)
        CASES[f"ExactBayes, n = {n:,}"] = lambda e=exact, y=y: lambda: e.fit(y).n_evaluations_


def add_distances(rng):
    two = NORMAL | {"mu": stats.uniform([-5, -5], 10)}
    for name in sorted(set(skabc.distances.NAMED) - {"hellinger", "cvm", "wasserstein"}):
        for n in (100, 2000):
            y = rng.normal(1, 2, n)
            add_fit(
                f"{name}, n = {n:,}", skabc.DistanceABC, models.Normal(), NORMAL, y, distance=name
            )
        y = rng.normal(1, 2, (200, 2))
        add_fit(f"{name}, 2 columns", skabc.DistanceABC, columns, two, y, distance=name)
    add_fit("exact transport", skabc.WassersteinABC, columns, two, rng.normal(1, 2, (50, 2)))
    counts = skabc.vectorized(lambda rate, size, rng: rng.poisson(rate, size))
    for kind in KINDS[:4]:
        add_fit("counts", kind, counts, {"rate": stats.uniform(0, 20)}, rng.poisson(4, 100))
    y = rng.normal(1, 2, 100)
    for sampler in ("rejection", "mcmc"):
        add_fit(sampler, skabc.WassersteinABC, models.Normal(), NORMAL, y, sampler=sampler)
    for summary in (Octiles(), Learned(), [np.mean, np.std]):
        name = type(summary).__name__
        add_fit(name, skabc.SummaryABC, models.Normal(), NORMAL, y, summary=summary)
    for step in (StandardScaler(), QuantileTransformer(n_quantiles=50), LagEmbedding()):
        add_fit(type(step).__name__, skabc.CvMABC, models.Normal(), NORMAL, y, transformer=step)


def add_models(rng):
    series = [models.MovingAverage(2), models.ARMA(), models.GARCH(), models.StochasticVolatility()]
    independent = [models.GAndK(), models.NormalMixture(), models.Stable(), models.MG1Queue()]
    for model in [*independent, *series, models.MultivariateGAndK()]:
        prior = model.default_prior
        truth = prior.parameters(prior.draw_inside(1, rng)[0])
        y = model(**{name: value[0] for name, value in truth.items()}, size=200, rng=rng)
        kind, options = skabc.HellingerABC, {}
        if model in series:
            kind, options = skabc.SummaryABC, {"summary": Autocovariances(3, of=np.abs)}
        add_fit(type(model).__name__, kind, model, prior, y, **options)
    y = rng.standard_normal(200)
    model = models.StateSpace(SARIMAX(y, order=(1, 0, 0)))
    prior = {"ar.L1": stats.uniform(-1, 2), "sigma2": stats.uniform(0, 3)}
    estimator = build(skabc.SummaryABC, Timed(model), prior, y, summary=Autocovariances(1))
    estimator.set_params(n_simulations=3000)
    CASES["SummaryABC, StateSpace"] = lambda: lambda: estimator.fit(y).n_simulations_


def add_uses(rng):
    y, X = rng.normal(1, 2, 500), rng.standard_normal((200, 2))
    abc = build(skabc.CvMABC, Timed(models.Normal()), NORMAL, y).set_params(n_simulations=10_000)
    slopes = {"beta": stats.norm([0, 0], 3), "sigma": NORMAL["sigma"]}
    response = linear(np.ones(2), 1, X, 200, rng)
    regression = build(skabc.CalibratedABC, TimedRegression(linear), slopes, response)

    def after_fit(use):
        def prepare():
            fitted = clone(abc).fit(y)
            return lambda: use(fitted)

        return prepare

    def predicting():
        regression.fit(X, response)
        return lambda: (regression.predict(X), regression.score(X, response))

    pair = {"normal": (abc.simulator, NORMAL), "unit": (abc.simulator, NORMAL | {"sigma": 1})}
    uses = {
        "score": lambda fitted: fitted.score(y),
        "sample of 1,000": lambda fitted: fitted.sample(1000),
        "check_fit": diagnostics.check_fit,
        "check_prior": diagnostics.check_prior,
        "check_convergence": diagnostics.check_convergence,
        "check_sensitivity": lambda f: diagnostics.check_sensitivity(f, {"flat": NORMAL}),
        "check_calibration, 20 fits": lambda f: diagnostics.check_calibration(
            f, n_replications=20, verbose=False
        ),
        "compare_models": lambda _: diagnostics.compare_models(pair, y[:100], verbose=False),
        "Pipeline": lambda _: make_pipeline(FunctionTransformer(np.log), abc).fit(np.exp(y)),
        "GridSearchCV, 11 fits": lambda _: GridSearchCV(abc, {"p": [1, 2]}).fit(y),
        "replicate, 20 fits": lambda _: skabc.model_selection.replicate(
            abc, lambda rng: rng.normal(1, 2, 100), {"mu": 1}, 20, verbose=False
        ),
    }
    CASES.update({name: after_fit(use) for name, use in uses.items()})
    CASES["CalibratedABC, regression"] = lambda: lambda: regression.fit(X, response).n_simulations_
    CASES["predict and score, regression"] = predicting


def measure(name, profile):
    job = CASES[name]()
    before, Timed.seconds = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, 0.0
    started = time.perf_counter()
    if profile:
        with cProfile.Profile() as profiler:
            result = job()
        pstats.Stats(profiler).strip_dirs().sort_stats("tottime").print_stats(8)
    else:
        result = job()
    seconds = time.perf_counter() - started
    return {
        "Case": name,
        "Simulations": f"{result:,}" if isinstance(result, int) else "",
        "Seconds": round(seconds, 2),
        "Outside": round(seconds - Timed.seconds, 2),
        "Share": f"{1 - Timed.seconds / seconds:.0%}",
        "Added MB": (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) // 1024,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--profile", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for add in (add_estimators, add_distances, add_models, add_uses):
        add(np.random.default_rng(0))
    cases = [(name, options.profile) for name in CASES if re.search(options.pattern, name)]
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        rows = pool.starmap(measure, cases, chunksize=1)
    print_markdown(pd.DataFrame(rows).sort_values("Outside", ascending=False))


if __name__ == "__main__":
    main()
