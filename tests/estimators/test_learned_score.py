import warnings

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import signal, stats
from sklearn.exceptions import ConvergenceWarning

import skabc
from skabc.methods.ignored import GROUPS, LENGTH, ORDER, ignored
from skabc.methods.learned_score import BLUNTED, Scored
from skabc.preprocessing import LagEmbedding

N, PRIOR = 80, {"rho": stats.uniform(-0.9, 1.8)}
RNG = np.random.default_rng(0)
X = np.sort(RNG.normal(size=N))


def autoregression(rho, size, rng):
    return signal.lfilter([1], [1, -rho], rng.normal(size=size))


Y = autoregression(-0.6, N, RNG)
SIMULATORS = {
    "independent": (lambda rho, size, rng: rng.normal(rho, 1, size), []),
    "counts": (lambda rho, size, rng: rng.poisson(np.exp(3 * rho), size), []),
    "sorted": (lambda rho, size, rng: np.sort(rng.poisson(1 + rho, size)), []),
    "shared shock": (lambda rho, size, rng: rng.normal(*rng.exponential(size=2), size), []),
    "thinned": (lambda rho, size, rng: rng.normal(rho, 1, rng.binomial(size, 0.9)), []),
    "series": (autoregression, [ORDER]),
    "dated": (lambda rho, size, rng: np.c_[:size, autoregression(rho, size, rng)], [ORDER]),
    "trend": (lambda rho, size, rng: rng.normal(rho * np.linspace(-1, 1, size)), [ORDER]),
    "arrivals": (lambda rho, size, rng: rng.normal(size=rng.poisson(size * (1 + rho))), [LENGTH]),
    "panel": (lambda rho, groups, size, rng: rng.normal(rho, 1, size), [GROUPS]),
}


@pytest.mark.parametrize("name", SIMULATORS)
def test_what_a_distance_would_ignore_is_found(name):
    (simulator, expected), rng = SIMULATORS[name], np.random.default_rng(1)
    given = {"groups": np.arange(N) // 8} if name == "panel" else {}
    problem = skabc.CvMABC(simulator, PRIOR).problem(
        np.c_[:N, Y] if name == "dated" else Y, **given
    )
    points = rng.uniform(-0.9, 0.9, (16, 1)).repeat(2, axis=0)
    datasets = [1.0 * simulator(rho, **given, size=N, rng=rng) for [rho] in points]
    assert ignored(problem, points, datasets, rng) == expected


def test_a_named_distance_is_kept_and_warns_unless_it_has_lags():
    options = {"n_simulations": 8000, "n_particles": 100, "random_state": 0}
    for estimator in (
        skabc.CvMABC(autoregression, PRIOR, **options),
        skabc.CalibratedABC(autoregression, PRIOR, distance="cvm", **options),
    ):
        with pytest.warns(ConvergenceWarning) as caught:
            estimator.fit(Y)
        assert any("ignores the order of the rows" in str(w.message) for w in caught)
        assert isinstance(estimator.distance_, skabc.distances.CvM)
    assert estimator.set_params(transformer=LagEmbedding()).fit(Y).params_["rho"] < -0.3


def test_a_table_of_series_warns_too():
    table = skabc.simulate(autoregression, PRIOR, 1000, size=N, random_state=0)
    with pytest.warns(ConvergenceWarning) as caught:
        skabc.CvMABC(table, PRIOR, n_particles=100).fit(Y)
    assert any("ignores the order of the rows" in str(w.message) for w in caught)


def test_the_default_sees_the_order_and_sets_aside_an_error():
    spoilt = np.where(np.arange(N) == 40, 25, Y)
    estimator = skabc.CalibratedABC(autoregression, PRIOR, n_simulations=4000, n_particles=400)
    estimator.set_params(transformer=LagEmbedding(), random_state=0).fit(spoilt)
    assert repr(estimator.distance_) == "LearnedScore()"
    assert np.flatnonzero(estimator.outliers_).tolist() == [40]
    mean, sd = Y[1:] @ Y[:-1] / (Y[:-1] @ Y[:-1]), (Y[:-1] @ Y[:-1]) ** -0.5
    assert abs(estimator.params_["rho"] - mean) < 0.5 * sd
    assert 0.8 < estimator.posterior_.std()["rho"] / sd < 1.3
    assert len(estimator.plot_outliers().lines[0].get_ydata()) == N


def test_minimum_distance_on_the_score_is_least_squares_and_resumes(tmp_path):
    line = skabc.vectorized(lambda rho, X, size, rng: rng.normal(rho * X))
    y = line(0.3, X, N, np.random.default_rng(2))
    options = {"n_simulations": 3000, "random_state": 0, "checkpoint": tmp_path / "fit"}
    estimator = skabc.MDEstimator(line, PRIOR, **options).fit(X, y)
    sd = (X @ X) ** -0.5
    assert "LearnedScore" in str(estimator.summary())
    assert abs(estimator.params_["rho"] - sm.OLS(y, X).fit().params[0]) < 0.3 * sd
    assert estimator.bse_["rho"] == pytest.approx(sd, rel=0.2)
    first, size = estimator.params_, len(skabc.Simulations.load(tmp_path / "fit"))
    assert estimator.fit(X, y).params_.equals(first)
    assert len(skabc.Simulations.load(tmp_path / "fit")) == size


@pytest.mark.parametrize("tolerance", [None, 1.0])
def test_a_blunt_score_gives_way_to_the_learned_posterior_or_is_told(tolerance, monkeypatch):
    monkeypatch.setattr(Scored, "is_blunted", lambda *_: True)
    options = {"n_simulations": 3000, "n_particles": 100, "tolerance": tolerance}
    with warnings.catch_warnings(action="ignore"):
        fitted = skabc.CalibratedABC(autoregression, PRIOR, random_state=0, **options).fit(Y)
    exact = np.sum(Y[:-1] ** 2) ** -0.5
    if tolerance is None:
        assert fitted.tolerance_ == 0
        assert fitted.posterior_.std()["rho"] == pytest.approx(exact, rel=0.3)
    assert (BLUNTED in fitted.warnings_) == (tolerance is not None)
