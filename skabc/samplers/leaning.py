"""SMC proposals that lean toward the closest draws.

Each round's proposal mixes two fits to the pool. One is to the closest draws, unweighted: it
finds a narrow region that fits well even while a broad one holds more posterior mass. The other
is to the weighted draws, at several widths: it covers the tails, where weights grow heavy. The
mixing proportions minimise the variance of the final weights, at the lowest tolerance that the
rest of the budget is forecast to afford.

References
----------
He and Owen (2014), "Optimal mixture weights in multiple importance sampling".
"""

import dataclasses
from typing import NamedTuple

import numpy as np

from skabc.samplers.base import Budget, current
from skabc.samplers.mixture import Mixture, fit_mixture
from skabc.samplers.pool import TIE, Fold, Pool, choose_level
from skabc.weights import normalise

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
# In the fit, no draw counts for more than this many average draws.
_HEAVIEST = 10
# The share of the proposal that is optimised, reached at this share of the budget. Earlier
# forecasts rest on tolerances far above the final one.
_OPTIMISED, _OPTIMISED_FROM = 0.7, 0.3
_OPTIMISER_STEPS = 6
# Each candidate tolerance accepts this many times the draws of the one below.
_LEVEL_RATIO = 1.5
# A forecast misses the heavy weights still to come, so it has to exceed the target.
_FORECAST_MARGIN = 1.2


class _Forecast(NamedTuple):
    ess: float
    mass: float
    n_draws: int
    factors: np.ndarray


class Leaning:
    """Proposes, from the other fold's draws, for a run with this budget and target."""

    def __init__(self, n_simulations: Budget, n_particles: int, rng: np.random.Generator) -> None:
        self.n_simulations, self.n_particles, self.rng = n_simulations, n_particles, rng
        self.aim = 0.0  # the final tolerance, as last forecast

    def __call__(self, pool: Pool, fewest: int, progress: float) -> Mixture:
        fold = pool.folds[1]
        elite = min(max(fold.n_spent // 10, fewest), max(_ELITE, 10 * pool.prior.dim))
        tied = np.searchsorted(fold.distances, max(fold.distances[0], pool.floor) * TIE, "right")
        n_closest = min(max(elite, int(tied)), len(fold))
        n_weighted = max(_REACH * int(np.searchsorted(fold.distances, self.aim)), 2 * n_closest)
        mixture = _fit_components(fold, n_closest, n_weighted, progress, self.rng)
        optimised = np.interp(progress, (0, _OPTIMISED_FROM), (0, _OPTIMISED))
        # Each fold has half of the budget, and owes half of the effective size.
        n_left = (current(self.n_simulations) - pool.n_spent) / 2
        target = _FORECAST_MARGIN * self.n_particles / 2
        forecast = _best_forecast(fold, mixture, n_closest, n_left, target, optimised)
        self.aim = fold.distances[forecast.n_draws - 1]
        return dataclasses.replace(mixture, masses=mixture.masses * forecast.factors)


def _fit_components(
    fold: Fold, n_closest: int, n_weighted: int, progress: float, rng: np.random.Generator
) -> Mixture:
    greedy = fit_mixture(fold.points[:n_closest], np.full(n_closest, 1 / n_closest), rng)
    weights = normalise(fold.log_weights[:n_weighted])
    weights = np.minimum(weights, _HEAVIEST / len(weights))
    weighted = fit_mixture(fold.points[:n_weighted], weights / weights.sum(), rng)
    greed = np.interp(progress, (0, 1), _GREED)
    parts = [(greed, greedy.at_widths(_GREEDY_WIDTHS)), (1 - greed, weighted.at_widths(_WEIGHTED_WIDTHS))]
    fitted = Mixture.join(parts)
    scouting = _SCOUTING * (1 - progress / _SCOUTING_UNTIL)
    centres = fold.newest[:_N_SCOUTS]
    if scouting <= 0 or not len(centres):
        return fitted
    roots = greedy.roots[greedy.log_terms(centres).argmax(axis=0)] * _SCOUT_SCALE
    scouts = Mixture.from_roots(np.full(len(centres), 1 / len(centres)), centres, roots)
    return Mixture.join([(scouting, scouts), (1 - scouting, fitted)])


def _best_forecast(
    fold: Fold, mixture: Mixture, count: int, n_left: float, target: float, optimised: float
) -> _Forecast:
    """Try tolerances upward from that of ``count`` draws, until one is affordable."""
    weights = normalise(fold.log_weights)
    forecasts: list[_Forecast] = []
    while True:
        # What the rest of the budget would add to each draw's proposal density, in proportion.
        log_gains = mixture.log_terms(fold.points[:count]) - fold.log_proposal[:count]
        gains = n_left * np.exp(log_gains.clip(-100, 100))
        forecasts.append(_forecast(weights[:count], gains, mixture.masses, optimised))
        if forecasts[-1].ess >= target or count == len(fold):
            break
        count = min(int(_LEVEL_RATIO * count), len(fold))
    sizes, masses = np.transpose([(forecast.ess, forecast.mass) for forecast in forecasts])
    return forecasts[choose_level(sizes, masses, target)]


def _forecast(
    weights: np.ndarray, gains: np.ndarray, masses: np.ndarray, optimised: float
) -> _Forecast:
    """The final effective size, under the best factors on the components' masses.

    Where the proposal density grows by 1 + gain, there will be that many times the draws, each
    that many times lighter: the sum of squared weights becomes Σ w² / (1 + gain).
    """
    squares, free = weights**2 + 1e-300, np.ones(len(masses))
    factors = free
    for _ in range(_OPTIMISER_STEPS):
        slopes = gains @ (squares / (1 + factors @ gains) ** 2) / masses
        free = free * np.sqrt(slopes + 1e-300)
        free /= free @ masses
        factors = 1 - optimised + optimised * free
    ess = weights.sum() ** 2 / (squares / (1 + factors @ gains)).sum()
    return _Forecast(ess, weights.sum(), len(weights), factors)
