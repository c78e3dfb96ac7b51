"""The Cramér-von Mises distance, and its L_p relatives on the distribution function."""

import functools
from dataclasses import KW_ONLY, dataclass

import numpy as np

from skabc.distances.base import N_FEATURES, Pilot, SlicedDistance, count_rows, power_mean
from skabc.utils.samples import robust_scale
from skabc.utils.validation import check_number

# Cells of the look-up table: enough that few hold an observation, few enough to stay in cache.
_CELLS_PER_VALUE, _MAX_CELLS = 256, 2**20
# Cells in the tables of all directions together, or they would take gigabytes.
_ALL_CELLS = 2**22
# Robust standard deviations that the table spans on each side of the median.
_TABLE_REACH = 12


@dataclass(repr=False, eq=False)
class CvM(SlicedDistance):
    """(∫ |F - G|^p dH)^(1/p), for empirical distribution functions F and G, and H of both pooled.

    At a tie the integrand is the mean of its left and right limits, so that rounded data pull
    the fit in neither direction. For p = 2 and no ties, nm/(n + m) times the squared distance is
    the two-sample Cramér-von Mises statistic.

    Parameters
    ----------
    p : float, default=2
        The order, at least 1. ``numpy.inf`` gives the Kolmogorov-Smirnov distance.
    n_projections : int, optional
        For k columns, the number of directions to average over, after each column is divided by
        a robust scale; k(k + 1) by default, up to 10 columns.

    Examples
    --------
    >>> CvM(p=np.inf)([0, 1, 2, 3], [2, 3, 4, 5])
    0.5
    """

    p: float = 2
    _: KW_ONLY
    n_projections: int | None = None

    @property
    def plateau(self) -> float:  # type: ignore[override]
        # A far wider sample about the same centre has |F - G| uniform on (0, ½).
        return 0.85 * 0.5 * (1 + self._power) ** (-1 / self._power)

    @property
    def _power(self) -> float:
        return check_number(self.p, "p", 1)

    def _fit_line(self, observed: np.ndarray, pilot: Pilot | None) -> None:
        if np.ptp(observed) == 0 and observed[0] % 1:
            raise ValueError(
                f"The data are constant ({len(observed)} sample(s)), so a distance on ranks cannot "
                "tell near from far. Use the Wasserstein distance."
            )
        self.values_, self.counts_ = np.unique(observed, return_counts=True)
        # F on each gap between observed values, from minus to plus infinity.
        self.cdf_ = np.append(0, np.cumsum(self.counts_)) / len(observed)
        max_cells = min(_MAX_CELLS, _ALL_CELLS // self._n_lines)
        bulk = np.median(observed), _TABLE_REACH * robust_scale(observed)
        self.table_ = _CDFTable(self.values_, self.cdf_, *bulk, max_cells)
        # Features: the distribution function between observations, at evenly spaced levels.
        levels = (np.arange(N_FEATURES) + 0.5) / N_FEATURES
        gaps = np.searchsorted((self.cdf_[:-1] + self.cdf_[1:]) / 2, levels)
        gaps, counts = np.unique(gaps, return_counts=True)
        step = np.diff(self.values_).min(initial=np.ptp(self.values_) or 1.0)
        ends = np.concatenate([[self.values_[0] - step], self.values_, [self.values_[-1] + step]])
        self.nodes_ = (ends[gaps] + ends[gaps + 1]) / 2
        self.node_weights_ = np.sqrt(counts / N_FEATURES)
        self.node_table_ = _CDFTable(self.nodes_, np.arange(len(gaps) + 1), *bulk, max_cells)

    def _line_features(self, simulated: np.ndarray) -> np.ndarray:
        cells, _ = self.node_table_.look_up(simulated.ravel())
        counts = count_rows(cells.reshape(simulated.shape), len(self.nodes_) + 1)
        return counts[:, :-1].cumsum(axis=1) * (self.node_weights_ / simulated.shape[1])

    def _measure_line(self, simulated: np.ndarray) -> np.ndarray:
        ordered = np.sort(simulated, axis=1)
        flat = ordered.ravel()
        if self.power_ in (2, np.inf) and not (flat[1:] == flat[:-1]).any():
            cdf, tied = self.table_.look_up(flat)
            if not tied:
                return self._without_ties(cdf.reshape(ordered.shape))
        return self._any_order(ordered)

    def _without_ties(self, cdf: np.ndarray) -> np.ndarray:
        """The distance for p = 2 or ∞ from F at the simulated values alone, if none is tied.

        F - G starts and ends at 0, so the jumps of its cube sum to 0. That gives the sum of
        squares over the observed points in terms of the sum over the simulated points.
        """
        n, m = self.counts_.sum(), cdf.shape[1]
        cdf -= (np.arange(m) + 0.5) / m
        if self.power_ == np.inf:
            return power_mean(cdf, np.inf) + 0.5 / m
        cubes = np.diff(self.cdf_) ** 2 @ self.counts_
        constant = (cubes / 6 + n / (12 * m**2) + 1 / (4 * m)) / (n + m)
        return np.sqrt(np.vecdot(cdf, cdf) / m + constant)

    def _any_order(self, ordered: np.ndarray) -> np.ndarray:
        """The distance from F - G on both sides of every pooled point."""
        m, n_gaps = ordered.shape[1], len(self.cdf_)
        below = np.searchsorted(self.values_, ordered)
        up_to = below + (self.values_.take(below, mode="clip") == ordered)
        gaps = [
            self.cdf_[below] - _run_starts(ordered) / m,
            self.cdf_[up_to] - (m - _run_starts(ordered[:, ::-1])[:, ::-1]) / m,
            self.cdf_[:-1] - count_rows(up_to, n_gaps).cumsum(axis=1)[:, :-1] / m,
            self.cdf_[1:] - count_rows(below, n_gaps).cumsum(axis=1)[:, :-1] / m,
        ]
        weights = np.concatenate([np.ones(2 * m), self.counts_, self.counts_])
        return power_mean(np.hstack(gaps), self.power_, weights / weights.sum())


def _run_starts(ordered: np.ndarray) -> np.ndarray:
    """For each entry of sorted rows, the position of the first entry equal to it."""
    starts = np.zeros(ordered.shape, np.intp)
    starts[:, 1:] = (ordered[:, 1:] != ordered[:, :-1]) * np.arange(1, ordered.shape[1])
    return np.maximum.accumulate(starts, axis=1)


class _CDFTable:
    """The exact empirical distribution function, several times faster than by binary search.

    F is constant on a cell of a regular grid unless an observation lies in it, so only the
    values in those few cells need a search.
    """

    def __init__(
        self, values: np.ndarray, cdf: np.ndarray, centre: float, reach: float, max_cells: int
    ) -> None:
        self.values, self.cdf = values, cdf
        self.low, self.high = max(values[0], centre - reach), min(values[-1], centre + reach)
        # A margin, so that the cells which take everything beyond the table are empty.
        margin = (self.high - self.low) / 64 or max(abs(centre), 1.0)
        self.low, self.high = self.low - margin, self.high + margin
        self.n_cells = min(_CELLS_PER_VALUE * len(values), max_cells)
        self.rate = self.n_cells / (self.high - self.low)

    @functools.cached_property
    def table(self) -> np.ndarray:
        """F on each cell, or -1 if it is not constant. Many fits never look at it."""
        occupied = self._cells(self.values)
        table = self.cdf[np.searchsorted(occupied, np.arange(self.n_cells + 1))]
        table[occupied] = -1
        return table

    def _cells(self, values: np.ndarray) -> np.ndarray:
        position = values.clip(self.low, self.high)
        position -= self.low
        position *= self.rate
        return position.astype(np.intp)

    def look_up(self, values: np.ndarray) -> tuple[np.ndarray, bool]:
        """F just below ``values``, and whether one of them equals an observation."""
        cdf = self.table.take(self._cells(values), mode="clip")
        unknown = np.flatnonzero(cdf < 0)
        values = values[unknown]
        below = np.searchsorted(self.values, values)
        cdf[unknown] = self.cdf[below]
        return cdf, bool((self.values.take(below, mode="clip") == values).any())
