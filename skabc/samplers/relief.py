"""Relief for a fold whose effective size one draw has wrecked.

A fold's proposals are fitted to the other fold, which may never have seen the region of such a
draw. So some of the next round searches around it, and measures what that region really holds.
This biases tails downward, by the chance of not finding them, so it is kept for extreme weights.
"""

import numpy as np

from skabc.samplers.mixture import Mixture
from skabc.samplers.pool import Fold
from skabc.utils.weights import covariance_root, moments, normalise

# A draw is heavy at this multiple of the weight that alone would use up the target's variance,
# and of the mean weight.
_HEAVY, _OVER_MEAN = 2.0, 10.0
# The most of a proposal that goes to heavy draws, and its factor on the posterior's covariance.
_SHARE, _VARIANCE = 0.3, 0.5
# Draws that the covariance needs, for each parameter plus one.
_LEAST_DRAWS = 10


def relieve(proposal: Mixture, fold: Fold, tolerance: float, target: float) -> Mixture:
    """Add components at the draws that keep a fold from an effective size of ``target``."""
    count = fold.count(tolerance)
    if count < _LEAST_DRAWS * (fold.prior.dim + 1):
        return proposal
    weights = normalise(fold.log_weights[:count])
    heavy = np.flatnonzero(weights > max(_HEAVY / np.sqrt(target), _OVER_MEAN / count))
    if not len(heavy):
        return proposal
    squares = weights[heavy] ** 2
    _, covariance = moments(fold.points[:count], fold.tamed_weights(count))
    roots = covariance_root(_VARIANCE * covariance)[None].repeat(len(heavy), 0)
    around = Mixture.from_roots(squares / squares.sum(), fold.points[heavy], roots)
    share = _SHARE * squares.sum() / (weights @ weights)
    return Mixture.join([(1 - share, proposal), (share, around)])
