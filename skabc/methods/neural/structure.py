"""What a row depends on, found from pairs of simulations at the same parameters.

If the rows are independent given the parameters and covariates, then the differences between the
ranks of a pair are independent and symmetric about zero, whatever the model. A sum of their
products, over its root sum of squares, is then about standard normal.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from skabc.problem import Problem
from skabc.utils.samples import are_sorted_samples

STRUCTURES = ("auto", "independent", "series", "vector")
# The chance of seeing each kind of dependence where there is none, which costs only precision.
_LEVEL = 1e-4
# Standard errors by which a pattern must show over the pairs.
_STEADY = 3.0
# Rows of a data set that are tested, and the lags.
_MAX_ROWS, _MAX_LAG = 2000, 60
# So few numbers that differ in kind are better taken as one observation than as a series.
_SHORT = 20
# The most numbers in one observation.
MAX_VECTOR = 300

Datasets = Sequence[np.ndarray | None]
Pair = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Structure:
    """What a row depends on besides the parameters, its covariates and its earlier columns."""

    memory: bool = False  # the rows before it, in its group if there are groups
    position: bool = False
    vector: bool = False  # the data are one row
    patterned: bool = False  # whether a test showed that the position matters
    shared: bool = False  # whether the rows depend on each other only by one effect that all share
    unmatched: tuple[int, ...] = ()  # of that row, numbers that are left out

    @property
    def name(self) -> str:
        return "vector" if self.vector else "series" if self.position else "independent"


def find_structure(
    problem: Problem, pairs: list[Pair], asked: str, exact: bool = True
) -> Structure:
    """The structure that is ``asked`` for, or that the ``pairs`` of data sets ``(m, k)`` show.

    Unless ``exact``, a pair's parameters are only close, which hides an effect that all rows share.
    """
    observed = problem.compared
    if asked != "auto":
        return Structure(asked == "series", asked == "series", asked == "vector")
    if not pairs:
        return Structure(True, True, observed.shape[0] == 1)
    fixed = all(len(x) == len(observed) for pair in pairs for x in pair)
    if fixed and len(observed) == 1:
        return Structure(vector=True)
    if problem.covariates is None and are_sorted_samples(
        [x for pair in pairs for x in pair], observed
    ):
        # A sample that the simulator sorts, unless its level wanders as a running total's does.
        rng = np.random.default_rng(0)
        shuffled = [(rng.permutation(a), rng.permutation(b)) for a, b in pairs]
        if not any(_test(shuffled, None, None, exact)):
            return Structure()
    groups, covariates = (problem.groups, problem.covariates) if fixed else (None, None)
    memory, position, patterned = _test(pairs, groups, covariates, exact)
    if position and fixed and observed.size <= _SHORT and groups is None and covariates is None:
        return Structure(vector=True)
    shared = memory and exact and groups is None and not _test(pairs, None, covariates, False)[0]
    return Structure(memory, memory or position, patterned=patterned, shared=shared)


def _test(
    pairs: list[Pair], groups: np.ndarray | None, covariates: np.ndarray | None, exact: bool
) -> tuple[bool, bool, bool]:
    """Whether rows depend on each other; on their position; and that by a pattern of the means."""
    memory, position = [], []
    order = np.arange(max(len(x) for pair in pairs for x in pair))
    order = (order if groups is None else np.argsort(groups, stable=True))[:_MAX_ROWS]
    for pair in pairs:
        if len(rows := order[order < min(map(len, pair))]) < 2:
            continue
        first, second = _ranks(np.stack([x[rows] for x in pair]))
        labels = np.zeros(len(rows), int) if groups is None else groups[rows]
        gaps = first - second
        if not exact:
            design = np.column_stack(
                [np.ones(len(rows)), *([] if covariates is None else [covariates[rows]])]
            )
            gaps = gaps - design @ np.linalg.lstsq(design, gaps)[0]
        memory.append(_dependence(gaps, labels))
        position.append(_position(first, second, rows, covariates))
    # Memory alone spreads the scores of position, but leaves their mean at zero.
    steady = len(position) > 1 and bool(
        (np.abs(np.sum(position, 0)) > _STEADY * np.std(position, 0) * len(position) ** 0.5).any()
    )
    return _significant(memory), (placed := _significant(position)), placed and steady


def _ranks(pair: np.ndarray) -> np.ndarray:
    """``(2, m, 2k)``: the pooled ranks of each column, and their distances from the middle."""
    flat = np.nan_to_num(pair.reshape(-1, pair.shape[2]), nan=np.inf)
    ranks = (stats.rankdata(flat, axis=0) - 0.5) / len(flat) - 0.5
    return np.hstack([ranks, np.abs(ranks)]).reshape(2, pair.shape[1], -1)


def _dependence(gaps: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Scores for each lag and column, for one column after another, and for a shared effect."""
    scores = []
    for lag in range(1, _MAX_LAG + 1):
        scores.append(_score(gaps[lag:] * gaps[:-lag] * (labels[lag:] == labels[:-lag])[:, None]))
    scores.append(_score((gaps[1:, :, None] * gaps[:-1, None, :20]).reshape(len(gaps) - 1, -1)))
    starts = np.flatnonzero(np.diff(labels, prepend=-1))
    before = np.cumulative_sum(gaps, axis=0, include_initial=True)
    earlier = before[:-1] - before[starts].repeat(np.diff(starts, append=len(gaps)), axis=0)
    # The variance under independence: the observed one would grow with the effect itself.
    squares, fourths = (np.add.reduceat(gaps**power, starts) for power in (2, 4))
    shared = (gaps * earlier).sum(axis=0) / np.sqrt((squares**2 - fourths).sum(axis=0) / 2 + 1e-12)
    return np.concatenate([*scores, np.sqrt(shared.clip(0) * 2).clip(max=6)])


def _position(
    first: np.ndarray, second: np.ndarray, rows: np.ndarray, covariates: np.ndarray | None
) -> np.ndarray:
    """Scores for a pattern that the two share; in a regression, for a trend in the residuals."""
    if covariates is None:
        centred = [x - x.mean(axis=0) for x in (first, second)]
        return _score(centred[0] * centred[1])
    given = covariates[rows]  # With their ranks, since rows may be sorted by one.
    design = np.column_stack([np.ones(len(rows)), given, stats.rankdata(given, axis=0)])
    table = np.column_stack([rows, first + second])
    residuals = table - design @ np.linalg.lstsq(design, table)[0]
    return _score(np.round(residuals[:, :1], 6) * residuals[:, 1:])


def _score(terms: np.ndarray) -> np.ndarray:
    return terms.sum(axis=0) / np.sqrt((terms**2).sum(axis=0) + 1e-12)


def _significant(scores: list[np.ndarray]) -> bool:
    """Whether any score is too large over the pairs, in its sum or in its sum of squares."""
    if not scores:
        return False
    table, n = np.array(scores), len(scores)
    level = _LEVEL / table.shape[1]
    spread = (table**2).sum(axis=0).max() > special.chdtri(n, level)
    # The last scores, of shared effects, are never negative.
    signed = table[:, (table < 0).any(axis=0)].sum(axis=0)
    return bool(spread or (signed**2 > n * special.chdtri(1, level)).any())
