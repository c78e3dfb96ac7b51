import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn.exceptions import ConvergenceWarning

import skabc
from skabc import MDEstimator
from skabc.methods.local_regression import Quadratic
from skabc.methods.minimum_distance.polish import polish
from skabc.methods.minimum_distance.sandwich import FeatureModel
from skabc.models import MovingAverage, Normal, NormalMixture
from skabc.samplers import Particles
from skabc.summaries import Autocovariances, Moments

N = 200
Y = np.random.default_rng(0).normal(10, 2, N)
MLE, ERRORS = np.array([Y.mean(), Y.std()]), Y.std() / np.sqrt([N, 2 * N])


def fit(simulator=None, prior=None, y=Y, **options):
    return MDEstimator(simulator or Normal(), prior, random_state=0, **options).fit(y)


@skabc.vectorized
def by_moments(observed, simulated):
    return np.hypot(simulated.mean(1) - observed.mean(), simulated.std(1) - observed.std())


@pytest.mark.parametrize(
    ("distance", "inefficiency"),
    [
        ("hellinger", [1, 1]),
        (Moments(2), [1, 1]),
        (by_moments, [1, 1]),
        ("wasserstein", [1.03, 1.1]),
        ("cvm", [1.05, 1.24]),  # the roots of the known asymptotic variance ratios
    ],
)
def test_estimates_and_errors_against_maximum_likelihood(distance, inefficiency):
    estimator = fit(distance=distance)
    assert np.all(np.abs(estimator.params_ - MLE) < 1.5 * ERRORS)
    # A bootstrap of 200 gives an sd to 5%.
    np.testing.assert_allclose(estimator.bse_, ERRORS * inefficiency, rtol=0.2)
    assert list(estimator.status_) == ["ok", "ok"]
    np.testing.assert_allclose(np.diag(estimator.cov_params_), estimator.bse_**2)
    interval = estimator.conf_int(0.1)
    np.testing.assert_allclose(interval["upper"] - estimator.params_, 1.645 * estimator.bse_, 1e-3)


def test_hellinger_ignores_outliers_and_units():
    clean, dirty = fit(), fit(y=np.append(Y, [40] * 9 + [1e12]))
    assert np.all(np.abs(dirty.params_ - clean.params_) < 0.3 * ERRORS)
    prior = {"mu": stats.norm(1e6, 1e-4), "sigma": stats.loguniform(1e-9, 1)}
    small = fit(prior=prior, y=1e6 + 1e-6 * Y)
    assert np.all(np.abs((small.params_ - [1e6, 0]) * 1e6 - clean.params_) < 0.3 * ERRORS)
    np.testing.assert_allclose(small.bse_ * 1e6, clean.bse_, rtol=0.1)


def test_errors_include_simulation_noise():
    """A mean matched to S simulated means has 1 + 1/S times the variance."""
    points = np.repeat([[-1.0], [0.0], [1.0]], 4, axis=0)
    regression = Quadratic(points, points + np.tile([[-1.0], [1.0]], (6, 1)) / 10)
    model = FeatureModel(regression, np.zeros(1), np.eye(1) / 75)
    # Three levels fit exactly, so the centre rests on its S = 4 simulations, of variance 1/75.
    variance = model.uncertainty(np.zeros(1))[0].item() * points.var()
    assert variance == pytest.approx((1 + 1 / 4) / 75)


@pytest.mark.parametrize("distance", ["hellinger", "wasserstein"])
def test_a_bound_and_a_ridge_get_no_standard_error(distance):
    with pytest.warns(ConvergenceWarning, match="mu: the estimate lies on a bound"):
        bounded = fit(
            prior={"mu": stats.uniform(0, 9.7), "sigma": stats.uniform(0, 5)}, distance=distance
        )
    assert bounded.params_["mu"] == pytest.approx(9.7, abs=1e-3)
    assert bounded.bse_.isna().tolist() == [True, False]

    ridge = skabc.vectorized(lambda a, b, s, size, rng: rng.normal(a + b, s, size))
    with pytest.warns(ConvergenceWarning, match="a, b: not identified"):
        estimator = fit(ridge, dict.fromkeys("abs", stats.uniform(0, 10)), distance=distance)
    assert list(estimator.status_) == ["not identified", "not identified", "ok"]
    assert estimator.params_[:2].sum() == pytest.approx(Y.mean(), abs=ERRORS[0])
    assert estimator.bse_["s"] == pytest.approx(ERRORS[1], rel=0.3)
    assert "not identified" in repr(estimator.summary())


