import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import skabc
from skabc import CvMABC, DistanceABC, HellingerABC, WassersteinABC
from skabc.models import GAndK, Normal, NormalMixture

NAMED = [HellingerABC, CvMABC, WassersteinABC]
Y = np.random.default_rng(0).normal(10, 2, 100)
QUICK = {"n_simulations": 40_000, "n_particles": 400, "random_state": 0}
# These distances lose some information, which a fit may tell. The tests judge its values.
pytestmark = pytest.mark.filterwarnings("ignore:Fresh simulations")


def assert_near_exact(estimator, mean, sd, widest=2):
    """ABC on a whole sample loses a little information, so it may be somewhat wider."""
    assert np.all(np.abs(estimator.params_ - mean) < 0.75 * max(widest, 2) * np.asarray(sd))
    assert np.all((estimator.posterior_.std() / sd).between(0.85, widest))


@pytest.mark.parametrize("distance", skabc.distances.NAMED)
def test_every_distance_is_near_exact_bayes(distance):
    estimator = DistanceABC(Normal(), distance=distance, **QUICK).fit(Y)
    assert_near_exact(
        estimator, [Y.mean(), Y.std()], [Y.std() / 10, Y.std() / 14], 4 if distance == "kl" else 2
    )


@pytest.mark.parametrize("kind", NAMED)
def test_counts(kind):
    y = np.random.default_rng(0).poisson(3, 80)
    simulator = skabc.vectorized(lambda rate, size, rng: rng.poisson(rate, size))
    estimator = kind(simulator, {"rate": stats.expon(scale=10)}, **QUICK).fit(y)
    exact = stats.gamma(1 + y.sum(), scale=1 / 80.1)
    assert_near_exact(estimator, exact.mean(), exact.std())


@pytest.mark.parametrize("kind", NAMED)
def test_rounded_data_with_a_continuous_model(kind):
    estimator = kind(Normal(), **QUICK).fit(Y.round())
    assert abs(estimator.params_["mu"] - Y.round().mean()) < 0.15
    assert abs(estimator.params_["sigma"] - Y.std()) < 0.25


@pytest.mark.parametrize("kind", NAMED)
def test_data_rounded_to_a_few_levels_give_the_posterior_for_intervals(kind):
    y = 4 * (Y / 4).round()

    @skabc.vectorized
    def intervals(y, mu, sigma):
        return np.log(stats.norm.cdf(y + 2, mu, sigma) - stats.norm.cdf(y - 2, mu, sigma)).sum(-1)

    prior = {"mu": stats.uniform(5, 10), "sigma": stats.uniform(0.5, 5)}
    exact = skabc.ExactBayes(intervals, prior, random_state=0).fit(y).posterior_
    estimator = kind(Normal(), prior, **QUICK).fit(y)
    assert np.all(np.abs(estimator.params_ - exact.mean()) < 0.5 * exact.std())
    assert_near_exact(estimator, exact.mean(), exact.std(), widest=1.6)


@pytest.mark.parametrize("kind", [CvMABC, skabc.CalibratedABC])
def test_one_amount_among_zeros_is_not_a_rounding_step(kind):
    @skabc.vectorized
    def claims(p, scale, size, rng):
        return (rng.random(size) < p) * rng.exponential(scale, size)

    prior = {"p": stats.uniform(), "scale": stats.loguniform(0.1, 100)}
    estimator = kind(claims, prior, n_particles=400, random_state=0).fit([0] * 49 + [3.7])
    assert estimator.params_["p"] == pytest.approx(stats.beta(2, 50).mean(), abs=0.02)


@pytest.mark.parametrize("kind", NAMED)
def test_samples_of_varying_length(kind):
    def simulator(mu, size, rng):
        return rng.normal(mu, 2, rng.integers(size - 3, size + 4) * (rng.random() < 0.9))

    options = {"n_simulations": 4000, "n_particles": 100, "random_state": 0}
    estimator = kind(simulator, {"mu": stats.uniform(0, 20)}, **options).fit(Y)
    assert_near_exact(estimator, Y.mean(), 0.2)
    assert estimator.n_failed_ == pytest.approx(400, abs=4 * 19)
    assert {len(sample) for sample in estimator.sample(200)} == set(range(97, 104))


def test_hellinger_ignores_the_outliers_in_newcombs_data(public_data):
    y = public_data("newcomb.csv").iloc[:, -1]
    estimator = HellingerABC(Normal(), random_state=0).fit(y)
    np.testing.assert_allclose(estimator.params_, [27.7, 5.1], atol=0.35)


def test_cvm_finds_the_narrow_components_of_the_mixture():
    y = NormalMixture()(-2, 0.5, 1, 1, 100, np.random.default_rng(0))
    estimator = CvMABC(NormalMixture(), random_state=0).fit(y)
    assert np.all(np.abs(estimator.params_ - [-2, 0.5, 1, 1]) < 3 * estimator.posterior_.std())
    assert estimator.posterior_.std().max() < 0.4  # One broad component would give over 1.


