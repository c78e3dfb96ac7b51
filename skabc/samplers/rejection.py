"""Rejection ABC."""

import numpy as np

from skabc.problem.prior import Prior
from skabc.samplers.base import Budget, Measure, Particles, Worth
from skabc.samplers.mixture import Mixture
from skabc.samplers.pool import Pool
from skabc.samplers.rounds import run_rounds


def rejection(
    prior: Prior,
    measure: Measure,
    *,
    n_simulations: Budget,
    n_particles: int,
    tolerance: float | None,
    rng: np.random.Generator,
    start: Mixture | None = None,
    lean: bool = False,
    final_ess: Worth | None = None,
) -> Particles:
    """Draw from the prior, and keep the closest draws. See `Sampler`."""
    pool = Pool(prior, measure, tolerance or 0.0, n_folds=1)
    return run_rounds(pool, lambda pool, progress: None, n_simulations, n_particles, rng, final_ess)
