"""SMC proposals that follow the weighted draws, at a tolerance that those cover well."""

import dataclasses

import numpy as np

from skabc.samplers.mixture import Mixture, fit_mixture
from skabc.samplers.pool import Fold, Pool
from skabc.samplers.shares import optimise_shares
from skabc.utils.weights import normalise

# Effective draws at the tolerance followed, at the start and at the end of the budget.
_FOLLOWED = (200, 1000)
# They are at most this share of the simulations, so that small budgets descend too.
_LARGEST_SHARE = 0.2
# (share, factor on the covariance). The widest finds tails that the fit has not yet seen.
_WIDTHS = ((0.5, 1.5), (0.35, 3.5), (0.15, 9.0))
# Beyond this many parameters the factors shrink, or the wider copies would hit nothing.
_WIDTHS_DIMENSION = 3
# The share of the proposal left to the wider regions of earlier rounds, through which a lost tail
# or mode can come back. A region is kept if its log volume is this much below the last one's.
_MEMORY, _MEMORY_STEP = 0.1, 0.5
# The share of the proposal that is optimised, once this many simulations lie behind it.
_OPTIMISED, _OPTIMISED_FROM = 0.6, 4000


class Following:
    """Proposes from the other fold's draws, and lowers its tolerance `level` as they allow."""

    def __init__(self, fewest: int, rng: np.random.Generator) -> None:
        self.fewest, self.rng, self.level = fewest, rng, np.inf
        self.regions: dict[Fold, list[Mixture]] = {}

    def __call__(self, pool: Pool, progress: float) -> Mixture:
        fold, levels = pool.folds[1], pool.levels
        wanted = min(np.interp(progress, (0, 1), _FOLLOWED), _LARGEST_SHARE * pool.n_spent)
        reached = levels.descend(self.level, max(wanted, 2 * self.fewest), wary=True)
        self.level = min(self.level, levels.tolerances[reached])
        count = max(fold.count(self.level), self.fewest)
        return self.cover(fold, count, count)

    def cover(self, fold: Fold, count: int, n_fitted: int) -> Mixture:
        """A proposal for the posterior of a fold's ``count`` closest draws, from ``n_fitted``."""
        fitted = fit_mixture(fold.points[:n_fitted], fold.tamed_weights(n_fitted), self.rng)
        power = min(_WIDTHS_DIMENSION / fold.prior.dim, 1) ** 0.5
        # The most effective draws per simulation come from the square root of the acceptance
        # rate, and a component's root has a mass in proportion to √(mass × volume).
        masses = normalise(0.5 * (np.log(fitted.masses) + fitted.log_volumes))
        widths = [(share, factor**power) for share, factor in _WIDTHS]
        proposal = dataclasses.replace(fitted, masses=masses).at_widths(widths)
        if regions := self.regions.setdefault(fold, []):
            earlier = [(_MEMORY / len(regions), region) for region in regions]
            proposal = Mixture.join([(1 - _MEMORY, proposal), *earlier])
        region = fitted.merged().widened(2**power)
        if not regions or region.log_volumes[0] < regions[-1].log_volumes[0] - _MEMORY_STEP:
            regions.append(region)
        if fold.n_spent < _OPTIMISED_FROM:
            return proposal
        return optimise_shares(fold, count, proposal, fold.n_spent, _OPTIMISED).proposal
