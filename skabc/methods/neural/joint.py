"""The density of one observation of k numbers: a sparse regression, and a network for the rest."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import stats

from skabc.methods.neural.density import in_blocks
from skabc.methods.neural.encoding import Cells, Encoder
from skabc.methods.neural.outcomes import Form
from skabc.methods.neural.polynomials import monomials

# The most terms of the polynomial, and the simulations that each needs.
_MAX_TERMS, _PER_TERM = 130, 8
# Beyond this many sds, powers and codes stay as they are in the regression.
_REACH = 5.0
# Cells in a step of training, and the limits on its simulations.
_CELLS, _BATCHES = 1024, (32, 256)
# The form of continuous numbers, and the least room for atoms of any others.
_PLAIN, _ATOMS = Form(0, False, False), 8
# Passes over the simulations at which a network has long overfitted, and the fewest steps.
_MAX_EPOCHS, _MIN_STEPS = 60, 200
# The first rate of training.
_RATE = 0.006


@dataclass(frozen=True)
class Joint:
    """q(all the numbers | parameters), with the methods of a `Density`.

    Its `Cells` have a context ``(k, n)``, which is the numbers' codes, and codes ``(3, k, n)``.
    """

    form: Form
    dim: int
    degree: int
    used: np.ndarray  # (k,): numbers that count, and on which later ones depend
    slopes: np.ndarray  # (k, terms + k)
    fixed: dict[str, Any]
    weights: dict[str, Any]

    @classmethod
    def regress(
        cls, encoder: Encoder, dim: int, inputs: np.ndarray, cells: Cells, before: Form = _PLAIN
    ) -> Self:
        """The regression alone: of each number on a polynomial and on the earlier numbers."""
        columns, (k, n) = encoder.columns, cells.context.shape
        # A form with more room serves too, so that rounds seldom compile another.
        form = Form(*map(max, zip(before, *(column.form for column in columns), strict=True)))
        if form.lattice or form.n_atoms:
            form = Form(max(form.n_atoms, _ATOMS), True, True)
        known = np.ones(k, bool) if encoder.blank is None else ~encoder.blank[0]
        used = known & ~np.isin(np.arange(k), encoder.context.structure.unmatched)
        sizes = [monomials(inputs[:1, :dim], degree).shape[1] for degree in (2, 3)]
        degree = 1 + sum(size <= min(_MAX_TERMS, n / _PER_TERM) for size in sizes)
        blank = cls(form, dim, degree, used, np.empty(0), {}, {})
        design = blank._design(inputs[cells.owners], cells.context)
        # The design's far points would bend the polynomial where it matters.
        radii = (inputs[cells.owners, 1 : 1 + dim] ** 2).sum(axis=1) / (dim + 2)
        gram = (design.T / np.maximum(radii / 2, 1) ** 2) @ design
        slopes, p = np.zeros((k, len(gram))), len(gram) - k
        for j in range(k):
            candidates = np.r_[np.arange(p), p + np.flatnonzero(used[:j])]
            slopes[j, candidates] = stepwise(gram, candidates, p + j, n)
        scale = np.quantile(np.abs(cells.context - slopes @ design.T), 0.68, axis=1)
        steps = (cells.codes[1] - cells.codes[0]).mean(axis=1)
        log_odds = np.array([column.log_odds(form.n_atoms) for column in columns]).T
        bounds = np.array([column.coded_bounds for column in columns]).T.clip(-1e6, 1e6)
        fixed = {"scale": np.maximum(scale, steps / 3 + 1e-4), "log_odds": log_odds}
        fixed = {name: np.float32(x) for name, x in (fixed | {"bounds": bounds}).items()}
        return replace(blank, slopes=slopes, fixed=fixed | {"known": known})

    def fit(
        self,
        inputs: np.ndarray,
        cells: Cells,
        training: np.ndarray,
        n_steps: int,
        rng: np.random.Generator,
    ) -> Self:
        """Train on the data sets in the mask ``training``, and stop by the others."""
        from skabc.methods.neural import joint_network
        from skabc.methods.neural.training import train

        table, mask = self.table(inputs[cells.owners], cells), training[cells.owners]
        own, held_out = (table[part] if part.any() else table for part in (mask, ~mask))

        def score(weights: dict[str, Any]) -> float:
            terms = replace(self, weights=weights)._evaluate(joint_network.log_densities, held_out)
            return float(np.nan_to_num(terms.mean(), nan=-np.inf))

        weights = joint_network.initial_weights(inputs.shape[1], len(self.used), self.form, rng)
        n_steps = min(n_steps, max(_MAX_EPOCHS * len(own) // self._batch, _MIN_STEPS))
        given = joint_network.objective, self._batch
        weights = train(weights, self.fixed, self.form, own, n_steps, _RATE, rng, score, *given)
        return replace(self, weights=weights)

    @property
    def _batch(self) -> int:
        return int(np.clip(2 ** round(np.log2(_CELLS / len(self.used))), *_BATCHES))

    def _design(self, inputs: np.ndarray, codes: np.ndarray) -> np.ndarray:
        powers = monomials(inputs[:, 1 : 1 + self.dim].clip(-_REACH, _REACH), self.degree)
        return np.hstack([inputs, powers[:, 1 + self.dim :], codes.T.clip(-2 * _REACH, 2 * _REACH)])

    def table(self, inputs: np.ndarray, cells: Cells) -> np.ndarray:
        """A row for each data set: inputs, fitted values, standardised errors, and the cells."""
        fitted = self._design(inputs, cells.context) @ self.slopes.T
        errors = (cells.context.T - fitted) / self.fixed["scale"] * self.used
        codes = cells.codes.reshape(-1, len(inputs)).T
        return np.hstack([inputs, fitted, errors, codes], dtype=np.float32)

    def normal_log_densities(self, inputs: np.ndarray, cells: Cells) -> np.ndarray:
        """``(data sets,)``: a rough guess at `by_owner`, from the regression with normal errors."""
        k, (low, high, atoms) = len(self.used), cells.codes
        errors = self.table(inputs[cells.owners], cells)[:, -4 * k : -3 * k].T.clip(-_REACH, _REACH)
        terms = stats.norm.logpdf(errors) - np.log(self.fixed["scale"])[:, None]
        terms += np.log(np.where(high > low, high - low, 1))
        return np.bincount(cells.owners, (terms * (atoms == 0))[self.used].sum(axis=0), len(inputs))

    def _evaluate(self, function: Any, table: np.ndarray) -> np.ndarray:
        return in_blocks(function, self, [table.T], 2 * self._batch)

    def by_owner(self, inputs: np.ndarray, cells: Cells) -> np.ndarray:
        """``(data sets,)``: the log density of each one's numbers, at its own inputs."""
        from skabc.methods.neural import joint_network

        terms = self._evaluate(joint_network.log_densities, self.table(inputs[cells.owners], cells))
        return np.bincount(cells.owners, terms[self.used].sum(axis=0, dtype=float), len(inputs))

    def on_grid(self, inputs: np.ndarray, cells: Cells) -> np.ndarray:
        """``(points,)``: the log density of one data set at each of ``inputs``."""
        copies = cells.take(np.zeros(len(inputs), int))
        return self.by_owner(inputs, copies._replace(owners=np.arange(len(inputs))))

    def ranks(self, inputs: np.ndarray, cells: Cells) -> np.ndarray:
        """``(2, k, n)``: the distribution function at each cell's two ends."""
        from skabc.methods.neural import joint_network

        ends = self._evaluate(joint_network.ranks, self.table(inputs[cells.owners], cells))
        return ends.reshape(2, len(self.used), -1)


