"""What kind of number a column holds, as the simulations show it, and its code for a network."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

# A value is an atom if this share of the cells have it.
_ATOM_SHARE = 0.002
# Networks have room for so many atoms, so that few shapes are compiled. More values than the last
# are counts, not categories.
_ROOM = (0, 3, 8, 32)
# A count is an atom as well if it is this many times as common as each of its neighbours.
_HEAPED = 3.0
# Logarithms are taken if they make the cells this much more normal, in nats a cell.
_LOG_GAIN = 0.15
# Among categories, the share left for values that were not simulated.
_NEVER = 1e-6
# A column's scale is at most so many median deviations.
_WILD = 6.0
# The greatest code, whose square single precision holds with room to spare.
_HUGE = 1e12


class Form(NamedTuple):
    """All about a column on which its network's compiled code depends."""

    n_atoms: int
    lattice: bool
    bounded: bool
    n_sizes: int = 0  # the context's first features, which are logarithms of mean squares


@dataclass(frozen=True)
class Outcome:
    """A column: some atoms, and otherwise a density, or the probabilities of a lattice's cells.

    Atoms are categories, censoring points, a surplus of zeros, and NaN for a missing cell.
    """

    atoms: np.ndarray
    shares: np.ndarray  # of the cells that are no atom, and of each
    step: float  # of the lattice, or 0
    bounds: tuple[float, float]  # of what is no atom
    origin: float | None  # if the network sees log(value - origin)
    centre: float = 0.0
    scale: float = 1.0

    @property
    def form(self) -> Form:
        room = min(n for n in _ROOM if n >= len(self.atoms))
        return Form(room, self.step > 0, bool(np.isfinite(self.coded_bounds).any()))

    @property
    def spreads(self) -> bool:
        """Whether the simulations have values that are no atom."""
        return bool(self.shares[0] > _NEVER)

    @property
    def coded_bounds(self) -> np.ndarray:
        low, high = self.bounds
        low = -np.inf if low == self.origin else low
        return np.array([self.standardise(b) if np.isfinite(b) else b for b in (low, high)])

    def log_odds(self, room: int) -> np.ndarray:
        """Of each atom against none, and of the spare room, which is never chosen."""
        odds = np.log(self.shares[1:] / self.shares[0])
        return np.pad(odds, (0, room - len(odds)), constant_values=-30)

    def warp(self, values: np.ndarray | float) -> np.ndarray:
        if self.origin is None:
            return np.asarray(values)
        return np.log(np.maximum(values - self.origin, 1e-300))

    @np.errstate(over="ignore")
    def standardise(self, values: np.ndarray | float) -> np.ndarray:
        """Values on the network's scale."""
        return ((self.warp(values) - self.centre) / self.scale).clip(-_HUGE, _HUGE)

    def as_context(self, values: np.ndarray) -> np.ndarray:
        """`standardise`, with an atom at the origin of the logarithms just under the others."""
        codes = self.standardise(values)
        return codes if self.origin is None else np.where(values <= self.origin, -4.0, codes)

    def which_atom(self, values: np.ndarray) -> np.ndarray:
        """Each value's atom, counted from 1; 0 for none."""
        if not len(self.atoms):
            return np.zeros(values.shape, int)
        places = np.searchsorted(self.atoms, values).clip(max=len(self.atoms) - 1)
        found = self.atoms[places]
        return np.where((found == values) | (np.isnan(found) & np.isnan(values)), places + 1, 0)

    def encode(self, values: np.ndarray) -> np.ndarray:
        """``(3, n)``: the lower and upper end of each cell, and its atom."""
        atoms = self.which_atom(values)
        ends = [self.standardise(values + side * self.step) for side in (-0.5, 0.5)]
        return np.array([*np.where((atoms > 0) | np.isnan(values), 0, ends), atoms], np.float32)

    def log_jacobian(self, values: np.ndarray) -> np.ndarray:
        """What takes the log density of each code to that of its value."""
        slopes = -np.log(self.scale) - (0 if self.origin is None else self.warp(values))
        return np.where(
            (self.which_atom(values) > 0) | (self.step > 0) | np.isnan(values), 0, slopes
        )


