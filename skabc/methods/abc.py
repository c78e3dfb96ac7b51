"""The last stage of an ABC fit: its sampler, and what the user must be told of the result."""

import functools
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from skabc.samplers.base import TIE, Particles
from skabc.samplers.mcmc import mcmc
from skabc.samplers.mixture import Mixture
from skabc.samplers.settling import is_settled
from skabc.samplers.smc import Size, rejection, smc
from skabc.simulation import Lookup, Simulation, Statistic

SAMPLERS = ("smc", "rejection", "mcmc")
# The share of MCMC's budget that chooses the tolerance, the proposal and the starting points.
_WARM_UP = 0.125
# Simulations that give every chain enough steps for its diagnostics.
_LEAST_FOR_CHAINS = 500


class Target(NamedTuple):
    """The ABC estimators' arguments of these names."""

    sampler: str
    n_particles: int
    tolerance: float | None


def sample(
    simulation: Simulation,
    statistic: Statistic,
    target: Target,
    rng: np.random.Generator,
    *,
    shape: tuple[int, ...] = (),
    start: Mixture | None = None,
    limit: int | None = None,
    final_ess: Size = attrgetter("ess"),
) -> Particles:
    """Sample prior(θ) P(distance ≤ ε | θ), with ``limit`` simulations or all. See `smc`."""
    prior, chains = simulation.prior, target.sampler == "mcmc"
    if chains and simulation.planned < _LEAST_FOR_CHAINS:
        raise ValueError(
            f"sampler='mcmc' needs n_simulations of at least {_LEAST_FOR_CHAINS}; "
            f"got {simulation.planned}. Raise it, or use sampler='smc'."
        )
    n_before, (_, n_particles, tolerance) = simulation.n_spent, target
    budget = int(_WARM_UP * simulation.planned) if chains else limit or simulation.remaining
    source = simulation.rounds(statistic, shape)
    if target.sampler == "rejection":
        particles = rejection(prior, source, budget, n_particles, tolerance, final_ess)
    else:
        particles = smc(
            prior,
            source,
            budget,
            n_particles,
            tolerance=tolerance,
            start=start or simulation.start,
            planned=min(simulation.planned, budget),
            final_ess=attrgetter("ess") if chains else final_ess,
        )
    if chains:
        # A warm-up that stopped early shows how few simulations the chains need.
        n_warm = simulation.n_spent - n_before
        needed = max(n_warm / _WARM_UP, _LEAST_FOR_CHAINS) if n_warm < budget else np.inf
        measure = functools.partial(simulation.run, statistic=statistic, shape=shape)
        budget = int(min(needed, simulation.remaining))
        particles = mcmc(prior, measure, particles, budget, target.tolerance, rng)
    for row in particles.history:
        row["n_simulations"] += simulation.n_spent - particles.history[-1]["n_simulations"]
    return particles


def shortfalls(particles: Particles, simulation: Simulation, target: Target) -> list[str]:
    """Where the result falls short of the target, and the remedy."""
    spent = f"in {simulation.n_spent:,} simulations"
    remedy = "Raise n_simulations, or narrow the prior."
    if isinstance(simulation, Lookup):
        remedy = "Lower n_particles, use a larger table, or pass the simulator."
    elif target.sampler == "rejection":
        remedy = "Use sampler='smc', raise n_simulations, or narrow the prior."
    messages = []
    if target.tolerance is not None and particles.tolerance > target.tolerance * TIE:
        messages.append(
            f"tolerance={target.tolerance:g} was not reached {spent}; the posterior is for "
            f"{particles.tolerance:.4g}. Raise n_simulations or the tolerance."
        )
    if particles.ess * TIE < target.n_particles / 2:
        messages.append(
            f"The effective sample size reached only {particles.ess:,.0f} of n_particles="
            f"{target.n_particles} {spent}, so the posterior is imprecise. {remedy}"
        )
    if target.tolerance is None and not is_settled(particles, simulation.prior):
        messages.append(
            f"The posterior has not settled {spent}: it still moves or narrows as the "
            f"tolerance falls. {remedy}"
        )
    return messages
