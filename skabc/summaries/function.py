"""A user's own function as a summary, and the data as their own summary."""

import copy
import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
import pandas as pd

from skabc.summaries.base import Summary, check_n_summaries, function_name
from skabc.utils.derived import entry_names
from skabc.utils.functions import is_vectorized, takes


class Identity(Summary):
    """The data themselves, row after row."""

    def fit(self, observed: np.ndarray, pilot: Any = None) -> Self:
        check_n_summaries(observed.size)
        self.n_rows_ = len(observed)
        self.names_ = entry_names("y", observed.shape)
        return self

    def compute(self, datasets: np.ndarray) -> np.ndarray:
        if datasets.shape[1] != self.n_rows_:
            raise ValueError(
                f"A simulated data set has {datasets.shape[1]} rows and the data have "
                f"{self.n_rows_}, so they cannot be compared value by value. Pass a summary."
            )
        # A copy, since the simulator may fill the same buffer again.
        return datasets.reshape(len(datasets), -1).copy()


@dataclass(repr=False, eq=False)
class FunctionSummary(Summary):
    """The summary ``function(data)``: a number, an array, or a dict or Series that names them.

    If the function is marked `skabc.vectorized` it gets a batch of data sets, and returns
    ``(batch,)``, ``(batch, f)``, or a dict of such arrays. In a regression, its argument ``X``, if
    it has one, gets the covariates, and an argument ``groups`` gets those of the fit.
    """

    function: Callable[..., Any]

    @property
    def allows_missing(self) -> bool:
        return True

    def fit(self, observed: np.ndarray, pilot: Any = None) -> Self:
        self.function_ = bind_covariates(self.function, pilot)
        self.layout_ = getattr(pilot, "layout", None)
        batched = is_vectorized(self.function)
        output = self._call(observed[None].copy() if batched else observed.copy(), "the observed")
        name = function_name(self.function, "summary")
        named = isinstance(output, Mapping | pd.DataFrame) or (
            isinstance(output, pd.Series) and not batched
        )
        self.names_ = []
        for key, value in output.items() if named else [(name, output)]:
            size = _as_rows(value, 1, batched).shape[1]
            self.names_ += [f"{key}[{j}]" for j in range(size)] if size != 1 else [str(key)]
        return self

    def compute(self, datasets: np.ndarray) -> np.ndarray:
        # A copy, since the function may sort or shift its argument in place.
        datasets = datasets.copy()
        if is_vectorized(self.function):
            return self._checked(_as_rows(self._call(datasets), len(datasets), True))
        values = np.empty((len(datasets), len(self.names_)))
        for row, data in enumerate(datasets):
            values[row] = self._checked(_as_rows(self._call(data), 1, False))
        return values

    def given(self, covariates: np.ndarray | None, groups: np.ndarray | None) -> Self:
        return rebound(self, "function_", self.function, covariates, groups)

    def _call(self, data: np.ndarray, which: str = "simulated") -> Any:
        given = self.layout_.unpack(data, is_vectorized(self.function)) if self.layout_ else data
        try:
            return self.function_(given)
        except Exception as error:
            form = (
                f"NumPy array of shape {given.shape}"
                if isinstance(given, np.ndarray)
                else type(given).__name__
            )
            error.add_note(
                f"Raised by the summary on {which} data, a {form}. "
                "To reject a simulation, return NaN in place of raising."
            )
            raise

    def _checked(self, values: np.ndarray) -> np.ndarray:
        if values.shape[1] == len(self.names_):
            return values
        if values.shape[1] == 1 and np.isnan(values).all():
            return np.full((len(values), len(self.names_)), np.nan)
        raise ValueError(
            f"The summary gave {len(self.names_)} numbers for the observed data and "
            f"{values.shape[1]} for a simulated data set. It must always give as many."
        )


