import numpy as np
import pytest
from scipy import stats

import skabc
from skabc.simulation import Simulation


def shifted(mu, size, rng):
    return mu + rng.standard_normal(size)


@pytest.mark.parametrize("n", [1, 37, 600])
@pytest.mark.parametrize("simulator", [shifted, skabc.vectorized(shifted)])
def test_columns_share_their_random_numbers_and_nothing_else_does(simulator, n):
    problem = skabc.MDEstimator(simulator, {"mu": stats.norm()}).problem(np.arange(50.0))
    points = np.random.default_rng(0).normal(size=(3, n, 1))
    with Simulation(problem, np.random.default_rng(0), 6 * n) as simulation:
        noise = [simulation.run_common(points, lambda y: y[:, :1], 1) - points for _ in range(2)]
    np.testing.assert_allclose(noise[0][1:], [noise[0][0]] * 2, atol=1e-12)
    assert len(np.unique(np.round([noise[0][0], noise[1][0]], 10))) == 2 * n
