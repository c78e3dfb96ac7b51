"""Any scikit-learn regressor, on standardised inputs and any number of targets."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone, is_regressor
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from skabc.utils.validation import seeded
from skabc.utils.weights import resample

# Each fit sees four fifths of the draws, and predicts the rest.
_N_FOLDS = 5


@dataclass(frozen=True)
class Regression:
    """A fitted map from inputs ``(n, f)`` to targets ``(n, d)``."""

    inputs: StandardScaler
    targets: StandardScaler
    regressors: list[Any]

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        # By hand, since a scaler's own checks cost as much as a small prediction.
        scaled = (inputs - self.inputs.mean_) / self.inputs.scale_
        predicted = np.column_stack([regressor.predict(scaled) for regressor in self.regressors])
        return self.targets.mean_ + self.targets.scale_ * predicted


def check_regressor(regressor: Any, name: str, alternatives: str = "") -> None:
    """Raise unless ``regressor`` is an instance of a scikit-learn regressor."""
    is_estimator = hasattr(regressor, "__sklearn_tags__") and not isinstance(regressor, type)
    if not (is_estimator and is_regressor(regressor)):
        raise TypeError(
            f"{name} must be {alternatives}an instance of a scikit-learn regressor, such as "
            f"Ridge(); got {regressor!r}."
        )


def fit_regression(
    regressor: Any,
    inputs: np.ndarray,
    targets: np.ndarray,
    rng: np.random.Generator,
    weights: np.ndarray | None = None,
) -> Regression:
    """Fit copies of a regressor. Any ``random_state`` that it leaves open comes from ``rng``."""
    regressor, options = seeded(regressor, rng), {}
    if weights is not None and has_fit_parameter(regressor, "sample_weight"):
        options["sample_weight"] = weights / weights.mean()
    elif weights is not None:
        rows = resample(weights, len(weights), rng)
        inputs, targets = inputs[rows], targets[rows]
    scalers = [StandardScaler().set_output(transform="default") for _ in range(2)]
    x, y = scalers[0].fit_transform(inputs), scalers[1].fit_transform(targets)
    together = y.shape[1] > 1 and get_tags(regressor).target_tags.multi_output
    fitted = [clone(regressor).fit(x, target, **options) for target in ([y] if together else y.T)]
    return Regression(scalers[0], scalers[1], fitted)


def regressor_trend(regressor: Any, rng: np.random.Generator) -> Callable[..., np.ndarray]:
    """The `skabc.methods.adjustment.Trend` of a regressor.

    Each draw's trend comes from a fit to other draws. A flexible regressor reproduces its own
    training targets, which would shrink the posterior to a point.
    """

    def trend(gaps: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        # A Markov chain repeats draws, and the copies must share a fold.
        folds = np.unique(targets, axis=0, return_inverse=True)[1].ravel() % _N_FOLDS
        if folds.max() < _N_FOLDS - 1:
            return np.zeros_like(targets)
        fitted, at_zero = np.empty_like(targets), []
        for held in np.arange(_N_FOLDS)[:, None] == folds:
            regression = fit_regression(regressor, gaps[~held], targets[~held], rng, weights[~held])
            fitted[held] = regression(gaps[held])
            at_zero.append(regression(np.zeros_like(gaps[:1])))
        return fitted - np.mean(at_zero, axis=0)

    return trend
