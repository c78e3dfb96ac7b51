"""A synthetic likelihood as the samplers see it: simulate replicates, estimate, repeat."""

from collections.abc import Callable
from typing import Any

import numpy as np

from skabc.methods.synthetic.densities import DENSITIES
from skabc.methods.synthetic.robust import robust
from skabc.samplers.tempering import Counted
from skabc.simulation import Simulation
from skabc.summaries import JointSummary

# Summaries held at once, whatever the budget.
_MAX_NUMBERS = 1_000_000
# Points, and estimates at each, that give the noise to about a tenth.
_NOISE_POINTS, _NOISE_REPEATS = 8, 8
NOISE_EVALUATIONS = _NOISE_POINTS * _NOISE_REPEATS


def fewest_replicates(n_summaries: int, shrinkage: Any) -> int:
    """The replicates below which there is no estimate."""
    return 4 if shrinkage else n_summaries + 4


class SimulatedLikelihood(Counted):
    """Maps points to rows of an `Estimate`'s fields, followed for a robust form by γ.

    ``n_replicates`` and ``density`` may be changed between calls. Failed replicates are left
    out, and the likelihood is multiplied by the share that did not fail, as it is in ABC.
    """

    def __init__(
        self,
        simulation: Simulation,
        summary: JointSummary,
        n_replicates: int,
        density: str,
        shrinkage: Any,
        form: str | None,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(self._simulate)
        self.simulation, self.n_replicates, self.density = simulation, n_replicates, density
        self._summary, self._shrinkage, self._form, self._rng = summary, shrinkage, form, rng

    def costs(self) -> dict[str, float]:
        return {"n_simulations": self.simulation.n_spent, "n_replicates": self.n_replicates}

    def limit(self, share: float = 1.0) -> int:
        """The count of evaluations at which this share of the remaining budget is spent."""
        left = self.simulation.remaining if share == 1 else share * self.simulation.planned
        return self.n_spent + int(left) // self.n_replicates

    def noise(self, points: np.ndarray) -> float:
        """The typical sd of the log-likelihood at some of these points."""
        chosen = self._rng.choice(points, _NOISE_POINTS).repeat(_NOISE_REPEATS, axis=0)
        values = np.ma.masked_invalid(self(chosen)[:, 0]).reshape(_NOISE_POINTS, -1)
        return float(np.ma.filled(np.ma.median(values.std(axis=1, ddof=1)), np.inf))

    def _simulate(self, points: np.ndarray) -> np.ndarray:
        f, m = len(self._summary.names), self.n_replicates
        # A robust form holds several matrices for each point.
        step = max(_MAX_NUMBERS // (f * max(m, 8 * f if self._form else f)), 1)
        parts = [
            self.simulation.run_replicated(
                points[start : start + step], self._summary, (m, f), self._reduce
            )
            for start in range(0, len(points), step)
        ]
        return np.concatenate(parts)

    def _reduce(self, replicates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        replicates -= self._summary.observed
        batch, m, f = replicates.shape
        kept = ~np.isnan(replicates[:, :, 0])
        if kept.all():
            return self._estimate(replicates, rng)
        rows, counts = np.full((batch, 2 + (2 * f if self._form else f)), np.nan), kept.sum(axis=1)
        for count in np.unique(counts[counts >= fewest_replicates(f, self._shrinkage)]):
            group = counts == count
            rows[group] = self._estimate(replicates[group][kept[group]].reshape(-1, count, f), rng)
            rows[group, 0] += np.log(count / m)
        return rows

    @np.errstate(all="ignore")  # A constant or overflowing summary gives NaN, which rejects.
    def _estimate(self, replicates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self._form is None:
            density: Callable[..., Any] = DENSITIES[self.density]
            return np.column_stack(density(replicates, self._shrinkage))
        estimate, gammas = robust(replicates, self._shrinkage, self._form, rng)
        return np.column_stack([*estimate, gammas])
