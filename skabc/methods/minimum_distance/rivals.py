"""A second search, away from the estimate, for a separate region that fits as well."""

import numpy as np

from skabc.methods.minimum_distance.results import Minimum
from skabc.samplers import Particles
from skabc.samplers.base import Round
from skabc.samplers.exploration import TiedDistancesError, explore
from skabc.samplers.mixture import Mixture, fit_mixture
from skabc.samplers.modes import label_modes
from skabc.samplers.proposal import fewest_draws
from skabc.simulation import Simulation, Statistic
from skabc.utils.weights import whitener

# Root mean square standard errors from the estimate: the search stays beyond the first, and what
# it finds within the second is only the flank of the same minimum.
_EXCLUDED, _SEPARATE = 4.0, 6.0
# Simulations of the search for each parameter plus one, and at each point that is compared.
_SEARCHED, _COMPARED = 1000, 50


def has_rival(
    simulation: Simulation,
    measure: Statistic,
    minimum: Minimum,
    broad: Particles,
    rng: np.random.Generator,
) -> bool:
    """Whether distant ``broad`` draws lead to a point as close as the estimate, beyond a ridge.

    Both are judged by the sd of one simulation's distance.
    """
    prior, free = simulation.prior, np.diag(minimum.covariance) > 0
    size = min(_SEARCHED * (prior.dim + 1), simulation.remaining - 3 * _COMPARED)
    if not free.any() or size < _SEARCHED:
        return False
    whiten = whitener(minimum.covariance[np.ix_(free, free)])

    def offsets(points: np.ndarray) -> np.ndarray:
        return np.sqrt(np.mean(((points - minimum.point)[:, free] @ whiten) ** 2, axis=1))

    def away(proposal: Mixture | None, size: int) -> Round:
        new = source(proposal, size)
        near = offsets(new.points)[:, None] < _EXCLUDED
        return new._replace(outputs=np.where(near, np.nan, new.outputs))

    far = broad.points[broad.outputs[:, 0].argsort()]
    far, source = far[offsets(far) > _SEPARATE], simulation.rounds(measure)
    if len(far) < fewest_draws(prior):
        return False
    try:
        start = fit_mixture(far[: 4 * fewest_draws(prior)], None, rng).defensive()
        found = explore(prior, away, size, start).elite.points
    except TiedDistancesError:
        return False
    labels = label_modes(found)
    rival = found[labels == labels[0]].mean(axis=0, keepdims=True)
    if offsets(rival)[0] < _SEPARATE or not prior.contains(rival)[0]:
        return False
    points = np.vstack([minimum.point, rival, (minimum.point + rival) / 2])
    points = points[prior.contains(points)].repeat(_COMPARED, axis=0)
    distances = np.ma.masked_invalid(simulation.run(points, measure).reshape(-1, _COMPARED))
    (own, other, *between), sd = distances.mean(axis=1).filled(np.inf), distances[0].std()
    return bool(other < own + sd and all(middle > other + sd for middle in between))
