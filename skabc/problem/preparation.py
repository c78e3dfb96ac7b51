"""Choosing the steps that observed and simulated data pass before they are compared."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skabc.problem.covariates import JointRows
from skabc.problem.layout import is_table
from skabc.problem.matching import Rounding, Shortening
from skabc.problem.problem import Problem
from skabc.problem.stacks import Step
from skabc.problem.transformation import fit_transformer
from skabc.utils.samples import is_series

# Data rounded more finely than this, in robust sds, are compared with unrounded simulations.
FINEST_ROUNDING = 0.3


def prepare(
    problem: Problem,
    transformer: Any,
    rng: np.random.Generator,
    *,
    unordered: bool,
    finest_rounding: float = FINEST_ROUNDING,
    shorten: bool = False,
) -> tuple[Problem, Any]:
    """The problem with its steps, and the fitted copy of any transformer.

    An ``unordered`` comparison is of rows in any order, so each must carry its covariates. With
    ``shorten``, longer simulations are cut to the length of the data.
    """
    if not is_table(problem.layout) and (unordered or transformer is not None):
        raise ValueError(
            "The parts of the data differ in shape, so they are no table of rows for a distance "
            "between samples or a transformer. Use SummaryABC with a function of the parts."
        )
    if unordered and (rounding := Rounding.fit(problem.observed, finest_rounding)):
        problem = problem.then(rounding)
    if transformer is not None:
        transformer, steps = fit_transformer(transformer, problem.compared, rng, problem.names)
        problem = problem.then(*steps)
    if unordered and problem.covariates is not None:
        problem = problem.then(JointRows.fit(problem.compared, problem.covariates))
    if unordered and shorten:
        problem = problem.then(Shortening(len(problem.compared), is_series(problem.compared)))
    return problem, transformer


def in_order(steps: tuple[Step, ...]) -> tuple[Step, ...]:
    """The steps without those that fit the data to a comparison of unordered rows."""
    kept = [step for step in steps if not isinstance(step, JointRows | Rounding | Shortening)]
    return tuple(kept[:-1] if has_lags(kept[-1:]) else kept)


def has_lags(steps: Sequence[Step]) -> bool:
    """Whether any step puts earlier rows beside each row."""
    return any(hasattr(getattr(step, "transformer", None), "lags_") for step in steps)
