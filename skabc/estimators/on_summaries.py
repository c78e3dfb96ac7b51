"""What the estimators with a ``summary`` argument share."""

from dataclasses import dataclass
from types import MethodType
from typing import Any

import numpy as np

from skabc.estimators.simulating import SimulatingEstimator
from skabc.simulation import Pilot
from skabc.summaries import JointSummary, allows_missing, as_summary


class _ArgumentAndMethod:
    """``summary`` names both an argument and every estimator's table of results.

    Assignment stores the argument, which ``get_params`` returns; reading gives the method.
    """

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        # On the class, this is the dataclass field's default.
        return None if instance is None else MethodType(SimulatingEstimator.summary, instance)

    def __set__(self, instance: Any, value: Any) -> None:
        vars(instance)["summary"] = value


@dataclass(repr=False, eq=False, kw_only=True)
class SummaryEstimator(SimulatingEstimator):
    """The base of estimators that take a ``summary``. Subclasses must not declare it again."""

    summary: Any = _ArgumentAndMethod()

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The arguments by name; with ``deep``, also those of arguments that have their own."""
        summary = vars(self)["summary"]
        params = super().get_params(deep) | {"summary": summary}
        if deep and hasattr(summary, "get_params") and not isinstance(summary, type):
            params |= {f"summary__{name}": value for name, value in summary.get_params().items()}
        return params

    def _allows_missing(self) -> bool:
        return allows_missing(vars(self)["summary"])

    def _compares_rows(self) -> bool:
        return False

    def _fit_summary(self, observed: np.ndarray, pilot: Pilot) -> JointSummary:
        return as_summary(vars(self)["summary"], observed, pilot)
