"""Coordinates without bounds, for points that have them."""

import numpy as np
from scipy import special, stats


class Unbounding:
    """Probits of intervals, and logs of half-lines, for the ``continuous`` coordinates."""

    def __init__(self, limits: np.ndarray, continuous: np.ndarray) -> None:
        self.dim, self.continuous = len(limits), continuous
        self._low, self._high = limits.T
        below, above = np.isfinite(limits.T) & self.continuous
        self.bounded, self._both, self._one = below | above, below & above, below ^ above
        self._edge = np.where(below, self._low, self._high)[self._one]
        self._side = np.where(below, 1.0, -1.0)[self._one]
        self._start, self._width = self._low[self._both], (self._high - self._low)[self._both]

    @np.errstate(over="ignore")
    def points(self, u: np.ndarray) -> np.ndarray:
        """The points at coordinates ``(n, d)``."""
        points = u.copy()
        points[:, self._both] = self._start + self._width * special.ndtr(u[:, self._both])
        points[:, self._one] = self._edge + self._side * np.exp(u[:, self._one])
        return points

    def coordinates(self, points: np.ndarray) -> np.ndarray:
        """The inverse of `points`."""
        u, shares = points.copy(), (points[:, self._both] - self._start) / self._width
        u[:, self._both] = special.ndtri(shares.clip(1e-300, 1 - 1e-16))
        u[:, self._one] = np.log(np.abs(points[:, self._one] - self._edge).clip(1e-300))
        return u

    def log_slopes(self, u: np.ndarray) -> np.ndarray:
        """``(n,)``: the log determinant of the derivative of `points`."""
        slopes = (stats.norm.logpdf(u[:, self._both]) + np.log(self._width)).sum(axis=1)
        return slopes + u[:, self._one].sum(axis=1)
