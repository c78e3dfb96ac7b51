"""Repeated sampling: several estimators on the same replicated data sets."""

import copy
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from skabc.datasets import contaminate
from skabc.estimators.base import Estimator
from skabc.model_selection.fits import ESTIMATES, Fit, Result, fit_arguments, run_fits
from skabc.model_selection.repeats import announce
from skabc.model_selection.store import Store
from skabc.model_selection.study import Study
from skabc.problem import Prior, as_prior
from skabc.utils.derived import entry_names
from skabc.utils.fits import final_step
from skabc.utils.validation import check_count, check_level, check_rng

Generator = Callable[[np.random.Generator], Any]
# Turns a replication's data set into those to fit, each with its labels for the records.
Variants = Callable[[Any, int], Iterator[tuple[Any, dict[str, float]]]]


def replicate(
    estimators: Any,
    generator: Generator,
    truth: Mapping[str, Any],
    n_replications: int = 100,
    *,
    param_grid: Any = None,
    level: float = 0.95,
    store: str | os.PathLike[str] | None = None,
    n_jobs: int | None = None,
    random_state: Any = None,
    verbose: bool | str = "auto",
) -> Study:
    """Fit each estimator to the same replicated data sets, and compare them with the truth.

    Parameters
    ----------
    estimators : estimator, or dict of them by name
        Each may be a pipeline. After ``fit`` it has ``params_``, and either ``posterior_`` or
        ``bse_`` and ``conf_int(alpha)``.
    generator : callable
        ``generator(rng)`` returns a data set, or for a regression a tuple ``(X, y)``.
    truth : dict
        The true values by name. A parameter that is left out gets no bias, RMSE or coverage.
    n_replications : int, default=100
    param_grid : dict or list of dicts, optional
        As for ``GridSearchCV``: each estimator runs at each setting.
    level : float, default=0.95
        That of the intervals.
    store : path, optional
        A file that receives each fit as it ends. Fits are reused if their data, seeds and
        settings are the same, and if one of each estimator's, run again, gives the same result.
    n_jobs : int, optional
        Worker processes, each running whole fits. The results do not depend on it.
    random_state : int or numpy.random.Generator, optional
        Seeds the data and the fits, in place of the estimators' own. A replication does not
        depend on their number, or on the other estimators. A store remembers a seed for None.
    verbose : bool or "auto", default="auto"
        Whether to show a progress bar.

    Returns
    -------
    Study
        With ``records`` and ``table()``. Fits that failed or warned are counted there, and give
        one warning for the whole study.

    Examples
    --------
    >>> from skabc import ExactBayes, models
    >>> study = replicate(ExactBayes(models.Normal()), lambda rng: rng.normal(3, 1, 100),
    ...                   {"mu": 3, "sigma": 1}, n_replications=3, random_state=0)
    >>> study.table()["mean"].round().tolist()
    [3.0, 1.0]
    """
    settings = param_grid, level, store, n_jobs, random_state, verbose
    return _study(estimators, generator, truth, n_replications, None, _as_it_is, *settings)


def sweep_outliers(
    estimators: Any,
    generator: Generator,
    truth: Mapping[str, Any],
    n_replications: int = 10,
    *,
    zeta: ArrayLike = 9.0,
    alpha: ArrayLike = 0.05,
    nu: float = 0.01,
    param_grid: Any = None,
    level: float = 0.95,
    store: str | os.PathLike[str] | None = None,
    n_jobs: int | None = None,
    random_state: Any = None,
    verbose: bool | str = "auto",
) -> Study:
    """`replicate` at each place ``zeta``, or at each share ``alpha``, of outliers.

    Give a list for one of the two. ``generator`` makes the clean data, and
    `skabc.datasets.contaminate` adds the outliers: in a regression, to y. All the values share
    their random numbers, so the curves of `skabc.plot.sweep` are smooth even with few replications.
    """
    given = {"zeta": np.asarray(zeta, float), "alpha": np.asarray(alpha, float)}
    if sorted(value.ndim for value in given.values()) != [0, 1]:
        raise ValueError(
            "Give a list of values for one of zeta and alpha, and a number for the other."
        )
    swept = "zeta" if given["zeta"].ndim else "alpha"
    if not given[swept].size:
        raise ValueError(f"{swept} is empty. Give at least one value.")

    def variants(clean: Any, seed: int) -> Iterator[tuple[Any, dict[str, float]]]:
        *covariates, sample = fit_arguments(clean)
        for value in np.unique(given[swept]).tolist():
            outliers = {name: number.tolist() for name, number in given.items()} | {swept: value}
            data = _like(sample, contaminate(sample, **outliers, nu=nu, random_state=seed))
            yield (*covariates, data) if covariates else data, {swept: value}

    settings = param_grid, level, store, n_jobs, random_state, verbose
    return _study(estimators, generator, truth, n_replications, swept, variants, *settings)


def _like(original: Any, values: np.ndarray) -> Any:
    """The values under the original's labels, which a pipeline's steps may use."""
    if isinstance(original, pd.DataFrame):
        return pd.DataFrame(values, original.index, original.columns)
    if isinstance(original, pd.Series):
        return pd.Series(values, original.index, name=original.name)
    return values


