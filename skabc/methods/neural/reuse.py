"""Networks and simulations that serve further data sets.

A likelihood does not depend on the data, or on the prior, that chose where it was learned. So old
networks serve wherever the new posterior lies among their simulations, and the check says so.
"""

import functools
from dataclasses import dataclass, field, replace
from types import FunctionType, MethodType
from typing import Any

import numpy as np
import pandas as pd

from skabc.methods.neural.checks import check
from skabc.methods.neural.likelihood import Learned
from skabc.methods.neural.rounds import Fetch, conclude
from skabc.methods.neural.run import NEAR, WIDE, Run
from skabc.methods.neural.sample import Sample
from skabc.methods.neural.stages import Result
from skabc.problem import Problem
from skabc.samplers.mixture import Mixture
from skabc.simulation.identity import digest
from skabc.summaries import JointSummary

# Old networks serve if this share of the posterior lies in the region with that share of theirs.
_COVERED, _REGION = 0.9, 0.97
# Old held-out simulations serve if this share of the number that is wanted lie near the posterior.
_ENOUGH = 0.5
# The fits that are remembered, at most, and their simulated numbers: 400 MB.
_MAX_FITS, _MAX_NUMBERS = 32, 50_000_000
# Of the others a study keeps a few, for the scan for outliers: their numbers, and the limits.
_SHARED_NUMBERS, _SHARED_SETS = 200_000, (50, 1000)
# The points at which the data choose among those fits.
_N_PROBES = 32


@dataclass(frozen=True)
class Trained:
    """Networks, where they were trained, and the simulations that they have and have not seen."""

    learned: Learned
    design: Mixture | None  # None is the prior
    seen: Sample
    unseen: Sample
    n_held_out: int  # that a data set needs


@dataclass
class Memory:
    """What earlier fits of one model have learned."""

    settings: Any = None  # on which the simulations depend
    problem: Problem | None = None  # of the last fit
    summary: JointSummary | None = None
    fits: list[Trained] = field(default_factory=list)
    shared: bool = False  # by the fits of a study, which leave it as it is
    final: bool = False  # whether they take its networks even if the check fails

    def of(self, settings: Any, run: Run) -> "Memory":
        """This memory, which forgets all if the run is of another model. A shared one is copied."""
        memory, problem = replace(self) if self.shared else self, run.simulation.problem
        if self.problem is None or not _same(
            [self.settings, _treated(self.problem, self.problem, self.summary)],
            [settings, _treated(self.problem, problem, run.summary)],
        ):
            memory.fits = []
        memory.settings, memory.problem, memory.summary = settings, problem, run.summary
        return memory

    def add(self, run: Run, result: Result) -> None:
        held_out = result.stage.held_out
        trained = Trained(result.stage.learned, run.trained_on, run.kept, held_out, len(held_out.u))
        fits = [*self.fits, trained][-_MAX_FITS:]
        sizes = np.cumsum([len(x.seen.u) + len(x.unseen.u) for x in reversed(fits)])
        self.fits = fits[-max((sizes * run.problem.compared.size <= _MAX_NUMBERS).sum(), 1) :]

    def for_sharing(self) -> "Memory":
        """Without the held-out simulations, so that each data set has its own."""
        fits = []
        for fit in self.fits:
            size = _SHARED_NUMBERS // fit.learned.encoder.context.problem.compared.size
            rows = np.arange(len(fit.seen.u))[-int(np.clip(size, *_SHARED_SETS)) :]
            fits.append(replace(fit, seen=fit.seen.take(rows), unseen=fit.unseen.take(rows[:0])))
        return replace(self, fits=fits, shared=True)


def _treated(old: Problem, new: Problem, summary: JointSummary | None) -> Any:
    """The old data after the new steps and summary, which may have been fitted to other data."""
    if old.observed.shape[1:] != new.observed.shape[1:]:
        return None
    given = [new.covariates, new.groups, new.names]
    try:
        data = replace(old, steps=new.steps).compared
        return [*given, data if summary is None else [summary(data[None]), len(new.compared)]]
    except ValueError:  # They do not take the old data at all.
        return None


