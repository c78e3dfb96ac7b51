"""Data and simulations that carry labels."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import skabc
from skabc.problem.layout import find_layout
from tests.hard_inputs.common import Y, draws, make, unsettled

pytestmark = unsettled


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, dict])
@pytest.mark.parametrize("output", [pd.DataFrame, pl.DataFrame, dict])
def test_a_simulated_frame_is_matched_by_its_column_names(frame, output):
    def fit(order):
        def simulator(mu, size, rng):
            columns = {"a": rng.normal(mu, 1, size), "b": rng.random(size)}
            return output({name: columns[name] for name in order})

        data = frame({"a": Y, "b": np.linspace(0, 1, len(Y))})
        return make("cvm", simulator, n_simulations=100).fit(data)

    same, swapped = fit(["a", "b"]), fit(["b", "a"])
    np.testing.assert_array_equal(draws(swapped), draws(same))
    np.testing.assert_equal(swapped.sample(2), same.sample(2))


@pytest.mark.parametrize("data", [pd.Series, dict])
@pytest.mark.parametrize("output", [pd.Series, dict])
def test_labelled_numbers_are_matched_by_label(data, output):
    def simulator(mu, size, rng):
        return output({"b": -5 * mu, "a": rng.normal(mu, 0.01)})

    fit = make("summary", simulator, summary=None, n_simulations=500, n_particles=20)
    assert fit.fit(data({"a": 1, "b": -5})).params_["mu"] == pytest.approx(1, abs=0.05)
    with pytest.raises(ValueError, match="'c'"):
        fit.fit(data({"a": 1, "c": -5}))


def test_polars_columns_in_another_order_are_refused_as_those_of_pandas_are():
    model = skabc.vectorized(lambda mu, X, size, rng: rng.normal(mu * X[:, 0], 1, size))
    X = pl.DataFrame({"a": Y, "b": Y**2})
    fit = make("cvm", model, n_simulations=300).fit(X, pl.Series("y", Y))
    np.testing.assert_array_equal(fit.predict(X), fit.predict(pd.DataFrame({"a": Y, "b": Y**2})))
    for call in fit.predict, lambda X: fit.score(X, Y):
        with pytest.raises(ValueError, match="same order"):
            call(X.select("b", "a"))


@given(st.integers(0, 7), st.integers(0, 4), st.booleans())
def test_parts_of_any_length_come_back_as_they_were(n, m, named):
    def parts(n, m):
        values = np.arange(n) + 0.5, 7.0, -np.arange(2.0 * m).reshape(m, 2)
        return dict(zip("abc", values, strict=True)) if named else values

    layout = find_layout(parts(5, 2))
    np.testing.assert_equal(layout.unpack(layout.pack(parts(n, m))), parts(n, m))


@pytest.mark.parametrize("mark", [skabc.vectorized, lambda function: function])
@pytest.mark.parametrize("form", ["dict", "tuple", "cube"])
def test_summaries_take_the_data_as_they_are(form, mark):
    def build(sample, rng):
        other = rng.random((*sample.shape[:-1], 3))
        cube = np.stack([sample, 0 * sample], -1)[..., None].repeat(3, -1)
        return {"dict": {"y": sample, "z": other}, "tuple": (sample, other), "cube": cube}[form]

    def summary(data):
        return (data[..., 0, 2] if form == "cube" else data["y" if form == "dict" else 0]).mean(-1)

    simulator = mark(lambda mu, size, rng: build(rng.normal(mu, 1, size), rng))
    data = build(Y, np.random.default_rng(0))
    fit = make("summary", simulator, summary=mark(summary), n_simulations=4000).fit(data)
    assert fit.params_["mu"] == pytest.approx(0.3, abs=0.06)
    assert fit.posterior_.std()["mu"] == pytest.approx(0.2, rel=0.2)
    assert summary(fit.sample(2)[0]) == pytest.approx(0.3, abs=1.2)
    if form != "cube":
        with pytest.raises(ValueError, match="SummaryABC"):
            make("cvm", simulator).fit(data)


def test_masked_values_are_missing():
    def simulator(mu, size, rng):
        return np.ma.masked_array(np.append(rng.normal(mu, 1, 25), 99), [0] * 25 + [1])

    fit = make("summary", simulator, summary=np.nanmean, n_simulations=2000)
    assert fit.fit(np.append(Y, np.nan)).params_["mu"] == pytest.approx(0.3, abs=0.06)


def test_rows_that_all_lack_a_cell_are_not_to_be_dropped():
    with pytest.raises(ValueError, match=r"nanmean\. No row is complete"):
        make("cvm").fit([[1, np.nan], [np.nan, 2]])


def test_mistakes_with_labelled_covariates_are_named():
    estimator = make("cvm", skabc.vectorized(lambda mu, X, size, rng: X["x"]))
    X, y = pd.DataFrame({"x": Y}), pd.Series(Y)
    with (
        pytest.warns(UserWarning, match="same index in different orders"),
        pytest.raises(IndexError, match=r"NumPy array \(25, 1\), with no names"),
    ):
        estimator.fit(X, y[::-1])


def test_swapped_arguments_are_named():
    with pytest.raises(TypeError, match="first argument is a prior"):
        skabc.CvMABC({"mu": stats.norm()}, skabc.models.Normal()).fit(Y, Y)


def test_data_that_the_model_cannot_produce_give_a_warning():
    capped = skabc.vectorized(lambda scale, size, rng: np.minimum(rng.exponential(scale, size), 52))
    days = 7 * capped(30, 200, np.random.default_rng(0))
    fit = make("calibrated", capped, {"scale": stats.uniform(1, 100)}).fit(days)
    assert any("unlike all that the fitted model" in text for text in fit.warnings_)


def test_latex_takes_columns_and_decimals():
    fit = make("exact").fit(Y)
    assert "mu & 0.3 & 0.2 \\\\" in fit.summary().as_latex(["mean", "sd"], decimals=1)
    study = skabc.model_selection.replicate({"a&b": fit}, lambda rng: Y, {"mu": 0.3}, 2)
    assert "a\\&b, mu & 0.3 & 1.00 \\\\" in study.as_latex(["mean", "coverage"], decimals=1)
