"""Whether a broad region's mass is dying as the tolerance falls, or is merely hard to sample.

Two narrow components and one broad one can fit a sample almost equally well. The broad region then
holds most of the mass down to a tolerance at which no budget could cover it, and none in the limit.
A region that owes its breadth to a shared shock looks the same, but keeps its share.

Their draws tell them apart. If a region's mass goes as ε^a, the mean of log(ε / distance) over its
draws is 1 / a (Hill's estimator). A region is dying if its a is well above that of the core: the
place around the closest draws where simulations are accepted most often.
"""

from collections.abc import Callable

import numpy as np
from scipy import special
from scipy.spatial.distance import cdist

from skabc.samplers.base import TIE, Particles, Round
from skabc.samplers.mixture import Mixture, fit_mixture
from skabc.samplers.tolerance import Levels, Test, running_size
from skabc.utils.weights import effective_size

# The core ends where the rate of acceptance falls to this share of that at the centre.
_EDGE = 0.1
# The rest is judged only at levels where it has this effective size, and this share of the mass.
_ENOUGH, _SUBSTANTIAL = 50, 0.2
# The ratio of exponents that counts as dying, if the rest holds none of the mass and if it holds
# all. A blurred edge gives a region that lasts up to 1.3, and a small one can wait.
_DYING = (1.8, 1.3)
# Standard errors by which the ratio must exceed 1, since it is tested in every round.
_MARGIN = 3.5
# Rounds for which any close draw outside the core is followed: two for each fold.
_TRIAL = 4


class DyingRegion:
    """What a run knows of a dying region, from round to round.

    While there is one, the tolerance falls as far as the core alone is covered, and the proposal
    follows the core. While there is none, each choice is that of `Levels`.

    ``closest`` are the search's best points ``(n, d)``, and ``least`` is the tolerance asked for.
    """

    def __init__(self, closest: np.ndarray, least: float) -> None:
        self._centre, self._least = fit_mixture(closest, None, np.random.default_rng(0)), least
        self._core: Test | None = None  # set while the mass outside it is dying
        self._n_followed = 0

    def update(self, levels: Levels, tolerance: float, latest: Round) -> float:
        """Judge the draws under a tolerance. Return it, or a lower one to which a region dies."""
        if tolerance <= self._least * TIE:
            return tolerance
        below = levels.particles(max(levels.index(tolerance) - 1, 0))
        lower, core = _judge(below, self._centre, latest)
        if core or (self._core and _lasts(below, self._core)):
            self._core = core
        return min(tolerance, lower)

    def descend(self, levels: Levels, tolerance: float, wanted: float) -> int:
        """`Levels.descend` from a tolerance. It leaves ``levels`` counting only what survives."""
        levels.count_only(self._core)
        level = levels.descend(levels.index(tolerance), wanted)
        if levels.tolerances[level] <= self._least * TIE:
            self._core = None  # At a given tolerance, a dying region has its share.
            levels.count_only(None)
        return level

    def first_with(self, levels: Levels, size: float, lowest: int) -> int:
        """`Levels.first_with` from the ``lowest`` level that is covered, or if need be below it."""
        # Below a dying region's last draws the posterior is whole; below any other's it is not.
        anywhere = self._core and levels.sizes[lowest:].max() < size
        return levels.first_with(size, 0 if anywhere else lowest)

    def follow(self, levels: Levels, level: int) -> Callable[[np.ndarray], np.ndarray]:
        """`Levels.emphasis` for the next round's proposal, on what survives."""
        if self._core is None:
            return levels.emphasis(level, None)
        self._n_followed += 1
        survives = _survivors(levels.particles(level), self._centre, self._core, self._n_followed)
        return levels.emphasis(level, survives)


def _judge(posterior: Particles, centre: Mixture, latest: Round) -> tuple[float, Test | None]:
    """A tolerance to which the mass outside the core is seen to die, and perhaps the core.

    The core, as a test of points, is given if that mass is still dying at the lowest tolerance at
    which it can be judged. If it is not dying at all, the tolerance is infinite.
    """
    heights = centre.log_density(latest.points)
    order = np.argsort(-heights)
    accepted = latest.outputs[order, 0] <= posterior.tolerance
    central = accepted[: int(_EDGE / 2 * len(order)) + 1].mean()
    # A little further out, since a gap between the draws would otherwise cut the core short.
    end = int(np.argmax(np.cumsum(accepted - _EDGE * central))) + len(order) // 100
    edge = heights[order[min(end, len(order) - 1)]]

    def in_core(points: np.ndarray) -> np.ndarray:
        return centre.log_density(points) >= edge

    distances, inside = posterior.outputs[:, 0], posterior.weights * in_core(posterior.points)
    outside = posterior.weights - inside
    judged = np.flatnonzero(
        (running_size(outside) >= _ENOUGH)
        & (outside.cumsum() >= _SUBSTANTIAL * posterior.weights.cumsum())
        & (inside.cumsum() > 0)
        & (distances > distances[0])
    )
    if not len(judged):
        return np.inf, None

    # A few heavy draws at its edge, which belong with the rest, must not speak for the core.
    inside = inside.clip(None, np.quantile(inside[inside > 0], 1 - _EDGE))

    def ratio(last: int) -> float:
        depths = _depths(distances[: last + 1])
        core, rest = (np.average(depths, weights=w[: last + 1]) for w in (inside, outside))
        return core / (rest + 1e-300)

    limit, top = np.interp(outside.sum(), (0, 1), _DYING), judged[-1]
    error = np.sqrt(sum(1 / effective_size(w[: top + 1]) for w in (inside, outside)))
    if ratio(top) < max(limit, np.exp(_MARGIN * error)):
        return np.inf, None
    return distances[judged[0]], in_core if ratio(judged[0]) > limit else None


def _lasts(posterior: Particles, core: Test) -> bool:
    """Whether what is left outside a core, now that the dying part has gone, comes as close."""
    inside, depths = core(posterior.points), _depths(posterior.outputs[:, 0])
    outside = posterior.weights * ~inside
    if not inside.any() or running_size(outside)[-1] < _SUBSTANTIAL * _ENOUGH:
        return False
    return bool(depths[inside].mean() < _DYING[1] * np.average(depths, weights=outside))


def _depths(distances: np.ndarray) -> np.ndarray:
    """log(ε / distance), for distances in rising order."""
    return np.log(distances[-1] / distances.clip(_EDGE**2 * distances[-1]))


def _survivors(posterior: Particles, centre: Mixture, core: Test, n_rounds: int) -> Test:
    """The core, and the places of the other draws that came as close as its own.

    A second mode, small beside a dying region, shows only by such draws. Once it has been followed
    for some ``n_rounds``, it must have matched the core's very closest, as a dying region cannot.
    """
    inside, distances = core(posterior.points), posterior.outputs[:, 0]
    if not inside.any():
        return core
    share = _EDGE**2 if n_rounds > _TRIAL else _SUBSTANTIAL
    close = np.flatnonzero(~inside & (distances <= np.quantile(distances[inside], share)))
    whiten = np.linalg.inv(centre.roots[centre.masses.argmax()]).T
    places = posterior.points[close[np.argsort(-posterior.weights[close])[:_ENOUGH]]] @ whiten
    # Two draws of one normal law lie within this distance of each other, all but rarely.
    reach = np.sqrt(2 * special.chdtri(len(whiten), _EDGE**2))
    return lambda points: core(points) | (cdist(points @ whiten, places) < reach).any(axis=1)
