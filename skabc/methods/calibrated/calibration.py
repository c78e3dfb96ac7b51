"""From the search's draws to a statistic that is robust and nearly sufficient."""

from typing import NamedTuple

import numpy as np

from skabc.distances import Distance, Hellinger, Summaries
from skabc.methods.abc import Target, sample
from skabc.methods.calibrated.reweighting import remove_tolerance
from skabc.methods.calibrated.statistic import LocalStatistic, learn_statistic
from skabc.methods.features import bounded_features, masked_roots, n_predictive
from skabc.methods.local_regression import simulate_design
from skabc.methods.search import Found
from skabc.problem import Prior
from skabc.samplers import Particles
from skabc.samplers.mixture import Mixture, fit_mixture
from skabc.simulation import Simulation, Statistic
from skabc.utils.weights import normalise, resample


class _Pass(NamedTuple):
    lenient: bool  # whether the scan masks a suspect
    design: int  # simulations behind the statistic, for each parameter plus one
    widths: tuple[float, ...]  # the design's covariances over that of the draws before it


# The first pass also sets aside a suspect, since outliers near the bulk pull the search's
# estimate toward themselves and hide. The second tests again, against a fit made without them.
_ROUGH, _FINAL = _Pass(True, 1000, (3.0, 15.0)), _Pass(False, 3000, (1.3,))
# The ABC run between them: simulations for each parameter plus one, and its effective size.
_ROUGH_SIMULATIONS, _ROUGH_PARTICLES = 3000, 400
# Simulations that a design needs for each feature, or noise swamps the directions learned.
_DESIGN_PER_FEATURE = 20
# The most that a design's features may take.
_DESIGN_BYTES = 100_000_000
# The scan's model gives no draw more weight than this quantile of the weights.
_CENTRAL = 0.5
# Nor does it divide by a prior density below this quantile of the draws'.
_LOWEST_PRIOR = 0.05
# No step takes more than this share of the budget that is left.
_MOST = 0.15
# The first proposal's share for wherever single data sets came close, so that no mode is lost.
_EVERYWHERE = 0.2


class Calibration(NamedTuple):
    """A statistic, and what ABC on it needs to start."""

    statistic: LocalStatistic
    start: Mixture
    outliers: np.ndarray | None  # (n,), if they were looked for
    predictive: np.ndarray | None  # rows from the model that they were tested against
    n_gross: int  # rows that were kept, though far beyond those


def calibrate(
    simulation: Simulation,
    distance: Distance,
    observed: np.ndarray,
    found: Found,
    keep: bool,
    rng: np.random.Generator,
) -> Calibration:
    """Learn a rough statistic near the minimum, and a final one over the posterior of that.

    With ``keep``, no row is set aside.
    """
    everywhere = fit_mixture(found.first.points, found.first.weights, rng).widened(1.5)
    rough = _learn(
        simulation, distance, observed, found.last, found.last, everywhere, _ROUGH, keep, rng
    )
    size = _afford(simulation, _ROUGH_SIMULATIONS * (simulation.prior.dim + 1))
    target = Target("smc", min(_ROUGH_PARTICLES, size // 4), None)
    shape = (1 + len(rough.statistic.observed),)
    cloud = sample(
        simulation, rough.statistic, target, rng, shape=shape, start=rough.start, limit=size
    )
    # As they are, the draws span the statistic's noise, even where a bound pins the posterior.
    fitted = remove_tolerance(cloud, simulation.prior)[0]
    return _learn(simulation, distance, observed, fitted, cloud, everywhere, _FINAL, keep, rng)


def _by_likelihood(particles: Particles, prior: Prior) -> np.ndarray:
    """Weights for the scan's model. A prior that pulls it from the data must make no outliers.

    The heaviest draws lie in tails too thinly sampled to trust, so the weights are truncated.
    """
    weights = np.minimum(particles.weights, np.quantile(particles.weights, _CENTRAL))
    heights = prior.log_density(particles.points)
    return normalise(np.log(weights + 1e-300) - heights.clip(np.quantile(heights, _LOWEST_PRIOR)))


def _afford(simulation: Simulation, wanted: int) -> int:
    return min(wanted, int(_MOST * simulation.planned))


def _learn(
    simulation: Simulation,
    distance: Distance,
    observed: np.ndarray,
    fitted: Particles,
    cloud: Particles,
    everywhere: Mixture,
    settings: _Pass,
    keep: bool,
    rng: np.random.Generator,
) -> Calibration:
    outliers, predictive, n_gross = None, None, 0
    features: Statistic
    if isinstance(distance, Hellinger):
        size = _afford(simulation, n_predictive(len(observed)))
        points = fitted.points[resample(_by_likelihood(fitted, simulation.prior), size, rng)]
        roots = masked_roots(simulation, observed, points, settings.lenient, keep)
        predictive, n_gross = roots.axis.sample, int(keep * roots.axis.is_gross(observed).sum())
        features, target, outliers = roots, roots.observed, roots.outliers
    else:
        features = bounded_features(distance, observed)
        target = features(observed[None])[0]
    prior, shape = simulation.prior, fit_mixture(cloud.points, cloud.weights, rng)
    near = shape.at_widths([(1 / len(settings.widths), width) for width in settings.widths])
    size = max(settings.design * (prior.dim + 1), _DESIGN_PER_FEATURE * len(target))
    size = _afford(simulation, min(size, _DESIGN_BYTES // target.nbytes))
    points, _ = prior.draw_inside(size, rng, near.draw)
    design = simulate_design(simulation, points, features, len(target), dtype=target.dtype)
    # Optimal weights would undo what makes the other distances robust: their light tails.
    optimal = isinstance(distance, Hellinger | Summaries)
    extremes = isinstance(distance, Hellinger) and observed.ndim == 1
    statistic = learn_statistic(
        design, features, target, optimal, isinstance(distance, Summaries), extremes
    )
    start = Mixture.join([(1 - _EVERYWHERE, near.defensive()), (_EVERYWHERE, everywhere)])
    return Calibration(statistic, start, outliers, predictive, n_gross)
