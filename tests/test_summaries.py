import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.svm import SVR
from statsmodels.tsa.ar_model import AutoReg
from statsmodels.tsa.stattools import acovf

import skabc
from skabc.distances import Summaries
from skabc.problem import Problem
from skabc.simulation import Simulation
from skabc.summaries import (
    Autocovariances,
    AuxiliaryEstimates,
    AuxiliaryScore,
    Learned,
    Moments,
    Octiles,
    Quantiles,
    as_summary,
)

Y = np.random.default_rng(0).gamma(2, size=60)


def naive(y):
    e = np.quantile(y, np.arange(9) / 8)
    iqr = e[6] - e[2]
    return [
        *(y.mean(), *stats.moment(y, [2, 3, 4, 5])),
        *acovf(np.abs(y), nlag=2),
        acovf(y, demean=False)[3],
        *np.quantile(y, [0, 0.123, 1]),
        *(e[4], iqr, (e[6] + e[2] - 2 * e[4]) / iqr, (e[7] - e[5] + e[3] - e[1]) / iqr),
    ]


@given(st.integers(4, 40), st.integers(0, 3))
def test_batches_agree_with_numpy_scipy_and_statsmodels(n, n_columns):
    data = np.random.default_rng(n).normal(3, 4, (3, n, n_columns) if n_columns else (3, n))
    parts = [Moments(5), Autocovariances(of=np.abs), Autocovariances([3], center=False)]
    fitted = as_summary([*parts, Quantiles([0, 0.123, 1]), Octiles()], data[0])
    expected = np.array([[naive(y) for y in d.reshape(n, -1).T] for d in data])
    expected = np.hstack([x.reshape(3, -1) for x in np.split(expected, [5, 8, 9, 12], axis=2)])
    np.testing.assert_allclose(pickle.loads(pickle.dumps(fitted))(data), expected, atol=1e-9)
    np.testing.assert_allclose(fitted.observed, expected[0], atol=1e-9)
    assert len(set(fitted.names)) == expected.shape[1]


def test_terms_average_to_the_summary_and_give_its_variance():
    data = np.random.default_rng(0).uniform(size=(4000, 400))
    fitted = as_summary([Moments(4), Autocovariances([1])], data[0])
    np.testing.assert_allclose(fitted.terms(data[0]).mean(axis=0), fitted.observed, atol=1e-12)
    variances = fitted.terms(data[:100].ravel()).var(axis=0) / 400
    np.testing.assert_allclose(variances, fitted(data).var(axis=0), rtol=4 * np.sqrt(2 / 4000))
    assert as_summary([Moments(), Octiles()], Y).terms(Y) is None


@pytest.mark.parametrize(
    ("function", "names"),
    [
        (lambda y: [y.mean(), y.max()], ["summary[0]", "summary[1]"]),
        (lambda y: {"m": y.mean(), "top": y.max()}, ["m", "top"]),
        (lambda y: pd.Series(y).agg(["mean", "max"]), ["mean", "max"]),
        (lambda X: (X.sort(), [X.mean(), X[-1]])[1], ["summary[0]", "summary[1]"]),
        ([np.mean, skabc.vectorized(lambda y: y.max(axis=1))], ["mean", "summary"]),
        (skabc.vectorized(lambda y: {"m": y.mean(axis=1), "top": y.max(axis=1)}), ["m", "top"]),
        ([lambda y: y.mean(), lambda y: y.max()], ["summary", "summary #2"]),
    ],
)
def test_functions_in_every_form(function, names):
    data, fitted = Y.reshape(2, 30).copy(), as_summary(function, Y)
    assert fitted.names == names
    np.testing.assert_allclose(fitted(data), np.column_stack([data.mean(1), data.max(1)]))
    np.testing.assert_array_equal(data.ravel(), Y)


@pytest.mark.parametrize(
    ("summary", "message"),
    [
        ("mean", "must be None, a function"),
        (Moments, "Pass an instance"),
        ([], "empty"),
        (lambda a, b: 0, r"f\(data\).*\(a, b\)"),
        (lambda y: None, "real numbers"),
        (lambda y: [y.mean(), y[:2]], "numpy.hstack"),
        (lambda y: y[y > 1], "always give as many"),
        (lambda y: {"fine": 1, "ratio": y[0] / 0}, "1 of 2 summaries.*: ratio"),
        (lambda y: y["price"], "Raised by the summary on the observed"),
        (skabc.vectorized(np.mean), r"shape \(\) for 1 data set"),
        (skabc.vectorized(lambda y: [y.min(1), y.max(1)]), "column_stack"),
        (None, "30 rows and the data have 60"),
        (Autocovariances(60), "Use fewer lags"),
        (Moments([0]), "at least 1"),
        (Moments(of=np.diff), "element by element"),
        (Quantiles([25, 50]), "fractions"),
        (Learned(), "Pass it to an estimator"),
        (Learned("ridge"), "scikit-learn regressor"),
        (AuxiliaryScore(AutoReg(Y, 1)), "must build a statsmodels model"),
        (AuxiliaryScore(lambda y: AutoReg(y, 1).fit()), "without fitting it"),
    ],
)
def test_mistakes_are_named(summary, message):
    with pytest.raises((TypeError, ValueError, IndexError), match=message):
        as_summary(summary, Y)(Y.reshape(2, 30))


def test_auxiliary_estimates_are_least_squares():
    fitted, data = as_summary(AuxiliaryEstimates(lambda y: AutoReg(y, 1)), Y), Y.reshape(2, 30)
    assert fitted.names == ["const", "y.L1"]
    np.testing.assert_allclose(fitted(data), [np.polyfit(y[:-1], y[1:], 1)[::-1] for y in data])


def test_auxiliary_score_is_the_poisson_residual():
    y = np.random.default_rng(0).poisson(3, (3, 50)).astype(float)
    fitted = as_summary(AuxiliaryScore(lambda y: sm.Poisson(y, np.ones(len(y)))), y[0])
    np.testing.assert_allclose(fitted(y)[:, 0], y.mean(axis=1) - y[0].mean(), atol=1e-6)
    np.testing.assert_allclose(fitted.terms(y[0])[:, 0], y[0] - y[0].mean(), atol=1e-6)


@pytest.mark.parametrize("regressor", [None, SVR(kernel="linear")])
def test_learned_summaries_are_posterior_means_and_cost_simulations(regressor):
    rng, prior = np.random.default_rng(0), skabc.Prior({"mu": stats.norm(), "sigma": 2})
    simulation = Simulation(Problem(skabc.models.Normal(), prior, Y[:4]), rng, 10_000)
    with simulation:
        fitted = as_summary(Learned(regressor), Y[:4], simulation.pilot)
    assert (fitted.names, simulation.n_spent) == (["learned mu"], 1000)
    data = rng.normal(rng.normal(size=(500, 1)), 2, (500, 4))
    # Five coefficients, from 1,000 draws with a residual variance of a half.
    assert np.std(fitted(data)[:, 0] - data.mean(axis=1) / 2) < 3 * np.sqrt(0.5 * 5 / 1000)


def test_the_distance_divides_by_the_scales():
    distance = Summaries([np.min, np.max], scales=[1, 2])
    assert distance([0, 1], [3, 9]) == 5
    np.testing.assert_array_equal(distance.fit(Y).features(np.array([[3.0, 9]])), [[3, 9]])
    with pytest.raises(ValueError, match="one for each of the 2"):
        distance.set_params(scales=[1, 0]).fit(Y)
