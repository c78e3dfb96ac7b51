"""The global search for the parameters whose simulations lie closest to the data."""

from typing import NamedTuple

import numpy as np

from skabc.distances import Distance, Hellinger, Summaries
from skabc.methods.features import check_summary_count
from skabc.methods.local_regression import n_terms
from skabc.methods.plateau import Guide, leave_plateau, lost
from skabc.samplers import Particles
from skabc.samplers.exploration import explore
from skabc.samplers.mixture import Mixture, fit_mixture
from skabc.samplers.smc import smc
from skabc.simulation import Pilot, Simulation, Statistic
from skabc.utils.weights import moments, whitener

# Points tried in the first stage and in the others, for each parameter plus one, and in
# the smallest stage worth running.
_FIRST_STAGE, _STAGE, _SMALLEST_STAGE = 4000, 1200, 400
# Effective draws of the first stage: the fewest for each parameter plus one, and a share of its
# simulations. At a third of that share, the tolerance falls so far that some runs lose a mode.
_DRAWS, _DRAWS_SHARE = 20, 0.015
# Simulations for each coefficient of a local regression, below which a fit cannot work.
_LEAST_BUDGET = 200
# Rows that a pooled sample needs before it stops matching outliers by luck.
_POOLED_ROWS, _MAX_POOLED = 600, 5
# The cap on a surplus, times √n: between two and three sds of a root kernel density.
_CAP = 0.7
# A stage that neither shrinks the sds by this factor nor moves a mean by this many ends the search.
_SHRINKAGE, _SHIFT = 0.6, 1.5
# Data sets that show a fit's usual range, and a multiple of it that normal data seldom reach.
_N_RANGE, _WELL_BEYOND = 25, 1.5


class NothingCloseError(ValueError):
    """Too few simulations came near the data to go on from."""


class Found(NamedTuple):
    """The draws of the first stage, which cover every mode, and of the last, at the minimum."""

    first: Particles
    last: Particles
    history: list[dict[str, float]]


class CappedHellinger:
    """The Hellinger distance, with the surplus of data over model capped in each cell.

    A root density has the same sampling sd in every well-filled cell, so one cap serves them all.
    A cluster of outliers then gains nothing from a model that stretches toward it.
    """

    def __init__(self, distance: Hellinger, observed: np.ndarray) -> None:
        self.features, self.observed = distance.features, distance.features(observed[None])[0]
        self.cap = _CAP / np.sqrt(len(observed))

    def __call__(self, datasets: np.ndarray) -> np.ndarray:
        gaps = np.minimum(self.observed - self.features(datasets), self.cap)
        return np.sqrt(np.vecdot(gaps, gaps), dtype=float)


def search(
    simulation: Simulation,
    distance: Distance,
    observed: np.ndarray,
    share: float,
    rng: np.random.Generator,
    messages: list[str],
    resist: bool = False,
) -> Found:
    """Fit the distance, and explore in stages, each from the last, until they stop closing in.

    The first compares single data sets with the data; the others compare pooled ones, where the
    distance allows. Together they take at most ``share`` of the budget. With ``resist``, those
    others cap the pull of outliers on the Hellinger distance.
    """
    prior = simulation.prior
    if simulation.plan.budget < (least := _LEAST_BUDGET * n_terms(prior.dim)):
        raise ValueError(
            f"With {prior.dim} parameter(s), n_simulations must be at least {least:,}; got "
            f"{simulation.plan.budget:,}."
        )
    distance.fit(observed, simulation.pilot)
    if isinstance(distance, Summaries):
        check_summary_count(len(distance.scales_))
    limit = simulation.n_spent + int(share * simulation.planned)

    def afford(wanted: int, n_pooled: int) -> int:
        left = (limit - simulation.n_spent) // n_pooled
        return min(wanted * (prior.dim + 1), max(left // 2, min(left, _SMALLEST_STAGE)))

    def run_stage(
        measure: Statistic, wanted: int, n_pooled: int, start: Mixture | None
    ) -> Particles:
        source = simulation.rounds(measure, (), n_pooled)
        return explore(prior, source, afford(wanted, n_pooled), start).elite

    # The closest draws soon lie in one mode, whereas weighed draws keep them all.
    start, size = leave_plateau(simulation, distance), afford(_FIRST_STAGE, 1)
    n_draws = max(min(_DRAWS * (prior.dim + 1), size // 4), int(_DRAWS_SHARE * size))
    first = smc(prior, simulation.rounds(distance.measure), size, n_draws, start=start)
    messages += lost(first, distance)
    measure: Statistic = distance.measure
    if resist and isinstance(distance, Hellinger):
        measure = CappedHellinger(distance, observed)
    n_pooled = int(np.clip(_POOLED_ROWS // len(observed), 1, _MAX_POOLED)) if distance.pools else 1
    history: list[dict[str, float]] = []

    def close_in(first: Particles) -> Found:
        stages = [first]
        while True:  # Each stage spends some of the budget.
            history.append(stages[-1].history[-1] | {"n_simulations": simulation.n_spent})
            _check_size(stages[-1], simulation)
            if limit - simulation.n_spent < _SMALLEST_STAGE * n_pooled or _has_converged(stages):
                return Found(first, stages[-1], history)
            if isinstance(distance, Summaries) and distance.scales is None:
                around = fit_mixture(stages[-1].points, stages[-1].weights, rng).defensive()
                distance.rescale(Pilot(simulation, rng, around.draw), _SMALLEST_STAGE // 2)
            stages.append(run_stage(measure, _STAGE, n_pooled, stages[-1].proposal))

    found = close_in(first)
    affordable = limit - simulation.n_spent >= 2 * _STAGE * n_pooled * (prior.dim + 1)
    if distance.plateau < np.inf and affordable and _leaves_rows_out(simulation, found.last, rng):
        # A bounded distance feels no pull from rows far away, which a rare component may explain.
        rival = close_in(run_stage(Guide(observed), _FIRST_STAGE // 2, 1, None))
        if rival.last.tolerance < found.last.tolerance:
            return found._replace(last=rival.last)
    return found


def _leaves_rows_out(simulation: Simulation, stage: Particles, rng: np.random.Generator) -> bool:
    """Whether some of the data lie well beyond the usual range of these draws' data sets."""
    observed = simulation.problem.compared
    _, datasets = simulation.collect(rng.choice(stage.points, _N_RANGE))
    levels = [np.quantile(x, [0, 0.5, 1], axis=0) for x in datasets if x is not None]
    if not levels:
        return False
    low, centre, high = np.median(levels, axis=0)
    drawn_in = centre + (observed - centre) / _WELL_BEYOND
    return bool(((drawn_in < low) | (drawn_in > high)).any())


def _check_size(stage: Particles, simulation: Simulation) -> None:
    if len(stage.points) <= simulation.prior.dim + 1:
        raise NothingCloseError(
            f"Only {len(stage.points)} of {simulation.n_spent:,} simulations came near the data. "
            "Check that the prior covers them, narrow it, or raise n_simulations."
        )


def _has_converged(stages: list[Particles]) -> bool:
    """Whether the last stage left the draws about where, and as spread as, it found them."""
    if len(stages) < 2:
        return False
    (before, wide), (after, narrow) = (moments(s.points, s.weights) for s in stages[-2:])
    whiten = whitener(wide)
    shrinkage = np.exp(np.linalg.slogdet(whiten.T @ narrow @ whiten)[1] / (2 * len(after)))
    return bool(shrinkage > _SHRINKAGE and np.abs((after - before) @ whiten).max() < _SHIFT)
