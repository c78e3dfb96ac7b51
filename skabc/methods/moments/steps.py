"""Gauss-Newton steps from a linearisation, and a line search that tries them by simulation."""

from typing import NamedTuple

import numpy as np

from skabc.methods.moments.linearisation import Linearisation, Moments
from skabc.methods.moments.support import Step, Support

# The share of the way to an edge that a step and the last step may cover.
REACH, LAST_REACH = 0.7, 0.999
# A step of fewer axes and standard errors than this needs no line search.
UNCHECKED = 2.0
# No step is the last if the axes were wrong by over this factor.
SETTLED = 4.0
# A line search tries these shares of the step.
_LENGTHS = np.array([1, 1 / 2, 1 / 4, 1 / 10, 1 / 30])
# The longest step, in axes: they grow with the gap, so only a plateau would need more.
TRUST = 20.0


class Solution(NamedTuple):
    """Where a descent ended, with its last linearisation and the metrics that went with it."""

    point: np.ndarray
    axes: np.ndarray  # for the next linearisation
    gap: np.ndarray  # (f,), as predicted at the point
    local: Linearisation
    metric: np.ndarray  # of the objective
    unit: np.ndarray  # whitens the moments that the objective weighs
    converged: bool


def cost(moments: Moments, n_each: int) -> int:
    """The most simulations that an iteration takes."""
    return 3 * n_each * moments.prior.dim + (1 + len(_LENGTHS)) * _n_tries(moments, n_each)


def _n_tries(moments: Moments, n_each: int) -> int:
    return max(n_each * moments.prior.dim // 8, 2)


def step(
    support: Support,
    local: Linearisation,
    metric: np.ndarray,
    basis: np.ndarray,
    gap: np.ndarray | None = None,
) -> Step:
    """The Gauss-Newton step within the span of ``basis``."""
    slopes = local.slopes @ metric
    rounding = 1e-24 * np.sum(slopes**2) or 1.0
    return support.step(slopes, (local.gap if gap is None else gap) @ metric, basis, rounding)


def influence(local: Linearisation, metric: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Λ = (GᵀWG)⁻¹GᵀW ``(d, f)``: the move, in units of the axes, for a change in the data."""
    return basis @ np.linalg.pinv(metric.T @ local.slopes.T @ basis) @ metric.T


def line_search(
    support: Support, local: Linearisation, metric: np.ndarray, basis: np.ndarray, full: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The best of some moves on Levenberg and Marquardt's path, or none, and the gap there."""
    slopes, target = local.slopes @ metric, local.gap @ metric
    _, values, right = np.linalg.svd(basis.T @ slopes, full_matrices=False)
    dampings = values[0] ** 2 * np.logspace(-12, 6, 200)
    lengths = np.linalg.norm(values * (right @ target) / (values**2 + dampings[:, None]), axis=1)
    wanted = min(float(np.linalg.norm(full)), TRUST) * _LENGTHS
    moves = [np.zeros(len(full)), *[full] * int(np.linalg.norm(full) <= TRUST)]
    for damping in np.interp(-wanted[len(moves) - 1 :], -lengths, dampings):
        moves.append(support.step(slopes, target, basis, damping).move)
    points = support.moved(np.array(moves))[:, None]
    gaps = local.moments.gaps(points.repeat(_n_tries(local.moments, local.n_each), axis=1))
    found = ~np.isnan(gaps[..., :1])
    means = np.nansum(gaps, axis=1) / found.sum(axis=1).clip(1)
    means += local.gap - means[0] if found[0].any() else 0
    means[0] = local.gap
    objectives = np.sum((means @ metric) ** 2, axis=1)
    objectives[1:][~found[1:].any(axis=(1, 2))] = np.inf
    return moves[objectives.argmin()], means[objectives.argmin()]
