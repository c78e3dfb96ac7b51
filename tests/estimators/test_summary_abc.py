import pickle

import numpy as np
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor

import skabc
from skabc.distances import Summaries
from skabc.estimators.summary_abc import SummaryABC
from skabc.models import MovingAverage, Normal
from skabc.summaries import Autocovariances, Learned, Moments

Y = np.random.default_rng(0).normal(10, 2, 30)
KNOWN_SIGMA = {"mu": stats.norm(0, 100), "sigma": 2}
QUICK = {"n_simulations": 30_000, "n_particles": 500, "random_state": 0}


def assert_matches(estimator, name, exact, variance=0):
    """The mean and the sd are within four Monte Carlo errors of the exact posterior's.

    ``variance`` is that of any further error, relative to the posterior's.
    """
    posterior = estimator.posterior_
    error = 4 * exact.std() * np.sqrt(1 / posterior.ess + variance)
    assert abs(posterior.mean()[name] - exact.mean()) < error
    assert abs(posterior.std()[name] - exact.std()) < error


@pytest.mark.parametrize("sampler", ["smc", "mcmc"])
def test_sufficient_summaries_give_the_exact_posterior(sampler):
    prior = {"mu": stats.norm(0, 1000), "sigma": stats.loguniform(0.1, 100)}
    options = QUICK | {"n_simulations": 100_000, "sampler": sampler}
    estimator = SummaryABC(Normal(), prior, summary=Moments(2), **options).fit(Y)
    assert_matches(estimator, "mu", stats.t(29, Y.mean(), stats.sem(Y)))
    assert estimator.n_simulations_ <= 100_000
    assert estimator.summaries_["scale"]["mean"] == pytest.approx(stats.sem(Y), rel=0.25)


@pytest.mark.parametrize("seed", range(3))
def test_a_broad_tail_beside_a_narrow_peak_keeps_its_mass(seed):
    @skabc.vectorized
    def simulator(mu, size, rng):
        return rng.normal(mu, rng.choice([1, 0.1], (*size, 1)))

    prior = {"mu": stats.uniform([-10, -10], 20)}
    estimator = SummaryABC(simulator, prior, n_simulations=100_000, random_state=seed)
    posterior = estimator.fit([[0, 0]]).posterior_
    far = np.linalg.norm(posterior.particles, axis=1) > 1
    exact = 0.5 * np.exp(-0.5)
    error = np.linalg.norm(posterior.weights * (far - exact))
    assert abs(posterior.weights @ far - exact) < 4 * error < 0.12


def test_a_precise_summary_is_not_lost_among_noisy_ones():
    @skabc.vectorized
    def simulator(mu, size, rng):
        return rng.standard_normal(size) + mu * (np.arange(10) == 0)

    estimator = SummaryABC(simulator, {"mu": stats.norm(0, 50)}, **QUICK).fit(np.zeros(10))
    assert estimator.posterior_.std()["mu"] < 1.5


def test_summaries_that_never_vary_are_reported():
    with pytest.warns(ConvergenceWarning, match="the posterior is the prior"):
        SummaryABC(Normal(), summary=len, **QUICK).fit(Y)


def test_the_units_of_a_summary_do_not_matter():
    def rescaled(y):
        return np.column_stack([2.0**-30 * y.mean(axis=1), 2.0**30 * y.var(axis=1)])

    options = QUICK | {"adjust": "linear"}
    first, second = (
        SummaryABC(Normal(), summary=summary, **options).fit(Y).posterior_
        for summary in (Moments(2), skabc.vectorized(rescaled))
    )
    assert np.all(np.abs(first.mean() - second.mean()) < 4 * first.std() * np.sqrt(2 / first.ess))


@pytest.mark.parametrize("adjust", ["linear", LinearRegression()])
def test_adjustment_removes_a_wide_tolerance(adjust):
    y, prior = np.array([[1.0, -1, 0.5, 0, 2]]), {"mu": stats.norm(np.zeros(5))}
    simulator = skabc.vectorized(lambda mu, size, rng: rng.normal(mu))
    estimator = SummaryABC(simulator, prior, sampler="rejection", tolerance=3, **QUICK)
    assert estimator.fit(y).posterior_.std().min() > 0.8
    estimator.set_params(adjust=adjust).fit(y)
    # The regression's own error adds to the mean's.
    assert np.abs(estimator.params_ - y[0] / 2).max() < 4 * np.sqrt(2 * 0.5 / 500)
    assert np.abs(estimator.posterior_.std() - 0.5**0.5).max() < 4 * np.sqrt(0.25 / 500)


def test_a_regressor_that_memorises_does_not_shrink_the_posterior():
    adjust = KNeighborsRegressor(30, weights="distance")
    estimator = SummaryABC(Normal(), KNOWN_SIGMA, summary=Moments(1), adjust=adjust, **QUICK)
    # Its errors on new draws can only widen the posterior, at worst by a second copy of the noise.
    ratio = estimator.fit(Y).posterior_.std()["mu"] / (2 / 30**0.5)
    assert 1 - 4 / 1000**0.5 < ratio < 2**0.5