class Means(FunctionSummary):
    """The means over the rows of ``function(data)``, which gives each row's terms.

    Unlike a function that returns the means itself, it allows `skabc.MDEstimator` Newey and West's
    covariance, and a formula for a clustered one.

    Parameters
    ----------
    function : callable
        Returns an array ``(n,)`` or ``(n, f)``, or a dict or DataFrame of such terms. It may take
        ``X`` and ``groups``. If it is marked `skabc.vectorized`, all have a batch axis first.

    Examples
    --------
    >>> Means(lambda y: {"level": y, "positive": y > 0})([-1, 0, 2, 7]).to_dict()
    {'level': 2.0, 'positive': 0.5}
    """

    def _call(self, data: np.ndarray, which: str = "simulated") -> Any:
        output, axis = super()._call(data, which), int(is_vectorized(self.function))
        named = isinstance(output, Mapping | pd.DataFrame)
        parts = {k: np.asarray(v) for k, v in (output.items() if named else [("", output)])}
        if any(part.ndim <= axis for part in parts.values()):
            raise ValueError("The function for Means must return a term for each row, not a mean.")
        means = {key: part.mean(axis=axis) for key, part in parts.items()}
        return means if named else means[""]

    def terms(self, data: np.ndarray) -> np.ndarray:
        batched = is_vectorized(self.function)
        output = super()._call(data[None].copy() if batched else data.copy())
        named = isinstance(output, Mapping | pd.DataFrame)
        columns = []
        for part in [output[key] for key in output] if named else [output]:
            rows = np.asarray(part, float)[0] if batched else np.asarray(part, float)
            if len(rows) > len(data):
                raise ValueError(f"Means got {len(rows)} terms for {len(data)} rows of data.")
            # Terms with lags lack the first rows, which are given the mean.
            mean, rows = rows.mean(axis=0).ravel(), rows.reshape(len(rows), -1)
            columns.append(np.tile(mean, (len(data), 1)))
            columns[-1][-len(rows) :] += (rows - mean) * len(data) / len(rows)
        return np.hstack(columns)


def rebound(summary: Any, name: str, function: Any, covariates: Any, groups: Any) -> Any:
    """A copy of a fitted summary, whose function ``name`` has other covariates and groups."""
    other, given = copy.copy(summary), SimpleNamespace(covariates=covariates, groups=groups)
    if groups is None:  # Rows that are resampled singly or in blocks keep the places' labels.
        given.groups = getattr(getattr(summary, name), "keywords", {}).get("groups")
    setattr(other, name, bind_covariates(function, given))
    return other


def bind_covariates(function: Callable[..., Any], pilot: Any) -> Callable[..., Any]:
    """A function of one data set: any arguments ``X`` and ``groups`` are filled in."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # Some built-in functions do not tell theirs.
        return function
    covariates = getattr(pilot, "covariates", None)
    if covariates is not None and takes(function, "X") and len(signature.parameters) > 1:
        if next(iter(signature.parameters)) == "X":
            function = functools.partial(function, covariates)
        else:
            function = functools.partial(function, X=covariates)
    if (groups := getattr(pilot, "groups", None)) is not None and takes(function, "groups"):
        function = functools.partial(function, groups=groups)
    try:
        inspect.signature(function).bind(None)
    except TypeError as error:
        raise TypeError(
            f"The summary will be called as f(data), but its arguments are "
            f"({', '.join(signature.parameters)}): {error}. Make it take one data set, and "
            "the covariates X only in a regression, fit(X, y)."
        ) from None
    return function


def _as_rows(output: Any, batch: int, batched: bool) -> np.ndarray:
    """What a function returned for ``batch`` data sets, as ``(batch, f)``."""
    if isinstance(output, Mapping):
        return np.hstack([_as_rows(value, batch, batched) for value in output.values()])
    try:
        if output is None or np.iscomplexobj(output):
            raise TypeError("not real")
        values = np.array(output, float)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"The summary must return real numbers; got {type(output).__name__} ({error}). "
            "Join parts of different lengths with numpy.hstack."
        ) from None
    if batched and values.shape[:1] != (batch,):
        raise ValueError(
            f"The vectorized summary returned shape {values.shape} for {batch} data set(s); "
            f"expected ({batch},) or ({batch}, f). Reduce over axis=1, and join statistics with "
            "numpy.column_stack."
        )
    return values.reshape(batch, -1)
