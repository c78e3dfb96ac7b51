"""How often model choice finds the model that made the data."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from skabc import plot
from skabc.diagnostics.report import Report
from skabc.model_selection.repeats import repeat
from skabc.problem import Problem
from skabc.simulation import successes
from skabc.utils.table import Table
from skabc.utils.validation import check_count, check_rng

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False)
class Confusion(Report):
    """The result of `ModelComparison.confusion`.

    Attributes
    ----------
    probabilities : pandas.DataFrame
        A row for each simulated data set, labelled with its true model; a column for each model.
    """

    probabilities: pd.DataFrame
    notes: Sequence[str] = ()

    @property
    def matrix(self) -> pd.DataFrame:
        """Counts: a row for each true model, and a column for each most probable one."""
        names, chosen = self.probabilities.columns, self.probabilities.idxmax(axis=1)
        counts = pd.crosstab(chosen.index, chosen.to_numpy())
        counts = counts.reindex(index=names, columns=names, fill_value=0)
        return counts.rename_axis(index="true", columns="chosen")

    def summary(self) -> Table:
        """The matrix, with a note on whether the probabilities were as sure as they should be."""
        matrix = self.matrix
        right, claimed = np.trace(matrix) / len(self.probabilities), self.probabilities.max(axis=1)
        return Table(matrix.astype(object)).with_notes(
            f"The choice was right for {right:.0%} of {len(claimed)} data sets; its mean "
            f"probability was {claimed.mean():.0%}.",
            *self.notes,
        )

    def plot(self, *, ax: Any = None) -> "Axes":
        """Draw the matrix. See `skabc.plot.confusion`."""
        return plot.confusion(self.matrix, ax=ax)


def confusion(
    compare: Callable[..., Any],
    problems: dict[str, Problem],
    n_replications: int,
    n_jobs: int | None,
    random_state: Any,
    verbose: bool | str,
) -> Confusion:
    """Call ``compare`` on data sets from the prior of each model."""
    size, rng = check_count(n_replications, "n_replications"), check_rng(random_state)
    data = [map(s.arguments, successes(s, size, rng)[1]) for s in problems.values()]
    # The models take turns, so that one whose data always fail does not end the run.
    cases = [(one, int(rng.integers(2**63))) for turn in zip(*data, strict=True) for one in turn]
    results, notes = repeat(functools.partial(_probabilities, compare), cases, n_jobs, verbose)
    rows = [np.full(len(problems), np.nan) if row is None else row for row in results]
    return Confusion(pd.DataFrame(rows, list(problems) * size, list(problems)).dropna(), notes)


def _probabilities(compare: Callable[..., Any], arguments: dict, seed: int) -> np.ndarray:
    return compare(**arguments, random_state=seed).probabilities.to_numpy()
