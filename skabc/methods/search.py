"""The global search for the parameters whose simulations lie closest to the data."""

import functools
from typing import NamedTuple

import numpy as np

from skabc.distances import Distance, Hellinger, Summaries
from skabc.methods.features import check_summary_count
from skabc.methods.local_regression import n_terms
from skabc.methods.plateau import LOST, Guide
from skabc.samplers import Particles
from skabc.samplers.mixture import Mixture, fit_mixture
from skabc.samplers.rounds import TiedDistancesError
from skabc.samplers.smc import smc
from skabc.simulation import Pilot, Simulation, Statistic
from skabc.utils.weights import moments, whitener

# Points tried in the first stage and in the others, for each parameter plus one, and in
# the smallest stage worth running.
_FIRST_STAGE, _STAGE, _SMALLEST_STAGE = 4000, 1200, 400
# Simulations for each coefficient of a local regression, below which a fit cannot work.
_LEAST_BUDGET = 200
# The effective sample size of a stage, for each parameter plus one.
_PARTICLES = 16
# Rows that a pooled sample needs before it stops matching outliers by luck.
_POOLED_ROWS, _MAX_POOLED = 600, 5
# The cap on a surplus, times √n: between two and three sds of a root kernel density.
_CAP = 0.7
# A stage that neither shrinks the sds by this factor nor moves a mean by this many ends the search.
_SHRINKAGE, _SHIFT = 0.6, 1.5
# Factor on the covariance of one stage's draws, as the next one's first proposal.
_RESTART_WIDTH = 1.5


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
    """Fit the distance, and run small SMC stages, each from the last, until they stop closing in.

    The first compares single data sets with the data; the others compare pooled ones, where the
    distance allows. Together they take at most ``share`` of the budget. With ``resist``, those
    others cap the pull of outliers on the Hellinger distance.
    """
    prior = simulation.prior
    if simulation.budget < (least := _LEAST_BUDGET * n_terms(prior.dim)):
        raise ValueError(
            f"With {prior.dim} parameter(s), n_simulations must be at least {least:,}; got "
            f"{simulation.budget:,}."
        )
    distance.fit(observed, simulation.pilot)
    if isinstance(distance, Summaries):
        check_summary_count(len(distance.scales_))
    limit = simulation.n_spent + int(share * simulation.remaining)

    def run_stage(
        measure: Statistic, wanted: int, n_pooled: int, start: Mixture | None
    ) -> Particles:
        return _run_stage(
            simulation, measure, wanted, limit - simulation.n_spent, n_pooled, start, rng
        )

    try:
        first = run_stage(distance.measure, _FIRST_STAGE, 1, None)
    except TiedDistancesError:
        if distance.plateau == np.inf:
            raise
        first = None
    if first is None or first.tolerance > distance.plateau:
        start = guided_start(simulation, observed, limit - simulation.n_spent, rng)
        first = run_stage(distance.measure, _FIRST_STAGE, 1, start)
        if first.tolerance > distance.plateau:
            messages.append(LOST)
    measure: Statistic = distance.measure
    if resist and isinstance(distance, Hellinger):
        measure = CappedHellinger(distance, observed)
    n_pooled = int(np.clip(_POOLED_ROWS // len(observed), 1, _MAX_POOLED)) if distance.pools else 1
    stages, history = [first], []
    while True:
        history.append(stages[-1].history[-1] | {"n_simulations": simulation.n_spent})
        _check_size(stages[-1], simulation)
        if limit - simulation.n_spent < _SMALLEST_STAGE * n_pooled or _has_converged(stages):
            return Found(first, stages[-1], history)
        start = _restart(stages[-1], simulation, rng)
        if isinstance(distance, Summaries) and distance.scales is None:
            distance.rescale(Pilot(simulation, rng, start.draw), _SMALLEST_STAGE // 2)
        stages.append(run_stage(measure, _STAGE, n_pooled, start))


def _run_stage(
    simulation: Simulation,
    measure: Statistic,
    wanted: int,
    allowed: int,
    n_pooled: int,
    start: Mixture | None,
    rng: np.random.Generator,
) -> Particles:
    """A small SMC run, of ``wanted`` points for each parameter plus one if that is allowed."""
    prior, left = simulation.prior, allowed // n_pooled
    size = min(wanted * (prior.dim + 1), max(left // 2, min(left, _SMALLEST_STAGE)))
    return smc(
        prior,
        functools.partial(simulation.run, statistic=measure, n_pooled=n_pooled),
        n_simulations=size,
        n_particles=min(_PARTICLES * (prior.dim + 1), size // 4),
        tolerance=None,
        rng=rng,
        start=start,
        lean=True,
    )


def guided_start(
    simulation: Simulation, observed: np.ndarray, allowed: int, rng: np.random.Generator
) -> Mixture:
    """A first proposal near the data, from a run on the `Guide` with half of ``allowed``."""
    guided = _run_stage(simulation, Guide(observed), 2 * _FIRST_STAGE, allowed, 1, None, rng)
    return _restart(guided, simulation, rng)


def _check_size(stage: Particles, simulation: Simulation) -> None:
    if len(stage.points) <= simulation.prior.dim + 1:
        raise NothingCloseError(
            f"Only {len(stage.points)} of {simulation.n_spent:,} simulations came near the data. "
            "Check that the prior covers them, narrow it, or raise n_simulations."
        )


def _restart(stage: Particles, simulation: Simulation, rng: np.random.Generator) -> Mixture:
    """A first proposal from unweighted draws, which lean toward where close ones are common."""
    _check_size(stage, simulation)
    equal = np.full(len(stage.points), 1 / len(stage.points))
    return fit_mixture(stage.points, equal, rng).widened(_RESTART_WIDTH).defensive()


def _has_converged(stages: list[Particles]) -> bool:
    """Whether the last stage left the draws about where, and as spread as, it found them."""
    if len(stages) < 2:
        return False
    (before, wide), (after, narrow) = (moments(s.points, s.weights) for s in stages[-2:])
    whiten = whitener(wide)
    shrinkage = np.exp(np.linalg.slogdet(whiten.T @ narrow @ whiten)[1] / (2 * len(after)))
    return bool(shrinkage > _SHRINKAGE and np.abs((after - before) @ whiten).max() < _SHIFT)
