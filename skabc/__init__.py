"""Inference for models that can be simulated but have no usable likelihood."""

from importlib.metadata import version

from skabc import distances, models, plot
from skabc.estimators.abc import CvMABC, DistanceABC, HellingerABC, WassersteinABC
from skabc.posterior import Posterior
from skabc.prior import Prior
from skabc.simulation import SimulatorWarning
from skabc.simulator import vectorized

__all__ = [
    "CvMABC",
    "DistanceABC",
    "HellingerABC",
    "Posterior",
    "Prior",
    "SimulatorWarning",
    "WassersteinABC",
    "distances",
    "models",
    "plot",
    "vectorized",
]
__version__ = version("skabc")
