"""The problem that a fit solves, checked once and never changed."""

import functools
import inspect
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from skabc.problem.covariates import check_aligned, check_covariates
from skabc.problem.layout import Layout, Parts, find_layout
from skabc.problem.prior import Prior
from skabc.problem.stacks import Step
from skabc.utils.data import check_data, column_names
from skabc.utils.functions import takes
from skabc.utils.validation import check_number, check_option


@dataclass(frozen=True, eq=False)
class Problem:
    """A model, its prior and its data."""

    simulator: Any  # a function or a table; None if there is only a log-likelihood
    prior: Prior
    observed: np.ndarray  # (n,) or (n, k), read-only
    covariates: np.ndarray | None = None  # (n,) or (n, p)
    groups: np.ndarray | None = None  # (n,): integers from 0
    names: list[str] | None = None  # of the data's columns
    index: pd.Index | None = None  # of their rows
    allow_missing: bool = False  # whether NaN means "missing", in simulations too
    steps: tuple[Step, ...] = ()  # which the observed and every simulated data set pass
    layout: Layout | None = None  # of data that came as no table of rows
    on_error: str = "raise"  # or "reject": what an exception or a slow call of the simulator means
    timeout: float | None = None  # seconds for one call
    group_labels: pd.Index | None = None  # what each of the integers in groups stands for

    @classmethod
    def from_data(
        cls,
        simulator: Any,
        prior: Any,
        X: Any,
        y: Any,
        groups: Any,
        allow_missing: bool,
        on_error: str = "raise",
        timeout: float | None = None,
    ) -> Self:
        """Check a model, and data that were given as to ``fit``."""
        prior, regression = as_prior(simulator, prior), X is not None and y is not None
        if X is None and y is None:
            raise ValueError("No data were given. Call fit(data).")
        if regression and not (takes(simulator, "X") or hasattr(simulator, "parameters")):
            raise ValueError(
                "Both X and y were given, but the model is of one sample and takes no covariates. "
                "Pass that sample alone, fit(y); a regression needs a simulator, or likelihood, "
                "with an argument X."
            )
        check_option(on_error, "on_error", ("raise", "reject"))
        if timeout is not None and not 0 < check_number(timeout, "timeout", 0) < np.inf:
            raise ValueError(f"timeout must be a positive number of seconds; got {timeout!r}.")
        data = X if y is None else y
        names, layout = column_names(data), find_layout(data)
        if layout:
            data = layout.pack(data)
            if isinstance(layout, Parts) and layout.are_columns:
                names = list(map(str, layout.shapes))
        observed, covariates = check_data(data, allow_missing=allow_missing), None
        if regression:
            check_aligned(X, y)
            covariates = check_covariates(X, len(observed))
            prior = prior.labelled(column_names(X))
        elif takes(simulator, "X"):
            argument = inspect.signature(simulator).parameters["X"]
            if argument.default is argument.empty:
                raise ValueError(
                    "The simulator has an argument X, so it needs covariates. Pass both X and y."
                )
        labels = None
        if groups is not None:
            groups, labels = _check_groups(groups, len(observed), prior)
        index = data.index if isinstance(data, pd.Series | pd.DataFrame) else None
        problem = cls(simulator, prior, observed, covariates, groups, names, index, allow_missing)
        return replace(
            problem, layout=layout, on_error=on_error, timeout=timeout, group_labels=labels
        )

    @functools.cached_property
    @np.errstate(all="ignore")
    def compared(self) -> np.ndarray:
        """The observed data after the steps."""
        data = self.observed
        for step in self.steps:
            [(_, [transformed])] = step(np.zeros(1, int), data[None])
            try:
                data = check_data(transformed, allow_missing=self.allow_missing)
            except ValueError as error:
                raise ValueError(f"After the transformer: {error}") from None
        return data

    @property
    def labels(self) -> list[str]:
        """A name for each column, for tables and plots."""
        if self.observed.ndim == 1:
            return self.names or ["value"]
        return self.names or [f"column {j}" for j in range(self.observed.shape[1])]

    def then(self, *steps: Step) -> Self:
        """The problem with further steps on the data."""
        return replace(self, steps=(*self.steps, *steps))

    def untransformed(self) -> Self:
        """The problem without its steps, whose simulations are like the data as given."""
        return replace(self, steps=())

    def for_each_row(self, flags: np.ndarray) -> np.ndarray:
        """Flags on the compared rows, as one for each observed row. Lags drop the first ones."""
        n = len(self.observed)
        return np.pad(flags[-n:], (max(n - len(flags), 0), 0))

    def as_given(self, dataset: np.ndarray) -> Any:
        """A simulated data set in the form that the data came in."""
        return self.layout.unpack(dataset) if self.layout else dataset

    def arguments(self, dataset: np.ndarray) -> dict[str, Any]:
        """What ``fit`` takes for a simulated data set."""
        dataset = self.as_given(dataset)
        data = {"X": dataset} if self.covariates is None else {"X": self.covariates, "y": dataset}
        return data if self.groups is None else data | {"groups": self.groups}


def as_prior(simulator: Any, prior: Any) -> Prior:
    """The prior as given, or else the one that the model brings."""
    if isinstance(simulator, Mapping | Prior):
        raise TypeError("The first argument is a prior. Pass the simulator, and then the prior.")
    if prior is None:
        prior = getattr(simulator, "default_prior", None)
    if prior is None:
        raise ValueError(
            "No prior was given, and only built-in models bring their own. Pass a dict such "
            "as prior={'mu': scipy.stats.norm(0, 1)}."
        )
    if isinstance(simulator, type):
        raise TypeError(f"The model is a class. Pass an instance: {simulator.__name__}().")
    return prior if isinstance(prior, Prior) else Prior(prior)


def _check_groups(groups: Any, n_rows: int, prior: Prior) -> tuple[np.ndarray, pd.Index]:
    if "groups" in prior.distributions:
        raise ValueError("A parameter is named 'groups', as is an argument of fit. Rename it.")
    if np.shape(groups) != (n_rows,):
        raise ValueError(
            f"groups must have a label for each of the {n_rows} rows; got shape {np.shape(groups)}."
        )
    codes, labels = pd.factorize(np.asarray(groups), sort=True)
    if n_missing := (codes < 0).sum():
        raise ValueError(f"{n_missing} rows have no label in groups. Drop them, or label them.")
    return codes, pd.Index(labels)
