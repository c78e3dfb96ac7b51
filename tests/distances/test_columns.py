import numpy as np
import ot
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from skabc.distances import CvM, Hellinger, Wasserstein

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(40, 3)), RNG.normal(0.5, 1.2, size=(40, 3))


@pytest.mark.parametrize("unit", [1, 1e-12])
@pytest.mark.parametrize("p", [1, 2])
def test_exact_transport_is_the_best_assignment(p, unit):
    costs = cdist(X, Y) ** p
    expected = costs[linear_sum_assignment(costs)].mean() ** (1 / p)
    assert Wasserstein(p, method="exact")(X * unit, Y * unit) / unit == pytest.approx(expected)


@pytest.mark.parametrize("p", [1, 2])
def test_sliced_transport_matches_pot(p):
    distance = Wasserstein(p, method="sliced").fit(X)
    expected = ot.sliced_wasserstein_distance(X, Y[:25], p=p, projections=distance.directions_.T)
    assert distance.measure(Y[None, :25])[0] == pytest.approx(expected)


def test_exact_transport_refuses_what_cannot_fit_in_memory():
    with pytest.raises(ValueError, match=r"at most 5,000 rows.*sliced"):
        Wasserstein(method="exact").fit(np.zeros((100_000, 2)))


@pytest.mark.parametrize("distance", [CvM(), Hellinger()])
def test_units_of_columns_do_not_matter_but_dependence_does(distance):
    units = np.array([1e-6, 1, 1e6])
    assert distance(X * units, Y * units) == pytest.approx(distance(X, Y), rel=1e-2)
    independent, again = RNG.normal(size=(2, 2000, 2))
    dependent = again @ np.linalg.cholesky([[1, 0.9], [0.9, 1]]).T
    assert distance(independent, dependent) > 2 * distance(independent, again)
