"""Sequential Monte Carlo ABC that recycles the draws of every round.

With a few statistics, a broad region that fits tolerably keeps its mass as the tolerance falls,
as a heavy tail does. So by default each proposal is fitted to the weighted draws, at a tolerance
that they already cover well. Between whole samples such a region drops out, and a proposal that
follows the weights would stall in it: there, ``lean`` selects `Leaning` proposals.
"""

import dataclasses
import functools

import numpy as np

from skabc.prior import Prior
from skabc.samplers.base import Budget, Measure, Particles
from skabc.samplers.leaning import Leaning
from skabc.samplers.mixture import Mixture, fit_mixture
from skabc.samplers.pool import TIE, Fold, Pool
from skabc.samplers.rounds import run_rounds
from skabc.weights import normalise

# Effective draws behind a proposal, at the start and at the end of the budget. With half as many,
# a tail that holds a third of the mass is sometimes lost.
_FITTED = (300, 900)
# It takes at most this share of a fold's simulations, so that small budgets descend too.
_LARGEST_SHARE = 0.2
# Where no tolerance has that many effective draws, this share of the best will do.
_NEARLY = 0.8
# (share, factor on the covariance). The widest finds tails that the fit has not yet seen.
_WIDTHS = ((0.5, 1.5), (0.35, 3.5), (0.15, 9.0))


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
) -> Particles:
    """Adaptive multiple importance sampling of the ABC posterior. See `Sampler`."""
    fewest = 2 * (prior.dim + 2)
    fit = Leaning(n_simulations, n_particles, rng) if lean else functools.partial(_follow, rng)

    def propose(pool: Pool, progress: float) -> Mixture | None:
        if len(pool.folds[1]) < fewest or not pool.folds[0].n_spent:
            return start
        return fit(pool, fewest, progress)

    pool = Pool(prior, measure, tolerance or 0.0, n_folds=2)
    return run_rounds(pool, propose, n_simulations, n_particles, rng)


def _follow(rng: np.random.Generator, pool: Pool, fewest: int, progress: float) -> Mixture:
    """A proposal that follows the other fold's weighted draws."""
    fold = pool.folds[1]
    wanted = min(np.interp(progress, (0, 1), _FITTED), _LARGEST_SHARE * fold.n_spent)
    count = _count(fold, max(wanted, fewest), pool.floor)
    fitted = fit_mixture(fold.points[:count], normalise(fold.log_weights[:count]), rng)
    # The most effective draws per simulation come from the square root of the acceptance rate,
    # and a component's root has a mass in proportion to √(mass × volume).
    masses = normalise(0.5 * (np.log(fitted.masses) + fitted.log_volumes))
    fitted = dataclasses.replace(fitted, masses=masses)
    return fitted.at_widths(_WIDTHS)


def _count(fold: Fold, wanted: float, floor: float) -> int:
    """How many of the closest draws give the wanted effective size, without splitting a tie."""
    weights = normalise(fold.log_weights)
    sizes = np.cumsum(weights) ** 2 / (np.cumsum(weights**2) + 1e-300)
    last = max(int(np.argmax(sizes >= min(wanted, _NEARLY * sizes.max()))), int(wanted) - 1)
    level = max(fold.distances[min(last, len(fold) - 1)], floor)
    return int(np.searchsorted(fold.distances, level * TIE, "right"))
