"""Files that a release has written keep working."""

import io
import lzma
import multiprocessing
import os
import signal
import sqlite3
from contextlib import closing
from inspect import signature
from pathlib import Path

import numpy as np
import pytest

import skabc
from skabc.simulation import storage
from tests.simulation.stored.fits import Y, estimator

pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]

STORED = Path(__file__).parent / "stored"
FILES = sorted(path.name.partition(".")[0] for path in STORED.glob("*.xz"))
COLUMNS = {
    "header": "json",
    "requests": "number, budget, size, parameters",
    "outcomes": "request, start, stop, partial, n_failed, stacks",
    "reductions": "request, n_failed, result",
}


def unpacked(name, folder):
    (folder / "fit").write_bytes(lzma.decompress((STORED / f"{name}.sqlite.xz").read_bytes()))
    return folder / "fit"


def rows(path):
    with closing(sqlite3.connect(path)) as file:
        return {t: file.execute(f"SELECT {c} FROM {t}").fetchall() for t, c in COLUMNS.items()}


def test_every_estimator_that_simulates_has_a_file_of_the_latest_version():
    public = [getattr(skabc, name) for name in skabc.__all__]
    kinds = [
        c for c in public if hasattr(c, "get_params") and "checkpoint" in signature(c).parameters
    ]
    assert {f"{kind.__name__}-{storage._VERSION}" for kind in kinds} <= set(FILES)
    assert len(kinds) > 8


@pytest.mark.parametrize("name", FILES)
def test_all_that_a_file_holds_can_be_read_and_stays(name, tmp_path):
    path, calls = unpacked(name, tmp_path), []
    before, content = rows(path), path.read_bytes()
    table = skabc.Simulations.load(path)
    assert path.read_bytes() == content
    tried = [np.load(io.BytesIO(blob)) for *_, blob in before["requests"]]
    assert len(table) == sum(size for _, _, size, _ in before["requests"])
    assert set(table.parameters["mu"]) == set(np.vstack(tried).ravel())
    assert len(table.statistics if table.data is None else table.data) == len(table)

    fitted = estimator(name.partition("-")[0], path, calls).fit(Y)
    assert abs(fitted.params_["mu"] - 1) < 0.2  # The exact posterior is 0.99 ± 0.29.
    assert all(set(before[table]) <= set(after) for table, after in rows(path).items())
    if name.endswith("-1"):
        assert sum(calls) == fitted.n_simulations_ <= fitted.n_simulations
        assert len(skabc.Simulations.load(path)) == len(table) + sum(calls)
    n_requests = len(rows(path)["requests"])
    assert estimator(name.partition("-")[0], path, []).fit(Y).params_.equals(fitted.params_)
    assert len(rows(path)["requests"]) == n_requests


def test_the_simulations_of_another_release_are_used_again(tmp_path):
    path = unpacked("WassersteinABC-2", tmp_path)
    before = rows(path)
    assert estimator("WassersteinABC", path, []).fit(Y).n_simulations_ == 800
    assert rows(path) == before


def test_draws_of_version_1_guide_the_fit(tmp_path):
    def first_draws(path):
        estimator("WassersteinABC", path, []).fit(Y)
        return skabc.Simulations.load(path).parameters["mu"][-800:-780]

    guided, alone = (
        first_draws(unpacked("WassersteinABC-1", tmp_path)),
        first_draws(tmp_path / "new"),
    )
    assert np.median(abs(guided - 1)) < 1 < np.median(abs(alone - 1))


def test_a_file_of_version_1_is_refused_for_other_data(tmp_path):
    path = unpacked("WassersteinABC-1", tmp_path)
    content = path.read_bytes()
    with pytest.raises(ValueError, match="other data"):
        estimator("WassersteinABC", path, []).fit(Y + 1)
    assert path.read_bytes() == content


@pytest.mark.parametrize("n_done", [1, 4, 7])
def test_a_migration_that_is_killed_loses_nothing(n_done, tmp_path, monkeypatch):
    path = unpacked("WassersteinABC-1", tmp_path)
    before = rows(path)

    def until_killed():
        # With so small a cache, SQLite writes to the file before the commit.
        yield from ("PRAGMA cache_size = 1", *statements[:n_done])
        yield "UPDATE requests SET parameters = zeroblob(100000)"
        os.kill(os.getpid(), signal.SIGKILL)

    statements = storage._MIGRATIONS[1]
    with monkeypatch.context() as patch:
        patch.setattr(storage, "_MIGRATIONS", ((), until_killed()))
        fit = estimator("WassersteinABC", path, []).fit
        (child := multiprocessing.get_context("fork").Process(target=fit, args=(Y,))).start()
        child.join()
    assert child.exitcode == -signal.SIGKILL
    assert len(skabc.Simulations.load(path)) == 800
    assert rows(path) == before
    assert estimator("WassersteinABC", path, []).fit(Y).n_simulations_ == 800
