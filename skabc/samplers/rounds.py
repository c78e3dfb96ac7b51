"""The loop that rejection and SMC share: propose, simulate, pool, and stop."""

from collections.abc import Callable

import numpy as np

from skabc.samplers.base import Budget, Particles, current
from skabc.samplers.mixture import Mixture
from skabc.samplers.pool import TIE, Pool

# Chooses the next proposal (None: the prior) from the pool and the share of the budget spent.
Propose = Callable[[Pool, float], Mixture | None]

# Small early rounds descend quickly from a wide prior; large later ones cost less to fit.
_FIRST_ROUND, _SMALLEST_ROUND, _GROWTH = 800, 50, 1.15
# The first round is at most this share of the budget.
_FIRST_SHARE = 1 / 25
# Memory follows the largest round, not the budget.
_LARGEST_ROUND = 32_000
# Draws kept, in units of n_particles, at the start and at the end of the budget.
_CAPACITY = (4.0, 30.0)
# Share of the budget, and simulations, after which distances that all tie are an error.
_PATIENCE, _LEAST_PATIENCE = 0.2, 10_000


class TiedDistancesError(ValueError):
    """No simulation came closer to the data than the others."""


def run_rounds(
    pool: Pool, propose: Propose, budget: Budget, n_particles: int, rng: np.random.Generator
) -> Particles:
    """Add rounds to a pool until the budget is spent or its floor is reached."""
    size = np.clip(_FIRST_SHARE * current(budget), _SMALLEST_ROUND, _FIRST_ROUND)
    needed = np.inf
    while pool.n_spent < (n_simulations := current(budget)) and needed > 0:
        left = n_simulations - pool.n_spent
        this_size = int(min(left if left < 1.3 * size else size, max(needed, _SMALLEST_ROUND)))
        proposal = propose(pool, pool.n_spent / n_simulations)
        progress = (pool.n_spent + this_size) / n_simulations
        capacity = int(max(n_particles, 500) * np.interp(progress, (0, 1), _CAPACITY))
        pool.add_round(proposal, this_size, capacity, rng)
        size = min(size * _GROWTH, _LARGEST_ROUND)
        if len(pool):
            best, lowest_ess = pool.best(n_particles)
            best.record(pool.prior, n_simulations=pool.n_spent)
            needed = _simulations_needed(pool, best, lowest_ess, n_particles)
        elif pool.n_spent >= max(_PATIENCE * n_simulations, _LEAST_PATIENCE):
            break
    if not len(pool):
        raise TiedDistancesError(
            f"All distances tie at {pool.cutoff:.4g} after {pool.n_spent:,} simulations, so the "
            "posterior would be the prior. No simulated sample came near the data: check that "
            "the prior covers them and is not vastly wider, or use the Wasserstein distance, "
            "which has no maximum."
        )
    return best


def _simulations_needed(pool: Pool, best: Particles, lowest_ess: float, n_particles: int) -> float:
    """A guess at the simulations still needed at the floor; 0 if there is no more to gain."""
    if best.outputs[0, 0] > pool.floor * TIE:
        # So many draws tied at the least distance show that the model can come no closer.
        return 0 if lowest_ess >= _CAPACITY[1] * max(n_particles, 500) else np.inf
    return (
        0 if lowest_ess >= n_particles else 0.7 * pool.n_spent * (n_particles / lowest_ess - 1) + 1
    )
