"""Plots. Each takes ``ax``, returns what it drew on, and never calls ``show``."""

from skabc.plot.comparison import overlay, sweep
from skabc.plot.outliers import outliers
from skabc.plot.posterior import pairs

__all__ = ["outliers", "overlay", "pairs", "sweep"]
