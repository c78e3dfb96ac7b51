import numpy as np
import ot
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from skabc.distances import MMD, Combined, CvM, Energy, Hellinger, KullbackLeibler, Wasserstein
from skabc.utils.samples import robust_scale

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


@pytest.mark.parametrize("distance", [CvM(), Hellinger(), Energy(), MMD()])
def test_units_of_columns_do_not_matter_but_dependence_does(distance):
    units = np.array([1e-6, 1, 1e6])
    assert distance(X * units, Y * units) == pytest.approx(distance(X, Y), rel=1e-2)
    independent, again = RNG.normal(size=(2, 2000, 2))
    dependent = again @ np.linalg.cholesky([[1, 0.9], [0.9, 1]]).T
    assert distance(independent, dependent) > 2 * distance(independent, again)


def scaled(*samples):
    return [sample / [robust_scale(column) for column in samples[0].T] for sample in samples]


@pytest.mark.parametrize("k", [2, 3])
def test_projection_averaged_cvm_matches_the_closed_form(k):
    """Two points fall on one side of a random plane with chance (π - their angle) / 2π."""
    pooled = np.vstack(scaled(X[:, :k], Y[:25, :k]))
    signs = np.append(np.full(40, 1 / 40), np.full(25, -1 / 25))
    total = 0
    for index, point in enumerate(pooled):
        arms = pooled - point
        arms /= np.maximum(np.linalg.norm(arms, axis=1, keepdims=True), 1e-300)
        chances = (np.pi - np.arccos((arms @ arms.T).clip(-1, 1))) / (2 * np.pi)
        chances[index, index] = 0.5  # The point itself counts on one side of its jump.
        total += signs @ chances @ signs / len(pooled)
    assert CvM(n_projections=900)(X[:, :k], Y[:25, :k]) ** 2 == pytest.approx(total, rel=0.02)
    assert CvM()(X[:, :k], Y[:25, :k]) ** 2 == pytest.approx(total, rel=0.1)


def test_energy_matches_the_sum_over_pairs():
    x, y = scaled(X, Y)
    expected = 2 * cdist(x, y).mean() - cdist(x, x).mean() - cdist(y, y).mean()
    assert Energy(n_projections=900)(X, Y) ** 2 == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("k", [1, 3])
def test_kullback_leibler_matches_a_naive_version_and_the_normal_formula(k):
    x, y = scaled(X[:, :k], Y[:30, :k])
    ratios = cdist(x, y).min(axis=1) / np.sort(cdist(x, x), axis=1)[:, 1]
    expected = k * np.log(ratios).mean() + np.log(30 / 39)
    assert np.log(KullbackLeibler()(X[:, :k], Y[:30, :k])) == pytest.approx(expected)
    x, y = np.random.default_rng(1).normal(size=(2, 20_000, k))
    assert np.log(KullbackLeibler()(x, y + 0.5)) == pytest.approx(k / 8, abs=0.06)
    with pytest.raises(ValueError, match="repeated rows"):
        KullbackLeibler()(x.round(), y)


def test_an_unfinished_solve_is_not_a_distance(monkeypatch):
    solve = ot.emd
    monkeypatch.setattr(ot, "emd", lambda *a, **k: solve(*a, **(k | {"numItermax": 3})))
    with pytest.warns(UserWarning, match="numItermax"):
        assert np.isnan(Wasserstein(method="exact")(X, Y[1:]))


def test_hellinger_sees_one_shifted_column_in_ten():
    x, *others = np.random.default_rng(2).normal(size=(21, 300, 10))
    distance = Hellinger().fit(x)
    same, shifted = (distance.measure(others + shift * np.eye(10)[3]) for shift in (0, 0.6))
    assert shifted.min() > same.max()


def test_combined_parts_count_in_units_of_their_noise():
    parts = Combined([("wasserstein", 0), ("cvm", [1, 2])])
    assert parts(X * [1e6, 1, 1], Y * [1e6, 1, 1]) == pytest.approx(parts(X, Y))
    each = [Wasserstein()(X[:, 0], Y[:, 0]), CvM()(X[:, 1:], Y[:, 1:])]
    assert parts.set_params(weights=[2, 5])(X, Y) == pytest.approx(
        np.hypot(2 * each[0], 5 * each[1])
    )
    with pytest.raises(ValueError, match="positions from 0 to 2"):
        Combined([("cvm", "price")])(X, Y)
