"""Checks on what users pass in: data, counts and functions."""

import inspect
from collections.abc import Callable, Collection
from numbers import Integral, Real
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone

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


def check_count(value: Any, name: str, minimum: int = 1) -> int:
    """Return a whole number as an int. Floats such as ``1e6`` count as whole."""
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if isinstance(value, bool) or not whole or value < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}; got {value!r}.")
    return int(value)


def check_counts(values: Any, name: str, minimum: int) -> list[int]:
    """Return a sequence of whole numbers as a list. One number means ``minimum`` up to that."""
    if np.ndim(values) == 0:
        return list(range(minimum, check_count(values, name, minimum) + 1))
    if not len(values):
        raise ValueError(f"{name} is empty. Give at least one.")
    return [check_count(value, f"Each of {name}", minimum) for value in values]


def check_number(value: Any, name: str, minimum: float) -> float:
    """Return a number that is at least ``minimum`` as a float."""
    if isinstance(value, bool) or not isinstance(value, Real) or not float(value) >= minimum:
        raise ValueError(f"{name} must be a number of at least {minimum:g}; got {value!r}.")
    return float(value)


def check_level(value: Any, name: str = "level") -> float:
    """Return a probability that lies strictly between 0 and 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must be a fraction between 0 and 1; got {value!r}.")
    return float(value)


def check_option(value: Any, name: str, options: Collection[Any]) -> None:
    """Raise unless ``value`` is one of ``options``."""
    if value not in list(options):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}; got {value!r}.")


def check_rng(random_state: Any) -> np.random.Generator:
    """Turn a ``random_state`` argument into a generator."""
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise ValueError(
            "random_state must be None, a non-negative integer or a NumPy generator; "
            f"got {random_state!r}."
        ) from None


def seeded(estimator: Any, rng: np.random.Generator) -> Any:
    """A copy of a user's estimator, in which each ``random_state`` left open comes from ``rng``."""
    copy = clone(estimator, safe=False)
    for name, value in getattr(copy, "get_params", dict)().items():
        if name.split("__")[-1] == "random_state" and value is None:
            copy.set_params(**{name: int(rng.integers(2**31))})
    return copy


def check_signature(function: Callable[..., Any], role: str, keywords: Collection[str]) -> None:
    """Raise unless ``function`` can be called with exactly these keyword arguments."""
    if isinstance(function, type):
        raise TypeError(f"The {role} is a class. Pass an instance: {function.__name__}().")
    if not callable(function):
        raise TypeError(f"The {role} must be callable; got {type(function).__name__}.")
    signature = inspect.signature(function)
    try:
        signature.bind_partial(**dict.fromkeys(keywords))
        signature.bind(**dict.fromkeys(keywords))
    except TypeError as error:
        call = ", ".join(f"{keyword}=..." for keyword in keywords)
        raise TypeError(
            f"The {role} will be called as f({call}), but its arguments are "
            f"({', '.join(signature.parameters)}): {error}. "
            "Make its arguments match that call, with the parameters named as in the prior."
        ) from None
