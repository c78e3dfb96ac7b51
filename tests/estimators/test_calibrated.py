import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.exceptions import ConvergenceWarning

import skabc
from skabc import CalibratedABC, ExactBayes
from skabc.datasets import make_normal_mixture
from skabc.models import GAndK, MovingAverage, Normal, NormalMixture
from skabc.preprocessing import LagEmbedding
from skabc.summaries import Moments

Y = np.random.default_rng(1).normal(10, 2, 100)


ON_LAGS = {"distance": "hellinger", "transformer": LagEmbedding(), "n_particles": 300}


def fit(simulator, y, prior=None, **options):
    return CalibratedABC(simulator, prior, random_state=0, **options).fit(y)


def exact(model, y, prior=None):
    return ExactBayes(model, prior, random_state=0).fit(y).posterior_


def assert_close(ours, theirs, shift=0.5, widths=(0.85, 1.2)):
    """An estimator 95% efficient strays from the exact mean by 0.23 sd, typically."""
    assert np.all(np.abs(ours.mean() - theirs.mean()) < shift * theirs.std())
    assert np.all((ours.std() / theirs.std()).between(*widths))


def test_the_mixture_with_outliers_gives_exact_bayes_on_the_clean_rows():
    clean = make_normal_mixture(95, random_state=0)
    y = np.append(clean, [8.9, 9, 9.1, -30, 1e12])
    estimator = fit(NormalMixture(), y)
    assert np.flatnonzero(estimator.outliers_).tolist() == [95, 96, 97, 98, 99]
    assert_close(estimator.posterior_, exact(NormalMixture(), clean))
    assert "5 of 100 observations set aside" in repr(estimator.summary())


def test_a_tight_cluster_near_the_bulk_is_found():
    estimator = fit(Normal(), np.append(Y, np.linspace(15.8, 16.1, 7)))
    assert estimator.outliers_[100:].all()
    assert_close(estimator.posterior_, exact(Normal(), Y), shift=0.8)


def test_g_and_k():
    y = GAndK()(3, 1, 2, 0.5, 300, np.random.default_rng(0))
    assert_close(fit(GAndK(), y).posterior_, exact(GAndK(), y), 0.8, (0.8, 1.3))


def test_mirror_modes_both_stay_and_stay_narrow():
    prior = NormalMixture().default_prior.distributions | {"mu": stats.norm()}
    y = make_normal_mixture(random_state=0)
    mu = fit(NormalMixture(), y, prior).posterior_["mu"]
    one_mode = exact(NormalMixture(), y)
    assert np.mean(mu > 0) == pytest.approx(0.5, abs=4 * 0.5 / 32)
    for mode in (mu[mu < 0], -mu[mu > 0]):
        assert mode.mean() == pytest.approx(one_mode.mean()["mu"], abs=0.05)
        assert mode.std() == pytest.approx(one_mode.std()["mu"], rel=0.2)


def test_a_posterior_piled_on_a_bound():
    prior = {"mu": stats.uniform(Y.mean() + 0.1, 5), "sigma": stats.uniform(0, 5)}
    posterior = fit(Normal(), Y, prior).posterior_
    assert posterior["mu"].min() > Y.mean() + 0.1
    # At a bound the learned statistic moves the sd by about 12% from seed to seed.
    assert_close(posterior, exact(Normal(), Y, prior), widths=(0.65, 1.4))


def test_a_ridge_and_a_useless_parameter_keep_their_prior_width():
    ridge = skabc.vectorized(lambda a, b, c, size, rng: rng.normal(a + b, 2, size))
    posterior = fit(ridge, Y, dict.fromkeys("abc", stats.uniform(0, 10))).posterior_
    np.testing.assert_allclose(posterior.std(), 10 / np.sqrt(12), rtol=0.08)
    assert np.std(posterior["a"] + posterior["b"]) == pytest.approx(0.2, rel=0.2)


