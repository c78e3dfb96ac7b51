"""What every distance shares, and the extension of a distance on the line to several columns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone

from skabc.validation import check_count, check_data

# Returns up to the given number of data sets simulated from the model.
Pilot = Callable[[int], list[np.ndarray]]

# Points at which a distribution or quantile function is read, as features.
N_FEATURES = 64
# With fewer rows a sample is no richer than a few statistics.
_WHOLE_SAMPLE_ROWS = 20
# Steps that spread directions apart, and the number beyond which chance spreads them well enough.
_REPULSIONS, _MAX_REPELLED = 100, 60


class Distance(BaseEstimator, ABC):
    """A distance from one observed sample to many simulated ones.

    A sample is ``(n,)`` if it has one column, and ``(n, k)`` otherwise. A distance that is a norm
    between vectors computed from each sample should define `features`: `CalibratedABC` needs them.
    """

    # Whether it compares distributions, and not a few statistics or by a rule unknown to skabc.
    is_whole_sample = True
    # Beyond this value a bounded distance hardly tells near from far.
    plateau = np.inf

    def leans(self, n_rows: int) -> bool:
        """Whether a sampler should lean toward the closest draws; see `skabc.samplers.smc`."""
        return self.is_whole_sample and n_rows >= _WHOLE_SAMPLE_ROWS

    def features(self, simulated: np.ndarray) -> np.ndarray:
        """Vectors ``(batch, f)`` between which the distance is a norm, or nearly one."""
        raise NotImplementedError(f"{type(self).__name__} has no features.")

    @property
    def has_features(self) -> bool:
        """Whether the distance defines `features`."""
        return type(self).features is not Distance.features

    @property
    def is_euclidean(self) -> bool:
        """Whether the fitted distance is, up to a factor, the Euclidean one between features."""
        return False

    @property
    def pools(self) -> bool:
        """Whether the fitted distance can take several data sets joined end to end."""
        return False

    @abstractmethod
    def fit(self, observed: np.ndarray, pilot: Pilot | None = None) -> Self:
        """Do all the work that depends on the observed sample.

        ``pilot`` is for a distance that must know what the model's samples look like. What it
        simulates counts against the budget.
        """

    @abstractmethod
    def measure(self, simulated: np.ndarray) -> np.ndarray:
        """Distances ``(batch,)`` to finite samples ``(batch, m)`` or ``(batch, m, k)``."""

    def __call__(self, observed: Any, simulated: Any) -> float:
        """The distance between two samples."""
        observed, simulated = check_data(observed), check_data(simulated)
        if observed.shape[1:] != simulated.shape[1:]:
            raise ValueError(
                f"The samples differ in their columns: {observed.shape} and {simulated.shape}."
            )
        return float(clone(self).fit(observed, lambda _: [simulated]).measure(simulated[None])[0])


class SlicedDistance(Distance):
    """A distance on the line. Over several columns it is a power mean across fixed directions.

    Attributes
    ----------
    directions_ : ndarray of shape (n_projections, k), or None for one column
    """

    n_projections: int | None

    @property
    @abstractmethod
    def _power(self) -> float:
        """The exponent of the mean across directions. Raises if the arguments are invalid."""

    @abstractmethod
    def _fit_line(self, observed: np.ndarray, pilot: Pilot | None) -> None: ...

    @abstractmethod
    def _measure_line(self, simulated: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _line_features(self, simulated: np.ndarray) -> np.ndarray: ...

    @property
    def is_euclidean(self) -> bool:
        return self._power == 2

    @property
    def pools(self) -> bool:
        return True

    def _column_scales(self, observed: np.ndarray) -> np.ndarray:
        return np.array([robust_scale(column) or 1.0 for column in observed.T])

    def fit(self, observed: np.ndarray, pilot: Pilot | None = None) -> Self:
        self.power_ = self._power
        self.directions_: np.ndarray | None = None
        size = self.n_projections
        if size is not None:
            size = check_count(size, "n_projections")
        if observed.ndim == 1:
            self._fit_line(observed, pilot)
            return self
        self.directions_ = directions(observed.shape[1], size) / self._column_scales(observed)
        self.slices_ = [clone(self).fit(line) for line in self.directions_ @ observed.T]
        return self

    def measure(self, simulated: np.ndarray) -> np.ndarray:
        if self.directions_ is None:
            return self._measure_line(simulated)
        distances = [line.measure(sample) for line, sample in self._project(simulated)]
        return power_mean(np.column_stack(distances), self.power_)

    def features(self, simulated: np.ndarray) -> np.ndarray:
        if self.directions_ is None:
            return self._line_features(simulated)
        return np.hstack([line.features(sample) for line, sample in self._project(simulated)])

    def _project(self, simulated: np.ndarray) -> Iterator[tuple["SlicedDistance", np.ndarray]]:
        rows = simulated.reshape(-1, simulated.shape[2])
        for line, direction in zip(self.slices_, np.asarray(self.directions_), strict=True):
            yield line, (rows @ direction).reshape(simulated.shape[:2])


def directions(n_columns: int, size: int | None) -> np.ndarray:
    """Unit vectors ``(size, n_columns)``, evenly spread, that begin with the first axis.

    The default is k(k + 1), and at most 128: twice the number that determines a covariance.
    """
    size = size or max(min(n_columns * (n_columns + 1), 128), n_columns)
    if n_columns == 2:
        angles = np.pi * np.arange(size) / size
        return np.column_stack([np.cos(angles), np.sin(angles)]).round(15)
    # The axes, then rotations of them. The seed is part of the distance's definition.
    noise = np.random.default_rng(0).standard_normal((size // n_columns, n_columns, n_columns))
    lines = np.vstack([np.eye(n_columns), *np.linalg.qr(noise)[0]])[:size]
    # The others then repel each other, as charges would on the sphere.
    for _ in range(_REPULSIONS if size <= _MAX_REPELLED else 0):
        cosines = lines @ lines.T - np.eye(size)
        lines[n_columns:] -= 0.2 * (cosines**7 @ lines)[n_columns:]
        lines /= np.linalg.norm(lines, axis=1, keepdims=True)
    return lines


def robust_scale(sample: np.ndarray) -> float:
    """A standard deviation that outliers do not move; 0 only for a constant sample.

    It comes from the interquartile range or, where ties make that 0, from the typical deviation
    of the other values.
    """
    lower, median, upper = np.quantile(sample, [0.25, 0.5, 0.75])
    if upper > lower:
        return float(upper - lower) / 1.349
    deviations = np.abs(sample[sample != median] - median)
    return float(np.quantile(deviations, 0.5, method="lower")) if len(deviations) else 0.0


def power_mean(gaps: np.ndarray, p: float, weights: np.ndarray | None = None) -> np.ndarray:
    """(Σ w |gap|^p)^(1/p) of each row, with equal weights by default. Overwrites ``gaps``."""
    if weights is None:
        weights = np.full(gaps.shape[1], 1 / gaps.shape[1])
    if p == 2:
        return np.sqrt(np.square(gaps, out=gaps) @ weights)
    np.abs(gaps, out=gaps)
    if p == 1:
        return gaps @ weights
    largest = gaps.max(axis=1)
    if p == np.inf:
        return largest
    # Relative to the largest gap, so that a large p neither overflows nor underflows.
    gaps /= np.where(largest > 0, largest, 1)[:, None]
    return largest * (gaps**p @ weights) ** (1 / p)


def count_rows(cells: np.ndarray, n_cells: int) -> np.ndarray:
    """How often each cell occurs in each row: ``(batch, m)`` to ``(batch, n_cells)``."""
    batch = len(cells)
    flat = cells + np.arange(0, batch * n_cells, n_cells)[:, None]
    return np.bincount(flat.ravel(), minlength=batch * n_cells).reshape(batch, n_cells)
