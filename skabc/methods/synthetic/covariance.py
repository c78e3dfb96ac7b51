"""The moments of replicated summaries, with shrinkage of their correlations.

References
----------
Warton (2008), JASA 103, 340-349.
An, South, Nott and Drovandi (2019), JCGS 28, 471-475.
"""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import clone

from skabc.utils.threads import caught_warnings

# Keeps a correlation matrix invertible where summaries coincide at some parameter values.
_JITTER = 1e-10
# An sd below this share of the mean is rounding error: the summary is constant.
_ROUNDING = 1e-13


def check_shrinkage(shrinkage: Any) -> None:
    """Raise unless ``shrinkage`` is None, a fraction or a covariance estimator."""
    fraction = isinstance(shrinkage, Real) and 0 <= float(shrinkage) <= 1
    estimator = hasattr(shrinkage, "mahalanobis") and not isinstance(shrinkage, type)
    if not (shrinkage is None or fraction or estimator) or isinstance(shrinkage, bool):
        raise ValueError(
            "shrinkage must be None, a fraction from 0 to 1, or an estimator such as "
            f"sklearn.covariance.GraphicalLasso(alpha=0.1); got {shrinkage!r}."
        )


def standardise(
    replicates: np.ndarray, shrinkage: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Zero's distance from the mean in sds, the sds, and the correlations, of ``(batch, m, f)``.

    The distances are NaN where a summary is constant or overflows, or the shrinkage fails.
    """
    _, m, f = replicates.shape
    means = np.full(m, 1 / m) @ replicates
    centred = replicates - means[:, None]
    covariance = centred.mT @ centred / (m - 1)
    sds = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
    correlation = covariance / sds[:, None] / sds[:, :, None]
    valid = np.isfinite(correlation).all(axis=(1, 2)) & (sds > _ROUNDING * abs(means)).all(axis=1)
    if isinstance(shrinkage, Real):
        correlation = (1 - float(shrinkage)) * correlation + float(shrinkage) * np.eye(f)
    elif shrinkage is not None and f > 1:
        for row in np.flatnonzero(valid):
            correlation[row] = _estimate(shrinkage, centred[row] / sds[row])
        valid &= np.isfinite(correlation).all(axis=(1, 2))
    correlation[~valid], means[~valid] = np.eye(f), np.nan
    return -means / sds, sds, correlation + _JITTER * np.eye(f)


def _estimate(estimator: Any, standardised: np.ndarray) -> np.ndarray | float:
    """The correlations from a scikit-learn estimator; NaN if it breaks down."""
    # An unfinished graphical lasso is still a valid, slightly different shrinkage.
    with caught_warnings():
        try:
            covariance = clone(estimator).fit(standardised).covariance_
        except FloatingPointError:
            return np.nan
    sds = np.sqrt(np.diag(covariance))
    return covariance / np.outer(sds, sds)
