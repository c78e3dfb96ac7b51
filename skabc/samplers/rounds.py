"""The loop that rejection and SMC share: propose, simulate, pool, and stop."""

from collections.abc import Callable

import numpy as np

from skabc.samplers.base import Budget, Particles, Worth, current
from skabc.samplers.mixture import Mixture
from skabc.samplers.pool import Pool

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
# The effective size grows unevenly, so a round goes this share of the way to the guessed end, but
# adds at least this share of the simulations so far.
_CAUTION, _LEAST_STEP = 0.8, 0.04
# Reweighting multiplies the effective size by less than this.
_MOST_GAINED = 2.5
# Share of the budget, and simulations, after which distances that all tie are an error.
_PATIENCE, _LEAST_PATIENCE = 0.2, 10_000


class TiedDistancesError(ValueError):
    """No simulation came closer to the data than the others."""


def run_rounds(
    pool: Pool,
    propose: Propose,
    budget: Budget,
    n_particles: int,
    rng: np.random.Generator,
    final_ess: Worth | None,
) -> Particles:
    """Add rounds to a pool until the budget is spent or its floor is reached."""
    size = np.clip(_FIRST_SHARE * current(budget), _SMALLEST_ROUND, _FIRST_ROUND)
    needed, n_arrived = np.inf, 0
    while pool.n_spent < (n_simulations := current(budget)) and needed > 0:
        left = n_simulations - pool.n_spent
        this_size = int(min(left if left < 1.3 * size else size, max(needed, _SMALLEST_ROUND)))
        proposal = propose(pool, pool.n_spent / n_simulations)
        progress = (pool.n_spent + this_size) / n_simulations
        capacity = int(max(n_particles, 500) * np.interp(progress, (0, 1), _CAPACITY))
        pool.add_round(proposal, this_size, capacity, rng)
        size = min(size * _GROWTH, _LARGEST_ROUND)
        if len(pool):
            ess = pool.levels.sizes[0]
            if final_ess and pool.at_floor and ess * _MOST_GAINED >= n_particles:
                ess = final_ess(pool.levels.particles(0, []))
            n_before, n_arrived = n_arrived, pool.levels.count(0) if pool.at_floor else 0
            needed = _simulations_needed(pool, ess, (n_arrived - n_before) / this_size, n_particles)
            best = pool.best(n_particles) if needed else pool.levels.particles(0, pool.history)
            best.record(pool.prior, n_simulations=pool.n_spent)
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


def _simulations_needed(pool: Pool, ess: float, rate: float, n_particles: int) -> float:
    """A guess at the simulations still needed, if the share ``rate`` comes within the floor."""
    if not pool.at_floor:
        # So many draws tied at the least distance show that the model can come no closer.
        return 0 if ess >= _CAPACITY[1] * max(n_particles, 500) else np.inf
    if ess >= n_particles:
        return 0
    guess = (n_particles / ess - 1) * pool.levels.count(0) / rate if rate > 0 else np.inf
    return max(_CAUTION * guess, _LEAST_STEP * pool.n_spent)
