import pickle

import numpy as np
import pytest
from scipy import special, stats
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import skabc
from skabc import models
from skabc.estimators.exact import ExactBayes

COUNTS = [2, 4, 3, 5, 0, 1]
RATE = {"rate": stats.gamma(2)}


def poisson(y, rate):
    return y.sum() * np.log(rate) - len(y) * rate


def assert_moments(posterior, mean, sd):
    """Within four Monte Carlo errors; an sd's is sd / √ESS for a kurtosis of up to 5."""
    error = 4 * np.asarray(sd) / np.sqrt(posterior.ess)
    np.testing.assert_array_less(np.abs(posterior.mean() - mean), error)
    np.testing.assert_array_less(np.abs(posterior.std() - sd), error)


def test_conjugate_posterior_from_a_plain_or_vectorized_function():
    plain = ExactBayes(poisson, RATE, random_state=0).fit(COUNTS)
    exact = stats.gamma(2 + sum(COUNTS), scale=1 / 7)
    assert_moments(plain.posterior_, exact.mean(), exact.std())
    with pytest.raises(AssertionError):  # without the prior
        assert_moments(plain.posterior_, 16 / 6, 4 / 6)
    assert plain.posterior_.ess >= 2048
    assert plain.summary()["r_hat"].max() < 1.05
    batched = clone(plain).set_params(simulator=skabc.vectorized(poisson)).fit(COUNTS)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(batched)).params_, plain.params_)


def test_g_and_k_matches_a_grid():
    model = models.GAndK()
    y = model(3, 1, 2, 0.5, size=100, rng=np.random.default_rng(0))
    prior = {"a": 3, "b": 1, "g": stats.uniform(0, 10), "k": stats.uniform(0, 10)}
    grid = np.stack(np.meshgrid(np.arange(0.025, 6, 0.05), np.arange(0.01, 1.5, 0.02)), -1)
    grid = grid.reshape(-1, 2)
    weights = special.softmax(model.log_likelihood(y, 3, 1, grid[:, :1], grid[:, 1:]))
    mean = weights @ grid
    posterior = ExactBayes(model, prior, random_state=0).fit(y).posterior_
    assert_moments(posterior, mean, np.sqrt(weights @ (grid - mean) ** 2))


def test_modes_of_unequal_mass_and_width_are_weighed():
    masses, widths = np.array([0.6, 0.25, 0.1, 0.05]), np.array([0.3, 0.02, 0.1, 0.05])
    centres = np.array([[-6, -6], [6, 5], [-5, 6], [4, -7]])

    @skabc.vectorized
    def log_likelihood(y, x):
        terms = stats.norm.logpdf(x, centres, widths[:, None]).sum(axis=2)
        return special.logsumexp(terms, b=masses, axis=1)

    prior = {"x": stats.uniform([-10, -10], 20)}
    posterior = ExactBayes(log_likelihood, prior, random_state=0).fit([0]).posterior_
    shares = (np.linalg.norm(posterior["x"][:, None] - centres, axis=2) < 2).mean(axis=0)
    errors = np.sqrt(masses * (1 - masses) / posterior.ess)
    np.testing.assert_array_less(np.abs(shares - masses), 4 * errors)


def test_mirror_modes_of_the_mixture_share_the_mass():
    model = models.NormalMixture()
    y = model(-2, 0.3, 1, 0.5, size=100, rng=np.random.default_rng(0))
    prior = model.default_prior.distributions | {"mu": stats.norm()}
    posterior = ExactBayes(model, prior, random_state=0).fit(y).posterior_
    assert np.mean(posterior["mu"] < 0) == pytest.approx(0.5, abs=2 / np.sqrt(posterior.ess))


@pytest.mark.parametrize("prior", [stats.uniform(-1e9, 2e9), stats.cauchy(0, 100)])
def test_a_vast_prior(prior):
    estimator = ExactBayes(models.Normal(), {"mu": prior, "sigma": 0.01}, random_state=0)
    assert_moments(estimator.fit([5.0, 5.02]).posterior_, 5.01, 0.01 / np.sqrt(2))


def test_a_discrete_parameter_with_impossible_values():
    binomial = skabc.vectorized(lambda y, n: stats.binom.logpmf(y, n, 0.5).sum(axis=1))
    estimator = ExactBayes(binomial, {"n": stats.randint(1, 11)}, random_state=0).fit([3])
    n = np.arange(1, 11)
    exact = stats.rv_discrete(values=(n, special.softmax(stats.binom.logpmf(3, n, 0.5))))
    assert_moments(estimator.posterior_, exact.mean(), exact.std())
    assert estimator.n_failed_ == 0


def test_nan_is_rejected_and_counted():
    flat = skabc.vectorized(lambda y, p: np.where(p < 0.4, 0.0, np.nan))
    estimator = ExactBayes(flat, {"p": stats.uniform()}, random_state=0).fit([0])
    assert_moments(estimator.posterior_, 0.2, 0.4 / np.sqrt(12))
    assert estimator.n_failed_ > 0


def test_a_small_budget_is_kept_and_warns():
    estimator = ExactBayes(models.Normal(), n_evaluations=750, random_state=0)
    with pytest.warns(ConvergenceWarning, match="Raise n_evaluations"):
        estimator.fit(COUNTS)
    assert estimator.n_evaluations_ <= 750


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda rate, size, rng: 0, "This is a simulator"),
        (lambda y, rat: 0, r"log_likelihood\(y, rate=...\)"),
        (lambda y, rate: y * rate, "sum over the observations"),
        (skabc.vectorized(lambda y, rate: (y * rate).sum()), r"sum\(axis=-1\)"),
        (skabc.vectorized(lambda y, rate: rate * np.nan), "zero or undefined"),
        (lambda y, rate: 1 / 0, "log-likelihood at rate="),
    ],
)
def test_mistakes_are_named(function, message):
    with pytest.raises((TypeError, ValueError, ZeroDivisionError), match=message):
        ExactBayes(function, RATE).fit(COUNTS)


def test_data_of_the_wrong_shape_are_refused():
    with pytest.raises(ValueError, match="shape"):
        ExactBayes(models.Normal()).fit(np.ones((5, 2)))


def test_sample_and_score_need_a_simulator():
    def simulate(rate, size, rng):
        return rng.poisson(rate, size)

    estimator = ExactBayes(poisson, RATE, n_particles=200, random_state=0).fit(COUNTS)
    with pytest.raises(TypeError, match="only a log-likelihood"):
        estimator.score(COUNTS)
    simulate.log_likelihood = poisson
    assert estimator.set_params(simulator=simulate).fit(COUNTS).sample(3).shape == (3, 6)
