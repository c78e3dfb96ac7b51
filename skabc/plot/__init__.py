"""Plots. Each takes ``ax``, returns what it drew on, and never calls ``show``."""

from skabc.plot.calibration import calibration
from skabc.plot.comparison import overlay, sweep
from skabc.plot.forecasts import fan, residuals
from skabc.plot.history import history
from skabc.plot.model_choice import confusion, probabilities
from skabc.plot.moments import moment_sensitivity, moments
from skabc.plot.outliers import flagged_series, outliers
from skabc.plot.posterior import pairs
from skabc.plot.predictive import predictive

__all__ = [
    "calibration",
    "confusion",
    "fan",
    "flagged_series",
    "history",
    "moment_sensitivity",
    "moments",
    "outliers",
    "overlay",
    "pairs",
    "predictive",
    "probabilities",
    "residuals",
    "sweep",
]
