"""Predictions of two fits whose exact ones are known: an autoregression, and a panel."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats
from sklearn.pipeline import make_pipeline

import skabc
from skabc.diagnostics import check_fit
from skabc.methods.forecasting.extension import extended, retrained
from skabc.methods.forecasting.paths import Continuation
from skabc.methods.forecasting.predictor import Predictor
from skabc.model_selection import log_score

pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]

RNG = np.random.default_rng(0)
SERIES = 5 + signal.lfilter([1], [1, -0.8], RNG.normal(size=260))
SERIES = pd.Series(SERIES, pd.period_range("1960Q1", periods=260, freq="Q"), name="rate $x$")
Y, LATER = SERIES[:120].copy(), SERIES[120:]
Y.iloc[60] = 25
OPTIONS = {"n_simulations": 400, "n_particles": 500, "random_state": 0}


@pytest.fixture(scope="module")
def fit():
    prior = {"phi1": stats.uniform(), "mu": stats.norm(5, 2), "sigma": 1}
    return skabc.NeuralLikelihood(skabc.models.ARMA(1, 0), prior, **OPTIONS).fit(Y)


def exact(fit, last, steps=1):
    """The predictive mean and sd, so many steps after each of ``last``."""
    phi, mu = fit.posterior_.samples.T[..., None]
    means = mu + phi**steps * (np.asarray(last) - mu)
    variances = (1 - phi ** (2 * steps)) / (1 - phi**2)
    return means.mean(axis=0), np.sqrt(variances.mean() + means.var(axis=0))


def rms(x):
    return np.sqrt(np.nanmean(np.square(x)))


def test_later_rows_have_the_exact_predictions(fit):
    table, (mean, sd) = fit.one_step(LATER, quantiles=[0.05]), exact(fit, SERIES[119:-1])
    assert list(table) == ["mean", "sd", "residual", 0.05]
    assert table.index.equals(LATER.index)
    # A prediction that ignored the past would be off by 1.3, and too wide by 67%.
    assert rms(table["mean"] - mean) < 0.15
    assert rms(table["sd"] / sd - 1) < 0.08
    assert rms(table[0.05] - stats.norm.ppf(0.05, mean, sd)) < 0.2
    assert rms(table["residual"] - (LATER - mean) / sd) < 0.15
    score = log_score(make_pipeline("passthrough", fit), LATER)
    assert score == pytest.approx(stats.norm.logpdf(LATER, mean, sd).mean(), abs=0.03)


def test_no_row_informs_its_own_prediction(fit):
    changed = LATER.to_numpy() + 3 * (np.arange(140) >= 50)
    before, after = fit.one_step(LATER.to_numpy()), fit.one_step(changed)
    np.testing.assert_array_equal(before[["mean", "sd"]][:51], after[["mean", "sd"]][:51])
    assert after["mean"].iloc[51] > before["mean"].iloc[51] + 1.5
    assert before.index[0] == 120


def test_an_outlier_misleads_no_other_row(fit):
    table = fit.one_step()
    assert table["residual"].iloc[60] > 4.5
    assert abs(table["residual"].iloc[61]) < 3


def test_paths_continue_the_series(fit):
    paths = pickle.loads(pickle.dumps(fit)).forecast(10)
    assert paths.shape == (2000, 10)
    for steps in 1, 3, 10:
        [mean], [sd] = exact(fit, Y.iloc[-1], steps)
        # The networks may be 0.2 sd off, and the mean of the paths three of its own errors.
        assert paths[:, steps - 1].mean() == pytest.approx(mean, abs=(0.2 + 3 / 2000**0.5) * sd)
        assert paths[:, steps - 1].std() == pytest.approx(sd, rel=0.12)
    assert np.corrcoef(paths[:, -2:].T)[0, 1] == pytest.approx(fit.params_["phi1"], abs=0.08)
    np.testing.assert_array_equal(paths, fit.forecast(10))


def test_a_step_has_the_features_of_a_whole_pass(fit):
    """Also where the context has a pattern over the positions."""
    learned, rng = fit.likelihood_.learned, np.random.default_rng(0)
    context = replace(learned.encoder.context, pattern=rng.normal(size=(2, 1, 126)))
    learned = replace(learned, encoder=replace(learned.encoder, context=context))
    predictor = Predictor(learned, extended(fit.problem_, np.zeros(6), None, None))
    values = predictor.values.repeat(3, axis=0)
    values[..., 120:] = rng.normal(5, 2, (3, 1, 6))
    codes = predictor.codes(values, fit.outliers_)
    whole = predictor.features(predictor.context, codes, np.arange(120, 126))
    series = Continuation(predictor, 120, fit.outliers_)
    steps = [series.features(step, values[..., [120 + step]]) for step in range(6)]
    np.testing.assert_allclose(np.dstack(steps), whole, atol=1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [(lambda y: y[:120], "returned 120"), (lambda y: y * len(y) / 120, "changes the first")],
)
def test_a_simulator_that_cannot_go_on_is_refused(fit, change, message):
    def simulate(phi1, mu, sigma, size, rng):
        return change(mu + signal.lfilter([1], [1, -phi1], rng.normal(size=size)))

    problem = replace(extended(fit.problem_, np.zeros(60), None, None), simulator=simulate)
    with pytest.raises(ValueError, match=message):
        retrained(fit.likelihood_.learned, problem, fit.particles_, None, False)


def test_plots(fit):
    ax = fit.plot_forecast(8)
    assert abs((ax.lines[-1].get_xdata()[-1] - LATER.index[7].to_timestamp()).days) < 3
    assert ax.get_ylabel() == r"rate \$x\$"
    figure = fit.plot_residuals("rate $x$")
    np.testing.assert_array_equal(figure.axes[0].lines[0].get_ydata(), fit.one_step()["residual"])
    figure.canvas.draw()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.one_step(Y), "must follow"),
        (lambda fit: fit.one_step(np.ones((5, 2))), "same columns"),
        (lambda fit: fit.one_step(LATER, LATER), "X and y if and only if"),
        (lambda fit: fit.one_step(LATER, groups=LATER), "groups if and only if"),
        (lambda fit: fit.one_step(quantiles=[5]), "between 0 and 1"),
        (lambda fit: fit.forecast(10**6), "limits"),
        (lambda fit: fit.forecast(2, X=[1, 2]), "if and only if"),
        (lambda fit: fit.plot_forecast(column=1), "No column 1"),
        (lambda fit: skabc.NeuralLikelihood(fit.simulator).one_step(), "not fitted"),
        (lambda fit: log_score(skabc.CvMABC(fit.simulator), LATER), "NeuralLikelihood"),
    ],
)
def test_bad_requests(fit, call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(fit)


@skabc.vectorized
def wages(b, X, groups, size, rng):
    return (
        b * X
        + rng.normal(size=(size[0], groups.max() + 1))[:, groups]
        + 0.5 * rng.normal(size=size)
    )


def test_a_panel_predicts_from_each_group_and_its_check_sees_what_groups_share():
    rng, firms = np.random.default_rng(0), np.tile([f"firm {i}" for i in range(40)], 4)
    traits = rng.normal(size=40)  # They move both X and the effect, which the model denies.
    X, noise = np.tile(traits, 4) + rng.normal(size=160), 0.5 * rng.normal(size=160)
    y = X + np.tile(traits, 4) + noise
    fit = skabc.NeuralLikelihood(wages, {"b": stats.norm()}, **OPTIONS).fit(X, y, groups=firms)
    assert check_fit(fit, n_simulations=1500, random_state=0).pvalues["groups"] < 0.05

    table = fit.one_step([1.0, -1, 0], [np.nan] * 3, groups=["firm 7", "firm 12", "another"])
    b = fit.params_["b"]
    effects = (y - b * X).reshape(4, 40).mean(axis=0)[[7, 12]] * 16 / 17
    np.testing.assert_allclose(table["mean"], [b + effects[0], effects[1] - b, 0], atol=0.25)
    np.testing.assert_allclose(table["sd"] ** 2, 0.25 + np.array([1 / 17, 1 / 17, 1]), rtol=0.3)
    with pytest.raises(ValueError, match="no single series"):
        fit.forecast(2)
