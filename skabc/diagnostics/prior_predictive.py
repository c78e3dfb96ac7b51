"""Whether the prior's data sets resemble the data, before any fit."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from skabc import plot
from skabc.diagnostics.fit import check_lags
from skabc.diagnostics.inputs import check_estimator, problem_of
from skabc.diagnostics.report import Report
from skabc.simulation import successes
from skabc.utils.table import Table
from skabc.utils.validation import check_count, check_rng

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The data are at the prior's edge if less than this share of its data sets lie beyond them.
_EDGE = 0.01


@dataclass(frozen=True, repr=False, eq=False)
class PriorCheck(Report):
    """The result of `check_prior`.

    Attributes
    ----------
    observed : ndarray
    datasets : list of ndarray
        From the prior predictive distribution.
    n_failed : int
        Simulations that failed, and were replaced.
    """

    observed: np.ndarray
    datasets: list[np.ndarray]
    n_failed: int
    labels: list[str]
    lags: int

    def summary(self) -> Table:
        """The median and spread of each column, in the data and over the prior's data sets."""
        observed = _describe(self.observed)
        simulated = np.array([_describe(dataset) for dataset in self.datasets])
        names = pd.Index([f"{s} of {label}" for s in ("median", "IQR") for label in self.labels])
        lower, upper = np.nanquantile(simulated, [0.025, 0.975], axis=0)
        below, above = (simulated <= observed).mean(axis=0), (simulated >= observed).mean(axis=0)
        columns = {"prior 2.5%": lower, "observed": observed, "prior 97.5%": upper}
        table = Table(columns, index=names)
        table.with_notes(f"{len(simulated):,} data sets; {self.n_failed:,} more failed.")
        if len(edge := names[np.minimum(below, above) < _EDGE]):
            table.with_notes(
                f"Under {_EDGE:.0%} of them reach the observed {', '.join(edge)}: the prior "
                "misses the data, or is far wider than it need be."
            )
        return table

    def plot(self, columns: Any = None, *, ax: Any = None) -> "Figure":
        """Draw the data against the prior's bands. See `skabc.plot.predictive`."""
        return plot.predictive(
            self.observed, self.datasets, self.labels, lags=self.lags, columns=columns, ax=ax
        )


def check_prior(
    estimator: Any,
    X: Any = None,
    y: Any = None,
    *,
    n_datasets: int = 500,
    lags: int | None = None,
    random_state: Any = None,
) -> PriorCheck:
    """Simulate from the prior, to see whether it covers the data.

    Parameters
    ----------
    estimator : estimator
        Gives the simulator and the prior. It need not be fitted, and is not changed.
    X, y : optional
        The data, as for ``fit``. By default, those of a fitted estimator.
    n_datasets : int, default=500
    lags : int, optional
        As for `check_fit`.
    random_state : int or numpy.random.Generator, optional

    Returns
    -------
    PriorCheck
    """
    if isinstance(estimator, Pipeline) and not (X is None and y is None):
        raise TypeError(
            "The simulator models the data that reach a pipeline's last step. Pass that step and "
            "those data: check_prior(pipeline[-1], pipeline[:-1].fit_transform(data))."
        )
    step, problem = check_estimator(estimator, fitted=False), problem_of(estimator, X, y)
    size = check_count(n_datasets, "n_datasets", 2)
    lags = check_lags(lags, problem)
    _, datasets, n_failed = successes(
        problem, size, check_rng(random_state), step.n_jobs, step.verbose
    )
    return PriorCheck(problem.observed, datasets, n_failed, problem.labels, lags)


def _describe(dataset: np.ndarray) -> np.ndarray:
    quartiles = np.nanquantile(dataset.reshape(len(dataset), -1), [0.25, 0.5, 0.75], axis=0)
    return np.append(quartiles[1], quartiles[2] - quartiles[0])
