"""A fit's simulations on disk, as facts: parameters, their proposal, the seed and the outcome.

Where a sampler asks for draws, it is given the next stored ones that have its statistic, whatever
it would have proposed. So the file serves any sampler, and the same one repeats itself exactly.
"""

import contextlib
import json
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from skabc.problem import Prior, Problem
from skabc.samplers.mixture import Mixture
from skabc.simulation.identity import agree, describe, digest, release
from skabc.simulation.process import batch_conditions
from skabc.simulation.request import Request, Schedule
from skabc.simulation.simulator import Simulator
from skabc.simulation.storage import Storage, as_arrays, as_stacks, pack
from skabc.simulation.tasks import Outcome, Work, by_row, whole
from skabc.simulation.workers import Workers

# A later call may change the first three. The others are judged by what they do.
_NOT_COMPARED = {"n_simulations", "tolerance", "n_particles", "simulator", "prior"}
_NOT_COMPARED |= {"on_error", "timeout"}
# Simulations that are repeated to test the simulator, and the fewest calls that they take.
_N_REPEATED, _N_CALLS = 64, 8
# Requests that test the prior, or the statistic of a stage.
_N_TESTED = 32
# Those of a request that are stored by name.
_FIELDS = ("n_pooled", "n_drawn", "seed", "batch_size", "period")


class Plan(NamedTuple):
    """The settings of a fit's first call. Early stages keep to them, so that they stay valid."""

    budget: int
    tolerance: float | None = None


@contextlib.contextmanager
def open_checkpoint(
    estimator: Any, problem: Problem, budget: int, rng: np.random.Generator
) -> Iterator["Checkpoint | None"]:
    """The estimator's checkpoint, if it has one. ``rng`` is set to where the file's fit began."""
    if estimator.checkpoint is None:
        yield None
        return
    if not callable(problem.simulator):
        raise ValueError("A checkpoint keeps new simulations, and a table makes none. Drop it.")
    bits = rng.bit_generator
    # An interrupted fit has advanced a generator, but not changed how it was seeded.
    seed = [getattr(bits.seed_seq, "entropy", ""), *getattr(bits.seed_seq, "spawn_key", ())]
    description = {
        name: value
        for name, value in describe(estimator).items()
        if name.removeprefix("settings (").rstrip(")").split("__")[0] not in _NOT_COMPARED
    } | {
        "data": digest(problem.observed),
        "covariates": digest(problem.covariates),
        "groups": digest(problem.groups),
        "parameters": problem.prior.names,
        "random_state": None
        if estimator.random_state is None
        else f"{type(bits).__name__}({', '.join(map(str, seed))})",
    }
    plan = Plan(budget, getattr(estimator, "tolerance", None))
    with Storage(estimator.checkpoint) as storage:
        checkpoint = Checkpoint(storage, problem.prior, description, plan, rng)
        checkpoint.test(Simulator(problem), Workers(estimator.n_jobs))
        try:
            yield checkpoint
        except KeyboardInterrupt as error:
            error.add_note(f"The simulations are kept in {storage.path}. The same call resumes.")
            raise


