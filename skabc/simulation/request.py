"""A request for simulations, and its cutting into fixed batches and into timed tasks."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from skabc.problem import Prior
from skabc.samplers.mixture import Mixture
from skabc.simulation.seeds import draw_seeds
from skabc.simulation.simulator import Simulator
from skabc.simulation.tasks import Outcome, Task
from skabc.simulation.workers import TASK_SECONDS

# Numbers in a batch: its few temporary arrays should fit a core's cache.
_BATCH_NUMBERS = 32_768
# A request has a multiple of this many batches, to share out evenly.
_SHARES = 8
# The fewest data sets worth a call of a vectorised simulator, and of a statistic.
_LEAST_VECTORIZED, _LEAST_PLAIN = 32, 4
# Numbers in the outcome of a task, beyond which it is cut short.
_TASK_NUMBERS = 64 * _BATCH_NUMBERS


@dataclass
class Pace:
    """Seconds for one simulation in the latest task, and for all tasks so far."""

    simulator: float = 0.0
    statistic: float = 0.0
    spent: float = 0.0

    @property
    def each(self) -> float:
        return self.simulator + self.statistic

    def update(self, outcome: Outcome) -> None:
        size = outcome.stop - outcome.start
        self.spent += outcome.seconds
        if outcome.simulator_seconds:
            self.simulator = outcome.simulator_seconds / size
        if not outcome.partial:
            self.statistic = (outcome.seconds - outcome.simulator_seconds) / size


@dataclass(frozen=True)
class Request:
    """``n_each`` simulations at each of some points: all that it takes to repeat or weigh them."""

    points: np.ndarray  # (n, d)
    n_each: int = 1
    n_pooled: int = 1  # data sets that are joined end to end
    proposal: Mixture | None = None  # of an importance sampler; None is the prior
    n_drawn: int = 0  # from that proposal, counting those outside the support; 0 if there is none
    seed: Sequence[int] = ()
    batch_size: int = 1
    period: int = 0  # rows after which the random numbers repeat; 0 if they never do

    @property
    def size(self) -> int:
        return len(self.points) * self.n_each


def batch_size(simulator: Simulator, size: int, n_pooled: int, period: int = 0) -> int:
    """The rows in each batch of a request."""
    if period and simulator.vectorized:  # A row's random numbers depend on its place in a batch.
        longest = batch_size(simulator, period, 1)
        return next(rows for rows in range(longest, 0, -1) if period % rows == 0)
    # Columns are compared one direction at a time, so they count for less than rows.
    most = max(int(_BATCH_NUMBERS / math.sqrt(math.prod(simulator.shape) * simulator.shape[0])), 1)
    even = math.ceil(size / _SHARES / max(math.ceil(size / _SHARES / most), 1))
    rows = min(max(even, _LEAST_VECTORIZED if simulator.vectorized else _LEAST_PLAIN), most)
    return math.ceil(rows / n_pooled) * n_pooled


class Schedule:
    """The tasks of a request.

    Batches and seeds depend on the request alone. Tasks depend on time and on the number of
    workers, but the results do not depend on the tasks.
    """

    def __init__(self, request: Request, simulator: Simulator, prior: Prior) -> None:
        self.parameters = prior.parameters(request.points.repeat(request.n_each, 0))
        self.size, self.n_pooled = request.size, request.n_pooled
        self.batch_size = request.batch_size
        # Rows for each call of the simulator.
        self.call_size = self.batch_size if simulator.vectorized else 1
        self._longest = _TASK_NUMBERS // math.prod(simulator.shape)
        self._seeds = draw_seeds(math.ceil(self.size / self.call_size), request.seed)
        if request.period:
            self._seeds = np.resize(
                self._seeds[: request.period // self.call_size], self._seeds.shape
            )
        self._parts: dict[int, list[Outcome]] = {}
        self._gaps = [(0, self.size)] if self.size else []

    def task(self, start: int, stop: int, partial: bool) -> Task:
        """The task for these rows."""
        parameters = {name: values[start:stop] for name, values in self.parameters.items()}
        seeds = self._seeds[start // self.call_size : math.ceil(stop / self.call_size)]
        return Task(start, stop, parameters, seeds, self.batch_size, self.n_pooled, partial)

    def skip(self, done: list[Outcome]) -> None:
        """Leave out the rows of outcomes, in order, from the tasks."""
        starts, stops = [0, *(o.stop for o in done)], [*(o.start for o in done), self.size]
        self._gaps = [gap for gap in zip(starts, stops, strict=True) if gap[0] < gap[1]]

    @property
    def n_left(self) -> int:
        """Rows that are in no task yet."""
        return sum(stop - start for start, stop in self._gaps)

    def take(self, size: float, divisible: bool) -> Task:
        """The next task, of about ``size`` rows; less than a batch only if ``divisible``."""
        start, end = self._gaps[0]
        batch_start, batch_end = self._batch(start)
        size = max(int(min(size, self._longest)), 1)
        if start > batch_start or end < batch_end or (divisible and self.call_size == 1):
            stop = min(start + size, batch_end, end)
        else:
            stop = min(start + max(round(size / self.batch_size), 1) * self.batch_size, end)
            stop = stop if stop == self.size else self._batch(stop)[0]
        self._gaps[:1] = [(stop, end)] if stop < end else []
        return self.task(start, stop, partial=start > batch_start or stop < batch_end)

    def next_task(self, pace: Pace, n_workers: int) -> Task:
        """The next task, of a size that suits the pace."""
        size = TASK_SECONDS / (pace.each + 1e-9)
        if n_workers > 1:  # Shorter toward the end, so that the workers finish together.
            size = min(size, max(self.n_left / (2 * n_workers), size / 4))
        return self.take(size, divisible=size < self.batch_size and pace.simulator > pace.statistic)

    def tasks(self, pace: Pace, n_workers: int) -> Iterator[Task]:
        """The remaining tasks, each cut when it is asked for, at the pace as it then is."""
        while self._gaps:
            yield self.next_task(pace, n_workers)

    def assemble(
        self, outcome: Outcome, finish: Callable[[list[Outcome], int], Outcome]
    ) -> Outcome | None:
        """The outcome itself or, for a partial one, that of the batch that it completes."""
        if not outcome.partial:
            return outcome
        start, stop = self._batch(outcome.start)
        parts = self._parts.setdefault(start, [])
        parts.append(outcome)
        if sum(part.stop - part.start for part in parts) < stop - start:
            return None
        return finish(self._parts.pop(start), self.n_pooled)

    def _batch(self, row: int) -> tuple[int, int]:
        start = row - row % self.batch_size
        return start, min(start + self.batch_size, self.size)
