"""Whether a lower tolerance would still change an ABC posterior."""

import numpy as np

from skabc.samplers.base import Particles
from skabc.samplers.levels import TIE
from skabc.utils.weights import effective_size, moments, whitener

# The closest draws, holding this share of the mass, stand for a lower tolerance.
_SHARE = 0.25
# The greatest shift of a mean, in posterior sds, that counts as settled.
_MAX_SHIFT = 0.5
# Volume goes as mass to the power 1 while the tolerance sets the posterior's width, and to the
# power 0 once the data do.
_MAX_EXPONENT = 0.45
# With few parameters the same power means more excess width in each, so the limit is lower.
_EXPONENT_PER_PARAMETER = 0.15
# Monte Carlo standard errors allowed on top of either limit.
_MARGIN = 2.0


def is_settled(particles: Particles) -> bool:
    """Whether the closest quarter of the mass has about the place and the volume of the whole."""
    order = np.argsort(particles.outputs[:, 0], kind="stable")
    distances, weights = particles.outputs[order, 0], particles.weights[order]
    close = distances <= distances[np.searchsorted(np.cumsum(weights), _SHARE)] * TIE
    if close.all():
        close = distances * TIE < distances[-1]
    share, dim = weights[close].sum(), particles.points.shape[1]
    if close.sum() < 5 * (dim + 1):
        return True  # Nothing lies closer, or too little to judge by.
    mean, covariance = moments(particles.points[order], weights)
    white = (particles.points[order[close]] - mean) @ whitener(covariance)
    shift, spread = moments(white, weights[close] / share)
    size = min(effective_size(weights[close]), share * particles.ess)
    log_volume = 0.5 * np.linalg.slogdet(spread)[1] + dim * (dim + 1) / (4 * size)
    exponent = min(_MAX_EXPONENT, _EXPONENT_PER_PARAMETER * dim)
    return bool(
        np.abs(shift).max() < _MAX_SHIFT + _MARGIN / np.sqrt(size)
        and log_volume > exponent * np.log(share) - _MARGIN * np.sqrt(dim / (2 * size))
    )
