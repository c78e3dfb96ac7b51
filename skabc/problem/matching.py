"""Steps that make simulations comparable with the data: rounding, and shortening."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skabc.problem.stacks import Stack
from skabc.utils.samples import lattice_step, on_lattice, robust_scale

# A column is rounded if this share of it repeats an earlier value, and these shares of its values
# and of its distinct values lie on one lattice, as outliers need not.
_REPEATED, _ON_LATTICE, _DISTINCT = 0.2, 0.75, 0.6
# Lengths up to this multiple of the data's are those of a simulator that varies around it.
LONGER = 1.15


@dataclass(frozen=True)
class Rounding:
    """A step that moves each value to the nearest on its column's lattice.

    A continuous model can give rounded data only by being rounded. Unrounded, it has to imitate
    their steps, and gets its scale wrong.
    """

    origins: np.ndarray  # (k,)
    steps: np.ndarray  # (k,): 0 for a column that is left alone

    @classmethod
    def fit(cls, observed: np.ndarray, finest: float) -> Self | None:
        """Find the columns with a step over ``finest`` robust sds; None if there are none."""
        columns = observed.reshape(len(observed), -1).T
        steps = np.array([_step(column, finest) for column in columns])
        origins = np.quantile(columns, 0.5, axis=1, method="lower")
        return cls(origins, steps) if steps.any() else None

    def __call__(self, rows: np.ndarray, datasets: np.ndarray) -> list[Stack]:
        steps = np.where(self.steps > 0, self.steps, 1)
        rounded = self.origins + steps * np.rint((datasets - self.origins) / steps)
        return [
            (rows, rounded if self.steps.all() else np.where(self.steps > 0, rounded, datasets))
        ]


def _step(column: np.ndarray, finest: float) -> float:
    if len(np.unique(column)) > (1 - _REPEATED) * len(column):
        return 0.0
    step = lattice_step(column)
    if step <= finest * robust_scale(column):
        return 0.0
    # Distinct values count too, or the many zeros of censored data would make a lattice.
    shares = [on_lattice(values, column, step).mean() for values in (column, np.unique(column))]
    return step if shares[0] >= _ON_LATTICE and shares[1] > _DISTINCT else 0.0


@dataclass(frozen=True)
class Shortening:
    """A step that cuts a sample much longer than the data to ``n_rows``.

    Errors that come from the spread of simulations would otherwise be those of the larger sample.
    A series keeps its first rows, and so its dependence; other samples, which may be sorted, keep
    rows at random.
    """

    n_rows: int
    is_series: bool

    def __call__(self, rows: np.ndarray, datasets: np.ndarray) -> list[Stack]:
        m = datasets.shape[1]
        if m <= LONGER * self.n_rows:
            return [(rows, datasets)]
        if self.is_series:
            return [(rows, datasets[:, : self.n_rows])]
        chosen = np.sort(np.random.default_rng(m).choice(m, self.n_rows, replace=False))
        return [(rows, datasets.take(chosen, axis=1))]
