"""Weight matrices W, each held as a *metric*: a matrix M ``(f, rank)`` with MMᵀ = W."""

from typing import NamedTuple

import numpy as np

# An eigenvalue of a correlation matrix under this is rounding: its moment repeats others.
_REDUNDANT = 1e-11
# Along such a direction, a gap of over this many sds of the moments is no rounding.
_VIOLATION = 1e-4


class Weighting(NamedTuple):
    """The user's choice of weights.

    ``weights`` is "optimal", "diagonal" or a matrix. ``covariance`` is that of the observed
    moments; None means that the model's simulations give it.
    """

    weights: str | np.ndarray = "optimal"
    covariance: np.ndarray | None = None

    @property
    def is_optimal(self) -> bool:
        return isinstance(self.weights, str) and self.weights == "optimal"

    def metric(self, covariance: np.ndarray) -> np.ndarray:
        """The metric for moments of this covariance."""
        if isinstance(self.weights, np.ndarray):
            scales, values, vectors = _spectrum(self.weights)
            return (scales[:, None] * vectors * np.sqrt(values.clip(0)))[:, values > _REDUNDANT]
        return inverse_root(covariance if self.is_optimal else diagonal(covariance))


def can_invert(n_simulations: int, n_moments: int) -> bool:
    """Whether so many simulations give optimal weights that are better than diagonal ones."""
    return n_simulations >= 2 * (n_moments + 2)


def diagonal(covariance: np.ndarray) -> np.ndarray:
    """The matrix without its entries off the diagonal."""
    return np.diag(np.diag(covariance))


def inverse_root(covariance: np.ndarray) -> np.ndarray:
    """A matrix M ``(f, rank)`` with MᵀΣM = I, which drops constant and repeated moments."""
    scales, values, vectors = _spectrum(covariance)
    kept = values > _REDUNDANT
    return vectors[:, kept] / np.sqrt(values[kept]) / scales[:, None]


def completed(covariance: np.ndarray, gap: np.ndarray, n_simulations: int) -> np.ndarray:
    """The covariance of simulations, widened where they never varied and yet miss the data.

    Such a direction would otherwise be dropped, and any miss along it would pass for a match. It
    is given the variance that one simulation like the data would have added.
    """
    constant = np.diag(covariance) <= (_REDUNDANT * gap) ** 2
    covariance = covariance + np.diag(constant * gap**2 / n_simulations)
    scales, values, vectors = _spectrum(covariance)
    null = vectors[:, values <= _REDUNDANT]
    miss = null @ (null.T @ (gap / scales))
    if np.linalg.norm(miss) < _VIOLATION or n_simulations <= len(gap):
        return covariance
    return covariance + np.outer(scales * miss, scales * miss) / n_simulations


def _spectrum(matrix: np.ndarray) -> tuple[np.ndarray, ...]:
    """Scales that give a unit diagonal, and then the eigenvalues and eigenvectors."""
    scales = np.sqrt(np.where(np.diag(matrix) > 0, np.diag(matrix), 1.0))
    if np.count_nonzero(matrix) == np.count_nonzero(np.diag(matrix)):
        return scales, np.diag(matrix) / scales**2, np.eye(len(matrix))
    return scales, *np.linalg.eigh(matrix / np.outer(scales, scales))
