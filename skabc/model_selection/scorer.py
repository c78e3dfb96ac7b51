"""A score for series, which sees their dependence."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from skabc.scoring import predictive_score
from skabc.validation import check_count, check_data


@dataclass(frozen=True)
class _PredictiveScorer:
    lags: int

    def __call__(self, estimator: Any, X: Any, y: Any = None) -> float:
        while isinstance(estimator, Pipeline):
            X = estimator[:-1].transform(X) if len(estimator) > 1 else X
            estimator = estimator[-1]
        check_is_fitted(estimator)
        held_out, observed = check_data(X, allow_missing=True), estimator.observed_
        if y is not None or held_out.shape[1:] != observed.shape[1:]:
            raise ValueError(
                f"The estimator was fitted to a series of shape {observed.shape}. Pass one with "
                f"the same columns as X, and no y; got X of shape {held_out.shape}."
            )
        if (shortest := min(len(held_out), len(observed))) <= self.lags:
            raise ValueError(
                f"lags={self.lags} needs over {self.lags} rows in the fitted and the held-out "
                f"series; got {shortest}. Use fewer lags or fewer splits."
            )
        return predictive_score(estimator.sample, len(observed), held_out, self._windows)

    def _windows(self, series: np.ndarray) -> np.ndarray:
        columns = series.reshape(len(series), -1)
        if len(series) <= self.lags:
            return np.empty((0, columns.shape[1] * (self.lags + 1)))
        return sliding_window_view(columns, self.lags + 1, axis=0).reshape(
            len(series) - self.lags, -1
        )

    def __repr__(self) -> str:
        return f"predictive_scorer(lags={self.lags})"


def predictive_scorer(lags: int = 1) -> _PredictiveScorer:
    """Minus the energy score of the posterior predictive on runs of ``lags + 1`` neighbours.

    Pass it as ``scoring=`` with ``cv=TimeSeriesSplit()``. It judges the joint law of neighbours
    in a stationary series, not a forecast from the last values. Scores with different ``lags``
    cannot be compared; ``lags=0`` gives the estimator's own ``score``.
    """
    return _PredictiveScorer(check_count(lags, "lags", 0))