def test_counts_with_a_discrete_parameter():
    y = np.random.default_rng(0).binomial(10, 0.6, 100)
    prior = {"n": stats.randint(1, 30), "p": stats.uniform()}
    binomial = skabc.vectorized(lambda n, p, size, rng: rng.binomial(n, p, size))
    likelihood = skabc.vectorized(lambda y, n, p: stats.binom.logpmf(y, n, p).sum(axis=-1))
    estimator = fit(binomial, np.append(y, 70), prior)
    assert np.flatnonzero(estimator.outliers_).tolist() == [100]
    assert np.all(estimator.posterior_["n"] % 1 == 0)
    assert_close(estimator.posterior_, exact(likelihood, y, prior), 0.6, (0.7, 1.5))


def test_rounded_data_are_not_outliers_and_do_not_inflate_the_scale():
    y = np.random.default_rng(0).normal(0.3, 0.6, 2000)
    estimator = fit(Normal(), y.round())
    assert not estimator.outliers_.any()
    assert y.round().std() > y.std() + 0.05
    np.testing.assert_allclose(estimator.params_, [y.mean(), y.std()], atol=0.025)


def test_a_plain_simulator_of_varying_length_that_sometimes_fails():
    def simulator(mu, size, rng):
        return np.sort(rng.normal(mu, 2, rng.integers(size - 2, size + 3) * (rng.random() > 0.2)))

    estimator = fit(simulator, np.append(Y[:20], 99), {"mu": stats.uniform(0, 20)}, n_particles=300)
    assert estimator.params_["mu"] == pytest.approx(Y[:20].mean(), abs=0.2)
    assert estimator.posterior_.std()["mu"] == pytest.approx(2 / np.sqrt(20), rel=0.2)


@pytest.mark.filterwarnings("ignore:Fresh simulations place")  # An inefficient one may be told.
@pytest.mark.parametrize("distance", ["cvm", "wasserstein", "l2", "energy", "mmd", Moments(3)])
def test_other_distances(distance):
    estimator = fit(Normal(), Y, distance=distance)
    assert estimator.outliers_ is None
    assert_close(estimator.posterior_, exact(Normal(), Y), 1.5, (0.85, 1.6))


def test_a_distance_without_features_is_refused():
    with pytest.raises(ValueError, match="needs a distance with features"):
        fit(Normal(), Y, distance=lambda a, b: 0.0)


def test_two_columns_with_outlying_rows():
    @skabc.vectorized
    def pair(rho, size, rng):
        a, b = rng.standard_normal((2, *size))
        return np.stack([a, rho * a + np.sqrt(1 - rho**2) * b], axis=-1)

    rows = pair(0.8, (150,), np.random.default_rng(0))
    # Ordinary in each column, but not together.
    frame = pd.DataFrame(np.vstack([rows, [[2, -2]] * 4]), columns=["u", "v"])
    estimator = fit(pair, frame, {"rho": stats.uniform(-1, 2)})
    assert np.flatnonzero(estimator.outliers_).tolist() == [150, 151, 152, 153]
    error = (1 - 0.64) / np.sqrt(150 * 1.64)
    assert estimator.params_["rho"] == pytest.approx(0.8, abs=3 * error)
    assert estimator.posterior_.std()["rho"] == pytest.approx(error, rel=0.4)
    assert estimator.plot_outliers(1).get_xlabel() == "v"


def test_lags_show_the_sign_of_a_moving_average():
    y = MovingAverage(1)(theta1=-0.5, size=300, rng=np.random.default_rng(0))
    posterior = fit(MovingAverage(1), y, **ON_LAGS).posterior_
    assert abs(posterior.mean()["theta1"] + 0.5) < 3 * posterior.std()["theta1"] < 0.3


def test_the_plot_shows_every_outlier_without_losing_the_bulk():
    ax = fit(Normal(), pd.DataFrame({"a$^$": np.append(Y, [22, 1e12])})).plot_outliers()
    ax.figure.canvas.draw()
    assert ax.get_xlim()[1] < 30
    labels = [text.get_text() for text in ax.get_legend().get_texts()]
    assert {"set aside (2)", "1 beyond, to 1e+12", "fitted model"} <= set(labels)


