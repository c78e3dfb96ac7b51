"""The scan for outliers, on each row's normal score given its context."""

from dataclasses import dataclass

import numpy as np

from skabc.methods.neural.encoding import Cells
from skabc.methods.neural.likelihood import Learned, blocks
from skabc.methods.neural.sample import Sample
from skabc.methods.neural.structure import Datasets
from skabc.methods.outliers.normal_scores import NormalScores
from skabc.methods.outliers.scan import FOR_LIKELIHOODS, scan
from skabc.utils.samples import robust_scale

# Rows of simulations that set the scan's thresholds, and the limits on their data sets.
_NULL_ROWS, _NULL_SETS = 100_000, (25, 300)
# An outlier makes the next rows look odd too, until it is out of their context.
_MAX_PASSES = 5
# Ties in a gap up to this wide, in robust sds, may come from rounding.
_ROUNDED = 0.1
# A normal score that no model gives, and that a network cannot weigh.
UNSEEN = 5.1
# A normal score that one of 200 numbers passes once in 2,000 fits; and the most to leave out.
_UNMATCHED, _MOST = 4.7, 0.4


@dataclass(frozen=True)
class Outliers:
    """Rows that are set aside, and the rule that found them, which simulations must pass too."""

    rows: np.ndarray  # (n,)
    point: np.ndarray  # (1, d): where the scores are taken
    axis: NormalScores
    mask: np.ndarray
    gross: bool = False  # whether any is beyond all that a model gives

    def flag(self, scores: np.ndarray) -> np.ndarray:
        """Which rows of normal scores ``(m, k)`` lie where the outliers do."""
        return np.take_along_axis(self.mask, self.axis.bins(scores), axis=1).max(axis=0)


def normal_scores(
    learned: Learned,
    u: np.ndarray,
    datasets: Datasets,
    rng: np.random.Generator,
    aside: np.ndarray | None = None,
) -> list[np.ndarray]:
    """Those of each data set, at its own point."""
    scores = []
    for block in blocks(datasets):
        vector = learned.encoder.context.structure.vector
        lengths = [0 if x is None else 1 if vector else len(x) for x in datasets[block]]
        scores += learned.normal_scores(
            u[block], learned.encoder(datasets[block], aside), lengths, rng
        )
    return scores


def find_outliers(
    learned: Learned,
    point: np.ndarray,
    predictive: Sample,
    near: np.ndarray,
    lenient: bool,
    rng: np.random.Generator,
) -> Outliers | None:
    """Scan the data's scores at ``point``, against the last of some ``predictive`` data sets."""
    observed, seed = learned.encoder.context.problem.compared, rng.integers(2**63)
    if not (eligible := learned.encoder.spread_rows(observed)).any():
        return None
    last = np.arange(len(near))[-int(np.clip(_NULL_ROWS // len(observed), *_NULL_SETS)) :]
    null = _null_scores(learned, point, predictive.take(last), near[last], rng)
    ties = np.unique(observed, return_inverse=True, axis=0)[1]
    observed = _untied(learned, observed, rng)
    axis, rows = NormalScores(observed, null), np.zeros(len(observed), bool)
    for _ in range(_MAX_PASSES if learned.encoder.context.structure.memory else 1):
        [scores] = normal_scores(learned, point, [observed], np.random.default_rng(seed), rows)
        found = Outliers(rows, point, axis, scan(axis, scores, null, lenient, FOR_LIKELIHOODS))
        before, rows = rows, found.flag(scores) & eligible
        if (rows == before).all():
            break
    if learned.encoder.context.exchangeable:  # Equal rows share a verdict.
        rows = np.isin(ties, ties[rows])
    gross = bool((np.abs(scores[rows]) > UNSEEN).any())
    return Outliers(rows, point, axis, found.mask, gross) if rows.any() else None


def _null_scores(
    learned: Learned, point: np.ndarray, sample: Sample, near: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    """At ``point`` for data sets from ``near`` it, which allows for uncertain parameters.

    Others are scored at their own. So are those that would be off the scale, since no outlier
    could stand out from them.
    """
    null = normal_scores(learned, np.where(near[:, None], point, sample.u), sample.datasets, rng)
    if len(rows := np.flatnonzero(near & [np.abs(x).max() > UNSEEN for x in null])):
        for row, scores in zip(rows, normal_scores(learned, *sample.take(rows), rng), strict=True):
            null[row] = scores
    return null


def find_unmatched(
    learned: Learned, point: np.ndarray, rng: np.random.Generator
) -> tuple[int, ...]:
    """The numbers of one observation that the model cannot give at ``point``, if they are few."""
    [[scores]] = normal_scores(learned, point, [learned.encoder.context.problem.compared], rng)
    found = np.flatnonzero(np.abs(scores) > _UNMATCHED)
    worst = found[np.argsort(-np.abs(scores[found]), stable=True)][: int(_MOST * len(scores))]
    return tuple(np.sort(worst).tolist())


def _untied(learned: Learned, observed: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Spread ties that the model does not have over the gap around them: rounding is no cluster."""
    table = observed.reshape(len(observed), -1).copy()
    for outcome, column in zip(learned.encoder.columns, table.T, strict=True):
        free = ~np.isnan(column) & (outcome.which_atom(column) == 0)
        levels, inverse, counts = np.unique(column[free], return_inverse=True, return_counts=True)
        if outcome.step or not outcome.spreads or len(levels) < 2:
            continue
        gaps = np.diff(levels, prepend=-np.inf, append=np.inf)
        widest = max(np.median(gaps[1:-1]), _ROUNDED * robust_scale(column[free]))
        widths = np.minimum(gaps[:-1], gaps[1:]).clip(max=widest) * (counts > 1)
        column[free] += widths[inverse] * rng.uniform(-0.5, 0.5, free.sum())
    return table.reshape(observed.shape)


def observed_cells(learned: Learned, outliers: Outliers | None) -> list[Cells]:
    """The data's cells, without the outliers."""
    observed = [learned.encoder.context.problem.compared]
    if outliers is None:
        return learned.encoder(observed)
    return [
        c.take((c.rows < 0) | ~outliers.rows[c.rows])
        for c in learned.encoder(observed, outliers.rows)
    ]


def simulated_cells(
    learned: Learned, datasets: Datasets, outliers: Outliers | None, rng: np.random.Generator
) -> list[Cells]:
    """Simulations treated as the data were: without the same rows, and any that look like them.

    Whatever bias that brings to the likelihood then shows in their scores, and is removed.
    """
    if outliers is None:
        return learned.encoder.tame(learned.encoder(datasets))
    aside = outliers.rows
    datasets = learned.encoder.unsorted(datasets, rng)
    factors = learned.encoder(datasets, aside)
    lengths = [0 if x is None else len(x) for x in datasets]
    scores = learned.normal_scores(outliers.point.repeat(len(datasets), 0), factors, lengths, rng)
    made = [x for x in datasets if x is not None] or [learned.encoder.context.problem.compared[:0]]
    dropped = outliers.flag(np.concatenate(scores)) & learned.encoder.spread_rows(
        np.concatenate(made)
    )
    dropped |= np.concatenate([np.resize(aside, m) for m in lengths])
    starts = np.cumulative_sum(lengths, include_initial=True)
    return [
        c if (c.rows < 0).any() else c.take(~dropped[starts[c.owners] + c.rows])
        for c in learned.encoder.tame(factors)
    ]
