"""The Wasserstein distance."""

import functools
from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np

from skabc.distances.base import N_FEATURES, Pilot, SlicedDistance, power_mean
from skabc.utils.validation import check_number, check_option

# "auto" solves exactly up to this many rows: about half a millisecond a data set.
_AUTO_EXACT_ROWS = 100
# The cost matrix and the solver take about 50 bytes for each pair of rows.
_MAX_EXACT_ROWS = 5000
# Up to so many rows, an assignment costs less than a call of the general solver. At higher
# powers its costs could underflow.
_MOST_ASSIGNED, _MOST_POWER = 64, 4
# A cost above this share of the greatest keeps its digits. Each solve gains several.
_LEAST_COST, _MAX_SOLVES = 1e-9, 100


@dataclass(repr=False, eq=False)
class Wasserstein(SlicedDistance):
    """W_p = (∫ |F⁻¹(u) - G⁻¹(u)|^p du)^(1/p), in the units of the data.

    Parameters
    ----------
    p : float, default=1
        The order, at least 1.
    method : {"auto", "exact", "sliced"}, default="auto"
        For several columns: optimal transport under the Euclidean distance, solved by POT, or
        the power mean of W_p over directions. "auto" is exact up to 100 rows.
    n_projections : int, optional
        The number of slices; k(k + 1) for k columns by default, up to 10 columns.

    Attributes
    ----------
    method_ : {"exact", "sliced"}

    References
    ----------
    Bernton, Jacob, Gerber and Robert (2019), JRSS B 81, 235-269.

    Examples
    --------
    >>> Wasserstein()([0, 1, 2], [2, 3, 4])
    2.0
    """

    p: float = 1
    _: KW_ONLY
    method: str = "auto"
    n_projections: int | None = None
    _standardises = False

    @property
    def _power(self) -> float:
        return check_number(self.p, "p", 1)

    def fit(self, observed: np.ndarray, pilot: Pilot | None = None) -> Self:
        check_option(self.method, "method", ("auto", "exact", "sliced"))
        small = len(observed) <= _AUTO_EXACT_ROWS and self._power < np.inf
        exact = observed.ndim == 1 or self.method == "exact" or (self.method == "auto" and small)
        self.method_ = "exact" if exact else "sliced"
        self.solves_ = exact and observed.ndim > 1
        if self.solves_ and (self._power == np.inf or len(observed) > _MAX_EXACT_ROWS):
            raise ValueError(
                f"Exact transport on several columns needs a finite p and at most "
                f"{_MAX_EXACT_ROWS:,} rows; got p={self.p} and {len(observed):,} rows. "
                "Use method='sliced'."
            )
        self.observed_ = observed
        return super().fit(observed, pilot)

    @property
    def is_euclidean(self) -> bool:
        return self._power == 2 and not self.solves_

    @property
    def pools(self) -> bool:
        return not self.solves_

    def measure(self, simulated: np.ndarray) -> np.ndarray:
        if not self.solves_:
            return super().measure(simulated)
        if simulated.shape[1] == len(self.observed_) <= _MOST_ASSIGNED and self.p <= _MOST_POWER:
            return _assign(self.observed_, simulated, self.p)
        return np.array([_transport(self.observed_, sample, self.p) for sample in simulated])

    def _fit_line(self, observed: np.ndarray, pilot: Pilot | None) -> None:
        self.observed_ = np.sort(observed)

    def _line_features(self, simulated: np.ndarray) -> np.ndarray:
        """The means of the quantile function over equal stretches."""
        size = min(N_FEATURES, len(self.observed_))
        stretch, theirs, lengths = _quantile_steps(size, simulated.shape[1])
        pieces = np.sort(simulated, axis=1).take(theirs, axis=1) * (size * lengths)
        return np.add.reduceat(pieces, np.searchsorted(stretch, np.arange(size)), axis=1)

    def _measure_line(self, simulated: np.ndarray) -> np.ndarray:
        ordered = np.sort(simulated, axis=1)
        if ordered.shape[1] == len(self.observed_):
            ordered -= self.observed_
            return power_mean(ordered, self.power_)
        ours, theirs, lengths = _quantile_steps(len(self.observed_), ordered.shape[1])
        return power_mean(ordered[:, theirs] - self.observed_[ours], self.power_, lengths)


@functools.lru_cache(maxsize=32)
def _quantile_steps(n: int, m: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The intervals of (0, 1) where both quantile functions are flat: two ranks and a length."""
    starts = np.union1d(np.arange(n) * m, np.arange(m) * n)
    return starts // m, starts // n, np.diff(starts, append=n * m) / (n * m)


def _assign(observed: np.ndarray, simulated: np.ndarray, p: float) -> np.ndarray:
    """Exact W_p for a batch of samples as long as the data: the best plan pairs the rows."""
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist

    batch, n, k = simulated.shape
    lengths = cdist(simulated.reshape(-1, k), observed).reshape(batch, n, n)
    costs = np.nan_to_num(lengths / lengths.max(axis=(1, 2), keepdims=True).clip(1e-300)) ** p
    partners = np.array([linear_sum_assignment(cost)[1] for cost in costs])
    return power_mean(np.take_along_axis(lengths, partners[..., None], 2)[..., 0], p)


def _transport(observed: np.ndarray, simulated: np.ndarray, p: float) -> float:
    """Exact W_p, or NaN if the problem cannot be solved."""
    import ot
    from scipy.spatial.distance import cdist

    lengths = cdist(observed, simulated)
    n, m = lengths.shape
    # The solver's thresholds are absolute, so it gets costs of order one. If the result is far
    # smaller it has lost its digits, and it is found again with the longest moves capped.
    cap = lengths.max()
    for _ in range(_MAX_SOLVES):
        if not 0 < cap < np.inf:
            return 0.0 if cap == 0 else np.nan
        plan, log = ot.emd(
            np.full(n, 1 / n),
            np.full(m, 1 / m),
            (np.minimum(lengths, cap) / cap) ** p,
            numItermax=100_000 + 100 * n * m,
            log=True,
            center_dual=False,
            check_marginals=False,
        )
        if log["result_code"] != 1:
            break
        moved = plan > 0.5 / (n * m)  # Masses are multiples of 1 / nm, but for rounding.
        distance = float(power_mean(lengths[moved][None], p, plan[moved])[0])
        if (distance / cap) ** p > _LEAST_COST:
            return distance
        cap = distance * (2 * n * m) ** (1 / p)  # No better plan makes so long a move.
    return np.nan
