"""Scores for series, which see their dependence."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from skabc.methods.scoring import predictive_score
from skabc.preprocessing import LagEmbedding
from skabc.utils.data import check_data
from skabc.utils.validation import check_count


def _last_step(estimator: Any, X: Any) -> tuple[Any, Any]:
    while isinstance(estimator, Pipeline):
        X = estimator[:-1].transform(X) if len(estimator) > 1 else X
        estimator = estimator[-1]
    return estimator, X


def log_score(estimator: Any, X: Any, y: Any = None) -> float:
    """The mean log density of held-out rows, each given all before it: higher is better.

    Pass it as ``scoring=`` for a `skabc.NeuralLikelihood`. The rows of a series must directly
    follow the fitted ones, as they do with ``cv=TimeSeriesSplit()``. It is in the data's own
    units, so it compares models. For a panel, call ``score_samples`` with the rows' groups.
    """
    estimator, X = _last_step(estimator, X)
    if not hasattr(estimator, "score_samples"):
        raise TypeError(
            f"A log score needs a learned density, which {type(estimator).__name__} lacks. Use "
            "NeuralLikelihood, or predictive_scorer."
        )
    return float(estimator.score_samples(X, y).mean())


@dataclass(frozen=True)
class _PredictiveScorer:
    lags: int

    def __call__(self, estimator: Any, X: Any, y: Any = None) -> float:
        estimator, X = _last_step(estimator, X)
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
        if self.lags == 0:
            return predictive_score(estimator.sample, len(observed), held_out)
        embedding = LagEmbedding(self.lags).fit(held_out)

        def neighbours(series: np.ndarray) -> np.ndarray:
            return embedding.transform_batch(np.atleast_3d(series[None]))[0]

        return predictive_score(estimator.sample, len(observed), held_out, neighbours)

    def __repr__(self) -> str:
        return f"predictive_scorer(lags={self.lags})"


def predictive_scorer(lags: int = 1) -> _PredictiveScorer:
    """Minus the energy score of the posterior predictive on runs of ``lags + 1`` neighbours.

    Pass it as ``scoring=`` with ``cv=TimeSeriesSplit()``. It judges the joint law of neighbours
    in a stationary series, not a forecast from the last values. Scores with different ``lags``
    cannot be compared; ``lags=0`` gives the estimator's own ``score``.
    """
    return _PredictiveScorer(check_count(lags, "lags", 0))
