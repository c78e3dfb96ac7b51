"""Tables of several fits, and coefficients under the names of X."""

import pickle

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import skabc

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(80, 2)), columns=["educ", "<b>50%_$x$"])
Y = 0.3 + X @ [1, -0.5] + RNG.normal(size=80)
OLS = sm.OLS(Y, sm.add_constant(X)).fit()
PRIOR = {"a": stats.norm(0, 30), "beta": stats.norm([0, 0], 30)}


@skabc.vectorized
def linear(a, beta, X, size, rng):
    return a + np.vecdot(beta, X) + rng.standard_normal(size)


@skabc.vectorized
def log_likelihood(y, a, beta, X):
    return -0.5 * ((y - a - np.vecdot(beta, X)) ** 2).sum(axis=-1)


@pytest.fixture(scope="module")
def exact():
    return skabc.ExactBayes(log_likelihood, PRIOR, random_state=0).fit(X, Y)


@pytest.fixture(scope="module")
def smm():
    moments = skabc.summaries.Means(lambda y, X: y[:, None] * np.c_[np.ones(len(X)), X, X**2])
    start = {"beta[educ]": 1}
    return skabc.MDEstimator(linear, PRIOR, distance=moments, start=start, random_state=0).fit(X, Y)


def assert_gaussian(posterior, mean, covariance):
    sd = np.sqrt(np.diag(covariance))
    np.testing.assert_array_less(np.abs(posterior.mean() - mean), 5 * sd / posterior.ess**0.5)
    np.testing.assert_allclose(posterior.std(), sd, rtol=5 / np.sqrt(2 * posterior.ess))


def test_exact_bayes_with_covariates_is_least_squares(exact):
    assert_gaussian(exact.posterior_, OLS.params.to_numpy(), OLS.normalized_cov_params)


def test_exact_bayes_with_groups_is_generalised_least_squares():
    @skabc.vectorized
    def with_effects(y, a, beta, X, groups):
        residuals = y - a - np.vecdot(beta, X)
        sums = residuals @ (groups[:, None] == np.arange(10))
        return -0.5 * ((residuals**2).sum(axis=-1) - (sums**2).sum(axis=-1) / 9)

    labels = np.tile(list("abcdefghij"), 8)
    fit = skabc.ExactBayes(with_effects, PRIOR, random_state=0).fit(X, Y, groups=labels)
    gls = sm.GLS(Y, sm.add_constant(X), np.eye(80) + (labels[:, None] == labels)).fit()
    assert_gaussian(fit.posterior_, gls.params.to_numpy(), gls.normalized_cov_params)
    with pytest.raises(TypeError, match="groups="):
        skabc.ExactBayes(log_likelihood, PRIOR).fit(X, Y, groups=labels)


def test_coefficients_show_the_names_of_x_and_keep_their_own(exact, smm):
    for fit in exact, smm:
        table = fit.summary()
        assert all("beta[educ]" in text for text in (table.as_text(), table.as_html()))
        assert table.loc["beta[0]"].iloc[0] == fit.params_["beta[0]"]
    assert np.array_equal(exact.posterior_["beta[educ]"], exact.posterior_["beta"][:, 0])
    assert smm.wald_test("beta[educ] = 1") == smm.wald_test({"beta[0]": 1})
    assert "twice[educ]" in repr(exact.posterior_.derive(twice=lambda beta: 2 * beta))
    assert "twice[educ]" in repr(smm.derive(twice=lambda beta: 2 * beta))
    assert exact.posterior_.plot(["a", "beta[educ]"]).axes[3].get_xlabel() == "beta[educ]"


@pytest.mark.parametrize("columns", [["a", "b", "c"], ["1", "0"], ["x", "x"], None])
def test_names_that_would_mislead_are_not_taken(columns):
    assert skabc.Prior(PRIOR).labelled(columns).labels == {}


def test_categories_by_a_formula_or_a_pipeline():
    frame = pd.DataFrame({"educ": X["educ"], "region": np.tile(["north", "south"], 40)})
    estimator = skabc.ExactBayes(log_likelihood, PRIOR, n_particles=300, random_state=0)
    with pytest.raises(ValueError, match="OneHotEncoder"):
        estimator.fit(frame, Y)
    design = patsy.dmatrix("region + educ", frame, return_type="dataframe").iloc[:, 1:]
    by_formula = skabc.summary_table({"": estimator.fit(design, Y)})
    encoder = make_column_transformer(
        (OneHotEncoder(drop="first", sparse_output=False), ["region"]),
        remainder="passthrough",
        verbose_feature_names_out=False,
    ).set_output(transform="pandas")
    by_pipeline = skabc.summary_table({"": make_pipeline(encoder, estimator).fit(frame, Y)})
    assert list(by_formula.index) == ["a", "region[T.south]", "educ"]
    assert list(by_pipeline.index) == ["a", "region_south", "educ"]
    np.testing.assert_allclose(by_formula, by_pipeline)


