"""Whether the tolerance, and not only the data, still shapes an ABC posterior.

Accepting a ball of radius ε in k dimensions adds ε² / (k + 2) to the variance σ² of each statistic.
Two signs show that this is much of the whole:

- Once it is half, ε² > (k + 2) σ², so most simulations at the posterior's centre are accepted,
  whatever k is. That chance is the accepted mass times posterior / prior.
- If only some statistics are blurred, the draws' mean or variance changes with their distance.
"""

import numpy as np

from skabc.problem import Prior
from skabc.samplers.base import TIE, Particles
from skabc.utils.weights import moments, whitener

# With this chance of acceptance at the centre, the tolerance adds about a quarter to each sd.
_MOST_ACCEPTED = 0.8
# The share of a variance, and the shift of a mean in sds, that may be due to the tolerance.
_MOST_CHANGE = 0.5
# Standard errors allowed on top of that.
_MARGIN = 3.0


def is_settled(particles: Particles, prior: Prior) -> bool:
    """Whether a lower tolerance would leave the posterior about as it is."""
    distances, weights, dim = particles.outputs[:, 0], particles.weights, prior.dim
    if distances.max() <= distances.min() * TIE:
        return True  # Nothing can come closer.
    centre, covariance = moments(particles.points, weights)
    whiten = whitener(covariance)
    log_peak = np.linalg.slogdet(whiten)[1] - 0.5 * dim * np.log(2 * np.pi)
    white = (particles.points - centre) @ whiten
    log_prior = weights @ prior.log_density(particles.points)
    log_prior = np.fmax(log_prior, prior.log_density(centre[None])[0])
    if particles.log_mass + log_peak - log_prior > np.log(_MOST_ACCEPTED):
        return False
    squares = (distances / distances.max()) ** 2
    mean = weights @ squares
    # Down to a distance of 0, but no further than for 2 (d + 1) statistics: data that the model
    # cannot match keep every distance far above 0.
    reach = min(mean, (dim + 1) * (1 - mean))
    targets = np.column_stack([white, white**2 - 1, (white**2).mean(axis=1) - 1])
    influence = reach * weights * (squares - mean) / (weights @ (squares - mean) ** 2)
    changes, errors = influence @ targets, np.sqrt(influence**2 @ targets**2)
    return bool((np.abs(changes) < _MOST_CHANGE + _MARGIN * errors).all())
