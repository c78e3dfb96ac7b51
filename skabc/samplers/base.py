"""The samplers' common interface: what they take, and what they return."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from skabc.problem.prior import Prior
from skabc.samplers.mixture import Mixture
from skabc.utils.chains import chain_ess
from skabc.utils.weights import effective_size

# Simulates once at each of (n, d) points. Returns distances (n,), or (n, 1 + f) with further
# columns to carry along; NaN marks a failed simulation.
Measure = Callable[[np.ndarray], np.ndarray]
# A count or, if it may rise during a run as it does when a checkpoint is continued, its source.
Budget = int | Callable[[], int]


class Round(NamedTuple):
    """Draws from one proposal, and what their simulations gave."""

    points: np.ndarray  # (n, d)
    outputs: np.ndarray  # (n, 1 + f), as from a `Measure`
    proposal: Mixture | None  # None is the prior
    n_drawn: int  # from the proposal, counting those outside the support
    # For a table, which is all that there is: each point's log of prior over proposal.
    table_weights: np.ndarray | None = None


Propose = Callable[[np.random.Generator], Mixture | None]
# Given how to propose and a size, the next round. A stored one has its own proposal and size.
Source = Callable[[Propose, int], Round]


def current(budget: Budget) -> int:
    """The budget as it stands now."""
    return budget() if callable(budget) else budget


@dataclass(frozen=True)
class Particles:
    """Weighted draws from a posterior."""

    points: np.ndarray  # (n, d)
    weights: np.ndarray  # (n,), summing to one
    outputs: np.ndarray  # (n, 1 + f): each draw's distance, and what was carried with it
    tolerance: float = np.nan
    n_chains: int | None = None  # set if the draws are Markov chains, one after another
    history: list[dict[str, float]] = field(default_factory=list)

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

    def record(self, prior: Prior, **spent: float) -> Self:
        """Add a row to the history: what was spent so far, and the state of these draws."""
        row = spent if np.isnan(self.tolerance) else spent | {"tolerance": self.tolerance}
        means = zip(prior.names, self.weights @ prior.values(self.points), strict=True)
        self.history.append(row | {"ess": self.ess} | {f"mean_{k}": mean for k, mean in means})
        return self


Worth = Callable[[Particles], float]


class Sampler(Protocol):
    """Samples prior(θ) P(distance ≤ ε | θ), with at most ``n_simulations`` simulations.

    ε is ``tolerance`` if that can be reached, and otherwise as small as the budget allows for an
    effective sample size of ``n_particles``. An adaptive sampler begins with the proposal
    ``start``, if one is given, in place of the prior; with ``lean`` it favours the closest draws.
    If the caller will reweight independent draws at ``tolerance``, ``final_ess`` gives the
    effective size that they then have.
    """

    def __call__(
        self,
        prior: Prior,
        measure: Measure,
        *,
        n_simulations: Budget,
        n_particles: int,
        tolerance: float | None,
        rng: np.random.Generator,
        start: Mixture | None = None,
        lean: bool = False,
        final_ess: Worth | None = None,
    ) -> Particles: ...
