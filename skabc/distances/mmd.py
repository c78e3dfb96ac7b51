"""The maximum mean discrepancy."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from skabc.distances.base import Pilot, SlicedDistance, count_rows
from skabc.utils.samples import lattice_step, robust_scale
from skabc.utils.validation import check_number

# Bins in a bandwidth, and bandwidths on each side of the median.
_BINS, _REACH = 16, 16
# Smaller values of the kernel change no digit that matters, and would slow the product.
_NEGLIGIBLE = 1e-6


@dataclass(repr=False, eq=False)
class MMD(SlicedDistance):
    """sqrt(E k(X, X') + E k(Y, Y') - 2 E k(X, Y)), for a Gaussian kernel k, by binning.

    Values over 16 bandwidths from the median count as if they lay there. For several columns, the
    kernel is the mean over directions of the kernel on the line.

    Parameters
    ----------
    bandwidth : float, optional
        The kernel's standard deviation, in the units of the data (in robust standard deviations,
        for several columns). The default is one robust standard deviation, which for normal data
        is about the median distance between observations; or 1, if all are one whole number.
    n_projections : int, optional
        The number of directions; k(k + 1) for k columns by default, up to 10 columns.

    References
    ----------
    Gretton, Borgwardt, Rasch, Schölkopf and Smola (2012), JMLR 13, 723-773.
    """

    bandwidth: float | None = None
    _: KW_ONLY
    n_projections: int | None = None
    plateau = 0.6

    @property
    def _power(self) -> float:
        return 2

    def _fit_line(self, observed: np.ndarray, pilot: Pilot | None) -> None:
        chosen = self.bandwidth
        if chosen is None and not (chosen := robust_scale(observed) or lattice_step(observed)):
            raise ValueError(
                f"The data are constant ({len(observed)} sample(s)), so no bandwidth can be chosen "
                "from them. Give one, or use the Wasserstein distance."
            )
        self.bandwidth_ = check_number(chosen, "bandwidth", np.finfo(float).tiny)
        self.centre_ = np.median(observed)
        self.observed_ = self._line_features(observed[None])[0]

    def _line_features(self, simulated: np.ndarray) -> np.ndarray:
        position = (simulated - self.centre_) * (_BINS / self.bandwidth_) + (_BINS * _REACH + 0.5)
        bins = position.clip(0, len(_ROOT) - 1, out=position).astype(np.intp)
        return count_rows(bins, len(_ROOT)).astype(np.float32) @ _ROOT / simulated.shape[1]

    def _measure_line(self, simulated: np.ndarray) -> np.ndarray:
        gaps = self._line_features(simulated) - self.observed_
        return np.sqrt(np.vecdot(gaps, gaps), dtype=float)


def _kernel_root() -> np.ndarray:
    """A matrix R with RRᵀ the kernel between bins: the kernel is the convolution of two halves."""
    bins = np.arange(-_BINS * _REACH, _BINS * _REACH + 1) / _BINS
    nodes = np.arange(-_REACH - 3, _REACH + 3.1, 0.6)
    root = np.exp(-((bins[:, None] - nodes) ** 2))
    root = np.where(root > _NEGLIGIBLE, root, 0)
    return (root / np.linalg.norm(root, axis=1, keepdims=True)).astype(np.float32)


_ROOT = _kernel_root()
