"""The models of independent observations, against their distribution functions."""

import numpy as np
import pytest
from scipy import stats

from skabc import models

Z = np.linspace(-6, 6, 5001)
G_AND_K = 3 + 1.5 * (1 + 0.8 * (1 - np.exp(-2 * Z)) / (1 + np.exp(-2 * Z))) * (1 + Z**2) ** 0.5 * Z
CASES = [
    (models.Normal(), {"mu": 1, "sigma": 2}, stats.norm(1, 2).cdf),
    (
        models.NormalMixture(),
        {"mu": -2, "omega": 0.3, "sigma1": 0.5, "sigma2": 2},
        lambda x: 0.7 * stats.norm.cdf(x, -2, 0.5) + 0.3 * stats.norm.cdf(x, 2, 2),
    ),
    (
        models.GAndK(),
        {"a": 3, "b": 1.5, "g": 2, "k": 0.5},
        lambda x: stats.norm.cdf(np.interp(x, G_AND_K, Z)),
    ),
]


@pytest.mark.parametrize(("model", "parameters", "cdf"), CASES)
def test_single_and_batched_draws_follow_the_law(model, parameters, cdf):
    rng = np.random.default_rng(0)
    assert model.default_prior.names == list(parameters)
    assert stats.kstest(model(**parameters, size=20_000, rng=rng), cdf).pvalue > 0.001
    rows = {name: np.array([[value], [1.1 * value]]) for name, value in parameters.items()}
    right, wrong = model(**rows, size=(2, 20_000), rng=rng)
    assert stats.kstest(right, cdf).pvalue > 0.001 > stats.kstest(wrong, cdf).pvalue
