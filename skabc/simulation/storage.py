"""The file of a checkpoint: SQLite tables, in which each row has a checksum."""

import contextlib
import io
import json
import os
import shutil
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np

from skabc.problem.stacks import Stack
from skabc.simulation.tasks import Outcome
from skabc.simulation.workers import TASK_SECONDS

_APPLICATION, _VERSION = int.from_bytes(b"sABC"), 2
# The statements that bring a file from each version to the next.
_MIGRATIONS = (
    (
        "CREATE TABLE header (json TEXT)",
        "CREATE TABLE requests (number INTEGER PRIMARY KEY, budget INTEGER, size INTEGER, "
        "parameters BLOB)",
        "CREATE TABLE outcomes (request INTEGER, start INTEGER, stop INTEGER, partial INTEGER, "
        "n_failed INTEGER, stacks BLOB, PRIMARY KEY (request, start))",
        "CREATE TABLE reductions (request INTEGER PRIMARY KEY, n_failed INTEGER, result BLOB)",
    ),
    (
        "ALTER TABLE requests ADD facts TEXT",
        "ALTER TABLE requests ADD arrays BLOB",
        "ALTER TABLE outcomes ADD sums BLOB",
        *(
            f"ALTER TABLE {t} ADD checksum"
            for t in ("header", "requests", "outcomes", "reductions")
        ),
    ),
)
_WIDTHS = {"header": 2, "requests": 7, "outcomes": 8, "reductions": 4}


class Storage:
    """The file at ``path``, locked against other fits. Use it as a context manager.

    It is left as it is until the first write, which also migrates or repairs it.

    Attributes
    ----------
    headers : list of dict
        The last is in force.
    requests : dict
        The facts of each request, by its number: None for those of version 1.
    damage : str or None
        What to tell the user, if only a part of the file is sound.
    """

    def __init__(self, path: Any) -> None:
        if not isinstance(path, str | os.PathLike) or Path(path).expanduser().is_dir():
            raise ValueError(f"checkpoint must name a file; got {path!r}.")
        self.path = Path(path).expanduser()
        self.damage: str | None = None
        self._uncommitted = 0.0  # seconds of work
        self._copy: sqlite3.Connection | None = None  # the sound part, until it replaces the file

    def __enter__(self) -> Self:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self._explained(), contextlib.ExitStack() as stack:
            stack.callback(self._close)
            self._connect()
            self._version = self._one("PRAGMA user_version")
            if self.path.stat().st_size:
                self._check()
            self.headers = [json.loads(text) for text, _ in self.rows("header")]
            self.requests = {row[0]: row[4] and json.loads(row[4]) for row in self.rows("requests")}
            if self._version and not self.headers:
                self.refuse("is damaged, and does not say what fit it is from")
            stack.pop_all()
        return self

    def __exit__(self, *exception: Any) -> None:
        with contextlib.ExitStack() as stack, self._explained():
            stack.callback(self._close)
            if self._uncommitted:
                self._file.commit()

    def _connect(self) -> None:
        # Absolute, since SQLite gives some names a meaning of their own.
        self._file = sqlite3.connect(self.path.absolute(), timeout=1, isolation_level=None)
        # The first lets SQLite read a file that is cut short. Without the second, macOS leaves a
        # commit in the drive's cache.
        for setting in "writable_schema = ON", "fullfsync = ON", "locking_mode = EXCLUSIVE":
            self._file.execute(f"PRAGMA {setting}")
        self._file.execute("BEGIN EXCLUSIVE")

    def _close(self) -> None:
        for name in "_file", "_copy":
            if connection := getattr(self, name, None):
                connection.close()

    def _check(self) -> None:
        """Refuse a file of another kind, and copy the sound rows of one that is damaged."""
        if self._one("PRAGMA application_id") != _APPLICATION:
            self.refuse("is not a checkpoint of skabc")
        if not 0 < self._version <= _VERSION:
            self.refuse(f"has format version {self._version}; this skabc reads up to {_VERSION}")
        with contextlib.suppress(sqlite3.DatabaseError):
            size = self._one("PRAGMA page_count") * self._one("PRAGMA page_size")
            intact = size <= self.path.stat().st_size and self._one("PRAGMA quick_check") == "ok"
            if intact and all(_is_sound(row) for table in _WIDTHS for row in self.rows(table)):
                return
        copy = sqlite3.connect("", isolation_level=None)
        copy.execute("BEGIN")
        _migrate(copy, 0)
        for table in _WIDTHS:
            # A bad page ends a scan, so rows with a key are read from both ends.
            for order in ("ASC",) if table == "header" else ("ASC", "DESC"):
                with contextlib.suppress(sqlite3.DatabaseError):
                    for row in self.rows(table, order=order):
                        if _is_sound(row, suspect=True):
                            _insert(copy, table, row)
        for table in "outcomes", "reductions":
            copy.execute(f"DELETE FROM {table} WHERE request NOT IN (SELECT number FROM requests)")
        copy.commit()
        self._copy, self._version = copy, _VERSION
        self.damage = f"The checkpoint {self.path} is damaged. Only its sound part was used."

    def _repair(self, copy: sqlite3.Connection) -> None:
        """Put the sound part in the file's place, and keep the file beside it."""
        fresh = self.path.with_name(f"{self.path.name}.repaired")
        fresh.unlink(missing_ok=True)
        copy.execute("VACUUM INTO ?", (str(fresh.absolute()),))
        self._close()
        self._copy = None
        shutil.copyfile(self.path, self.path.with_name(f"{self.path.name}.damaged"))
        fresh.replace(self.path)
        self._connect()

    def refuse(self, reason: str) -> NoReturn:
        """Raise, with a reason that continues "The checkpoint ..."."""
        raise ValueError(
            f"The checkpoint {self.path} {reason}. It was left as it is. To start afresh, name "
            "another file."
        ) from None

    def rows(self, table: str, number: int | None = None, order: str = "ASC") -> Iterator[tuple]:
        """A table's rows, or those of one request, with the columns of the latest version."""
        key = "number" if table == "requests" else "request"
        query = f"SELECT * FROM {table}" + ("" if number is None else f" WHERE {key} = {number}")
        query += f" ORDER BY rowid {order}"
        for row in (self._copy or self._file).execute(query) if self._version else ():
            yield row + (None,) * (_WIDTHS[table] - len(row))

    def request(self, number: int) -> tuple[int, np.ndarray, list[np.ndarray]]:
        """A request's size, its parameter values, and its other arrays."""
        [(_, _, size, values, _, arrays, _)] = self.rows("requests", number)
        return size, unpack(values)[0], unpack(arrays or b"")

    def outcomes(self, number: int) -> list[Outcome]:
        """A request's outcomes, in order."""
        outcomes = []
        for _, start, stop, partial, n_failed, blob, sums, _ in self.rows("outcomes", number):
            outcome = Outcome(start, stop, bool(partial), n_failed, as_stacks(unpack(blob)))
            outcomes.append(outcome._replace(sums=unpack(sums)[0]) if sums else outcome)
        return sorted(outcomes, key=lambda outcome: outcome.start)

    def reduction(self, number: int) -> tuple[int, np.ndarray] | None:
        """The failures and the result that stand for a request's outcomes, if any do."""
        rows = self.rows("reductions", number)
        return next(((n_failed, unpack(result)[0]) for _, n_failed, result, _ in rows), None)

    def insert(self, table: str, *row: Any) -> None:
        """Add a row, while `writing`."""
        _insert(self._file, table, (*row, _checksum(row)))

    def add_outcome(self, number: int, outcome: Outcome) -> None:
        """Store an outcome in place of any parts that it was made of, while `writing`."""
        query = "DELETE FROM outcomes WHERE request = ? AND start >= ? AND start < ?"
        self._file.execute(query, (number, outcome.start, outcome.stop))
        blobs = pack(as_arrays(outcome.stacks)), pack([outcome.sums])
        self.insert("outcomes", number, *map(int, outcome[:4]), *blobs)

    def drop_outcomes(self, number: int) -> None:
        """Delete a request's outcomes, while `writing`."""
        self._file.execute("DELETE FROM outcomes WHERE request = ?", (number,))

    @contextlib.contextmanager
    def writing(self, seconds: float) -> Iterator[None]:
        """A change that is made whole or not at all, and committed once enough work is at stake."""
        with self._explained():
            if self._copy:
                self._repair(self._copy)
            if not self._file.in_transaction:
                self._file.execute("BEGIN")
            # Should the change be cut short, closing the file rolls back to the last commit.
            seconds, self._uncommitted = seconds + self._uncommitted + 1e-9, 0.0
            if self._version < _VERSION:
                _migrate(self._file, self._version)
                self._version = _VERSION
            yield
            if seconds >= TASK_SECONDS / 2:
                self._file.commit()
            else:
                self._uncommitted = seconds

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


