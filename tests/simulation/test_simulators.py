import functools
import os
import pickle
import time

import joblib
import numpy as np
import pytest
from scipy import stats

import skabc
from skabc.simulation import progress, request, workers
from skabc.utils.functions import is_vectorized

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

Y = np.random.default_rng(0).normal(0.3, 1, 20)
PRIOR = {"mu": stats.uniform(0, 1)}


def normal(mu, size, rng):
    return rng.normal(mu, 1, size)


@skabc.vectorized
def decorated(mu, size, rng):
    return rng.normal(mu, 1, size)


def fit(simulator, prior=PRIOR, y=Y, **options):
    options = {"n_simulations": 2000, "n_particles": 100, "random_state": 0} | options
    return skabc.WassersteinABC(simulator, prior, **options).fit(y)


def test_arguments_follow_the_convention():
    prior = PRIOR | {"n": stats.randint(1, 5), "v": stats.norm([0, 0, 0]), "c": 2}
    seen = []

    def simulator(mu, n, v, c, size, rng):
        seen.append((mu, n, v, c, size))
        return rng.normal(mu, 1, size)

    fit(simulator, prior)
    mu, n, v, c, size = seen[-1]
    assert (type(mu), type(n), v.shape, type(c), size) == (float, int, (3,), int, 20)
    fit(skabc.vectorized(simulator), prior)
    mu, n, v, c, (batch, rows) = seen[-1]
    assert (mu.shape, n.dtype.kind, v.shape, rows) == ((batch, 1), "i", (batch, 1, 3), 20)
    assert c.shape == (batch, 1)


def test_the_mark_survives_pickling_and_leaves_the_function_alone():
    class Method:
        @skabc.vectorized
        def __call__(self, mu, size, rng):
            return rng.normal(mu, 1, size)

    marked = [decorated, skabc.vectorized(normal), functools.partial(decorated)]
    expected = fit(decorated).params_
    for simulator in [Method(), Method().__call__, *pickle.loads(pickle.dumps(marked))]:
        assert is_vectorized(simulator)
        assert fit(simulator).params_.equals(expected)
    assert not is_vectorized(normal)
    assert joblib.hash(decorated) != joblib.hash(skabc.vectorized(normal))


@pytest.mark.parametrize("mark", [lambda f: f, skabc.vectorized])
def test_workers_give_the_same_draws(mark, monkeypatch, tmp_path):
    def uneven(mu, size, rng):
        (tmp_path / str(os.getpid())).touch()
        time.sleep(1e-4 * (np.mean(mu) > 0.5))
        return rng.spawn(1)[0].normal(mu, 1, size)

    y = np.tile(Y, 50)
    serial = fit(mark(uneven), y=y, n_simulations=600)
    monkeypatch.setattr(workers, "TASK_SECONDS", 1e-4)
    monkeypatch.setattr(request, "TASK_SECONDS", 1e-3)
    monkeypatch.setattr(workers, "_LEAST_SECONDS", 0)
    parallel = fit(mark(uneven), y=y, n_simulations=600, n_jobs=2)
    assert len(list(tmp_path.iterdir())) > 1
    np.testing.assert_array_equal(serial.posterior_.samples, parallel.posterior_.samples)


@pytest.mark.parametrize("sampler", ["smc", "rejection", "mcmc"])
@pytest.mark.parametrize("budget", [500, 1001, 4321])
def test_budget_and_failures_are_counted_exactly(sampler, budget):
    calls = []

    def simulator(mu, size, rng):
        calls.append(mu)
        return rng.normal(mu, 1, size) if mu < 0.4 else [np.nan, [], [1, np.inf]][len(calls) % 3]

    estimator = fit(simulator, n_simulations=budget, sampler=sampler, tolerance=1e-12)
    assert estimator.n_simulations_ == len(calls) <= budget
    assert estimator.history_["n_simulations"].iloc[-1] >= 0.97 * len(calls)  # less the check
    assert estimator.n_failed_ == sum(mu >= 0.4 for mu in calls)
    assert estimator.posterior_["mu"].max() < 0.4
    assert 0 < min(calls) < max(calls) < 1


def test_a_simulator_that_always_fails_is_stopped_early():
    with pytest.raises(ValueError, match=r"All 1,\d+ simulations failed"):
        fit(lambda mu, size, rng: np.nan * rng.random(size), n_simulations=500_000)


@pytest.mark.parametrize("mark", [lambda f: f, skabc.vectorized])
def test_an_exception_names_the_parameters(mark):
    def simulator(mu, size, rng):
        if np.any(mu > 0.9):
            raise ZeroDivisionError("overflow")
        return rng.normal(mu, 1, size)

    with pytest.raises(ZeroDivisionError, match=r"mu=0\.9\d+\..*return NaN"):
        fit(mark(simulator))


@pytest.mark.parametrize(
    ("simulator", "message"),
    [
        (lambda mean, size, rng: 0, r"f\(mu=..., size=..., rng=...\).*\(mean, size, rng\)"),
        (lambda mu, size: 0, "rng"),
        (lambda mu, size, rng: rng.normal(mu), r"shape \(\); expected \(m,\)"),
        (lambda mu, size, rng: rng.random((size, 2)), r"shape \(20, 2\)"),
        (lambda mu, size, rng: None, "got NoneType"),
        (lambda mu, size, rng: ["a"], "real numbers"),
        (skabc.vectorized(lambda mu, size, rng: rng.normal(mu)), r"expected \(\d+, 20\)"),
        (skabc.vectorized(lambda mu, size, rng: rng.random(size).T), r"expected \(\d+, 20\)"),
        (skabc.models.Normal, "Pass an instance"),
        ("normal", "must be callable"),
    ],
)
def test_bad_simulators_show_what_was_expected(simulator, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit(simulator)


@pytest.mark.parametrize(
    ("simulator", "message"),
    [
        (lambda mu, size, rng: np.random.default_rng(1).normal(mu, 1, size), "seeds itself"),
        (lambda mu, size, rng: stats.norm.rvs(mu, size=size), "global generator"),
    ],
)
def test_randomness_from_elsewhere_is_reported(simulator, message):
    with pytest.warns(skabc.SimulatorWarning, match=message):
        fit(simulator, n_simulations=200)


@pytest.mark.parametrize("mark", [lambda f: f, skabc.vectorized])
def test_reused_buffers_and_changed_arguments_do_no_harm(mark):
    buffers = {}

    def tidy(v, size, rng):
        return rng.normal(v[..., 0], 1, size)

    def messy(v, size, rng):
        buffer = buffers.setdefault(size, np.empty(size))
        buffer[...] = tidy(v, size, rng)
        v[...] = 99
        return buffer

    first, second = (fit(mark(f), {"v": stats.norm([0, 0])}) for f in (tidy, messy))
    np.testing.assert_array_equal(first.posterior_.samples, second.posterior_.samples)
    np.testing.assert_array_equal(first.sample(5), second.sample(5))


def test_progress_shows_only_when_asked_or_slow(capsys, monkeypatch):
    fit(decorated)
    assert capsys.readouterr().err == ""
    fit(decorated, verbose=True)
    assert "2000/2000" in capsys.readouterr().err
    monkeypatch.setattr(progress, "_DELAY", 0.01)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    fit(lambda mu, size, rng: time.sleep(1e-3) or rng.random(size), n_simulations=300)
    assert "<00:00" in capsys.readouterr().err
