"""From a point to the nearest minimum, by Gauss-Newton steps with a line search.

Far from the data, the weights are diagonal and the differences long. As the gap closes, the
weights turn into the inverse covariance of the simulations. That finds the minimum, and `polish`
then moves to the one for the user's weights, which it takes there.
"""

from typing import NamedTuple

import numpy as np

from skabc.methods.moments.linearisation import Linearisation, Moments
from skabc.methods.moments.support import Step, Support
from skabc.methods.moments.weighting import Weighting, completed, diagonal, inverse_root

# Far from the data, this share of the gap counts as noise, and once that is no help, this.
_BLURS = (0.15, 0.005)
# The share of the way to an edge that a step and the last step may cover.
_ROUGH_REACH, FINE_REACH = 0.7, 0.999
# A step of fewer axes and standard errors than this needs no line search.
_UNCHECKED = 2.0
# A step of this many standard errors, beyond its noise, ends a polish.
_FINE_STEP = 0.35
# Unless the axes were wrong by over this factor.
_SETTLED = 4.0
# Iterations of a rough and a fine descent.
_MAX_ROUGH, _MAX_FINE = 40, 8
# A rough one gives up unless so many iterations bring the objective down to this share.
_PATIENCE, _PROGRESS = 3, 0.6
# A line search tries these shares of the step.
_LENGTHS = np.array([1, 1 / 2, 1 / 4, 1 / 10, 1 / 30])
# The longest step, in axes: they grow with the gap, so only a plateau would need more.
_TRUST = 20.0
# Simulations beyond one a moment, from which their covariance can be inverted roughly.
_SPARE = 4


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


def descend(
    moments: Moments, point: np.ndarray, axes: np.ndarray, n_each: int, limit: int
) -> Solution:
    """Come near a minimum, before the simulations spent pass ``limit``."""
    earlier: list[tuple[np.ndarray, np.ndarray]] = []
    nearby, everywhere, blurs = None, np.eye(len(point)), list(_BLURS)
    for _ in range(_MAX_ROUGH):
        local = Linearisation(moments, point, axes, n_each, nearby)
        support = Support(moments.prior, point, local.axes, local.anchor, _ROUGH_REACH)
        for blur in blurs:
            unit = inverse_root(_blurred_noise(local, blur))
            move = step(support, local, unit, everywhere).move
            change, rest = (
                g @ unit for g in (move @ local.slopes, local.gap + move @ local.slopes)
            )
            if not (
                near := change @ change < len(point) * (1 + rest @ rest / len(local.deviations))
            ):
                break
        blurs = blurs[blurs.index(blur) :]
        axes, off = local.next_axes(unit)
        if near:
            move = step(support, local, unit, local.directions(unit)[0]).move
        if near := near and np.linalg.norm(move) < _UNCHECKED:
            gap = local.gap + move @ local.slopes
        else:
            move, gap = _line_search(support, local, unit, everywhere, move)
        point, converged = support.moved(move), bool(near and off < _SETTLED)
        nearby = local if near else None
        moments.record(point, local.distance(gap))
        spent = moments.simulation.n_spent + cost(moments, n_each) > limit
        # Progress is not expected while the axes, or the longest step, hold it back.
        earlier += [(local.gap, unit)] * (
            off < 2 * _SETTLED and float(np.linalg.norm(move)) < 0.9 * _TRUST
        )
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
    noise = (
        local.noise if len(local.deviations) >= len(local.gap) + _SPARE else diagonal(local.noise)
    )
    noise = noise + local.moments.covariance
    spread = np.where(local.spread > 0, local.spread, local.gap**2)
    excess = np.mean(local.gap**2 / np.where(spread > 0, spread, 1))
    return noise + blur**2 * excess * min(excess, 1) * np.diag(spread)


