"""A fitted scikit-learn transformer, as steps that work on stacks of data sets."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import decomposition, preprocessing
from sklearn.pipeline import Pipeline

from skabc.problem.stacks import Stack, Step, stack_by_length
from skabc.utils.validation import seeded

# These treat each row by itself, so a whole stack can pass in one call. A subclass may not.
_ROW_BY_ROW = (
    decomposition.PCA,
    preprocessing.Binarizer,
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.Normalizer,
    preprocessing.PolynomialFeatures,
    preprocessing.PowerTransformer,
    preprocessing.QuantileTransformer,
    preprocessing.RobustScaler,
    preprocessing.SplineTransformer,
    preprocessing.StandardScaler,
)


@np.errstate(all="ignore")
def fit_transformer(
    transformer: Any, observed: np.ndarray, rng: np.random.Generator, names: list[str] | None = None
) -> tuple[Any, list[Step]]:
    """A copy of the transformer, fitted to the observed data as ``(n, k)``, and its steps."""
    if isinstance(transformer, type):
        raise TypeError(f"The transformer is a class. Pass an instance: {transformer.__name__}().")
    if not (hasattr(transformer, "fit") and hasattr(transformer, "transform")):
        raise TypeError(
            f"transformer must have fit and transform methods; got {transformer!r}. Wrap a "
            "function in sklearn.preprocessing.FunctionTransformer, and a list in a Pipeline."
        )
    fitted, table = seeded(transformer, rng), observed.reshape(len(observed), -1)
    try:
        fitted.fit(table.copy())
    except Exception as error:
        error.add_note("Raised by the transformer on the observed data, a NumPy array (n, k).")
        if names is None:
            raise
        fitted.fit(pd.DataFrame(table, columns=names, copy=True))  # It may select them by name.
    return fitted, _steps(fitted)


def _steps(fitted: Any) -> list[Step]:
    if type(fitted) is Pipeline:
        parts = [part for _, part in fitted.steps if part not in (None, "passthrough")]
        return [step for part in parts for step in _steps(part)]
    return [_Transform(fitted)]


@dataclass(frozen=True)
class _Transform:
    transformer: Any

    def __call__(self, rows: np.ndarray, datasets: np.ndarray) -> list[Stack]:
        # A copy, since a transformer may work in place.
        tables = datasets.reshape(*datasets.shape[:2], -1).copy()
        if hasattr(self.transformer, "transform_batch"):
            stacks = [(rows, self.transformer.transform_batch(tables))]
        elif self._is_row_by_row():
            output = self._transform(tables.reshape(-1, tables.shape[2]))
            stacks = [(rows, output.reshape(*tables.shape[:2], -1))]
        else:
            stacks = stack_by_length(rows, map(self._transform, tables))
        return [(found, data[..., 0] if data.shape[2] == 1 else data) for found, data in stacks]

    def _is_row_by_row(self) -> bool:
        if type(self.transformer) is preprocessing.FunctionTransformer:
            function = self.transformer.func
            return isinstance(function, np.ufunc) and function.signature is None
        return type(self.transformer) in _ROW_BY_ROW

    def _transform(self, table: np.ndarray) -> np.ndarray:
        if hasattr(self.transformer, "feature_names_in_"):
            table = pd.DataFrame(table, columns=self.transformer.feature_names_in_)
        try:
            output = self.transformer.transform(table)
        except Exception as error:
            error.add_note(
                "Raised by the transformer, which must accept every simulated data set. Keep the "
                "prior away from those that it cannot, or make it return NaN, which rejects them."
            )
            raise
        output = np.array(output.toarray() if sparse.issparse(output) else output, float)
        if output.ndim not in (1, 2):
            raise ValueError(f"The transformer returned shape {output.shape}; expected (m, k).")
        return output[:, None] if output.ndim == 1 else output
