"""Root densities on the axis that makes the fitted model standard normal, without the outliers."""

import numpy as np
from scipy.special import ndtri

from skabc.distances.base import count_rows, directions, robust_scale
from skabc.distances.density import lattice_step, on_lattice
from skabc.weights import whitener

# The axis is a table over cells of asinh(x / scale): this many to a unit, for this many units.
_CELLS, _UNITS = 1024, 16
# Normal scores beyond this fall into the first or last bin.
_REACH = 4.2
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


class ModelAxis:
    """Maps each row, along each of a few directions, to a bin of its normal score under the model.

    If the data are rounded, simulated values are rounded alike.
    """

    def __init__(self, observed: np.ndarray, predictive: np.ndarray) -> None:
        observed = observed.reshape(len(observed), -1)
        self.origins = np.quantile(observed, 0.5, axis=0, method="lower")
        self.steps = np.array([_rounding_step(column) for column in observed.T])
        rows = self._round(predictive.reshape(len(predictive), -1))
        some = rows[:: len(rows) // 5000 + 1]
        self.centre = np.median(some, axis=0)
        scales = np.array([robust_scale(column) or 1.0 for column in some.T])
        self.directions = np.diag(1 / scales)
        if (k := len(scales)) > 1:
            tamed = ((some - self.centre) / scales).clip(-4, 4)
            spread = directions(k, min(k * (k + 1), _MAX_DIRECTIONS)) @ whitener(np.cov(tamed.T)).T
            self.directions = spread / scales
        n_cells = 2 * _CELLS * _UNITS + 1
        counts = count_rows(self._cells(rows), n_cells)
        # Midway through each cell, so that an atom has one score.
        scores = ndtri((counts.cumsum(axis=1) - counts / 2) / len(rows)).clip(-_REACH, _REACH)
        self.tables = np.rint((scores + _REACH) / _BIN).astype(np.int16)

    def _round(self, rows: np.ndarray) -> np.ndarray:
        if not self.steps.any():
            return rows
        steps = np.where(self.steps > 0, self.steps, 1)
        rounded = self.origins + steps * np.rint((rows - self.origins) / steps)
        return np.where(self.steps > 0, rounded, rows)

    def _cells(self, rows: np.ndarray) -> np.ndarray:
        centred = rows - self.centre
        lines = centred.T * self.directions if rows.shape[1] == 1 else self.directions @ centred.T
        limit = np.sinh(_UNITS)
        axis = lines.clip(-limit, limit, out=lines).astype(np.float32)
        np.arcsinh(axis, out=axis)
        axis *= _CELLS
        axis += _CELLS * _UNITS + 0.5
        return axis.astype(np.intp)

    def bins(self, datasets: np.ndarray, tables: np.ndarray | None = None) -> np.ndarray:
        """Bins ``(directions, batch, m)`` of data sets, by `tables` or by others of that shape."""
        cells = self._cells(self._round(datasets.reshape(-1, len(self.centre))))
        tables = self.tables if tables is None else tables
        bins = [table.take(line, mode="clip") for table, line in zip(tables, cells, strict=True)]
        return np.reshape(bins, (len(bins), *datasets.shape[:2]))


def _rounding_step(column: np.ndarray) -> float:
    """The step of a column that has ties and lies on a lattice, but for a few outliers; else 0."""
    if not 1 < len(np.unique(column)) < len(column):
        return 0.0
    step = lattice_step(column)
    return step if on_lattice(column, column, step).mean() > 0.75 else 0.0


class MaskedRoots:
    """Root kernel densities of the rows that fall in no masked bin.

    Parameters
    ----------
    axis : ModelAxis
    mask : boolean array of shape (directions, N_BINS)
    observed : ndarray

    Attributes
    ----------
    outliers : boolean array of shape (n,)
    observed : ndarray of shape (f,)
        The features of the observed sample.
    """

    def __init__(self, axis: ModelAxis, mask: np.ndarray, observed: np.ndarray) -> None:
        self.axis, self.n_merged = axis, -(-N_BINS // _MERGED)
        masked = np.take_along_axis(mask, axis.tables, axis=1)
        self.tables = np.where(masked, self.n_merged, axis.tables // _MERGED).astype(np.int16)
        bandwidth = _BANDWIDTH if len(mask) == 1 else _PROJECTED_BANDWIDTH
        scores = (np.arange(self.n_merged) * _MERGED + (_MERGED - 1) / 2) * _BIN - _REACH
        nodes = np.linspace(-_REACH, _REACH, round(2 * _REACH / bandwidth) + 1)
        kernel = np.exp(-0.5 * ((scores[:, None] - nodes) / bandwidth) ** 2)
        kernel = np.where(kernel > 1e-4, kernel / kernel.sum(axis=1, keepdims=True), 0)
        self.kernel = kernel.astype(np.float32)
        self.outliers = (axis.bins(observed[None], self.tables) == self.n_merged).any(axis=(0, 1))
        self.n_kept = len(observed) - int(self.outliers.sum())
        self.share, self.same_rows = 1.0, False
        self.observed = self(observed[None])[0]

    def thin(self, predictive: np.ndarray, same_rows: bool) -> None:
        """From now on, drop rows of each data set so that as many remain as of the observed.

        With ``same_rows``, as covariates require, they are the rows of the outliers.
        """
        self.same_rows = same_rows
        masked = (self.axis.bins(predictive[None], self.tables) == self.n_merged).any(axis=0)
        self.share = min(self.n_kept / len(self.outliers) / max(1 - masked.mean(), 1e-9), 1.0)

    def __call__(self, datasets: np.ndarray) -> np.ndarray:
        """Features ``(batch, f)``."""
        m = datasets.shape[1]
        if self.same_rows and m == len(self.outliers):
            datasets, size = datasets[:, ~self.outliers], self.n_kept
        elif (size := max(round(self.share * m), 1)) < m:
            # Evenly spaced, which is fair to a simulator that sorts its output.
            datasets = datasets.take(((np.arange(size) + 0.5) * m / size).astype(int), axis=1)
        bins = self.axis.bins(datasets, self.tables)
        if len(bins) > 1:
            bins[:, (bins == self.n_merged).any(axis=0)] = self.n_merged
        counts = count_rows(bins.reshape(-1, size), self.n_merged + 1).astype(np.float32)
        masses = counts[:, :-1] @ self.kernel
        masses *= self.n_kept / np.maximum(size - counts[:, -1:], 1)
        masses += _OFFSET
        roots = np.sqrt(masses, out=masses).reshape(len(bins), len(datasets), -1)
        return roots.swapaxes(0, 1).reshape(len(datasets), -1)
