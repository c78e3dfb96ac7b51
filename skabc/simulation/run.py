"""All the simulations of one fit, within its budget."""

import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.stats import iqr

from skabc.prior import Draw, Prior
from skabc.simulation.checkpoint import Checkpoint
from skabc.simulation.process import batch_conditions
from skabc.simulation.progress import progress_bar
from skabc.simulation.request import Pace, Request
from skabc.simulation.seeds import Watch
from skabc.simulation.tasks import Outcome, Statistic, Work, by_row, whole
from skabc.simulation.workers import Workers
from skabc.simulator import Simulator, Stack
from skabc.validation import check_signature

# Simulations that may all fail before the simulator counts as broken.
_MAX_FAILURES = 1000
# At each end of a checkpoint, stored simulations are repeated up to this number, or these seconds.
_N_REPEATED, _REPEATING_SECONDS = 64, 1.0
# They must agree to these shares of their spread and of their size, as single precision does.
_OF_SPREAD, _OF_SIZE = 1e-3, 1e-6


class Simulation:
    """All the simulations of one fit. Use it as a context manager.

    The results are the same for any number of workers, and with or without a checkpoint. Inside
    the context BLAS has one thread: the matrices are small, and a thread count can change rounding.

    Attributes
    ----------
    n_spent, n_failed : int
        Data sets simulated so far, and how many of them were empty or not finite.
    budget : int
        While a checkpoint is replayed this is the budget of that time, so it may rise.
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
        checkpoint: Checkpoint | None = None,
    ) -> None:
        keywords = [*prior.distributions, *simulator.given, "size", "rng"]
        check_signature(simulator.function, "simulator", keywords)
        self.simulator, self.prior = simulator, prior
        self.budget = checkpoint.budget if checkpoint else budget
        self.n_spent = self.n_failed = 0
        self._rng, self._verbose, self._checkpoint = rng, verbose, checkpoint
        self._workers, self._watch = Workers(n_jobs), Watch(strict=checkpoint is not None)
        self._pace, self._expected = Pace(), budget

    def expect(self, n_simulations: int) -> None:
        """Set the length of the progress bar, if most of the budget is only a reserve."""
        self._expected = n_simulations

    def __enter__(self) -> Self:
        self._context = ExitStack()
        self._progress = self._context.enter_context(
            progress_bar(self._expected, self._verbose, " simulations")
        )
        self._context.enter_context(batch_conditions())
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
        stacks = self._stacks(*self._begin(points, statistic, n_pooled, n_pooled))
        return _fill((len(points), *shape), stacks, n_pooled)

    def run_replicated(
        self,
        points: np.ndarray,
        statistic: Statistic,
        shape: tuple[int, int],
        reduce: Callable[[np.ndarray, np.random.Generator], np.ndarray],
    ) -> np.ndarray:
        """``reduce`` of ``(n, m, f)`` statistics: m at each point, for a ``shape`` of (m, f).

        A checkpoint keeps only what it returns, so ``reduce`` has a generator of its own.
        """
        rng = np.random.default_rng(self._rng.integers(2**63))
        request, work, stored = self._begin(points, statistic, shape[0], 1)
        if self._checkpoint and (reduction := self._checkpoint.reduction()):
            self._spend(request.size)
            self.n_failed += reduction[0]
            self.budget = self._checkpoint.budget
            return reduction[1]
        n_before = self.n_failed
        replicates = _fill((request.size, shape[1]), self._stacks(request, work, stored), 1)
        result = reduce(replicates.reshape(-1, *shape), rng)
        if self._checkpoint:
            self._checkpoint.reduce(self.n_failed - n_before, result)
        return result

    def datasets(self, points: np.ndarray) -> list[np.ndarray]:
        """Simulate at each point, and return the data sets that did not fail, in order."""
        return list(by_row(list(self._stacks(*self._begin(points, whole, 1, 1)))).values())

    @property
    def pilot(self) -> "Pilot":
        """Simulations from the prior predictive, for a distance or summary that needs some."""
        return Pilot(self, self._rng)

    def _begin(
        self, points: np.ndarray, statistic: Statistic, n_each: int, n_pooled: int
    ) -> tuple[Request, Work, list[Outcome]]:
        """A request for ``n_each`` simulations at each point, and what is stored of it."""
        if (size := len(points) * n_each) > self.remaining:
            raise ValueError(
                f"n_simulations={self.budget} is too small: the fit needs at least "
                f"{self.n_spent + size} for this step. Raise it."
            )
        parameters = self.prior.parameters(points.repeat(n_each, 0) if n_each > 1 else points)
        request = Request(self.simulator, parameters, n_pooled, self._rng)
        work = Work(self.simulator, statistic)
        if not (self._checkpoint and size):
            return request, work, []
        stored = self._checkpoint.begin(self.prior.values(points), size)
        if self._checkpoint.at_an_end and not _reproduces(request, work, stored):
            self._checkpoint.refuse(
                "is from other simulator behaviour: with the same parameters and seed, a "
                "simulation now gives another result. The simulator, summary, distance or "
                "transformer has changed, or draws from something other than rng"
            )
        request.skip(stored)
        return request, work, stored

    def _stacks(self, request: Request, work: Work, stored: list[Outcome]) -> Iterator[Stack]:
        for outcome in itertools.chain(stored, map(self._record, self._outcomes(request, work))):
            self._spend(outcome.stop - outcome.start)
            if (finished := request.assemble(outcome, work.finish)) is None:
                continue
            if outcome.partial and outcome.seconds:  # Otherwise it is stored already.
                self._record(finished)
            self.n_failed += finished.n_failed
            yield from finished.stacks
        if self._checkpoint:
            self.budget = self._checkpoint.budget
        if self.n_failed == self.n_spent >= min(_MAX_FAILURES, self.budget):
            raise ValueError(
                f"All {self.n_spent:,} simulations failed: each was empty, or gave NaN or "
                "infinity in the data set or in its distance. Check the simulator at a draw from "
                "the prior, and narrow the prior to where it works."
            )

    def _spend(self, size: int) -> None:
        self.n_spent += size
        self._progress.update(size)

    def _record(self, outcome: Outcome) -> Outcome:
        self._pace.update(outcome)
        if self._checkpoint:
            self._checkpoint.add(outcome)
        return outcome

    def _outcomes(self, request: Request, work: Work) -> Iterator[Outcome]:
        """Do what is left of a request."""
        # The first calls are made here, so that mistakes show at once and the simulator is timed.
        while self._watch.active and request.n_left:
            outcome = work(request.take(1, divisible=True), self._watch.generator)
            self._watch.check(any(np.isfinite(x).any() for _, x in outcome.stacks))
            if outcome.partial:  # A slow statistic must not be left to this process.
                self._pace.update(work.finish([outcome], 1))
            yield outcome
        pace, workers = self._pace, self._workers
        while n_left := request.n_left:
            if workers.worthwhile(pace.each * n_left, pace.spent, pace.each * self.remaining):
                yield from workers.map(work, request.tasks(pace, workers.count))
            else:
                yield work(request.next_task(pace, 1))


def _fill(shape: tuple[int, ...], stacks: Iterator[Stack], n_pooled: int) -> np.ndarray:
    result = np.full(shape, np.nan)
    for rows, values in stacks:
        result[rows // n_pooled if n_pooled > 1 else rows] = values
    return result


def _reproduces(request: Request, work: Work, stored: list[Outcome]) -> bool:
    """Whether some of the stored simulations come out the same again."""
    deadline, n_repeated = time.perf_counter() + _REPEATING_SECONDS, 0
    for outcome in stored:
        then = by_row(outcome.stacks)
        # For each entry of a statistic, since they need not share a unit.
        spreads = {x.shape[1:]: iqr(np.nan_to_num(x), axis=0) for _, x in outcome.stacks if len(x)}
        step = max(request.call_size, 1 if outcome.partial else request.n_pooled)
        for start in range(outcome.start, outcome.stop, step):
            stop = min(start + step, outcome.stop)
            now = by_row(work(request.task(start, stop, outcome.partial)).stacks)
            if not all(_agree(then.get(row), now.get(row), spreads) for row in range(start, stop)):
                return False
            n_repeated += stop - start
            if n_repeated >= _N_REPEATED or time.perf_counter() > deadline:
                return True
    return True


def _agree(then: np.ndarray | None, now: np.ndarray | None, spreads: dict[Any, Any]) -> bool:
    if then is None or now is None or then.shape != now.shape:
        return then is now
    return np.allclose(now, then, _OF_SIZE, _OF_SPREAD * spreads[then.shape], equal_nan=True)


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
