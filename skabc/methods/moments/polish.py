"""From near a minimum to the one for the user's weights, which follow the estimate there."""

import numpy as np

from skabc.methods.moments.linearisation import Linearisation, Moments
from skabc.methods.moments.steps import (
    LAST_REACH,
    REACH,
    SETTLED,
    UNCHECKED,
    Solution,
    cost,
    influence,
    line_search,
    step,
)
from skabc.methods.moments.support import Support
from skabc.methods.moments.weighting import Weighting, can_invert, completed, diagonal, inverse_root

# A step of this many standard errors, beyond its noise, is the last.
_FINE_STEP = 0.35
_MAX_ITERATIONS = 8


def polish(
    moments: Moments, start: Solution, weighting: Weighting, n_each: int, limit: int
) -> Solution:
    """Reach the minimum for the user's weights, with ``n_each`` simulations for each difference."""
    point, axes, gain = start.point, start.axes, 1.0
    nearby = start.local if start.converged else None
    last = np.zeros(len(moments.observed))
    for count in range(_MAX_ITERATIONS):
        local = Linearisation(moments, point, axes, n_each, nearby)
        if count < _MAX_ITERATIONS - 2:  # Weights that follow the estimate may never come to rest.
            metric, unit = _metrics(local, weighting)
        axes, off = local.next_axes(unit)
        if not weighting.is_optimal:
            # A heavily weighted moment's noise then stays out of the directions that it ignores.
            slopes = axes @ np.linalg.solve(local.axes, local.slopes) @ metric
            axes = np.linalg.svd(slopes).U.T @ axes
        firm = local.directions(unit)[0]
        support = Support(moments.prior, point, local.axes, local.anchor, LAST_REACH)
        move = step(support, local, metric, firm).move
        size, change = _standard_errors(local, metric, unit, firm, move), move @ local.slopes
        # A misfit makes the steps noisier, and lets each one's change of weights call for another.
        misfit = np.sum(((local.gap + change) @ unit) ** 2)
        allowed = _FINE_STEP**2 / max(misfit / len(change), 1)
        allowed += 2 * (len(point) + misfit) / len(local.gaps)
        converged = bool(size**2 < min(allowed, 1) and off < SETTLED)
        if not converged:
            support = Support(moments.prior, point, local.axes, local.anchor, REACH)
            move = step(support, local, metric, firm).move
        # Kesten's rule: steps that turn back without shrinking are overshooting.
        gain /= 1 + (-(change @ unit) @ (last @ unit) > np.sum((last @ unit) ** 2) / 2)
        if max(size, float(np.linalg.norm(move))) > UNCHECKED:
            (move, gap), nearby = line_search(support, local, metric, firm, move), None
        else:
            move = gain * move if moments.prior.continuous.all() and not converged else move
            gap, nearby = local.gap + move @ local.slopes, local
        point, last = support.moved(move), change
        moments.record(point, local.distance(gap))
        if converged or moments.simulation.n_spent + cost(moments, n_each) > limit:
            break
    return Solution(point, axes, gap, local, metric, unit, converged)


def _metrics(local: Linearisation, weighting: Weighting) -> tuple[np.ndarray, np.ndarray]:
    """The objective's metric, and one of the same span that whitens the moments."""
    noise = weighting.covariance
    if noise is None:
        noise = local.noise if can_invert(*local.deviations.shape) else diagonal(local.noise)
        noise = completed(noise, local.gap, len(local.deviations))
    metric = weighting.metric(noise)
    return metric, metric @ inverse_root(metric.T @ noise @ metric)


def _standard_errors(
    local: Linearisation, metric: np.ndarray, unit: np.ndarray, basis: np.ndarray, move: np.ndarray
) -> float:
    """The length of a move, in standard errors of the estimate."""
    root = influence(local, metric, basis) @ np.linalg.pinv(unit).T
    return float(np.linalg.norm(np.linalg.pinv(root, rtol=1e-10) @ move))
