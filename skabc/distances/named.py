"""From whatever a user passes as ``distance`` to a distance."""

import inspect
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
        return Summaries(distance) if _takes_one_data_set(distance) else FunctionDistance(distance)
    check_option(distance, "distance", NAMED)
    return clone(NAMED[distance])


def _takes_one_data_set(function: Any) -> bool:
    """Whether it needs just one argument, apart from the covariates and groups of a summary."""
    try:
        arguments = inspect.signature(function).parameters.values()
    except ValueError:  # Some built-in functions do not tell theirs.
        return False
    open_ended = any(a.kind == a.VAR_POSITIONAL for a in arguments)
    needed = [a.name for a in arguments if a.default is a.empty and a.kind != a.VAR_KEYWORD]
    # Two samples may well be called X and Y.
    others = needed if set(needed) in ({"X"}, {"X", "Y"}) else set(needed) - {"X", "groups"}
    return len(others) == 1 and not open_ended