def test_a_constraint_is_a_bound():
    prior = skabc.Prior(Normal().default_prior.distributions, lambda mu, sigma: mu < 4 * sigma)
    with pytest.warns(ConvergenceWarning, match="lies on a bound"):
        estimator = fit(prior=prior)
    assert estimator.params_["mu"] == pytest.approx(4 * estimator.params_["sigma"], rel=1e-3)
    assert estimator.bse_.isna().all()


def test_mirror_modes_are_reported():
    prior = NormalMixture().default_prior.distributions | {"mu": stats.norm()}
    y = skabc.datasets.make_normal_mixture(random_state=0)
    with pytest.warns(ConvergenceWarning, match="not unique"):
        estimator = fit(NormalMixture(), prior, y)
    assert abs(estimator.params_["mu"]) == pytest.approx(2, abs=0.35)


def test_the_closest_mode_wins_over_the_fullest():
    rng = np.random.default_rng(0)
    points = np.append(rng.normal(-5, 0.1, 40), rng.normal(5, 0.1, 10))[:, None]
    cloud = Particles(points, np.full(50, 0.02), np.where(points < 0, 2.0, 1.0))

    def fit_local(draws, final, checked):
        design = draws(200, rng)
        regression = Quadratic(design, design + rng.normal(0, 0.1, design.shape))
        return FeatureModel(regression, draws.centre, None)

    minimum = polish(
        cloud, cloud, skabc.Prior({"a": stats.norm()}), np.array([np.nan]), fit_local, 1.0
    )
    assert minimum.point.item() == pytest.approx(5, abs=0.3)


def test_outliers_may_be_kept():
    y = np.vstack([np.random.default_rng(0).normal(size=(100, 2)), [[30, 30]]])
    pair = skabc.vectorized(lambda mu, size, rng: mu[..., None] + rng.standard_normal((*size, 2)))
    options = {"distance": "hellinger", "n_simulations": 5000}
    auto, kept = (
        fit(pair, {"mu": stats.norm()}, y, outliers=o, **options) for o in ("auto", "keep")
    )
    assert (np.flatnonzero(auto.outliers_).tolist(), kept.outliers_) == ([100], None)
    assert kept.params_.item() == pytest.approx(y[:-1].mean(), abs=0.07)


def test_counts_with_a_discrete_parameter():
    binomial = skabc.vectorized(lambda n, p, size, rng: rng.binomial(n, p, size))
    y = np.random.default_rng(0).binomial(4, 0.7, 300)
    estimator = fit(binomial, {"n": stats.randint(1, 20), "p": stats.uniform()}, y)
    assert (estimator.params_["n"], estimator.status_["n"]) == (4, "discrete")
    assert estimator.params_["p"] == pytest.approx(y.mean() / 4, abs=0.01)
    assert estimator.bse_["p"] == pytest.approx(np.sqrt(0.21 / 1200), rel=0.15)


@pytest.mark.parametrize("cov_type", ["hac", "block_bootstrap"])
@pytest.mark.parametrize("distance", [Moments(1), "cvm"])
def test_errors_from_the_data_see_dependence_that_the_model_lacks(cov_type, distance):
    y = MovingAverage(1)(theta1=0.9, size=900, rng=np.random.default_rng(0))
    prior = {"mu": stats.norm(), "sigma": 1.35}
    if cov_type == "hac" and distance == "cvm":
        with pytest.raises(ValueError, match="summaries that are means"):
            fit(prior=prior, y=y, distance=distance, cov_type=cov_type)
        return
    robust = sm.OLS(y, np.ones(900)).fit(cov_type="HAC", cov_kwds={"maxlags": 29}).bse[0]
    assert robust > 1.15 * 1.35 / 30
    estimator = fit(prior=prior, y=y, distance=distance, cov_type=cov_type)
    assert estimator.bse_["mu"] == pytest.approx(robust, rel=0.12)


