"""ABC on the learned score, with draws from around the learned posterior.

A score costs far more than a histogram, so the tolerance stays wide and the reweighting does more.
If the result is far blunter than a learned posterior that passed its check, that one stands.
"""

from dataclasses import replace

import numpy as np

from skabc.methods.abc import Target, sample
from skabc.methods.calibrated.reweighting import remove_tolerance
from skabc.methods.learned_score import BLUNTED, Scored
from skabc.samplers import Particles
from skabc.samplers.importance import ImportanceSample
from skabc.samplers.mixture import Mixture, fit_mixture
from skabc.samplers.tolerance import Levels
from skabc.simulation import Simulation
from skabc.utils.weights import moments

# A round has so many numbers, within these multiples of n_particles: small data, whose posteriors
# are least normal, can afford a low tolerance.
_NUMBERS, _MULTIPLES = 800_000, (2.5, 6)
_MAX_ROUNDS = 4
# Shares of the draws, of which the least that gives the effective size is accepted.
_ACCEPTED = (0.1, 0.2, 0.4, 0.8)


def infer_on_score(
    simulation: Simulation,
    scored: Scored,
    target: Target,
    rng: np.random.Generator,
    messages: list[str],
) -> Particles:
    """The posterior given the observed score."""
    prior, statistic = simulation.prior, scored.distance.measure_with_gaps
    shape = (1 + prior.dim,)

    def around(particles: Particles) -> Mixture:
        return fit_mixture(particles.points, particles.weights, rng).widened(1.2).defensive()

    def is_blunted(particles: Particles) -> bool:
        mean, covariance = moments(particles.points, particles.weights)
        return scored.is_blunted(mean, np.sqrt(np.diag(covariance)))

    proposal = around(scored.posterior)
    if target.tolerance is not None or target.sampler != "smc":
        particles = sample(simulation, statistic, target, rng, shape=shape, start=proposal)
        particles = particles if particles.n_chains else remove_tolerance(particles, prior)[0]
        messages += [BLUNTED] * is_blunted(particles)
        return particles
    limits = np.multiply(_MULTIPLES, target.n_particles)
    size = int(np.clip(_NUMBERS / simulation.problem.compared.size, *limits))
    source, draws = simulation.rounds(statistic, shape), ImportanceSample(prior)
    history: list[dict[str, float]] = []
    for _ in range(_MAX_ROUNDS):
        draws.add(source(proposal, min(size, simulation.remaining)))
        levels = Levels([draws], 0.0)
        for accepted in _ACCEPTED:
            level = int(levels.counts.searchsorted(accepted * len(draws)))
            particles, share = remove_tolerance(levels.particles(level), prior)
            if done := share == 1 and particles.ess >= target.n_particles:
                break
        particles = replace(particles, history=history)
        particles.record(prior, n_simulations=simulation.n_spent)
        if (blunted := is_blunted(particles)) and scored.passed:
            # The learned posterior is then the better of two that have been checked.
            learned = replace(scored.posterior, tolerance=0.0, history=history)
            return learned.record(prior, n_simulations=simulation.n_spent)
        if done or not simulation.remaining:
            break
        proposal = around(particles)
    if blunted:
        messages.append(BLUNTED)
    elif share < 1:
        messages.append(
            "The data's score lies at the edge of the simulations', so the posterior is too wide "
            "or misplaced. Check that the prior covers the data, or use NeuralLikelihood."
        )
    # The weights are for a distance of zero.
    return replace(particles, outputs=0 * particles.outputs[:, :1])
