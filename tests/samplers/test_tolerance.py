import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from skabc import Prior
from skabc.samplers.base import Round
from skabc.samplers.importance import ImportanceSample
from skabc.samplers.mixture import Mixture
from skabc.samplers.tolerance import Levels, running_size

PRIOR = Prior({"t": stats.uniform(-50, 100)})


def levels_of(points, weights):
    """Draws at the distances 1, 2, ..."""
    sample, distances = ImportanceSample(PRIOR), np.arange(1.0, len(points) + 1)[:, None]
    sample.add(Round(points[:, None], distances, None, len(points), np.log(weights)))
    return Levels([sample], 0.0)


def test_the_descent_stops_above_a_dip_though_the_size_recovers_below_it():
    weights = np.ones(20_000)
    weights[3000::1000] = 500
    levels = levels_of(np.tile([-1.0, 1.0], 10_000), weights)
    assert levels.sizes[2999] > 2999
    assert levels.descend(19_999, 100) > 5000
    assert levels.descend(2999, 100) == 99


def test_a_light_draw_far_out_holds_the_descent_up():
    points, weights = np.tile([-1.0, 1.0], 2000), np.ones(4000)
    weights[1000] = 15
    assert levels_of(points, weights).descend(3999, 500) == 499
    points[1000] = 40
    assert levels_of(points, weights).descend(3999, 500) > 3000


@given(st.lists(st.floats(0.01, 100), min_size=1, max_size=30))
def test_the_running_size_is_that_of_each_prefix(weights):
    naive = [
        sum(weights[:n]) ** 2 / np.square(weights[:n]).sum() for n in range(1, len(weights) + 1)
    ]
    np.testing.assert_allclose(running_size(np.array(weights)), naive, rtol=1e-8)


def test_weights_are_against_all_proposals_together():
    rng, sample = np.random.default_rng(0), ImportanceSample(PRIOR)
    normal = Mixture.from_roots(np.ones(1), np.zeros((1, 1)), np.full((1, 1, 1), 2.0))
    for proposal, points in (None, PRIOR.draw(30, rng)), (normal, normal.draw(70, rng)):
        sample.add(Round(points, np.abs(points), proposal, len(points)))
    expected = 0.01 / (30 * 0.01 + 70 * stats.norm.pdf(sample.points[:, 0], 0, 2))
    np.testing.assert_allclose(np.exp(sample.log_weights), expected)
