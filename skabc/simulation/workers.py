"""Sharing tasks out through joblib, on processes or a cluster, with one BLAS thread each."""

import contextlib
import itertools
import pickle
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
from joblib import Parallel, delayed, effective_n_jobs, parallel_config
from joblib.parallel import get_active_backend

from skabc.simulation.process import batch_conditions

# Work shorter than this, in seconds, costs more to send to workers than it saves.
TASK_SECONDS = 0.1
# A round of fewer tasks gains less than it spends in waiting for the last.
_LEAST_TASKS = 2.5
# Starting workers takes about a second, so a fit with less than this to go does without them.
_LEAST_SECONDS = 2.0
# A fit may stop short of its budget, so the forecast is at most this multiple of the work so far.
_HORIZON = 20
# A function that pickles to fewer bytes goes with every task.
_SMALL = 100_000

# The function that this thread of a worker last received. Threads must not share one, since a
# simulator may fill the same buffer at every call.
_received = threading.local()


class _Parcel(NamedTuple):
    """A task, and its function unless the worker should have that already.

    It is a tuple so that joblib does not scatter it over a Dask cluster: scattered data die with
    their worker, whereas Dask runs a lost task again.
    """

    key: str
    function: bytes | None
    task: Any


class Workers:
    """The workers of ``n_jobs``, under the active joblib backend."""

    def __init__(self, n_jobs: int | None) -> None:
        if n_jobs is not None and (not isinstance(n_jobs, int | np.integer) or n_jobs == 0):
            raise ValueError(f"n_jobs must be None, -1 or a number of workers; got {n_jobs!r}.")
        self._n_jobs, self._pickled, self._key = n_jobs, b"", ""
        if not (backend := get_active_backend()[0]).supports_return_generator and self.count > 1:
            raise ValueError(
                f"joblib's {type(backend).__name__} cannot hand results back as they come. Use its "
                "default backend, 'loky', which also runs processes; 'threading'; or 'dask'."
            )

    @property
    def count(self) -> int:
        """How many there are now: a cluster may grow or shrink."""
        return effective_n_jobs(self._n_jobs)

    def worthwhile(self, seconds: float, spent: float, left: float = np.inf) -> bool:
        """Whether to share out ``seconds`` of work, after ``spent``, with up to ``left`` to go."""
        forecast = min(left, _HORIZON * (spent + seconds))
        return (
            seconds >= _LEAST_TASKS * TASK_SECONDS
            and spent + forecast >= _LEAST_SECONDS
            and self.count > 1
        )

    def map(self, function: Callable[[Any], Any], tasks: Iterable[Any]) -> Iterator[Any]:
        """``function(task)`` for each task, in the order in which they finish.

        A large function goes only with the first tasks. A worker that lacks it, being new or
        restarted, sends its task back, and that is sent again.
        """
        n_workers = self.count
        if n_workers == 1:
            yield from map(function, tasks)
            return
        # By content, since the same object may have been refitted.
        pickled, n_carriers = _pickle(function), 0
        if pickled != self._pickled:
            self._pickled, self._key, n_carriers = pickled, uuid.uuid4().hex, 2 * n_workers
        while True:  # Each pass after the first finishes some tasks.
            rest = itertools.repeat(pickled if len(pickled) < _SMALL else None)
            loads = itertools.chain([pickled] * n_carriers, rest)
            parcels = map(_Parcel, itertools.repeat(self._key), loads, tasks)
            parallel = Parallel(self._n_jobs, return_as="generator_unordered", batch_size=1)
            returned = []
            with _reporting_losses():
                for result in parallel(map(delayed(_run), parcels)):
                    if isinstance(result, _Parcel):
                        returned.append(result.task)
                    else:
                        yield result
            if not returned:
                return
            tasks, n_carriers = returned, 2 * n_workers


@contextlib.contextmanager
def _reporting_losses() -> Iterator[None]:
    """Make joblib raise when Dask gives a task up, as after it has killed several workers.

    In joblib 1.6 the Dask backend puts such an error on a future that nothing reads, and waits.
    """
    backend, _ = get_active_backend()
    if type(backend).__name__ != "DaskDistributedBackend" or "submit" in vars(backend):
        yield
        return

    def submit(function: Any, callback: Callable[[Any], Any]) -> Any:
        future = type(backend).submit(backend, function, callback)
        future.add_done_callback(lambda done: done.exception() and callback(done.exception()))
        return future

    backend.submit = submit
    try:
        yield
    finally:
        del backend.submit


def _pickle(function: Callable[[Any], Any]) -> bytes:
    try:
        return cloudpickle.dumps(function)
    except (TypeError, pickle.PicklingError) as error:
        error.add_note(
            "With n_jobs, your functions and all that they refer to are pickled for the workers. "
            "Open files, connections and locks inside the function, or use n_jobs=1."
        )
        raise


def _run(parcel: _Parcel) -> Any:
    if getattr(_received, "key", None) != parcel.key:
        if parcel.function is None:
            return parcel
        _received.function, _received.key = pickle.loads(parcel.function), parcel.key
    # The workers already fill the cores, so nothing in a task starts more.
    with batch_conditions(), parallel_config(backend="sequential"):
        return _received.function(parcel.task)
