"""Stages of growing size, until the check is met and the answer has stopped changing."""

from typing import NamedTuple

import numpy as np

from skabc.methods.neural.checks import Check, check
from skabc.methods.neural.rounds import Run, Stage, run_stage
from skabc.utils.weights import moments

# The default's first stage, and the factor by which each is larger than the last.
FIRST_STAGE, _GROWTH = 2000, 3
# In posterior sds: the noise of training at which the default stops, and a change that is none.
_PRECISE, _UNCHANGED = 0.1, 0.3


class Result(NamedTuple):
    stage: Stage
    check: Check
    messages: list[str]


def learn(run: Run, ess: int, automatic: bool) -> Result:
    """Spend the budget, or if ``automatic`` as much of it as the answer needs."""
    simulation, before = run.simulation, None
    limit = min(FIRST_STAGE, simulation.budget) if automatic else simulation.plan.budget
    while True:  # Each stage spends some of the budget.
        stage = run_stage(run, limit, ess)
        outcome = check(run, stage, ess)
        change = np.inf if before is None else _change(run, before, stage)
        done = not outcome.faults and outcome.noise < _PRECISE and change < _UNCHANGED
        if (automatic and done) or simulation.budget < 1.2 * limit:
            return Result(stage, outcome, outcome.faults + outcome.limits)
        before, limit = (
            stage,
            min(_GROWTH * limit, simulation.budget) if automatic else simulation.budget,
        )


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
