"""Sequential Monte Carlo ABC whose proposals follow the weighted draws alone.

`skabc.samplers.smc` leans toward the closest draws, since between whole samples a broad region
that fits tolerably drops out as the tolerance falls. With a few summaries such a region keeps its
mass, as a heavy tail does, and leaning away from it would lose that mass unseen. Here each
proposal is fitted at a tolerance that the draws so far already cover well.
"""

import dataclasses

import numpy as np

from skabc.prior import Prior
from skabc.samplers.base import Measure, Particles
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


def cautious_smc(
    prior: Prior,
    measure: Measure,
    *,
    n_simulations: int,
    n_particles: int,
    tolerance: float | None,
    rng: np.random.Generator,
    start: Mixture | None = None,
) -> Particles:
    """Adaptive multiple importance sampling of the ABC posterior. See `skabc.samplers.Sampler`."""

    def propose(pool: Pool, progress: float) -> Mixture | None:
        fold, fewest = pool.folds[1], 2 * (prior.dim + 2)
        if len(fold) < fewest or not pool.folds[0].n_spent:
            return start
        wanted = min(np.interp(progress, (0, 1), _FITTED), _LARGEST_SHARE * fold.n_spent)
        count = _count(fold, max(wanted, fewest), pool.floor)
        fitted = fit_mixture(fold.points[:count], normalise(fold.log_weights[:count]), rng)
        # The most effective draws per simulation come from the square root of the acceptance
        # rate, and a component's root has a mass in proportion to √(mass × volume).
        masses = normalise(0.5 * (np.log(fitted.masses) + fitted.log_volumes))
        fitted = dataclasses.replace(fitted, masses=masses)
        return Mixture.join([(share, fitted.widened(factor)) for share, factor in _WIDTHS])

    pool = Pool(prior, measure, tolerance or 0.0, n_folds=2)
    return run_rounds(pool, propose, n_simulations, n_particles, rng)


def _count(fold: Fold, wanted: float, floor: float) -> int:
    """How many of the closest draws give the wanted effective size, without splitting a tie."""
    weights = normalise(fold.log_weights)
    sizes = np.cumsum(weights) ** 2 / (np.cumsum(weights**2) + 1e-300)
    last = max(int(np.argmax(sizes >= min(wanted, _NEARLY * sizes.max()))), int(wanted) - 1)
    level = max(fold.distances[min(last, len(fold) - 1)], floor)
    return int(np.searchsorted(fold.distances, level * TIE, "right"))
