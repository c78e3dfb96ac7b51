"""Sequential Monte Carlo ABC that recycles the draws of every round.

With a few statistics, a broad region that fits tolerably keeps its mass as the tolerance falls,
as a heavy tail does. So by default proposals are `Following`. Between whole samples such a region
drops out, and a proposal that follows the weights would stall in it: there, ``lean`` selects
`Leaning` proposals. At a tolerance given in advance it may not have dropped out, so the two share
the descent.
"""

import numpy as np

from skabc.problem.prior import Prior
from skabc.samplers.base import Budget, Measure, Particles, Worth
from skabc.samplers.following import Following
from skabc.samplers.leaning import Leaning
from skabc.samplers.mixture import Mixture
from skabc.samplers.pool import Pool
from skabc.samplers.relief import relieve
from skabc.samplers.rounds import run_rounds

# Draws within a given tolerance, in a fold and for each parameter plus one, that end the descent.
_ARRIVED = 15
# Following's part of a shared descent, and the share of the budget by which it has fallen to 0.
_FOLLOWING, _FOLLOWING_UNTIL = 0.75, 0.5
# After a leaning descent the tails show only further out: the fit takes this many times the draws
# within the tolerance, unless those are this many for each parameter plus one.
_REACH, _ENOUGH = 4, 400
# The share of the budget before which heavy draws lie far above the final tolerance.
_RELIEF_FROM = 0.1


def smc(
    prior: Prior,
    measure: Measure,
    *,
    n_simulations: Budget,
    n_particles: int,
    tolerance: float | None,
    rng: np.random.Generator,
    start: Mixture | None = None,
    lean: bool = False,
    final_ess: Worth | None = None,
) -> Particles:
    """Adaptive multiple importance sampling of the ABC posterior. See `Sampler`."""
    fewest = 2 * (prior.dim + 2)
    following, leaning = Following(fewest, rng), Leaning(fewest, n_simulations, n_particles, rng)

    def propose(pool: Pool, progress: float) -> Mixture | None:
        taker, source = pool.folds
        if len(source) < fewest or not taker.n_spent:
            return start
        if (count := source.count(pool.floor)) >= _ARRIVED * (prior.dim + 1):
            reach = min(_REACH * count, _ENOUGH * (prior.dim + 1)) if lean else 0
            proposal = following.cover(source, count, max(count, reach))
            return relieve(proposal, taker, pool.floor, n_particles / 2)
        if lean:
            proposal, aim = leaning(pool, progress), leaning.aim
            if tolerance and (share := _FOLLOWING * (1 - progress / _FOLLOWING_UNTIL)) > 0:
                proposal = Mixture.join([(1 - share, proposal), (share, following(pool, progress))])
        else:
            proposal, aim = following(pool, progress), following.level
            pool.level = aim
        if progress < _RELIEF_FROM:
            return proposal
        return relieve(proposal, taker, aim, n_particles / 2)

    pool = Pool(prior, measure, tolerance or 0.0, n_folds=2)
    return run_rounds(pool, propose, n_simulations, n_particles, rng, final_ess)
