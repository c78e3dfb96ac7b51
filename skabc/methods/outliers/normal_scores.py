"""Root densities on the axis that makes the fitted model standard normal, without the outliers."""

import functools
from collections.abc import Iterable, Iterator

import numpy as np
from scipy.ndimage import maximum_filter1d
from scipy.special import ndtr, ndtri

from skabc.distances.base import by_column, count_rows, directions
from skabc.methods.column_scores import ColumnScores
from skabc.utils.samples import robust_scale
from skabc.utils.weights import whitener

# The axis is a table over cells of asinh(x / scale): this many to a unit, for this many units.
_CELLS, _UNITS = 1024, 16
# A column with this share of its values in one cell is first put on its normal scores: slower.
_CROWDED = 0.02
# A value's cell is looked up by its leading bits in single precision, dropping this many.
_DROPPED_BITS = 14
# The greatest normal score. The first and last bins are for values so far out that only this
# share of data sets have one on that side.
_REACH, _LONE = 4.2, 0.004
# Within an end bin, values this close to an outlier, in proportion, are masked with it.
_FAR_MARGIN = 0.05
# The width of a bin, in normal scores: finer than a tight cluster of outliers.
_BIN = 0.025
N_BINS = round(2 * _REACH / _BIN) + 1
# Bins that are merged before smoothing.
_MERGED = 3
# The kernel's sd in normal scores, for one column and for projections of several.
_BANDWIDTH, _PROJECTED_BANDWIDTH = 0.2, 0.4
# Observations added to each node under the root, so that empty cells do not dominate the noise.
_OFFSET = 0.03
_MAX_DIRECTIONS = 60
# Rows of the model that are kept, and projections of rows that are held at once.
_KEPT_ROWS, _GROUP_NUMBERS = 120_000, 1_000_000
# For one column: gaps between quantiles, the normal score that they reach, and cells added to each.
_N_SPACINGS, _SPACED, _LEAST_GAP = 14, 2.0, 8
# The sd of a root density, to which the other features are scaled, and data sets that show theirs.
_NOISE, _N_SCALING = 0.25, 50


