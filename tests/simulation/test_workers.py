import os
import signal
import threading
import time

import joblib
import numpy as np
import pytest
from dask.distributed import Client, KilledWorker, LocalCluster
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from threadpoolctl import threadpool_info

import skabc
from skabc.problem import Problem
from skabc.simulation import Simulation, Workers, request, workers

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

Y = np.random.default_rng(0).normal(1, 2, 30)
PRIOR = {"mu": stats.norm(0, 5), "sigma": stats.uniform(0, 5)}


@pytest.fixture
def eager(monkeypatch):
    """Share out even the quickest work."""
    monkeypatch.setattr(workers, "TASK_SECONDS", 0)
    monkeypatch.setattr(workers, "_LEAST_SECONDS", 0)


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        yield client


def dying(marker, padding=0):
    """A simulator that kills the first worker in which it meets a certain rare draw."""
    home, ballast = os.getpid(), np.zeros(padding)

    def simulator(mu, sigma, size, rng):
        if rng.random() < 0.02 and os.getpid() != home and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return rng.normal(mu + ballast[:1].sum(), sigma, size)

    return simulator


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize("padding", [0, 100_000])
def test_a_cluster_gives_the_same_draws_though_a_worker_dies(client, tmp_path, padding):
    estimator = skabc.HellingerABC(
        dying(tmp_path / "died", padding), PRIOR, n_simulations=1000, random_state=0
    )
    alone = estimator.fit(Y).posterior_.samples
    client.wait_for_workers(2)
    with joblib.parallel_config(backend="dask"):
        shared = estimator.set_params(checkpoint=tmp_path / "fit").fit(Y).posterior_.samples
    assert (tmp_path / "died").exists()
    np.testing.assert_array_equal(shared, alone)


def test_a_study_on_a_cluster_gives_the_same_records(client, tmp_path):
    estimator = skabc.CvMABC(dying(tmp_path / "died"), PRIOR, n_simulations=500, n_particles=50)

    def records():
        study = skabc.model_selection.replicate(
            estimator, lambda rng: rng.normal(1, 2, 30), {"mu": 1, "sigma": 2}, 6, random_state=0
        )
        return study.records[["estimate", "lower", "upper"]]

    alone = records()
    client.wait_for_workers(2)
    with joblib.parallel_config(backend="dask"):
        assert records().equals(alone)
    assert (tmp_path / "died").exists()


def test_a_task_that_kills_every_worker_is_an_error(client):
    client.wait_for_workers(2)
    client.run_on_scheduler(lambda dask_scheduler: setattr(dask_scheduler, "allowed_failures", 0))
    try:
        with joblib.parallel_config(backend="dask"), pytest.raises(KilledWorker):
            list(Workers(None).map(lambda _: os.kill(os.getpid(), signal.SIGKILL), [0]))
    finally:
        client.run_on_scheduler(
            lambda dask_scheduler: setattr(dask_scheduler, "allowed_failures", 3)
        )


@pytest.mark.parametrize("backend", ["loky", "dask"])
def test_large_data_do_not_go_with_every_task(backend, client, monkeypatch):
    sent, parcel, data = [], workers._Parcel, np.arange(100_000.0)
    delayed = workers.delayed

    def counted(function):
        def call(item: parcel):
            sent.append(item.function is not None)
            return delayed(function)(item)

        return call

    monkeypatch.setattr(workers, "delayed", counted)
    client.wait_for_workers(2)
    with joblib.parallel_config(backend=backend):
        pool, function = Workers(2), lambda index: time.sleep(0.002) or data[index]
        for first in (0, 50):
            assert sorted(pool.map(function, range(first, first + 50))) == [
                *range(first, first + 50)
            ]
        data[7] = -1
        assert list(pool.map(function, [7])) == [-1]
    assert 0 < sum(sent) <= 20


def test_workers_have_one_blas_thread():
    def threads(_):
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with joblib.parallel_config(backend="loky", inner_max_num_threads=2):
        assert list(Workers(2).map(threads, range(3))) == [{1}] * 3


@pytest.mark.usefixtures("eager")
def test_a_refitted_distance_reaches_the_workers():
    def fit(n_jobs):
        options = {"summary": [np.mean, np.std], "n_simulations": 6000, "random_state": 0}
        return skabc.SummaryABC(skabc.models.Normal(), PRIOR, n_jobs=n_jobs, **options).fit(Y)

    np.testing.assert_array_equal(fit(2).posterior_.samples, fit(1).posterior_.samples)


@pytest.mark.usefixtures("eager")
def test_what_cannot_be_pickled_is_explained():
    lock = threading.Lock()
    estimator = skabc.CvMABC(
        lambda mu, sigma, size, rng: lock and rng.random(size), PRIOR, n_jobs=2
    )
    with pytest.raises(TypeError, match="inside the function"):
        estimator.fit(Y)


def test_a_slow_statistic_is_shared_out_too(tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "_LEAST_SECONDS", 0)
    monkeypatch.setattr(request, "TASK_SECONDS", 0.002)
    problem = Problem(
        lambda mu, sigma, size, rng: time.sleep(5e-4) or rng.random(size), skabc.Prior(PRIOR), Y[:5]
    )
    prior, rng = skabc.Prior(PRIOR), np.random.default_rng(0)

    def process(data):
        time.sleep(2e-3 * len(data))
        return np.full(len(data), os.getpid())

    with Simulation(problem, rng, budget=400, n_jobs=2) as simulation:
        places = [simulation.run(prior.draw(200, rng), process) for _ in range(2)]
    assert np.mean(np.equal(places, os.getpid())) < 0.3


def test_a_slow_simulator_reports_every_simulation(monkeypatch):
    monkeypatch.setattr(request, "TASK_SECONDS", 1e-4)
    problem = Problem(
        lambda mu, sigma, size, rng: time.sleep(1e-3) or rng.random(size), skabc.Prior(PRIOR), Y[:5]
    )
    prior, rng, steps = skabc.Prior(PRIOR), np.random.default_rng(0), []
    with Simulation(problem, rng, budget=200) as simulation:
        simulation.report = steps.append
        simulation.run(prior.draw(200, rng), lambda data: data[:, 0])
    assert steps == [1] * 200


@given(st.integers(1, 90), st.integers(1, 3), st.lists(st.floats(1e-6, 1), min_size=1, max_size=9))
def test_results_do_not_depend_on_the_pace(size, n_pooled, paces):
    def ragged(mu, sigma, size, rng):
        return rng.normal(mu, sigma, rng.integers(3) * size)

    def run(paces):
        prior, rng = skabc.Prior(PRIOR), np.random.default_rng(0)
        with Simulation(Problem(ragged, prior, Y[:4]), rng, budget=1000) as simulation:
            pace = simulation._pace
            pace.update = lambda outcome: setattr(
                pace, "simulator", paces[outcome.stop % len(paces)]
            )
            # This statistic depends on the whole of its batch, as rounding does.
            values = simulation.run(
                prior.draw(size, rng), lambda x: x[:, 0] + x.sum(), (), n_pooled
            )
        return values, simulation.n_failed

    np.testing.assert_equal(run(paces), run([1e-9]))
