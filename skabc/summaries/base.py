"""What every summary shares, and the extension of a summary of one column to several."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone

from skabc.utils.data import check_data

# Scaling takes a thousand simulations of all the summaries at once: 160 MB at this many.
_MAX_SUMMARIES = 20_000


def check_n_summaries(n_summaries: int) -> None:
    """Raise if there are too many summaries to hold."""
    if n_summaries > _MAX_SUMMARIES:
        raise ValueError(
            f"There are {n_summaries:,} summaries; the limit is {_MAX_SUMMARIES:,}. Without a "
            "summary, each number in the data is one. Pass a shorter summary, such as "
            "skabc.summaries.Quantiles(), or compare whole samples with CalibratedABC."
        )


class Summary(BaseEstimator, ABC):
    """A fixed number of statistics of a data set, which is ``(n,)`` or ``(n, k)``.

    A subclass's `fit` sets ``names_``, and its `compute` returns ``(batch, f)``. If the statistics
    are means over rows, `terms` returns those rows' terms, as HAC and clustered errors need.

    Attributes
    ----------
    names_ : list of str
    """

    names_: list[str]

    @property
    def allows_missing(self) -> bool:
        """Whether NaN in a data set means "missing", and is passed to `compute`."""
        return False

    @property
    def inputs(self) -> list["Summary"]:
        """The fitted summaries that it was learned from, or else itself."""
        return [self]

    @abstractmethod
    def fit(self, observed: np.ndarray, pilot: Any = None) -> Self:
        """Set `names_`, and do all the work that depends on the observed data.

        ``pilot`` is a `skabc.simulation.Pilot`, for a summary that learns from simulations.
        """

    @abstractmethod
    def compute(self, datasets: np.ndarray) -> np.ndarray:
        """The statistics ``(batch, f)`` of data sets ``(batch, m)`` or ``(batch, m, k)``."""

    def terms(self, data: np.ndarray) -> np.ndarray | None:
        """A term for each observation, ``(n, f)``, or None if the summary is not a mean.

        The terms average to the statistics, and their long-run covariance over n estimates the
        statistics' covariance.
        """
        return None

    def given(self, covariates: np.ndarray | None, groups: np.ndarray | None) -> Self:
        """The fitted summary for data with other covariates and groups, as in a bootstrap."""
        return self

    def __call__(self, data: Any) -> pd.Series:
        """The statistics of one data set, by name."""
        observed = check_data(data)
        fitted = clone(self).fit(observed)
        return pd.Series(fitted.compute(observed[None])[0], index=fitted.names_)


@dataclass(repr=False, eq=False, kw_only=True)
class ColumnSummary(Summary):
    """A summary of one column, applied to each in turn, after the elementwise function ``of``."""

    of: Callable[[np.ndarray], np.ndarray] | None = None

    @abstractmethod
    def _fit_line(self, n_rows: int) -> list[str]:
        """Check the arguments, and name the statistics of one column."""

    @abstractmethod
    def _compute_lines(self, lines: np.ndarray) -> np.ndarray:
        """``(lines, m)`` to ``(lines, f)``."""

    def _line_terms(self, line: np.ndarray) -> np.ndarray | None:
        return None

    def fit(self, observed: np.ndarray, pilot: Any = None) -> Self:
        names = self._fit_line(len(observed))
        if self.of is not None:
            if not callable(self.of):
                raise TypeError(f"of must be a function, such as numpy.abs; got {self.of!r}.")
            names = [f"{name}({function_name(self.of, 'f')})" for name in names]
        if observed.ndim == 2:
            names = [f"{name}[{column}]" for column in range(observed.shape[1]) for name in names]
        self.names_ = names
        return self

    def compute(self, datasets: np.ndarray) -> np.ndarray:
        return self._compute_lines(self._lines(datasets)).reshape(len(datasets), -1)

    def terms(self, data: np.ndarray) -> np.ndarray | None:
        return join_terms([self._line_terms(line) for line in self._lines(data[None])])

    def _lines(self, datasets: np.ndarray) -> np.ndarray:
        lines = datasets if datasets.ndim == 2 else datasets.mT.reshape(-1, datasets.shape[1])
        if self.of is None:
            return lines
        mapped = np.asarray(self.of(lines.copy()), float)
        if mapped.shape != lines.shape:
            raise ValueError(
                f"of must work element by element, like numpy.abs; it turned shape {lines.shape} "
                f"into {mapped.shape}."
            )
        return mapped


def join_terms(parts: list[np.ndarray | None]) -> np.ndarray | None:
    """The terms of several summaries side by side, or None unless all have them."""
    found = [part for part in parts if part is not None]
    return np.hstack(found) if len(found) == len(parts) else None


def function_name(function: Any, default: str) -> str:
    """The name of a function, or ``default`` for a lambda or an object."""
    name = getattr(function, "__name__", "")
    return name if name.isidentifier() else default