class NormalScores:
    """Maps each row, along a few directions, to a bin of its normal score under the model.

    Attributes
    ----------
    sample : ndarray
        Some of the rows of the model's data sets.
    """

    def __init__(self, observed: np.ndarray, datasets: list[np.ndarray]) -> None:
        n_rows = sum(map(len, datasets))
        step = n_rows // _KEPT_ROWS + 1
        # Each from another offset, which is fair to a simulator that sorts its output.
        self.sample = np.concatenate([x[i % step :: step] for i, x in enumerate(datasets)])
        rows = self.sample.reshape(len(self.sample), -1)
        some = rows[:: len(rows) // 5000 + 1]
        self.warps = {j: ColumnScores(rows[:, j]) for j, x in enumerate(some.T) if _is_crowded(x)}
        some = self._warp(some.T).T
        self.centre = np.median(some, axis=0)
        scales = np.array([robust_scale(column) or 1.0 for column in some.T])
        self.scales, lines = scales, np.ones((1, 1))
        if (k := len(scales)) > 1:
            clipped = ((some - self.centre) / scales).clip(-4, 4)
            lines = directions(k, min(k * (k + 1), _MAX_DIRECTIONS)) @ whitener(np.cov(clipped.T)).T
        self.directions = lines.astype(np.float32)
        counts = np.zeros((len(lines), 2 * _CELLS * _UNITS + 1), int)
        for group in self.groups(datasets):
            counts += count_rows(self.cells(np.concatenate(group)[None])[:, 0], counts.shape[1])
        # Midway through each cell, so that an atom has one score.
        scores = ndtri((counts.cumsum(axis=1) - counts / 2) / n_rows)
        far = np.abs(scores) > -ndtri(_LONE / (len(observed) * len(scores)))
        scores = np.where(far, np.sign(scores) * _REACH, scores.clip(_BIN - _REACH, _REACH - _BIN))
        self.tables = np.rint((scores + _REACH) / _BIN).astype(np.int16)

    def groups(self, datasets: list[np.ndarray]) -> Iterator[list[np.ndarray]]:
        """The data sets, a few at a time, so that their projections take little memory."""
        size = _GROUP_NUMBERS // (len(self.directions) * max(map(len, datasets))) + 1
        return (datasets[start : start + size] for start in range(0, len(datasets), size))

    def _warp(self, columns: np.ndarray) -> np.ndarray:
        if not self.warps:
            return columns
        return np.array([self.warps.get(j, np.asarray)(x) for j, x in enumerate(columns)])

    def standardise(self, datasets: np.ndarray) -> np.ndarray:
        """The columns ``(k, batch, m)``, in robust sds from the model's median."""
        columns = np.subtract(self._warp(by_column(datasets)), self.centre[:, None], order="C")
        columns *= 1 / self.scales[:, None]
        limit = np.sinh(_UNITS)
        return (
            columns.clip(-limit, limit, out=columns)
            .astype(np.float32)
            .reshape(-1, *datasets.shape[:2])
        )

    def keys(self, columns: np.ndarray) -> Iterator[np.ndarray]:
        """For each direction, the leading bits ``(batch, m)`` of standardised rows along it."""
        flat = columns.reshape(len(columns), -1)
        for direction in self.directions:
            line = direction @ flat if len(flat) > 1 else flat[0]
            yield (line.view(np.uint32) >> _DROPPED_BITS).astype(np.intp).reshape(columns.shape[1:])

    def cells(self, datasets: np.ndarray) -> np.ndarray:
        """Positions ``(directions, batch, m)`` in the tables, which rise with the values."""
        return np.array([_cell_of_key().take(key) for key in self.keys(self.standardise(datasets))])

    def bins(self, sample: np.ndarray) -> np.ndarray:
        """Bins ``(directions, m)`` of one sample."""
        return _look_up(self.tables, self.cells(sample[None]))[:, 0]

    def is_gross(self, sample: np.ndarray) -> np.ndarray:
        """Which rows lie twice as far from the model's median as any of its own."""
        own, given = (np.abs(self.standardise(rows[None])[:, 0]) for rows in (self.sample, sample))
        return (given > 2 * own.max(axis=1, keepdims=True)).any(axis=0)

    def near_far_values(self, observed: np.ndarray) -> np.ndarray:
        """Of the cells in the end bins, those close to an observation; and all other cells.

        Masking a whole end bin would discard the evidence that nothing else lies in that tail.
        """
        cells = self.cells(observed[None])[:, 0]
        occupied = count_rows(cells, self.tables.shape[1])
        near = maximum_filter1d(occupied, 2 * round(_FAR_MARGIN * _CELLS) + 1) > 0
        return near | ((self.tables > 0) & (self.tables < N_BINS - 1))


def _is_crowded(column: np.ndarray) -> bool:
    """Whether a cell would merge many distinct values, as among several orders of magnitude."""
    values, size = np.unique(column), int(_CROWDED * len(column)) + 2
    return bool((values[size:] - values[:-size] < robust_scale(column) / _CELLS).any())


@functools.cache
@np.errstate(invalid="ignore")
def _cell_of_key() -> np.ndarray:
    keys = np.arange(2 ** (32 - _DROPPED_BITS), dtype=np.uint32)
    values = np.nan_to_num((keys << _DROPPED_BITS).view(np.float32))
    return np.rint(_CELLS * (np.arcsinh(values).clip(-_UNITS, _UNITS) + _UNITS)).astype(np.int32)


def _look_up(tables: np.ndarray, cells: Iterable[np.ndarray]) -> np.ndarray:
    return np.array([t.take(line, mode="wrap") for t, line in zip(tables, cells, strict=True)])


class MaskedRoots:
    """Root kernel densities, and for one column spacings and extremes, of rows in no masked bin.

    Parameters
    ----------
    axis : NormalScores
    mask : boolean array of shape (directions, N_BINS)
    observed : ndarray

    Attributes
    ----------
    outliers : boolean array of shape (n,)
    observed : ndarray of shape (f,)
        The features of the observed sample.
    """

    def __init__(self, axis: NormalScores, mask: np.ndarray, observed: np.ndarray) -> None:
        self.axis, self.n_merged = axis, -(-N_BINS // _MERGED)
        masked = np.take_along_axis(mask, axis.tables, axis=1)
        masked &= axis.near_far_values(observed)
        bins = np.where(masked, self.n_merged, axis.tables // _MERGED).astype(np.uint8)
        self.tables, self.masking = bins.take(_cell_of_key(), axis=1), masked.any(axis=1)
        bandwidth = _BANDWIDTH if len(mask) == 1 else _PROJECTED_BANDWIDTH
        scores = (np.arange(self.n_merged) * _MERGED + (_MERGED - 1) / 2) * _BIN - _REACH
        nodes = np.linspace(-_REACH, _REACH, round(2 * _REACH / bandwidth) + 1)
        kernel = np.exp(-0.5 * ((scores[:, None] - nodes) / bandwidth) ** 2)
        kernel = np.where(kernel > 1e-4, kernel / kernel.sum(axis=1, keepdims=True), 0)
        self.kernel = kernel.astype(np.float32)
        self.outliers = self._masked(observed)
        self.n_kept = len(observed) - int(self.outliers.sum())
        self.share, self.same_rows, self.ends = 1.0, False, np.array([[0, 0], [1, 1]], np.float32)
        self.observed = self(observed[None])[0]

    def _masked(self, sample: np.ndarray) -> np.ndarray:
        keys = self.axis.keys(self.axis.standardise(sample[None]))
        return (_look_up(self.tables, keys) == self.n_merged).any(axis=(0, 1))

    def thin(self, predictive: np.ndarray, same_rows: bool) -> None:
        """From now on, drop rows of each data set so that as many remain as of the observed.

        With ``same_rows``, as covariates require, they are the rows of the outliers.
        """
        self.same_rows = same_rows
        masked = self._masked(predictive)
        self.share = min(self.n_kept / len(self.outliers) / max(1 - masked.mean(), 1e-9), 1.0)

    def scale_extremes(self, observed: np.ndarray, datasets: list[np.ndarray]) -> None:
        """Give the two extremes the noise of a root density, whether at an edge or in a tail."""
        if len(self.tables) == 1:
            ends = np.array([self(data[None])[0, -2:] for data in datasets[:_N_SCALING]])
            spreads = [robust_scale(column) or _CELLS for column in ends.T]
            self.ends = np.array([np.median(ends, axis=0), np.divide(spreads, _NOISE)], np.float32)
            self.observed = self(observed[None])[0]

    def __call__(self, datasets: np.ndarray) -> np.ndarray:
        """Features ``(batch, f)``."""
        m, columns = datasets.shape[1], self.axis.standardise(datasets)
        if self.same_rows and m == len(self.outliers):
            size = self.n_kept
            columns = columns.compress(~self.outliers, axis=2) if size < m else columns
        elif (size := max(round(self.share * m), 1)) < m:
            # Evenly spaced, which is fair to a simulator that sorts its output.
            columns = columns.take(((np.arange(size) + 0.5) * m / size).astype(int), axis=2)
        keys = list(self.axis.keys(columns)) if len(columns) == 1 else self.axis.keys(columns)
        bins = _look_up(self.tables, keys)
        masked = (bins[self.masking] == self.n_merged).any(axis=0)
        np.maximum(bins, masked * np.uint8(self.n_merged), out=bins)
        masses = np.empty((len(datasets), len(bins), self.kernel.shape[1]), np.float32)
        for direction, line in enumerate(bins):
            counts = count_rows(line, self.n_merged + 1).astype(np.float32)
            masses[:, direction] = counts[:, :-1] @ self.kernel
        roots, sizes = masses.reshape(len(datasets), -1), size - counts[:, -1:]
        roots *= self.n_kept / np.maximum(sizes, 1)
        roots += _OFFSET
        np.sqrt(roots, out=roots)
        if not isinstance(keys, list):
            return roots
        cells = _cell_of_key().take(keys[0], mode="wrap")
        cells[masked] = 2 * _CELLS * _UNITS
        return np.hstack([roots, self._spacings(cells, sizes)])

    def _spacings(self, cells: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Logarithms of the gaps between quantiles of the ``sizes`` lowest cells of each row; then
        the least and the greatest of those cells, which alone locate an edge of the support.

        A sharp peak or edge moves across the nodes as the location changes, so root densities
        show its shape only nonlinearly. These show it wherever it lies.
        """
        cells.sort(axis=1)
        levels = ndtr(np.linspace(-_SPACED, _SPACED, min(_N_SPACINGS, self.n_kept // 4 + 1) + 1))
        ranks = (levels * sizes).astype(np.intp)
        gaps = np.diff(np.take_along_axis(cells, ranks, axis=1)).astype(np.float32)
        scales = _NOISE * np.sqrt(np.diff(levels) * self.n_kept, dtype=np.float32)
        ends = np.take_along_axis(cells, (sizes * [0, 1] - [0, 1]).astype(np.intp), axis=1)
        ends = (ends.astype(np.float32) - self.ends[0]) / self.ends[1]
        return np.hstack([np.log(gaps + _LEAST_GAP) * scales, ends])
