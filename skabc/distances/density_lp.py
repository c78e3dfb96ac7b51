"""L_p distances between densities, among them total variation."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from skabc.distances.base import power_mean
from skabc.distances.density import DensityDistance
from skabc.utils.validation import check_number


@dataclass(repr=False, eq=False)
class DensityLp(DensityDistance):
    """(∫ |f - g|^p)^(1/p), for the density estimates f and g of `Hellinger`.

    The densities are those of asinh((x - median) / (2 robust sds)), so the distance has no units.
    Simulated mass far from every observation counts as if it lay at one place.

    Parameters
    ----------
    p : float, default=2
        The order, at least 1; it may be ``numpy.inf``.
    bandwidth, n_projections
        As for `Hellinger`.
    """

    p: float = 2
    _: KW_ONLY
    bandwidth: float | None = None
    n_projections: int | None = None

    @property
    def _power(self) -> float:
        return check_number(self.p, "p", 1)

    def _measure_line(self, simulated: np.ndarray) -> np.ndarray:
        spacing = self.grid_.spacing
        gaps = (self.grid_.masses(simulated) - self.masses_).astype(float) / spacing
        return power_mean(gaps, self.power_, np.full(gaps.shape[1], spacing))


@dataclass(repr=False, eq=False)
class TotalVariation(DensityDistance):
    """½ ∫ |f - g| = 1 - ∫ min(f, g), for the density estimates f and g of `Hellinger`.

    Parameters
    ----------
    bandwidth, n_projections
        As for `Hellinger`.

    Examples
    --------
    >>> TotalVariation()([0, 0, 1, 1], [0, 1, 1, 1])
    0.25
    """

    bandwidth: float | None = None
    _: KW_ONLY
    n_projections: int | None = None
    plateau = 0.9

    @property
    def _power(self) -> float:
        return 1

    def _measure_line(self, simulated: np.ndarray) -> np.ndarray:
        overlap = np.minimum(self.grid_.masses(simulated), self.masses_).sum(axis=1, dtype=float)
        return np.maximum(1 - overlap, 0).round(14)
