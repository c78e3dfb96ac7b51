"""Transformers for ``transformer=``: steps that observed and simulated data both pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from skabc.utils.data import as_table, check_data
from skabc.utils.validation import check_counts

__all__ = ["LagEmbedding"]


@dataclass(repr=False, eq=False)
class LagEmbedding(TransformerMixin, BaseEstimator):
    """Turn a series into rows (y[t], y[t - 1], ..., y[t - lags]).

    A distance between samples ignores the order of their rows; this puts the dependence inside
    each row. The first rows, which lack some lags, are dropped.

    Parameters
    ----------
    lags : int or sequence of int, default=1
        A number means 1 up to that. Lag 0 always comes first.

    Attributes
    ----------
    lags_ : list of int
        The lag of each block of columns.

    Examples
    --------
    >>> LagEmbedding(2).fit_transform([1, 2, 3, 4])
    array([[3., 2., 1.],
           [4., 3., 2.]])
    """

    lags: int | Sequence[int] = 1

    def fit(self, X: Any, y: Any = None) -> Self:
        """Record the lags, and the number and names of the columns."""
        self.lags_ = sorted({0, *check_counts(self.lags, "lags", 0)})
        self._check(X, reset=True)
        return self

    def transform(self, X: Any) -> Any:
        """The lagged rows: an array, or for pandas input a DataFrame with the rest of its index."""
        check_is_fitted(self)
        rows = self.transform_batch(self._check(X, reset=False)[None])[0]
        if isinstance(X, pd.DataFrame | pd.Series):
            return pd.DataFrame(rows, X.index[self.lags_[-1] :], self.get_feature_names_out())
        return rows

    def transform_batch(self, datasets: np.ndarray) -> np.ndarray:
        """Lag each series of ``(batch, m, k)`` by itself. One that is too short becomes empty."""
        last = self.lags_[-1]
        n_rows = max(datasets.shape[1] - last, 0)
        # Column by column in memory, as the distances read them.
        columns = np.moveaxis(datasets, 2, 0)
        lagged = [columns[..., last - lag :][..., :n_rows] for lag in self.lags_]
        return np.moveaxis(np.concatenate(lagged), 0, 2)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Names such as "x0" and "x0_lag1"."""
        check_is_fitted(self)
        if input_features is None:
            default = [f"x{j}" for j in range(self.n_features_in_)]
            input_features = getattr(self, "feature_names_in_", default)
        suffixes = [f"_lag{lag}" if lag else "" for lag in self.lags_]
        return np.array([f"{name}{end}" for end in suffixes for name in input_features], object)

    def _check(self, X: Any, reset: bool) -> np.ndarray:
        series = check_data(X, allow_missing=True)
        validate_data(self, as_table(X, series), skip_check_array=True, reset=reset)
        if len(series) <= self.lags_[-1]:
            raise ValueError(
                f"Lag {self.lags_[-1]} needs more than the {len(series)} observations. "
                "Use fewer lags."
            )
        return series.reshape(len(series), -1)