@pytest.mark.filterwarnings("ignore:The posterior has not settled")
def test_three_observations_keep_the_heavy_tails_of_exact_bayes():
    fits = [CalibratedABC(Normal(), random_state=seed).fit(Y[:3]) for seed in range(5)]
    ours = stats.gmean([np.diff(fitted.posterior_.interval(0.8)) for fitted in fits])
    # One run's widths vary by 25 to 35%. Without its tail, sigma's is half as wide.
    np.testing.assert_allclose(ours, np.diff(exact(Normal(), Y[:3]).interval(0.8)), rtol=0.35)


def test_a_minor_mode_keeps_its_mass():
    square = skabc.vectorized(lambda t, size, rng: rng.normal(t**2, 1, size))
    y, prior = np.random.default_rng(2).normal(9, 1, 100), stats.norm(0.3, 1)
    posterior = fit(square, y, {"t": prior}).posterior_
    share = 1 / (1 + prior.pdf(y.mean() ** 0.5) / prior.pdf(-(y.mean() ** 0.5)))
    assert (posterior["t"] < 0).mean() == pytest.approx(
        share, abs=4 * (share / posterior.ess) ** 0.5
    )


def test_a_rare_component_of_the_model_is_not_set_aside():
    mixed = skabc.vectorized(lambda w, m, size, rng: rng.normal(m * (rng.random(size) < w)))
    y = np.random.default_rng(0).normal(size=200) - 35 * (np.arange(200) < 6)
    estimator = fit(mixed, y, {"w": stats.uniform(0, 0.5), "m": stats.norm(0, 100)})
    assert not estimator.outliers_.any()
    off = (estimator.params_ - [7 / 202, y[:6].mean()]) / [0.0128, 6**-0.5]
    assert off.abs().max() < 0.75


def test_no_mass_lies_past_an_edge_of_the_support():
    shifted = skabc.vectorized(lambda t, size, rng: t + rng.standard_exponential(size))
    y = shifted(2, 50, np.random.default_rng(0))
    gaps = 50 * (y.min() - fit(shifted, y, {"t": stats.uniform(-5, 10)}).posterior_["t"])
    # The exact law of these is standard exponential. The tolerance blurs it by a fifth.
    assert np.quantile(gaps, 0.01) > -0.25
    assert gaps.mean() == pytest.approx(1, abs=0.2)
    assert gaps.std() == pytest.approx(1, abs=0.3)  # It varies by 0.1 between seeds.


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_one_of_a_few_clusters_is_no_outlier_but_a_gross_error_is():
    @skabc.vectorized
    def clusters(s, size, rng):
        return s * rng.normal(size=(size[0], 6)).repeat(20, -1) + rng.normal(0, 0.2, size)

    y = np.repeat([-0.3, 0.2, 0.1, -2.2, 0.4, -0.2], 20) + np.random.default_rng(0).normal(
        0, 0.2, 120
    )
    y[0] = 500
    estimator = fit(
        clusters, y, {"s": stats.uniform(0, 5)}, distance="hellinger", n_simulations=30_000
    )
    assert np.flatnonzero(estimator.outliers_).tolist() == [0]


def test_outliers_may_be_kept_and_their_pull_is_told():
    y = np.append(Y, [21, 22, 23, 60])
    aside = fit(Normal(), y)
    assert aside.outlier_pull_["sigma"] > 1
    assert "Kept, they would move" in repr(aside.summary())
    with pytest.warns(ConvergenceWarning) as caught:
        assert not fit(Normal(), y, outliers="keep", n_simulations=60_000).outliers_.any()
    assert any("far beyond the fitted model" in str(warning.message) for warning in caught)


