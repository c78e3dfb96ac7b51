"""The shares of a proposal's components that give the final weights the least variance.

References
----------
He and Owen (2014), "Optimal mixture weights in multiple importance sampling", arXiv:1411.3954.
"""

import dataclasses
from typing import NamedTuple

import numpy as np

from skabc.samplers.mixture import Mixture
from skabc.samplers.pool import Fold
from skabc.utils.weights import normalise

_STEPS = 6


class Forecast(NamedTuple):
    """A proposal, and the effective size that the closest draws will then have."""

    proposal: Mixture
    ess: float


def optimise_shares(fold: Fold, count: int, mixture: Mixture, size: float, free: float) -> Forecast:
    """Share out the part ``free`` of a mixture anew, for ``size`` more draws from it.

    The aim is the posterior that the fold's ``count`` closest draws sample. Where the proposal
    density grows by 1 + gain, there will be that many times the draws, each that many times
    lighter: the sum of squared weights becomes Σ w² / (1 + gain).
    """
    gains = mixture.log_terms(fold.points[:count])
    gains += np.log(size) - fold.log_proposal[:count]
    np.exp(gains.clip(-100, 100, out=gains), out=gains)
    squares = normalise(fold.log_weights[:count]) ** 2 + 1e-300
    factors = best = np.ones(len(mixture.masses))
    for _ in range(_STEPS):
        slopes = gains @ (squares / (1 + factors @ gains) ** 2) / mixture.masses
        best = best * np.sqrt(slopes + 1e-300)
        best /= best @ mixture.masses
        factors = 1 - free + free * best
    ess = 1 / (squares / (1 + factors @ gains)).sum()
    return Forecast(dataclasses.replace(mixture, masses=mixture.masses * factors), ess)
