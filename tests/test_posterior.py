import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.weightstats import DescrStatsW

from skabc import Posterior


def importance_sample(seed, size=5000):
    """N(1, 1), from draws of N(0, 2²)."""
    x = np.random.default_rng(seed).normal(0, 2, (size, 1))
    return Posterior(x, (stats.norm.pdf(x, 1) / stats.norm.pdf(x, 0, 2))[:, 0], ["mu"])


def test_statistics_match_statsmodels():
    posterior = importance_sample(0)
    oracle = DescrStatsW(posterior.particles[:, 0], posterior.weights)
    row = posterior.summary(0.9).loc["mu"]
    np.testing.assert_allclose(
        row[["mean", "sd", "lower", "upper"]],
        [oracle.mean, oracle.std, *oracle.quantile([0.05, 0.95])],
    )
    assert posterior.quantile(0.5)["mu"] == oracle.quantile(0.5).item()


def test_samples_are_equally_weighted():
    posterior = importance_sample(0)
    assert abs(posterior.particles.mean()) < 0.1
    assert posterior.samples.mean() == pytest.approx(posterior.mean()["mu"], abs=0.02)
    np.testing.assert_array_equal(posterior.to_frame()["mu"], posterior["mu"])


def test_monte_carlo_error_is_the_spread_over_runs():
    posteriors = [importance_sample(seed, 500) for seed in range(200)]
    spread = np.std([p.mean()["mu"] for p in posteriors])
    # The sd of 200 values has a relative error of 5%.
    assert posteriors[0].summary().loc["mu", "mcse"] == pytest.approx(spread, rel=0.2)


def test_vector_parameters_regain_their_shape():
    names = ["b[0]", "b[1]", "s"]
    posterior = Posterior(np.random.default_rng(0).random((40, 3)), names=names, n_chains=2)
    np.testing.assert_array_equal(posterior["b"][:, 1], posterior["b[1]"])
    draws = posterior.to_arviz().posterior
    assert draws["b"].shape == (2, 20, 2)
    np.testing.assert_array_equal(draws["s"].values.ravel(), posterior["s"])
    with pytest.raises(KeyError, match="No parameter 'c'"):
        posterior["c"]


def test_display_keeps_names_as_text_and_small_numbers_readable():
    posterior = Posterior([[1e-5, 1e6], [3e-5, 1e6 + 2]], names=["<b>", "σ²"])
    assert "&lt;b&gt;" in posterior._repr_html_()
    assert "<b>" not in posterior._repr_html_()
    assert "0.0000200" in repr(posterior)
    assert "1000001.00" in repr(posterior)


def test_a_percentage_is_not_a_level():
    with pytest.raises(ValueError, match="fraction between 0 and 1"):
        importance_sample(0).interval(95)


def test_arviz_gets_every_parameter_and_no_more_than_the_effective_size():
    arviz, rng = pytest.importorskip("arviz"), np.random.default_rng(0)
    posterior = Posterior(rng.normal(size=(3000, 2)), rng.exponential(size=3000), ["draw", "draw_"])
    sizes = arviz.ess(posterior.to_arviz())
    assert set(sizes) == {"draw_", "draw__"}
    assert all(posterior.ess / 2 < sizes[name] < posterior.ess for name in sizes)


def test_the_table_warns_of_a_mean_between_modes():
    phase = np.random.default_rng(0).normal(0, 0.2, 1000)
    posterior = Posterior(np.c_[phase % (2 * np.pi), phase, np.exp(9 * phase)], names="abc")
    assert "The mean of a lies between modes" in repr(posterior)


def test_orders_of_magnitude_get_a_logarithmic_axis():
    x = np.random.default_rng(0).uniform(-10, 0, (1000, 2))
    posterior = Posterior(np.c_[10 ** x[:, 0], 11 + x[:, 1]])
    corner = posterior.plot().axes[2]
    assert (corner.get_xscale(), corner.get_yscale()) == ("log", "linear")
