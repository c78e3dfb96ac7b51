"""The Euclidean distance between scaled summary statistics."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skabc.distances.base import Distance
from skabc.summaries import as_summary
from skabc.utils.samples import robust_scale

# Simulations behind the scales, which they give to about 4%.
_N_PILOT = 1000


@dataclass(repr=False, eq=False)
class Summaries(Distance):
    """The norm of (s(simulated) - s(observed)) / scales.

    Parameters
    ----------
    summary : None, callable, Summary, or a list of these
        See `skabc.summaries.as_summary`.
    scales : float or array of shape (f,), optional
        By default, each summary's robust standard deviation over simulations from the prior; 1
        where there is no model to simulate from.

    Attributes
    ----------
    summary_ : skabc.summaries.JointSummary
    scales_ : ndarray of shape (f,)

    Examples
    --------
    >>> Summaries([np.min, np.max])([0, 1], [3, 5])
    5.0
    """

    summary: Any = None
    scales: Any = None
    is_whole_sample = False

    def fit(self, observed: np.ndarray, pilot: Any = None) -> Self:
        self.fit_unscaled(observed, pilot)
        if self.scales is None and hasattr(pilot, "pairs"):
            self.rescale(pilot)
        return self

    def fit_unscaled(self, observed: np.ndarray, pilot: Any = None) -> None:
        """Fit the summary, and spend no simulations on scales."""
        self.summary_ = as_summary(self.summary, observed, pilot)
        # These stay for a summary that never varies.
        self.scales_ = np.ones(len(self.summary_.names))
        if self.scales is not None:
            scales = np.asarray(self.scales, float)
            if scales.shape not in ((), self.scales_.shape) or not (scales > 0).all():
                raise ValueError(
                    f"scales must be one positive number, or one for each of the "
                    f"{len(self.scales_)} summaries; got {self.scales!r}."
                )
            self.scales_ *= scales

    def rescale(self, pilot: Any, size: int = _N_PILOT) -> None:
        """Take the scales from up to ``size`` of a pilot's simulations."""
        values = pilot.pairs(size, self.summary_, len(self.scales_))[1]
        if len(values):
            spreads = self.spreads(values)
            self.scales_ = np.where(spreads > 0, spreads, self.scales_)

    def spreads(self, values: np.ndarray) -> np.ndarray:
        """Robust standard deviations of summaries ``(n, f)``.

        A constant gets its distance from the observed value, so that it cannot drown the others.
        """
        gaps = values - self.summary_.observed
        return np.array([robust_scale(column) or abs(column[0]) for column in gaps.T])

    @property
    def is_euclidean(self) -> bool:
        return True

    def features(self, simulated: np.ndarray) -> np.ndarray:
        """The summaries ``(batch, f)``, not scaled."""
        return self.summary_(simulated)

    def measure(self, simulated: np.ndarray) -> np.ndarray:
        return self.measure_with_gaps(simulated)[:, 0]

    def measure_with_gaps(self, simulated: np.ndarray) -> np.ndarray:
        """``(batch, 1 + f)``: the distance, then simulated minus observed summaries, scaled."""
        gaps = (self.features(simulated) - self.summary_.observed) / self.scales_
        return np.column_stack([np.sqrt(np.vecdot(gaps, gaps)), gaps])
