"""All the simulations of one fit, within its budget."""

import functools
import itertools
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, Self

import numpy as np

from skabc.problem import Problem
from skabc.problem.prior import Draw
from skabc.problem.stacks import Stack
from skabc.samplers.base import Round, Source
from skabc.samplers.mixture import Mixture, fit_mixture
from skabc.samplers.proposal import fewest_draws
from skabc.simulation.checkpoint import Checkpoint, Plan
from skabc.simulation.identity import exact_sum
from skabc.simulation.pilot import Pilot
from skabc.simulation.process import batch_conditions
from skabc.simulation.progress import progress_bar
from skabc.simulation.request import Pace, Request, Schedule, batch_size
from skabc.simulation.seeds import Watch
from skabc.simulation.simulator import Simulator
from skabc.simulation.tasks import Outcome, Statistic, Work, by_row, whole
from skabc.simulation.workers import Workers
from skabc.utils.validation import check_option

# Simulations that may all fail before the simulator counts as broken.
_MAX_FAILURES = 1000
# Simulations that `successes` may try for each data set that is wanted.
_TRIES = 200
# Failures that are listed: all those of a default fit by ABC.
_MAX_LISTED = 500_000


class Simulation:
    """All the simulations of one fit. Use it as a context manager.

    The results are the same for any number of workers, and with or without a checkpoint. Inside
    the context BLAS has one thread: the matrices are small, and a thread count can change rounding.

    `rounds`, `near` and `collect` return the points as well, since a checkpoint or a table gives
    those that it holds. `run` and `datasets` simulate at exactly the points given.

    Attributes
    ----------
    n_spent, n_failed : int
        Data sets simulated so far, and how many of them were empty or not finite.
    reserve : callable
        The part of a budget that is held back for a later step.
    plan : Plan
        The budget and tolerance by which stages before the last must size themselves.
    """

    def __init__(
        self,
        problem: Problem,
        rng: np.random.Generator,
        budget: int,
        n_jobs: int | None = None,
        verbose: bool | str = False,
        checkpoint: Checkpoint | None = None,
    ) -> None:
        check_option(verbose, "verbose", ("auto", True, False))
        self.problem, self.prior, self.budget = problem, problem.prior, budget
        self.plan = checkpoint.plan if checkpoint else Plan(budget)
        self.n_spent = self.n_failed = self.checksum = 0
        self.reserve: Callable[[int], int] = lambda budget: 0
        self._failed = [np.empty((0, self.prior.dim))]
        self._rng, self._verbose, self._checkpoint = rng, verbose, checkpoint
        self._workers, self._watch = Workers(n_jobs), Watch(strict=checkpoint is not None)
        self._pace, self._context = Pace(), ExitStack()
        self._entropy, self._numbers = int(rng.integers(2**63)), itertools.count()
        self.expect(budget)

    def __enter__(self) -> Self:
        self._context.enter_context(batch_conditions())
        return self

    def __exit__(self, *exception: Any) -> None:
        self._context.close()

    def expect(self, total: int, unit: str = " simulations") -> None:
        """Set the length of the progress bar before it starts: 0 if it is not known."""
        self._expected = total, unit

    def report(self, count: int) -> None:
        """Advance the progress bar."""
        self.progress.update(count)

    @functools.cached_property
    def progress(self) -> Any:
        """The progress bar."""
        total, unit = self._expected
        return self._context.enter_context(progress_bar(total, self._verbose, unit))

    @functools.cached_property
    def simulator(self) -> Simulator:
        return Simulator(self.problem)

    def switch(self, problem: Problem) -> Problem:
        """Go on with the same model under other steps."""
        self.problem, self.simulator = problem, Simulator(problem)
        return problem

    @property
    def remaining(self) -> int:
        """Simulations left in the budget."""
        return self.budget - self.reserve(self.budget) - self.n_spent

    @property
    def planned(self) -> int:
        """Simulations left in the budget of the `plan`."""
        return max(self.plan.budget - self.reserve(self.plan.budget) - self.n_spent, 0)

    @property
    def failed(self) -> np.ndarray:
        """The points whose simulations failed, sorted, so that the workers' order does not show."""
        points = np.concatenate(self._failed)
        return points[np.lexsort(points.T[::-1])]

    @property
    def pilot(self) -> Pilot:
        """Simulations from the prior predictive, for a distance or summary that needs some."""
        return Pilot(self, self._rng)

    @functools.cached_property
    def start(self) -> Mixture | None:
        """A first proposal from stored draws that cannot be weighed, if there are enough."""
        rng, fewest = np.random.default_rng(self._entropy), fewest_draws(self.prior)
        sets = self._checkpoint.guiding_points() if self._checkpoint else []
        # All stages of the old fit keep a share, since its last may have lost a region.
        sets = [distinct for points in sets if len(distinct := np.unique(points, axis=0)) >= fewest]
        return (
            Mixture.average([fit_mixture(points, None, rng) for points in sets]) if sets else None
        )

    def rounds(
        self, statistic: Statistic, shape: tuple[int, ...] = (), n_pooled: int = 1
    ) -> Source:
        """What an importance sampler draws from. See `run` for the arguments."""

        def draw(proposal: Mixture | None, size: int) -> Round:
            def order(rng: np.random.Generator) -> Request:
                points, n_drawn = self.prior.draw_inside(
                    size, rng, proposal.draw if proposal else None
                )
                # As a checkpoint would return it, so that resuming changes no digit.
                law = proposal and Mixture.from_roots(
                    proposal.masses, proposal.means, proposal.roots
                )
                return Request(points, n_pooled, n_pooled, law, n_drawn)

            request, stacks = self._request(f"round of {n_pooled}", order, statistic)
            outputs = _fill(request, stacks, shape).reshape(len(request.points), -1)
            return Round(request.points, outputs, request.proposal, request.n_drawn)

        return draw

    def near(
        self,
        points: np.ndarray,
        statistic: Statistic,
        shape: tuple[int, ...] = (),
        n_pooled: int = 1,
        purpose: str = "design",
    ) -> tuple[np.ndarray, np.ndarray]:
        """No more points than these and like them, and what `run` gives at them."""
        wanted = Request(points, n_pooled, n_pooled)
        key = f"{purpose} of {n_pooled}"
        request, stacks = self._request(key, lambda _: wanted, statistic, most=wanted.size)
        return request.points, _fill(request, stacks, shape)

    def collect(
        self, points: np.ndarray, purpose: str = "data"
    ) -> tuple[np.ndarray, list[np.ndarray | None]]:
        """Points like these, and a data set for each: None where it failed."""
        request, stacks = self._request(f"{purpose} of 1", lambda _: Request(points), whole)
        return request.points, list(map(by_row(stacks).get, range(request.size)))

    def run(
        self,
        points: np.ndarray,
        statistic: Statistic,
        shape: tuple[int, ...] = (),
        n_pooled: int = 1,
    ) -> np.ndarray:
        """Simulate at each point, and return ``(n, *shape)`` statistics: NaN where it failed.

        Each is of ``n_pooled`` data sets joined end to end, less those that failed. Unlike a
        larger ``size``, that is valid for any simulator.
        """
        return _fill(*self._exactly(Request(points, n_pooled, n_pooled), statistic), shape)

    def run_common(self, points: np.ndarray, statistic: Statistic, width: int) -> np.ndarray:
        """Statistics ``(r, n, width)`` at points ``(r, n, d)``, with common random numbers.

        The r simulations of each column start from one state of the generator.
        """
        wanted = Request(np.concatenate(points), period=points.shape[1])
        return _fill(*self._exactly(wanted, statistic), (width,)).reshape(len(points), -1, width)

    def datasets(self, points: np.ndarray) -> list[np.ndarray]:
        """Simulate at each point, and return the data sets that did not fail, in order."""
        return list(by_row(self._exactly(Request(points), whole)[1]).values())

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
        request, stacks = self._exactly(Request(points, shape[0]), statistic)
        if self._checkpoint and (reduction := self._checkpoint.reduction()):
            self._spend(request.size)
            self.n_failed += reduction[0]
            return reduction[1]
        n_before, rng = self.n_failed, np.random.default_rng([*request.seed, 2])
        result = reduce(_fill(request, stacks, shape[1:]).reshape(-1, *shape), rng)
        if self._checkpoint:
            self._checkpoint.reduce(self.n_failed - n_before, result)
        return result

    def _exactly(self, wanted: Request, statistic: Statistic) -> tuple[Request, Iterator[Stack]]:
        # The key spares a search among the many requests of a Markov chain.
        key = f"{wanted.size} of {wanted.n_pooled} at {wanted.points[:1].sum():.4g}"
        return self._request(key, lambda _: wanted, statistic, wanted.points)

    def _request(
        self,
        key: str,
        order: Callable[[np.random.Generator], Request],
        statistic: Statistic,
        points: np.ndarray | None = None,
        most: float = np.inf,
    ) -> tuple[Request, Iterator[Stack]]:
        """A stored request of this kind or else a new one, and its results as they come."""
        checkpoint = self._checkpoint
        work = Work(self.simulator, statistic, audited=checkpoint is not None)
        limit = int(min(most, self.remaining))
        if checkpoint and (stored := checkpoint.recall(key, work, limit, points)):
            return stored, self._stacks(stored, work)
        # Each request has a generator of its own, so that a stored one leaves the others alone.
        seed = self._entropy, checkpoint.number if checkpoint else next(self._numbers)
        request = order(np.random.default_rng([*seed, 1]))
        if request.size > self.remaining:
            raise ValueError(
                f"n_simulations={self.budget} is too small: the fit needs at least "
                f"{self.n_spent + request.size} for this step. Raise it."
            )
        rows = batch_size(self.simulator, request.size, request.n_pooled, request.period)
        request = replace(request, seed=seed, batch_size=rows)
        if checkpoint:
            checkpoint.begin(key, request, work, self.n_spent)
        return request, self._stacks(request, work)

    def _stacks(self, request: Request, work: Work) -> Iterator[Stack]:
        schedule = Schedule(request, self.simulator, self.prior)
        stored = self._checkpoint.outcomes() if self._checkpoint else []
        schedule.skip(stored)
        for outcome in itertools.chain(stored, map(self._record, self._outcomes(schedule, work))):
            self._spend(outcome.stop - outcome.start)
            if (finished := schedule.assemble(outcome, work.finish)) is None:
                continue
            if outcome.partial and outcome.seconds:  # Otherwise it is stored already.
                self._record(finished)
            if finished.n_failed and self.n_failed < _MAX_LISTED:
                self._failed.append(_failed_points(request, finished))
            self.n_failed += finished.n_failed
            self.checksum += sum(exact_sum(values) for _, values in finished.stacks)
            yield from finished.stacks
        if self.n_failed == self.n_spent >= min(_MAX_FAILURES, self.budget):
            hint = " on_error='raise' would show an exception."
            raise ValueError(
                f"All {self.n_spent:,} simulations failed: each was empty, or gave NaN or "
                "infinity in the data set or in its distance. Check the simulator at a draw from "
                "the prior, and narrow the prior to where it works."
                + (hint if self.problem.on_error == "reject" else "")
            )

    def _spend(self, size: int) -> None:
        self.n_spent += size
        self.report(size)

    def _record(self, outcome: Outcome) -> Outcome:
        self._pace.update(outcome)
        if self._checkpoint:
            self._checkpoint.add(outcome)
        return outcome

    def _outcomes(self, schedule: Schedule, work: Work) -> Iterator[Outcome]:
        """Do what is left of a request."""
        # The first calls are made here, so that mistakes show at once and the simulator is timed.
        while self._watch.active and schedule.n_left:
            outcome = work(schedule.take(1, divisible=True), self._watch)
            self._watch.check(any(np.isfinite(x).any() for _, x in outcome.stacks))
            if outcome.partial:  # A slow statistic must not be left to this process.
                self._pace.update(work.finish([outcome], 1))
            yield outcome
        pace, workers = self._pace, self._workers
        while n_left := schedule.n_left:
            if workers.worthwhile(pace.each * n_left, pace.spent, pace.each * self.remaining):
                yield from workers.map(work, schedule.tasks(pace, workers.count))
            else:
                yield work(schedule.next_task(pace, 1))


