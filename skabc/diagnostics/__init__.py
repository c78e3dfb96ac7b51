"""Whether to trust a fit, and which model to prefer.

Each check returns a report, which prints as a table and has ``summary()`` and ``plot()``.
"""

from skabc.diagnostics.calibration import Calibration, check_calibration
from skabc.diagnostics.confusion import Confusion
from skabc.diagnostics.convergence import Convergence, check_convergence
from skabc.diagnostics.fit import FitCheck, check_fit
from skabc.diagnostics.model_choice import ModelComparison, compare_models
from skabc.diagnostics.prior_predictive import PriorCheck, check_prior
from skabc.diagnostics.sensitivity import Sensitivity, check_sensitivity, reweight

__all__ = [
    "Calibration",
    "Confusion",
    "Convergence",
    "FitCheck",
    "ModelComparison",
    "PriorCheck",
    "Sensitivity",
    "check_calibration",
    "check_convergence",
    "check_fit",
    "check_prior",
    "check_sensitivity",
    "compare_models",
    "reweight",
]
