"""The simulations that a distance or a summary may ask for while it is fitted."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from skabc.problem.layout import Layout
from skabc.problem.prior import Draw
from skabc.simulation.tasks import Statistic

if TYPE_CHECKING:
    from skabc.simulation.run import Simulation


@dataclass(frozen=True)
class Pilot:
    """Simulations at draws from the prior, or from ``draw``. They count against the budget."""

    simulation: "Simulation"
    rng: np.random.Generator
    draw: Draw | None = None

    @property
    def names(self) -> list[str]:
        """The names of the free parameters."""
        return self.simulation.prior.names

    @property
    def covariates(self) -> np.ndarray | None:
        """The X of a regression."""
        return self.simulation.problem.covariates

    @property
    def layout(self) -> Layout | None:
        """The form of the data, unless a step has changed them."""
        return None if self.simulation.problem.steps else self.simulation.problem.layout

    @property
    def groups(self) -> np.ndarray | None:
        """The rows' groups, as integers from 0."""
        return self.simulation.problem.groups

    def __call__(self, size: int) -> list[np.ndarray]:
        """Up to ``size`` data sets, for at most a tenth of the budget that is left."""
        datasets = self.simulation.collect(self._points(size), "pilot")[1]
        return [data for data in datasets if data is not None]

    def pairs(self, size: int, statistic: Statistic, width: int) -> tuple[np.ndarray, np.ndarray]:
        """Likewise, parameter values ``(n, len(names))`` and their statistics ``(n, width)``."""
        points, statistics = self.simulation.near(
            self._points(size), statistic, (width,), 1, "pilot"
        )
        kept = ~np.isnan(statistics[:, 0])
        return self.simulation.prior.values(points)[kept], statistics[kept]

    def _points(self, size: int) -> np.ndarray:
        size = max(min(size, self.simulation.remaining // 10), 1)
        return self.simulation.prior.draw_inside(size, self.rng, self.draw)[0]
