import pickle

import numpy as np
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import skabc
from tests.hard_inputs.common import (
    ESTIMATORS,
    EVERY,
    Y,
    draws,
    kinds,
    location,
    make,
    unsettled,
)


@kinds(EVERY, "minimum", "synthetic", "exact")
def test_a_tolerance_out_of_reach_keeps_the_budget_and_says_so(kind):
    sizes = []

    @skabc.vectorized
    def counted(mu, size, rng):
        sizes.append(len(mu))
        return location(mu, size, rng)

    with pytest.warns(ConvergenceWarning) as caught:
        fit = make(kind, counted, tolerance=1e-12, n_simulations=1000).fit(Y)
    assert any("tolerance=1e-12 was not reached" in str(warning.message) for warning in caught)
    assert fit.n_simulations_ == sum(sizes) <= 1000


@kinds(ESTIMATORS, "minimum")
def test_a_budget_that_is_too_small_warns_with_the_remedy(kind):
    budget = 33_000 if kind == "synthetic" else 1000
    with pytest.warns(ConvergenceWarning, match="aise n_(simulations|evaluations)"):
        make(kind, n_particles=4000, n_simulations=budget).fit(Y)


@kinds(ESTIMATORS)
def test_an_ample_budget_does_not_warn(kind):
    budget = 1_000_000 if kind == "synthetic" else 100_000
    assert make(kind, n_simulations=budget).fit(Y).warnings_ == []


@unsettled
@kinds(ESTIMATORS)
def test_refits_clones_and_pickles_agree_and_leave_no_trace(kind):
    prior = {"mu": stats.Normal(mu=1.0, sigma=0.5)}
    budget = 40_000 if kind in ("synthetic", "exact") else 1500
    estimator = make(kind, prior=prior, n_simulations=budget)
    before = pickle.dumps((estimator.get_params(), np.random.get_state()))  # noqa: NPY002
    first = draws(estimator.fit(Y))
    restored = pickle.loads(pickle.dumps(estimator))
    np.testing.assert_array_equal(draws(restored), first)
    estimator.fit(Y + 1)
    for again in (estimator, clone(estimator), restored):
        np.testing.assert_array_equal(draws(again.fit(Y)), first)
    assert pickle.dumps((estimator.get_params(), np.random.get_state())) == before  # noqa: NPY002
