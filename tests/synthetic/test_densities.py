import numpy as np
import pytest
from scipy import special, stats
from sklearn.covariance import GraphicalLasso, graphical_lasso

from skabc.methods.synthetic.densities import gaussian, semiparametric, unbiased
from skabc.methods.synthetic.robust import integrate

LAW = stats.multivariate_normal([0.5, -1, 2], [[1, 0.6, 0], [0.6, 2, -1], [0, -1, 4]])


def assert_mean(values, expected):
    """Within four standard errors."""
    np.testing.assert_array_less(np.abs(values.mean(axis=0) - expected), 4 * stats.sem(values))


@pytest.mark.parametrize("shrinkage", [None, 0.3, 1, GraphicalLasso(alpha=0.2)])
def test_gaussian_matches_scipy(shrinkage):
    batch = LAW.rvs((2, 40), random_state=0)
    for replicates, found in zip(batch, gaussian(batch, shrinkage).log_likelihood, strict=True):
        correlation, sds = np.corrcoef(replicates.T), replicates.std(axis=0, ddof=1)
        if isinstance(shrinkage, GraphicalLasso):
            correlation = graphical_lasso(correlation * 39 / 40, 0.2)[0] * 40 / 39
        elif shrinkage:
            correlation = (1 - shrinkage) * correlation + shrinkage * np.eye(3)
        law = stats.multivariate_normal(replicates.mean(axis=0), correlation * np.outer(sds, sds))
        assert found == pytest.approx(law.logpdf(np.zeros(3)))


@np.errstate(divide="ignore")
def test_only_the_unbiased_estimate_averages_to_the_density():
    batch = LAW.rvs((40_000, 8), random_state=0)
    assert_mean(np.exp(unbiased(batch).log_likelihood), LAW.pdf(np.zeros(3)))
    with pytest.raises(AssertionError):
        assert_mean(np.exp(gaussian(batch).log_likelihood), LAW.pdf(np.zeros(3)))


def test_only_the_semiparametric_estimate_follows_skewed_margins():
    law, point = stats.multivariate_normal(cov=[[1, 0.7], [0.7, 1]]), np.array([0.0, 0.2])
    batch = np.exp(law.rvs((10, 10_000), random_state=0)) - np.exp(point)
    exact = law.logpdf(point) - point.sum()
    # The kernels' bias is about 0.01 here, and the mean of ten has an error of 0.02.
    assert semiparametric(batch).log_likelihood.mean() == pytest.approx(exact, abs=0.09)
    assert abs(gaussian(batch).log_likelihood.mean() - exact) > 0.18


@pytest.mark.parametrize("residuals", [[0.5, -0.5], [-1, 4], [22, 0]])
@pytest.mark.parametrize("form", ["mean", "variance"])
def test_robust_forms_match_a_grid_over_gamma(form, residuals):
    step, n, correlation = 0.04, 2000, np.array([[1, 0.8], [0.8, 1]])
    line = np.arange(-10 if form == "mean" else 0, 28, step) + step / 2
    gammas = np.stack(np.meshgrid(line, line[line < 10]), axis=-1).reshape(-1, 2)
    if form == "mean":
        terms = stats.multivariate_normal(residuals, correlation).logpdf(gammas)
        terms += stats.laplace.logpdf(gammas, scale=0.5).sum(axis=1)
    else:
        (first, second), (x, y) = 1 + gammas.T**2, residuals
        terms = stats.norm.logpdf(x, 0, np.sqrt(first))
        terms += stats.norm.logpdf(y, 0.8 * x / first, np.sqrt(second - 0.64 / first))
        terms += stats.expon.logpdf(gammas, scale=0.5).sum(axis=1)
    found, draws = integrate(
        np.tile(np.array(residuals, float), (n, 1)),
        np.tile(correlation, (n, 1, 1)),
        form,
        np.random.default_rng(0),
    )
    ratios = np.exp(found - special.logsumexp(terms) - 2 * np.log(step))
    # The grid itself is good to a thousandth.
    assert ratios.mean() == pytest.approx(1, abs=4 * stats.sem(ratios) + 1e-3)
    assert found.std() < 0.5  # which adds a quarter to the replicates' variance
    assert_mean(ratios[:, None] * draws, special.softmax(terms) @ gammas)
