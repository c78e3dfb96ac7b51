"""A fit's simulations on disk, in an SQLite file.

A fit is a function of its generator and of what its simulations returned. So to resume, it runs
again from the start, and takes from this log every simulation that is there.
"""

import contextlib
import io
import json
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np

from skabc.simulation.tasks import Outcome
from skabc.simulation.workers import TASK_SECONDS

_APPLICATION, _VERSION = int.from_bytes(b"sABC"), 1
_TABLES = (
    "header (json TEXT)",
    "requests (number INTEGER PRIMARY KEY, budget INTEGER, size INTEGER, parameters BLOB)",
    "outcomes (request INTEGER, start INTEGER, stop INTEGER, partial INTEGER, n_failed INTEGER, "
    "stacks BLOB, PRIMARY KEY (request, start))",
    "reductions (request INTEGER PRIMARY KEY, n_failed INTEGER, result BLOB)",
)
# Parameter values may differ by this share of their spread, as rounding on another machine might.
_ROUNDING = 1e-6


class Checkpoint:
    """The log at ``path``, locked against other fits. Use it as a context manager.

    Nothing is written until the whole log has been replayed, so one that is refused is unchanged.

    Parameters
    ----------
    path : str or path-like
    description : dict
        What must not change, by name, in the types of JSON.
    budget : int
        The simulations that the fit may now spend.
    rng : numpy.random.Generator
        The fit's generator, which is set to the state in which the log's began.
    """

    def __init__(
        self, path: Any, description: dict[str, Any], budget: int, rng: np.random.Generator
    ) -> None:
        if not isinstance(path, str | os.PathLike) or Path(path).expanduser().is_dir():
            raise ValueError(f"checkpoint must name a file; got {path!r}.")
        self.path, self._budget, self._rng = Path(path).expanduser(), budget, rng
        header = {"description": description, "generator": rng.bit_generator.state}
        self._header = json.dumps(header, default=lambda array: array.tolist())
        self._budgets: list[int] = []  # under which each stored request was made
        self._unsaved: tuple[Any, ...] | None = None  # the request, until it has an outcome
        self._uncommitted = 0.0  # seconds of work
        self.number = -1  # of the request in hand

    def __enter__(self) -> Self:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self._explained(), contextlib.ExitStack() as stack:
            # Absolute, since SQLite gives some names a meaning of their own.
            self._file = sqlite3.connect(self.path.absolute(), timeout=1, isolation_level=None)
            stack.callback(self._file.close)
            self._file.execute("PRAGMA locking_mode = EXCLUSIVE")
            self._file.execute("BEGIN EXCLUSIVE")
            if self._one("SELECT count(*) FROM sqlite_master"):
                self._read_header()
            stack.pop_all()
        return self

    def __exit__(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        with contextlib.closing(self._file), self._explained():
            if self._uncommitted:
                self._file.commit()
        if isinstance(error, KeyboardInterrupt):
            error.add_note(f"The simulations are kept in {self.path}. The same call resumes.")

    def _read_header(self) -> None:
        if self._one("PRAGMA application_id") != _APPLICATION:
            self.refuse("is not a checkpoint of skabc")
        if (version := self._one("PRAGMA user_version")) != _VERSION:
            self.refuse(f"has format version {version}, and this skabc reads version {_VERSION}")
        stored = json.loads(self._one("SELECT json FROM header"))
        then, now = stored["description"], json.loads(self._header)["description"]
        # A setting that only one of the two has is judged by its effect, in the replay.
        for name in then:
            if then[name] != now.get(name, then[name]):
                self.refuse(f"is from a fit with other {name}: {then[name]} then, {now[name]} now")
        if (spent := self._one("SELECT sum(size) FROM requests")) > self._budget:
            self.refuse(f"needs n_simulations of at least {spent:,}, and it is {self._budget:,}")
        self._rng.bit_generator.state = stored["generator"]
        budgets = self._file.execute("SELECT budget FROM requests ORDER BY number")
        self._budgets = [budget for (budget,) in budgets]

    def refuse(self, reason: str) -> NoReturn:
        """Raise, with a reason that continues "The checkpoint ..."."""
        raise ValueError(
            f"The checkpoint {self.path} {reason}. It was left as it is. To start afresh, name "
            "another file."
        ) from None

    @property
    def budget(self) -> int:
        """The budget under which to plan the next request: if that is stored, the one it had."""
        following = self.number + 1
        return self._budgets[following] if following < len(self._budgets) else self._budget

    @property
    def at_an_end(self) -> bool:
        """Whether the request in hand is the first that was stored, or one of the last two.

        The last alone may hold nothing but data sets, which do not test the statistic.
        """
        return self.number in (0, len(self._budgets) - 2, len(self._budgets) - 1)

    @property
    def first_budget(self) -> int:
        """The budget under which the fit began."""
        return self._budgets[0] if self._budgets else self._budget

    def begin(self, values: np.ndarray, size: int) -> list[Outcome]:
        """Take the next request, for ``size`` simulations at these parameter values, in hand.

        Returns its stored outcomes, in order.
        """
        budget, self.number = self.budget, self.number + 1
        if self.number >= len(self._budgets):
            self._unsaved = self.number, budget, size, _pack([values])
            return []
        with self._explained():
            query = "SELECT size, parameters FROM requests WHERE number = ?"
            stored_size, blob = self._file.execute(query, (self.number,)).fetchone()
            query = "SELECT * FROM outcomes WHERE request = ? ORDER BY start"
            rows = self._file.execute(query, (self.number,)).fetchall()
        [stored] = _unpack(blob)
        if (stored_size, stored.shape) != (size, values.shape) or not np.allclose(
            values, stored, rtol=1e-12, atol=_ROUNDING * np.ptp(stored, axis=0)
        ):
            self.refuse(
                "holds simulations at other parameter values than this fit asks for. The prior, a "
                "function among the settings, or the version of skabc, NumPy or SciPy has changed"
            )
        outcomes = []
        for _, start, stop, partial, n_failed, blob in rows:
            arrays = _unpack(blob)
            stacks = list(zip(arrays[::2], arrays[1::2], strict=True))
            outcomes.append(Outcome(start, stop, bool(partial), n_failed, stacks))
        return outcomes

    def add(self, outcome: Outcome) -> None:
        """Store an outcome of the request in hand, in place of any parts that it was made of."""
        blob = _pack([array for stack in outcome.stacks for array in stack])
        with self._writing(outcome.seconds):
            self._file.execute(
                "DELETE FROM outcomes WHERE request = ? AND start >= ? AND start < ?",
                (self.number, outcome.start, outcome.stop),
            )
            self._file.execute(
                "INSERT INTO outcomes VALUES (?, ?, ?, ?, ?, ?)", (self.number, *outcome[:4], blob)
            )

    def reduction(self) -> tuple[int, np.ndarray] | None:
        """The failures and the result that `reduce` stored for the request in hand."""
        with self._explained():
            query = "SELECT n_failed, result FROM reductions WHERE request = ?"
            row = self._file.execute(query, (self.number,)).fetchone()
        return row and (row[0], _unpack(row[1])[0])

    def reduce(self, n_failed: int, result: np.ndarray) -> None:
        """Store all that the fit needs of the request in hand. The next one drops its outcomes."""
        with self._writing(0.0):
            row = self.number, n_failed, _pack([result])
            self._file.execute("INSERT INTO reductions VALUES (?, ?, ?)", row)

    @contextlib.contextmanager
    def _writing(self, seconds: float) -> Iterator[None]:
        """A change that is made whole or not at all, and committed once enough work is at stake."""
        with self._explained():
            if not self._file.in_transaction:
                self._file.execute("BEGIN")
            # Should the change be cut short, closing the file rolls back to the last commit.
            seconds, self._uncommitted = seconds + self._uncommitted + 1e-9, 0.0
            if self._unsaved:
                self._save_request(self._unsaved)
            yield
            if seconds >= TASK_SECONDS / 2:
                self._file.commit()
            else:
                self._uncommitted = seconds

    def _save_request(self, row: tuple[Any, ...]) -> None:
        if self.number == 0:
            self._file.execute(f"PRAGMA application_id = {_APPLICATION}")
            self._file.execute(f"PRAGMA user_version = {_VERSION}")
            for table in _TABLES:
                self._file.execute(f"CREATE TABLE {table}")
            self._file.execute("INSERT INTO header VALUES (?)", (self._header,))
        self._file.execute(
            "DELETE FROM outcomes WHERE request = (SELECT request FROM reductions "
            "WHERE request = ?)",
            (self.number - 1,),
        )
        self._file.execute("INSERT INTO requests VALUES (?, ?, ?, ?)", row)
        self._unsaved = None

    def _one(self, query: str) -> Any:
        return self._file.execute(query).fetchone()[0]

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                self.refuse("is in use by another fit")
            raise OSError(
                f"The checkpoint {self.path} cannot be written ({error}). What it holds is "
                "intact: make room on its disk, or allow writing, and repeat the call."
            ) from error
        except sqlite3.DatabaseError as error:
            self.refuse(f"is damaged, or is not a checkpoint of skabc ({error})")


def _pack(arrays: list[np.ndarray]) -> bytes:
    """Arrays in NumPy's .npy format, one after another."""
    buffer = io.BytesIO()
    for array in arrays:
        np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()


def _unpack(blob: bytes) -> list[np.ndarray]:
    buffer, arrays = io.BytesIO(blob), []
    while buffer.tell() < len(blob):
        arrays.append(np.load(buffer, allow_pickle=False))
    return arrays
