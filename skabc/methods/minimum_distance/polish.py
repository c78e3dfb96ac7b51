"""From the search's draws to the minimum: local models, each centred on the last one's estimate."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from scipy import optimize

from skabc.methods.local_regression import Quadratic
from skabc.methods.minimum_distance.results import EDGE, Minimum, on_bounds, unidentified
from skabc.problem.prior import Prior, rounded
from skabc.samplers import Particles
from skabc.samplers.modes import label_modes
from skabc.utils.weights import covariance_root, moments, whitener

# In each rough step, the factor on the design's variance along a flat direction. It looks for a
# faint slope; were it to grow for ever, a curved ridge would look identified.
_GROWTH = (9.0, 4.0, 2.0, 1.0, 1.0, 1.0)
# Along a curved ridge, the design may bend away by this many sds of the noise.
_BEND = 1.0
# The least and the greatest factor along other directions.
_CHANGE = (1 / 16, 9.0)
# A local model is trusted up to this many sds of its design.
_TRUST = 2.5
# Draws this many design sds from the estimate belong to another mode, not to its own tail.
_RIVAL = 4.0
# A discrete parameter is polished like the others, unless one value has this share of the draws.
_ONE_LEVEL = 0.98
# The design's least variance for a discrete parameter, so that it sees the neighbouring values.
_DISCRETE_VARIANCE = 0.3
# Designs in a row that may prove too wide for a quadratic, and the factor on their variance.
_MAX_NARROWED, _NARROWING = 4, 1 / 9
# Other modes that hold this share of the search's draws fit about as well.
_RIVAL_SHARE = 0.1
# The greatest factor by which the closest draws' variance is taken to fall short.
_HUDDLE = 25.0


class LocalModel(Protocol):
    """The squared distance near the estimate, in the local coordinates of its regression."""

    regression: Quadratic

    def objective(self, local: np.ndarray) -> tuple[float, np.ndarray]:
        """Its value and gradient, scaled to change by about one over the design."""

    def uncertainty(self, local: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The minimiser's covariance ``(d, d)``, and the flat directions ``(d, r)`` left out."""

    def bends(self, directions: np.ndarray) -> np.ndarray:
        """How far the fit curves along each of ``(d, r)`` directions, in sds of the noise."""


class Draws(NamedTuple):
    """Where to simulate next: near ``centre``, moving only the ``free`` coordinates."""

    prior: Prior
    centre: np.ndarray
    root: np.ndarray
    free: np.ndarray

    def __call__(self, size: int, rng: np.random.Generator) -> np.ndarray:
        def draw(size: int, rng: np.random.Generator) -> np.ndarray:
            points = np.tile(self.centre, (size, 1))
            points[:, self.free] += rng.standard_normal((size, len(self.root))) @ self.root
            return points

        return self.prior.draw_inside(size, rng, draw)[0]


def polish(
    cloud: Particles,
    broad: Particles,
    prior: Prior,
    start: np.ndarray,
    fit_local: Callable[[Draws, bool, bool], LocalModel | None],
    width: float,
) -> Minimum:
    """Minimise within the search's closest mode or, unless ``start`` is NaN, the one nearest that.

    ``cloud`` holds the closest draws, and ``broad`` those of the first stage.
    ``fit_local(draws, final, checked)`` simulates and fits a local model; if ``checked``, it gives
    None for one that misses simulations at the centre, as on a curved ridge. Each design is given
    ``width`` times the covariance of the estimate.
    """
    centre, spread, free, rivals = _best_mode(cloud, prior, start)
    covariance, nowhere = np.zeros((prior.dim, prior.dim)), np.zeros(prior.dim, bool)
    many = _RIVAL_SHARE * len(cloud.points)
    if not free.any():
        return Minimum(centre, covariance, ~free, nowhere, nowhere, True, len(rivals) > many)
    spread, settled = _widened(spread, broad.points[:, free]), False
    for step in range(len(_GROWTH) + 1):
        final = settled or step == len(_GROWTH)
        draws = Draws(prior, centre, _design_root(spread, ~prior.continuous[free]), free)
        for n_left in range(_MAX_NARROWED * prior.continuous[free].all() * (not final), -1, -1):
            if model := fit_local(draws, final, n_left > 0):
                break
            draws = draws._replace(root=draws.root * np.sqrt(_NARROWING))
            rivals = rivals if step or not np.isnan(start).all() else cloud.points
        assert model is not None
        colour = np.linalg.inv(model.regression.whiten)
        centre, local = _minimise(model, colour, draws)
        local_covariance, flat = model.uncertainty(local)
        firm = local - flat @ (flat.T @ local)
        if final:
            break
        growth = _BEND / model.bends(flat).clip(_BEND / _GROWTH[step])
        variances, axes = np.linalg.eigh(width * local_covariance + growth * flat @ flat.T)
        spread = colour.T @ (axes * variances.clip(*_CHANGE)) @ axes.T @ colour
        settled = bool(np.abs(firm).max() < 1 and 1 / 3 < variances[0] <= variances[-1] < 3)

    covariance[np.ix_(free, free)] = colour.T @ local_covariance @ colour
    axes = colour @ np.eye(prior.dim)[free]
    on_bound = on_bounds(prior, centre, axes)
    offsets = (rivals - centre)[:, free] @ np.linalg.inv(colour)
    distant = np.sqrt(np.mean(offsets**2, axis=1)) > _RIVAL
    distant |= (np.rint(rivals) != centre)[:, ~free].any(axis=1)
    return Minimum(
        _round(centre, covariance, prior),
        covariance,
        ~free,
        on_bound,
        unidentified(prior, axes, flat, np.sqrt(np.diag(covariance))) & ~on_bound,
        bool(np.abs(firm).max() < 0.9 * _TRUST or on_bound.any()),
        bool(distant.sum() > many),
    )