class Checkpoint:
    """Gives a fit the stored requests that it can use, and stores its new ones.

    A *stage* is a run of requests with one statistic. Each request keeps two data sets and their
    statistics, by which a stage is recognised.

    Attributes
    ----------
    plan : Plan
    number : int
        That of the request in hand.
    messages : list of str
        What the user must be told.
    """

    def __init__(
        self,
        storage: Storage,
        prior: Prior,
        description: dict[str, Any],
        plan: Plan,
        rng: np.random.Generator,
    ) -> None:
        self._storage, self._prior, self._budget = storage, prior, plan.budget
        self.messages: list[str] = [storage.damage] if storage.damage else []
        self._next = max(storage.requests, default=-1) + 1
        # With this header in force, every stored draw only guides the fit.
        self._header: dict[str, Any] = {
            "description": description,
            "generator": rng.bit_generator.state,
            "plan": plan,
            "release": release(),
            "first": self._next,
        }
        self._header_is_stored = False
        self._unsaved: tuple[Request, Work, dict[str, Any]] | None = None
        if storage.headers:
            stored = storage.headers[-1]
            then, has_facts = stored["description"], "first" in stored
            for name in then if has_facts else ("estimator", "data", "covariates", "parameters"):
                if then[name] != (now := description.get(name, then[name])):
                    storage.refuse(f"is from a fit with other {name}: {then[name]} then, {now} now")
            if has_facts:
                rng.bit_generator.state = stored["generator"]
                self._header, self._header_is_stored = stored, True
        self._index()
        if (spent := max((f["spent"] for f in self._facts.values()), default=0)) > plan.budget:
            storage.refuse(f"needs n_simulations of at least {spent:,}, and it is {plan.budget:,}")
        self._statistic: Any = None
        self._stage, self._confirmed = self._next, False
        self._recognised: dict[int, bool] = {}

    def _index(self) -> None:
        first, (budget, tolerance) = self._header["first"], self._header["plan"]
        self.plan = Plan(min(budget, self._budget), tolerance)
        self._facts: dict[int, Any] = {
            n: facts for n, facts in self._storage.requests.items() if n >= first
        }
        self._unused: dict[str, list[int]] = defaultdict(list)
        for number, facts in self._facts.items():
            self._unused[facts["key"]].append(number)

    def test(self, simulator: Simulator, workers: Workers) -> None:
        """Refuse the file if the prior, or what the simulator does, has changed."""
        for number in _spread(list(self._facts), _N_TESTED):
            _, values, (points, densities, *_) = self._storage.request(number)
            same_law = agree(densities, _densities(self._prior, points), 1)
            if not (same_law and agree(values, self._prior.values(points))):
                self._storage.refuse("is from a fit with another prior")
        if self._repeats(Work(simulator, whole, audited=True), workers):
            return
        if self._header["release"] == release():
            self._storage.refuse(
                "is from other simulator behaviour: with the same parameters and seed, a "
                "simulation now gives another result. The simulator has changed, or draws from "
                "something other than rng"
            )
        self.messages.append(
            f"The checkpoint's simulations were made with {self._header['release']}, and come out "
            "otherwise now. They only guided this fit, and did not count against n_simulations."
        )
        self._header |= {"release": release(), "first": self._next}
        self._header_is_stored = False
        self._index()

    def _repeats(self, work: Work, workers: Workers) -> bool:
        """Whether stored simulations come out the same again, most of them near the posterior."""
        calls, size = [], 1
        for number in self._facts:
            size = self._facts[number]["batch_size"] if work.simulator.vectorized else 1
            for o in self._storage.outcomes(number):
                starts = range(0, len(o.sums), size)
                calls += [(number, o.start + i, o.sums[i : i + size]) for i in starts]
        tasks = []
        for number, start, sums in _spread(calls, max(_N_REPEATED // size, _N_CALLS)):
            schedule = Schedule(self._request(number), work.simulator, self._prior)
            stop = min(start + schedule.call_size, schedule.size)
            tasks.append((schedule.task(start, stop, partial=True), sums))

        def repeats(case: tuple) -> bool:
            then, now = case[1], work(case[0]).sums
            if work.simulator.timeout and then.shape == now.shape:  # Either may have been too slow.
                then, now = then * (now != 0), now * (then != 0)
            return agree(then, now)

        with batch_conditions():
            started = time.perf_counter()
            if not all(map(repeats, tasks[:1])):
                return False
            seconds = (time.perf_counter() - started) * len(tasks)
            shared = workers.worthwhile(seconds, 0, seconds)
            return all(list(workers.map(repeats, tasks[1:])) if shared else map(repeats, tasks[1:]))

    def guiding_points(self) -> list[np.ndarray]:
        """Sets of stored draws that cannot be weighed: of version 1, or not repeatable."""
        numbers = sorted(self._storage.requests.keys() - self._facts.keys())
        sets = [
            self._prior.points(self._storage.request(n)[1]) for n in _spread(numbers, _N_TESTED)
        ]
        return [points[self._prior.contains(points)] for points in sets]

    def recall(self, key: str, work: Work, limit: int, points: Any = None) -> Request | None:
        """Take in hand the next stored request of a kind, with this statistic and any points."""
        if (statistic := (work.statistic, work.simulator)) != self._statistic:
            self._statistic, self._stage, self._recognised = statistic, self._next, {}
        candidates = self._unused[key]
        usable = [n for n in candidates if self._recognises(self._facts[n]["stage"], work)]
        # Later statistics are learned, so only the first can tell that the user's has changed.
        if candidates and not (usable or self._confirmed) and self._header["release"] == release():
            self._storage.refuse(
                "is from other simulator behaviour: the same data set now gives another result. "
                "The summary, distance or transformer has changed"
            )
        self._confirmed |= work.statistic is not whole
        for number in usable:
            request = self._request(number)
            if request.size <= limit and (
                points is None or agree(request.points, points, np.ptp(points, axis=0))
            ):
                candidates.remove(number)
                self.number, self._stage, self._unsaved = number, self._facts[number]["stage"], None
                return request
        self.number = self._next
        return None

    def _recognises(self, stage: int, work: Work) -> bool:
        if stage not in self._recognised:
            numbers = [number for number, facts in self._facts.items() if facts["stage"] == stage]
            self._recognised[stage] = all(
                self._has_statistic(number, work) for number in _spread(numbers, _N_TESTED)
            )
        return self._recognised[stage]

    def _has_statistic(self, number: int, work: Work) -> bool:
        stacks, count = as_stacks(self._storage.request(number)[2][5:]), self._facts[number]["kept"]
        then, now = by_row(stacks[count:]), by_row(work.of_data(stacks[:count]).stacks)
        return then.keys() == now.keys() and all(agree(then[row], now[row]) for row in then)

    def _request(self, number: int) -> Request:
        facts, (size, _, (points, _, *arrays)) = self._facts[number], self._storage.request(number)
        proposal = Mixture.from_roots(*arrays[:3]) if arrays[0].size else None
        fields = {name: facts[name] for name in _FIELDS if name in facts}
        return Request(points, size // len(points), proposal=proposal, **fields)

    def begin(self, key: str, request: Request, work: Work, n_spent: int) -> None:
        """Take in hand a new request, which is stored with its first outcome."""
        facts = {"key": key, "stage": self._stage, "spent": n_spent + request.size}
        facts |= {k: getattr(request, k) for k in _FIELDS}
        facts["data"] = work.statistic is whole and not work.simulator.steps
        self._unsaved, self._next = (request, work, facts), self._next + 1

    def outcomes(self) -> list[Outcome]:
        """What is stored of the request in hand, in order."""
        return [] if self._unsaved else [o for o in self._storage.outcomes(self.number) if o.stop]

    def add(self, outcome: Outcome) -> None:
        """Store an outcome of the request in hand."""
        row = self._unsaved and self._row(*self._unsaved, outcome)
        with self._storage.writing(outcome.seconds):
            if not self._header_is_stored:
                text = json.dumps(self._header, default=lambda value: value.tolist())
                self._storage.insert("header", text)
            if row:
                self._storage.insert("requests", *row)
            self._storage.add_outcome(self.number, outcome)
        self._header_is_stored, self._unsaved = True, None

    def _row(self, request: Request, work: Work, facts: dict[str, Any], first: Outcome) -> tuple:
        points, q = request.points, request.proposal
        arrays = [points, _densities(self._prior, points)]
        arrays += [q.masses, q.means, q.roots] if q else [np.empty(0)] * 3
        arrays += as_arrays([*first.witness, *work.of_data(first.witness).stacks])
        text = json.dumps(facts | {"kept": len(first.witness)})
        values = pack([self._prior.values(points)])
        return self.number, self._budget, request.size, values, text, pack(arrays)

    def reduction(self) -> tuple[int, np.ndarray] | None:
        """The failures and the result that `reduce` stored for the request in hand."""
        return None if self._unsaved else self._storage.reduction(self.number)

    def reduce(self, n_failed: int, result: np.ndarray) -> None:
        """Store all that the fit needs of the request in hand, in place of its outcomes."""
        first = self.outcomes()[0]
        with self._storage.writing(0.0):
            self._storage.insert("reductions", self.number, n_failed, pack([result]))
            self._storage.drop_outcomes(self.number)
            # An outcome of no rows keeps the sums, which test the simulator.
            self._storage.add_outcome(self.number, Outcome(0, 0, False, 0, [], first.sums))


def _spread(items: list[Any], count: int) -> list[Any]:
    """Up to ``count`` items from the first to the last, closer together toward the end."""
    if len(items) <= count:
        return items
    positions = np.sqrt(np.linspace(0, 1, count)) * (len(items) - count)
    return [items[i] for i in positions.astype(int) + np.arange(count)]


def _densities(prior: Prior, points: np.ndarray) -> np.ndarray:
    """The log prior at some points and at their reflections, which reach past its constraint."""
    some = points[:_N_REPEATED]
    probes = np.vstack([some, 2 * some - some[::-1]])
    return np.where(prior.contains(probes), prior.log_density(probes), -np.inf)
