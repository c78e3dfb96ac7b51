"""Simulations at hand."""

from typing import NamedTuple

import numpy as np


class Sample(NamedTuple):
    """Simulations: coordinates ``(n, d)``, and a data set for each, or None where it failed."""

    u: np.ndarray
    datasets: list[np.ndarray | None]

    def take(self, rows: np.ndarray) -> "Sample":
        rows = np.arange(len(self.u))[rows]
        return Sample(self.u[rows], [self.datasets[row] for row in rows])

    def join(self, other: "Sample") -> "Sample":
        return Sample(np.vstack([self.u, other.u]), self.datasets + other.datasets)

    @property
    def successes(self) -> list[np.ndarray]:
        return [x for x in self.datasets if x is not None]
