"""A table of simulations: parameter values and a data set for each."""

import os
import warnings
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from skabc.problem import Prior, Problem, as_prior
from skabc.simulation.run import Simulation
from skabc.simulation.simulator import Simulator
from skabc.simulation.storage import Storage
from skabc.simulation.tasks import by_row
from skabc.utils.data import as_floats, as_pandas
from skabc.utils.derived import entry_names
from skabc.utils.validation import check_count, check_rng

_VERSION = 1


class Simulations:
    """Parameter values and a data set for each, which an estimator takes for the simulator.

    That serves `NeuralLikelihood` and the ABC estimators.

    Parameters
    ----------
    parameters : DataFrame or dict
        A row for each simulation, and a column for each free parameter: ``beta[0]``, ``beta[1]``,
        ... for a vector, which a dict may give as one array ``(n, p)``.
    data : array, list of arrays, or DataFrame
        In the same order, ``(n, m)`` or ``(n, m, k)``; a list if the lengths differ. A DataFrame
        has a row of named summaries for each. NaN, None or no rows mark a failure.
    proposal : dict, Prior or array, optional
        What the parameters were drawn from, or its log density at each. By default, the prior of
        the fit.

    Attributes
    ----------
    parameters : pandas.DataFrame
    data : ndarray, list of ndarray, or None
        None for a checkpoint that kept only distances or summaries.
    statistics : ndarray, list of ndarray, or None
        Those distances or summaries; a list if they differ in shape.
    log_density : ndarray or None
        The proposal's; NaN for a checkpoint.
    names : list of str or None
        Those of the data's columns.

    Examples
    --------
    >>> table = Simulations({"mu": [0.0, 1.0]}, [[0.1, -0.3, 0.2], [0.8, 1.4, 0.9]])
    >>> len(table), table.data.shape
    (2, (2, 3))
    """

    def __init__(self, parameters: Any, data: Any, *, proposal: Any = None) -> None:
        self.parameters = _as_frame(as_pandas(parameters))
        self.names: list[str] | None
        self.data: Any
        self.names, self.data = (None, None) if data is None else _as_data(as_pandas(data))
        self.statistics: Any = None
        self.given: dict[str, np.ndarray] = {}  # the X and groups of `simulate`
        if isinstance(proposal, Mapping | Prior):
            law = as_prior(None, proposal)
            proposal = law.log_density_of(law.parameters(self.points(law)))
        self.log_density = None if proposal is None else np.array(proposal, float)
        if self.data is not None and len(self.data) != len(self):
            raise ValueError(f"There are {len(self.data):,} data sets for {len(self):,} rows.")
        if self.log_density is not None and self.log_density.shape != (len(self),):
            raise ValueError("proposal must be a prior, or have a log density for each row.")

    def __len__(self) -> int:
        return len(self.parameters)

    @property
    def failed_(self) -> pd.DataFrame:
        """The rows of `parameters` whose simulation gave no number."""
        entries = self.statistics if self.data is None else self.data
        return self.parameters[[not np.isfinite(entry).any() for entry in entries]]

    def __repr__(self) -> str:
        return f"<Simulations: {len(self):,} of {', '.join(self.parameters.columns)}>"

    def __sklearn_clone__(self) -> Self:
        return self  # No fit changes it, and it may be large.

    def points(self, prior: Prior) -> np.ndarray:
        """The rows as points of a prior, matched by name."""
        free, columns = prior.names, self.parameters
        for name in columns.columns.difference(free):
            fixed = np.ravel(prior.fixed.get(name.partition("[")[0], np.nan))
            if not np.isin(columns[name], fixed).all():
                raise ValueError(
                    f"The table has a parameter {name!r} that is neither free in the prior nor "
                    "fixed there at the table's value. Give it a prior, or drop the column."
                )
        if lacking := [name for name in free if name not in columns]:
            raise ValueError(f"The table has no parameter {lacking[0]!r}, only {list(columns)}.")
        return prior.points(columns[free].to_numpy(float))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write NumPy's .npz format, with no pickle. A file at ``path`` is replaced in one step."""
        arrays = {"skabc_simulations": _VERSION, "parameters": self.parameters.to_numpy(float)}
        arrays |= {"columns": list(self.parameters), "names": self.names, **self.given}
        arrays["log_density"] = self.log_density
        for name in "data", "statistics":
            if isinstance(entries := getattr(self, name), list):
                arrays[f"{name}_shapes"] = [(*x.shape, -1, -1)[:2] for x in entries]
                entries = np.concatenate([x.ravel() for x in entries])
            arrays[name] = entries
        target = Path(path).expanduser()
        target.parent.mkdir(parents=True, exist_ok=True)
        unfinished = target.with_name(f"{target.name}.unfinished")
        with unfinished.open("wb") as file:
            np.savez(file, allow_pickle=False, **{k: v for k, v in arrays.items() if v is not None})
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(target)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a file from `save`, or a checkpoint. The file is not changed."""
        with Path(path).expanduser().open("rb") as file:
            if file.read(6) == b"SQLite":
                return cls._from_checkpoint(path)
            file.seek(0)
            try:
                arrays = dict(np.load(file, allow_pickle=False))
                version = arrays["skabc_simulations"]
            except (zipfile.BadZipFile, ValueError, TypeError, KeyError, EOFError) as error:
                raise ValueError(f"{path} is damaged, or is not a table of skabc.") from error
        if version != _VERSION:
            raise ValueError(f"{path} has format version {version}; this skabc reads {_VERSION}.")
        frame = pd.DataFrame(arrays["parameters"], columns=arrays["columns"].tolist())
        table = cls(frame, None, proposal=arrays.get("log_density"))
        table.names = arrays["names"].tolist() if "names" in arrays else None
        table.given = {name: arrays[name] for name in ("X", "groups") if name in arrays}
        for name in "data", "statistics":
            entries = arrays.get(name)
            if f"{name}_shapes" in arrays:
                shapes = [shape[shape >= 0] for shape in arrays[f"{name}_shapes"]]
                parts = np.split(arrays[name], np.cumsum([shape.prod() for shape in shapes])[:-1])
                entries = list(map(np.reshape, parts, shapes))
            setattr(table, name, entries)
        return table

    @classmethod
    def _from_checkpoint(cls, path: Any) -> Self:
        values: list[np.ndarray] = []
        entries: list[Any] = []
        with Storage(path) as storage:
            for number in storage.requests:
                size, points, _ = storage.request(number)
                outcomes, n_each = storage.outcomes(number), size // len(points)
                rows = [row for o in outcomes for row in range(o.start, o.stop)]
                found = by_row([stack for outcome in outcomes for stack in outcome.stacks])
                if reduction := storage.reduction(number):
                    rows, found = list(range(size)), dict(enumerate(reduction[1].repeat(n_each, 0)))
                values.append(points[np.array(rows, int) // n_each])
                entries += map(found.get, rows)
        if storage.damage:
            warnings.warn(storage.damage, stacklevel=3)
        names = storage.headers[-1]["description"]["parameters"]
        frame = pd.DataFrame(np.vstack([np.empty((0, len(names))), *values]), columns=names)
        table = cls(frame, None, proposal=np.full(len(frame), np.nan))
        whole = all(facts and facts["data"] for facts in storage.requests.values())
        setattr(table, "data" if whole else "statistics", _stacked(entries))
        return table


def simulate(
    simulator: Any,
    prior: Any = None,
    n_simulations: int = 10_000,
    *,
    size: int | None = None,
    X: Any = None,
    groups: Any = None,
    on_error: str = "raise",
    timeout: float | None = None,
    n_jobs: int | None = None,
    random_state: Any = None,
    verbose: bool | str = "auto",
) -> Simulations:
    """Draw parameters from the prior, and simulate a data set for each.

    Parameters
    ----------
    simulator, prior, on_error, timeout, n_jobs, random_state, verbose
        As for `DistanceABC`.
    n_simulations : int, default=10_000
    size : int
        The rows in a data set; by default those of ``X`` or ``groups``.
    X, groups : optional
        As for ``fit``.

    Examples
    --------
    >>> from skabc.models import Normal
    >>> simulate(Normal(), n_simulations=500, size=20).data.shape
    (500, 20)
    """
    budget, rng = check_count(n_simulations, "n_simulations"), check_rng(random_state)
    if size is None:
        size = next((len(given) for given in (X, groups) if given is not None), None)
    rows = np.zeros(check_count(size, "size, the number of rows in a data set,"))
    problem = Problem.from_data(simulator, prior, X, rows, groups, True, on_error, timeout)
    points = problem.prior.draw_inside(budget, rng)[0]
    problem = Simulator(problem).with_own_columns(problem, points, rng)
    with Simulation(problem, rng, budget, n_jobs, verbose) as simulation:
        datasets = _stacked(simulation.collect(points)[1])
    frame = problem.prior.frame(points)
    table = Simulations(frame, None, proposal=problem.prior)
    table.data, table.names, table.given = datasets, problem.names, simulation.simulator.given
    return table


def _as_frame(parameters: Any) -> pd.DataFrame:
    if not hasattr(parameters, "items"):
        raise TypeError(
            "parameters must be a DataFrame or a dict, with the names of the prior; got "
            f"{type(parameters).__name__}. Use pandas.DataFrame(array, columns=[...])."
        )
    columns: dict[str, np.ndarray] = {}
    for name, given in parameters.items():
        if (values := np.asarray(given)).dtype.kind not in "fiub" or not np.isfinite(values).all():
            raise ValueError(f"The parameter {name!r} must be a finite number in every row.")
        entries = (values[:, *index] for index in np.ndindex(values.shape[1:]))
        columns.update(zip(entry_names(str(name), values.shape[1:]), entries, strict=True))
    return pd.DataFrame(columns)


def _as_data(data: Any) -> tuple[list[str] | None, Any]:
    """The names of the columns, if there are any, and the data sets as floats."""
    if isinstance(data, pd.DataFrame):
        return list(map(str, data.columns)), data.to_numpy(float, na_value=np.nan)
    if hasattr(data, "shape") and np.asarray(data).dtype != object:
        return None, as_floats(data)
    data = list(map(as_pandas, data))
    frames = [entry for entry in data if isinstance(entry, pd.DataFrame)]
    if frames:
        data = [x[frames[0].columns] if isinstance(x, pd.DataFrame) else x for x in data]
    names = list(map(str, frames[0].columns)) if frames else None
    return names, _stacked([None if entry is None else as_floats(entry) for entry in data])


def _stacked(entries: list[Any]) -> Any:
    """One array, with NaN for None, if the others share a shape. Else a list, with empty arrays."""
    shapes = {entry.shape for entry in entries if entry is not None}
    missing = np.full(next(iter(shapes)), np.nan) if len(shapes) == 1 else np.empty(0)
    filled = [missing if entry is None else np.asarray(entry) for entry in entries]
    return np.array(filled, float) if len(shapes) <= 1 else filled
