"""Running a study's fits: in parallel, from a store where possible, and without losing any."""

import contextlib
import copy
import functools
import hashlib
import json
import uuid
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from skabc.estimators.neural import NeuralLikelihood
from skabc.model_selection.repeats import attempt_each
from skabc.model_selection.store import Store
from skabc.simulation.identity import agree, describe, digest, release
from skabc.utils.fits import final_step
from skabc.utils.threads import caught_warnings

# What is kept of a fit, in the types of JSON.
Result = dict[str, Any]
ESTIMATES = ["estimate", "std", "lower", "upper"]


class Fit(NamedTuple):
    """One estimator, by name, on one data set."""

    name: str
    data: Any
    seed: int
    labels: dict[str, Any]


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
    """The result of each fit, in order. Those that fail are not stored, so a rerun tries again.

    Of each estimator, the first stored fit is run again. Stored fits are of one *generation* if the
    estimator behaved alike in them, and a generation is reused if that fit still agrees with it.
    """
    first = {fit.name: fit for fit in reversed(fits)}
    primed = {name: _primed(estimators[name], fit) for name, fit in first.items()}
    # The estimators go with the function, which a worker receives once.
    run = functools.partial(_fit, primed, level)
    keys = [_key(estimators[fit.name], fit, level) for fit in fits] if store else []
    stored = [store.get(key) for key in keys] if store else [{} for _ in fits]
    generations = {name: uuid.uuid4().hex for name in estimators}
    results: dict[int, Result] = {}

    def finish(indices: list[int]) -> None:
        for position, attempt in attempt_each(run, [(fits[i],) for i in indices], n_jobs, verbose):
            index, result = indices[position], attempt.value or {"estimates": {}, "ess": np.nan}
            result |= {"error": attempt.error, "time": attempt.seconds, "warning": attempt.warning}
            name, results[index] = fits[index].name, result | {"reused": False}
            alike = [g for g, then in stored[index].items() if _agree(then, result)]
            if alike and index in tested:
                generations[name] = alike[-1]
            elif store and not attempt.error:
                store.add(keys[index], generations[name], result)

    tested = list({fits[i].name: i for i in reversed(range(len(fits))) if stored[i]}.values())
    if tested:
        finish(tested)
    for index, fit in enumerate(fits):
        if result := stored[index].get(generations[fit.name]):
            results[index] = result | {"reused": True}
    finish([index for index in range(len(fits)) if index not in results])
    return [results[index] for index in range(len(fits))]


def _primed(estimator: Any, fit: Fit) -> Any:
    """A `NeuralLikelihood` that starts from the networks of the first fit; others as they are."""
    step = final_step(estimator)
    if not isinstance(step, NeuralLikelihood) or not callable(step.simulator):
        return estimator
    pilot, primed = (quiet_copy(estimator, fit.seed) for _ in range(2))
    final_step(pilot).set_params(warm_start=True).forget()
    # What goes wrong here will go wrong in the fit itself, and be reported there.
    with caught_warnings(), contextlib.suppress(Exception):
        pilot.fit(*fit_arguments(copy.deepcopy(fit.data)))
    final_step(primed).share(final_step(pilot))
    return primed


def _key(estimator: Any, fit: Fit, level: float) -> str:
    parts = [release(), describe(estimator), digest(fit.data), fit.seed, level]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def _agree(then: Result, now: Result) -> bool:
    if then.get("checksum") != now.get("checksum"):
        return False
    numbers = (np.append([*result["estimates"].values()], result["ess"]) for result in (then, now))
    return list(then["estimates"]) == list(now["estimates"]) and agree(*numbers)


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
    return {
        "estimates": dict(zip(map(str, estimates.index), rows, strict=True)),
        "ess": float(ess),
        "checksum": getattr(fitted, "checksum_", None),
    }
