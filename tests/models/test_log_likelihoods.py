import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from skabc import models
from skabc.models.g_and_k import transform

Y = np.array([-30.0, -2, 0, 0.5, 9])


def test_normal_and_mixture_match_scipy():
    first, second = stats.norm.logpdf(Y, -2, 0.5), stats.norm.logpdf(Y, 2, 3)
    assert models.Normal().log_likelihood(Y, -2, 0.5) == pytest.approx(first.sum())
    batch = models.NormalMixture().log_likelihood(Y, -2, np.array([[0.3], [0], [1]]), 0.5, 3)
    mixed = np.logaddexp(np.log(0.7) + first, np.log(0.3) + second)
    np.testing.assert_allclose(batch, [mixed.sum(), first.sum(), second.sum()])


@given(st.floats(-10, 10), st.floats(0, 10) | st.just(-0.04), st.floats(0.01, 10))
def test_g_and_k_matches_the_numerical_slope_of_its_quantiles(g, k, b):
    z = np.linspace(-8, 8, 161).round(1)
    slopes = (transform(z + 1e-6, 0, b, g, k) - transform(z - 1e-6, 0, b, g, k)) / 2e-6
    expected = (stats.norm.logpdf(z) - np.log(slopes)).sum()
    found = models.GAndK().log_likelihood(transform(z, 1, b, g, k), 1, b, g, k)
    assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("b", "g", "k"), [(-1, 0, 0), (1, 2, -0.3), (1, 0, -0.6)])
def test_g_and_k_is_undefined_where_its_quantiles_fall(b, g, k):
    assert np.isnan(models.GAndK().log_likelihood(Y, 0, b, g, k))


def test_g_and_k_on_the_canadian_dollar(public_data):
    returns = np.log(public_data("usd_exchange_rates.csv")["cd"]).diff().dropna()
    found = models.GAndK().log_likelihood(returns, -8.495e-5, 1.6652e-3, 0.0203, 0.3442)
    assert found == pytest.approx(8574.94, abs=0.01)
