"""Running a study's fits: in parallel, from a store where possible, and without losing any."""

import copy
import time
import traceback
import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from skabc.model_selection.fingerprint import behaviour, fingerprint
from skabc.model_selection.store import Store
from skabc.simulation import progress_bar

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
    tasks = [
        delayed(_run)(index, estimators[fit.name], fit, level)
        for index, fit in enumerate(fits)
        if index not in results
    ]
    with progress_bar(len(tasks), verbose, " fits") as progress:
        for index, result in Parallel(n_jobs, return_as="generator_unordered")(tasks):
            if store is not None and not result["error"]:
                store.add(keys[index], result)
            results[index] = result | {"reused": False}
            progress.update()
    return [results[index] for index in range(len(fits))]


def _settings(estimator: Any, data: Any) -> str:
    prepared = quiet_copy(estimator, 0)
    return fingerprint(prepared, behaviour(final_step(quiet_copy(estimator, 0)), data))


def quiet_copy(estimator: Any, seed: int) -> Any:
    """A quiet copy, in which every ``random_state`` is the study's."""
    prepared = clone(estimator)
    settings = {"random_state": seed, "verbose": False}
    last_words = {name: name.rpartition("__")[2] for name in prepared.get_params()}
    return prepared.set_params(**{k: settings[v] for k, v in last_words.items() if v in settings})


def _run(index: int, estimator: Any, fit: Fit, level: float) -> tuple[int, Result]:
    result: Result = {"estimates": {}, "ess": np.nan, "error": ""}
    started = time.perf_counter()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            # A copy, since the other estimators must see the same data.
            fitted = quiet_copy(estimator, fit.seed).fit(copy.deepcopy(fit.data))
            result |= _read(final_step(fitted), level)
        except Exception as error:
            result["error"] = " ".join("".join(traceback.format_exception_only(error)).split())
    texts = dict.fromkeys(f"{w.category.__name__}: {w.message}" for w in caught)
    return index, result | {"time": time.perf_counter() - started, "warning": "\n".join(texts)}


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
