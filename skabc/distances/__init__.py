"""Distances between whole samples."""

from skabc.distances.base import Distance
from skabc.distances.combined import Combined
from skabc.distances.cvm import CvM
from skabc.distances.density_lp import DensityLp, TotalVariation
from skabc.distances.energy import Energy
from skabc.distances.function import FunctionDistance
from skabc.distances.hellinger import Hellinger
from skabc.distances.kullback_leibler import KullbackLeibler
from skabc.distances.mmd import MMD
from skabc.distances.named import NAMED, as_distance
from skabc.distances.summaries import Summaries
from skabc.distances.wasserstein import Wasserstein

__all__ = [
    "MMD",
    "NAMED",
    "Combined",
    "CvM",
    "DensityLp",
    "Distance",
    "Energy",
    "FunctionDistance",
    "Hellinger",
    "KullbackLeibler",
    "Summaries",
    "TotalVariation",
    "Wasserstein",
    "as_distance",
]
