"""Moving a tempered population to a region that was found in another way, if that is better."""

import dataclasses

import numpy as np

from skabc.problem.prior import Prior
from skabc.samplers import tempering
from skabc.samplers.base import Particles
from skabc.samplers.mixture import fit_mixture

# Draws that try the other region, and the factor on its covariance.
_N_TRIED, _WIDTH = 128, 2.0
# Both masses are rough, so the other region's logarithm must be larger by this.
_MARGIN = 5.0


def relocate(
    prior: Prior,
    likelihood: tempering.Counted,
    population: tempering.Population,
    found: Particles,
    rng: np.random.Generator,
) -> tempering.Population | None:
    """A population around the draws ``found``, if they hold far more mass than this one."""
    proposal = fit_mixture(found.points, found.weights, rng).widened(_WIDTH)
    states = tempering.possible(prior.draw_inside(_N_TRIED, rng, proposal.draw)[0], likelihood)
    if len(states.points) < _N_TRIED / 4:
        return None
    other = dataclasses.replace(population, states=states, proposal=proposal.defensive(), power=1.0)
    return other if _log_mass(prior, other) > _log_mass(prior, population) + _MARGIN else None


def _log_mass(prior: Prior, population: tempering.Population) -> float:
    points, outputs = population.states
    heights = prior.log_density(points) + outputs[:, 0]
    return float(np.median(heights - population.proposal.log_density(points)))