def test_smc_agrees_with_plain_rejection_on_g_and_k():
    rng = np.random.default_rng(0)
    y, highs = GAndK()(3, 1, 2, 0.5, 20, rng), np.array([6, 3, 5, 1.5])
    prior = {name: stats.uniform(0, high) for name, high in zip("abgk", highs, strict=True)}
    draws = rng.uniform(0, highs, (400_000, 4))
    simulated = np.sort(GAndK()(*draws.T[:, :, None], (400_000, 20), rng))
    accepted = draws[np.abs(simulated - np.sort(y)).mean(axis=1) <= 0.4]
    posterior = WassersteinABC(GAndK(), prior, tolerance=0.4, random_state=0).fit(y).posterior_
    error = accepted.std(0) * np.sqrt(1 / len(accepted) + 1 / posterior.ess)
    assert np.all(np.abs(posterior.mean() - accepted.mean(0)) < 3.5 * error)
    assert np.all(np.abs(posterior.std() - accepted.std(0)) < 3.5 * error)


@pytest.mark.parametrize("mark", [False, True])
def test_a_function_as_distance_gives_the_conjugate_posterior(mark):
    def gap(observed, simulated):
        return np.abs(simulated.mean(axis=-1) - observed.mean())

    distance = skabc.vectorized(gap) if mark else gap
    prior = {"mu": stats.norm(9.5, 0.2), "sigma": 2}
    posterior = DistanceABC(Normal(), prior, distance=distance, **QUICK).fit(Y).posterior_
    assert posterior.names == ["mu"]
    exact = stats.norm((9.5 + Y.mean()) / 2, 0.2 / np.sqrt(2))
    assert abs(posterior.mean()["mu"] - exact.mean()) < 3.5 * exact.std() / 20
    assert posterior.std()["mu"] == pytest.approx(exact.std(), rel=0.12)


def test_refits_clones_and_pickles_agree():
    estimator = HellingerABC(Normal(), **QUICK)
    first = estimator.fit(Y).posterior_.samples
    restored = pickle.loads(pickle.dumps(estimator))
    np.testing.assert_array_equal(restored.sample(3), estimator.sample(3))
    for again in (estimator.fit(y=list(Y)), clone(estimator).fit(pd.Series(Y)), restored.fit(Y)):
        np.testing.assert_array_equal(again.posterior_.samples, first)
    assert not estimator.set_params(random_state=1).fit(Y).params_.equals(restored.params_)


def test_last_step_of_a_pipeline():
    pipeline = make_pipeline(FunctionTransformer(np.log), CvMABC(Normal(), **QUICK))
    estimator = pipeline.fit(pd.DataFrame({"price": np.exp(Y)}))[-1]
    assert abs(estimator.params_["mu"] - Y.mean()) < 0.2
    assert list(estimator.feature_names_in_) == ["price"]


def test_posterior_predictive_has_the_spread_of_the_data():
    estimator = WassersteinABC(Normal(), **QUICK)
    with pytest.raises(NotFittedError):
        estimator.sample()
    datasets = estimator.fit(Y).sample(500)
    assert datasets.shape == (500, 100)
    # A replicate's mean varies by sampling and, as much again, with the posterior.
    assert datasets.mean(axis=1).std() == pytest.approx(np.sqrt(2) * Y.std() / 10, rel=0.15)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_simulations": 3000}, "has not settled"),
        ({"n_simulations": 300}, "effective sample size reached only"),
        ({"n_simulations": 1000, "tolerance": 1e-12}, "tolerance=1e-12 was not reached"),
    ],
)
def test_a_fit_that_falls_short_says_so(options, message):
    with pytest.warns(ConvergenceWarning) as caught:
        estimator = WassersteinABC(Normal(), random_state=0, **options).fit(Y)
    assert any(message in text and "n_simulations" in text for text in estimator.warnings_)
    assert [str(warning.message) for warning in caught] == estimator.warnings_


@pytest.mark.parametrize(
    ("kind", "options", "data", "message"),
    [
        (CvMABC, {"p": 0.5}, (Y,), "p must be a number of at least 1"),
        (HellingerABC, {"bandwidth": -1}, (Y,), "bandwidth must be"),
        (HellingerABC, {"bandwidth": 1e-9}, (Y,), "larger bandwidth"),
        (HellingerABC, {}, ([2.5] * 9,), "constant"),
        (DistanceABC, {"distance": "l3"}, (Y,), "distance must be one of 'hellinger'"),
        (CvMABC, {"sampler": "nuts"}, (Y,), "sampler must be one of"),
        (CvMABC, {"n_simulations": 0.5}, (Y,), "n_simulations must be a whole number"),
        (CvMABC, {"tolerance": -1}, (Y,), "tolerance must be"),
        (CvMABC, {"n_jobs": 0}, (Y,), "n_jobs must be"),
        (CvMABC, {"random_state": "a"}, (Y,), "random_state must be"),
        (CvMABC, {"prior": None}, (Y,), "No prior"),
        (CvMABC, {}, (Y, Y), "Both X and y"),
        (CvMABC, {}, (), "No data"),
    ],
)
def test_bad_arguments_are_refused_before_any_simulation(kind, options, data, message):
    def never(mu, size, rng):
        raise AssertionError

    with pytest.raises(ValueError, match=message):
        kind(never, {"mu": stats.norm()}).set_params(**options).fit(*data)


def test_a_failed_fit_leaves_the_last_one_whole():
    estimator = CvMABC(Normal(), **QUICK).fit(Y)
    posterior = estimator.posterior_
    with pytest.raises(ValueError, match="All distances tie"):
        estimator.fit(Y + 1e9)
    assert estimator.posterior_ is posterior
    np.testing.assert_array_equal(estimator.observed_, Y)
