"""Arithmetic on weighted draws."""

import numpy as np


def normalise(log_weights: np.ndarray) -> np.ndarray:
    """Weights that sum to one, from logarithms known up to a constant."""
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()


def effective_size(weights: np.ndarray) -> float:
    """Kish's effective sample size, (Σw)² / Σw²."""
    return float(weights.sum() ** 2 / (weights @ weights))


def resample(weights: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Indices of ``size`` draws by systematic resampling, in random order."""
    edges = np.cumsum(weights)
    marks = (np.arange(size) + rng.random()) * (edges[-1] / size)
    return rng.permutation(np.searchsorted(edges[:-1], marks, side="right"))


def moments(points: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean ``(d,)`` and covariance ``(d, d)`` of ``(n, d)`` points whose weights sum to one."""
    mean = weights @ points
    centred = points - mean
    return mean, (centred.T * weights) @ centred


def whitener(covariance: np.ndarray) -> np.ndarray:
    """A matrix W with WᵀΣW = I, whatever the units, and finite even if Σ is singular."""
    scale = np.sqrt(np.diag(covariance))
    scale = np.where(scale > 0, scale, 1.0)
    values, vectors = np.linalg.eigh(covariance / np.outer(scale, scale))
    return (vectors / np.sqrt(np.maximum(values, 1e-12))) @ vectors.T / scale[:, None]


def covariance_root(covariance: np.ndarray) -> np.ndarray:
    """A matrix R with RRᵀ = Σ, whatever the units, and invertible even if Σ is singular."""
    return np.linalg.inv(whitener(covariance)).T


def kolmogorov_distance(values: np.ndarray, weights: np.ndarray, others: np.ndarray) -> float:
    """The greatest gap between the distribution functions of weighted values and of others."""
    signed = np.append(weights, np.full(len(others), -1 / len(others)))
    masses = np.bincount(np.unique_inverse(np.append(values, others))[1], signed)
    return float(np.abs(np.cumsum(masses)).max())
