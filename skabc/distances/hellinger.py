"""The Hellinger distance."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from skabc.distances.density import DensityDistance


@dataclass(repr=False, eq=False)
class Hellinger(DensityDistance):
    """sqrt(1 - ∫ sqrt(f g)), for density estimates f and g. It lies between 0 and 1.

    One kernel and one grid, chosen from the observed sample, serve both samples. If the data
    and the model's samples are counts on few levels, f and g are their frequencies.

    Parameters
    ----------
    bandwidth : float, optional
        The Gaussian kernel's standard deviation at the median of the data, in their units (in
        robust standard deviations, for several columns). It widens in the tails. The default
        is 0.1 robust standard deviations, and no less than the step of rounded data.
    n_projections : int, optional
        For k columns, the number of directions over which the squared distance is averaged,
        after each column is divided by a robust scale; k(k + 1) by default, up to 10 columns.

    References
    ----------
    Frazier (2020), arXiv:2006.14126.

    Examples
    --------
    >>> Hellinger()([0.1, 0.5, 0.8], [1e9, 2e9])
    1.0
    """

    bandwidth: float | None = None
    _: KW_ONLY
    n_projections: int | None = None
    plateau = 0.9

    @property
    def _power(self) -> float:
        return 2

    def _line_features(self, simulated: np.ndarray) -> np.ndarray:
        return np.sqrt(self.grid_.masses(simulated))

    def _measure_line(self, simulated: np.ndarray) -> np.ndarray:
        affinity = self._line_features(simulated) @ np.sqrt(self.masses_)
        # Rounded, so that equal frequencies are at distance exactly 0.
        return np.sqrt(np.maximum(1 - affinity.astype(float), 0).round(14))
