"""Running a simulator many times: batches, seeds, workers, budget and progress."""

import functools
import itertools
import math
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from skabc.prior import Draw, Prior
from skabc.simulator import Parameters, Simulator, Stack, is_vectorized
from skabc.validation import check_option, check_signature

# Maps data sets (batch, m) or (batch, m, k) to an array with one row each.
Statistic = Callable[[np.ndarray], np.ndarray]

# Numbers in a batch: its few temporary arrays should fit a core's cache.
_BATCH_NUMBERS = 32_768
# A plain simulator may be slow, so each call is cut into this many batches to share out.
_PLAIN_BATCHES = 64
# Work shorter than this, in seconds, costs more to send to workers than it saves.
PARALLEL_SECONDS = 0.1
# Seconds before verbose="auto" shows the progress bar.
_PROGRESS_DELAY = 2.0
# Simulations that may all fail before the simulator counts as broken.
_MAX_FAILURES = 1000


class SimulatorWarning(UserWarning):
    """The simulator runs, but in a way that affects the result."""


class _Batch(NamedTuple):
    start: int
    parameters: Parameters
    seed: np.random.SeedSequence
    n_pooled: int


class _Outcome(NamedTuple):
    """The statistic of each stack of data sets that did not fail, and what the batch cost."""

    stacks: list[Stack]
    size: int
    n_failed: int
    seconds: float


