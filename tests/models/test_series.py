"""The models of series, against statsmodels, plain loops and known moments."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, stats
from sklearn.base import clone
from statsmodels.tsa.arima.model import ARIMA
from statsmodels.tsa.arima_process import ArmaProcess
from statsmodels.tsa.statespace.sarimax import SARIMAX
from statsmodels.tsa.statespace.varmax import VARMAX

import skabc
from skabc import models
from skabc.models.recurrence import accumulate

ORDERS = [
    ([], [0.6]),
    ([], [0.6, 0.2]),
    ([0.9], []),
    ([-0.7], [0.4]),
    ([1.2, -0.5], [0.3]),
    ([0.5, 0.2, -0.4], [1.5, 0.3]),
    ([0.3, 0.1, 0.2, 0.3], []),
]
BATCHED = [
    models.MovingAverage(1),
    models.MovingAverage(12),
    models.ARMA(2, 1),
    models.StochasticVolatility(),
    models.GARCH(),
    models.MG1Queue(),
    models.Stable(),
]


def named(phi, theta):
    pairs = (("phi", phi), ("theta", theta))
    return {f"{stem}{j}": x for stem, values in pairs for j, x in enumerate(values, 1)}


def covariance(phi, theta, n):
    return linalg.toeplitz(ArmaProcess.from_coeffs(phi, theta).acovf(n + 9)[:n])


def many(model, n, batch=40_000, **parameters):
    columns = {name: np.full((batch, 1), value) for name, value in parameters.items()}
    return model(**columns, size=(batch, n), rng=np.random.default_rng(0))


def assert_mean(draws, expected):
    """Within 4.5 standard errors."""
    assert np.all(np.abs(draws.mean(0) - expected) < 4.5 * draws.std(0) / np.sqrt(len(draws)))


@given(st.integers(1, 70), st.booleans())
def test_accumulate_is_the_loop(n, constant):
    rng = np.random.default_rng(n)
    x, factors = rng.normal(size=(3, n)), rng.normal(size=(3, 1 if constant else n))
    expected = x.copy()
    for t in range(1, n):
        expected[:, t] += np.broadcast_to(factors, x.shape)[:, t] * expected[:, t - 1]
    np.testing.assert_allclose(accumulate(x, factors), expected, rtol=1e-8)


@pytest.mark.parametrize("model", BATCHED, ids=repr)
def test_every_draw_of_the_default_prior_simulates(model):
    rng = np.random.default_rng(0)
    draws = pickle.loads(pickle.dumps(clone(model).default_prior)).sample(500, rng)
    series = model(**{name: draws[[name]].to_numpy() for name in draws}, size=(500, 30), rng=rng)
    assert series.shape == (500, 30)
    assert np.isfinite(series).all()
    for n in (1, 2, 30):
        assert model(**draws.iloc[0].to_dict(), size=n, rng=rng).shape == (n,)


@pytest.mark.parametrize(("phi", "theta"), ORDERS)
def test_arma_is_stationary_from_its_first_value(phi, theta):
    x = many(models.ARMA(len(phi), len(theta)), 7, mu=3, sigma=2, **named(phi, theta)) - 3
    assert_mean(x, 0)
    assert_mean(x[:, :, None] * x[:, None, :], 4 * covariance(phi, theta, 7))


@pytest.mark.parametrize("n", [1, 2, 4, 30])
@pytest.mark.parametrize(("phi", "theta"), ORDERS)
def test_arma_likelihood_is_the_multivariate_normal(phi, theta, n):
    y, model = np.random.default_rng(0).normal(size=n), models.ARMA(len(phi), len(theta))
    expected = [
        stats.multivariate_normal(np.ones(n), 4 * covariance(f * np.array(phi), theta, n)).logpdf(y)
        for f in (1, 0.5)
    ]
    rows = named(np.multiply.outer(phi, [[1], [0.5]]), theta)
    sigma = np.full((2, 1), 2)
    np.testing.assert_allclose(model.log_likelihood(y, mu=1, sigma=sigma, **rows), expected)
    assert model.log_likelihood(y, mu=1, sigma=2, **named(phi, theta)) == pytest.approx(expected[0])


def test_default_priors_cover_the_stationary_and_invertible_region():
    prior = models.ARMA(3, 2).default_prior
    points = prior.draw(300, np.random.default_rng(0))
    processes = [ArmaProcess.from_coeffs(point[:3], point[3:5]) for point in points]
    assert list(prior.contains(points)) == [p.isstationary and p.isinvertible for p in processes]
    # The centroid of the triangle with corners (±2, 1) and (0, -1).
    assert_mean(models.MovingAverage(2).default_prior.sample(9000, 0).to_numpy(), [0, 1 / 3])


@pytest.mark.parametrize(
    ("model", "good", "bad"),
    [
        (models.ARMA(1, 0), {"phi1": 0.5}, {"phi1": 1}),
        (models.ARMA(2, 0), {"phi1": 0.5, "phi2": 0.1}, {"phi2": 9}),
        (models.StochasticVolatility(), {"omega": 0, "rho": 0.5, "sigma_v": 1}, {"rho": 1}),
        (models.GARCH(), {"omega": 1, "alpha": 0.5, "beta": 0.1}, {"beta": 0.5}),
        (models.MG1Queue(), {"shortest": 1, "spread": 1, "rate": 0.1}, {"rate": -1}),
        (models.Stable(), {"alpha": 1, "beta": 0, "gamma": 1, "delta": 0}, {"alpha": 2.1}),
    ],
)
def test_invalid_parameters_fail_their_own_row_only(model, good, bad):
    rows = {name: np.array([[bad.get(name, value)], [value]]) for name, value in good.items()}
    first, second = model(**rows, size=(2, 500), rng=np.random.default_rng(0))
    assert np.isnan(first).all()
    assert np.isfinite(second).all()
    if hasattr(model, "log_likelihood"):
        assert list(np.isnan(model.log_likelihood(second, **rows))) == [True, False]


def test_a_misnamed_coefficient_is_refused():
    with pytest.raises(TypeError, match=r"theta1, theta2, mu and sigma.*got theta\."):
        skabc.CvMABC(models.MovingAverage(2), {"theta": stats.uniform()}).fit([1, 2, 3])


def test_stochastic_volatility_has_the_known_moments():
    y = many(models.StochasticVolatility(), 5, omega=-0.736, rho=0.9, sigma_v=0.36)
    variance = 0.36**2 / (1 - 0.9**2)
    assert_mean(y**2, np.exp(-7.36 + variance / 2))
    # log χ²(1) has mean -1.2704 and variance π² / 2.
    x = np.log(y**2) + 7.36 + 1.2704
    assert_mean(x * x[:, :1], variance * 0.9 ** np.arange(5) + [np.pi**2 / 2, 0, 0, 0, 0])


@pytest.mark.parametrize(("alpha", "beta"), [(0.1, 0.8), (0.6, 0.38), (0.08, 0.91)])
def test_garch_starts_where_a_long_loop_ends(alpha, beta):
    rng, variance = np.random.default_rng(1), np.ones(10_000)
    for _ in range(600):
        previous = np.sqrt(variance) * rng.standard_normal(len(variance))
        variance = 0.2 + alpha * previous**2 + beta * variance
    last = np.sqrt(variance) * rng.standard_normal(len(variance))
    y = many(models.GARCH(), 2, 10_000, omega=0.2, alpha=alpha, beta=beta)
    assert stats.ks_2samp(y[:, 0] ** 2, previous**2).pvalue > 0.001
    assert stats.ks_2samp(y.prod(axis=1) ** 2, (previous * last) ** 2).pvalue > 0.001


def test_garch_likelihood_is_the_loop():
    y, variance, expected = np.random.default_rng(0).normal(size=50), 2.0, 0.0
    for value in y:
        expected += stats.norm.logpdf(value, scale=np.sqrt(variance))
        variance = 0.2 + 0.1 * value**2 + 0.8 * variance
    assert models.GARCH().log_likelihood(y, 0.2, 0.1, 0.8) == pytest.approx(expected)


@pytest.mark.parametrize("rate", [0.1, 0.3, 0.5])
def test_stationary_departures_balance_arrivals(rate):
    y = many(models.MG1Queue(), 20, shortest=1, spread=4, rate=rate)
    assert_mean(y, max(1 / rate, 3))
    # A departure leaves the queue empty with probability 1 - load; an idle time is exponential.
    idle = max(1 - 3 * rate, 0)
    assert_mean(y**2, 9 + 16 / 12 + idle * (2 * 3 / rate + 2 / rate**2))


def test_an_empty_queue_is_the_loop():
    rng, arrival, departures = np.random.default_rng(1), 0, [np.zeros(10_000)]
    for _ in range(6):
        arrival = arrival + rng.exponential(1 / 0.3, 10_000)
        departures.append(np.maximum(arrival, departures[-1]) + rng.uniform(1, 5, 10_000))
    y = many(models.MG1Queue("empty"), 6, shortest=1, spread=4, rate=0.3)
    assert stats.ks_2samp(y, np.diff(departures, axis=0).T).pvalue.min() > 0.001


@pytest.mark.parametrize(("alpha", "beta"), [(0.6, -1), (1, 0), (1, 0.7), (1.5, 0.5), (2, 0.3)])
def test_stable_has_the_distribution_function_of_scipy(alpha, beta, monkeypatch):
    monkeypatch.setattr(stats.levy_stable, "parameterization", "S0")
    x = many(models.Stable(), 1, alpha=alpha, beta=beta, gamma=2, delta=1)
    grid = np.array([-9, -3, -1, 0.5, 1.5, 3])
    assert_mean(x < grid, stats.levy_stable.cdf((grid - 1) / 2, alpha, beta))


def test_state_space_simulates_the_stationary_law_and_leaves_its_model_alone():
    y, rng = np.random.default_rng(0).normal(size=20), np.random.default_rng(0)
    sarimax = SARIMAX(y, order=(1, 0, 1))
    model, before = models.StateSpace(sarimax), sarimax.ssm["transition"].copy()
    parameters = {"sigma2": 4, "ar.L1": 0.8, "ma.L1": 0.4}
    x = np.array([model(**parameters, size=3, rng=rng) for _ in range(600)])
    assert_mean(x[:, :, None] * x[:, None, :], 4 * covariance([0.8], [0.4], 3))
    for series in (y, y[:9]):
        expected = models.ARMA().log_likelihood(series, phi1=0.8, theta1=0.4, sigma=2)
        assert model.log_likelihood(series, **parameters) == pytest.approx(expected)
    np.testing.assert_array_equal(sarimax.ssm["transition"], before)
    with pytest.raises(ValueError, match=r"Pass one for ar\.L1, ma\.L1, sigma2"):
        skabc.CvMABC(model).fit(y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_state_space_of_two_columns_fits_reproducibly():
    y = np.random.default_rng(0).normal(size=(30, 2))
    varmax = VARMAX(y, order=(1, 0), trend="n", error_cov_type="diagonal")
    prior = dict.fromkeys(varmax.param_names, 0.3) | {"sigma2.y1": stats.uniform(0, 3)}
    estimator = skabc.CvMABC(models.StateSpace(varmax), prior, n_simulations=60, random_state=0)
    assert estimator.fit(y).params_.equals(clone(estimator).fit(y).params_)
    assert pickle.loads(pickle.dumps(estimator)).sample(2).shape == (2, 30, 2)


def test_state_space_keeps_its_first_state_and_regressors_for_other_data():
    y, other, x = np.random.default_rng(0).normal(size=(3, 20))
    walk = SARIMAX(y, exog=x, order=(0, 1, 0))
    walk.ssm.initialize_known(np.array([5.0, 0]), np.diag([0.0, 1]))
    walk.loglikelihood_burn = 0
    expected = stats.norm.logpdf(np.diff(other - 2 * x, prepend=5)).sum()
    assert models.StateSpace(walk).log_likelihood(other, x1=2, sigma2=1) == pytest.approx(expected)
    with_mean = models.StateSpace(ARIMA(y, exog=x))
    expected = stats.norm.logpdf(other - 3 - 2 * x).sum()
    assert with_mean.log_likelihood(other, const=3, x1=2, sigma2=1) == pytest.approx(expected)