def _best_mode(cloud: Particles, prior: Prior, start: np.ndarray) -> tuple[np.ndarray, ...]:
    """A central draw of the best mode, a covariance, the free coordinates, and other draws."""
    points = rounded(prior, cloud.points)
    labels, distances = label_modes(cloud.points), cloud.outputs[:, 0]
    if chosen := not np.isnan(start).all():
        distances = np.nansum(((points - start) / cloud.points.std(axis=0)) ** 2, axis=1)
    members = _closest(labels, distances, prior.dim + 2)
    rivals = points[:0] if chosen else points[~members]
    free = prior.continuous.copy()
    for column in np.flatnonzero(~free):
        levels, counts = np.unique(points[members, column], return_counts=True)
        free[column] = counts.max() < _ONE_LEVEL * counts.sum()
        if not free[column]:
            members &= points[:, column] == levels[counts.argmax()]
    points = points[members]
    if len(points) <= free.sum() + 1:
        raise ValueError("The search found too few close simulations. Raise n_simulations.")
    mean, covariance = moments(points, np.full(len(points), 1 / len(points)))
    central = np.linalg.norm((points - mean) @ whitener(covariance), axis=1).argmin()
    return points[central], 2 * covariance[np.ix_(free, free)], free, rivals


def _widened(spread: np.ndarray, points: np.ndarray) -> np.ndarray:
    """A covariance, stretched toward that of the points: the closest draws may huddle by luck."""
    whiten = whitener(spread)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov((points @ whiten).T, bias=True)))
    root = axes.T @ np.linalg.inv(whiten)
    return root.T * variances.clip(1, _HUDDLE) @ root


def _closest(labels: np.ndarray, distances: np.ndarray, least: int) -> np.ndarray:
    """Which draws have the label of least median distance, among those with enough draws."""
    found, counts = np.unique(labels, return_counts=True)
    enough = found[counts >= min(least, counts.max())]
    return labels == min(enough, key=lambda label: np.median(distances[labels == label]))


def _design_root(spread: np.ndarray, discrete: np.ndarray) -> np.ndarray:
    """A matrix R with RᵀR = ``spread``, stretched where a discrete parameter would not move."""
    for j in np.flatnonzero(discrete):
        slopes = spread[j] / spread[j, j]
        spread = spread + np.outer(slopes, slopes) * max(_DISCRETE_VARIANCE - spread[j, j], 0)
    return covariance_root(spread).T


def _minimise(model: LocalModel, colour: np.ndarray, draws: Draws) -> tuple[np.ndarray, np.ndarray]:
    """The minimum within the trusted region and the support, as a point and in local terms."""
    prior, free, origin = draws.prior, draws.free, model.regression.centre
    scale = np.linalg.norm(colour, axis=0)
    lower, upper = (prior.limits[free].T - origin) / scale
    bounded = np.isfinite(lower) | np.isfinite(upper)
    rows, margin = (colour / scale).T[bounded], 0.01 * EDGE
    inside = optimize.LinearConstraint(rows, lower[bounded] + margin, upper[bounded] - margin)
    _, flat = model.uncertainty(np.zeros(len(colour)))

    def objective(local: np.ndarray) -> tuple[float, np.ndarray]:
        # Along a flat direction the slope is noise, so the estimate is held where it is.
        value, gradient = model.objective(local)
        drift = flat @ (flat.T @ local)
        return value + drift @ drift, gradient + 2 * drift

    best = optimize.minimize(
        objective,
        np.zeros(len(colour)),
        jac=True,
        method="SLSQP",
        bounds=[(-_TRUST, _TRUST)] * len(colour),
        constraints=[inside] if bounded.any() else [],
        tol=1e-9,
    ).x
    # A constraint has no formula to give the optimiser, so stop at its edge on the way.
    path = np.tile(draws.centre, (10_001, 1))
    path[:, free] += np.linspace(0, 1, len(path))[:, None] * (
        origin + best @ colour - path[0, free]
    )
    point = path[-1] if prior.contains(path[-1:])[0] else path[prior.contains(path)][-1]
    return point, (point[free] - origin) @ model.regression.whiten


def _round(point: np.ndarray, covariance: np.ndarray, prior: Prior) -> np.ndarray:
    """Round the discrete coordinates, and move the others to their best values given that."""
    whole = ~prior.continuous
    rounding = np.rint(point[whole]) - point[whole]
    moved = (
        point + covariance[:, whole] @ np.linalg.pinv(covariance[np.ix_(whole, whole)]) @ rounding
    )
    return moved if prior.contains(moved[None])[0] else point
