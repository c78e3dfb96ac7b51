import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

from skabc import Estimates, Posterior

RNG = np.random.default_rng(0)
NAMES = ["a", "beta[0]", "beta[1]"]
X = sm.add_constant(RNG.normal(size=(50, 2)) + RNG.normal(size=(50, 1)))
OLS = sm.OLS(X @ [1, 2, 2] + RNG.normal(size=50), X).fit()


def estimates():
    return Estimates(pd.Series(OLS.params, NAMES), pd.DataFrame(OLS.cov_params(), NAMES, NAMES))


@pytest.mark.parametrize(
    "restrictions",
    [
        "beta[0] = beta[1], 2 * a = 1.8",
        lambda a, beta: np.column_stack([beta[:, 0] - beta[:, 1], a - 0.9]),
    ],
)
def test_wald_against_statsmodels(restrictions):
    expected = OLS.wald_test(([[0, 1, -1], [1, 0, 0]], [0, 0.9]), use_f=False, scalar=True)
    assert estimates().wald_test(restrictions) == pytest.approx(
        (expected.statistic, 2, expected.pvalue), rel=1e-6
    )


@pytest.mark.parametrize(
    ("restrictions", "message"),
    [("a = 1, 2 * a = 2", "follows from"), ("b = 1", "linear equations in a"), ("a * a", "linear")],
)
def test_bad_restrictions(restrictions, message):
    with pytest.raises(ValueError, match=message):
        estimates().wald_test(restrictions)


def test_the_delta_method_agrees_with_derived_draws():
    functions = {"odds": lambda beta: np.exp(beta / 10), "sum": lambda a, beta: a + beta.sum(1)}
    draws = np.random.default_rng(1).multivariate_normal(OLS.params, OLS.cov_params(), 20_000)
    delta, drawn = (
        estimates().derive(**functions),
        Posterior(draws, names=NAMES).derive(**functions),
    )
    assert list(delta.params_.index) == drawn.names == ["odds[0]", "odds[1]", "sum"]
    np.testing.assert_allclose(delta.bse_, drawn.std(), rtol=0.02)  # Four standard errors.
    np.testing.assert_allclose(delta.conf_int(), drawn.interval(), rtol=0.003)


def test_a_derived_posterior_keeps_the_weights_and_the_order_of_the_samples():
    grid = np.linspace(-5, 5, 2001)
    posterior = Posterior(grid[:, None], stats.norm.pdf(grid, 0, 0.5), ["x"], noise=0.05)
    derived = posterior.derive(level=lambda x: np.exp(x), twice=lambda x: 2 * x)
    assert derived.mean()["level"] == pytest.approx(stats.lognorm.mean(0.5))
    np.testing.assert_allclose(derived["level"], np.exp(posterior["x"]))
    assert derived.ess == pytest.approx(posterior.ess)
    assert derived.summary()["mcse"]["twice"] == pytest.approx(2 * posterior.summary()["mcse"]["x"])
    assert len(derived.plot().axes) >= 3


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        ({}, "Name a function"),
        ({"f": lambda b: b}, "argument 'b', but the parameters are a, beta"),
        ({"f": lambda beta: beta[0]}, r"write beta\[:, 0\]"),
        ({"f": lambda a: np.log(-a)}, "'f' is (NaN or infinite for 100|not finite)"),
    ],
)
def test_bad_functions(functions, message):
    for result in estimates(), Posterior(np.tile(OLS.params, (5, 1)), names=NAMES):
        with pytest.raises(ValueError, match=message):
            result.derive(**functions)
