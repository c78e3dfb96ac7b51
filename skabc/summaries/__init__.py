"""Summary statistics: each maps a data set to a few named numbers."""

from skabc.summaries.auxiliary import AuxiliaryEstimates, AuxiliaryScore
from skabc.summaries.base import Summary
from skabc.summaries.function import Means
from skabc.summaries.joint import JointSummary, allows_missing, as_summary
from skabc.summaries.learned import Learned
from skabc.summaries.moments import Autocovariances, Moments
from skabc.summaries.quantiles import Octiles, Quantiles

__all__ = [
    "Autocovariances",
    "AuxiliaryEstimates",
    "AuxiliaryScore",
    "JointSummary",
    "Learned",
    "Means",
    "Moments",
    "Octiles",
    "Quantiles",
    "Summary",
    "allows_missing",
    "as_summary",
]
