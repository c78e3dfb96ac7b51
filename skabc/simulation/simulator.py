"""The calling convention for users' simulators: one batch in, checked data sets out."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from skabc.problem import Problem
from skabc.problem.naming import by_name, row_labels
from skabc.problem.stacks import Stack, stack_by_length
from skabc.simulation.timeout import call_within
from skabc.utils.data import as_floats, column_names
from skabc.utils.functions import is_vectorized, takes
from skabc.utils.validation import check_signature

Parameters = dict[str, np.ndarray]

NO_SIMULATOR = (
    "This needs new simulations, and a table has only those that it holds. Use the simulator "
    "itself; a table serves to fit NeuralLikelihood, and ABC except with sampler='mcmc'."
)
# Calls that may all fail before the shape of a data set counts as unknown.
_MAX_FAILURES = 100


class Simulator:
    """A problem's simulator, as a function of batches. It holds none of the observed values."""

    def __init__(self, problem: Problem) -> None:
        if problem.simulator is None:
            raise TypeError(
                "This simulates data, but ExactBayes was given only a log-likelihood. Give it a "
                "model: an object that simulates when called, with a log_likelihood method."
            )
        if hasattr(problem.simulator, "log_density") and not callable(problem.simulator):
            raise TypeError(NO_SIMULATOR)
        self.function, self.vectorized = problem.simulator, is_vectorized(problem.simulator)
        self.shape, self.names = problem.observed.shape, problem.names
        self.steps, self.allow_missing = problem.steps, problem.allow_missing
        self._layout, self._labels = problem.layout, row_labels(problem.index)
        self._size = getattr(problem.layout, "size", self.shape[0])
        self._rejects, self.timeout = problem.on_error == "reject", problem.timeout
        self._given = {} if problem.covariates is None else {"X": problem.covariates}
        if problem.groups is not None and takes(self.function, "groups"):
            self._given["groups"] = problem.groups
        keywords = [*problem.prior.distributions, *self._given, "size", "rng"]
        check_signature(self.function, "simulator", keywords)

    @property
    def given(self) -> dict[str, np.ndarray]:
        """Covariates and groups as keywords: copies, since the function may change them."""
        return {name: values.copy() for name, values in self._given.items()}

    def __call__(
        self, rows: np.ndarray, parameters: Parameters, rngs: Iterator[np.random.Generator]
    ) -> list[Stack]:
        """A data set for each row, stacked by length. Each call takes the next generator."""
        if self.vectorized:
            return [(rows, self._call_once(parameters, len(rows), next(rngs)))]
        # Copies, since the simulator may fill the same buffer again.
        usual, others = np.empty((len(rows), *self.shape)), {}
        function, shape, regression = self.function, self.shape, bool(self._given)
        if self.timeout:
            function = functools.partial(call_within, self.timeout, function)
        for index, (arguments, rng) in enumerate(zip(each_row(parameters), rngs, strict=False)):
            try:
                given = arguments | self.given if regression else arguments
                data = function(**given, size=self._size, rng=rng)
            except Exception as error:
                if not self._rejects:
                    self._blame(error, arguments)
                    raise
                data = np.nan
            if type(data) is not np.ndarray or data.shape != shape or data.dtype.kind not in "fi":
                data = self.reshape(self._as_array(data))
                if data.shape != shape:
                    others[index] = data.copy()
                    continue
            usual[index] = data
        if not others:
            return [(rows, usual)]
        return stack_by_length(rows, (others.get(i, data) for i, data in enumerate(usual)))

    def with_own_columns(
        self, problem: Problem, points: np.ndarray, rng: np.random.Generator
    ) -> Problem:
        """The problem with data of the columns that the simulator returns, found by calling it."""
        for point in points[:_MAX_FAILURES, None]:
            parameters = problem.prior.parameters(point)
            arguments = next(each_row(parameters))
            try:
                if self.vectorized:
                    output = _first(self._call_batch(parameters, slice(0, 1), rng))
                else:
                    given = arguments | self.given | {"size": self._size, "rng": rng}
                    output = call_within(self.timeout, self.function, **given)
            except Exception as error:
                if self._rejects:
                    continue
                self._blame(error, arguments)
                raise
            if isinstance(output, Mapping) or (
                isinstance(output, pd.Series) and row_labels(output.index)
            ):
                output = pd.DataFrame({key: np.ravel(value) for key, value in output.items()})
            if np.isfinite(data := as_floats(output)).any():
                one_row = self.shape[0] == 1 and data.ndim == 1 and np.ndim(output) == 1
                columns = data.shape if one_row else data.shape[1:]
                observed = np.zeros((self.shape[0], *(columns if columns != (1,) else ())))
                return replace(problem, observed=observed, names=column_names(output))
        return problem

    def _as_array(self, output: Any, batch: int | None = None) -> np.ndarray:
        """The output as floats, in the order of the data."""
        if self._layout and hasattr(output, "__len__") and len(output):  # Else it failed.
            return self._layout.pack(output, batch)
        return as_floats(by_name(output, self.names, self._labels))

    def _blame(self, error: Exception, arguments: dict[str, Any]) -> None:
        where = ", ".join(f"{name}={value}" for name, value in arguments.items())
        error.add_note(
            f"Raised by the simulator at {where}. To reject such a draw, return NaN or pass "
            "on_error='reject'; or keep the prior away from it."
        )
        if self.vectorized:
            error.add_note(
                "Being vectorized, it gets each parameter as an array (batch, 1) plus the "
                f"parameter's own shape, and size=(batch, {self._size})."
            )
        if "X" in self._given:
            error.add_note(
                f"It gets X as a NumPy array {self._given['X'].shape}, with no names and no batch "
                "axis. Write np.vecdot(beta, X), not X @ beta."
            )

    def reshape(self, data: np.ndarray, source: str = "The simulator returned") -> np.ndarray:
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
            f"{source} shape {data.shape}; expected {expected}, one row per "
            f"observation, like the data's {self.shape}. Use its size argument."
        )

    def _call_once(
        self, parameters: Parameters, batch: int, rng: np.random.Generator
    ) -> np.ndarray:
        try:
            output = self._call_batch(parameters, slice(0, batch), rng)
        except Exception as error:
            if not self._rejects:
                self._blame(error, self._find_culprit(parameters, rng))
                raise
            # Alone, each row shows whether it was at fault.
            data = np.full((batch, *self.shape), np.nan)
            for row, own in enumerate(rng.spawn(batch) if batch > 1 else ()):
                data[row] = self._call_once({k: v[[row]] for k, v in parameters.items()}, 1, own)[0]
            return data
        data, expected = self._as_array(output, batch), (batch, *self.shape)
        if data.shape not in (expected, (*expected, 1)):
            raise ValueError(
                f"The vectorized simulator returned shape {data.shape}; expected {expected}, "
                f"for size={expected[:2]} and parameters of shape ({batch}, 1). "
                "Only a plain simulator may return samples of another length."
            )
        return data.reshape(expected)

    def _call_batch(self, parameters: Parameters, rows: slice, rng: np.random.Generator) -> Any:
        arguments = {name: values[rows, None].copy() for name, values in parameters.items()}
        size = rows.stop - rows.start, self._size
        return call_within(
            self.timeout, self.function, **arguments, **self.given, size=size, rng=rng
        )

    def _find_culprit(self, parameters: Parameters, rng: np.random.Generator) -> dict[str, Any]:
        """The first row of a failed batch that also raises alone, or else the batch's ranges."""
        for row, arguments in enumerate(each_row(parameters)):
            try:
                self._call_batch(parameters, slice(row, row + 1), rng)
            except Exception:
                return arguments
        return {name: f"{v.min():g} to {v.max():g}" for name, v in parameters.items()}


def _first(batch: Any) -> Any:
    if isinstance(batch, Mapping):
        return {key: values[0] for key, values in batch.items()}
    return as_floats(batch)[0]


def each_row(parameters: Parameters) -> Iterator[dict[str, Any]]:
    """Each row as Python numbers, with arrays for vector parameters."""
    columns = [v.tolist() if v.ndim == 1 else map(np.array, v) for v in parameters.values()]
    return (dict(zip(parameters, row, strict=True)) for row in zip(*columns, strict=True))
