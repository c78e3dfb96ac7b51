"""The energy distance."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from scipy.special import beta

from skabc.distances.base import Pilot, SlicedDistance
from skabc.distances.cvm import CvM


@dataclass(repr=False, eq=False)
class Energy(SlicedDistance):
    """sqrt(2 E|X - Y| - E|X - X'| - E|Y - Y'|), by sorting.

    For one column it is exact, and in the square root of the data's units. For several, each is
    divided by a robust scale, and a length is taken as a multiple of its mean projection.

    Parameters
    ----------
    n_projections : int, optional
        The number of directions; k(k + 1) for k columns by default, up to 10 columns.

    References
    ----------
    Székely and Rizzo (2013), Journal of Statistical Planning and Inference 143, 1249-1272.

    Examples
    --------
    >>> Energy()([0], [2])
    2.0
    """

    _: KW_ONLY
    n_projections: int | None = None

    @property
    def _power(self) -> float:
        return 2

    @property
    def is_euclidean(self) -> bool:
        return False  # The features leave out the tails.

    def measure(self, simulated: np.ndarray) -> np.ndarray:
        if simulated.ndim == 2:
            return super().measure(simulated)
        # The mean length of a unit vector's projection on a random direction.
        shortening = beta(0.5, simulated.shape[2] / 2) / np.pi
        return super().measure(simulated) / np.sqrt(shortening)

    def _fit_line(self, observed: np.ndarray, pilot: Pilot | None) -> None:
        self.centre_ = np.median(observed)
        self.observed_ = np.sort(observed) - self.centre_
        self.sums_ = np.cumulative_sum(self.observed_, include_initial=True)
        self.spread_ = _mean_gap(self.observed_)
        ranks = CvM()
        ranks._n_lines = self._n_lines
        self.ranks_ = ranks.fit(observed) if np.ptp(observed) else None

    def _line_features(self, simulated: np.ndarray) -> np.ndarray:
        return self.ranks_.features(simulated) if self.ranks_ else simulated.mean(1, keepdims=True)

    def _measure_line(self, simulated: np.ndarray) -> np.ndarray:
        ordered = np.sort(simulated, axis=1) - self.centre_
        n, below = len(self.observed_), np.searchsorted(self.observed_, ordered)
        to_data = ordered * (2 * below - n) + self.sums_[-1] - 2 * self.sums_.take(below)
        squared = 2 * to_data.mean(axis=1) / n - self.spread_ - _mean_gap(ordered)
        return np.sqrt(np.maximum(squared, 0))


def _mean_gap(ordered: np.ndarray) -> np.ndarray:
    """E|X - X'| of each sorted sample."""
    m = ordered.shape[-1]
    return ordered @ (2 * (2 * np.arange(m) + 1 - m) / m**2)
