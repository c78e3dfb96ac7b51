"""The ABC posterior at each tolerance, and the one rule that chooses among them.

The effective sample size dips where a broad region rests on a few heavy draws. Below that the
region has no draws at all, and the size looks healthy again. So the tolerance falls only through
levels that are well covered, by the measure (Σ w)² / Σ h w². The emphasis h is 1 in the bulk and
grows as the fourth power of a draw's z-score, which is its part in the error of a variance.
"""

from collections.abc import Callable, Sequence

import numpy as np

from skabc.samplers.base import TIE, Particles
from skabc.samplers.importance import ImportanceSample
from skabc.utils.weights import normalise

# h = (z² / 3)², between 1 and this squared. With no limit, an infinite variance would never let
# the tolerance fall.
_KURTOSIS, _MOST = 3.0, 10.0

Test = Callable[[np.ndarray], np.ndarray]  # which of some points lie in a region


class Levels:
    """Importance samples taken together, each in proportion to its simulations.

    Attributes
    ----------
    tolerances, counts, sizes : ndarray
        Rising tolerances, which split no tie and are at least ``least``. For each, the draws
        within it and their effective size, (Σ w)² / Σ w².
    """

    def __init__(self, samples: Sequence[ImportanceSample], least: float) -> None:
        total, samples = sum(s.n_simulated for s in samples), [s for s in samples if len(s)]
        outputs = np.concatenate([sample.outputs for sample in samples])
        order = np.argsort(outputs[:, 0], kind="stable")
        self._points = np.concatenate([sample.points for sample in samples]).take(order, 0)
        self._outputs = outputs.take(order, 0)
        shared = [s.log_weights + np.log(s.n_simulated / total) for s in samples]
        self._log_weights = np.concatenate(shared)[order]
        distances = np.append(np.maximum(self._outputs[:, 0], least), np.inf)
        ends = np.flatnonzero(distances[1:] > distances[:-1] * TIE)
        self.tolerances, self.counts = distances[ends], ends + 1
        self._weights = weights = normalise(self._log_weights)
        self._masses, self.sizes = weights.cumsum()[ends], running_size(weights)[ends]
        self.count_only(None)

    def count_only(self, region: Test | None) -> None:
        """From now on, only the draws in a region count toward coverage; with None, all do."""
        self._counted = self._weights * (region(self._points) if region else 1) + 1e-150

    def index(self, tolerance: float) -> int:
        """That of the lowest level at or above a tolerance, or else the highest."""
        return min(int(self.tolerances.searchsorted(tolerance)), len(self.tolerances) - 1)

    def first_with(self, size: float, start: int = 0) -> int:
        """The first level from ``start`` up that has this effective size, or else the largest."""
        return start + int(np.argmax(self.sizes[start:] >= min(size, self.sizes[start:].max())))

    def descend(self, level: int, wanted: float) -> int:
        """The lowest level that can be reached from this one, through the coverage ``wanted``."""
        while True:  # The z-scores are taken afresh each time that the mass has halved.
            rows = slice(self.counts[level])
            coverage = running_size(self._counted[rows], self._scorer(level)(self._points[rows]))
            short = np.flatnonzero(coverage[self.counts[: level + 1] - 1] < wanted)
            reached = min(int(short[-1]) + 1, level) if len(short) else 0
            half = min(int(self._masses.searchsorted(self._masses[level] / 2)), level - 1)
            if reached > half:
                return reached
            level = half

    def _scorer(self, level: int) -> Callable[[np.ndarray], np.ndarray]:
        """The function that gives h ``(n, d)``, for each parameter of the posterior at a level."""
        weights, points = (x[: self.counts[level]] for x in (self._counted, self._points))
        mean = weights @ points / weights.sum()
        scale = weights.sum() / (_KURTOSIS * weights @ (points - mean) ** 2 + 1e-300)
        return lambda points: ((points - mean) ** 2 * scale).clip(1, _MOST) ** 2

    def emphasis(self, level: int, survives: Test | None) -> Callable[[np.ndarray], np.ndarray]:
        """The function that gives each point its largest h: next to 0 in a dying region."""
        scorer = self._scorer(level)
        return lambda x: scorer(x).max(axis=1) * (survives(x) if survives else 1) + 1e-30

    def particles(self, level: int) -> Particles:
        """The posterior at a level."""
        rows = slice(self.counts[level])
        weights, tolerance = normalise(self._log_weights[rows]), float(self.tolerances[level])
        log_mass = self._log_weights[rows].max() - np.log(weights.max())
        return Particles(
            self._points[rows], weights, self._outputs[rows], tolerance, log_mass=log_mass
        )


def running_size(weights: np.ndarray, emphasis: np.ndarray | None = None) -> np.ndarray:
    """(Σ w)² / Σ h w² over the first 1, 2, ... draws; the least over the columns of h."""
    squares = weights**2 if emphasis is None else weights**2 * emphasis.T
    totals = np.atleast_2d(squares).cumsum(axis=1).max(axis=0)
    # Just above the true ratio, so that n equal weights reach an effective size of n.
    return TIE * weights.cumsum() ** 2 / (totals + 1e-300)