def polish(
    moments: Moments, start: Solution, weighting: Weighting, n_each: int, limit: int
) -> Solution:
    """Reach the minimum for the user's weights, with ``n_each`` simulations for each difference."""
    point, axes, gain = start.point, start.axes, 1.0
    nearby = start.local if start.converged else None
    last = np.zeros(len(moments.observed))
    for count in range(_MAX_FINE):
        local = Linearisation(moments, point, axes, n_each, nearby)
        if count < _MAX_FINE - 2:  # Weights that follow the estimate may never come to rest.
            metric, unit = metrics(local, weighting)
        axes, off = local.next_axes(unit)
        if not weighting.is_optimal:
            # A heavily weighted moment's noise then stays out of the directions that it ignores.
            axes = (
                np.linalg.svd(axes @ np.linalg.solve(local.axes, local.slopes) @ metric).U.T @ axes
            )
        firm = local.directions(unit)[0]
        support = Support(moments.prior, point, local.axes, local.anchor, FINE_REACH)
        move = step(support, local, metric, firm).move
        size, change = standard_errors(local, metric, unit, firm, move), move @ local.slopes
        # What noise alone would make of a step.
        jitter = 2 * (len(point) + np.sum(((local.gap + change) @ unit) ** 2)) / len(local.gaps)
        converged = bool(size**2 < min(_FINE_STEP**2 + jitter, 1) and off < _SETTLED)
        if not converged:
            support = Support(moments.prior, point, local.axes, local.anchor, _ROUGH_REACH)
            move = step(support, local, metric, firm).move
        # Kesten's rule: steps that turn back without shrinking are overshooting.
        gain /= 1 + (-(change @ unit) @ (last @ unit) > np.sum((last @ unit) ** 2) / 2)
        if max(size, float(np.linalg.norm(move))) > _UNCHECKED:
            (move, gap), nearby = _line_search(support, local, metric, firm, move), None
        else:
            move = gain * move if moments.prior.continuous.all() and not converged else move
            gap, nearby = local.gap + move @ local.slopes, local
        point, last = support.moved(move), change
        moments.record(point, local.distance(gap))
        if converged or moments.simulation.n_spent + cost(moments, n_each) > limit:
            break
    return Solution(point, axes, gap, local, metric, unit, converged)


def metrics(local: Linearisation, weighting: Weighting) -> tuple[np.ndarray, np.ndarray]:
    """The objective's metric, and one of the same span that whitens the moments."""
    noise = weighting.covariance
    if noise is None:
        noise = local.noise if can_invert(*local.deviations.shape) else diagonal(local.noise)
        noise = completed(noise, local.gap, len(local.deviations))
    metric = weighting.metric(noise)
    return metric, metric @ inverse_root(metric.T @ noise @ metric)


def can_invert(n_simulations: int, n_moments: int) -> bool:
    """Whether so many simulations give optimal weights that are better than diagonal ones."""
    return n_simulations >= 2 * n_moments + _SPARE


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


def standard_errors(
    local: Linearisation, metric: np.ndarray, unit: np.ndarray, basis: np.ndarray, move: np.ndarray
) -> float:
    """The length of a move, in standard errors of the estimate."""
    root = influence(local, metric, basis) @ np.linalg.pinv(unit).T
    return float(np.linalg.norm(np.linalg.pinv(root, rtol=1e-10) @ move))


def _line_search(
    support: Support, local: Linearisation, metric: np.ndarray, basis: np.ndarray, full: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The best of some moves on Levenberg and Marquardt's path, or none, and the gap there."""
    slopes, target = local.slopes @ metric, local.gap @ metric
    _, values, right = np.linalg.svd(basis.T @ slopes, full_matrices=False)
    dampings = values[0] ** 2 * np.logspace(-12, 6, 200)
    lengths = np.linalg.norm(values * (right @ target) / (values**2 + dampings[:, None]), axis=1)
    wanted = min(float(np.linalg.norm(full)), _TRUST) * _LENGTHS
    moves = [np.zeros(len(full)), *[full] * int(np.linalg.norm(full) <= _TRUST)]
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
