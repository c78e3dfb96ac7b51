"""Adaptive multiple importance sampling: the draws of many proposals as one weighted sample.

If round r made N_r draws from q_r, a draw's weight is prior(θ) / Σ_r N_r q_r(θ).

References
----------
Cornuet, Marin, Mira and Robert (2012), Scandinavian Journal of Statistics 39, 798-812.
"""

import numpy as np

from skabc.problem import Prior
from skabc.samplers.base import TIE, Round
from skabc.samplers.mixture import Mixture


class ImportanceSample:
    """The draws of some rounds, in the order of their first output, such as a distance."""

    def __init__(self, prior: Prior) -> None:
        self.prior = prior
        self.n_simulated = self._n_from_prior = 0
        self._proposals: list[tuple[float, Mixture]] = []
        self.points, self.outputs = np.empty((0, prior.dim)), np.empty((0, 1))
        self.log_prior, self.log_proposal = np.empty(0), np.empty(0)

    def __len__(self) -> int:
        return len(self.points)

    @property
    def distances(self) -> np.ndarray:
        return self.outputs[:, 0]

    @property
    def log_weights(self) -> np.ndarray:
        return self.log_prior - self.log_proposal

    def add(self, new: Round, cutoff: float = np.inf) -> None:
        """Allow for a round in all weights, and keep its draws with an output up to ``cutoff``."""
        self.n_simulated += len(new.points)
        if new.proposal is None:
            self._n_from_prior += new.n_drawn
            density = self.log_prior
        else:
            self._proposals.append((new.n_drawn, new.proposal))
            density = new.proposal.log_density(self.points)
        self.log_proposal = np.logaddexp(self.log_proposal, np.log(new.n_drawn) + density)
        kept = np.flatnonzero(np.isfinite(new.outputs[:, 0]) & (new.outputs[:, 0] <= cutoff))
        if not len(kept):
            return
        points, outputs = new.points.take(kept, 0), new.outputs.take(kept, 0)
        log_prior = self.prior.log_density(points)
        log_proposal = log_prior + (np.log(self._n_from_prior) if self._n_from_prior else -np.inf)
        if self._proposals:
            everyone = Mixture.join(self._proposals)
            log_proposal = np.logaddexp(log_proposal, everyone.log_density(points))
        if new.table_weights is not None:
            log_proposal -= new.table_weights[kept]
        self.outputs = np.concatenate([self.outputs, outputs]) if len(self) else outputs
        self.points = np.concatenate([self.points, points])
        self.log_prior = np.concatenate([self.log_prior, log_prior])
        self.log_proposal = np.concatenate([self.log_proposal, log_proposal])
        order = np.argsort(self.distances, kind="stable")
        # Far enough into a tail the prior's density underflows, and the draw has no weight.
        self._select(order[np.isfinite(self.log_prior[order])])

    def count(self, tolerance: float) -> int:
        """The number of draws within a tolerance."""
        return int(self.distances.searchsorted(tolerance * TIE, "right"))

    def cut(self, cutoff: float) -> None:
        """Drop the draws beyond a distance."""
        self._select(np.arange(self.distances.searchsorted(cutoff, "right")))

    def _select(self, rows: np.ndarray) -> None:
        self.points, self.outputs = self.points.take(rows, 0), self.outputs.take(rows, 0)
        self.log_prior, self.log_proposal = self.log_prior[rows], self.log_proposal[rows]
