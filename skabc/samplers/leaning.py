"""SMC proposals that lean toward the closest draws.

Each round's proposal mixes two fits to the pool. One is to the closest draws, unweighted: it
finds a narrow region that fits well even while a broad one holds more posterior mass. The other
is to the weighted draws, at several widths: it covers the tails, where weights grow heavy. The
mixing proportions minimise the variance of the final weights, at the lowest tolerance that the
rest of the budget is forecast to afford.
"""

import numpy as np

from skabc.samplers.base import Budget, current
from skabc.samplers.levels import choose_level
from skabc.samplers.mixture import Mixture, fit_mixture
from skabc.samplers.pool import Fold, Pool
from skabc.samplers.shares import optimise_shares
from skabc.utils.weights import normalise

# The closest draws: few enough to descend quickly, enough to keep a minor mode.
_ELITE = 150
# Their fit's share of the proposal, at the start and at the end of the budget.
_GREED = (0.9, 0.4)
# (share, factor on the covariance). The best proposal for a normal posterior has twice its
# covariance; skewed tails need more.
_GREEDY_WIDTHS = ((0.4, 1.4), (0.4, 2.3), (0.2, 4.5))
_WEIGHTED_WIDTHS = ((0.5, 1.7), (0.35, 3.5), (0.15, 9.0))
# Early on, part of the proposal searches around each of the last round's closest draws, at this
# multiple of the local sd. A narrow mode then takes over from its first lucky draw.
_N_SCOUTS, _SCOUT_SCALE = 30, 0.6
# That part's share at the start, and the share of the budget by which it has fallen to nothing.
_SCOUTING, _SCOUTING_UNTIL = 0.7, 0.15
# The weighted fit takes this many times the draws within the forecast tolerance: the surplus
# shows where the tails lead.
_REACH = 4
# The share of the proposal that is optimised, reached at this share of the budget. Earlier
# forecasts rest on tolerances far above the final one.
_OPTIMISED, _OPTIMISED_FROM = 0.7, 0.3
# Each candidate tolerance accepts this many times the draws of the one below.
_LEVEL_RATIO = 1.5
# A forecast misses the heavy weights still to come, so it has to exceed the target.
_FORECAST_MARGIN = 1.2


class Leaning:
    """Proposes, from the other fold's draws, for a run with this budget and target."""

    def __init__(
        self, fewest: int, n_simulations: Budget, n_particles: int, rng: np.random.Generator
    ) -> None:
        self.n_simulations, self.n_particles, self.rng = n_simulations, n_particles, rng
        self.fewest = fewest
        self.aim = 0.0  # the final tolerance, as last forecast

    def __call__(self, pool: Pool, progress: float) -> Mixture:
        fold = pool.folds[1]
        elite = min(max(fold.n_spent // 10, self.fewest), max(_ELITE, 10 * pool.prior.dim))
        tied = fold.count(max(fold.distances[0], pool.floor))
        n_closest = min(max(elite, tied), len(fold))
        n_weighted = max(_REACH * int(np.searchsorted(fold.distances, self.aim)), 2 * n_closest)
        mixture = _fit_components(fold, n_closest, n_weighted, progress, self.rng)
        optimised = np.interp(progress, (0, _OPTIMISED_FROM), (0, _OPTIMISED))
        # Each fold has half of the budget, and owes half of the effective size.
        n_left = (current(self.n_simulations) - pool.n_spent) / 2
        target = _FORECAST_MARGIN * self.n_particles / 2
        proposal, count = _aim(fold, mixture, n_closest, n_left, target, optimised)
        self.aim = fold.distances[count - 1]
        return proposal


def _fit_components(
    fold: Fold, n_closest: int, n_weighted: int, progress: float, rng: np.random.Generator
) -> Mixture:
    greedy = fit_mixture(fold.points[:n_closest], np.full(n_closest, 1 / n_closest), rng)
    weighted = fit_mixture(fold.points[:n_weighted], fold.tamed_weights(n_weighted), rng)
    greed = np.interp(progress, (0, 1), _GREED)
    parts = [
        (greed, greedy.at_widths(_GREEDY_WIDTHS)),
        (1 - greed, weighted.at_widths(_WEIGHTED_WIDTHS)),
    ]
    fitted = Mixture.join(parts)
    scouting = _SCOUTING * (1 - progress / _SCOUTING_UNTIL)
    centres = fold.newest[:_N_SCOUTS]
    if scouting <= 0 or not len(centres):
        return fitted
    roots = greedy.roots[greedy.log_terms(centres).argmax(axis=0)] * _SCOUT_SCALE
    scouts = Mixture.from_roots(np.full(len(centres), 1 / len(centres)), centres, roots)
    return Mixture.join([(scouting, scouts), (1 - scouting, fitted)])


def _aim(
    fold: Fold, mixture: Mixture, count: int, n_left: float, target: float, optimised: float
) -> tuple[Mixture, int]:
    """Try tolerances upward from that of ``count`` draws: the proposal for the first that the
    budget affords, and the draws now within it.
    """
    counts, forecasts = [count], [optimise_shares(fold, count, mixture, n_left, optimised)]
    while forecasts[-1].ess < target and counts[-1] < len(fold):
        counts.append(min(int(_LEVEL_RATIO * counts[-1]), len(fold)))
        forecasts.append(optimise_shares(fold, counts[-1], mixture, n_left, optimised))
    masses = normalise(fold.log_weights).cumsum()[np.subtract(counts, 1)]
    best = choose_level(np.array([forecast.ess for forecast in forecasts]), masses, target)
    return forecasts[best].proposal, counts[best]
