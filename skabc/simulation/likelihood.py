"""The calling convention for users' log-likelihoods: points in, checked values out."""

import functools
import inspect
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from skabc.problem import Problem
from skabc.simulation import Workers
from skabc.simulation.simulator import Parameters, each_row
from skabc.simulation.timeout import call_within
from skabc.utils.functions import is_vectorized

# Numbers in a batch: a likelihood has more temporary arrays to fit in the cache than a simulator.
_BATCH_NUMBERS = 8192


class LogLikelihood:
    """``model.log_likelihood`` or ``model`` itself, as a map from points ``(n, d)`` to ``(n, 1)``.

    ``failed`` holds the points that were rejected for NaN, plus infinity or an exception.
    """

    def __init__(
        self,
        model: Any,
        problem: Problem,
        n_jobs: int | None,
        report: Callable[[int], Any],
    ) -> None:
        function, prior = getattr(model, "log_likelihood", model), problem.prior
        given = {} if problem.covariates is None else {"X": problem.covariates}
        if problem.groups is not None:
            given["groups"] = problem.groups.copy()
            given["groups"].flags.writeable = False
        _check_arguments(function, [*prior.distributions, *given])
        # A model's mark covers its own methods, but not a function attached to it.
        batched = is_vectorized(function) or is_vectorized(getattr(function, "__self__", None))
        function = functools.partial(function, **given)
        if problem.timeout:
            function = functools.partial(call_within, problem.timeout, function)
        once = functools.partial(_call, function, problem.as_given(problem.compared))
        if problem.on_error == "reject":
            once = functools.partial(_or_nan, once)
        step = max(_BATCH_NUMBERS // problem.compared.size, 1)
        work = (
            functools.partial(_call_batches, once, step)
            if batched
            else functools.partial(_call_rows, once)
        )
        self._work = functools.partial(_timed, work)
        self._prior, self._workers, self._report = prior, Workers(n_jobs), report
        self.failed, self._seconds_each, self._seconds = [np.empty((0, prior.dim))], 0.0, 0.0

    def __call__(self, points: np.ndarray) -> np.ndarray:
        if self._workers.worthwhile(len(points) * self._seconds_each, self._seconds):
            shares = np.array_split(points, min(self._workers.count, len(points)))
            results = self._workers.map(self._work, enumerate(map(self._prior.parameters, shares)))
        else:
            results = map(self._work, [(0, self._prior.parameters(points))])
        _, parts, seconds = zip(*sorted(results), strict=True)
        values = np.concatenate(parts)
        self._seconds, self._seconds_each = self._seconds + sum(seconds), sum(seconds) / len(points)
        self.failed.append(points[~(values < np.inf)])
        self._report(len(points))
        return values[:, None]


def _timed(
    work: Callable[[Parameters], np.ndarray], share: tuple[int, Parameters]
) -> tuple[int, np.ndarray, float]:
    started = time.perf_counter()
    return share[0], work(share[1]), time.perf_counter() - started


def _check_arguments(function: Any, names: list[str]) -> None:
    call = f"log_likelihood(y, {', '.join(f'{name}=...' for name in names)})"
    if not callable(function):
        raise TypeError(f"Expected a model or a function {call}; got {type(function).__name__}.")
    signature = inspect.signature(function)
    try:
        signature.bind(None, **dict.fromkeys(names))
    except TypeError as error:
        remedy = "Make its arguments match that call, with the parameters named as in the prior."
        if "rng" in signature.parameters:
            remedy = "This is a simulator: pass its log-likelihood, or use an ABC estimator."
        raise TypeError(
            f"The likelihood will be called as {call}, but its arguments are "
            f"({', '.join(signature.parameters)}): {error}. {remedy}"
        ) from None


def _call_rows(call: Callable[..., np.ndarray], parameters: Parameters) -> np.ndarray:
    return np.concatenate([call(row, ()) for row in each_row(parameters)])


def _call_batches(call: Callable[..., np.ndarray], step: int, parameters: Parameters) -> np.ndarray:
    size, results = len(next(iter(parameters.values()))), []
    for start in range(0, size, step):
        batch = {name: values[start : start + step, None] for name, values in parameters.items()}
        results.append(call(batch, (min(step, size - start),)))
    return np.concatenate(results)


def _or_nan(
    call: Callable[..., np.ndarray], arguments: Parameters, shape: tuple[int, ...]
) -> np.ndarray:
    """NaN where a call raises. The rows of a batch that does are tried alone."""
    try:
        return call(arguments, shape)
    except Exception:
        if shape in ((), (1,)):
            return np.full(1, np.nan)
    singles = ({k: v[[row]] for k, v in arguments.items()} for row in range(shape[0]))
    return np.concatenate([_or_nan(call, one, (1,)) for one in singles])


@np.errstate(all="ignore")  # Overflow in a corner of the prior is counted, as a failure.
def _call(
    function: Callable[..., Any], y: np.ndarray, arguments: dict[str, Any], shape: tuple[int, ...]
) -> np.ndarray:
    try:
        output = function(
            y, **({k: v.copy() for k, v in arguments.items()} if shape else arguments)
        )
    except Exception as error:
        where = ", ".join(
            f"{name}={value.min():g} to {value.max():g}" if shape else f"{name}={value}"
            for name, value in arguments.items()
        )
        error.add_note(
            f"Raised by the log-likelihood at {where}. To reject such a draw, return -inf or "
            "pass on_error='reject'; or keep the prior away from it."
        )
        raise
    values = np.asarray(output)
    if values.dtype.kind not in "fiu" or values.shape not in (shape, (*shape, 1)):
        got = "None" if output is None else f"{values.dtype} of shape {values.shape}"
        expected = f"shape {shape}" if shape else "one number"
        raise ValueError(
            f"The log-likelihood returned {got}; expected {expected}. Return the sum over the "
            f"observations{', with .sum(axis=-1)' if shape else ''}."
        )
    return values.astype(float).ravel()
