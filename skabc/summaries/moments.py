"""Moments and autocovariances."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skabc.summaries.base import ColumnSummary
from skabc.utils.validation import check_counts


@dataclass(repr=False, eq=False)
class Moments(ColumnSummary):
    """The mean, and the central moments Σ (y - ȳ)^r / n, of each column.

    Parameters
    ----------
    orders : int or sequence of int, default=4
        The orders r; a number means 1 up to that. Order 1 is the mean.
    of : callable, optional
        An elementwise function to apply first, such as ``numpy.abs``.

    Examples
    --------
    >>> Moments(3)([0, 0, 3]).to_dict()
    {'mean': 1.0, 'variance': 2.0, 'moment3': 2.0}
    """

    orders: int | Sequence[int] = 4

    def _fit_line(self, n_rows: int) -> list[str]:
        self.orders_ = check_counts(self.orders, "orders", 1)
        return [{1: "mean", 2: "variance"}.get(r, f"moment{r}") for r in self.orders_]

    def _compute_lines(self, lines: np.ndarray) -> np.ndarray:
        moments = {1: lines.mean(axis=1)}
        power = centred = lines - moments[1][:, None]
        for order in range(2, max(self.orders_) + 1):
            power = power * centred if order > 2 else power
            moments[order] = np.vecdot(power, centred) / lines.shape[1]
        return np.column_stack([moments[order] for order in self.orders_])

    def _line_terms(self, line: np.ndarray) -> np.ndarray:
        # The second part has mean zero, and carries the error of centring on ȳ.
        x = line - line.mean()
        return np.column_stack(
            [line if r == 1 else x**r - r * np.mean(x ** (r - 1)) * x for r in self.orders_]
        )


@dataclass(repr=False, eq=False)
class Autocovariances(ColumnSummary):
    """Σ (y[t] - ȳ)(y[t - lag] - ȳ) / n, for each lag and column.

    Parameters
    ----------
    lags : int or sequence of int, default=2
        A number means 0 up to that. Lag 0 is the variance.
    center : bool, default=True
        Whether to subtract ȳ. Leave it out for a model whose mean is known to be zero.
    of : callable, optional
        An elementwise function to apply first; ``numpy.abs`` shows volatility clustering.

    Examples
    --------
    >>> Autocovariances(1)([1, -1, 1, -1]).to_dict()
    {'autocov0': 1.0, 'autocov1': -0.75}
    """

    lags: int | Sequence[int] = 2
    center: bool = True

    def _fit_line(self, n_rows: int) -> list[str]:
        self.lags_ = check_counts(self.lags, "lags", 0)
        if max(self.lags_) >= n_rows:
            raise ValueError(
                f"Lag {max(self.lags_)} needs more than the {n_rows} observations. Use fewer lags."
            )
        return [f"autocov{lag}" for lag in self.lags_]

    def _centred(self, lines: np.ndarray) -> np.ndarray:
        return lines - lines.mean(axis=-1, keepdims=True) if self.center else lines

    def _compute_lines(self, lines: np.ndarray) -> np.ndarray:
        x, n = self._centred(lines), lines.shape[1]
        sums = [np.vecdot(x[:, lag:], x[:, : max(n - lag, 0)]) for lag in self.lags_]
        return np.column_stack(sums) / n

    def _line_terms(self, line: np.ndarray) -> np.ndarray:
        x = self._centred(line)
        return np.column_stack([x * np.pad(x, (lag, 0))[: len(x)] for lag in self.lags_])
