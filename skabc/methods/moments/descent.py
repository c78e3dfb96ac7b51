"""From a point to the nearest minimum, cheaply and roughly.

Far from the data, the weights are diagonal and the differences long. As the gap closes, the
weights turn into the inverse covariance of the simulations.
"""

import numpy as np

from skabc.methods.moments.linearisation import Linearisation, Moments
from skabc.methods.moments.steps import (
    REACH,
    SETTLED,
    TRUST,
    UNCHECKED,
    Solution,
    cost,
    line_search,
    step,
)
from skabc.methods.moments.support import Support
from skabc.methods.moments.weighting import diagonal, inverse_root

# Far from the data, this share of the gap counts as noise, and once that is no help, this.
_BLURS = (0.15, 0.005)
# A step is within its noise up to one standard error an axis, plus this much in variance.
_MAX_JITTER = 2.0
_MAX_ITERATIONS = 40
# A descent gives up unless so many iterations bring the objective down to this share.
_PATIENCE, _PROGRESS = 3, 0.6
# Simulations beyond one a moment, from which their covariance can be inverted roughly.
_SPARE = 4


def descend(
    moments: Moments, point: np.ndarray, axes: np.ndarray, n_each: int, limit: int
) -> Solution:
    """Come near a minimum, before the simulations spent pass ``limit``."""
    earlier: list[tuple[np.ndarray, np.ndarray]] = []
    nearby, everywhere, blurs = None, np.eye(len(point)), list(_BLURS)
    for _ in range(_MAX_ITERATIONS):
        local = Linearisation(moments, point, axes, n_each, nearby)
        support = Support(moments.prior, point, local.axes, local.anchor, REACH)
        for blur in blurs:
            unit = inverse_root(_blurred_noise(local, blur))
            move = step(support, local, unit, everywhere).move
            change = move @ local.slopes @ unit
            # Noisy weights turn some of a misfit into a step.
            jitter = np.sum((local.gap @ unit + change) ** 2) / len(local.deviations)
            if not (near := change @ change < len(point) * (1 + min(jitter, _MAX_JITTER))):
                break
        blurs = blurs[blurs.index(blur) :]
        axes, off = local.next_axes(unit)
        if near:
            move = step(support, local, unit, local.directions(unit)[0]).move
        if near := near and np.linalg.norm(move) < UNCHECKED:
            gap = local.gap + move @ local.slopes
        else:
            move, gap = line_search(support, local, unit, everywhere, move)
        point, converged = support.moved(move), bool(near and off < SETTLED)
        nearby = local if near else None
        moments.record(point, local.distance(gap))
        spent = moments.simulation.n_spent + cost(moments, n_each) > limit
        # Progress is not expected while the axes, or the longest step, hold it back.
        if off < 2 * SETTLED and np.linalg.norm(move) < 0.9 * TRUST:
            earlier.append((local.gap, unit))
        stalled = len(earlier) > _PATIENCE and _has_stalled(earlier[-1 - _PATIENCE], earlier[-1])
        if converged or spent or stalled:
            break
    return Solution(point, axes, gap, local, unit, unit, converged)


def _has_stalled(then: tuple[np.ndarray, ...], now: tuple[np.ndarray, ...]) -> bool:
    """Whether a gap has hardly closed, on average over its metrics of then and now."""
    sizes = [np.prod([np.linalg.norm(gap @ m) for _, m in (then, now)]) for gap, _ in (then, now)]
    return bool(sizes[1] >= _PROGRESS * sizes[0])


def _blurred_noise(local: Linearisation, blur: float) -> np.ndarray:
    """Σ + c D, where D is the design's variance of each moment, and c grows with gᵀD⁻¹g."""
    invertible = len(local.deviations) >= len(local.gap) + _SPARE
    noise = (local.noise if invertible else diagonal(local.noise)) + local.moments.covariance
    spread = np.where(local.spread > 0, local.spread, local.gap**2)
    excess = np.mean(local.gap**2 / np.where(spread > 0, spread, 1))
    return noise + blur**2 * excess * min(excess, 1) * np.diag(spread)
