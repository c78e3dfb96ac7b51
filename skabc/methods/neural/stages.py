"""Stages of growing size, until the check is met and the answer has stopped changing."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skabc.methods.neural.checks import MAX_RATIO, Check, check
from skabc.methods.neural.rounds import FIRST_STAGE, Stage, begin, run_stage
from skabc.methods.neural.run import Run
from skabc.utils.weights import moments

# The factor by which each stage is larger than the last, and the least that is worth a stage.
_GROWTH, _LEAST_GROWTH = 3, 1.2
# Simulated numbers beyond which the default adds no stage: 1 GB.
_MAX_NUMBERS = 125_000_000
# In posterior sds: the noise of training at which the default stops, and a change that is none.
_PRECISE, _UNCHANGED = 0.1, 0.3


class Result(NamedTuple):
    stage: Stage
    check: Check
    messages: list[str]


def learn(run: Run, ess: int | None, automatic: bool) -> Result:
    """Spend the budget, or if ``automatic`` as much of it as the answer needs."""
    cap, before = run.simulation.budget, None
    planned, start = min(run.simulation.plan.budget, cap), run.simulation.n_spent
    begin(run, planned - start)
    # The default's first stage is its own size, after what the approach has taken.
    start = run.simulation.n_spent if run.wide else start
    limit = min(start + FIRST_STAGE, cap) if automatic else planned
    if automatic:
        cap = min(cap, _MAX_NUMBERS // run.problem.compared.size)
    while True:  # Each stage spends some of the budget.
        stage = run_stage(run, limit, ess)
        outcome = check(run, stage)
        change = np.inf if before is None else _change(run, before, stage)
        done = not outcome.faults and outcome.noise < _PRECISE and change < _UNCHANGED
        if (automatic and done) or cap < _LEAST_GROWTH * limit:
            return Result(stage, outcome, outcome.faults + outcome.limits)
        if outcome.ratio > MAX_RATIO and run.asked == "auto" and not run.structure.vector:
            # Rows may share an effect too slight for the tests of structure.
            run.structure = replace(run.structure, memory=True, position=True)
        before, limit = stage, min(_GROWTH * limit, cap) if automatic else cap


def _change(run: Run, before: Stage, after: Stage) -> float:
    """The greatest move of a mean, in sds, or of an sd's logarithm, doubled."""
    (old, wide), (new, narrow) = (
        moments(run.problem.prior.values(run.space.points(draws.u)), draws.weights)
        for draws in (before.posterior, after.posterior)
    )
    wide, narrow = np.diag(wide) + 1e-300, np.diag(narrow) + 1e-300
    return float(
        max((np.abs(new - old) / np.sqrt(narrow)).max(), np.abs(np.log(wide / narrow)).max())
    )
