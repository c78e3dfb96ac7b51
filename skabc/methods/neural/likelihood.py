"""The learned likelihood: log q(y | θ) = Σ log q(cell | its context, θ), by two sets of networks.

Each set trains on half of the simulations. Their mean is the likelihood, and their difference
shows the noise of training. One observation gives far fewer examples, so there each of several
trains on nine tenths.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import ndtri

from skabc.methods.neural.coordinates import Inputs, Unbounded
from skabc.methods.neural.density import Density
from skabc.methods.neural.encoding import Cells, Encoder
from skabc.methods.neural.joint import Joint
from skabc.methods.neural.structure import Datasets, Structure
from skabc.problem import Problem

# Cells for each step of training, and the most, which bounds the memory.
_CELLS_PER_STEP, _MAX_CELLS = 600, 1_500_000
# Cells of whole data sets that are held at once.
_BLOCK = 200_000
# The least tail probability that single precision resolves.
_LEAST_TAIL = 1e-7
# Simulations are numbered by these many folds, and one observation's members by their steps.
N_FOLDS, _STEPS_PER_MEMBER, _MAX_MEMBERS = 10, 250, 4


@dataclass(frozen=True)
class Learned:
    """Parameters are coordinates ``u (n, d)`` of `Unbounded`."""

    inputs: Inputs
    encoder: Encoder
    members: tuple[tuple[Any, ...], ...]  # each has a `Density` for each factor, or a `Joint`
    n_simulations: int = 0  # on which they trained
    from_prior: tuple[int, int] = (0, 0)  # its simulations, and those that succeeded

    @classmethod
    def fit(
        cls,
        problem: Problem,
        structure: Structure,
        u: np.ndarray,
        datasets: Datasets,
        folds: np.ndarray,
        n_steps: int,
        previous: "Learned | None",
        rng: np.random.Generator,
    ) -> Self:
        """Train on simulations, from the ``previous`` networks where they suit."""
        inputs = Inputs.fit(Unbounded(problem.prior), u)
        encoder = Encoder.fit(problem, structure, datasets, rng, anchored=previous is not None)
        n_cells = min(_CELLS_PER_STEP * n_steps, _MAX_CELLS // len(encoder.columns))
        datasets = encoder.unsorted(datasets, rng)
        factors = encoder(datasets, n_rows=n_cells // len(u) + 1, rng=rng)
        if previous is not None:  # The first networks, or a table's, are for any data.
            encoder = encoder.with_ceiling(factors)
            factors = encoder.tame(factors)
        values, outcomes = inputs(u), encoder.outcomes
        masks = [folds % 2 == half for half in (0, 1)]
        members: list[list[Any]] = [[], []]
        if structure.vector:
            n_members = np.clip(
                n_steps // max(_STEPS_PER_MEMBER, 5 * len(encoder.columns)), 2, _MAX_MEMBERS
            )
            masks, cells = [folds != fold for fold in range(n_members)], factors.pop(0)
            before = [previous.members[0][0].form] if previous and previous.encoder.vector else []
            joint = Joint.regress(encoder, u.shape[1], values, cells, *before)
            outcomes = outcomes[len(encoder.columns) :]
            members = [[joint.fit(values, cells, mask, n_steps, rng)] for mask in masks]
        for i, (member, mask) in enumerate(zip(members, masks, strict=True)):
            suits = previous is not None and not (structure.vector or previous.encoder.vector)
            starts = iter(previous.members[i] if previous and suits else ())
            for outcome, cells in zip(outcomes, factors, strict=True):
                n_sizes, start = (
                    min(encoder.context.n_sizes, len(cells.context)),
                    next(starts, None),
                )
                member.append(
                    Density.fit(outcome, n_sizes, values, cells, mask, n_steps, start, rng)
                )
        return cls(inputs, encoder, tuple(map(tuple, members)), len(u))

    def for_problem(self, problem: Problem) -> Self | None:
        """The same networks for other data, or another prior with the same bounds, if they suit."""
        if (encoder := self.encoder.for_problem(problem)) is None:
            return None
        inputs = replace(self.inputs, space=Unbounded(problem.prior))
        return replace(self, inputs=inputs, encoder=encoder)

    def log_densities(self, u: np.ndarray, datasets: Datasets) -> np.ndarray:
        """``(members, n)``: of each data set at its own point, in its own units."""
        inputs, factors = self.inputs(u), self.encoder(datasets)
        totals = [
            sum(q.by_owner(inputs, cells) for q, cells in zip(member, factors, strict=True))
            for member in self.members
        ]
        return np.add(totals, [0 if x is None else self.encoder.log_jacobian(x) for x in datasets])

    def at(self, u: np.ndarray, factors: list[Cells]) -> np.ndarray:
        """``(n, members)``: each member's log likelihood of one data set, at each point."""
        inputs = self.inputs(u)
        return np.column_stack(
            [
                sum(q.on_grid(inputs, cells) for q, cells in zip(member, factors, strict=True))
                for member in self.members
            ]
        )

    def in_turns(self, u: np.ndarray, factors: list[Cells]) -> np.ndarray:
        """``(n,)``: about the mean of `at`, for the cost of one member: each takes some rows."""
        inputs, totals = self.inputs(u), np.zeros(len(u))
        for i, member in enumerate(self.members):
            for q, cells in zip(member, factors, strict=True):
                totals += q.on_grid(inputs, cells.take(slice(i, None, len(self.members))))
        return totals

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
        for j, (cells, (low, high)) in enumerate(self._ranks(inputs, factors)):
            places, spreads = starts[cells.owners] + cells.rows, self.encoder.columns[j].spreads
            # Among categories, any other value is one that the model never gives.
            ranks[places, j] = low + (high - low) * ranks[places, j] if spreads else 1
        return np.split(
            ndtri(np.nan_to_num(ranks).clip(_LEAST_TAIL, 1 - _LEAST_TAIL)), starts[1:-1]
        )

    def _ranks(self, inputs: np.ndarray, factors: list[Cells]) -> Iterator[tuple[Cells, Any]]:
        """For each column, the cells that are no atom, and the distribution function at them."""
        if self.encoder.vector:
            cells, known = factors[0], self.members[0][0].fixed["known"]
            ends = np.mean([member[0].ranks(inputs, cells) for member in self.members], axis=0)
            for j, spread in enumerate((cells.codes[2] == 0) & known[:, None]):
                yield cells.take(spread), ends[:, j, spread]
            return
        for j, cells in enumerate(factors[: len(self.encoder.columns)]):
            cells = cells.take(cells.codes[2] == 0)
            yield cells, np.mean([m[j].with_ranks(inputs, cells)[1:] for m in self.members], axis=0)


def blocks(datasets: Datasets) -> Iterator[slice]:
    """Runs of data sets whose cells take little memory."""
    step = _BLOCK // max(1 if x is None else x.size for x in datasets) + 1
    return (slice(start, start + step) for start in range(0, len(datasets), step))
