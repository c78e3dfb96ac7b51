"""Regression: showing a distance between samples how y depends on the covariates X."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from skabc.problem.stacks import Stack
from skabc.utils.data import check_data
from skabc.utils.samples import robust_scale

# Steps of least squares on clipped residuals. The fit has only to take out most of the trend.
_FIT_STEPS = 30
# Huber's threshold, in robust standard deviations of the residuals.
_HUBER = 1.345
# A covariate that the others explain up to this share of its spread is redundant.
_REDUNDANT = 1e-8


def check_covariates(X: Any, n_rows: int | None = None) -> np.ndarray:
    """Return a read-only float copy of the covariates, with the shape that they came in."""
    covariates = check_data(X).reshape(np.shape(X) if hasattr(X, "shape") else np.array(X).shape)
    if n_rows is not None and len(covariates) != n_rows:
        raise ValueError(f"X has {len(covariates)} rows and y has {n_rows}. They must match.")
    return covariates


def check_aligned(X: Any, y: Any) -> None:
    """Warn if pandas objects have the same labels in another order: one of them was sorted."""
    if not all(isinstance(data, pd.DataFrame | pd.Series) for data in (X, y)):
        return
    if (
        X.index.is_unique
        and len(X) == len(y)
        and X.index.isin(y.index).all()
        and not X.index.equals(y.index)
    ):
        warnings.warn(
            "X and y have the same index in different orders. As in scikit-learn, their rows are "
            "matched by position. To match them by label, pass y.loc[X.index].",
            stacklevel=4,
        )


@dataclass(frozen=True)
class JointRows:
    """A step that turns each y into rows (residual, covariates).

    The residuals are from one robust linear fit to the observed data, which then stays fixed, so
    no information is lost and the model need not be linear.
    """

    trend: np.ndarray  # (n, k)
    scales: np.ndarray  # (k,)
    covariates: np.ndarray  # (n, p): centred, uncorrelated and of unit variance

    @classmethod
    def fit(cls, observed: np.ndarray, covariates: np.ndarray) -> Self:
        """Fit the trend of ``(n,)`` or ``(n, k)`` observations."""
        y, white = observed.reshape(len(observed), -1), _orthonormal(covariates)
        _check_rows(len(y), len(white))
        trend = np.column_stack([_robust_trend(column, white) for column in y.T])
        scales = [robust_scale(r) or 1.0 for r in (y - trend).T]
        return cls(trend, np.array(scales), white)

    def __call__(self, rows: np.ndarray, datasets: np.ndarray) -> list[Stack]:
        _check_rows(datasets.shape[1], len(self.trend))
        k = len(self.scales)
        # Column by column in memory, as the distances read them.
        joint = np.moveaxis(np.empty((k + self.covariates.shape[1], *datasets.shape[:2])), 0, 2)
        joint[..., :k] = (datasets.reshape(-1, *self.trend.shape) - self.trend) / self.scales
        for j, column in enumerate(self.covariates.T.copy(), k):
            joint[..., j] = column
        return [(rows, joint[..., 0] if joint.shape[2] == 1 else joint)]


def _check_rows(n_rows: int, expected: int) -> None:
    if n_rows != expected:
        raise ValueError(
            f"A data set has {n_rows} rows and X has {expected}. In a regression the simulator "
            "and any transformer must give one row for each row of X; otherwise use a summary."
        )


def _orthonormal(covariates: np.ndarray) -> np.ndarray:
    """Gram-Schmidt, in the columns' order, without those that are constant or redundant."""
    basis = np.ones((len(covariates), 1))
    for column in covariates.reshape(len(covariates), -1).T:
        rest = column - column.mean()
        rest = rest - basis @ (rest @ basis) / len(basis)
        if np.ptp(column) > 0 and rest.std() > _REDUNDANT * column.std():
            basis = np.column_stack([basis, rest / rest.std()])
    return basis[:, 1:]


def _robust_trend(y: np.ndarray, covariates: np.ndarray) -> np.ndarray:
    """The fitted values of Huber's regression, started from the median."""
    design = np.column_stack([np.ones(len(y)), covariates])
    trend = np.full(len(y), np.median(y))
    for _ in range(_FIT_STEPS):
        limit = _HUBER * robust_scale(y - trend)
        trend += design @ (np.clip(y - trend, -limit, limit) @ design) / len(y)
    return trend
