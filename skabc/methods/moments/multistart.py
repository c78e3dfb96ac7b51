"""The global search: descents from the closest of some draws from the prior."""

import contextlib
import math
from collections.abc import Iterator

import numpy as np
from scipy import stats
from scipy.spatial import distance

from skabc.methods.moments.descent import descend
from skabc.methods.moments.linearisation import Moments, TooFewSuccessesError
from skabc.methods.moments.steps import Solution, cost
from skabc.problem.prior import rounded

# Draws from the prior for each parameter plus one: at first, and if those lead to no match.
_N_DRAWS = (80, 1600)
# The descents from each of those samples, and its greatest share of the budget.
_STARTS, _DRAWN_SHARE = (6, 18), 0.12
# The share of the draws that is drawn toward zero, by a factor from 1 down to this.
_SHRUNK_SHARE, _LEAST_FACTOR = 0.3, 1e-4
# Among this share of the draws that match a moment best, the order is largely luck.
_RANK_NOISE = 0.03
# The shares of the budget that may go to finding a match, and then to looking for a second one.
_SEARCH_SHARE, _RIVAL_SHARE = 0.7, 0.15
# Descents after which a match is accepted, or the best misfit if it was found that often.
_ENOUGH = 4
# The first axes, as a share of the prior's scale.
_FIRST_AXES = 0.1
# A descent weighs at most this many moments by their correlations.
_MAX_CORRELATED = 40
# The greatest mean square of a match: over the surplus moments jointly, and over all singly.
_MATCH, _CLOSE = 4.0, 2.5
# Two minima are one if they are within this many axes' lengths.
_SAME = 5.0


def minima(moments: Moments, start: np.ndarray, rng: np.random.Generator) -> list[Solution]:
    """Separate minima, the closest first. ``start`` is a point, with NaN where it is not known."""
    simulation, dim = moments.simulation, moments.prior.dim
    budget, spent = simulation.planned, simulation.n_spent
    size = max(min(len(moments.observed), _MAX_CORRELATED, budget // 100) + 6, 2 * dim)
    n_each, limit = math.ceil(size / dim), spent + int(_SEARCH_SHARE * budget)
    found: list[Solution] = []
    for count, point in enumerate(_starts(moments, start, budget, rng), 1):
        # A start that was drawn toward zero keeps that scale.
        share = np.clip(np.abs(point / moments.scales).max(), _LEAST_FACTOR, _FIRST_AXES)
        axes = np.diag(share * moments.scales)
        with contextlib.suppress(TooFewSuccessesError):
            found.append(descend(moments, point, axes, n_each, limit))
        found = closest_first(found)
        thorough = simulation.n_spent < spent + _RIVAL_SHARE * budget
        enough = count >= _ENOUGH or not (thorough and np.isnan(start).all())
        if (enough and any(map(_matches, found))) or (not thorough and any(map(_is_close, found))):
            break
        repeats = sum(is_same(found[0], other) for other in found)
        certain = repeats >= _ENOUGH and (count >= _STARTS[0] + _ENOUGH or not thorough)
        if certain or simulation.n_spent + 2 * cost(moments, n_each) > limit:
            break
    if not found:
        raise ValueError(
            f"{simulation.n_failed:,} of {simulation.n_spent:,} simulations failed, too many to "
            "search among. Check the simulator and the summary at a draw from the prior, narrow "
            "the prior to where they give finite values, or pass start=."
        )
    return [s for i, s in enumerate(found) if not any(is_same(t, s) for t in found[:i])]


def _matches(solution: Solution) -> bool:
    """Whether a descent ended with the moments about as close as their noise allows."""
    surplus = max(solution.unit.shape[1] - len(solution.point), 0)
    objective = np.sum((solution.gap @ solution.unit) ** 2)
    return solution.converged and objective < _MATCH * (surplus + 1)


def _is_close(solution: Solution) -> bool:
    """Whether the moments match one by one: a weaker sign, but one that needs no correlations."""
    return solution.local.distance(solution.gap) ** 2 < _CLOSE * len(solution.gap)


def is_same(one: Solution, other: Solution) -> bool:
    """Whether the other lies within the first's minimum."""
    offset = np.linalg.lstsq(one.axes.T, other.point - one.point)[0]
    return bool(np.abs(offset).max() < _SAME)


def closest_first(found: list[Solution]) -> list[Solution]:
    """Each is judged by the weights of all, since its own are lenient wherever it is noisy."""
    return sorted(
        found, key=lambda s: sum(np.log1p(np.sum((s.gap @ t.metric) ** 2)) for t in found)
    )


def _starts(
    moments: Moments, start: np.ndarray, budget: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    simulation, prior = moments.simulation, moments.prior
    if not np.isnan(start).any():
        yield start
        start = np.full(prior.dim, np.nan)
    for n_draws, count in zip(_N_DRAWS, _STARTS, strict=True):
        allowed = min(int(_DRAWN_SHARE * budget), simulation.remaining // 4)
        yield from _closest_draws(
            moments, start, min(n_draws * (prior.dim + 1), allowed), count, rng
        )


def _closest_draws(
    moments: Moments, start: np.ndarray, size: int, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Up to ``count`` of ``size`` draws, which have the values of ``start`` that are not NaN."""
    simulation, prior = moments.simulation, moments.prior

    def draw(size: int, rng: np.random.Generator) -> np.ndarray:
        if simulation.start is not None:
            return np.where(np.isnan(start), simulation.start.draw(size, rng), start)
        # A vague prior has next to no mass near zero, where an index is not saturated.
        points = prior.draw(size, rng)
        near_zero = prior.continuous & (np.abs(points).min(axis=0) < moments.scales)
        shrunk = near_zero & (rng.random((size, 1)) < _SHRUNK_SHARE)
        points *= np.where(shrunk, _LEAST_FACTOR ** rng.random((size, 1)), 1)
        return np.where(np.isnan(start), points, start)

    points = prior.draw_inside(size, rng, draw)[0]
    points, values = simulation.near(points, moments.statistic, moments.observed.shape, 1, "starts")
    found = ~np.isnan(values[:, 0])
    if not found.any():
        return points[found]
    points, gaps = rounded(prior, points[found]), np.abs(values[found] - moments.observed)
    # By ranks, since over a vague prior a moment spans orders of magnitude.
    points = points[np.log(stats.rankdata(gaps, axis=0) + _RANK_NOISE * size).sum(axis=1).argsort()]
    # A draw with a better one among its neighbours probably leads to the same minimum.
    scaled = points / moments.scales
    best = distance.cdist(scaled[: 8 * count], scaled).argsort(axis=1)[:, : prior.dim + 3]
    led = best.min(axis=1) < np.arange(len(best))
    return points[np.argsort(led, kind="stable")[:count]]
