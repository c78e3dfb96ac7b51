"""Putting summaries on the scale of their noise near the posterior."""

import numpy as np

from skabc.distances import Summaries
from skabc.samplers import Particles
from skabc.samplers.base import TIE
from skabc.samplers.mixture import Mixture, fit_mixture
from skabc.samplers.smc import smc
from skabc.simulation import Lookup, Pilot, Simulation
from skabc.summaries import as_summary
from skabc.utils.samples import robust_scale

# The scales are refreshed after each of at most this many short runs, each this share of the
# budget. Their draws cannot be pooled, so they must stay a minor part of it.
_MAX_STAGES, _STAGE_SHARE = 5, 0.05
# A run shorter than this is too rough to start the next from.
_SMALLEST_STAGE = 400
# A short run's effective sample size: enough to keep a minor mode, and at most this share of it.
_STAGE_PARTICLES, _STAGE_ACCEPTANCE = 300, 0.1
# Pairs of simulations behind refreshed scales: a share of a short run, and enough for 5%.
_PAIRS_SHARE, _MAX_PAIRS = 0.1, 500
# A scale is at least this share of the summary's spread, or one with next to no noise would drown
# the others while the draws are still far from matching it.
_LEAST_SCALE = 0.25
# The scales are frozen once none has changed by more than this factor.
_STEADY = 1.5
# A summary is learned again over this multiple of the draws' covariance, to cover their tails.
_LEARNING_WIDTH = 2.0


def adapt_scales(
    distance: Summaries, simulation: Simulation, rng: np.random.Generator
) -> Mixture | None:
    """Refresh the scales and learned summaries by short runs, and return a first proposal.

    The scales are the units of the tolerance, so a checkpoint keeps those of its first call.
    """
    (budget, tolerance), prior, start = simulation.plan, simulation.prior, simulation.start
    size = int(_STAGE_SHARE * budget)
    learned = distance.summary_.is_learned
    if (
        (len(distance.scales_) == 1 and not learned)
        or size < _SMALLEST_STAGE
        or isinstance(simulation, Lookup)
    ):
        return start
    for _ in range(_MAX_STAGES):
        source, wanted = simulation.rounds(distance.measure), int(_STAGE_ACCEPTANCE * size)
        stage = smc(
            prior, source, size, min(_STAGE_PARTICLES, wanted), tolerance=tolerance, start=start
        )
        start = stage.proposal
        if len(stage.points) <= 2 * (prior.dim + 1) or stage.tolerance <= (tolerance or 0) * TIE:
            break
        before = distance.scales_
        if learned:  # Over the whole prior, a regression is blunt everywhere.
            around = fit_mixture(stage.points, stage.weights, rng).widened(_LEARNING_WIDTH)
            pilot = Pilot(simulation, rng, around.defensive().draw)
            distance.summary_ = as_summary(distance.summary, simulation.problem.compared, pilot)
        distance.scales_ = _local_scales(distance, stage, simulation, size, rng)
        if np.abs(np.log(distance.scales_ / before)).max() < np.log(_STEADY):
            break
    return start


def _local_scales(
    distance: Summaries,
    stage: Particles,
    simulation: Simulation,
    size: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Each summary's noise, from two simulations at each of some draws.

    Its whole spread over the draws would not do: among many noisy summaries, a precise one would
    never gain the weight that narrows the draws.
    """
    n_pairs = min(int(_PAIRS_SHARE * size), _MAX_PAIRS)
    points = stage.draw(n_pairs, rng).repeat(2, axis=0)
    values = simulation.near(points, distance.features, distance.scales_.shape, 1, "pairs")[1]
    differences = values[::2] - values[1::2]
    differences = differences[~np.isnan(differences[:, 0])]
    if not len(differences):
        return distance.scales_
    noise = np.array([robust_scale(column) for column in differences.T]) / np.sqrt(2)
    spread = distance.spreads(values[~np.isnan(values[:, 0])])
    scales = np.maximum(noise, _LEAST_SCALE * spread)
    return np.where(scales > 0, scales, distance.scales_)
