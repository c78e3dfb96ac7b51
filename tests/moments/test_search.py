"""The minimum is reached from a wide prior, or else the fit says what is wrong."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import skabc
from skabc.models import ARMA, Normal
from skabc.summaries import Autocovariances, Moments, Quantiles

N = 200
Y = np.random.default_rng(0).normal(5, 2, N)
MLE, ERRORS = np.array([Y.mean(), Y.std(ddof=1)]), Y.std() / np.sqrt([N, 2 * N])
WIDE = stats.uniform(-10, 20)


def fit(simulator=None, prior=None, distance=None, data=(Y,), **options):
    estimator = skabc.MDEstimator(simulator or Normal(), prior, distance=distance or Moments(2))
    return estimator.set_params(**{"random_state": 0} | options).fit(*data)


def assert_close(estimator, values=MLE, errors=ERRORS, noise=0.045):
    """By default the estimate rests on 500 simulations, and an error is good to about 3%."""
    assert set(estimator.status_) == {"ok"}
    np.testing.assert_array_less(np.abs(estimator.params_ - values) / errors, 4.5 * noise)
    np.testing.assert_allclose(estimator.bse_, errors, rtol=3 * noise)


@skabc.vectorized
def probit(a, beta, X, size, rng):
    return 1.0 * (a + beta[:, 0] @ X.T + rng.standard_normal(size) > 0)


@skabc.vectorized
def products(y, X):
    return np.column_stack([y.mean(axis=1), y @ X / len(X)])


@pytest.mark.parametrize("unit", [1, [1, 10, 100, 1000, 1, 0.5, 30]])
def test_a_probit_in_any_units(unit):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(750, 7)) + 0.5 * rng.normal(size=(750, 1)) + 1
    y = 1.0 * (0.2 + X @ [-0.15, 0.3, 0.55, -0.45, -0.45, 0.05, 0] + rng.normal(size=750) > 0)
    X, prior = X * unit, {"a": stats.norm(0, 3), "beta": stats.norm(np.zeros(7), 3)}
    design = sm.add_constant(X)
    best = sm.Probit(y, design).fit(disp=0)
    # The root of the exact moment conditions, by Newton's method.
    root = best.params
    for _ in range(5):
        slopes = design.T * stats.norm.pdf(design @ root) @ design
        root = root + np.linalg.solve(slopes, design.T @ (y - stats.norm.cdf(design @ root)))
    assert_close(fit(probit, prior, products, (X, y)), root, best.bse)


def test_a_persistent_series_gets_its_variance():
    y = sm.datasets.macrodata.load_pandas().data["unemp"]
    estimator = fit(ARMA(2, 0), None, [Moments(1), Autocovariances(2)], (y,))
    variances = estimator.sample(2000).var(axis=1)
    assert abs(variances.mean() - y.var(ddof=0)) < 4 * variances.std() * np.sqrt(1 / 500 + 1 / 2000)
    assert set(estimator.status_) == {"ok"}


@pytest.mark.parametrize(("budget", "noise"), [(200, 0.25), (1500, 0.08)])
def test_small_budgets(budget, noise):
    estimator = fit(n_simulations=budget)
    assert estimator.n_simulations_ <= budget
    assert_close(estimator, noise=noise)
    with pytest.raises(ValueError, match="n_simulations must be at least 192"):
        fit(n_simulations=100)


def test_errors_cover_the_simulation_noise():
    """The data's own error is next to nothing, so the noise is all that there is."""
    simulator = skabc.vectorized(lambda mu, size, rng: mu + rng.standard_normal(size))
    estimator = skabc.MDEstimator(simulator, {"mu": WIDE}, moments_cov=[[1e-8]], n_simulations=400)
    fits = [clone(estimator).set_params(random_state=seed).fit([2.0]) for seed in range(50)]
    z = [(each.params_.item() - 2) / each.bse_.item() for each in fits]
    assert np.sqrt(np.mean(np.square(z))) == pytest.approx(1, abs=0.3)  # Three standard errors.


def test_random_numbers_that_fall_out_of_step():
    counts = skabc.vectorized(lambda rate, size, rng: rng.poisson(rate, size))
    y = np.random.default_rng(0).poisson(40, N)
    estimator = fit(counts, {"rate": stats.loguniform(1e-3, 1e4)}, np.mean, (y,))
    assert_close(estimator, y.mean(), np.sqrt(y.mean() / N))
    assert estimator.jacobian_.iloc[0, 0] == pytest.approx(1, abs=0.1)


