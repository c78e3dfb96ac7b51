"""Far from the data a bounded distance is flat, so an unbounded one leads the way there."""

import numpy as np

from skabc.distances import Wasserstein
from skabc.samplers.base import Measure
from skabc.utils.samples import robust_scale

# Simulations that must come within the plateau to show that a run has found the data.
_FOUND = 10

LOST = (
    "The search found no simulation close to the data, so the result means little. Check that "
    "the prior covers them, narrow it, or raise n_simulations."
)


class Guide:
    """The Wasserstein distance on an asinh scale: it has no maximum, and resists outliers."""

    def __init__(self, observed: np.ndarray) -> None:
        columns = observed.reshape(len(observed), -1).T
        self.centre = np.median(columns, axis=1)
        self.scale = np.array([robust_scale(column) or 1.0 for column in columns])
        self.distance = Wasserstein(method="sliced").fit(self._warp(observed))

    def _warp(self, data: np.ndarray) -> np.ndarray:
        return np.arcsinh((data - self.centre) / self.scale)

    def __call__(self, datasets: np.ndarray) -> np.ndarray:
        return self.distance.measure(self._warp(datasets))


class StalledError(Exception):
    """A run is still on the plateau of its distance."""


class PlateauWatch:
    """A measure that raises `StalledError` if ``patience`` simulations do not leave the plateau."""

    def __init__(self, measure: Measure, plateau: float, patience: int) -> None:
        self.measure, self.plateau, self.patience = measure, plateau, patience
        self.n_spent = self.n_close = 0

    def __call__(self, points: np.ndarray) -> np.ndarray:
        if self.n_spent >= self.patience and self.n_close < _FOUND:
            raise StalledError
        distances = self.measure(points)
        self.n_spent += len(points)
        self.n_close += int((distances < self.plateau).sum())
        return distances
