"""Comparing estimators: by repeated sampling, and by their scores on held-out data."""

from skabc.model_selection.replication import replicate, sweep_outliers
from skabc.model_selection.scorer import log_score, predictive_scorer
from skabc.model_selection.study import Study

__all__ = ["Study", "log_score", "predictive_scorer", "replicate", "sweep_outliers"]