@pytest.mark.filterwarnings("ignore:.*failures shape the result")
def test_a_simulator_that_fails_near_the_estimate():
    @skabc.vectorized
    def fragile(mu, sigma, size, rng):
        works = (mu < MLE[0] + 0.6 * ERRORS[0]) & (rng.random((size[0], 1)) < 0.8)
        return np.where(works, mu + sigma * rng.standard_normal(size), np.nan)

    assert_close(fit(fragile, Normal().default_prior), noise=0.055)


def test_shares_that_sum_to_one():
    @skabc.vectorized
    def choices(p, size, rng):
        return (rng.random((*size, 1)) > p.cumsum(axis=-1)).sum(axis=-1)

    shares, y = np.array([0.2, 0.3, 0.5]), np.arange(3).repeat([40, 60, 100])
    frequencies = skabc.vectorized(lambda y: (y[..., None] == np.arange(4)).mean(axis=1))
    estimator = fit(choices, {"p": stats.dirichlet([1, 1, 1])}, frequencies, (y,))
    assert_close(estimator, shares, np.sqrt(shares * (1 - shares) / N))
    assert estimator.j_test_.df == 0  # One frequency follows from the others, and one is always 0.


def test_a_moment_that_the_model_can_never_match():
    y = np.append(Y[1:], 0)
    with pytest.warns(ConvergenceWarning, match="does not match the moments"):
        estimator = fit(distance=[Moments(2), lambda y: np.mean(y == 0)], data=(y,))
    assert set(estimator.status_) == {"misfit"}


def test_no_root_is_never_ok():
    simulator = skabc.vectorized(lambda a, size, rng: 6 + a**2 + rng.standard_normal(size))
    with pytest.warns(ConvergenceWarning):
        estimator = fit(simulator, {"a": WIDE}, Moments(1))
    assert estimator.status_.item() != "ok"
    assert estimator.j_test_.statistic == pytest.approx(N * (6 - Y.mean()) ** 2, rel=0.2)


def test_data_far_outside_the_bulk_of_the_prior():
    estimator = fit(prior={"mu": stats.norm(), "sigma": stats.expon()}, data=(200 * Y,))
    assert_close(estimator, 200 * MLE, 200 * ERRORS)
    assert estimator.n_simulations_ < 10_000


def test_identity_weights_on_moments_of_very_different_sizes():
    estimator = fit(distance=Moments([1, 2, 4]), data=(10 * Y,), weights="identity")
    assert estimator.params_["mu"] == pytest.approx(10 * MLE[0], abs=3 * ERRORS[0])
    assert estimator.bse_["mu"] == pytest.approx(10 * ERRORS[0], rel=0.15)


def test_a_model_without_noise_needs_the_covariance():
    estimator = skabc.MDEstimator(lambda a, size, rng: np.array([a, a**3]), {"a": WIDE})
    with pytest.warns(skabc.SimulatorWarning):
        estimator.set_params(moments_cov=np.eye(2) / 100, random_state=0).fit([2.0, 8.0])
    assert_close(estimator, 2, 0.1 / np.hypot(1, 12), noise=0.002)
    assert estimator.n_simulations_ < 1000  # With noise, over 2,500.
    with pytest.raises(ValueError, match="pass moments_cov"), pytest.warns(skabc.SimulatorWarning):
        estimator.set_params(moments_cov=None, distance=[np.min, np.max]).fit([2.1, 8.0])


def test_bounds_and_constraints():
    with pytest.warns(ConvergenceWarning, match="mu: the estimate lies on a bound"):
        bounded = fit(prior={"mu": stats.uniform(0, 4.8), "sigma": stats.uniform(0, 5)})
    assert bounded.params_["mu"] == pytest.approx(4.8, abs=1e-3)
    assert (bounded.bse_.isna().tolist(), bounded.j_test_.df) == ([True, False], 1)

    prior = skabc.Prior(Normal().default_prior.distributions, lambda mu, sigma: mu < 2.3 * sigma)
    with pytest.warns(ConvergenceWarning, match="mu, sigma: the estimate lies on a bound"):
        constrained = fit(prior=prior, distance=[np.mean, np.std], weights="identity")
    nearest = np.array([2.3, 1]) * (MLE @ [2.3, 1]) / (2.3**2 + 1)
    np.testing.assert_allclose(constrained.params_, nearest, atol=0.2 * ERRORS[0])