def _as_it_is(data: Any, seed: int) -> Iterator[tuple[Any, dict[str, float]]]:
    yield data, {}


def _study(
    estimators: Any,
    generator: Generator,
    truth: Mapping[str, Any],
    n_replications: int,
    swept: str | None,
    variants: Variants,
    param_grid: Any,
    level: float,
    path: str | os.PathLike[str] | None,
    n_jobs: int | None,
    random_state: Any,
    verbose: bool | str,
) -> Study:
    n_replications, level = check_count(n_replications, "n_replications"), check_level(level)
    if not callable(generator):
        raise TypeError(
            "generator must be a function that draws a data set, such as "
            f"lambda rng: rng.normal(size=100); got {type(generator).__name__}."
        )
    named, grid_labels = _candidates(estimators, param_grid)
    true_values = _true_values(truth, named)
    seed = int(check_rng(random_state).integers(2**63))
    store = None if path is None else Store(path, seed)
    if store is not None and random_state is None:
        seed = store.seed
    fits = []
    for replication in range(n_replications):
        for_data, for_others = np.random.SeedSequence(seed, spawn_key=(replication,)).spawn(2)
        for_variants, for_fit = for_others.generate_state(2).tolist()
        # A copy, since the generator may fill the same buffer again.
        clean = copy.deepcopy(generator(np.random.default_rng(for_data)))
        for data, labels in variants(clean, for_variants):
            labels = {**labels, "replication": replication}
            fits += [Fit(name, data, for_fit, grid_labels[name] | labels) for name in named]
    results = run_fits(named, fits, level, store, n_jobs, verbose)
    errors, messages = ([result[key] for result in results] for key in ("error", "warning"))
    announce(errors, messages, stacklevel=3, hint="; the study's problems() lists them")
    return Study(_records(fits, results, true_values), swept)


def _candidates(estimators: Any, param_grid: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Each estimator at each setting, and its ``param_`` columns, under a name that shows both."""
    if not isinstance(estimators, Mapping):
        estimators = {type(final_step(estimators)).__name__: estimators}
    if not estimators or not all(hasattr(e, "get_params") for e in estimators.values()):
        raise TypeError("estimators must be an estimator, or a dict of estimators by name.")
    named: dict[str, Any] = {}
    labels = {}
    for base, estimator in estimators.items():
        for setting in ParameterGrid(param_grid or {}):
            texts = {key: _describe(value) for key, value in setting.items()}
            details = ", ".join(f"{key}={text}" for key, text in texts.items())
            name = f"{base}({details})" if details else str(base)
            if name in named:
                name += f" #{len(named) + 1}"
            named[name] = clone(estimator).set_params(**clone(setting, safe=False))
            labels[name] = {
                f"param_{key}": value if np.isscalar(value) else texts[key]
                for key, value in setting.items()
            }
    return named, labels


def _describe(value: Any) -> str:
    if isinstance(value, dict) and any(hasattr(entry, "median") for entry in value.values()):
        value = Prior(value)
    return getattr(value, "__name__", None) or " ".join(str(value).split())


def _true_values(truth: Mapping[str, Any], estimators: dict[str, Any]) -> dict[str, float]:
    """The truth of each scalar, under its name in a posterior."""
    if not isinstance(truth, Mapping | pd.Series):
        raise TypeError(f"truth must be a dict of the true values by name; got {truth!r}.")
    values = {
        label: float(entry)
        for name, value in truth.items()
        for label, entry in zip(entry_names(name, np.shape(value)), np.ravel(value), strict=True)
    }
    steps = list(map(final_step, estimators.values()))
    if all(isinstance(step, Estimator) for step in steps):
        priors = [as_prior(step.simulator, step.prior) for step in steps]
        known = dict.fromkeys(name for prior in priors for name in prior.names)
        fixed = {name for p in priors for name in p.distributions if name not in p.shapes}
        if unknown := [n for n in values if n not in known and n.partition("[")[0] not in fixed]:
            raise ValueError(
                f"truth names {unknown[0]!r}, but the estimators' parameters are {list(known)}."
            )
    return values


def _records(fits: list[Fit], results: list[Result], truth: dict[str, float]) -> pd.DataFrame:
    # A failed fit gets a row for each parameter of its estimator's other fits.
    parameters: dict[str, dict[str, Any]] = {fit.name: {} for fit in fits}
    for fit, result in zip(fits, results, strict=True):
        parameters[fit.name] |= result["estimates"]
    rows: dict[str, list[dict[str, Any]]] = {name: [] for name in parameters}
    for fit, result in zip(fits, results, strict=True):
        shared = {key: result[key] for key in ("ess", "time", "error", "warning", "reused")}
        for parameter in result["estimates"] or parameters[fit.name] or truth or [""]:
            numbers = result["estimates"].get(parameter, [np.nan] * len(ESTIMATES))
            rows[fit.name].append(
                {"estimator": fit.name, **fit.labels, "parameter": parameter}
                | {"truth": truth.get(parameter, np.nan)}
                | dict(zip(ESTIMATES, numbers, strict=True))
                | shared
            )
    return pd.DataFrame([row for group in rows.values() for row in group])
