import numpy as np
import pytest
from scipy import stats

from skabc.models import GAndK, MultivariateGAndK

MARGINS = {"a": [3, 0, -1], "b": [1, 2, 0.5], "g": [2, 0, -1], "k": [0.5, 0, 1]}
RHO = [0.6, -0.3, 0.2]


@pytest.mark.parametrize("batched", [False, True])
def test_margins_are_g_and_k_and_ranks_follow_the_copula(batched):
    rng, n, parameters = np.random.default_rng(0), 20_000, MARGINS | {"rho": RHO}
    if batched:
        rows = {name: np.array([[x], [np.ones(3)]]) for name, x in parameters.items()}
        x, singular = MultivariateGAndK(3)(**rows, size=(2, n), rng=rng)
        assert np.isnan(singular).all()
    else:
        x = MultivariateGAndK(3)(**parameters, size=n, rng=rng)
    for column, margin in zip(x.T, np.transpose(list(MARGINS.values())), strict=True):
        assert stats.ks_2samp(column, GAndK()(*margin, n, rng)).pvalue > 0.001
    spearman = stats.spearmanr(x).statistic[np.triu_indices(3, 1)]
    np.testing.assert_allclose(spearman, 6 / np.pi * np.arcsin(np.divide(RHO, 2)), atol=4 / n**0.5)


@pytest.mark.parametrize("width", [2, 3, 5])
def test_every_draw_of_the_default_prior_simulates(width):
    rng, model = np.random.default_rng(0), MultivariateGAndK(width)
    prior = model.default_prior
    rows = {k: v[:, None] for k, v in prior.parameters(prior.draw_inside(50, rng)[0]).items()}
    assert np.isfinite(model(**rows, size=(50, 9), rng=rng)).sum() == 50 * 9 * width


def test_vectors_of_the_wrong_length_are_refused():
    with pytest.raises(ValueError, match="a has 3 entries; expected 2"):
        MultivariateGAndK()(**MARGINS, rho=0.5, size=5, rng=np.random.default_rng(0))
