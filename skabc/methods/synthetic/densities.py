"""The Gaussian, unbiased and semi-parametric synthetic likelihoods.

Each takes replicates ``(batch, m, f)`` less the observed summaries, so it is a density at zero.

References
----------
Wood (2010), Nature 466, 1102-1104.
Price, Drovandi, Lee and Nott (2018), JCGS 27, 1-11.
An, Nott and Drovandi (2020), Statistics and Computing 30, 543-557.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from skabc.methods.synthetic.covariance import standardise

_LOG_ROOT_2PI = 0.5 * np.log(2 * np.pi)
# A kernel estimate says nothing of tails beyond this, and its normal score must stay finite.
_LEAST_TAIL = 1e-12


class Estimate(NamedTuple):
    """A log-likelihood for each point of a batch, and how far the data lie from its replicates."""

    log_likelihood: np.ndarray  # (batch,)
    distance: np.ndarray  # (batch,): the squared Mahalanobis distance of the residuals
    residuals: np.ndarray  # (batch, f): observed less mean, in sds


def gaussian(replicates: np.ndarray, shrinkage: Any = None) -> Estimate:
    """The normal density with the replicates' mean and covariance."""
    residuals, sds, correlation = standardise(replicates, shrinkage)
    distance, log_root = mahalanobis(residuals, correlation)
    log_volume = log_root + (np.log(sds) + _LOG_ROOT_2PI).sum(axis=1)
    return Estimate(-0.5 * distance - log_volume, distance, residuals)


def unbiased(replicates: np.ndarray, shrinkage: None = None) -> Estimate:
    """Ghurye and Olkin's estimate, whose mean is the true density if the summaries are normal."""
    _, m, f = replicates.shape
    plain = gaussian(replicates)
    constant = special.multigammaln((m - 1) / 2, f) - special.multigammaln((m - 2) / 2, f)
    constant += 0.5 * f * np.log(2 * m / (m - 1) ** 2)
    kernel = special.xlogy((m - f - 3) / 2, np.maximum(1 - plain.distance * m / (m - 1) ** 2, 0))
    return plain._replace(
        log_likelihood=plain.log_likelihood + 0.5 * plain.distance + constant + kernel
    )


def semiparametric(replicates: np.ndarray, shrinkage: Any = None) -> Estimate:
    """Kernel estimates of the margins, joined by a Gaussian copula of rank correlations."""
    m = replicates.shape[1]
    columns = np.ascontiguousarray(replicates.mT)
    sds, spread = columns.std(axis=2, ddof=1), stats.iqr(columns, axis=2) / 1.349
    bandwidths = 0.9 * m**-0.2 * np.where(spread > 0, np.minimum(sds, spread), sds)  # Silverman
    z = -columns / bandwidths[:, :, None]
    margins = special.logsumexp(-0.5 * z * z, axis=2) - np.log(m * bandwidths) - _LOG_ROOT_2PI
    scores = special.ndtri(special.ndtr(z).mean(axis=2).clip(_LEAST_TAIL, 1 - _LEAST_TAIL))
    ranked = special.ndtri(stats.rankdata(columns, axis=2) / (m + 1))
    distance, log_root = mahalanobis(scores, standardise(ranked.mT, shrinkage)[2])
    copula = 0.5 * (np.vecdot(scores, scores) - distance) - log_root
    return Estimate(margins.sum(axis=1) + copula, distance, scores)


def mahalanobis(residuals: np.ndarray, correlation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """rᵀR⁻¹r and ½ log |R|, for ``(batch, f)`` and ``(batch, f, f)``."""
    solved = np.linalg.solve(correlation, residuals[..., None])[..., 0]
    return np.vecdot(residuals, solved), 0.5 * np.linalg.slogdet(correlation)[1]


DENSITIES = {"gaussian": gaussian, "unbiased": unbiased, "semiparametric": semiparametric}
