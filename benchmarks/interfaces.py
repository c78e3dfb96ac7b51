"""CPU seconds of the main estimators through each interface, on small and large data.

Usage: python benchmarks/interfaces.py [--rows N ...]

The model is a logistic sample, on which nothing was tuned. Networks are compiled beforehand.
"""

import argparse
import time
import warnings

import numpy as np
from neural import header, line
from scipy import stats
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import skabc
from skabc.model_selection import replicate

PRIOR, TRUTH = {"centre": stats.norm(0, 3), "scale": stats.uniform(0, 5)}, {"centre": 1, "scale": 2}
SETTINGS = {
    skabc.NeuralLikelihood: {"n_simulations": 2000},
    skabc.CalibratedABC: {},
    skabc.MDEstimator: {},
    skabc.HellingerABC: {"n_simulations": 50_000},
}


def plain(centre, scale, size, rng):
    return rng.logistic(centre, scale, size)


@skabc.vectorized
def together(centre, scale, size, rng):
    return rng.logistic(centre, scale, size)


def on_table(estimator, y):
    if isinstance(estimator, skabc.MDEstimator):  # It must choose where to simulate.
        return None
    table = skabc.simulate(together, PRIOR, 10_000, size=len(y), random_state=0, verbose=False)
    return estimator.set_params(simulator=table).fit(y)


def in_grid(estimator, y):
    if isinstance(estimator, skabc.NeuralLikelihood):
        estimator.set_params(warm_start=True)
    priors = [PRIOR, PRIOR | {"centre": stats.norm(0, 1)}]
    return GridSearchCV(estimator, {"prior": priors}, cv=2, refit=False, error_score="raise").fit(y)


def in_study(estimator, y):
    def generate(rng):
        return plain(**TRUTH, size=len(y), rng=rng)

    return replicate(estimator, generate, TRUTH, 4, random_state=0, verbose=False)


INTERFACES = {
    "vectorised": lambda estimator, y: estimator.fit(y),
    "plain": lambda estimator, y: estimator.set_params(simulator=plain).fit(y),
    "pipeline": lambda estimator, y: make_pipeline(FunctionTransformer(), estimator).fit(y),
    "table of 10,000": on_table,
    "grid of 4 fits": in_grid,
    "study of 4 fits": in_study,
}


def seconds(interface, estimator, y):
    started = time.process_time()
    return "" if interface(clone(estimator), y) is None else f"{time.process_time() - started:.1f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[200, 2000])
    warnings.simplefilter("ignore")
    header("Estimator", "Rows", *INTERFACES)
    for kind, settings in SETTINGS.items():
        estimator = kind(together, PRIOR, random_state=0, verbose=False, **settings)
        for i, n in enumerate(parser.parse_args().rows):
            y = plain(**TRUTH, size=n, rng=np.random.default_rng(n))
            if not i:
                clone(estimator).fit(y)
            line(kind.__name__, f"{n:,}", *(seconds(f, estimator, y) for f in INTERFACES.values()))
