import numpy as np
import pytest
from scipy import stats

from skabc.methods.neural.coordinates import Inputs, Unbounded
from skabc.methods.neural.tempering import Draws, emulated, sample, temper, with_lost_regions
from skabc.problem import Prior
from skabc.samplers.mixture import Mixture

SPACE = Unbounded(Prior({"p": stats.beta(2, 3), "rate": stats.gamma(2), "t": stats.norm(0.5, 1)}))


def log_likelihood(u):
    p, rate, t = SPACE.points(u).T
    return 900 * np.log(p) + np.log1p(-p) + 3 * np.log(rate) - 1e4 * rate - 50 * (t**2 - 4) ** 2


def test_conjugate_posteriors_and_a_minor_mode_are_reached_from_the_prior():
    rng = np.random.default_rng(0)
    near = temper(SPACE, log_likelihood, 1.0, None, rng)
    draws = sample(SPACE, log_likelihood, near.proposal, 4000, rng)
    p, rate, t = SPACE.points(draws.u).T
    for values, law in (p, stats.beta(902, 4)), (rate, stats.gamma(5, scale=1 / 10_001)):
        assert draws.weights @ values == pytest.approx(law.mean(), abs=4 * law.std() / 4000**0.5)
    assert draws.weights @ (t < 0) == pytest.approx(1 / (1 + np.exp(2)), abs=0.02)


def test_a_run_stops_before_it_has_gone_far():
    draws = temper(SPACE, log_likelihood, 1.0, None, np.random.default_rng(0), max_shrinkage=2)
    assert not draws.arrived


@pytest.mark.parametrize(("wiggle", "emulates"), [(0, True), (0.3, False)])
def test_a_polynomial_stands_in_only_where_it_fits(wiggle, emulates):
    u, counts = np.random.default_rng(0).normal(5, 0.01, (1000, 3)), []

    def function(u):
        counts.append(len(u))
        return -1e4 * ((np.log(u) - 1.61) ** 2).sum(axis=1) + wiggle * np.sin(900 * u[:, 0])

    values = emulated(function, 0.03)(u)
    assert (sum(counts) < 100) == emulates
    np.testing.assert_allclose(values, function(u), atol=0.01)


def test_the_inputs_have_no_slope_along_a_whole_number():
    space = Unbounded(Prior({"k": stats.poisson(5), "x": stats.norm(0, 1e-6)}))
    u = space.coordinates(space.prior.draw(500, np.random.default_rng(0)))
    slopes = Inputs.fit(space, u).jacobian(u)
    assert not slopes[:, 0].any()
    np.testing.assert_allclose(slopes[:, 1, 2], 1e6, rtol=0.1)


def test_a_mode_that_has_just_gone_is_still_proposed():
    def around(*centres):
        k, rng = len(centres), np.random.default_rng(0)
        proposal = Mixture.from_roots(np.full(k, 1 / k), np.c_[list(centres)], np.ones((k, 1, 1)))
        return Draws(proposal.draw(200, rng), np.full(200, 0.005), np.zeros(200), proposal, True)

    moved, rng = around(1.0), np.random.default_rng(0)
    assert with_lost_regions(moved, around(0.0)) is moved
    proposal = with_lost_regions(moved, around(0.0, 20.0)).proposal
    assert 0.2 < (proposal.draw(2000, rng) > 10).mean() < 0.3
