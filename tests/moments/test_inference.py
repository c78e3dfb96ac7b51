"""Weights, errors and tests, against closed forms and statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn.exceptions import ConvergenceWarning

import skabc
from skabc.models import Normal
from skabc.summaries import Means, Moments

# Published moments of a linear model, so that everything has a closed form.
NAMES = ["wealth", "debt $", "hours", "exits"]
G = np.array([[1.0, 0], [1, 1], [10, -20], [0.5, 2]])
SIGMA = (0.6 * np.eye(4) + 0.4) * np.outer(*2 * [[0.1, 0.2, 3, 0.1]])
PUBLISHED = pd.Series(G @ [1, 2] + [0.1, -0.2, 2, 0.05], NAMES)
PRIOR = dict.fromkeys("ab", stats.norm(0, 10))
Y = np.random.default_rng(0).normal(5, 2, 60)


def linear(a, b, size, rng):
    return pd.Series(G @ [a, b] + 0.01 * np.sqrt(np.diag(SIGMA)) * rng.normal(size=4), NAMES)


def calibrate(**options):
    covariance = pd.DataFrame(SIGMA, NAMES, NAMES).iloc[::-1, [1, 0, 3, 2]]
    options = {"moments_cov": covariance, "n_simulations": 400, "random_state": 0} | options
    return skabc.MDEstimator(linear, PRIOR, **options).fit(PUBLISHED)


@pytest.mark.parametrize(
    ("weights", "W"),
    [
        ("optimal", np.linalg.inv(SIGMA)),
        ("diagonal", np.diag(1 / np.diag(SIGMA))),
        ("identity", np.eye(4)),
        (np.eye(4) + 1, np.eye(4) + 1),
    ],
)
def test_the_sandwich_and_j_for_any_weights(weights, W):
    estimator = calibrate(weights=weights)
    sensitivity = np.linalg.solve(G.T @ W @ G, G.T @ W)
    covariance, gap = sensitivity @ SIGMA @ sensitivity.T, PUBLISHED - G @ sensitivity @ PUBLISHED
    np.testing.assert_allclose(estimator.params_, sensitivity @ PUBLISHED, atol=1e-3)
    np.testing.assert_allclose(estimator.cov_params_, covariance, rtol=1e-3)
    np.testing.assert_allclose(estimator.sensitivity_, sensitivity, atol=1e-8)
    np.testing.assert_allclose(estimator.jacobian_, G, atol=1e-8)
    np.testing.assert_allclose(estimator.weights_, W, atol=1e-8)
    residual = np.eye(4) - G @ sensitivity
    j = gap @ np.linalg.pinv(residual @ SIGMA @ residual.T, rtol=1e-10) @ gap
    assert estimator.j_test_ == pytest.approx((j, 2, stats.chi2.sf(j, 2)), rel=0.02)
    table = estimator.moments_
    assert (list(table.index), list(table)) == (NAMES, ["data", "fitted", "std err", "t"])
    np.testing.assert_allclose(table["t"], gap / np.sqrt(np.diag(SIGMA)), atol=0.01)


def test_a_moment_without_weight_is_shown_but_not_matched():
    estimator = calibrate(weights=np.diag([1.0, 1, 0, 0]))
    np.testing.assert_allclose(estimator.params_, np.linalg.solve(G[:2], PUBLISHED[:2]), atol=1e-3)
    assert (estimator.j_test_.df, len(estimator.moments_)) == (0, 4)


def test_plots_show_the_tables():
    estimator = calibrate()
    ax = estimator.plot_moments()
    np.testing.assert_allclose(ax.collections[-1].get_offsets()[:, 0], estimator.moments_["t"])
    assert ax.get_yticklabels()[1].get_text() == r"debt \$"
    shown = estimator.plot_sensitivity().images[0].get_array()
    expected = estimator.sensitivity_.loc["b", "hours"] * 3 / estimator.bse_["b"]
    assert shown[2, 1] == pytest.approx(expected, rel=1e-3)
    assert len(skabc.diagnostics.check_convergence(estimator).plot().axes) >= 3


@skabc.vectorized
def regression(a, b, X, size, rng):
    return a + b * X + rng.standard_normal(size)


def normal_equations(y, X):
    return np.stack([y, y * X], axis=-1)


@pytest.mark.parametrize(
    "distance",
    [Means(normal_equations), skabc.vectorized(lambda y, X: normal_equations(y, X).mean(axis=1))],
)
def test_clustered_errors_of_a_regression(distance):
    """The slope explains most of y, and none of that is error."""
    rng = np.random.default_rng(0)
    firm = rng.permutation(np.arange(60).repeat(rng.integers(3, 10, 60)))
    X = rng.normal(size=60)[firm] + rng.normal(size=len(firm))
    y = 1 + 5 * X + rng.normal(size=60)[firm] + 0.5 * rng.normal(size=len(firm))
    estimator = skabc.MDEstimator(regression, PRIOR, distance=distance, random_state=0)
    estimator.fit(X, y, groups=firm)
    ols = sm.OLS(y, sm.add_constant(X))
    expected = ols.fit(cov_type="cluster", cov_kwds={"groups": firm})
    assert (expected.bse > 1.3 * ols.fit().bse).all()
    np.testing.assert_array_less(abs(estimator.params_ - expected.params), 0.15 * expected.bse)
    # Student's critical value is 3% above the normal one; it and a bootstrap each err by 2 to 3%.
    np.testing.assert_allclose(estimator.bse_, 1.03 * expected.bse, rtol=0.12)
    assert "clustered by group (60 groups)" in repr(estimator.summary())


@pytest.mark.filterwarnings("ignore:This distance ignores the groups")
@pytest.mark.parametrize("distance", ["cvm", np.mean])
def test_groups_give_clustered_errors_unless_the_simulator_takes_them(distance):
    rng, groups = np.random.default_rng(0), np.tile(np.arange(50), 6)
    y = rng.normal(size=50)[groups] + 0.3 * rng.normal(size=300)
    expected = y.reshape(6, 50).mean(axis=0).std(ddof=1) / np.sqrt(50)

    @skabc.vectorized
    def panel(mu, groups, size, rng):
        return mu + rng.normal(size=(size[0], 50))[:, groups] + 0.3 * rng.normal(size=size)

    options = {"distance": distance, "random_state": 0, "n_simulations": 10_000}
    pooled = skabc.MDEstimator(Normal(), {"mu": stats.norm(), "sigma": y.std()}, **options)
    modelled = skabc.MDEstimator(panel, {"mu": stats.norm()}, **options)
    assert pooled.fit(y, groups=groups).bse_.item() == pytest.approx(1.05 * expected, rel=0.15)
    assert modelled.fit(y, groups=groups).bse_.item() == pytest.approx(0.145, rel=0.12)
    assert (pooled.cov_type_, modelled.cov_type_) == ("cluster", "model")


def test_a_summary_may_take_the_groups():
    def of_means(y, groups):
        return np.mean(np.bincount(groups, y) / np.bincount(groups))

    groups = np.arange(20).repeat([1, 5] * 10)
    means = pd.Series(Y).groupby(groups).mean()
    prior = {"mu": stats.norm(0, 10), "sigma": 2}
    estimator = skabc.MDEstimator(Normal(), prior, distance=of_means, random_state=0)
    estimator.fit(Y, groups=groups)
    assert estimator.params_.item() == pytest.approx(means.mean(), abs=0.2 * means.sem())
    assert 1 < estimator.bse_.item() / means.sem() < 1.25


def never(mu, sigma, size, rng):
    raise AssertionError("simulated")


@pytest.mark.parametrize(
    ("options", "groups", "message"),
    [
        ({"weights": "best"}, None, "weights, unless it is a matrix"),
        ({"weights": np.eye(2)}, None, "each of the 3 moments"),
        ({"weights": np.diag([1, -1, 1])}, None, "positive semidefinite"),
        ({"weights": pd.DataFrame(np.eye(3), [*"abc"], [*"abc"])}, None, "labelled by the moments"),
        ({"weights": "diagonal", "distance": "cvm"}, None, "are for moments"),
        ({"moments_cov": np.eye(3), "cov_type": "hac"}, None, "Pass one"),
        ({"moments_cov": np.diag([1, 0, 1])}, None, "variance of variance comes out as zero"),
        ({"start": {"nu": 1}}, None, "start names 'nu'"),
        ({"start": {"sigma": -1}}, None, "not strictly inside"),
        ({"start": {"mu": [1, 2]}}, None, r"shape \(\)"),
        ({"start": {"mu": np.nan}}, None, "not strictly inside"),
        ({"cov_type": "cluster"}, None, "two or more groups"),
        ({}, np.arange(60) % 2, "need more groups"),
        ({}, np.arange(60) % 3, "too few groups.*weights='diagonal'"),
        ({"cov_type": "hac", "distance": np.median}, None, r"Means\(f\)"),
        ({"outliers": True}, None, "outliers"),
    ],
)
def test_bad_input_is_refused_before_simulating(options, groups, message):
    estimator = skabc.MDEstimator(never, Normal().default_prior, distance=Moments(3))
    with pytest.raises(ValueError, match=message):
        estimator.set_params(**options).fit(Y, groups=groups)


def test_few_clusters_work_with_diagonal_weights():
    estimator = skabc.MDEstimator(Normal(), distance=Moments(4), weights="diagonal", random_state=0)
    estimator.fit(Y, groups=np.arange(60) % 3)
    assert (estimator.bse_ > 0).all()


def test_derived_quantities_and_tests_of_a_fit():
    estimator = calibrate()
    (a, b), covariance = estimator.params_, estimator.cov_params_.to_numpy()
    ratio, gradient = estimator.derive(ratio=lambda a, b: a / b), np.array([1 / b, -a / b**2])
    assert ratio.params_.to_dict() == {"ratio": a / b}
    assert ratio.bse_.item() == pytest.approx(np.sqrt(gradient @ covariance @ gradient), rel=1e-6)
    z = (a - 1) / estimator.bse_["a"]
    assert estimator.wald_test("a = 1") == pytest.approx((z**2, 1, 2 * stats.norm.sf(abs(z))))


def test_an_estimate_on_a_bound_has_no_derived_error():
    prior = {"mu": stats.uniform(0, 4.9), "sigma": stats.uniform(0, 5)}
    with pytest.warns(ConvergenceWarning, match="on a bound"):
        fit = skabc.MDEstimator(Normal(), prior, distance=Moments(2), random_state=0).fit(Y)
    derived = fit.derive(cv=lambda mu, sigma: sigma / mu, variance=lambda sigma: sigma**2)
    assert derived.bse_.isna().tolist() == [True, False]
    with pytest.raises(ValueError, match="mu lack"):
        fit.wald_test({"mu": 1})