@pytest.mark.filterwarnings("ignore:Fresh simulations place")  # Pairs miss the second lag.
def test_outliers_under_lags_have_the_rows_and_dates_of_the_data():
    y = MovingAverage(1)(theta1=-0.5, size=150, rng=np.random.default_rng(0))
    y[70] = 40
    y = pd.Series(y, pd.period_range("1980", periods=150, freq="Q"))
    estimator = fit(MovingAverage(1), y, **ON_LAGS)
    assert np.flatnonzero(estimator.outliers_).tolist()[:1] == [70]
    marked = estimator.plot_outliers().lines[1].get_xdata()
    assert pd.Timestamp(marked[0]) == y[estimator.outliers_].index[0].start_time


def test_a_missed_target_is_a_warning():
    with pytest.warns(ConvergenceWarning) as caught:
        fit(GAndK(), GAndK()(3, 1, 2, 0.5, 50, np.random.default_rng(0)), n_simulations=4000)
    assert any("against a target" in str(warning.message) for warning in caught)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_named_distance_serves_a_few_rows_too():
    estimator = fit(Normal(), Y[:8], distance="cvm", n_simulations=20_000)
    assert isinstance(estimator.distance_, skabc.distances.CvM)
    assert estimator.params_["mu"] == pytest.approx(Y[:8].mean(), abs=0.6)


def test_the_monte_carlo_error_includes_the_learning():
    fits = [CalibratedABC(Normal(), random_state=seed).fit(Y[:50]) for seed in range(10)]
    errors = np.mean([one.posterior_.summary()["mcse"] for one in fits], axis=0)
    ratios = np.std([one.params_ for one in fits], axis=0, ddof=1) / errors
    # On 18 degrees of freedom, to three errors. Without the learning it is about 3.
    assert np.sqrt(np.mean(ratios**2)) == pytest.approx(1, abs=0.5)


@pytest.mark.filterwarnings("ignore:This distance ignores the order")
def test_a_longer_series_keeps_its_dependence():
    def series(mu, size, rng):
        return mu + np.convolve(rng.normal(size=4 * size + 7), np.ones(8) / 8**0.5, "valid")

    y, prior = series(0, 30, np.random.default_rng(0)), {"mu": stats.uniform(-3, 6)}
    posterior = fit(series, y, prior, distance="hellinger", n_particles=300).posterior_
    assert posterior.std()["mu"] == pytest.approx((8 / 120) ** 0.5, rel=0.25)


def test_values_over_many_orders_of_magnitude_keep_their_information():
    gamma = skabc.vectorized(lambda shape, size, rng: rng.standard_gamma(shape, size))
    likelihood = skabc.vectorized(lambda y, shape: stats.gamma.logpdf(y, shape).sum(axis=-1))
    y, prior = gamma(0.1, 60, np.random.default_rng(0)), {"shape": stats.uniform(0.03, 3)}
    assert_close(fit(gamma, y, prior).posterior_, exact(likelihood, y, prior))


def test_a_prior_that_pulls_away_from_the_data_makes_no_outliers():
    # Under the posterior, whose mean is half the data's, the last three rows are 2.7 sds out.
    y = 0.9 + np.append(stats.norm.ppf((np.arange(47) + 0.5) / 50), [2.2, 2.25, 2.3])
    shifted = skabc.vectorized(lambda t, size, rng: rng.normal(t, 1, size))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        estimator = fit(shifted, y, {"t": stats.norm(0, 50**-0.5)})
    assert not estimator.outliers_.any()
    assert estimator.params_["t"] == pytest.approx(y.mean() / 2, abs=0.05)


def test_rows_set_aside_that_the_model_could_have_made_are_told():
    laplace = skabc.vectorized(lambda scale, size, rng: rng.laplace(0, scale, size))
    y = np.random.default_rng(0).permutation(stats.laplace.ppf((np.arange(50) + 0.5) / 50))
    with pytest.warns(ConvergenceWarning, match=r"rare under the model.*scale \+"):
        estimator = fit(laplace, np.append(y, 11.5), {"scale": stats.uniform(0, 9)})
    assert estimator.outliers_.sum() == 1
