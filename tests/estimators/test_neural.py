"""Whole fits. Each new shape of network costs seconds to compile, so most tests share one."""

import pickle
import subprocess
import sys

import jax
import numpy as np
import pytest
from scipy import special, stats
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from skabc import NeuralLikelihood, Prior, Simulations, vectorized
from skabc.diagnostics import check_calibration, compare_models
from skabc.model_selection import replicate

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
    return fit(warm_start=True)


def test_a_sample_has_its_exact_posterior(fitted):
    assert_exact(fitted, *normal_posterior(Y))
    assert (fitted.structure_, fitted.n_simulations_) == ("independent", 600)
    assert not fitted.outliers_.any()


def test_the_table_shows_the_check_and_counts_the_noise_of_training(fitted):
    table = fitted.summary()
    assert "held-out simulations: passed" in str(table)
    assert (table["mcse"] > 2 * table["sd"] / np.sqrt(fitted.posterior_.ess)).all()


def test_a_fit_pickles_as_numpy_arrays(fitted):
    pickled = pickle.dumps(fitted)
    assert b"jax" not in pickled
    assert pickle.loads(pickled).log_likelihood(mu=3, sigma=2) == fitted.log_likelihood(
        mu=3, sigma=2
    )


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


def test_a_rare_row_that_is_set_aside_and_matters_is_told():
    y = 3 + 2 * np.append(stats.norm.ppf((np.arange(99) + 0.5) / 99), 4.7)
    with pytest.warns(ConvergenceWarning, match=r"rare under the model.*sigma \+1"):
        estimator = fit(y)
    np.testing.assert_allclose(estimator.plot_outliers().lines[1].get_xydata(), [[99, y[-1]]])


def test_a_calibration_check_costs_the_simulations_of_ten_fits():
    calls = []

    @vectorized
    def counted(mu, sigma, size, rng):
        calls.append(size[0])
        return normal(mu, sigma, size, rng)

    estimator = NeuralLikelihood(counted, PRIOR, n_simulations=300)
    assert check_calibration(estimator, len(Y), n_replications=20, random_state=0).passed
    assert sum(calls) <= 3000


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


def normal_evidence(y):
    mu, sigma = np.meshgrid(np.linspace(1, 5, 201), np.linspace(1, 4, 151))
    heights = stats.norm.logpdf(y[:, None, None], mu, sigma).sum(axis=0) + PRIOR["mu"].logpdf(mu)
    return special.logsumexp(heights) + np.log(0.02**2 / 10)


def test_the_evidence_is_exact_within_its_error(fitted):
    assert fitted.log_evidence_error_ < 0.4
    assert abs(fitted.log_evidence_ - normal_evidence(Y)) < 3 * fitted.log_evidence_error_


def test_models_are_compared_by_their_evidence():
    """The second prior is the first, cut by a constraint to a half that holds the posterior."""
    models = {"whole": (normal, PRIOR), "half": (normal, Prior(PRIOR, lambda mu: mu > 0))}
    found = compare_models(models, Y, method="likelihood", n_simulations=600, random_state=0)
    assert abs(found.probabilities["half"] - 2 / 3) < 3 * found.errors["half"] < 0.3


def test_a_warm_start_simulates_only_if_the_data_or_the_model_need_it(fitted):
    other = Y[::-1] + 0.1
    again = clone(fitted).fit(other)
    assert again.n_simulations_ == 0
    assert_exact(again, *normal_posterior(other))

    shifted = vectorized(lambda mu, sigma, size, rng: 1 + normal(mu, sigma, size, rng))
    changed = pickle.loads(pickle.dumps(again)).set_params(simulator=shifted).fit(Y + 1)
    assert_exact(changed, *normal_posterior(Y))


def test_a_study_trains_once_and_corrects_each_fit_by_itself():
    calls = []

    @vectorized
    def counted(mu, sigma, size, rng):
        calls.append(size[0])
        return normal(mu, sigma, size, rng)

    estimator = NeuralLikelihood(counted, PRIOR, n_simulations=600)
    study = replicate(estimator, lambda rng: rng.permutation(Y), {}, 3, random_state=0)
    assert sum(calls) == 600 + 3 * 150
    mean, sd = normal_posterior(Y)
    assert (abs(study.records["estimate"].to_numpy().reshape(3, 2) - mean) / sd < 0.4).all()


def test_a_table_from_any_proposal_is_learned_once(monkeypatch):
    rng = np.random.default_rng(0)
    mu, sigma = rng.uniform(1, 5, (2, 600, 1))
    table = Simulations({"mu": mu[:, 0], "sigma": sigma[:, 0]}, rng.normal(mu, sigma, (600, 100)))
    assert_exact(fit(simulator=table), *normal_posterior(Y))
    monkeypatch.setattr("skabc.methods.neural.training.train", None)
    assert_exact(fit(Y - 0.5, table, random_state=1), *normal_posterior(Y - 0.5))


@vectorized
def statistics(y):
    return {"mean": y.mean(1), "sd": y.std(1), "noise": np.sign(np.diff(y)).mean(1)}


def test_summaries_are_one_observation_and_an_unmatched_one_is_named_and_left_out():
    with pytest.warns(ConvergenceWarning, match="cannot match the observed noise, so"):
        estimator = fit(np.sort(Y), summary=statistics, n_simulations=1000, n_particles=2000)
    assert (estimator.structure_, estimator.outliers_) == ("vector", None)
    assert len(np.unique(estimator.posterior_["mu"])) > 1950
    assert_exact(estimator, *normal_posterior(Y))


@pytest.mark.parametrize(
    ("shape", "message"), [((1, 301), "limit of 300"), ((20, 51), "51 columns"), (10**6, "numbers")]
)
def test_data_past_a_limit_are_refused_before_any_simulation(shape, message):
    with pytest.raises(ValueError, match=message):
        fit(np.ones(shape), lambda mu, sigma, size, rng: 1 / 0)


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
        ({"summary": np.mean, "structure": "series"}, "With summaries"),
    ],
)
def test_bad_options_are_refused_before_any_simulation(options, message):
    with pytest.raises(ValueError, match=message):
        fit(simulator=lambda mu, sigma, size, rng: 1 / 0, **options)
