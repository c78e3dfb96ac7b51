"""Regression adjustment: remove from ABC draws the trend that their tolerance leaves.

References
----------
Beaumont, Zhang and Balding (2002), Genetics 162, 2025-2035.
"""

import dataclasses
from collections.abc import Callable

import numpy as np
from scipy.special import expit

from skabc.problem.prior import Prior
from skabc.samplers import Particles
from skabc.samplers.modes import label_modes
from skabc.utils.weights import effective_size, moments, whitener

# Given gaps (n, f), targets (n, d) and weights (n,): the fitted targets minus the fit at no gap.
Trend = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]

# Effective draws that a mode needs for each regressor, or it is left as it is.
_DRAWS_PER_REGRESSOR = 10


def linear_trend(gaps: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The `Trend` of weighted least squares."""
    mean, covariance = moments(gaps, weights)
    whiten = whitener(covariance)
    slopes = ((gaps - mean) @ whiten).T * weights @ (targets - weights @ targets)
    return gaps @ whiten @ slopes


def adjust(particles: Particles, prior: Prior, trend: Trend = linear_trend) -> Particles:
    """Move each draw to where it would lie had its statistic matched the observed one.

    ``particles.outputs[:, 1:]`` are the gaps, simulated minus observed statistic. Each mode is
    adjusted by itself, on a scale without bounds. Discrete parameters stay as they are, and so
    does a draw that would break a constraint.
    """
    free, limits = prior.continuous, prior.limits[prior.continuous]
    points, gaps = particles.points.copy(), particles.outputs[:, 1:]
    labels = label_modes(points)
    for label in np.unique(labels) if free.any() else ():
        rows = np.flatnonzero(labels == label)
        weights = particles.weights[rows] / particles.weights[rows].sum()
        if effective_size(weights) >= _DRAWS_PER_REGRESSOR * (gaps.shape[1] + 1):
            targets = _unbound(points[rows][:, free], *limits.T)
            moved = _bound(targets - trend(gaps[rows], targets, weights), *limits.T)
            points[np.ix_(rows, free)] = moved
    inside = prior.contains(points)
    return dataclasses.replace(
        particles, points=np.where(inside[:, None], points, particles.points), log_mass=np.nan
    )


def _unbound(points: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """The logit between two bounds, the logarithm of the distance to one, or no change."""
    above = np.log(np.where(np.isfinite(lower), points - lower, 1))
    below = np.log(np.where(np.isfinite(upper), upper - points, 1))
    return np.where(np.isfinite(lower) | np.isfinite(upper), above - below, points)


@np.errstate(over="ignore", invalid="ignore")
def _bound(free: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    has_lower, has_upper = np.isfinite(lower), np.isfinite(upper)
    return np.select(
        [has_lower & has_upper, has_lower, has_upper],
        [lower + (upper - lower) * expit(free), lower + np.exp(free), upper - np.exp(-free)],
        free,
    )
