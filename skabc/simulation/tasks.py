"""The work on a range of simulations: simulate, drop failures, transform, pool and measure."""

import itertools
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from skabc.problem.stacks import Stack, stack_by_length
from skabc.simulation.identity import check_sums
from skabc.simulation.seeds import Watch, generator
from skabc.simulation.simulator import Parameters, Simulator

# Maps data sets (batch, m) or (batch, m, k) to an array with one row each.
Statistic = Callable[[np.ndarray], np.ndarray]

# The rows of a task that a checkpoint can test again, and those whose data sets it keeps.
_N_SUMMED, _N_WITNESSES = 64, 2


class Task(NamedTuple):
    """Rows ``start:stop`` of a request: whole batches or, if ``partial``, part of one."""

    start: int
    stop: int
    parameters: Parameters
    seeds: np.ndarray  # a row for each call of the simulator
    batch_size: int
    n_pooled: int
    partial: bool


class Outcome(NamedTuple):
    """The statistics of a task's data sets that did not fail; if ``partial``, all its data sets.

    A statistic's rounding can depend on the size of its batch, so it waits for a whole one.
    """

    start: int
    stop: int
    partial: bool
    n_failed: int
    stacks: list[Stack]
    sums: np.ndarray = np.empty(0)  # the `check_sums` of its first rows, for a checkpoint
    witness: Sequence[Stack] = ()  # its first data sets as they were simulated, likewise
    seconds: float = 0.0
    simulator_seconds: float = 0.0


def whole(data: np.ndarray) -> np.ndarray:
    """The data sets as their own statistic: a copy, since the simulator may reuse its buffer."""
    return data.copy()


@dataclass(frozen=True)
class Work:
    """What turns a `Task` into its `Outcome`."""

    simulator: Simulator
    statistic: Statistic
    audited: bool = False  # whether outcomes have sums and a witness

    @np.errstate(all="ignore")  # Overflow in a corner of the prior is counted, as a failure.
    def __call__(self, task: Task, watch: Watch | None = None) -> Outcome:
        started, simulating = time.perf_counter(), 0.0
        rngs, results, n_failed = map(watch.generator if watch else generator, task.seeds), [], 0
        audit: dict[str, Any] = {}
        for first in range(0, task.stop - task.start, task.batch_size):
            rows = np.arange(
                task.start + first, min(task.start + first + task.batch_size, task.stop)
            )
            parameters = {k: v[first : first + len(rows)] for k, v in task.parameters.items()}
            before = time.perf_counter()
            stacks = self.simulator(rows, parameters, rngs)
            simulating += time.perf_counter() - before
            if watch:
                watch.returned()
            audit = audit or self._audit(stacks, task.start)
            if not task.partial:
                stacks, failures = self._measure(stacks, len(rows), task.n_pooled)
                n_failed += failures
            results += stacks
        seconds = time.perf_counter() - started
        outcome = Outcome(task.start, task.stop, task.partial, n_failed, _join(results), **audit)
        return outcome._replace(seconds=seconds, simulator_seconds=simulating)

    @np.errstate(all="ignore")
    def finish(self, parts: list[Outcome], n_pooled: int) -> Outcome:
        """The outcome of a batch, from the partial ones that make it up."""
        started = time.perf_counter()
        datasets = by_row([stack for part in parts for stack in part.stacks])
        stacks = stack_by_length(datasets, datasets.values())
        start, audit = min(datasets), self._audit(stacks, min(datasets))
        stacks, n_failed = self._measure(stacks, len(datasets), n_pooled)
        outcome = Outcome(start, max(datasets) + 1, False, n_failed, _join(stacks), **audit)
        return outcome._replace(seconds=time.perf_counter() - started)

    def of_data(self, stacks: Sequence[Stack]) -> Outcome:
        """The outcome of data sets that are at hand."""
        return self.finish([Outcome(0, 0, True, 0, list(stacks))], 1)

    def _audit(self, stacks: list[Stack], start: int) -> dict[str, Any]:
        if not self.audited:
            return {}

        def first(count: int) -> list[Stack]:
            return [(r[r < start + count], x[r < start + count]) for r, x in stacks]

        sums = by_row([(rows, check_sums(data)) for rows, data in first(_N_SUMMED)])
        return {"sums": np.array(list(sums.values())), "witness": first(_N_WITNESSES)}

    def _measure(self, stacks: list[Stack], size: int, n_pooled: int) -> tuple[list[Stack], int]:
        """The finite statistics of a batch, and the number of its simulations that failed."""
        keep = _keep_observed if self.simulator.allow_missing else _keep_finite

        stacks = _usable(stacks, keep)
        for step in self.simulator.steps:
            stacks = _usable([stack for rows, data in stacks for stack in step(rows, data)], keep)
        n_failed = size - _count(stacks)
        if n_pooled > 1:
            stacks = _pool(stacks, n_pooled, complete=not n_failed)
        check = keep if self.statistic is whole else _keep_finite
        results = [check(rows, self.statistic(data)) for rows, data in stacks]
        return results, n_failed + _count(stacks) - _count(results)


def by_row(stacks: Iterable[Stack]) -> dict[int, np.ndarray]:
    """The entries of stacks, in the order of their rows."""
    found = {
        row: x for rows, values in stacks for row, x in zip(rows.tolist(), values, strict=True)
    }
    return dict(sorted(found.items()))


def _usable(stacks: list[Stack], keep: Callable[..., Stack]) -> list[Stack]:
    return [(rows, data) for rows, data in itertools.starmap(keep, stacks) if data.size]


def _count(stacks: list[Stack]) -> int:
    return sum([len(rows) for rows, _ in stacks])


def _join(stacks: list[Stack]) -> list[Stack]:
    """One stack for each shape."""
    if len(stacks) == 1:
        return stacks
    groups: dict[tuple[int, ...], list[Stack]] = {}
    for stack in stacks:
        groups.setdefault(stack[1].shape[1:], []).append(stack)
    return [
        (np.concatenate([rows for rows, _ in group]), np.concatenate([x for _, x in group]))
        for group in groups.values()
    ]


def _pool(stacks: list[Stack], n_pooled: int, complete: bool) -> list[Stack]:
    """Join the data sets of each point, under the first of its rows."""
    if complete and len(stacks) == 1:
        rows, data = stacks[0]
        return [(rows[::n_pooled], data.reshape(-1, n_pooled * data.shape[1], *data.shape[2:]))]
    groups: dict[int, list[np.ndarray]] = {}
    for row, dataset in by_row(stacks).items():
        groups.setdefault(row - row % n_pooled, []).append(dataset)
    return stack_by_length(groups, map(np.concatenate, groups.values()))


def _keep_finite(rows: np.ndarray, values: np.ndarray) -> Stack:
    finite = np.isfinite(values)
    if np.count_nonzero(finite) == finite.size:
        return rows, values
    keep = finite.reshape(len(rows), -1).all(axis=1)
    return rows[keep], values[keep]


def _keep_observed(rows: np.ndarray, data: np.ndarray) -> Stack:
    keep = np.isfinite(data).reshape(len(rows), -1).any(axis=1)
    return (rows, data) if keep.all() else (rows[keep], data[keep])