def test_adjusted_draws_stay_within_the_bounds():
    prior = {"mu": stats.uniform(0, Y.mean() - 0.5), "sigma": 2}
    estimator = SummaryABC(Normal(), prior, summary=Moments(1), adjust="linear", **QUICK).fit(Y)
    sd = 2 / np.sqrt(30)
    assert estimator.posterior_["mu"].max() < Y.mean() - 0.5
    assert_matches(estimator, "mu", stats.truncnorm(-np.inf, -0.5 / sd, Y.mean(), sd))


@pytest.mark.parametrize("adjust", [None, "linear"])
def test_constant_and_duplicate_summaries_do_no_harm(adjust):
    summary = [Moments(1), Moments(1), skabc.vectorized(lambda y: np.full(len(y), 0.1))]
    estimator = SummaryABC(Normal(), KNOWN_SIGMA, summary=summary, adjust=adjust, **QUICK).fit(Y)
    assert_matches(estimator, "mu", stats.norm(Y.mean(), 2 / np.sqrt(30)))


@pytest.mark.parametrize("adjust", [None, "linear"])
@pytest.mark.parametrize(("y", "exact"), [([1], stats.beta(2, 2)), ([1, 2], stats.beta(4, 2))])
def test_exact_matches_stop_early(y, exact, adjust):
    simulator = skabc.vectorized(lambda p, size, rng: rng.binomial(2, p, size))
    estimator = SummaryABC(simulator, {"p": stats.uniform()}, adjust=adjust, random_state=0).fit(y)
    assert estimator.tolerance_ == 0
    assert estimator.n_simulations_ < 30_000
    assert_matches(estimator, "p", exact)


@pytest.mark.parametrize(
    "estimator",
    [
        SummaryABC(None, summary=np.nanmean),
        skabc.DistanceABC(None, distance=Summaries(np.nanmean)),
    ],
)
def test_nan_means_missing_for_a_users_summary(estimator):
    y = np.where(np.arange(30) < 20, np.nan, Y)

    @skabc.vectorized
    def simulator(mu, size, rng):
        return np.where(np.isnan(y) | (mu < 2), np.nan, rng.normal(mu, 2, size))

    options = {"n_simulations": 8000, "n_particles": 200, "random_state": 0}
    estimator.set_params(simulator=simulator, prior={"mu": stats.uniform(0, 20)}, **options).fit(y)
    assert_matches(estimator, "mu", stats.norm(Y[20:].mean(), 2 / np.sqrt(10)))
    assert 0 < estimator.n_failed_ < 800
    assert (np.isnan(estimator.sample(3)) == np.isnan(y)).all()
    assert np.isfinite(estimator.score(Y))


def test_a_summary_that_the_model_cannot_match_is_named_and_not_adjusted_for():
    y = np.random.default_rng(0).normal(0, 0.03, 200)
    estimator = SummaryABC(MovingAverage(), summary=Autocovariances(1), adjust="linear", **QUICK)
    with pytest.warns(ConvergenceWarning, match="observed autocov0, which the adjustment left"):
        estimator.fit(y)
    assert abs(estimator.params_["theta1"]) < 0.05


def test_a_learned_summary_finds_the_sufficient_one_among_many():
    prior = {"mu": stats.norm(9, 1), "sigma": 2}
    estimator = SummaryABC(Normal(), prior, summary=Learned(), **QUICK).fit(Y)
    precision = 1 + 30 / 4
    exact = stats.norm((9 + Y.sum() / 4) / precision, precision**-0.5)
    assert_matches(estimator, "mu", exact, 30 / 3000)  # 30 slopes from 3,000 simulations
    assert estimator.history_["n_simulations"].iloc[0] > 3000


def test_summary_is_an_argument_and_still_the_table():
    estimator = SummaryABC(Normal(), KNOWN_SIGMA, summary=Moments(2), **QUICK)
    estimator = clone(estimator.set_params(summary__orders=1))
    assert "summary=Moments(orders=1)" in repr(estimator)
    restored = pickle.loads(pickle.dumps(estimator.fit(Y)))
    assert list(restored.summary().index) == ["mu"]
    assert restored.fit(Y).params_.equals(estimator.params_)


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({"adjust": "ridge"}, Y, "None, 'linear'"),
        ({"adjust": True}, Y, "scikit-learn regressor"),
        ({"adjust": "linear", "n_particles": 100}, Y, "n_particles must be at least 310"),
        ({"summary": Moments()}, [1, np.nan], "1 missing"),
        ({"summary": np.mean}, [1, np.nan], "numpy.nanmean"),
    ],
)
def test_bad_arguments_are_refused_before_any_simulation(options, y, message):
    def never(mu, size, rng):
        raise AssertionError

    with pytest.raises((TypeError, ValueError), match=message):
        SummaryABC(never, {"mu": stats.norm()}, **options).fit(y)


def test_learned_summaries_are_learned_again_near_the_posterior():
    t = np.arange(20.0)
    decay = skabc.vectorized(lambda rate, size, rng: rng.normal(np.exp(-rate * t), 0.01, size))
    y = decay(0.2, 20, np.random.default_rng(0))
    estimator = skabc.SummaryABC(decay, {"rate": stats.uniform(0, 3)}, n_simulations=60_000)
    estimator.set_params(summary=skabc.summaries.Learned(), random_state=0).fit(y)
    # Fisher's information gives the sd.
    sd = 0.01 / np.linalg.norm(t * np.exp(-0.2 * t))
    assert estimator.posterior_.std()["rate"] == pytest.approx(sd, rel=0.15)
