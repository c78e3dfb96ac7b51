"""Whole fits. Each new shape of network costs seconds to compile, so most tests share one."""

import pickle
import subprocess
import sys

import jax
import numpy as np
import pytest
from scipy import special, stats
from sklearn.exceptions import ConvergenceWarning

from skabc import NeuralLikelihood, vectorized

PRIOR = {"mu": stats.norm(0, 10), "sigma": stats.uniform(0, 10)}
Y = np.random.default_rng(0).normal(3, 2, 100)


@vectorized
def normal(mu, sigma, size, rng):
    return mu + sigma * rng.normal(size=size)


def fit(y=Y, simulator=normal, prior=PRIOR, **options):
    options = {"n_simulations": 600, "random_state": 0} | options
    return NeuralLikelihood(simulator, prior, **options).fit(y)


def on_grid(log_posterior, *axes):
    grid = np.meshgrid(*axes, indexing="ij")
    weights = special.softmax(log_posterior(*grid))
    means = np.array([(weights * g).sum() for g in grid])
    return means, np.sqrt(
        [(weights * (g - m) ** 2).sum() for g, m in zip(grid, means, strict=True)]
    )


def normal_posterior(y, log_factor=lambda mu: 0):
    def log_posterior(mu, sigma):
        spread = y.var() + (y.mean() - mu) ** 2
        return -len(y) * (np.log(sigma) + spread / (2 * sigma**2)) - mu**2 / 200 + log_factor(mu)

    return on_grid(log_posterior, np.linspace(1, 5, 300), np.linspace(1, 4, 300))


def assert_exact(estimator, mean, sd):
    """Within three times the errors of about 0.13 sd and 6% that so small a budget leaves."""
    np.testing.assert_array_less(abs(estimator.params_ - mean) / sd, 0.4)
    np.testing.assert_allclose(estimator.posterior_.std() / sd, 1, atol=0.18)


@pytest.fixture(scope="module")
def fitted():
    return fit()


def test_a_sample_has_its_exact_posterior(fitted):
    assert_exact(fitted, *normal_posterior(Y))
    assert (fitted.structure_, fitted.n_simulations_) == ("independent", 600)
    assert not fitted.outliers_.any()


def test_the_table_shows_the_check_and_counts_the_noise_of_training(fitted):
    table = fitted.summary()
    assert "held-out simulations: passed" in str(table)
    assert (table["mcse"] > 2 * table["sd"] / np.sqrt(fitted.posterior_.ess)).all()


def test_a_fit_pickles_as_numpy_arrays(fitted):
    pickled = pickle.dumps(vars(fitted) | {"simulator": None, "problem_": None})
    assert b"jax" not in pickled
    assert pickle.loads(pickled)["params_"].equals(fitted.params_)


def test_a_checkpoint_repeats_the_fit_and_nothing_is_compiled_again(fitted, tmp_path, caplog):
    with jax.log_compiles():
        first, second = (fit(checkpoint=tmp_path / "fit") for _ in range(2))
    assert "Compiling" not in caplog.text
    for other in first, second:
        np.testing.assert_array_equal(other.posterior_.particles, fitted.posterior_.particles)


def test_outliers_are_set_aside():
    estimator = fit(np.r_[Y[:50], [11.0] * 5, -40, Y[50:]])
    assert np.flatnonzero(estimator.outliers_).tolist() == list(range(50, 56))
    assert_exact(estimator, *normal_posterior(Y))


def test_an_outlier_that_is_kept_is_beyond_the_networks():
    with pytest.warns(ConvergenceWarning, match="1 row.* unlike anything.*outliers='auto'"):
        assert fit(np.r_[Y, 1e4], outliers="keep").outliers_ is None


def test_data_beyond_the_priors_bounds_are_a_warning():
    with pytest.warns(ConvergenceWarning) as caught:
        fit(Y + 20, prior={"mu": stats.uniform(0, 20), "sigma": stats.uniform(0, 10)})
    assert any("cover the data" in str(warning.message) for warning in caught)


def test_the_log_likelihood_is_the_normal_one_where_it_was_learned(fitted):
    mu, sigma = np.array([[2.9], [3.3]]), np.array([1.8, 2.0, 2.2])
    exact = stats.norm.logpdf(Y[:, None, None], mu, sigma).sum(axis=0)
    # Errors of about 0.04 in the rows' log densities add up to about 0.4.
    np.testing.assert_allclose(fitted.log_likelihood(mu=mu, sigma=sigma), exact, atol=1.2)
    assert np.isnan(fitted.log_likelihood(mu=[3, 50], sigma=[-1, 2])).all()
    with pytest.raises(TypeError, match="sigma"):
        fitted.log_likelihood(mu=3)


def test_sorted_and_longer_simulations_are_a_sample():
    def simulate(mu, sigma, size, rng):
        return np.sort(rng.normal(mu, sigma, 3 * size))

    estimator = fit(np.sort(Y), simulate)
    assert estimator.structure_ == "independent"
    assert_exact(estimator, *normal_posterior(Y))


def test_importing_the_package_does_not_import_jax():
    script = "import sys, skabc; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"structure": "panel"}, "structure"),
        ({"outliers": "drop"}, "outliers"),
        ({"n_simulations": 50}, "n_simulations"),
        ({"n_particles": 0}, "n_particles"),
    ],
)
def test_bad_options_are_refused_before_any_simulation(options, message):
    with pytest.raises(ValueError, match=message):
        fit(simulator=lambda mu, sigma, size, rng: 1 / 0, **options)
