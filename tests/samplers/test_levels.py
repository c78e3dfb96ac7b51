import numpy as np

from skabc.samplers.levels import Levels, choose_level


def test_the_descent_stops_before_a_tail_loses_its_last_draw():
    points, log_weights = np.random.default_rng(0).standard_normal((4000, 1)), np.zeros(4000)
    distances = np.arange(1.0, 4001)[:, None]
    assert Levels(points, distances, log_weights, 0).descend(np.inf, 500, wary=True) <= 520
    # One draw far out, with 2% of the mass at its own level: the effective size hardly shows it.
    points[2000], log_weights[2000] = 30, np.log(40)
    levels = Levels(points, distances, log_weights, 0)
    assert levels.sizes[2000] > 1000
    assert choose_level(levels.sizes, levels.masses, 500) == 499
    assert levels.descend(np.inf, 500, wary=True) > 2000
