"""``transformer=`` and `LagEmbedding`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from statsmodels.tsa.tsatools import lagmat

import skabc
from skabc.models import MovingAverage, Normal
from skabc.preprocessing import LagEmbedding
from skabc.problem.transformation import _ROW_BY_ROW, fit_transformer

Y = np.random.default_rng(0).normal(10, 2, 100)
QUICK = {"n_simulations": 20_000, "n_particles": 200, "random_state": 0}


@given(st.integers(1, 4), st.integers(1, 3))
def test_lags_are_those_of_statsmodels(lags, n_columns):
    data = np.random.default_rng(0).normal(size=(3, 9, n_columns))
    expected = [lagmat(series, lags, trim="both", original="in") for series in data]
    fitted = LagEmbedding(lags).fit(data[0])
    np.testing.assert_array_equal(fitted.transform_batch(data), expected)
    np.testing.assert_array_equal(fitted.transform(data[1]), expected[1])
    assert fitted.transform_batch(data[:, : lags - 1]).size == 0


def test_lags_keep_names_and_dates():
    frame = pd.DataFrame({"y": Y[:6]}, pd.date_range("2020", periods=6))
    lagged = LagEmbedding([3]).set_output(transform="pandas").fit_transform(frame)
    pd.testing.assert_frame_equal(lagged, frame.assign(y_lag3=frame["y"].shift(3)).dropna())


@pytest.mark.filterwarnings("ignore:n_quantiles")
@pytest.mark.parametrize(
    "transformer",
    [
        *(kind() for kind in _ROW_BY_ROW),
        FunctionTransformer(np.log),
        FunctionTransformer(lambda x: np.diff(x, axis=0)),
        make_pipeline(StandardScaler(copy=False), "passthrough", LagEmbedding(2)),
    ],
    ids=lambda transformer: type(transformer).__name__,
)
def test_a_batch_is_transformed_as_its_data_sets_would_be_alone(transformer):
    data = np.random.default_rng(0).gamma(2, size=(4, 20, 2))
    fitted, steps = fit_transformer(transformer, data[0], np.random.default_rng(0))
    expected, before, stack = [fitted.transform(x.copy()) for x in data], data.copy(), data
    for step in steps:
        [(_, stack)] = step(np.arange(4), stack)
    np.testing.assert_allclose(stack, expected, atol=1e-12)
    np.testing.assert_array_equal(data, before)


def test_the_transformer_is_fitted_once_and_results_stay_on_the_scale_of_the_data():
    scaler = StandardScaler()
    plain = skabc.WassersteinABC(Normal(), **QUICK).fit(Y)
    scaled = skabc.WassersteinABC(Normal(), transformer=scaler, **QUICK).fit(Y)
    scaled = pickle.loads(pickle.dumps(scaled))
    np.testing.assert_allclose(scaled.params_, plain.params_)
    np.testing.assert_allclose(scaled.sample(2), plain.sample(2))
    np.testing.assert_array_equal(scaled.observed_, Y)
    assert scaled.tolerance_ == pytest.approx(plain.tolerance_ / Y.std())
    assert scaled.score(Y) == pytest.approx(plain.score(Y))
    assert scaled.transformer_.mean_ == pytest.approx(Y.mean())
    assert not hasattr(scaler, "mean_")


@pytest.mark.parametrize("kind", [skabc.HellingerABC, skabc.CvMABC, skabc.WassersteinABC])
@pytest.mark.parametrize("theta", [-0.6, 0.6])
def test_lags_reveal_the_sign_and_size_of_a_moving_average(kind, theta):
    y = MovingAverage()(theta1=theta, size=300, rng=np.random.default_rng(0))
    options = QUICK | {"n_simulations": 8000, "transformer": LagEmbedding()}
    estimator = kind(MovingAverage(), **options).fit(y)
    sd = estimator.posterior_.std()["theta1"]
    assert abs(estimator.params_["theta1"] - theta) < 3 * sd < abs(theta)
    assert estimator.sample(2).shape == (2, 300)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_data_set_that_a_step_empties_or_spoils_is_a_failed_simulation():
    spoiled = []

    def simulator(mu, size, rng):
        y = rng.normal(mu, 1, rng.integers(1, 6))
        spoiled.append(len(y) == 1 or y.min() < 0)
        return y

    transformer = make_pipeline(FunctionTransformer(np.log), LagEmbedding(), StandardScaler())
    options = {"transformer": transformer, "n_simulations": 300, "random_state": 0}
    estimator = skabc.WassersteinABC(simulator, {"mu": stats.uniform(0, 5)}, **options).fit(Y)
    assert estimator.n_failed_ == sum(spoiled) > 0


@pytest.mark.parametrize(
    ("transformer", "message"),
    [
        (np.log, "FunctionTransformer"),
        (LagEmbedding, "Pass an instance"),
        (LagEmbedding(100), "Use fewer lags"),
        (FunctionTransformer(np.arcsin), "After the transformer: Found 100 missing"),
    ],
)
def test_bad_transformers_are_refused(transformer, message):
    with pytest.raises((TypeError, ValueError), match=message):
        skabc.CvMABC(Normal(), transformer=transformer).fit(Y)