def _migrate(file: sqlite3.Connection, version: int) -> None:
    for statements in _MIGRATIONS[version:]:
        for statement in statements:
            file.execute(statement)
    file.execute(f"PRAGMA application_id = {_APPLICATION}")
    file.execute(f"PRAGMA user_version = {_VERSION}")


def _insert(file: sqlite3.Connection, table: str, row: tuple) -> None:
    file.execute(f"INSERT OR REPLACE INTO {table} VALUES ({', '.join('?' * len(row))})", row)


def _checksum(row: tuple) -> int:
    total = 0
    for cell in row:
        total = zlib.crc32(cell if isinstance(cell, bytes) else str(cell).encode(), total)
    return total


def _is_sound(row: tuple, suspect: bool = False) -> bool:
    """Rows of version 1 have no checksum. In a ``suspect`` file, zeros may be what was cut off."""
    if row[-1] is not None:
        return row[-1] == _checksum(row[:-1])
    last = next((cell for cell in reversed(row) if cell is not None), None)
    try:
        if isinstance(last, bytes):
            return not (suspect and last.endswith(bytes(8))) and unpack(last) is not None
        return isinstance(last, str) and bool(json.loads(last))
    except (ValueError, EOFError):
        return False


def pack(arrays: Iterable[np.ndarray]) -> bytes:
    """Arrays in NumPy's .npy format, one after another."""
    buffer = io.BytesIO()
    for array in arrays:
        np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()


def unpack(blob: bytes) -> list[np.ndarray]:
    """The inverse of `pack`."""
    buffer, arrays = io.BytesIO(blob), []
    while buffer.tell() < len(blob):
        arrays.append(np.load(buffer, allow_pickle=False))
    return arrays


def as_arrays(stacks: Iterable[Stack]) -> list[np.ndarray]:
    """Each stack's rows, and then its values."""
    return [array for stack in stacks for array in stack]


def as_stacks(arrays: list[np.ndarray]) -> list[Stack]:
    """The inverse of `as_arrays`."""
    return list(zip(arrays[::2], arrays[1::2], strict=True))
