"""Plots. Each takes ``ax``, returns what it drew on, and never calls ``show``."""

from skabc.plot.posterior import pairs

__all__ = ["pairs"]
