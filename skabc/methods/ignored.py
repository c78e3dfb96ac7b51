"""What simulations carry that a comparison of unordered rows cannot see."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import stats

from skabc.methods.neural.structure import find_structure
from skabc.methods.outliers.scan import FEWEST_ROWS
from skabc.problem import Problem
from skabc.problem.preparation import has_lags
from skabc.simulation import Simulation
from skabc.utils.functions import takes
from skabc.utils.samples import are_sorted_samples

# Pairs of data sets that are tested, and the rows of each; more would only cost time.
N_PAIRS, _MAX_ROWS = 16, 500
# The chance of seeing a trend, or a dependence of the length, where there is none.
_LEVEL = 1e-4

ORDER, GROUPS, LENGTH = "the order of the rows", "the groups", "the number of rows"


def ignored(
    problem: Problem,
    points: np.ndarray | None,
    datasets: Sequence[np.ndarray | None],
    rng: np.random.Generator,
) -> list[str]:
    """Which of `ORDER`, `GROUPS` and `LENGTH` matter in data sets made at these points, if known.

    With covariates, neighbours must be pairs from one point.
    """
    made = [x.reshape(len(x), -1) for x in datasets if x is not None]
    if len(made) < 4:
        return []
    found = []
    if problem.groups is not None and takes(problem.simulator, "groups"):
        found.append(GROUPS)
    elif not are_sorted_samples(made, problem.compared):
        pairs = [
            (_ranks(a, rng), _ranks(b, rng))
            for a, b in zip(datasets[: 2 * N_PAIRS : 2], datasets[1::2], strict=False)
            if a is not None and b is not None
        ]
        covariates = None if problem.covariates is None else problem.covariates[:_MAX_ROWS]
        head = replace(problem, observed=problem.compared[:_MAX_ROWS], steps=(), groups=None)
        structure = pairs and find_structure(replace(head, covariates=covariates), pairs, "auto")
        dependent = structure and structure.name != "independent" and len(head.observed) > 1
        if dependent or (covariates is None and _has_trend([x for pair in pairs for x in pair])):
            found.append(ORDER)
    if points is not None and np.ptp(lengths := list(map(len, made))):
        at = points[[x is not None for x in datasets]]
        tests = [stats.spearmanr(column, lengths).pvalue for column in at.T if np.ptp(column)]
        if any(p < _LEVEL / len(tests) for p in tests):
            found.append(LENGTH)
    return found


def ignored_under_prior(simulation: Simulation, rng: np.random.Generator) -> list[str]:
    """What is `ignored` in `N_PAIRS` pairs of new simulations from the prior."""
    points = simulation.prior.draw_inside(N_PAIRS, rng)[0].repeat(2, axis=0)
    return ignored(simulation.problem, *simulation.collect(points, "pairs"), rng)


def _has_trend(ranks: list[np.ndarray]) -> bool:
    """Whether a column rises or falls along the rows, by Spearman's test on each data set."""
    scores = [
        stats.zscore(np.arange(len(x))) @ stats.zscore(x) * np.sqrt(len(x) - 1) / len(x)
        for x in ranks
        if len(x) >= FEWEST_ROWS
    ]
    squares = np.square(scores).sum(axis=0)
    return bool(scores) and stats.chi2.sf(squares.max(), len(scores)) < _LEVEL / squares.size


def _ranks(dataset: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Ranks within a data set, with ties in random order. No effect that all rows share is left."""
    table = dataset[:_MAX_ROWS].reshape(len(dataset[:_MAX_ROWS]), -1)
    shuffle = rng.permutation(len(table))
    ranks = np.empty(table.shape)
    ranks[shuffle] = stats.rankdata(np.nan_to_num(table[shuffle]), "ordinal", axis=0)
    return ranks / len(table)


def blind_spot(
    problem: Problem, points: np.ndarray, datasets: list[np.ndarray], rng: np.random.Generator
) -> str | None:
    """The warning for a fit by a distance between samples, from its data sets that did not fail."""
    found = ignored(problem, points if len(points) == len(datasets) else None, datasets, rng)
    if problem.covariates is not None or has_lags(problem.steps):  # Those order the rows.
        found = [what for what in found if what != ORDER]
    if not found:
        return None
    return (
        f"This distance ignores {' and '.join(found)}, which the simulations show to matter, so "
        "the result leaves out what they tell. Use NeuralLikelihood, or CalibratedABC or "
        "MDEstimator with distance='auto'."
    )
