"""The learned likelihood: log q(y | θ) = Σ log q(cell | its context, θ), by two sets of networks.

Each set trains on half of the simulations. Their mean is the likelihood, and their difference
shows the noise of training.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from skabc.methods.neural.coordinates import Inputs, Unbounded
from skabc.methods.neural.density import Density
from skabc.methods.neural.encoding import Cells, Encoder
from skabc.methods.neural.structure import Datasets, Structure, unsorted
from skabc.problem import Problem

# Cells for each step of training, and the most, which bounds the memory.
_CELLS_PER_STEP, _MAX_CELLS = 600, 1_500_000
# Cells of whole data sets that are held at once.
_BLOCK = 200_000
# The least tail probability that single precision resolves.
_LEAST_TAIL = 1e-7


@dataclass(frozen=True)
class Learned:
    """Parameters are coordinates ``u (n, d)`` of `Unbounded`."""

    inputs: Inputs
    encoder: Encoder
    members: tuple[tuple[Density, ...], ...]  # for each half, a density for each factor

    @classmethod
    def fit(
        cls,
        problem: Problem,
        structure: Structure,
        u: np.ndarray,
        datasets: Datasets,
        halves: np.ndarray,
        n_steps: int,
        previous: "Learned | None",
        rng: np.random.Generator,
    ) -> Self:
        """Train on simulations, from the ``previous`` networks where they suit."""
        inputs = Inputs.fit(Unbounded(problem.prior), u)
        encoder = Encoder.fit(problem, structure, datasets, rng)
        n_cells = min(_CELLS_PER_STEP * n_steps, _MAX_CELLS // len(encoder.columns))
        datasets = unsorted(datasets, rng) if encoder.context.exchangeable else datasets
        factors = encoder(datasets, n_rows=n_cells // len(u) + 1, rng=rng)
        members = []
        for half in (0, 1):
            starts = [*(previous.members[half] if previous else ()), *[None] * len(factors)]
            members.append(
                tuple(
                    Density.fit(
                        outcome,
                        min(encoder.context.n_sizes, len(cells.context)),
                        inputs(u),
                        cells,
                        halves == half,
                        n_steps,
                        start,
                        rng,
                    )
                    for outcome, cells, start in zip(
                        encoder.outcomes, factors, starts, strict=False
                    )
                )
            )
        return cls(inputs, encoder, tuple(members))

    def at(self, u: np.ndarray, factors: list[Cells]) -> np.ndarray:
        """``(n, 2)``: each member's log likelihood of one data set, at each point."""
        inputs = self.inputs(u)
        return np.column_stack(
            [
                sum(q.on_grid(inputs, cells) for q, cells in zip(member, factors, strict=True))
                for member in self.members
            ]
        )

    def scores(self, u: np.ndarray, factors: list[Cells]) -> np.ndarray:
        """``(2, n, 1 + d)``: each data set's log likelihood at its own point, and the gradient."""
        inputs = self.inputs(u)
        totals = np.array(
            [
                sum(
                    q.with_gradient(inputs, cells) for q, cells in zip(member, factors, strict=True)
                )
                for member in self.members
            ]
        )
        gradients = np.matvec(self.inputs.jacobian(u), totals[..., 1:])
        return np.concatenate([totals[..., :1], gradients], axis=2)

    def normal_scores(
        self, u: np.ndarray, factors: list[Cells], lengths: list[int], rng: np.random.Generator
    ) -> list[np.ndarray]:
        """``(m, k)`` for each data set: randomised quantile residuals at its own point.

        An atom, or a missing cell, has a standard normal draw: it is never surprising.
        """
        inputs, starts = self.inputs(u), np.cumulative_sum(lengths, include_initial=True)
        ranks = rng.random((starts[-1], len(self.encoder.columns)))
        for j, (outcome, cells) in enumerate(zip(self.encoder.columns, factors, strict=False)):
            if not len((cells := cells.take(cells.codes[2] == 0)).rows):
                continue
            low, high = np.mean([m[j].with_ranks(inputs, cells)[1:] for m in self.members], axis=0)
            places = starts[cells.owners] + cells.rows
            # Among categories, any other value is one that the model never gives.
            ranks[places, j] = low + (high - low) * ranks[places, j] if outcome.spreads else 1
        return np.split(
            ndtri(np.nan_to_num(ranks).clip(_LEAST_TAIL, 1 - _LEAST_TAIL)), starts[1:-1]
        )


def blocks(datasets: Datasets) -> Iterator[slice]:
    """Runs of data sets whose cells take little memory."""
    step = _BLOCK // max(1 if x is None else x.size for x in datasets) + 1
    return (slice(start, start + step) for start in range(0, len(datasets), step))
