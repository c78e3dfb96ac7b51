"""Running a study's fits: in parallel, from a store where possible, and without losing any."""

import copy
import functools
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from skabc.model_selection.fingerprint import behaviour, fingerprint
from skabc.model_selection.repeats import attempt_each
from skabc.model_selection.store import Store

# What is kept of a fit, in the types of JSON.
Result = dict[str, Any]
ESTIMATES = ["estimate", "std", "lower", "upper"]


class Fit(NamedTuple):
    """One estimator, by name, on one data set."""

    name: str
    data: Any
    seed: int
    labels: dict[str, Any]


def final_step(estimator: Any) -> Any:
    """The estimator itself, or the last step of a pipeline."""
    return final_step(estimator[-1]) if isinstance(estimator, Pipeline) else estimator


def fit_arguments(data: Any) -> tuple:
    """``(X, y)`` for a tuple of two arrays, and ``(data,)`` for anything else."""
    is_pair = isinstance(data, tuple) and len(data) == 2 and all(map(np.ndim, data))
    return data if is_pair else (data,)


def run_fits(
    estimators: dict[str, Any],
    fits: list[Fit],
    level: float,
    store: Store | None,
    n_jobs: int | None,
    verbose: bool | str,
) -> list[Result]:
    """The result of each fit, in order. Those that fail are not stored, so a rerun tries again."""
    results: dict[int, Result] = {}
    if store is not None:
        settings = {name: _settings(e, fits[0].data) for name, e in estimators.items()}
        keys = [fingerprint(settings[fit.name], fit.data, fit.seed, level) for fit in fits]
        found = enumerate(map(store.get, keys))
        results = {index: result | {"reused": True} for index, result in found if result}
    pending = [index for index in range(len(fits)) if index not in results]
    # The estimators go with the function, which a worker receives once.
    run, cases = functools.partial(_fit, estimators, level), [(fits[index],) for index in pending]
    for position, attempt in attempt_each(run, cases, n_jobs, verbose):
        index, result = pending[position], attempt.value or {"estimates": {}, "ess": np.nan}
        result |= {"error": attempt.error, "time": attempt.seconds, "warning": attempt.warning}
        if store is not None and not attempt.error:
            store.add(keys[index], result)
        results[index] = result | {"reused": False}
    return [results[index] for index in range(len(fits))]


def _settings(estimator: Any, data: Any) -> str:
    # A copy for each, since simulating may leave a cache in the simulator.
    trials = behaviour(final_step(quiet_copy(estimator, 0)), *fit_arguments(data))
    return fingerprint(quiet_copy(estimator, 0), trials)


def quiet_copy(estimator: Any, seed: int) -> Any:
    """A quiet copy, in which every ``random_state`` is the study's, and there is no checkpoint."""
    prepared = clone(estimator)
    # A checkpoint belongs to one fit, and the copies are for other data.
    settings = {"random_state": seed, "verbose": False, "checkpoint": None}
    last_words = {name: name.rpartition("__")[2] for name in prepared.get_params()}
    return prepared.set_params(**{k: settings[v] for k, v in last_words.items() if v in settings})


def _fit(estimators: dict[str, Any], level: float, fit: Fit) -> Result:
    # A copy, since the other estimators must see the same data.
    arguments = fit_arguments(copy.deepcopy(fit.data))
    fitted = quiet_copy(estimators[fit.name], fit.seed).fit(*arguments)
    return _read(final_step(fitted), level)


def _read(fitted: Any, level: float) -> Result:
    """The `ESTIMATES` of each parameter, from a posterior or from statsmodels' attributes."""
    posterior, estimates = getattr(fitted, "posterior_", None), pd.Series(fitted.params_)
    if posterior is None:
        std, interval, ess = fitted.bse_, fitted.conf_int(alpha=1 - level), np.nan
    else:
        std, interval, ess = posterior.std(), posterior.interval(level), posterior.ess
    if not np.isfinite(estimates).all():
        raise ValueError(f"The estimates are not all finite: {estimates.to_dict()}.")
    rows = np.column_stack([estimates, std, interval]).tolist()
    return {"estimates": dict(zip(map(str, estimates.index), rows, strict=True)), "ess": float(ess)}
