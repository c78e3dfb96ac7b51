"""From whatever a user passes as ``distance`` to a distance."""

from typing import Any

import numpy as np
from sklearn.base import clone

from skabc.distances.base import Distance
from skabc.distances.cvm import CvM
from skabc.distances.density_lp import DensityLp, TotalVariation
from skabc.distances.energy import Energy
from skabc.distances.function import FunctionDistance
from skabc.distances.hellinger import Hellinger
from skabc.distances.kullback_leibler import KullbackLeibler
from skabc.distances.mmd import MMD
from skabc.distances.summaries import Summaries
from skabc.distances.wasserstein import Wasserstein
from skabc.summaries import Summary
from skabc.utils.validation import check_option

NAMED: dict[str, Distance] = {
    "hellinger": Hellinger(),
    "cvm": CvM(),
    "wasserstein": Wasserstein(),
    "ks": CvM(p=np.inf),
    "total_variation": TotalVariation(),
    "l2": DensityLp(p=2),
    "energy": Energy(),
    "mmd": MMD(),
    "kl": KullbackLeibler(),
}


def as_distance(distance: Any) -> Distance:
    """A new, unfitted distance from a name, a `Distance`, summaries, or a function."""
    if isinstance(distance, type):
        raise TypeError(f"The distance is a class. Pass an instance: {distance.__name__}().")
    if isinstance(distance, Distance):
        return clone(distance)
    if isinstance(distance, Summary | list | tuple):
        return Summaries(distance)
    if callable(distance):
        return FunctionDistance(distance)
    check_option(distance, "distance", NAMED)
    return clone(NAMED[distance])