def test_fits_of_every_kind_share_their_rows(exact, smm):
    twice = exact.posterior_.derive(twice=lambda beta: 2 * beta)
    fits = {"Bayes": [exact, twice], "SMM": smm, "OLS": OLS, "Truth": pd.Series({"educ": 1})}
    table = skabc.summary_table(fits, rename={"const": "a"}, level=0.9)
    assert list(table.index[:4]) == ["a", *X, "twice[educ]"]
    np.testing.assert_allclose(table["OLS"][:3], np.c_[OLS.params, OLS.bse, OLS.conf_int(0.1)])
    np.testing.assert_allclose(table["SMM"][:3], np.c_[smm.params_, smm.bse_, smm.conf_int(0.1)])
    np.testing.assert_allclose(table["Bayes"].iloc[:3, 2:], exact.posterior_.interval(0.9))
    lines = pickle.loads(pickle.dumps(table)).as_latex(decimals=2).splitlines()
    assert lines[4].endswith(f" & {smm.params_['a']:.2f} & {OLS.params['const']:.2f} &  \\\\")
    assert lines[5].endswith(f" & ({OLS.bse['const']:.2f}) &  \\\\")
    assert lines[lines.index(r"Observations & 80 & 80 & 80 &  \\") - 1] == r"\midrule"
    assert f"{smm.j_test_.statistic:.2f} (2)" in table.as_text()
    assert "<b>" not in table.as_html()
    assert r"\textless{}b\textgreater{}50\%\_\$x\$" in table.as_latex()


def test_rows_are_chosen_by_any_of_their_names(exact):
    table = skabc.summary_table({"": exact}, ["beta[1]", "beta", "a"], beneath="interval")
    assert list(table.index) == [X.columns[1], "educ", "a"]
    assert "[{:.2f}, {:.2f}]".format(*exact.posterior_.interval().loc["a"]) in repr(table)


def test_a_warning_goes_with_the_table():
    estimator = skabc.MDEstimator(skabc.models.Normal(), {"mu": stats.uniform(5), "sigma": 1})
    with pytest.warns(UserWarning, match="bound|does not match"):
        estimator.set_params(distance=np.mean, random_state=0).fit(Y)
    assert (
        "Warning, SMM: No standard error for mu"
        in skabc.summary_table({"SMM": estimator}).as_latex()
    )
    assert len(skabc.plot.overlay({"SMM": estimator}).axes[0].lines) == 1


@pytest.mark.parametrize(
    ("fits", "options", "message"),
    [
        ([OLS], {}, "dict of fits"),
        ({"new": skabc.ExactBayes(log_likelihood, PRIOR)}, {}, "Fit it first"),
        ({"OLS": OLS}, {"names": ["rho"]}, "No row 'rho'"),
        ({"OLS": OLS}, {"rename": {"rho": "r"}}, "rename has 'rho'"),
        ({"OLS": OLS}, {"rename": {"const": "educ"}}, "two rows named 'educ'"),
    ],
)
def test_bad_requests(fits, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        skabc.summary_table(fits, **options)


@given(st.floats(-1e6, 1e6), st.floats(1e-6, 1e6))
def test_printed_numbers_are_within_a_twentieth_of_their_error(estimate, error):
    fit = skabc.Estimates(pd.Series({"x": estimate}), pd.DataFrame({"x": {"x": error**2}}))
    shown = repr(skabc.summary_table({"fit": fit})).split()
    assert float(shown[2]) == pytest.approx(estimate, abs=0.051 * error, rel=1e-12)
    assert float(shown[3].strip("()")) == pytest.approx(error, rel=0.051)


def test_overlay_draws_a_point_estimate_as_a_normal_law(exact, smm):
    figure = skabc.plot.overlay({"Bayes": exact, "SMM": smm}, "beta", truth={"beta": [1, -0.5]})
    _, normal, truth = figure.axes[0].lines
    law = stats.norm(smm.params_["beta[0]"], smm.bse_["beta[0]"])
    np.testing.assert_allclose(normal.get_ydata(), law.pdf(normal.get_xdata()))
    assert (truth.get_xdata()[0], figure.axes[0].get_xlabel()) == (1, "beta[educ]")
    figure.canvas.draw()
