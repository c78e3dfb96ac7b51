import numpy as np
import pytest
from scipy import stats

from skabc import Prior
from skabc.methods.adjustment import adjust
from skabc.samplers import Particles


def accepted(prior, mean, observed, tolerance, sd):
    """Plain rejection for x ~ N(mean(θ), sd²)."""
    rng = np.random.default_rng(0)
    points, _ = prior.draw_inside(40_000, rng)
    gaps = rng.normal(mean(prior.values(points)), sd) - observed
    keep = np.abs(gaps) < tolerance
    outputs = np.column_stack([np.abs(gaps), gaps])[keep]
    return Particles(points[keep], np.full(keep.sum(), 1 / keep.sum()), outputs)


def test_a_wide_tolerance_is_corrected_to_the_conjugate_posterior():
    prior = Prior({"t": stats.norm()})
    particles = accepted(prior, lambda t: t[:, 0], 1, 2, sd=1)
    exact = stats.norm(0.5, np.sqrt(0.5))
    assert stats.kstest(particles.points[:, 0], exact.cdf).statistic > 0.1
    assert stats.kstest(adjust(particles, prior).points[:, 0], exact.cdf).statistic < 0.015


def test_modes_with_opposite_slopes_are_adjusted_apart():
    prior = Prior({"t": stats.norm(0, 30)})
    t = adjust(accepted(prior, lambda t: np.abs(t[:, 0]), 20, 4, sd=0.5), prior).points[:, 0]
    for mode in (t[t > 0], -t[t < 0]):
        assert mode.mean() == pytest.approx(20, abs=0.05)
        assert mode.std() == pytest.approx(0.5, rel=0.08)


def test_draws_stay_in_the_support_and_whole_numbers_stay_put():
    laws = {"a": stats.uniform(), "b": stats.expon(), "n": stats.poisson(3)}
    prior = Prior(laws, lambda a, b: a + b < 1.5)
    before = accepted(prior, lambda t: t.sum(axis=1), 0, 4, sd=0.5)
    after = adjust(before, prior)
    assert prior.contains(after.points).all()
    assert np.all(after.points[:, :2].mean(0) < before.points[:, :2].mean(0) - 0.02)
    np.testing.assert_array_equal(after.points[:, 2], before.points[:, 2])