def _same(first: Any, second: Any, depth: int = 6) -> bool:
    """Whether two settings are equal, as a clone's are. A function equals only itself."""
    if first is second:
        return True
    if type(first) is not type(second) or isinstance(first, FunctionType) or not depth:
        return False
    if isinstance(first, functools.partial | MethodType):
        first, second = (x.__reduce__()[1:] for x in (first, second))
    elif isinstance(first, np.ndarray | pd.Series | pd.DataFrame):
        return digest(first) == digest(second)
    elif hasattr(first, "__dict__"):
        first, second = vars(first), vars(second)
    if isinstance(first, dict):
        first, second = list(first.items()), list(second.items())
        first, second = ([part for item in items for part in item] for items in (first, second))
    if isinstance(first, list | tuple):
        pairs = zip(first, second, strict=False)
        return len(first) == len(second) and all(_same(a, b, depth - 1) for a, b in pairs)
    return (first == second) is True


def nearest(sample: Sample) -> Fetch:
    """Hands out the simulations of a sample, those nearest to the proposal first, and each once."""
    left = np.ones(len(sample.u), bool)

    def fetch(proposal: Mixture, size: int) -> Sample:
        order = np.argsort(-proposal.log_density(sample.u))
        rows = np.sort(order[left[order]][:size])
        left[rows] = False
        return sample.take(rows)

    return fetch


def arrive(run: Run, learned: Learned, design: Mixture | None) -> bool:
    """Follow finished networks to the posterior, and return whether they know its region."""
    run.learned, run.structure = learned, learned.encoder.context.structure
    run.wide = run.temper(run.power(*WIDE), design)
    run.near = run.temper(run.power(*NEAR), run.wide.proposal)
    if run.scan(run.near, lenient=True):
        run.near = run.temper(run.power(*NEAR), run.wide.proposal)
    run.settled, run.trained_on = run.near.arrived, design
    if design is None:
        return True
    posterior = run.temper(1.0, run.near.proposal)
    return bool(posterior.weights @ run.inside(posterior.u, design, _REGION) >= _COVERED)


def reuse(run: Run, memory: Memory, ess: int | None) -> Result | None:
    """The posterior by the remembered networks that suit the data best; None if none will do.

    In that case the run is as new, but knows their simulations.
    """
    n, candidates = len(run.problem.compared), []
    for place, trained in enumerate(memory.fits):
        if {len(x) for x in trained.seen.successes} == {n}:
            run.stored = run.stored.join(trained.seen)
        if learned := trained.learned.for_problem(run.problem):
            probes = run.draw(trained.design, _N_PROBES)
            height = learned.at(probes, learned.encoder([run.problem.compared])).mean(axis=1).max()
            height += learned.encoder.log_jacobian(run.problem.compared)
            candidates.append((height, place, learned))
    if not candidates:
        return None
    _, place, learned = max(candidates, key=lambda candidate: candidate[:2])
    trained, trial = memory.fits[place], replace(run, history=[])
    if (old := len(trained.learned.encoder.context.problem.compared)) != n:
        trained = replace(trained, seen=run.kept, unseen=run.kept)  # They have another length.
    trial.kept, trial.from_prior = trained.seen, learned.from_prior
    if learned.encoder.context.structure.unmatched or not arrive(trial, learned, trained.design):
        return None
    assert trial.near is not None
    size = min(trained.n_held_out, run.simulation.remaining // 2)
    enough = trial.inside(trained.unseen.u, trial.near.proposal, _REGION).sum() >= _ENOUGH * size
    for fresh in [False] * bool(enough) + [True]:
        stage = conclude(trial, trial.simulate if fresh else nearest(trained.unseen), size, ess)
        outcome = check(trial, stage)
        if memory.final or not (outcome.faults or outcome.limits):
            break
    else:
        return None
    if fresh and old == n and not memory.shared:
        memory.fits[place] = replace(trained, unseen=trained.unseen.join(stage.held_out))
    vars(run).update(vars(trial))
    return Result(stage, outcome, outcome.faults + outcome.limits)