def _failed_points(request: Request, outcome: Outcome) -> np.ndarray:
    """A point for each simulation that gave nothing; of pooled ones, if all of them did."""
    rows = np.arange(outcome.start, outcome.stop)
    found = np.concatenate([rows[:0], *(kept for kept, _ in outcome.stacks)])
    return request.points[rows[~np.isin(rows - rows % request.n_pooled, found)] // request.n_each]


def _fill(request: Request, stacks: Iterator[Stack], shape: tuple[int, ...]) -> np.ndarray:
    result = np.full((request.size // request.n_pooled, *shape), np.nan)
    for rows, values in stacks:
        result[rows // request.n_pooled] = values
    return result


def successes(
    problem: Problem,
    size: int,
    rng: np.random.Generator,
    n_jobs: int | None = None,
    verbose: bool | str = False,
    draw: Draw | None = None,
) -> tuple[np.ndarray, list[np.ndarray], int]:
    """Points from ``draw`` or the prior, a data set for each, and how many others failed."""
    found: list[tuple[np.ndarray, np.ndarray]] = []
    with Simulation(problem, rng, _TRIES * size, n_jobs, verbose) as simulation:
        simulation.expect(size)
        while 0 < (missing := size - len(found)) <= simulation.remaining:
            points = draw(missing, rng) if draw else problem.prior.draw_inside(missing, rng)[0]
            pairs = zip(*simulation.collect(points), strict=True)
            found += [(point, data) for point, data in pairs if data is not None]
    if missing:
        raise ValueError(
            f"{simulation.n_failed:,} of {simulation.n_spent:,} simulations from the "
            f"{'fitted model' if draw else 'prior'} failed, too many to replace. Make the "
            "simulator return finite values there, or narrow the prior to where it does."
        )
    return np.array([point for point, _ in found]), [data for _, data in found], simulation.n_failed
