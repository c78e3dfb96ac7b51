"""What samplers take, and what they return."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from skabc.problem.prior import Prior
from skabc.samplers.mixture import Mixture
from skabc.utils.chains import chain_ess
from skabc.utils.weights import effective_size, resample

# Simulates once at each of (n, d) points. Returns distances (n,), or (n, 1 + f) with further
# columns to carry along; NaN marks a failed simulation.
Measure = Callable[[np.ndarray], np.ndarray]
# Distances within this factor of each other differ by rounding alone, and count as tied.
TIE = 1 + 1e-10


class Round(NamedTuple):
    """Draws from one proposal, and what their simulations gave."""

    points: np.ndarray  # (n, d)
    outputs: np.ndarray  # (n, 1 + f), as from a `Measure`
    proposal: Mixture | None  # None is the prior
    n_drawn: int  # from the proposal, counting those outside the support
    # For a table, which is all that there is: each point's log of prior over proposal.
    table_weights: np.ndarray | None = None


# Simulates at so many draws of a proposal. A stored round has its own proposal and size.
Source = Callable[[Mixture | None, int], Round]


@dataclass(frozen=True)
class TableSource:
    """A `Source` that gives all the rows of a table, whatever is proposed."""

    read: Callable[[], Round]

    def __call__(self, proposal: Mixture | None, size: int) -> Round:
        return self.read()


@dataclass(frozen=True)
class Particles:
    """Weighted draws from a posterior."""

    points: np.ndarray  # (n, d)
    weights: np.ndarray  # (n,), summing to one
    outputs: np.ndarray  # (n, 1 + f): each draw's distance, and what was carried with it
    tolerance: float = np.nan
    n_chains: int | None = None  # set if the draws are Markov chains, one after another
    history: list[dict[str, float]] = field(default_factory=list)
    proposal: Mixture | None = None  # from which another run can start
    log_mass: float = np.nan  # of the prior, that the tolerance accepts

    @classmethod
    def from_chains(cls, points: np.ndarray, outputs: np.ndarray, **fields: Any) -> Self:
        """Join chains ``(chains, length, ·)`` end to end."""
        size = points.shape[0] * points.shape[1]
        return cls(
            points.reshape(size, -1),
            np.full(size, 1 / size),
            outputs.reshape(size, outputs.shape[2]),
            n_chains=len(points),
            **fields,
        )

    @property
    def ess(self) -> float:
        """The effective sample size; for chains, the least over the coordinates."""
        if self.n_chains is None:
            return effective_size(self.weights)
        return float(chain_ess(self.points.reshape(self.n_chains, -1, self.points.shape[1])).min())

    def draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """Equally weighted points ``(size, d)``, by resampling."""
        return self.points[resample(self.weights, size, rng)]

    def record(self, prior: Prior, **spent: float) -> Self:
        """Add a row to the history: what was spent so far, and the state of these draws."""
        row = spent if np.isnan(self.tolerance) else spent | {"tolerance": self.tolerance}
        means = zip(prior.names, self.weights @ prior.values(self.points), strict=True)
        self.history.append(row | {"ess": self.ess} | {f"mean_{k}": mean for k, mean in means})
        return self
