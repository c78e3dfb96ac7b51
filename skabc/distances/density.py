"""Density estimates of whole batches, on one grid chosen from the observed sample."""

from collections.abc import Sequence

import numpy as np

from skabc.distances.base import Pilot, SlicedDistance, count_rows
from skabc.utils.samples import lattice_step, on_lattice, robust_scale
from skabc.utils.validation import check_number

# The default bandwidth, in robust standard deviations. Silverman's rule gives 0.36 at n = 100,
# which lets stray simulated points match outliers. Nor does it shrink with n: both samples are
# smoothed alike, so smoothing brings no bias, and more cells bring only noise.
BANDWIDTH = 0.1
# Robust standard deviations from the median at which the axis turns from linear to logarithmic.
_WARP = 2.0
# Bandwidths at which the kernel is cut off.
_REACH = 4
# Bins in a bandwidth. The nodes of the grid are one bandwidth apart.
_BINS = 3
# Nodes smoothed in one product, which skips the bins beyond their reach.
_BAND = 16
# The kernel matrix has _BINS times the square of this many entries.
_MAX_NODES = 3000
# Simulated data sets that show whether the model's values lie on a lattice.
_PILOT_SIZE = 16
# A value with this share of the data can hold two quartiles.
_ATOM = 0.25
# A value stands out if it has this share of the data, and this many times the usual value's count.
_COMMON, _STANDS_OUT = 0.05, 5


class KernelGrid:
    """Gaussian kernel estimates on the axis asinh((x - centre) / scale).

    The axis keeps a heavy tail from stretching the grid, and stretches of it that are far from
    every observation are cut short. Simulated values there, or beyond the ends, keep their mass
    but overlap with nothing. Each of the ``atoms`` has a cell of its own, after the nodes.
    """

    def __init__(
        self, observed: np.ndarray, scale: float, bandwidth: float, atoms: Sequence[float] = ()
    ) -> None:
        self.centre, self.scale, self.atoms = np.median(observed), scale, atoms
        self.rate = _BINS * scale / bandwidth
        axis = self._axis(observed.clip(self.centre - 1e30 * scale, self.centre + 1e30 * scale))
        margin = 2 * _REACH * _BINS + 1
        self.low, n_cells = axis.min() - margin, float(np.ptp(axis)) + 2 * margin + 1
        self._check_size(n_cells / 1000, bandwidth)
        self.last = int(n_cells)
        occupied = np.bincount((axis - self.low).astype(np.intp), minlength=self.last + 1)
        near = np.convolve(occupied, np.ones(2 * margin + 1), mode="same") > 0
        self.bin_of_cell = None if near.all() else np.maximum(np.cumsum(near) - 1, 0)
        self.n_bins = int(near.sum())
        nodes = np.arange(0, self.n_bins, _BINS)
        self._check_size(len(nodes), bandwidth)
        offsets = (np.arange(self.n_bins)[:, None] - nodes) / _BINS
        kernel = np.exp(-0.5 * offsets**2) * (np.abs(offsets) <= _REACH)
        self.kernel = (kernel / kernel.sum(axis=1, keepdims=True)).astype(np.float32)
        self.spacing = bandwidth / scale

    @staticmethod
    def _check_size(n_nodes: float, bandwidth: float) -> None:
        if not n_nodes <= _MAX_NODES:
            raise ValueError(
                f"A bandwidth of {bandwidth:g} needs a grid of over {_MAX_NODES:,} points to "
                "cover these data. Use a larger bandwidth."
            )

    def _axis(self, values: np.ndarray) -> np.ndarray:
        # Single precision halves the cost, and is ample once the centre is subtracted.
        standard = values - self.centre
        standard *= 1 / self.scale
        with np.errstate(over="ignore"):
            axis = standard.astype(np.float32)
        np.arcsinh(axis, out=axis)
        axis *= np.float32(self.rate)
        return axis

    def masses(self, samples: np.ndarray) -> np.ndarray:
        """The probability at each node: ``(batch, m)`` to ``(batch, n_nodes)``."""
        axis = self._axis(samples)
        axis -= self.low
        bins = axis.clip(0, self.last, out=axis).astype(np.int32)
        if self.bin_of_cell is not None:
            bins = self.bin_of_cell.take(bins)
        for cell, atom in enumerate(self.atoms, self.n_bins):
            bins[samples == atom] = cell
        counts = count_rows(bins, self.n_bins + len(self.atoms)).astype(np.float32)
        counts, at_atoms = np.hsplit(counts, [self.n_bins])
        masses = np.empty((len(counts), self.kernel.shape[1]), np.float32)
        for first in range(0, masses.shape[1], _BAND):
            nodes = slice(first, first + _BAND)
            near = slice(max(first - _REACH, 0) * _BINS, (first + _BAND + _REACH) * _BINS)
            np.matmul(counts[:, near], self.kernel[near, nodes], out=masses[:, nodes])
        masses = np.hstack([masses, at_atoms]) if len(self.atoms) else masses
        masses *= np.float32(1 / samples.shape[1])
        return masses


