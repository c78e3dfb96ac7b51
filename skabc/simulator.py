"""The calling convention for users' simulators: one batch in, checked data sets out."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from types import MethodType
from typing import Any

import numpy as np
import pandas as pd

Parameters = dict[str, np.ndarray]
# Rows of a batch, and their data sets stacked as (rows, m) or (rows, m, k).
Stack = tuple[np.ndarray, np.ndarray]
# Transforms the data sets of a stack, which may change their lengths.
Step = Callable[[np.ndarray, np.ndarray], list[Stack]]


class _Vectorized:
    is_vectorized = True

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function = function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"vectorized({getattr(self, '__name__', self.function)})"

    def __reduce_ex__(self, protocol: Any) -> str | tuple[Any, ...]:
        # As a decorator, this object took the name under which pickle looks for the function.
        name = getattr(self, "__qualname__", "")
        if getattr(sys.modules.get(self.__module__), name, None) is self:
            if self.__module__ != "__main__" or protocol < 4:
                return name
            # Workers cannot import a script's functions, so cloudpickle must see the function.
            self.function.__qualname__ = f"{name}.function"
        return vectorized, (self.function,)


def vectorized(function: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a function as working on a whole batch at once; the function itself is not changed.

    A marked simulator gets each parameter as an array ``(batch, 1, *shape)``, and
    ``size=(batch, n)``. It returns ``(batch, n)`` or ``(batch, n, k)``. A marked distance or
    summary gets simulated data sets with the batch axis first.

    Examples
    --------
    >>> @vectorized
    ... def simulate(mu, sigma, size, rng):
    ...     return mu + sigma * rng.standard_normal(size)
    """
    if not callable(function):
        raise TypeError(f"vectorized marks a function; got {type(function).__name__}.")
    return _Vectorized(function)


def is_vectorized(function: Any) -> bool:
    """Whether a function, the function under a partial, or an object's call carries the mark."""
    if isinstance(function, functools.partial):
        return is_vectorized(function.func)
    return any(getattr(f, "is_vectorized", False) for f in (function, type(function).__call__))


def takes_covariates(function: Any) -> bool:
    """Whether a function has an argument named ``X``."""
    try:
        return "X" in inspect.signature(function).parameters
    except (TypeError, ValueError):
        return False


