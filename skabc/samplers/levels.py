"""Choosing the tolerance: what the pooled draws give at each level of distance."""

import numpy as np

from skabc.samplers.base import Particles
from skabc.utils.weights import moments, normalise, whitener

# Distances within this factor of each other differ by rounding alone, and count as tied.
TIE = 1 + 1e-10
# Halving the effective size should halve the accepted mass. It is worth it if the mass falls by
# this factor, as it does where a broad region that fits tolerably drops out.
_MASS_GAIN = 20.0
# A draw is in a tail beyond this mean square of its standardised coordinates. Further out its
# weight counts for more in proportion, up to a factor: with more, negligible tails hold a run up.
_TAIL, _TAIL_FACTOR = 2.0, 3.0


class Levels:
    """Weighted draws, and the ABC posterior at each tolerance that splits no tie.

    Attributes
    ----------
    tolerances, masses, sizes : ndarray
        Rising tolerances, none below ``floor``; the accepted mass, and its effective size.
    """

    def __init__(
        self, points: np.ndarray, outputs: np.ndarray, log_weights: np.ndarray, floor: float
    ) -> None:
        order = np.argsort(outputs[:, 0], kind="stable")
        self._points, self._outputs = points.take(order, 0), outputs.take(order, 0)
        self._log_weights = log_weights[order]
        self._weights = weights = normalise(self._log_weights)
        distances = np.append(np.maximum(self._outputs[:, 0], floor), np.inf)
        self._ends = np.flatnonzero(distances[1:] > distances[:-1] * TIE)
        self.tolerances, self.masses = distances[self._ends], weights.cumsum()[self._ends]
        # Just above the true ratio, so that n equal weights reach an effective size of n.
        self.sizes = TIE * self.masses**2 / ((weights**2).cumsum()[self._ends] + 1e-300)

    def count(self, level: int) -> int:
        """The number of draws within the tolerance of this index."""
        return int(self._ends[level]) + 1

    def particles(self, level: int, history: list[dict[str, float]]) -> Particles:
        """The posterior at the tolerance of this index."""
        rows = slice(self.count(level))
        weights, tolerance = normalise(self._log_weights[rows]), float(self.tolerances[level])
        return Particles(self._points[rows], weights, self._outputs[rows], tolerance, None, history)

    def descend(self, tolerance: float, target: float, *, wary: bool = False) -> int:
        """The level reached from ``tolerance`` without passing one that falls short of ``target``.

        Below the level at which a heavy tail rests on a few draws it has none, and the effective
        size looks good again. If ``wary``, a level also falls short if one draw in a tail carries
        much. If the start itself falls short, this is the first level above it that does not.
        """
        start = min(int(self.tolerances.searchsorted(tolerance)), len(self.sizes) - 1)
        sizes = np.minimum(self.sizes, self._tail_sizes(start)) if wary else self.sizes
        if sizes[start] < target:
            return start + _first_reaching(self.sizes[start:], target)
        short = np.flatnonzero(sizes[:start] < target)
        return int(short[-1]) + 1 if len(short) else 0

    def _tail_sizes(self, level: int) -> np.ndarray:
        """The effective sizes that the heaviest draws allow, by the tails of the level given."""
        rows = slice(self.count(level))
        mean, covariance = moments(self._points[rows], normalise(self._log_weights[rows]))
        white = (self._points - mean) @ whitener(covariance)
        factors = (np.vecdot(white, white) / (_TAIL * len(mean))).clip(1, _TAIL_FACTOR)
        heaviest = np.maximum.accumulate(self._weights * factors)[self._ends]
        return (self.masses / (heaviest + 1e-150)) ** 2


def choose_level(sizes: np.ndarray, masses: np.ndarray, target: float) -> int:
    """The lowest tolerance with the target effective size, or with half if that is far lower.

    ``sizes`` and ``masses`` are for rising tolerances. If none is enough, the best will do.
    """
    half, full = _first_reaching(sizes, target / 2), _first_reaching(sizes, target)
    return half if masses[full] > _MASS_GAIN * masses[half] else full


def _first_reaching(sizes: np.ndarray, target: float) -> int:
    return int(np.argmax(sizes >= min(target, sizes.max())))
