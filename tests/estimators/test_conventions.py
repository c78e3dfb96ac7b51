"""scikit-learn's estimator checks, on every estimator that skabc exports."""

import dataclasses
import functools

import pytest
from scipy import stats
from sklearn.utils.estimator_checks import (
    check_estimator,
    check_estimators_unfitted,
    check_no_attributes_set_in_init,
    check_set_params,
)

import skabc
from skabc.estimators.base import Estimator

# The checks' data lie near 0 or near 100.
PRIOR = {"mu": stats.Mixture([stats.Normal(mu=0.0, sigma=3.0), stats.Normal(mu=100.0, sigma=3.0)])}
SMALL = {"n_simulations": 120, "n_particles": 10}
# An evaluation of a synthetic likelihood takes several simulations.
SYNTHETIC = {"n_simulations": 3300, "n_replicates": 5}


class Checkable:
    """The checks pass a y to everything, and data of any width."""

    def fit(self, X=None, y=None):
        return super().fit(X)

    def score(self, X=None, y=None):
        return super().score(X)

    def problem(self, *arguments):
        problem = super().problem(*arguments)
        simulator = skabc.vectorized(functools.partial(simulate, problem.observed[0].size))
        return dataclasses.replace(problem, simulator=simulator)


def simulate(width, mu, size, rng):
    return mu[..., None] + 3 * rng.standard_normal((*size, width))


def overall_mean(datasets):
    return datasets.reshape(len(datasets), -1).mean(axis=1)


def unused(mu, size, rng):
    raise AssertionError


KINDS = {
    name: type(name, (Checkable, kind), {"__module__": __name__})
    for name, kind in vars(skabc).items()
    if isinstance(kind, type) and issubclass(kind, Estimator) and kind is not skabc.ExactBayes
}
globals().update(KINDS)  # for pickle


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", KINDS)
def test_estimator_checks(name):
    estimator = KINDS[name](unused, PRIOR)
    if name == "NeuralLikelihood":  # Each of the checks' shapes of data would compile networks.
        for check in (check_no_attributes_set_in_init, check_set_params, check_estimators_unfitted):
            check(name, estimator)
        return
    estimator.set_params(**{k: v for k, v in SMALL.items() if k in estimator.get_params()})
    if "MDEstimator" in name or "Calibrated" in name:
        estimator.set_params(
            n_simulations=1500,
            distance=skabc.distances.Wasserstein(2, method="sliced", n_projections=2),
        )
    if name == "SyntheticLikelihood":
        estimator.set_params(summary=skabc.vectorized(overall_mean), **SYNTHETIC)
    expected = {"check_fit1d": "A vector is a sample of one column."}
    check_estimator(estimator, expected_failed_checks=expected, on_skip=None)
