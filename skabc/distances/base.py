"""What every distance shares, and the extension of a distance on the line to several columns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone

from skabc.utils.data import check_data
from skabc.utils.samples import robust_scale
from skabc.utils.validation import check_count

# Returns up to the given number of data sets simulated from the model.
Pilot = Callable[[int], list[np.ndarray]]

# Points at which a distribution or quantile function is read, as features.
N_FEATURES = 64
# Steps that spread directions apart, and the number beyond which chance spreads them well enough.
_REPULSIONS, _MAX_REPELLED = 100, 60
# Each direction takes a pass over a data set, and is stored with a number for each column.
_MAX_DIRECTIONS = 4000
# Each keeps the projected data, at 8 to 24 bytes a row.
_MAX_PROJECTED = 128_000_000
# Directions projected on in one product: enough to read a wide data set only a few times.
_BLOCK = 8
# Adding this and taking it away rounds to 2⁻³², far above the error of a projection.
_SNAP = 1.5 * 2**20


class Distance(BaseEstimator, ABC):
    """A distance from one observed sample to many simulated ones.

    A sample is ``(n,)`` if it has one column, and ``(n, k)`` otherwise. A distance that is a norm
    between vectors computed from each sample should define `features`: `CalibratedABC` needs them.
    """

    # Whether it compares distributions, and not a few statistics or by a rule unknown to skabc.
    is_whole_sample = True
    # Beyond this value a bounded distance hardly tells near from far.
    plateau = np.inf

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
    # Whether each column is first put in units of its robust scale.
    _standardises = True
    # How many distances on the line, this among them, share the memory.
    _n_lines = 1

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

    def n_directions(self, observed: np.ndarray) -> int:
        """The number of lines on which these data are compared."""
        size = self.n_projections
        if size is not None:
            size = check_count(size, "n_projections")
        return 1 if observed.ndim == 1 else size or _default_size(observed.shape[1])

    def fit(self, observed: np.ndarray, pilot: Pilot | None = None) -> Self:
        self.power_ = self._power
        self.directions_: np.ndarray | None = None
        size = self.n_directions(observed)
        if observed.ndim == 1:
            self._fit_line(observed, pilot)
            return self
        _check_size(size, *observed.shape)
        for column in np.flatnonzero(np.ptp(observed, axis=0) == 0):
            try:
                clone(self).fit(observed[:, column])
            except ValueError as error:
                raise ValueError(f"In column {column}, counting from 0: {error}") from None
        self.directions_ = directions(observed.shape[1], size)
        if self._standardises:
            self.centres_ = np.median(observed, axis=0)
            self.directions_ /= [robust_scale(column) or 1.0 for column in observed.T]
        self.slices_ = [clone(self) for _ in range(size)]
        for line, [sample] in self._project(observed[None]):
            line._n_lines = size
            line.fit(sample)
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
        columns = by_column(simulated)
        if self._standardises:
            columns = np.subtract(columns, self.centres_[:, None], order="C")
        size = _BLOCK if len(columns) > _BLOCK else 1  # One line at a time stays in the cache.
        for first in range(0, len(self.slices_), size):
            block = slice(first, first + size)
            samples = np.dot(np.asarray(self.directions_)[block], columns)
            if self._standardises:
                # Equal rows must stay tied, though a product's last digit depends on their place.
                samples += _SNAP
                samples -= _SNAP
            samples = samples.reshape(-1, *simulated.shape[:2])
            yield from zip(self.slices_[block], samples, strict=True)


def _check_size(n_directions: int, n_rows: int, n_columns: int) -> None:
    most = max(min(_MAX_DIRECTIONS, _MAX_PROJECTED // n_rows), 1)
    if n_directions > most:
        raise ValueError(
            f"{n_rows:,} rows of {n_columns:,} columns on {n_directions:,} directions are too "
            f"many: the limits are {_MAX_DIRECTIONS:,} directions, and {_MAX_PROJECTED:,} for "
            f"rows times directions. Give the distance n_projections={most} or fewer, reduce the "
            "columns with a transformer such as PCA, or use summaries."
        )


def _default_size(n_columns: int) -> int:
    """Twice the number that determines a covariance, up to 128.

    At least half are not axes, since only the others see dependence.
    """
    return max(min(n_columns * (n_columns + 1), 128), 2 * n_columns)


def directions(n_columns: int, size: int) -> np.ndarray:
    """Unit vectors ``(size, n_columns)``, evenly spread, that begin with the axes if all fit."""
    if size < n_columns:
        # Some of the axes would leave the other columns unseen.
        return np.linalg.qr(np.random.default_rng(0).standard_normal((n_columns, size)))[0].T
    if n_columns == 2:
        angles = np.pi * np.arange(size) / size
        return np.column_stack([np.cos(angles), np.sin(angles)]).round(15)
    # The axes, then rotations of them. The seed is part of the distance's definition.
    n_rotations = (size - 1) // n_columns
    noise = np.random.default_rng(0).standard_normal((n_rotations, n_columns, n_columns))
    lines = np.vstack([np.eye(n_columns), *np.linalg.qr(noise)[0]])[:size]
    # The others then repel each other, as charges would on the sphere.
    for _ in range(_REPULSIONS if size <= _MAX_REPELLED else 0):
        cosines = lines @ lines.T - np.eye(size)
        lines[n_columns:] -= 0.2 * (cosines**7 @ lines)[n_columns:]
        lines /= np.linalg.norm(lines, axis=1, keepdims=True)
    return lines


def power_mean(gaps: np.ndarray, p: float, weights: np.ndarray | None = None) -> np.ndarray:
    """(Σ w |gap|^p)^(1/p) of each row, with equal weights by default. Overwrites ``gaps``."""
    if weights is None:
        if p == 2:
            return np.sqrt(np.vecdot(gaps, gaps) / gaps.shape[1])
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
    counts = np.zeros(len(cells) * n_cells, np.int32)
    starts = np.arange(0, len(counts), n_cells)
    np.add.at(counts, (cells + starts[:, None]).ravel(), np.int32(1))
    return counts.reshape(len(cells), n_cells)


def by_column(datasets: np.ndarray) -> np.ndarray:
    """Data sets ``(batch, m)`` or ``(batch, m, k)`` as ``(k, batch * m)``; a view if it can be."""
    return np.moveaxis(np.atleast_3d(datasets), 2, 0).reshape(
        -1, datasets.shape[0] * datasets.shape[1]
    )
