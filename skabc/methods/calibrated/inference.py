"""The last stage of `CalibratedABC`: ABC on the learned statistic, without its tolerance."""

import math

import numpy as np

from skabc.methods.abc import Target, sample
from skabc.methods.calibrated.calibration import Calibration
from skabc.methods.calibrated.reweighting import remove_tolerance
from skabc.methods.outliers.scan import MANY_OUTLIERS
from skabc.samplers import Particles
from skabc.simulation import Simulation

# A ball of radius ε in k dimensions adds ε² / (k + 2) to the statistic's variance, which the
# reweighting then takes out. By default that may be this much for each dimension, up to a limit.
_INFLATION, _MAX_INFLATION = 0.07, 0.3
# At this multiple of that radius, the tolerance adds as much variance as the data's own noise.
_MISSED = 2.0


def infer(
    simulation: Simulation,
    calibration: Calibration,
    target: Target,
    rng: np.random.Generator,
    messages: list[str],
) -> Particles:
    """Sample until the tolerance is small enough for the reweighting, and warn if it is not."""
    prior, size = simulation.prior, len(calibration.statistic.observed)
    aim = math.sqrt(min(_INFLATION * size, _MAX_INFLATION) * (size + 2))
    # Chains cannot be reweighted, so their tolerance goes as low as the budget allows.
    reweighted, own = target.sampler != "mcmc", target.tolerance is None
    particles = sample(
        simulation,
        calibration.statistic,
        target._replace(tolerance=aim) if reweighted and own else target,
        rng,
        shape=(1 + size,),
        start=calibration.start,
        final_ess=lambda particles: remove_tolerance(particles, prior)[0].ess,
    )
    particles, share = remove_tolerance(particles, prior) if reweighted else (particles, 1.0)
    if own and particles.tolerance > _MISSED * aim:
        messages.append(
            f"The tolerance fell only to {particles.tolerance:.2g} in {simulation.n_spent:,} "
            f"simulations, against a target of {aim:.2g}, so the posterior may be too wide or "
            "misplaced. Raise n_simulations, check that the prior covers the data, or use "
            "NeuralLikelihood."
        )
    elif share < 1:
        messages.append(
            f"Only {share:.0%} of the correction for the tolerance could be made with so few "
            "draws, so the posterior is too wide. Raise n_simulations or n_particles."
        )
    return particles


def outlier_warnings(calibration: Calibration) -> list[str]:
    """Warnings on rows that were set aside, or that were kept to no effect."""
    if calibration.n_gross:
        return [
            f"{calibration.n_gross} observations lie far beyond the fitted model. They were kept, "
            "but pull a robust statistic far less than they would the exact posterior. For that, "
            "use NeuralLikelihood(outliers='keep')."
        ]
    if calibration.outliers is not None and (share := calibration.outliers.mean()) > MANY_OUTLIERS:
        return [
            f"{share:.0%} of the observations were set aside as outliers, so the model may not "
            "fit, or the prior may not cover the data. See plot_outliers()."
        ]
    return []
