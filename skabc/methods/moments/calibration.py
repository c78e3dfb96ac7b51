"""Critical values by simulation, for statistics whose covariance is itself an estimate.

Normal and χ² values are too small when it rests on few blocks or clusters, or when the moments
are skewed. So the fit is repeated, to first order, on draws of the moments and their covariance.
Where the data are more dependent than the model, this still corrects for the estimate's noise, as
fixed-b critical values do (Kiefer and Vogelsang, 2005).
"""

from typing import NamedTuple

import numpy as np
from scipy import stats

from skabc.methods.moments.covariance import DataCovariance
from skabc.methods.moments.weighting import Weighting

# Draws of a Wishart estimate, and the numbers that all draws of a covariance may hold.
_N_DRAWS, MAX_NUMBERS = 4000, 10_000_000
# Beyond the draws that this many exceed, the tail is that of a scaled χ².
_LEAST_BEYOND = 10
# Standard errors are scaled so that normal intervals are exact at this level.
_LEVEL = 0.95


class Draws(NamedTuple):
    """Whitened moments about their mean ``(n, r)``, and estimated covariances ``(n, r, r)``."""

    gaps: np.ndarray
    covariances: np.ndarray


def wishart_draws(rank: int, estimate: DataCovariance, rng: np.random.Generator) -> Draws:
    """Normal moments, and independent estimates of their covariance."""
    size = max(min(_N_DRAWS, MAX_NUMBERS // rank**2), _LEAST_BEYOND * 10)
    if estimate.dof >= rank:
        sums = stats.wishart.rvs(estimate.dof, np.eye(rank), size, rng).reshape(size, rank, rank)
    else:
        roots = rng.standard_normal((size, rank, max(round(estimate.dof), 1)))
        sums = roots @ roots.mT
    return Draws(rng.standard_normal((size, rank)), sums / estimate.dof)


def calibrated(
    covariance: np.ndarray,
    draws: Draws,
    slopes: np.ndarray,
    metric: np.ndarray,
    weighting: Weighting,
) -> np.ndarray:
    """An estimate's covariance ``(k, k)``, widened until t statistics are about standard normal.

    ``slopes`` ``(k, r)`` and ``metric`` ``(r, r)`` are those of the whitened moments.
    """
    root = np.linalg.cholesky(covariance)
    slopes = root.T @ slopes
    if weighting.is_optimal:
        weighted = slopes @ np.linalg.pinv(draws.covariances, hermitian=True)
        influence = np.linalg.pinv(weighted @ slopes.T, hermitian=True) @ weighted
    else:
        influence = np.linalg.pinv(slopes @ metric).T @ metric.T
    errors = np.matvec(influence, draws.gaps)
    values, vectors = np.linalg.eigh(influence @ draws.covariances @ influence.mT)
    errors = np.matvec(vectors.mT, errors)
    # Too few clusters for so many parameters leave only each one's own t statistic.
    if (values[:, 0] > 1e-9 * values[:, -1]).all():
        standard = np.matvec(vectors, errors / np.sqrt(values))
        shape = standard.T @ standard / len(standard)
    else:
        shape = np.eye(len(root))
    roots = root @ (vectors * np.sqrt(values.clip(0))[:, None]) @ vectors.mT
    variances = np.vecdot(roots @ shape, roots).clip(np.finfo(float).tiny)
    t = np.matvec(root @ vectors, errors) / np.sqrt(variances)
    factor = np.quantile(np.abs(t), _LEVEL) / stats.norm.ppf((1 + _LEVEL) / 2)
    return factor**2 * root @ shape @ root.T


def quadratic_forms(gaps: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """gᵀΣ⁻¹g for ``(..., q)`` and ``(..., q, q)``."""
    return np.vecdot(gaps, np.matvec(np.linalg.pinv(covariances, hermitian=True), gaps))


def left_out_forms(gaps: np.ndarray) -> np.ndarray:
    """For each of ``(n, q)`` rows, gᵀΣ⁻¹g / (1 + 1/n) under the others' mean and covariance."""
    n = len(gaps)
    basis = np.linalg.qr(gaps - gaps.mean(axis=0))[0]
    leverages = np.vecdot(basis, basis) * n / (n - 1)
    return (n - 2) * leverages / (1 - leverages).clip(1e-12)


def tail_probability(statistic: float, df: int, null: np.ndarray | None) -> float:
    """The share of the ``null`` draws beyond a statistic; without any, that of a χ²."""
    if null is None or np.count_nonzero(null) < 2 * _LEAST_BEYOND:
        return float(stats.chi2.sf(statistic, df))
    if (null > statistic).sum() >= _LEAST_BEYOND:
        return float(np.mean(null > statistic))
    scale = np.sort(null)[-_LEAST_BEYOND] / stats.chi2.isf(_LEAST_BEYOND / len(null), df)
    return float(stats.chi2.sf(statistic / scale, df))
