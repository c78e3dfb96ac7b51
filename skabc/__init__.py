"""Inference for models that can be simulated but have no usable likelihood."""

from importlib.metadata import version

from skabc import (
    datasets,
    diagnostics,
    distances,
    model_selection,
    models,
    plot,
    preprocessing,
    summaries,
)
from skabc.estimates import Estimates
from skabc.estimators.abc import CvMABC, DistanceABC, HellingerABC, WassersteinABC
from skabc.estimators.calibrated import CalibratedABC
from skabc.estimators.exact import ExactBayes
from skabc.estimators.minimum_distance import MDEstimator
from skabc.estimators.neural import NeuralLikelihood
from skabc.estimators.summary_abc import SummaryABC
from skabc.estimators.synthetic import SyntheticLikelihood
from skabc.posterior import Posterior
from skabc.problem.prior import Prior
from skabc.simulation import Simulations, SimulatorWarning, simulate
from skabc.tables import summary_table
from skabc.utils.functions import vectorized

__all__ = [
    "CalibratedABC",
    "CvMABC",
    "DistanceABC",
    "Estimates",
    "ExactBayes",
    "HellingerABC",
    "MDEstimator",
    "NeuralLikelihood",
    "Posterior",
    "Prior",
    "Simulations",
    "SimulatorWarning",
    "SummaryABC",
    "SyntheticLikelihood",
    "WassersteinABC",
    "datasets",
    "diagnostics",
    "distances",
    "model_selection",
    "models",
    "plot",
    "preprocessing",
    "simulate",
    "summaries",
    "summary_table",
    "vectorized",
]
__version__ = version("skabc")
