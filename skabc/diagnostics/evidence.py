"""The evidence of several models, P(distance ≤ tolerance | model), by importance sampling.

A short SMC run finds where each model comes closest. The estimate rests on fresh draws alone, from
the prior and from that run's last proposal, so it is unbiased and its variance is known.
"""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from skabc.distances import Distance
from skabc.methods.plateau import leave_plateau
from skabc.samplers.exploration import TiedDistancesError
from skabc.samplers.importance import ImportanceSample
from skabc.samplers.mixture import Mixture, fit_mixture
from skabc.samplers.smc import smc
from skabc.simulation import Simulation

# Shares of a model's budget for the SMC run, and for the prior, whose draws bound the weights.
_SEARCH_SHARE, _PRIOR_SHARE = 0.35, 0.1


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
) -> Evidence:
    """Spend the rest of a model's budget."""
    prior, budget = simulation.prior, simulation.remaining
    source, proposal = simulation.rounds(distance.measure), None
    # A model that never comes near the data ends a fit, but not a comparison.
    with suppress(TiedDistancesError):
        # The same acceptance rate as the final draws will need.
        wanted = max(int(n_particles * _SEARCH_SHARE / (1 - _SEARCH_SHARE)), 2)
        size, start = int(_SEARCH_SHARE * budget), leave_plateau(simulation, distance)
        found = smc(prior, source, size, wanted, tolerance=tolerance, start=start)
        if found.proposal:  # That one favours the tails, as a variance needs; a mass does not.
            bulk = fit_mixture(found.points, found.weights, np.random.default_rng(0)).defensive()
            proposal = Mixture.average([bulk, found.proposal])
    n_prior = max(int(_PRIOR_SHARE * budget), 1) if proposal else simulation.remaining
    fold, rounds = ImportanceSample(prior), []
    for law, size in [(None, n_prior), (proposal, simulation.remaining - n_prior)]:
        if size:
            fold.add(new := source(law, size))
            rounds.append((int(np.isfinite(new.outputs).sum()), new.n_drawn))
    n_worked, n_drawn = rounds[0]
    if not n_worked:
        raise ValueError(
            f"All of {n_prior:,} simulations from the prior failed. Narrow the prior to where the "
            "simulator works, or raise n_simulations."
        )
    share = n_worked / n_drawn
    total = sum(count for _, count in rounds)
    return Evidence(fold.distances, fold.log_weights - np.log(share), total, (1 - share) / n_worked)
