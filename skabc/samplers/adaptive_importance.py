"""Adaptive multiple importance sampling, for a likelihood that is noisy and costly.

Unlike Metropolis-Hastings it rejects nothing, which doubles the yield when the log-likelihood has
an sd of 1.

References
----------
Cornuet, Marin, Mira and Robert (2012), Scandinavian Journal of Statistics 39, 798-812.
"""

import numpy as np

from skabc.problem.prior import Prior
from skabc.samplers import tempering
from skabc.samplers.base import Particles, Round
from skabc.samplers.importance import ImportanceSample
from skabc.utils.weights import normalise

# Evaluations in the first leg: enough to fit the next proposal, yet few to lose if this is poor.
_FIRST_LEG = 500


def adaptive_importance(
    prior: Prior,
    likelihood: tempering.Counted,
    population: tempering.Population,
    ess: int,
    n_evaluations: int,
    rng: np.random.Generator,
) -> Particles:
    """Like `tempering.sample`. A draw's weight is taken against all the legs' proposals."""
    n_before, proposal, leg = likelihood.n_spent, population.proposal, _FIRST_LEG
    sample = ImportanceSample(prior)
    while True:  # Each leg spends some of the budget.
        leg = min(leg, n_evaluations - likelihood.n_spent)
        points, n_drawn = prior.draw_inside(leg, rng, proposal.draw)
        sample.add(Round(points, likelihood(points), proposal, n_drawn))
        tempering.check_possible(len(sample))
        weights = normalise(sample.log_weights + sample.outputs[:, 0])
        particles = Particles(sample.points, weights, sample.outputs, history=population.history)
        particles.record(prior, **likelihood.costs(), power=1.0)
        if particles.ess >= ess or likelihood.n_spent >= n_evaluations:
            return particles
        leg = tempering.leg_length(particles.ess, ess, likelihood.n_spent - n_before)
        proposal = tempering.fit_proposal(sample.points, weights, proposal, rng)
