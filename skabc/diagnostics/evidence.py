"""The evidence of several models, P(distance ≤ tolerance | model), by importance sampling.

A short SMC run finds where each model comes closest. The estimate rests on fresh draws alone, from
the prior and from a mixture fitted to that run, so it is unbiased and its variance is known.
"""

import functools
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from skabc.distances import Distance
from skabc.samplers.base import Measure
from skabc.samplers.mixture import Mixture, fit_mixture
from skabc.samplers.pool import Fold
from skabc.samplers.rounds import TiedDistancesError
from skabc.samplers.smc import smc
from skabc.simulation import Simulation

# Shares of a model's budget for the SMC run, and for the prior, whose draws bound the weights.
_SEARCH_SHARE, _PRIOR_SHARE = 0.35, 0.1
# The factor on the proposal's covariance: the common tolerance may exceed a model's own.
_WIDTH = 1.5


@dataclass(frozen=True)
class Evidence:
    """One model's draws, in order of distance. The weights up to a tolerance sum to its evidence.

    The model is taken given its constraint and a successful simulation, so the weights are divided
    by the share of the prior that meets both.
    """

    distances: np.ndarray
    log_weights: np.ndarray
    n_drawn: int
    share_variance: float  # relative, of that share's estimate


def sample_evidence(
    simulation: Simulation,
    distance: Distance,
    n_particles: int,
    tolerance: float | None,
    rng: np.random.Generator,
) -> Evidence:
    """Spend the rest of a model's budget."""
    prior, budget = simulation.prior, simulation.remaining
    measure = functools.partial(simulation.run, statistic=distance.measure)
    proposal = _proposal(simulation, measure, distance, n_particles, tolerance, rng)
    n_prior = max(int(_PRIOR_SHARE * budget), 1) if proposal else simulation.remaining
    fold, rounds = Fold(prior), []
    for law, size in [(None, n_prior), (proposal, simulation.remaining - n_prior)]:
        if size:
            points, n_drawn = prior.draw_inside(size, rng, law.draw if law else None)
            outputs = measure(points)[:, None]
            worked = ~np.isnan(outputs[:, 0])
            fold.count_proposal(law, n_drawn)
            if worked.any():
                fold.insert(points[worked], outputs[worked])
            rounds.append((int(worked.sum()), n_drawn))
    n_worked, n_drawn = rounds[0]
    if not n_worked:
        raise ValueError(
            f"All of {n_prior:,} simulations from the prior failed. Narrow the prior to where the "
            "simulator works, or raise n_simulations."
        )
    share = n_worked / n_drawn
    total = sum(count for _, count in rounds)
    return Evidence(fold.distances, fold.log_weights - np.log(share), total, (1 - share) / n_worked)


def _proposal(
    simulation: Simulation,
    measure: Measure,
    distance: Distance,
    n_particles: int,
    tolerance: float | None,
    rng: np.random.Generator,
) -> Mixture | None:
    """A cover of the model's posterior; None if no simulation came closer than the others."""
    # A model that never comes near the data ends a fit, but not a comparison.
    with suppress(TiedDistancesError):
        found = smc(
            simulation.prior,
            measure,
            n_simulations=int(_SEARCH_SHARE * simulation.remaining),
            # The same acceptance rate as the final draws will need.
            n_particles=max(int(n_particles * _SEARCH_SHARE / (1 - _SEARCH_SHARE)), 2),
            tolerance=tolerance,
            rng=rng,
            lean=distance.leans(len(simulation.problem.observed)),
        )
        if len(found.points) > 2 * (simulation.prior.dim + 1):
            return fit_mixture(found.points, found.weights, rng).widened(_WIDTH).defensive()
    return None