def test_the_j_test_rejects_a_wrong_order_only():
    rng, options = np.random.default_rng(0), {"distance": Autocovariances(3)}
    right = fit(MovingAverage(1), y=MovingAverage(1)(theta1=0.5, size=500, rng=rng), **options)
    y = MovingAverage(2)(theta1=0.5, theta2=0.5, size=500, rng=rng)
    assert right.j_test_.df == 3
    with pytest.warns(ConvergenceWarning, match="does not match the moments.*autocov2"):
        wrong = fit(MovingAverage(1), y=y, **options)
    assert right.j_test_.pvalue > 0.01 > 1e-6 > wrong.j_test_.pvalue
    assert (right.status_.item(), wrong.status_.item()) == ("ok", "misfit")


def test_the_table_keeps_names_as_text():
    simulator = skabc.vectorized(lambda size, rng, **p: rng.normal(p["a$b_<i>"], 2, size))
    table = fit(simulator, {"a$b_<i>": stats.uniform(0, 20)}).summary()
    assert list(table) == ["coef", "std err", "z", "P>|z|", "lower", "upper"]
    assert r"a\$b\_\textless{}i\textgreater{} & " in table.as_latex()
    assert "<i>" not in table._repr_html_()


@pytest.mark.parametrize("budget", [1200, 5000])
@pytest.mark.parametrize("kind", [MDEstimator, skabc.CalibratedABC])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_small_budgets_are_kept_and_tiny_ones_refused(kind, budget):
    prior = {"mu": stats.uniform(5, 10), "sigma": stats.uniform(0, 5)}
    estimator = kind(Normal(), prior, n_simulations=budget, random_state=0).fit(Y)
    assert estimator.n_simulations_ <= budget
    assert np.all(np.abs(estimator.params_ - MLE) < 3 * ERRORS)
    with pytest.raises(ValueError, match="n_simulations must be at least 1,200"):
        estimator.set_params(n_simulations=500).fit(Y)


def spread(estimator):
    return estimator.summary().iloc[:, 1].to_numpy()


@pytest.mark.filterwarnings("ignore:Fresh simulations place")  # CvM is inefficient for a scale.
@pytest.mark.parametrize("distance", ["hellinger", "cvm"])
@pytest.mark.parametrize("kind", [MDEstimator, skabc.CalibratedABC])
def test_a_prior_vastly_wider_than_the_data(kind, distance):
    y = np.append(Y - 10, [1e4] * 2) / 1000
    estimator = kind(Normal(), distance=distance, random_state=0).fit(y)
    assert np.all(np.abs(1000 * estimator.params_ - (MLE - [10, 0])) < 2 * ERRORS)
    np.testing.assert_allclose(1000 * spread(estimator), 1.15 * ERRORS, rtol=0.25)


@pytest.mark.parametrize("kind", [MDEstimator, skabc.CalibratedABC])
def test_a_longer_simulation_does_not_shrink_the_errors(kind):
    def longer(mu, size, rng):
        return rng.normal(mu, 2, 10 * size)

    estimator = kind(longer, {"mu": stats.uniform(5, 10)}, n_simulations=30_000, random_state=0)
    assert spread(estimator.fit(Y[:30])) == pytest.approx(2 / np.sqrt(30), rel=0.2)


def test_one_parameter_has_no_rival_mode():
    for seed in range(10):
        estimator = MDEstimator(Normal(), {"mu": stats.norm(0, 20), "sigma": 2}, random_state=seed)
        assert estimator.fit(Y[:50]).warnings_ == []
