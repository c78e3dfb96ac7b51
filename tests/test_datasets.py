import numpy as np
import pytest
from scipy import stats

from skabc import datasets

N = 100_000


def test_the_defaults_are_the_published_settings():
    mixture = datasets.make_normal_mixture(N, random_state=0)
    law = stats.Mixture([stats.Normal(mu=-2.0), stats.Normal(mu=2.0)])
    assert stats.kstest(mixture, law.cdf).pvalue > 0.001
    below = datasets.make_g_and_k(N, random_state=0) < 3 + (1 + 0.8 * np.tanh(1)) * np.sqrt(2)
    assert stats.binomtest(below.sum(), N, stats.norm.cdf(1)).pvalue > 0.001


def test_contamination_is_binomial_and_independent_of_data_with_the_same_seed():
    clean = np.random.default_rng(0).random(N)
    dirty = datasets.contaminate(clean, alpha=0.1, zeta=9, nu=0.04, random_state=0)
    replaced = dirty != clean
    assert stats.binomtest(replaced.sum(), N, 0.1).pvalue > 0.001
    assert stats.kstest(dirty[replaced], stats.norm(9, 0.2).cdf).pvalue > 0.001
    assert stats.kstest(clean[replaced], "uniform").pvalue > 0.001
    assert replaced[datasets.contaminate(clean, alpha=0.05, random_state=0) != clean].all()


def test_contamination_replaces_whole_rows():
    dirty = datasets.contaminate(np.zeros((50, 2)), alpha=0.5, zeta=[1, 2], nu=0, random_state=0)
    assert np.unique(dirty, axis=0).tolist() == [[0, 0], [1, 2]]


def test_series_are_stationary_from_the_first_value():
    rng, n = np.random.default_rng(0), 2000
    pairs = np.array([datasets.make_moving_average(2, random_state=rng) for _ in range(n)])
    # Four standard errors of a normal's variance.
    np.testing.assert_allclose(np.cov(pairs.T), [[1.4, 0.72], [0.72, 1.4]], atol=8 / np.sqrt(n))
    make = datasets.make_stochastic_volatility
    logs = np.log([make(2, sigma_v=1, random_state=rng) ** 2 for _ in range(n)])
    variance, noise = 1 / (1 - 0.81), np.pi**2 / 2  # of h, and of log χ², whose mean is -1.27
    np.testing.assert_allclose(logs.mean(0), -7.36 - 1.27, atol=4 * np.sqrt(10.2 / n))
    expected = variance * np.array([[1, 0.9], [0.9, 1]]) + noise * np.eye(2)
    np.testing.assert_allclose(np.cov(logs.T), expected, atol=4 * 10.2 * np.sqrt(3 / n))


@pytest.mark.parametrize(
    ("make", "name", "value"),
    [
        (datasets.make_normal_mixture, "omega", 50),
        (datasets.make_g_and_k, "b", -1),
        (datasets.make_moving_average, "theta", [np.nan]),
        (datasets.make_stochastic_volatility, "rho", 1),
        (lambda **kwargs: datasets.contaminate([1, 2], **kwargs), "zeta", [1, 2]),
    ],
)
def test_a_bad_argument_is_named(make, name, value):
    with pytest.raises(ValueError, match=f"{name} must"):
        make(**{name: value})


def test_one_column_takes_one_place_for_its_outliers():
    assert datasets.contaminate([[1], [2]], alpha=1, zeta=[9], nu=0).tolist() == [[9], [9]]