def stepwise(gram: np.ndarray, candidates: np.ndarray, target: int, n: int) -> np.ndarray:
    """Slopes on the candidates by forward selection, from the ``gram`` matrix of ``n`` rows.

    A term enters if it gains more than the best of as many useless ones would (Foster and George,
    1994), so summaries and parameters that do not matter to each other add no noise.
    """
    products, whole = gram[np.ix_(candidates, candidates)], gram[candidates, target]
    squares, covariances, left = np.diag(products).copy(), whole.copy(), gram[target, target]
    basis, chosen = np.empty((0, len(candidates))), []
    for _ in range(min(len(candidates), n // 4)):
        free = squares > 1e-9 * np.diag(products)
        gains = np.where(free, covariances**2 / np.maximum(squares, 1e-300), 0)
        best = int(gains.argmax())
        if n * gains[best] <= 2 * np.log(len(candidates)) * (left + 1e-12 * n):
            break
        row = (products[best] - basis[:, best] @ basis) / np.sqrt(squares[best])
        covariances -= row * covariances[best] / np.sqrt(squares[best])
        squares, left = squares - row**2, max(left - gains[best], 0)
        basis = np.vstack([basis, row])
        chosen.append(best)
    slopes = np.zeros(len(candidates))
    slopes[chosen] = np.linalg.solve(products[np.ix_(chosen, chosen)], whole[chosen])
    return slopes