def describe(values: np.ndarray, owners: np.ndarray) -> Outcome:
    """The kind of the simulated cells ``values``, which come from the data sets ``owners``."""
    levels, first, inverse, counts = np.unique(values, True, True, True)
    known = levels[~np.isnan(levels)]
    # What repeats within one data set alone moves with the parameters.
    shared = np.bincount(inverse, owners != owners[first][inverse]) > 0
    step = _lattice_step(known) if counts[shared].sum() > len(values) / 2 or _whole(known) else 0.0
    common = shared & (counts >= _ATOM_SHARE * len(values))
    if len(levels) < _ROOM[-1] and counts[shared].sum() >= (1 - _ATOM_SHARE) * len(values):
        peaks = np.diff(np.sign(np.diff(np.r_[0, counts[common], 0]))) < 0
        categories = len(levels) <= _ROOM[-2] or peaks.sum() > 2 or not step
    else:
        categories = False
    if step and not categories:
        padded = np.r_[0, counts, 0]
        common &= counts > _HEAPED * np.maximum(padded[:-2], padded[2:]) + 10
    common |= np.isnan(levels) | categories
    chosen = np.sort(np.argsort(-counts * common, stable=True)[: min(common.sum(), _ROOM[-1])])
    atoms, rest = levels[chosen], ~np.isin(inverse, chosen)
    shares = (np.r_[rest.sum(), counts[chosen]] + 0.5) / len(values)
    if rest.sum() < min(10, len(values) / 2):
        shares[0] = _NEVER
        spread = (values[~np.isnan(values)] if len(known) else np.zeros(1)).astype(float)
        return Outcome(atoms, shares, 0.0, (-np.inf, np.inf), None, *_centre_and_scale(spread))
    values, owners = values[rest], owners[rest]
    bounds, origin = _bounds(values, atoms, step), None
    if values.min() >= 0 and (step or values.min() > 0) and _logs_help(values + step, owners):
        origin = -step
    warped = values if origin is None else np.log(values - origin)
    return Outcome(atoms, shares, step, bounds, origin, *_centre_and_scale(warped))


def _centre_and_scale(values: np.ndarray) -> tuple[float, float]:
    low, centre, high = np.quantile(values, [0.1, 0.5, 0.9])
    # Series that explode may fill a whole tail.
    spread = min((high - low) / 2.56, _WILD * np.median(np.abs(values - centre)) or np.inf)
    return centre, spread or np.abs(values - centre).mean() or abs(centre) or 1.0


def _whole(values: np.ndarray) -> bool:
    return bool((values == np.rint(values)).all())


def _lattice_step(levels: np.ndarray) -> float:
    """The gap of which all gaps are multiples; 0 if none is, or it is too fine to matter."""
    if len(levels) < 2:
        return 0.0
    gaps = np.diff(levels)
    step = 1.0 if _whole(levels) and np.median(gaps) != gaps.min() else gaps.min()
    near = gaps[gaps < 100 * step] / step
    regular = len(near) > len(gaps) / 10 and np.abs(near - np.rint(near)).max() < 1e-3
    return float(step) if regular else 0.0


def _bounds(values: np.ndarray, atoms: np.ndarray, step: float) -> tuple[float, float]:
    """On each side, an atom or a round number that the values come up to and never pass."""
    bounds = []
    for side in (1, -1):
        ordered = np.sort(side * values)
        least, rank = ordered[0], min(len(ordered) // 50 + 1, len(ordered) - 1)
        edges = side * np.r_[atoms, 0.0, 1.0, -1.0]
        # The gap to a true edge is like those among the nearest 2% of the values.
        edges = edges[
            (edges <= least) & (least - edges <= 8 * (ordered[rank] - least) / max(rank, 80) + step)
        ]
        bounds.append(
            side * (least - step / 2 if step else edges.max()) if len(edges) else -side * np.inf
        )
    return bounds[0], bounds[1]


def _logs_help(values: np.ndarray, owners: np.ndarray) -> bool:
    """Whether a normal law for each data set fits logarithms better; for lone cells, one law."""
    _, owners, sizes = np.unique(owners, return_inverse=True, return_counts=True)
    needed = _LOG_GAIN
    if np.median(sizes) < 5:
        owners, sizes, needed = np.zeros_like(owners), sizes.sum(keepdims=True), 4 / len(values)

    def log_sds(x: np.ndarray) -> np.ndarray:
        gaps = (x - (np.bincount(owners, x) / sizes)[owners]).clip(-1e100, 1e100)
        return 0.5 * np.log(np.bincount(owners, gaps**2) / sizes + 1e-300)

    logs = np.log(values)
    gains = log_sds(values) - log_sds(logs) - np.bincount(owners, logs) / sizes
    return bool(np.median(gains) > needed)