@dataclass(frozen=True)
class Simulator:
    """A user's simulator, and the shape ``(n,)`` or ``(n, k)`` of the data that it models.

    With ``allow_missing``, a data set fails only if none of its values is finite. ``covariates``
    go to the function as ``X``, and ``names`` are those of the data's columns.
    `skabc.simulation` passes what it returns through ``steps``.
    """

    function: Callable[..., Any]
    shape: tuple[int, ...]
    allow_missing: bool = False
    covariates: np.ndarray | None = None
    names: list[str] | None = None
    steps: tuple[Step, ...] = ()

    @property
    def given(self) -> dict[str, np.ndarray]:
        """The covariates as a keyword argument: a copy, since the function may change them."""
        return {} if self.covariates is None else {"X": self.covariates.copy()}

    @functools.cached_property
    def vectorized(self) -> bool:
        """Whether one call makes a whole batch."""
        return is_vectorized(self.function)

    def __call__(
        self, rows: np.ndarray, parameters: Parameters, rngs: Iterator[np.random.Generator]
    ) -> list[Stack]:
        """A data set for each row, stacked by length. Each call takes the next generator."""
        if self.vectorized:
            return [(rows, self._call_once(parameters, len(rows), next(rngs)))]
        # Copies, since the simulator may fill the same buffer again.
        usual, others = np.empty((len(rows), *self.shape)), {}
        function, shape, regression = self.function, self.shape, self.covariates is not None
        for index, (arguments, rng) in enumerate(zip(each_row(parameters), rngs, strict=False)):
            try:
                given = arguments | self.given if regression else arguments
                data = function(**given, size=shape[0], rng=rng)
            except Exception as error:
                self._blame(error, arguments)
                raise
            if type(data) is not np.ndarray or data.shape != shape or data.dtype.kind not in "fi":
                data = self._reshape(_as_floats(self._in_order(data)))
                if data.shape != shape:
                    others[index] = data.copy()
                    continue
            usual[index] = data
        if not others:
            return [(rows, usual)]
        return stack_by_length(rows, (others.get(i, data) for i, data in enumerate(usual)))

    def _in_order(self, output: Any) -> Any:
        """A DataFrame with the data's column names, in the data's order."""
        if isinstance(output, pd.DataFrame) and self.names:
            found = list(map(str, output.columns))
            if found != self.names and sorted(found) == sorted(set(self.names)):
                return output.iloc[:, list(map(found.index, self.names))]
        return output

    def _blame(self, error: Exception, arguments: dict[str, Any]) -> None:
        where = ", ".join(f"{name}={value}" for name, value in arguments.items())
        error.add_note(
            f"Raised by the simulator at {where}. To reject such a draw, return NaN in place of "
            "raising, or keep the prior away from it."
        )
        if self.vectorized:
            error.add_note(
                "Being vectorized, it gets each parameter as an array (batch, 1) plus the "
                f"parameter's own shape, and size=(batch, {self.shape[0]})."
            )
        if self.covariates is not None:
            error.add_note(
                f"It gets X as a NumPy array {self.covariates.shape}, with no names and no batch "
                "axis. Write np.vecdot(beta, X), not X @ beta."
            )

    def _reshape(self, data: np.ndarray) -> np.ndarray:
        """Check the output of a plain simulator, which may have any number of rows."""
        columns = self.shape[1:]
        if data.size == 0 or (data.ndim == 0 and np.isnan(data)):
            return np.empty((0, *columns))
        if data.ndim and data.shape[1:] in (columns, columns or (1,)):
            return data.reshape(-1, *columns)
        if self.shape[0] == 1 and data.shape == columns:
            return data.reshape(self.shape)
        expected = f"(m, {columns[0]})" if columns else "(m,)"
        raise ValueError(
            f"The simulator returned shape {data.shape}; expected {expected}, one row per "
            f"observation, like the data's {self.shape}. Use its size argument."
        )

    def _call_once(
        self, parameters: Parameters, batch: int, rng: np.random.Generator
    ) -> np.ndarray:
        try:
            output = self._call_batch(parameters, slice(0, batch), rng)
        except Exception as error:
            self._blame(error, self._find_culprit(parameters, rng))
            raise
        data, expected = _as_floats(output), (batch, *self.shape)
        if data.shape not in (expected, (*expected, 1)):
            raise ValueError(
                f"The vectorized simulator returned shape {data.shape}; expected {expected}, "
                f"for size={expected[:2]} and parameters of shape ({batch}, 1). "
                "Only a plain simulator may return samples of another length."
            )
        return data.reshape(expected)

    def _call_batch(self, parameters: Parameters, rows: slice, rng: np.random.Generator) -> Any:
        arguments = {name: values[rows, None].copy() for name, values in parameters.items()}
        size = rows.stop - rows.start, self.shape[0]
        return self.function(**arguments, **self.given, size=size, rng=rng)

    def _find_culprit(self, parameters: Parameters, rng: np.random.Generator) -> dict[str, Any]:
        """The first row of a failed batch that also raises alone, or else the batch's ranges."""
        for row, arguments in enumerate(each_row(parameters)):
            try:
                self._call_batch(parameters, slice(row, row + 1), rng)
            except Exception:
                return arguments
        return {name: f"{v.min():g} to {v.max():g}" for name, v in parameters.items()}


def stack_by_length(rows: Iterable[int], datasets: Iterable[np.ndarray]) -> list[Stack]:
    """Stack the data sets that have the same length."""
    groups: dict[int, tuple[list[int], list[np.ndarray]]] = {}
    for row, data in zip(rows, datasets, strict=True):
        group = groups.setdefault(len(data), ([], []))
        group[0].append(row)
        group[1].append(data)
    return [(np.array(found), np.array(stacked)) for found, stacked in groups.values()]


def each_row(parameters: Parameters) -> Iterator[dict[str, Any]]:
    """Each row as Python numbers, with arrays for vector parameters."""
    columns = [v.tolist() if v.ndim == 1 else map(np.array, v) for v in parameters.values()]
    return (dict(zip(parameters, row, strict=True)) for row in zip(*columns, strict=True))


def _as_floats(output: Any) -> np.ndarray:
    try:
        data = np.asarray(output)
        if output is None or data.dtype.kind not in "fiubO":
            raise TypeError("None" if output is None else f"an array of {data.dtype}")
        if isinstance(output, np.ma.MaskedArray):
            return np.ma.filled(output.astype(float), np.nan)
        return data.astype(float, copy=False)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"The simulator must return an array of real numbers; got {type(output).__name__} "
            f"({error})."
        ) from None
