"""Data and priors that leave a search nothing to follow."""

import numpy as np
import pytest
from scipy import stats

import skabc
from tests.hard_inputs.common import assert_posterior, kinds, make, unsettled

pytestmark = unsettled
Z = stats.norm.ppf((np.arange(100) + 0.5) / 100)
CAUCHY = {"mu": stats.cauchy(), "sigma": stats.halfcauchy()}
VAGUE = {"mu": stats.norm(0, 2000), "sigma": stats.uniform(0, 5000)}


@kinds(["hellinger", "cvm"])
def test_data_far_in_the_tail_of_a_cauchy_prior(kind):
    fit = make(kind, skabc.models.Normal(), CAUCHY, n_simulations=200_000).fit(310 + 2 * Z)
    assert_posterior(kind, fit, [310, 2], np.array([0.2, 0.14]), bias=np.array([0, 1]))


@pytest.mark.parametrize("seed", range(3))
def test_calibrated_on_counts_that_are_all_zero(seed):
    simulator = skabc.vectorized(lambda rate, size, rng: rng.poisson(rate, size))
    fit = skabc.CalibratedABC(simulator, {"rate": stats.expon()}, random_state=seed).fit([0] * 20)
    assert_posterior("exact", fit, 1 / 21, 1 / 21)


def test_calibrated_on_constant_whole_numbers():
    fit = make(
        "calibrated", prior={"mu": stats.norm(0, 10)}, n_simulations=500_000, n_particles=1024
    )
    assert abs(fit.fit(np.full(30, 3)).params_["mu"] - 3) < 0.15


@pytest.mark.parametrize("seed", range(5))
def test_exact_far_in_the_tail_of_a_cauchy_prior(seed):
    fit = skabc.ExactBayes(skabc.models.Normal(), CAUCHY, random_state=seed)
    y = np.random.default_rng(0).normal(310, 2, 100)
    assert_posterior("exact", fit.fit(y), [y.mean(), 1.95], np.array([0.195, 0.14]), bias=0.2)


def test_synthetic_under_a_vague_prior():
    y = np.random.default_rng(0).normal(10, 2, 100)
    summary = skabc.summaries.Moments(2)
    fit = skabc.SyntheticLikelihood(skabc.models.Normal(), VAGUE, summary=summary, random_state=0)
    assert_posterior("synthetic", fit.fit(y), [y.mean(), 1.96], np.array([0.195, 0.145]), bias=0.2)