@pytest.mark.parametrize("distance", [Moments(1), Moments(2), "hellinger"])
def test_a_ring(distance):
    ring = skabc.vectorized(lambda a, b, size, rng: np.hypot(a, b) + 2 * rng.standard_normal(size))
    with pytest.warns(ConvergenceWarning, match="not identified"):
        estimator = fit(ring, dict.fromkeys("ab", WIDE), distance)
    assert np.hypot(*estimator.params_) == pytest.approx(Y.mean(), abs=ERRORS[0])


@pytest.mark.parametrize("distance", [Moments(1), "hellinger"])
def test_a_start_chooses_between_mirror_modes(distance):
    mirror = skabc.vectorized(lambda a, size, rng: a**2 + 2 * rng.standard_normal(size))
    with pytest.warns(ConvergenceWarning, match="not unique"):
        fit(mirror, {"a": WIDE}, distance)
    for sign in (-1, 1):
        estimator = fit(mirror, {"a": WIDE}, distance, start={"a": 2 * sign})
        assert estimator.params_.item() == pytest.approx(sign * Y.mean() ** 0.5, abs=0.03)


def test_a_narrow_minimum_among_many():
    times = np.linspace(0, 40, 30) ** 1.3
    wave = skabc.vectorized(lambda f, size, rng: np.sin(f * times) + 0.3 * rng.normal(size=size))
    y = wave(7.3, 30, np.random.default_rng(0))
    for seed in range(3):
        prior, data = {"f": stats.uniform(0, 20)}, skabc.distances.Summaries()
        assert fit(wave, prior, data, (y,), random_state=seed).params_.item() == pytest.approx(
            7.3, abs=0.005
        )


def test_a_start_may_be_partial_or_an_earlier_fit():
    first = fit(start={"sigma": 9})
    second = fit(start=first.params_, random_state=1)
    assert_close(first)
    assert_close(second)
    assert second.n_simulations_ < first.n_simulations_


def test_a_discrete_parameter():
    binomial = skabc.vectorized(lambda n, p, size, rng: rng.binomial(n, p, size))
    y = np.random.default_rng(0).binomial(4, 0.7, 300)
    estimator = fit(binomial, {"n": stats.randint(1, 20), "p": stats.uniform()}, data=(y,))
    assert (estimator.params_["n"], estimator.status_["n"]) == (4, "discrete")
    assert estimator.bse_["p"] == pytest.approx(np.sqrt(0.21 / 1200), rel=0.15)


def test_too_many_moments_for_the_budget_get_diagonal_weights():
    with pytest.warns(ConvergenceWarning, match="too few to weigh 80 moments"):
        estimator = fit(distance=Quantiles(80), n_simulations=1000)
    assert np.count_nonzero(estimator.weights_) == 80
    np.testing.assert_array_less(np.abs(estimator.params_ - MLE), 2 * ERRORS)


@pytest.mark.parametrize("batched", [False, True])
def test_an_interrupted_fit_resumes_with_the_same_result(batched, tmp_path):
    calls = {"count": 0, "limit": np.inf}

    def simulator(mu, sigma, size, rng):
        calls["count"] += np.size(mu)
        if calls["count"] > calls["limit"]:
            raise KeyboardInterrupt
        return mu + sigma * rng.standard_normal(size)

    model = skabc.vectorized(simulator) if batched else simulator
    straight = fit(model, Normal().default_prior, Moments(3), n_simulations=1500, cov_type="hac")
    resumed = clone(straight).set_params(checkpoint=tmp_path / "fit")
    for limit in (300, 900):
        calls.update(count=0, limit=limit)
        with pytest.raises(KeyboardInterrupt):
            resumed.fit(Y)
    calls.update(count=0, limit=np.inf)
    pd.testing.assert_frame_equal(resumed.fit(Y).summary(), straight.summary(), check_exact=True)
    assert calls["count"] < 1200
    calls["count"] = 0
    longer = resumed.set_params(n_simulations=6000).fit(Y)
    assert_close(longer, straight.params_, straight.bse_, noise=0.1)
    assert calls["count"] < longer.n_simulations_
