"""A weighted combination of distances on parts of the data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from skabc.distances.base import Distance, Pilot
from skabc.distances.named import as_distance

# Random halvings of the data that measure each part's sampling noise.
_N_SPLITS = 20


@dataclass(repr=False, eq=False)
class Combined(Distance):
    """sqrt(Σ (w_i d_i)²), for distances d_i on chosen columns: counts and amounts, for instance.

    Parameters
    ----------
    parts : list of (distance, columns)
        A distance is whatever `DistanceABC` takes. The columns are a position, a list of
        positions, or None for all.
    weights : list of float, optional
        By default, one over the typical distance between random halves of the data, so that each
        part counts in units of its own noise. For a series, give the weights.

    Attributes
    ----------
    parts_ : list of Distance
    weights_ : ndarray

    Examples
    --------
    >>> parts = [("wasserstein", 0), ("wasserstein", 1)]
    >>> Combined(parts, weights=[3, 2])([[0, 0], [1, 1]], [[1, 2], [2, 3]])
    5.0
    """

    parts: Sequence[tuple[Any, Any]]
    weights: Sequence[float] | None = None

    @property
    def has_features(self) -> bool:
        return all(as_distance(distance).has_features for distance, _ in self._pairs())

    @property
    def is_whole_sample(self) -> bool:  # type: ignore[override]
        return any(as_distance(distance).is_whole_sample for distance, _ in self._pairs())

    @property
    def pools(self) -> bool:
        return all(part.pools for part in self.parts_)

    def _pairs(self) -> Sequence[tuple[Any, Any]]:
        if not self.parts or not all(isinstance(p, tuple) and len(p) == 2 for p in self.parts):
            raise ValueError(f"parts must be a list of (distance, columns); got {self.parts!r}.")
        return self.parts

    def fit(self, observed: np.ndarray, pilot: Pilot | None = None) -> Self:
        n_columns = observed[0].size
        self.columns_ = [_positions(columns, n_columns) for _, columns in self._pairs()]
        self.parts_, noise, factors = [], [], []
        for (distance, _), columns in zip(self.parts, self.columns_, strict=True):

            def own_pilot(size: int, columns: np.ndarray = columns) -> list[np.ndarray]:
                return [_select(d[None], columns)[0] for d in pilot(size)] if pilot else []

            sample = _select(observed[None], columns)[0]
            self.parts_.append(as_distance(distance).fit(sample, own_pilot))
            if self.weights is None:
                noise.append(_noise(self.parts_[-1], sample))
            factors.append(_feature_factor(self.parts_[-1], sample))
        with np.errstate(divide="ignore"):
            self.weights_ = 1 / np.array(noise) if noise else np.asarray(self.weights, float)
        if self.weights_.shape != (len(self.parts),) or not 0 < self.weights_.min() < np.inf:
            raise ValueError(
                f"Give weights: a positive number for each of the {len(self.parts)} parts. "
                f"Got {self.weights!r}."
            )
        self.feature_weights_ = self.weights_ * factors
        return self

    def measure(self, simulated: np.ndarray) -> np.ndarray:
        pairs = zip(self.parts_, self.columns_, strict=True)
        distances = np.column_stack([part.measure(_select(simulated, c)) for part, c in pairs])
        return np.linalg.norm(distances * self.weights_, axis=1)

    def features(self, simulated: np.ndarray) -> np.ndarray:
        parts = zip(self.feature_weights_, self.parts_, self.columns_, strict=True)
        return np.hstack([w * part.features(_select(simulated, c)) for w, part, c in parts])


def _positions(columns: Any, n_columns: int) -> np.ndarray:
    positions = np.arange(n_columns) if columns is None else np.atleast_1d(columns)
    if positions.dtype.kind != "i" or not np.isin(positions, np.arange(n_columns)).all():
        raise ValueError(f"Columns must be positions from 0 to {n_columns - 1}; got {columns!r}.")
    return positions


def _select(datasets: np.ndarray, columns: np.ndarray) -> np.ndarray:
    chosen = datasets.reshape(*datasets.shape[:2], -1)[:, :, columns]
    return chosen[:, :, 0] if len(columns) == 1 else chosen


def _halves(sample: np.ndarray) -> np.ndarray:
    """Pairs of random halves ``(2, _N_SPLITS, n // 2, ...)``, whatever the order of the rows."""
    rng, ordered = np.random.default_rng(0), sample[np.lexsort(sample.reshape(len(sample), -1).T)]
    shuffled = np.array([rng.permutation(ordered) for _ in range(_N_SPLITS)])
    return np.stack(np.split(shuffled[:, : len(sample) // 2 * 2], 2, axis=1))


def _noise(distance: Distance, sample: np.ndarray) -> float:
    if len(sample) < 4:
        return 0.0
    return float(np.mean([clone(distance)(*pair) for pair in _halves(sample).swapaxes(0, 1)]))


def _feature_factor(distance: Distance, sample: np.ndarray) -> float:
    """The ratio of a distance to the Euclidean one between its features."""
    if not distance.has_features or len(sample) < 4:
        return 1.0
    halves = _halves(sample)[0]
    lengths = np.linalg.norm(distance.features(halves) - distance.features(sample[None]), axis=1)
    return float(distance.measure(halves).mean() / lengths.mean()) if lengths.any() else 1.0