class FrequencyGrid:
    """Frequencies of the lattice's values at or near the data, and of all others together."""

    spacing = 1.0

    def __init__(self, observed: np.ndarray, step: float) -> None:
        self.origin, self.step = np.quantile(observed, 0.5, method="lower"), step
        self.levels = np.unique(self._level(observed)[:, None] + np.arange(-2, 3))

    def _level(self, values: np.ndarray) -> np.ndarray:
        return np.rint((values - self.origin) / self.step)

    def masses(self, samples: np.ndarray) -> np.ndarray:
        """The frequency of each value: ``(batch, m)`` to ``(batch, n_levels + 1)``."""
        level = self._level(samples)
        cells = np.searchsorted(self.levels, level)
        cells[self.levels.take(cells, mode="clip") != level] = len(self.levels)
        return count_rows(cells, len(self.levels) + 1) / samples.shape[1]


class DensityDistance(SlicedDistance):
    """A distance between density estimates, or between frequencies if the model gives counts.

    Attributes
    ----------
    bandwidth_ : float
        The kernel's standard deviation at the median, in the units of the data; 0 if
        frequencies are compared.
    """

    bandwidth: float | None

    def _fit_line(self, observed: np.ndarray, pilot: Pilot | None) -> None:
        scale, step = robust_scale(observed), lattice_step(observed)
        atoms: list[float] = []
        rest = observed
        if self.bandwidth is not None:
            self.bandwidth_ = check_number(self.bandwidth, "bandwidth", np.finfo(float).tiny)
        elif step > 2 * BANDWIDTH * scale and _simulates_lattice(pilot, observed, step):
            self.bandwidth_ = 0.0
        elif scale > 0:
            atoms = _shared_atoms(pilot, observed)
            rest = observed[~np.isin(observed, atoms)]
            scale = max(robust_scale(rest), _scale_beside_atom(rest))
            # Under a narrower kernel, rounded data are a comb that no continuous model matches.
            self.bandwidth_ = max(BANDWIDTH * scale, step)
        else:
            raise ValueError(
                f"The data are constant ({len(observed)} sample(s), all {observed[0]:g}), so no "
                "bandwidth can be chosen. Give one, or use the Wasserstein distance."
            )
        self.grid_: KernelGrid | FrequencyGrid
        if self.bandwidth_ == 0:
            self.grid_ = FrequencyGrid(observed, step)
        else:
            self.grid_ = KernelGrid(
                rest, max(_WARP * scale, self.bandwidth_), self.bandwidth_, atoms
            )
        self.masses_ = self.grid_.masses(observed[None])[0]

    def _line_features(self, simulated: np.ndarray) -> np.ndarray:
        return self.grid_.masses(simulated)


def _shared_atoms(pilot: Pilot | None, observed: np.ndarray) -> list[float]:
    """The values that stand out in the data, and that the model gives exactly.

    Under a kernel, values near an atom would pass for it.
    """
    values, counts = np.unique(observed, return_counts=True)
    common = values[counts >= max(_COMMON * len(observed), _STANDS_OUT * np.median(counts))]
    if pilot is None or not len(common):
        return []
    return common[np.isin(common, np.concatenate([np.empty(0), *pilot(_PILOT_SIZE)]))].tolist()


def _scale_beside_atom(sample: np.ndarray) -> float:
    """Where one value is very common, the typical distance of the others from it; else 0.

    Such an atom squeezes the quartiles together. Under a kernel that narrow only the atom would
    overlap with simulations, and a fit would give it too much mass.
    """
    values, counts = np.unique(sample, return_counts=True)
    if counts.max() < max(_ATOM * len(sample), 2):
        return 0.0
    deviations = np.abs(sample - values[counts.argmax()])
    return float(np.quantile(deviations[deviations > 0], 0.5, method="lower")) / 0.6745


def _simulates_lattice(pilot: Pilot | None, observed: np.ndarray, step: float) -> bool:
    """Whether the data and the model's samples all lie on one lattice with this step."""
    if pilot is None or not on_lattice(observed, observed, step).all():
        return False
    samples = pilot(_PILOT_SIZE)
    return len(samples) > 0 and bool(on_lattice(np.concatenate(samples), observed, step).all())
