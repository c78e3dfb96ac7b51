"""Taking the tolerance out of an ABC posterior by reweighting.

By Bayes' rule, p(θ | gap = 0) ∝ p(θ | accepted) p(gap = 0 | θ, accepted). The last factor comes
from a regression of the gaps on the parameters. Unlike the usual adjustment, which moves the
draws, this keeps bounds, whole numbers, modes, and the shape of a narrow core with a long tail.
Far out it corrects too little, so it errs toward a wider posterior.
"""

import dataclasses

import numpy as np

from skabc.problem.prior import Prior, rounded
from skabc.samplers import Particles
from skabc.samplers.modes import label_pieces
from skabc.utils.weights import effective_size, normalise, whitener

# Draws that a piece needs for each coefficient of its regression.
_DRAWS_PER_TERM = 10
# The correction is halved, at most this often, until it keeps this share of the effective size.
_HALVINGS, _KEPT = 10, 0.4


def remove_tolerance(particles: Particles, prior: Prior) -> tuple[Particles, float]:
    """Reweight independent draws whose ``outputs[:, 1:]`` are simulated minus observed values.

    Also returns the share of the correction that could be made.
    """
    points = rounded(prior, particles.points)
    gaps, least = particles.outputs[:, 1:], _DRAWS_PER_TERM * (prior.dim + 1)
    # Gaps are in noise sds. Where they all tie, the regression would fit rounding errors.
    gaps = gaps[:, np.ptp(gaps, axis=0) > 1e-6]
    if len(points) < 2 * least or not gaps.size:
        return particles, float(not gaps.size)
    # Given θ, the weights say nothing about the gap, so the regressions leave them out.
    labels = label_pieces(particles.points, least)
    means = np.empty_like(gaps)
    for label in np.unique(labels):
        piece = labels == label
        centred = points[piece] - points[piece].mean(axis=0)
        terms = np.column_stack([np.ones(len(centred)), centred @ whitener(centred.T @ centred)])
        means[piece] = terms @ np.linalg.lstsq(terms, gaps[piece], rcond=1e-6)[0]
    residuals = gaps - means
    white = means @ whitener(residuals.T @ residuals / len(gaps))
    correction = -0.5 * np.vecdot(white, white)
    for halving in range(_HALVINGS):
        weights = normalise(np.log(particles.weights + 1e-300) + correction / 2**halving)
        if effective_size(weights) >= _KEPT * particles.ess:
            return dataclasses.replace(particles, weights=weights, log_mass=np.nan), 0.5**halving
    return particles, 0.0
