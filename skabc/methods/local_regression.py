"""How features depend on the parameters nearby: a quadratic regression on simulations.

Unlike finite differences under common random numbers, this needs no smooth simulator.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from skabc.problem.prior import rounded
from skabc.simulation import Simulation, Statistic
from skabc.utils.weights import whitener

# With more parameters the products of pairs are too many to estimate, and only squares are kept.
_MAX_FULL_QUADRATIC = 8
# Simulations that a regression needs for each coefficient.
_LEAST_PER_TERM = 3
# Features that are worked on at once: 4 MB.
_BLOCK_NUMBERS = 500_000


class Design(NamedTuple):
    """Points ``(n, d)``, with whole numbers rounded, and their simulations' features ``(n, f)``."""

    points: np.ndarray
    features: np.ndarray


def simulate_design(
    simulation: Simulation,
    points: np.ndarray,
    features: Statistic,
    n_features: int,
    n_pooled: int = 1,
    dtype: DTypeLike = float,
) -> Design:
    """Simulate at each point, and leave out the failures."""
    values, found, size = np.empty((len(points), n_features), dtype), [], 0
    for block in blocks(len(points), n_features):
        at, new = simulation.near(points[block], features, (n_features,), n_pooled)
        found.append(at[kept := ~np.isnan(new[:, 0])])
        values[size : (size := size + kept.sum())] = new[kept]
    points = np.concatenate(found)
    if size < _LEAST_PER_TERM * n_terms(points.shape[1]):
        raise ValueError(
            f"Only {size} simulations near the estimate succeeded, too few to learn how the "
            f"data depend on {points.shape[1]} parameter(s). Raise n_simulations."
        )
    return Design(rounded(simulation.prior, points), values[:size])


def blocks(n_rows: int, n_features: int) -> list[slice]:
    """The rows of a design, a few at a time, so that no step needs a second copy of it."""
    step = _BLOCK_NUMBERS // n_features + 1
    return [slice(start, start + step) for start in range(0, n_rows, step)]


def _pairs(dim: int) -> tuple[np.ndarray, ...]:
    return np.triu_indices(dim) if dim <= _MAX_FULL_QUADRATIC else np.diag_indices(dim)


def n_terms(dim: int) -> int:
    """The number of coefficients in a quadratic."""
    return 1 + dim + len(_pairs(dim)[0])


class Quadratic:
    """Least squares of values ``(n, f)`` on a quadratic in points ``(n, d)``.

    It works in *local* coordinates, ``(point - centre) @ whiten``, in which the points have
    mean 0 and covariance I.
    """

    def __init__(self, points: np.ndarray, values: np.ndarray) -> None:
        self.dim, self.centre = points.shape[1], points.mean(axis=0)
        centred = points - self.centre
        self.whiten = whitener(centred.T @ centred / len(points))
        self._local = centred @ self.whiten
        terms = self.terms(self._local)
        self._inverse_gram = np.linalg.pinv(terms.T @ terms, rtol=1e-10, hermitian=True)
        self.coefficients = self._inverse_gram @ (terms.T @ values)
        self.residuals = values - terms @ self.coefficients

    def terms(self, local: np.ndarray) -> np.ndarray:
        """The regressors ``(..., n_terms)`` at local coordinates ``(..., d)``."""
        rows, columns = _pairs(self.dim)
        ones = np.ones((*local.shape[:-1], 1))
        return np.concatenate([ones, local, local[..., rows] * local[..., columns]], axis=-1)

    def noise(self) -> np.ndarray:
        """The covariance ``(f, f)`` of the residuals."""
        return self.residuals.T @ self.residuals / (len(self.residuals) - len(self.coefficients))

    def __call__(self, local: np.ndarray) -> np.ndarray:
        """The fitted values ``(f,)``."""
        return self.terms(local) @ self.coefficients

    def hessians(self) -> np.ndarray:
        """Second derivatives ``(f, d, d)``."""
        rows, columns = _pairs(self.dim)
        upper = np.zeros((self.coefficients.shape[1], self.dim, self.dim))
        upper[:, rows, columns] = self.coefficients[1 + self.dim :].T
        return upper + upper.mT

    def jacobian(self, local: np.ndarray) -> np.ndarray:
        """First derivatives ``(f, d)``."""
        return self.coefficients[1 : 1 + self.dim].T + self.hessians() @ local

    def leverage(self, local: np.ndarray) -> float:
        """The variance of a fitted value over that of one simulation: 1/S for S replicates."""
        terms = self.terms(local)
        return float(terms @ self._inverse_gram @ terms)

    def _slopes(self, local: np.ndarray) -> np.ndarray:
        """Derivatives ``(d, n_terms)`` of the terms; central differences are exact for them."""
        steps = np.eye(self.dim)
        return (self.terms(local + steps) - self.terms(local - steps)) / 2

    def gradient_leverage(self, local: np.ndarray) -> np.ndarray:
        """The covariance ``(d, d)`` of first derivatives, over the variance of one simulation."""
        return self._slopes(local) @ self._inverse_gram @ self._slopes(local).T

    def gradient_covariance(self, local: np.ndarray, column: int) -> np.ndarray:
        """White's covariance ``(d, d)`` of the first derivatives of one column's fit."""
        influence = self.terms(self._local) @ self._inverse_gram @ self._slopes(local).T
        influence *= self.residuals[:, [column]]
        return influence.T @ influence
