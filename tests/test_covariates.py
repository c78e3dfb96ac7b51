"""Regression: ``fit(X, y)``."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn.base import is_regressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score

import skabc
from skabc.distances import Wasserstein
from skabc.estimators.summary_abc import SummaryABC
from skabc.methods.scoring import conditional_score
from skabc.preprocessing import LagEmbedding
from skabc.problem.covariates import JointRows
from skabc.summaries import AuxiliaryEstimates


def linear(a, beta, X, size, rng):
    return a + np.vecdot(beta, X) + rng.standard_normal(size)


@skabc.vectorized
def cross_products(y, X):
    return y @ sm.add_constant(X)


RNG = np.random.default_rng(0)
X = RNG.normal(size=(100, 2))
Y = linear(1, np.array([3, -2]), X, 100, RNG)
PRIOR = {"a": stats.norm(0, 10), "beta": stats.norm([0, 0], 10)}
EXACT = sm.OLS(Y, sm.add_constant(X)).fit()
SD = np.sqrt(np.diag(EXACT.normalized_cov_params))
QUICK = {"n_simulations": 25_000, "n_particles": 200, "random_state": 0}


@pytest.fixture(scope="module")
def fitted():
    options = QUICK | {"summary": cross_products, "adjust": "linear"}
    estimator = SummaryABC(skabc.vectorized(linear), PRIOR, **options)
    return estimator.fit(pd.DataFrame(X, columns=["u", "v"]), Y)


def test_sufficient_summaries_give_the_exact_posterior(fitted):
    error = 4 / np.sqrt(fitted.posterior_.ess)
    assert np.all(np.abs(fitted.params_ - EXACT.params) < error * SD)
    np.testing.assert_allclose(fitted.posterior_.std(), SD, rtol=error)


@pytest.mark.filterwarnings("ignore:Fresh simulations show that the intervals")
@pytest.mark.parametrize(
    ("distance", "gross"), [("hellinger", 1e6), ("cvm", 0), (Wasserstein(method="sliced"), 0)]
)
def test_whole_sample_distances_see_the_slopes(distance, gross):
    y = Y + gross * (np.arange(100) < 5)
    estimator = skabc.DistanceABC(skabc.vectorized(linear), PRIOR, distance=distance, **QUICK).fit(
        X, y
    )
    sd = estimator.posterior_.std()
    assert np.all(np.abs(estimator.params_ - EXACT.params) < 2 * sd)
    assert np.all(sd < 3 * SD)


def test_predictions_and_scores_are_for_the_new_covariates(fitted):
    new = pd.DataFrame(3 * X[:7], columns=["u", "v"])
    mean = sm.add_constant(new) @ fitted.params_.to_numpy()
    restored = pickle.loads(pickle.dumps(fitted))
    np.testing.assert_allclose(restored.predict(new), mean, atol=4 * 1.2 / np.sqrt(2500))
    assert fitted.sample(3, X=new).shape == (3, 7)
    assert fitted.sample(3).shape == (3, 100)
    assert fitted.score(new, mean) > -0.3 > -1 > fitted.score(new, mean.to_numpy()[::-1])
    with pytest.raises(ValueError, match="feature names should match"):
        fitted.predict(new[["v", "u"]])
    with pytest.raises(ValueError, match="Pass both X and y"):
        fitted.score(Y)


def test_the_score_is_minus_the_crps_of_a_normal():
    z = np.array([-1.0, 0.0, 2.5])
    crps = z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - 1 / np.sqrt(np.pi)
    draws = np.random.default_rng(0).normal([5, 0, -5], 1, (40_000, 3))
    score = conditional_score(draws, np.add(z, [5, 0, -5]))
    assert score == pytest.approx(-crps.mean(), abs=4 / np.sqrt(draws.size))


def test_cross_validation():
    options = QUICK | {"summary": cross_products, "adjust": "linear"}
    estimator = SummaryABC(skabc.vectorized(linear), PRIOR, **options)
    assert is_regressor(estimator)
    assert not hasattr(SummaryABC(skabc.models.Normal()), "predict")
    ours, least_squares = (
        cross_val_score(e, X, Y, cv=2, scoring="r2") for e in (estimator, LinearRegression())
    )
    np.testing.assert_allclose(ours, least_squares, atol=0.01)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("x", [X[:, 0], X[:, :1]])
def test_a_plain_simulator_gets_the_covariates_as_given_and_may_change_them(x):
    def simulator(b, X, size, rng):
        np.testing.assert_array_equal(X, x, strict=True)
        X *= b
        return X.ravel() + rng.standard_normal(size)

    summary = AuxiliaryEstimates(lambda y, X: sm.OLS(y, X))
    estimator = SummaryABC(simulator, {"b": stats.norm()}, summary=summary, n_simulations=50)
    observed = estimator.fit(x.tolist(), Y).summaries_["observed"]
    np.testing.assert_allclose(observed, sm.OLS(Y, x).fit().params)


def test_joint_rows_ignore_units_redundant_covariates_and_gross_errors():
    plain = JointRows.fit(Y, X)
    padded = JointRows.fit(Y, np.column_stack([np.full(100, 0.1), 1e6 + X, 1e-6 * X.sum(axis=1)]))
    np.testing.assert_allclose(padded.covariates, plain.covariates, atol=1e-6)
    spoiled = JointRows.fit(Y + 1e12 * (np.arange(100) < 5), X)
    assert np.std(spoiled.trend[:, 0] - EXACT.fittedvalues) < 0.3


@pytest.mark.parametrize(
    ("options", "data", "message"),
    [
        ({}, (Y,), "Pass both X and y"),
        ({}, (X[1:], Y), "X has 99 rows and y has 100"),
        ({}, (pd.DataFrame({"city": ["a"] * 100}), Y), "column 'city'"),
        ({"transformer": LagEmbedding()}, (X, Y), "one row for each row of X"),
    ],
)
def test_mistakes_are_named(options, data, message):
    with pytest.raises(ValueError, match=message):
        skabc.CvMABC(linear, PRIOR, **options).fit(*data)


def test_gross_errors_do_not_stretch_the_tails_of_a_minimum_distance_fit():
    @skabc.vectorized
    def heavy(slope, b, k, X, size, rng):
        z = rng.standard_normal(size)
        return slope * X[:, 0] + b * z * (1 + z * z) ** k

    rng = np.random.default_rng(0)
    X = rng.standard_normal((300, 2))
    y = heavy(1, 1, 0.2, X, 300, rng)
    y[:18] += rng.uniform(15, 30, 18) * rng.choice([-1, 1], 18)
    prior = {"slope": stats.norm(0, 3), "b": stats.uniform(0, 3), "k": stats.uniform(0, 2)}
    fitted = skabc.MDEstimator(heavy, prior, distance="hellinger", random_state=0).fit(X, y)
    assert fitted.outliers_[:18].all()
    assert fitted.outliers_.sum() < 22
    assert (np.abs(fitted.params_ - [1, 1, 0.2]) < 3 * fitted.bse_).all()
    assert fitted.bse_["k"] < 0.12
