"""The importance samplers of prior(θ) P(distance ≤ ε | θ): SMC, and plain rejection."""

from collections.abc import Callable
from dataclasses import replace
from operator import attrgetter

import numpy as np

from skabc.problem import Prior
from skabc.samplers.base import TIE, Particles, Source, TableSource
from skabc.samplers.dying import DyingRegion
from skabc.samplers.exploration import explore, raise_tied, round_size
from skabc.samplers.importance import ImportanceSample
from skabc.samplers.mixture import Mixture
from skabc.samplers.proposal import fewest_draws, propose
from skabc.samplers.tolerance import Levels

# The share of the budget that explores; up to half while the closest draws still narrow.
_EXPLORED = 0.1
# The coverage wanted grows by one for so many simulations, so that a short run descends quickly.
_PER_DRAW = 100
# The fewest rounds that are weighed. Each can pass one obstacle to a lower tolerance.
_ROUNDS = 20
# Draws kept, over those within the tolerance: the result may need a higher one.
_HEADROOM = 4

Size = Callable[[Particles], float]


def smc(
    prior: Prior,
    source: Source,
    n_simulations: int,
    n_particles: int,
    *,
    tolerance: float | None = None,
    start: Mixture | None = None,
    planned: int | None = None,
    final_ess: Size = attrgetter("ess"),
) -> Particles:
    """Explore, and then weigh fresh draws at tolerances that fall as far as they cover.

    A table, or a budget too small to explore with, goes to `rejection`.

    Parameters
    ----------
    n_simulations, n_particles, tolerance
        ε is ``tolerance`` if that can be reached, and otherwise as low as ``n_simulations``
        allow for an effective size of ``n_particles``.
    start : Mixture, optional
        The first proposal, in place of the prior.
    planned : int, optional
        The budget by which the exploration is sized, if that was smaller.
    final_ess : callable
        The effective size of draws at ``tolerance``, once the caller has reweighted them.
    """
    least, fewest, planned = tolerance or 0.0, fewest_draws(prior), planned or n_simulations
    if isinstance(source, TableSource) or _EXPLORED * planned < fewest:
        return rejection(prior, source, n_simulations, n_particles, tolerance, final_ess)
    found = explore(
        prior, source, planned // 2, start, at_least=_EXPLORED * planned, tolerance=least
    )
    # Two folds take the rounds in turn; see `propose`. The first round of each spans all regions.
    folds = [ImportanceSample(prior), ImportanceSample(prior)]
    regions = [found.regions.restarted(), found.regions.restarted()]
    dying = DyingRegion(found.elite.points, least)
    proposal, n_spent = found.regions.mixture(), found.n_spent
    cutoff, current = max(found.largest / TIE, least * TIE), np.inf
    history: list[dict[str, float]] = []
    result = None
    while n_spent < n_simulations:
        size = round_size(prior, n_spent, n_simulations)
        if folds[0].n_simulated:
            size = min(size, max((n_simulations - found.n_spent) // _ROUNDS, 2 * fewest))
        else:
            size = max(size, int(min(found.n_spent, _EXPLORED * planned) / 4))
            size = min(size, n_simulations - n_spent)
        folds[0].add(latest := source(proposal, size), cutoff)
        folds, regions, n_spent = folds[::-1], regions[::-1], n_spent + len(latest.points)
        if not any(map(len, folds)) or (not folds[0].n_simulated and n_spent < n_simulations):
            continue

        levels = Levels(folds, least)
        wanted = max(n_spent / _PER_DRAW, n_particles * n_spent / n_simulations)
        wanted = max(min(wanted, n_particles), 2 * fewest)
        if current == np.inf:
            current = _first_tolerance(levels, wanted)
        else:
            current = dying.update(levels, current, latest)
        level = dying.descend(levels, current, wanted)
        current = levels.tolerances[level]
        if len(folds[1]) >= fewest:
            aim = max(level - 1, 0)  # It is the next level that needs draws, if this one is a tie.
            proposal = propose(folds, levels.tolerances[aim], dying.follow(levels, aim), regions[1])

        lowest = levels.descend(level, n_particles / 2)
        done = lowest == 0 and _is_done(levels, least, n_particles, final_ess)
        chosen = 0 if done else dying.first_with(levels, n_particles, lowest)
        result = replace(levels.particles(chosen), history=history, proposal=proposal)
        result.record(prior, n_simulations=n_spent)
        if done:
            break
        cutoff = _trim(folds, levels, _HEADROOM * max(levels.counts[level], n_particles), cutoff)
    return result or raise_tied(found.largest, n_spent)


def rejection(
    prior: Prior,
    source: Source,
    n_simulations: int,
    n_particles: int,
    tolerance: float | None = None,
    final_ess: Size = attrgetter("ess"),
) -> Particles:
    """Draw from the prior, or read a table, and keep the closest draws. See `smc`."""
    sample, least, cutoff = ImportanceSample(prior), tolerance or 0.0, np.inf
    history: list[dict[str, float]] = []
    result, done = None, False
    while sample.n_simulated < n_simulations and not done:
        latest = source(None, round_size(prior, sample.n_simulated, n_simulations))
        if cutoff == np.inf and not np.isnan(latest.outputs[:, 0]).all():
            # To accept the largest distance of all would be to return the prior.
            cutoff = max(np.nanmax(latest.outputs[:, 0]) / TIE, least * TIE)
        sample.add(latest, cutoff)
        done = latest.table_weights is not None
        if len(sample):
            levels = Levels([sample], least)
            enough = _is_done(levels, least, n_particles, final_ess)
            chosen, done = 0 if enough else levels.first_with(n_particles), done or enough
            result = replace(levels.particles(chosen), history=history)
            result.record(prior, n_simulations=sample.n_simulated)
            cutoff = _trim([sample], levels, _HEADROOM * n_particles, cutoff)
    return result or raise_tied(cutoff, sample.n_simulated)


def _first_tolerance(levels: Levels, wanted: float) -> float:
    """Where the descent begins: far above a start's own region, nothing could be covered."""
    covered = levels.sizes >= min(wanted, levels.sizes.max())
    return levels.tolerances[covered | (levels.counts <= levels.counts[-1] / 2)][-1]


def _is_done(levels: Levels, least: float, n_particles: int, final_ess: Size) -> bool:
    """Whether the lowest level has enough draws: at the tolerance, or tied where none is closer."""
    if levels.tolerances[0] > least * TIE:
        return bool(levels.sizes[0] >= _HEADROOM * n_particles)
    near = _HEADROOM * levels.sizes[0] >= n_particles  # Reweighting gains less than that.
    return bool(near and final_ess(levels.particles(0)) * TIE >= n_particles)


def _trim(samples: list[ImportanceSample], levels: Levels, count: int, cutoff: float) -> float:
    """Keep about ``count`` of the closest draws, and return the distance that they reach."""
    if (top := levels.counts.searchsorted(count)) < len(levels.counts):
        cutoff = levels.tolerances[top] * TIE
        for sample in samples:
            sample.cut(cutoff)
    return cutoff
