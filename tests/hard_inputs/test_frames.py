"""Data and simulations that carry labels."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import skabc
from tests.hard_inputs.common import Y, draws, make, unsettled

pytestmark = unsettled


def test_a_simulated_frame_is_matched_by_its_column_names():
    def fit(order):
        def simulator(mu, size, rng):
            return pd.DataFrame({"a": rng.normal(mu, 1, size), "b": rng.random(size)})[order]

        data = pd.DataFrame({"a": Y, "b": np.linspace(0, 1, len(Y))})
        return make("cvm", simulator, n_simulations=300).fit(data)

    same, swapped = fit(["a", "b"]), fit(["b", "a"])
    np.testing.assert_array_equal(draws(swapped), draws(same))
    np.testing.assert_array_equal(swapped.sample(2), same.sample(2))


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
    assert any("beyond all that the fitted model" in text for text in fit.warnings_)


def test_latex_takes_columns_and_decimals():
    fit = make("exact").fit(Y)
    assert "mu & 0.3 & 0.2 \\\\" in fit.summary().as_latex(["mean", "sd"], decimals=1)
    study = skabc.model_selection.replicate({"a&b": fit}, lambda rng: Y, {"mu": 0.3}, 2)
    assert "a\\&b, mu & 0.3 & 1.00 \\\\" in study.as_latex(["mean", "coverage"], decimals=1)