class Simulation:
    """All the simulations of one fit. Use it as a context manager.

    Batches and their seeds depend on the requests alone, so the results are the same for any
    number of workers. Inside the context BLAS has one thread: the matrices are small, and a
    thread count can change rounding.

    Attributes
    ----------
    n_spent, n_failed : int
        Data sets simulated so far, and how many of them were empty or not finite.
    """

    def __init__(
        self,
        simulator: Simulator,
        prior: Prior,
        rng: np.random.Generator,
        *,
        budget: int,
        n_jobs: int | None = None,
        verbose: bool | str = False,
    ) -> None:
        keywords = [*prior.distributions, *simulator.given, "size", "rng"]
        check_signature(simulator.function, "simulator", keywords)
        check_option(verbose, "verbose", ("auto", True, False))
        if n_jobs is not None and (not isinstance(n_jobs, int | np.integer) or n_jobs == 0):
            raise ValueError(f"n_jobs must be None, -1 or a number of workers; got {n_jobs!r}.")
        self.simulator, self.prior, self.budget = simulator, prior, budget
        self.n_spent = self.n_failed = 0
        self._rng, self._n_jobs, self._verbose = rng, n_jobs, verbose
        self._seconds, self._expected = 0.0, budget

    def expect(self, n_simulations: int) -> None:
        """Set the length of the progress bar, if most of the budget is only a reserve."""
        self._expected = n_simulations

    def __enter__(self) -> Self:
        self._context = ExitStack()
        self._context.enter_context(single_thread())
        self._progress = self._context.enter_context(
            progress_bar(self._expected, self._verbose, " simulations")
        )
        return self

    def __exit__(self, *exception: Any) -> None:
        self._context.close()

    @property
    def remaining(self) -> int:
        """Simulations left in the budget."""
        return self.budget - self.n_spent

    def run(
        self, points: np.ndarray, statistic: Statistic, shape: tuple[int, ...] = ()
    ) -> np.ndarray:
        """Simulate at each point, and return ``(n, *shape)`` statistics: NaN where it failed."""
        return self.run_pooled(points, statistic, 1, shape)

    def run_pooled(
        self, points: np.ndarray, statistic: Statistic, n_pooled: int, shape: tuple[int, ...] = ()
    ) -> np.ndarray:
        """Like `run`, for the statistic of ``n_pooled`` data sets joined end to end.

        Unlike a larger ``size``, this is valid for any simulator. Failed data sets are left out.
        """
        result = np.full((len(points), *shape), np.nan)
        for rows, values in self._stacks(points.repeat(n_pooled, axis=0), statistic, n_pooled):
            result[rows // n_pooled] = values
        return result

    def datasets(self, points: np.ndarray) -> list[np.ndarray]:
        """Simulate at each point, and return the data sets that did not fail, in order."""
        found: dict[int, np.ndarray] = {}
        for rows, data in self._stacks(points, _whole):
            found.update(zip(rows.tolist(), data, strict=True))
        return [found[row] for row in sorted(found)]

    @property
    def pilot(self) -> "Pilot":
        """Simulations from the prior predictive, for a distance or summary that needs some."""
        return Pilot(self, self._rng)

    def _stacks(
        self, points: np.ndarray, statistic: Statistic, n_pooled: int = 1
    ) -> Iterator[Stack]:
        if len(points) > self.remaining:
            raise ValueError(
                f"n_simulations={self.budget} is too small: the fit needs at least "
                f"{self.n_spent + len(points)} for this step. Raise it."
            )
        for outcome in self._outcomes(self._batches(points, n_pooled), statistic):
            self.n_spent += outcome.size
            self.n_failed += outcome.n_failed
            self._seconds += outcome.seconds
            self._progress.update(outcome.size)
            yield from outcome.stacks
        if self.n_failed == self.n_spent >= min(_MAX_FAILURES, self.budget):
            raise ValueError(
                f"All {self.n_spent:,} simulations failed: each was empty, or gave NaN or "
                "infinity in the data set or in its distance. Check the simulator at a draw from "
                "the prior, and narrow the prior to where it works."
            )

    def _batches(self, points: np.ndarray, n_pooled: int) -> list[_Batch]:
        size = max(_BATCH_NUMBERS // math.prod(self.simulator.shape), 1)
        if not is_vectorized(self.simulator.function):
            size = min(size, len(points) // _PLAIN_BATCHES + 1)
        size = max(size // n_pooled, 1) * n_pooled
        parameters = self.prior.parameters(points)
        entropy = self._rng.integers(2**32, size=4, dtype=np.uint32)
        return [
            _Batch(
                start,
                {name: values[start : start + size] for name, values in parameters.items()},
                np.random.SeedSequence(entropy, spawn_key=(start,)),
                n_pooled,
            )
            for start in range(0, len(points), size)
        ]

    def _outcomes(self, batches: list[_Batch], statistic: Statistic) -> Iterator[_Outcome]:
        work = functools.partial(_run_batches, self.simulator, statistic)
        if batches and self.n_spent == 0:
            # Here, not in a worker, so that mistakes show at once and the simulator is timed.
            yield _run_first_batch(self.simulator, statistic, batches.pop(0))
        n_workers = effective_n_jobs(self._n_jobs)
        seconds = sum(map(_size, batches)) * self._seconds / max(self.n_spent, 1)
        if n_workers == 1 or seconds < PARALLEL_SECONDS:
            yield from (work([batch]) for batch in batches)
            return
        # Whole rounds of tasks that are long enough to pay for sending them.
        n_tasks = n_workers * math.ceil(seconds / n_workers / PARALLEL_SECONDS)
        edges = np.unique(np.linspace(0, len(batches), min(n_tasks, len(batches)) + 1).astype(int))
        yield from Parallel(self._n_jobs, return_as="generator", batch_size=1)(
            delayed(work)(batches[edges[i] : edges[i + 1]]) for i in range(len(edges) - 1)
        )


@dataclass(frozen=True)
class Pilot:
    """Simulations at draws from the prior, or from ``draw``. They count against the budget."""

    simulation: Simulation
    rng: np.random.Generator
    draw: Draw | None = None

    @property
    def names(self) -> list[str]:
        """The names of the free parameters."""
        return self.simulation.prior.names

    @property
    def covariates(self) -> np.ndarray | None:
        """The X of a regression."""
        return self.simulation.simulator.covariates

    def __call__(self, size: int) -> list[np.ndarray]:
        """Up to ``size`` data sets, for at most a tenth of the budget that is left."""
        return self.simulation.datasets(self._points(size))

    def pairs(self, size: int, statistic: Statistic, width: int) -> tuple[np.ndarray, np.ndarray]:
        """Likewise, parameter values ``(n, len(names))`` and their statistics ``(n, width)``."""
        points = self._points(size)
        statistics = self.simulation.run(points, statistic, (width,))
        kept = ~np.isnan(statistics[:, 0])
        return self.simulation.prior.values(points)[kept], statistics[kept]

    def _points(self, size: int) -> np.ndarray:
        size = max(min(size, self.simulation.remaining // 10), 1)
        return self.simulation.prior.draw_inside(size, self.rng, self.draw)[0]


def progress_bar(total: int, verbose: bool | str, unit: str) -> tqdm:
    """A bar with the time left; under ``verbose="auto"`` it appears only if the work lasts."""
    delay = _PROGRESS_DELAY if verbose == "auto" else 0
    return tqdm(total=total, unit=unit, unit_scale=total > 9999, delay=delay, disable=not verbose)


@functools.cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def single_thread() -> Any:
    """A context in which BLAS uses one thread."""
    return _thread_pools().limit(limits=1, user_api="blas")


def _size(batch: _Batch) -> int:
    return len(next(iter(batch.parameters.values())))


def _generator(batch: _Batch) -> np.random.Generator:
    return np.random.Generator(np.random.SFC64(batch.seed))


@np.errstate(all="ignore")  # Overflow in a corner of the prior is counted, as a failure.
def _evaluate(
    simulator: Simulator, statistic: Statistic, batch: _Batch, rng: np.random.Generator
) -> tuple[list[Stack], int]:
    """The finite statistics of a batch, and the number of its simulations that failed."""
    keep = _keep_observed if simulator.allow_missing else _keep_finite

    def usable(stacks: list[Stack]) -> list[Stack]:
        return [(rows, data) for rows, data in itertools.starmap(keep, stacks) if data.size]

    stacks = usable(simulator(batch.parameters, rng))
    for step in simulator.steps:
        stacks = usable([stack for rows, data in stacks for stack in step(rows, data)])
    n_failed = _size(batch) - _count(stacks)
    if batch.n_pooled > 1:
        stacks = _pool(stacks, batch)
    check = keep if statistic is _whole else _keep_finite
    results = [check(rows + batch.start, statistic(data)) for rows, data in stacks]
    return results, n_failed + _count(stacks) - _count(results)


def _count(stacks: list[Stack]) -> int:
    return sum(len(rows) for rows, _ in stacks)


def _pool(stacks: list[Stack], batch: _Batch) -> list[Stack]:
    """Join the data sets of each point, under the first of its rows."""
    if len(stacks) == 1 and _count(stacks) == _size(batch):
        rows, data = stacks[0]
        return [
            (
                rows[:: batch.n_pooled],
                data.reshape(-1, batch.n_pooled * data.shape[1], *data.shape[2:]),
            )
        ]
    groups: dict[int, list[np.ndarray]] = {}
    for rows, data in stacks:
        for row, dataset in zip(rows - rows % batch.n_pooled, data, strict=True):
            groups.setdefault(row, []).append(dataset)
    return [(np.array([row]), np.concatenate(group)[None]) for row, group in groups.items()]


def _keep_finite(rows: np.ndarray, values: np.ndarray) -> Stack:
    finite = np.isfinite(values)
    if finite.all():
        return rows, values
    keep = finite.reshape(len(rows), -1).all(axis=1)
    return rows[keep], values[keep]


def _keep_observed(rows: np.ndarray, data: np.ndarray) -> Stack:
    keep = np.isfinite(data).reshape(len(rows), -1).any(axis=1)
    return (rows, data) if keep.all() else (rows[keep], data[keep])


def _whole(data: np.ndarray) -> np.ndarray:
    """The data sets as their own statistic: a copy, since the simulator may reuse its buffer."""
    return data.copy()


def _run_batches(simulator: Simulator, statistic: Statistic, batches: list[_Batch]) -> _Outcome:
    started = time.perf_counter()
    results = [_evaluate(simulator, statistic, batch, _generator(batch)) for batch in batches]
    stacks, n_failed = [s for found, _ in results for s in found], sum(n for _, n in results)
    return _Outcome(stacks, sum(map(_size, batches)), n_failed, time.perf_counter() - started)


def _run_first_batch(simulator: Simulator, statistic: Statistic, batch: _Batch) -> _Outcome:
    """Run a batch, and warn if its randomness did not come from the generator passed."""
    rng, global_state = _generator(batch), _global_state()
    started = time.perf_counter()
    stacks, n_failed = _evaluate(simulator, statistic, batch, rng)
    seconds = time.perf_counter() - started
    unused = rng.random() == _generator(batch).random() and not batch.seed.n_children_spawned
    if _global_state() != global_state:
        warnings.warn(
            "The simulator uses NumPy's global generator, so random_state does not make the fit "
            "reproducible, and if it sets the seed the posterior is wrong. Draw from its rng "
            "argument: rng.normal(...), or .rvs(..., random_state=rng) in SciPy.",
            SimulatorWarning,
            stacklevel=2,
        )
    elif unused and stacks:
        warnings.warn(
            "The simulator did not draw from its rng argument. If it seeds itself with a "
            "constant, every data set shares the same noise and the posterior is wrong; if with "
            "fresh entropy, the fit is not reproducible. Draw from rng, or seed from it.",
            SimulatorWarning,
            stacklevel=2,
        )
    return _Outcome(stacks, _size(batch), n_failed, seconds)


def _global_state() -> tuple[bytes, int]:
    state: Any = np.random.get_state()  # noqa: NPY002
    return state[1].tobytes(), state[2]
