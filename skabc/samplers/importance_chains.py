"""Markov chains from importance sampling, for a likelihood that is noisy and costly.

Independent proposals are each repeated in proportion to their weight. That is a Markov chain with
the posterior as its law, so effective size and R-hat apply; but unlike Metropolis-Hastings it
rejects nothing, which doubles the yield when the log-likelihood has an sd of 1.

References
----------
Andral, Douc, Marival and Robert (2024), "The importance Markov chain", arXiv:2207.08271.
"""

import numpy as np

from skabc.problem.prior import Prior
from skabc.samplers import tempering
from skabc.samplers.base import Particles, Round
from skabc.samplers.importance import ImportanceSample
from skabc.samplers.metropolis import MAX_DRAWS
from skabc.utils.weights import effective_size, normalise, resample

# Draws for each effective one: rounding the repeats to whole numbers then costs next to nothing.
_DRAWS_PER_EFFECTIVE = 8
# Evaluations in the first leg: enough to fit the next proposal, yet few to lose if this is poor.
_FIRST_LEG = 500


def importance_chains(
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
        # In an order that says nothing of their likelihood, or the chains would differ in it.
        order = np.random.default_rng(0).permutation(len(sample))
        points, outputs = sample.points[order], sample.outputs[order]
        weights = normalise(sample.log_weights[order] + outputs[:, 0])
        size, n_chains = effective_size(weights), tempering.count_chains(ess)
        n_draws = min(_DRAWS_PER_EFFECTIVE * max(size, ess), max(MAX_DRAWS, 2 * ess))
        length = max(int(n_draws) // n_chains, tempering.MIN_STEPS)
        rows = np.sort(resample(weights, n_chains * length, rng)).reshape(n_chains, length)
        particles = Particles.from_chains(points[rows], outputs[rows], history=population.history)
        particles.record(prior, **likelihood.costs(), power=1.0)
        # Kish's size as well, since a heavy draw near the mean does not show in the chains'.
        reached = min(particles.ess, size)
        leg = tempering.next_leg(points[rows], reached, ess, likelihood.n_spent - n_before)
        if not leg or likelihood.n_spent >= n_evaluations:
            return particles
        proposal = tempering.fit_proposal(points, weights, proposal, rng)
