"""Users' data, from any library, as checked arrays of floats."""

from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

# A fit holds some ten arrays of the data's size, at 8 bytes a number.
_MAX_NUMBERS = 100_000_000
# Columns are checked and scaled one by one; more are most likely rows that lie on their side.
_MAX_COLUMNS = 20_000


def check_data(data: Any, *, allow_missing: bool = False) -> np.ndarray:
    """Return a read-only float copy of a sample: ``(n,)`` for one column, else ``(n, k)``."""
    frame = _as_frame(as_pandas(data))
    if frame.shape[1] == 0:
        raise ValueError(
            f"The data have 0 feature(s) (shape={frame.shape}) while a minimum of 1 is required."
        )
    if frame.shape[0] == 0:
        raise ValueError("The data are empty. Pass at least one observation.")
    columns = []
    for name, column in frame.items():
        label = "the data" if frame.shape[1] == 1 and name == 0 else f"column {name!r}"
        values = _column_as_floats(column, label)
        n_missing = 0 if allow_missing else np.isnan(values).sum()
        if n_missing:
            remedy = "No row is complete, so the simulator must make such gaps."
            if n_whole := len(frame.dropna()):
                remedy = f"If they fall at random, you may use .dropna(), which leaves {n_whole:,}."
            raise ValueError(
                f"Found {n_missing} missing (NaN) of {len(values)} values in {label}. If the "
                "simulator makes such gaps too, keep them, and use NeuralLikelihood, or SummaryABC "
                f"with functions that skip NaN, such as numpy.nanmean. {remedy}"
            )
        if n_infinite := np.isinf(values).sum():
            raise ValueError(
                f"Found {n_infinite} infinite of {len(values)} values in {label}. "
                "Drop or correct those rows."
            )
        columns.append(values)
    observed = columns[0] if len(columns) == 1 else np.column_stack(columns)
    observed.flags.writeable = False
    return observed


def as_pandas(data: Any) -> Any:
    """A frame or series of any library as one of pandas; anything else as it is."""
    if isinstance(data, np.ndarray | list | pd.DataFrame | pd.Series):
        return data
    other = nw.from_native(data, pass_through=True, eager_only=True, allow_series=True)
    if isinstance(other, nw.Series):
        return pd.Series(other.to_numpy(), name=other.name or None)
    if isinstance(other, nw.DataFrame):
        return pd.DataFrame({column.name: column.to_numpy() for column in other.iter_columns()})
    return data


def as_floats(output: Any) -> np.ndarray:
    """What a simulator returned, as an array of floats. A masked value is NaN."""
    try:
        data = np.asarray(output)
        if output is None or data.dtype.kind not in "fiubO":
            raise TypeError("None" if output is None else f"an array of {data.dtype}")
        if isinstance(output, np.ma.MaskedArray):
            return np.ma.filled(output.astype(float), np.nan)
        return data.astype(float, copy=False)
    except (TypeError, ValueError) as error:
        raise TypeError(
            "The simulator must return an array of real numbers, or the parts that the data have; "
            f"got {type(output).__name__} ({error})."
        ) from None


def as_table(data: Any, checked: np.ndarray) -> Any:
    """The data in the form from which scikit-learn reads the number and names of columns."""
    data = as_pandas(data)
    return data if isinstance(data, pd.DataFrame) else checked.reshape(len(checked), -1)


def column_names(data: Any) -> list[str] | None:
    """The names of a DataFrame's columns or of a Series, for plots."""
    data = as_pandas(data)
    if isinstance(data, pd.Series) and data.name is not None:
        return [str(data.name)]
    named = isinstance(data, pd.DataFrame) and not isinstance(data.columns, pd.RangeIndex)
    return [str(name) for name in data.columns] if named else None


def _as_frame(data: Any) -> pd.DataFrame:
    if sparse.issparse(data):
        raise TypeError("Sparse data are not supported. Convert them with .toarray().")
    if isinstance(data, pd.DataFrame | pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        _check_size(*data.shape)
        return pd.DataFrame(data)
    array = data if np.ma.isMaskedArray(data) else np.asarray(data)
    if array.ndim not in (1, 2):
        raise ValueError(
            "The data must be a list, array, Series or DataFrame with one row per observation; "
            f"got {type(data).__name__} with {array.ndim} dimensions."
        )
    _check_size(*array.shape)
    return pd.DataFrame(array)


def _check_size(n_rows: int, n_columns: int = 1) -> None:
    if n_columns > _MAX_COLUMNS:
        raise ValueError(
            f"The data have {n_columns:,} columns; the limit is {_MAX_COLUMNS:,}. If each column "
            "is an observation, transpose them. If not, fit a few summaries of each row, and make "
            "the simulator return those."
        )
    if n_rows * n_columns > _MAX_NUMBERS:
        raise ValueError(
            f"The data hold {n_rows * n_columns:,} numbers; the limit is {_MAX_NUMBERS:,}, since "
            "every simulation is as large. Fit a random sample of the rows, or fit summaries and "
            "make the simulator return those."
        )


def _column_as_floats(column: pd.Series, label: str) -> np.ndarray:
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object).infer_objects()
    if column.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: split {label} into two real columns.")
    kind = pd.api.types.infer_dtype(column, skipna=True)
    if kind.startswith(("date", "time", "period")):
        raise ValueError(
            f"Found {column.count()} dates or times in {label}. "
            "Drop them, move them to the index, or convert them to numbers."
        )
    if column.dtype.kind == "O":
        text = [value for value in column if isinstance(value, str | bytes)]
        if text:
            raise ValueError(
                f"Found {len(text)} text values, such as {text[0]!r}, in {label}. "
                "Drop them, or convert them with pandas.to_numeric or, if they are categories, "
                "pandas.get_dummies, a formula or OneHotEncoder(sparse_output=False)."
            )
    if str(column.dtype).lower() == "float32":
        # By way of the shortest decimal, so that a stored 0.1 still ties with a simulated 0.1.
        return column.to_numpy(np.float32, na_value=np.nan).astype(bytes).astype(float)
    return column.to_numpy(float, na_value=np.nan, copy=True)
