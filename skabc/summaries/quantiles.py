"""Quantiles, and robust statistics made of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skabc.summaries.base import ColumnSummary
from skabc.utils.validation import check_count


@dataclass(repr=False, eq=False)
class Quantiles(ColumnSummary):
    """Quantiles of each column, interpolated as in `numpy.quantile`.

    Parameters
    ----------
    levels : int or sequence of float, default=7
        Fractions from 0 to 1. A number q means 1 / (q + 1), ..., q / (q + 1).
    of : callable, optional
        An elementwise function to apply first, such as ``numpy.abs``.

    Examples
    --------
    >>> Quantiles(3)(range(9)).to_dict()
    {'q0.25': 2.0, 'q0.5': 4.0, 'q0.75': 6.0}
    """

    levels: int | Sequence[float] = 7

    def _fit_line(self, n_rows: int) -> list[str]:
        if np.ndim(self.levels) == 0:
            count = check_count(self.levels, "levels, unless it is a list of fractions,")
            self.levels_ = np.arange(1, count + 1) / (count + 1)
        else:
            self.levels_ = np.array(self.levels, float).ravel()
        if not (len(self.levels_) and ((self.levels_ >= 0) & (self.levels_ <= 1)).all()):
            raise ValueError(f"levels must be fractions from 0 to 1; got {self.levels!r}.")
        return [f"q{level:.4g}" for level in self.levels_]

    def _compute_lines(self, lines: np.ndarray) -> np.ndarray:
        return _quantiles(lines, self.levels_)


@dataclass(repr=False, eq=False)
class Octiles(ColumnSummary):
    """Robust location, scale, skewness and kurtosis of each column, from its octiles E1 to E7.

    They are the median E4, the range R = E6 - E2, (E6 + E2 - 2 E4) / R and
    (E7 - E5 + E3 - E1) / R.

    Parameters
    ----------
    of : callable, optional
        An elementwise function to apply first, such as ``numpy.abs``.

    References
    ----------
    Drovandi and Pettitt (2011), Computational Statistics & Data Analysis 55, 2541-2556.

    Examples
    --------
    >>> Octiles()(range(9)).to_dict()
    {'median': 4.0, 'iqr': 4.0, 'skewness': 0.0, 'kurtosis': 1.0}
    """

    def _fit_line(self, n_rows: int) -> list[str]:
        return ["median", "iqr", "skewness", "kurtosis"]

    def _compute_lines(self, lines: np.ndarray) -> np.ndarray:
        e1, e2, e3, e4, e5, e6, e7 = _quantiles(lines, np.arange(1, 8) / 8).T
        iqr = e6 - e2
        return np.column_stack([e4, iqr, (e6 + e2 - 2 * e4) / iqr, (e7 - e5 + e3 - e1) / iqr])


def _quantiles(lines: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """`numpy.quantile` of each row, by one sort, which is faster than its partitions."""
    ordered = np.sort(lines, axis=1)
    positions = levels * (lines.shape[1] - 1)
    below, above = (ordered[:, f(positions).astype(int)] for f in (np.floor, np.ceil))
    values = below + positions % 1 * (above - below)
    values[np.isnan(ordered[:, -1])] = np.nan
    return values
