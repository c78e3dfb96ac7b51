"""Rows after the fitted ones: their problem, and networks that know such rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from skabc.methods.neural.likelihood import Learned
from skabc.methods.neural.outliers import normal_scores
from skabc.problem import Problem
from skabc.samplers import Particles
from skabc.simulation import successes

# Longer simulations, all from the posterior, and the steps of training on them.
N_SIMULATIONS, _N_STEPS = 1000, 2000
# Of those, the ones whose first rows are checked. The log variance of their normal scores may be
# this far from zero, which is several times a rough network's own error.
_N_CHECKED, _CHANGED = 200, 0.3


def extended(
    problem: Problem, rows: np.ndarray, covariates: np.ndarray | None, groups: np.ndarray | None
) -> Problem:
    """The problem with further rows, whose ``groups`` are numbered as its own are."""

    def joined(old: np.ndarray | None, new: np.ndarray | None) -> Any:
        return None if old is None or new is None else np.concatenate([old, new])

    return replace(
        problem,
        observed=joined(problem.observed, rows),
        covariates=joined(problem.covariates, covariates),
        groups=joined(problem.groups, groups),
        index=None,
    )


def to_learn(problem: Problem, n: int) -> Problem:
    """Without the gaps, after row ``n``, that end a series or a group: no row follows those."""
    m = len(problem.observed)
    labels = np.zeros(m, int) if problem.groups is None else problem.groups
    last = m - 1 - np.unique(labels[::-1], return_index=True)[1]
    observed, last = problem.observed.copy(), last[last >= n]
    last = last[np.isnan(observed[last]).reshape(len(last), -1).all(axis=1)]
    observed[last] = 0
    return replace(problem, observed=observed)


def begins_with(longer: Problem, problem: Problem) -> bool:
    """Whether a problem's covariates, groups and gaps are the first of another's."""
    m = len(problem.observed)
    if problem.groups is not None and m != len(longer.observed):  # Its rows lie in another order.
        return False
    pairs = zip(
        *((np.isnan(p.observed), p.covariates, p.groups) for p in (longer, problem)), strict=True
    )
    return all(own is None or np.array_equal(other[:m], own) for other, own in pairs)


def carries_over(learned: Learned, problem: Problem) -> bool:
    """Whether networks serve a longer problem: no row is of a kind that they have not seen.

    That excludes a trend, a season or a slow start, which they know by position, and a panel.
    """
    context = learned.encoder.context
    if np.isnan(problem.observed).any() and not context.missing:
        return problem.observed.ndim == 1 and context.pattern is None
    if context.pattern is None:
        return True
    plain = problem.covariates is None and problem.groups is None
    return plain and context.structure.memory and not context.pattern.any()


def retrained(
    learned: Learned,
    problem: Problem,
    particles: Particles,
    n_jobs: int | None,
    verbose: bool | str,
) -> Learned:
    """Networks trained on from these, on simulations of the longer problem."""
    rng, m = np.random.default_rng(0), len(problem.observed)
    points, datasets, _ = successes(problem, N_SIMULATIONS, rng, n_jobs, verbose, particles.draw)
    if lengths := set(map(len, datasets)) - {m}:
        raise ValueError(
            f"This model changes along the rows, so later rows are learned from longer "
            f"simulations. But asked for {m:,} rows, the simulator returned {min(lengths):,}. "
            "Make it follow its size argument."
        )
    u, folds = learned.inputs.space.coordinates(points), np.arange(len(points)) % 2
    _check_starts(learned, u[:_N_CHECKED], datasets[:_N_CHECKED], rng)
    structure = learned.encoder.context.structure
    return Learned.fit(problem, structure, u, datasets, folds, _N_STEPS, learned, rng)


def _check_starts(
    learned: Learned, u: np.ndarray, datasets: list[np.ndarray], rng: np.random.Generator
) -> None:
    """Raise unless the longer simulations begin as those of the fit did."""
    n = len(learned.encoder.context.problem.observed)
    scores = np.concatenate(normal_scores(learned, u, [x[:n] for x in datasets], rng))
    if abs(np.log(np.mean(scores**2))) > _CHANGED:
        raise ValueError(
            "Asked for more rows, the simulator changes the first ones too, so it does not say how "
            "the data go on. Count time by np.arange(size), and scale nothing by size."
        )
