"""What the checks take from an estimator: its last step, and its problem."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from skabc.estimators.base import Estimator
from skabc.problem import Problem
from skabc.utils.fits import final_step


def check_estimator(estimator: Any, *, fitted: bool) -> Any:
    """The estimator, or the last step of a pipeline: the one whose data the simulator models."""
    step = final_step(estimator)
    if not isinstance(step, Estimator):
        raise TypeError(
            "Expected an estimator of skabc, such as HellingerABC(simulator, prior), or a pipeline "
            f"that ends in one; got {type(step).__name__}."
        )
    if fitted:
        check_is_fitted(step)
    return step


def problem_of(estimator: Any, X: Any = None, y: Any = None) -> Problem:
    """An estimator's problem before any transformer: for these data, or else those of its fit."""
    step = check_estimator(estimator, fitted=False)
    if X is not None or y is not None:
        return step.problem(X, y)
    if not hasattr(step, "problem_"):
        raise ValueError(
            "There are no data to imitate. Pass them, or fit the estimator first. For "
            "check_calibration, their number of rows is enough."
        )
    return step.problem_.untransformed()
