import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from statsmodels.stats.sandwich_covariance import S_hac_simple

import skabc
from skabc.methods.minimum_distance.resampling import Resampling
from skabc.methods.moments import calibration
from skabc.methods.moments.covariance import DataCovariance, clustered, newey_west
from skabc.methods.moments.support import Support, constrained_least_squares
from skabc.methods.moments.weighting import Weighting
from skabc.summaries import Means

SEEDS = st.integers(0, 2**32).map(np.random.default_rng)


@given(SEEDS, st.integers(1, 15))
def test_newey_west_against_statsmodels(rng, length):
    terms = rng.normal(3, 1, (30, 3)).cumsum(axis=0)
    expected = S_hac_simple(terms - terms.mean(axis=0), length - 1) / 30**2
    np.testing.assert_allclose(newey_west(terms, length), expected, rtol=1e-8)


@given(SEEDS)
def test_clusters_against_statsmodels(rng):
    y, groups = rng.normal(size=40), rng.permutation(np.r_[:6, rng.integers(6, size=34)])
    expected = sm.OLS(y, np.ones(40)).fit(cov_type="cluster", cov_kwds={"groups": groups})
    np.testing.assert_allclose(clustered(y[:, None], groups), expected.cov_params())


@given(SEEDS, st.booleans())
def test_a_bootstrap_of_clusters_keeps_them_whole(rng, balanced):
    groups = rng.permutation(np.arange(4).repeat(3 if balanced else [1, 2, 3, 4]))
    rows, labels = Resampling(len(groups), 1, groups).rows(rng)
    for label in range(4):
        drawn = rows[labels == label]
        assert drawn.tolist() == np.flatnonzero(groups == groups[drawn[0]]).tolist()
    assert not balanced or labels.tolist() == groups.tolist()


@given(SEEDS, st.integers(1, 4))
def test_constrained_least_squares_against_slsqp(rng, dim):
    matrix, target = rng.normal(size=(7, dim)), 5 * rng.normal(size=7)
    normals, slacks = rng.normal(size=(5, dim)), rng.random(5)
    x, active = constrained_least_squares(matrix, target, normals, slacks)
    best = optimize.minimize(
        lambda x: np.sum((matrix @ x - target) ** 2),
        np.zeros(dim),
        constraints=optimize.LinearConstraint(normals, ub=slacks),
        tol=1e-10,
    )
    np.testing.assert_allclose(x, best.x, atol=1e-4)
    np.testing.assert_allclose((normals @ x)[active], slacks[active], atol=1e-9)


def test_a_step_slides_along_a_curved_constraint():
    prior = skabc.Prior(dict.fromkeys("ab", stats.norm()), lambda a, b: a**2 + b**2 < 1)
    point, axes = np.array([0.9, 0.0]), np.eye(2)
    support = Support(prior, point, axes, np.zeros(2), 0.999)
    move, edges = support.step(axes, point - [3, 4], axes, 1e-12)
    assert len(edges)
    assert prior.contains(support.moved(move)[None])
    np.testing.assert_allclose(support.moved(move), [0.6, 0.8], atol=0.05)


@given(SEEDS)
def test_left_out_forms_against_leaving_out(rng):
    gaps = rng.normal(size=(12, 3))
    others = gaps[1:]
    gap = gaps[0] - others.mean(axis=0)
    expected = gap @ np.linalg.solve(np.cov(others.T), gap) / (1 + 1 / 11)
    assert calibration.left_out_forms(gaps)[0] == pytest.approx(expected)


def test_critical_values_for_few_clusters_are_students_and_hotellings():
    rng, one = np.random.default_rng(0), np.eye(1)
    draws = calibration.wishart_draws(1, DataCovariance(one, 6), rng)
    widened = calibration.calibrated(one, draws, one, one, Weighting())
    # From 4,000 draws this quantile has an error of 2%, and the normal one is 20% lower.
    assert 1.96 * widened.item() ** 0.5 == pytest.approx(stats.t.isf(0.025, 6), rel=0.07)
    draws = calibration.wishart_draws(3, DataCovariance(np.eye(3), 10), rng)
    critical = 3 * 10 / 8 * stats.f.isf(0.05, 3, 8)
    null = calibration.quadratic_forms(*draws)
    assert calibration.tail_probability(critical, 3, null) == pytest.approx(0.05, abs=0.011)
    assert calibration.tail_probability(critical, 3, None) < 0.002


def test_p_values_fall_steadily_past_the_last_draw():
    null = stats.chi2.ppf((np.arange(500) + 0.5) / 500, 2)
    statistics = np.linspace(0.1, 40, 200)
    found = np.array([calibration.tail_probability(x, 2, null) for x in statistics])
    assert (np.diff(found) <= 0).all()
    np.testing.assert_allclose(np.log(found), stats.chi2.logsf(statistics, 2), 0.02, 0.05)


@pytest.mark.parametrize("batched", [False, True])
def test_the_terms_of_means_average_to_them(batched):
    def terms(y):
        return {"level": y, "lagged": y[..., 1:] * y[..., :-1]}

    y = np.random.default_rng(0).normal(size=20)
    summary = Means(skabc.vectorized(terms) if batched else terms)
    assert summary(y).to_dict() == pytest.approx({"level": y.mean(), "lagged": y[1:] @ y[:-1] / 19})
    np.testing.assert_allclose(summary.fit(y).terms(y).mean(axis=0), summary(y))
    with pytest.raises(ValueError, match="a term for each row"):
        Means(np.mean)(y)
