"""A data set as a chain of numbers, each with the context on which it may depend.

The chain is: whether the simulation succeeded, its number of rows, and then each row's columns.
Each link is a factor of the likelihood, with networks of its own. The first two are left out
where the simulations never vary in them. The numbers of one observation are a single factor.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from skabc.methods.neural.context import Context, squash
from skabc.methods.neural.outcomes import Outcome, describe
from skabc.methods.neural.structure import Datasets, Structure
from skabc.problem import Problem
from skabc.simulation.identity import digest
from skabc.utils.samples import is_sorted

# Cells that are encoded at once, and that show a column's kind and the linear fits.
_BLOCK, _DESCRIBED = 50_000, 40_000
# A series has exploded where its sd is this many times the data's, and most simulations'.
_EXPLODED = 10.0
# A series is near the data within this many times their range.
_NEAR = 5.0
# The place in a series, as a share of it, at which a row is twice as likely to be trained on.
_EARLY = 0.03


class Cells(NamedTuple):
    """The numbers of one factor, in the order of their data sets."""

    context: np.ndarray  # (features, n)
    codes: np.ndarray  # (3, n): see `Outcome.encode`
    owners: np.ndarray  # (n,): the data set of each
    rows: np.ndarray  # (n,): and its row there, or -1 for a number of the whole data set

    def take(self, chosen: np.ndarray | slice) -> "Cells":
        return Cells(*(part[..., chosen] for part in self))


@dataclass(frozen=True)
class Encoder:
    """Maps data sets to the `Cells` of each factor: the columns first, and then any others."""

    context: Context
    columns: tuple[Outcome, ...]
    blank: np.ndarray | None  # (n, k): cells that the data lack, and that the model says nothing of
    length: Outcome | None
    success: Outcome | None
    ceiling: np.ndarray | None = None  # (k,): on the first features, which are log variances

    @property
    def outcomes(self) -> list[Outcome]:
        return [*self.columns, *filter(None, (self.length, self.success))]

    @property
    def vector(self) -> bool:
        return self.context.structure.vector

    def for_problem(self, problem: Problem) -> Self | None:
        """The encoder for other data of the same model; None if they need other networks."""
        old, observed = self.context.problem, _table(problem.compared, self.context.structure)
        if observed.shape[1] != len(self.columns):
            return None
        blank = _blank(observed, self.columns)
        if digest(blank) != digest(self.blank):
            return None
        if digest((old.covariates, old.groups)) != digest((problem.covariates, problem.groups)):
            return None
        other = replace(self, context=replace(self.context, problem=problem))
        wild = (
            self.ceiling is not None and (other._highs() + np.log(_EXPLODED) > self.ceiling).any()
        )
        return None if wild else other

    @classmethod
    def fit(
        cls,
        problem: Problem,
        structure: Structure,
        datasets: Datasets,
        rng: np.random.Generator,
        anchored: bool = False,
    ) -> Self:
        """Describe simulations, of which some have succeeded.

        If ``anchored``, series that wander far from the data do not set the scales.
        """
        observed = _table(problem.compared, structure)
        tables = [_table(x, structure) for x in datasets if x is not None]
        lengths, k = np.array([len(x) for x in tables]), observed.shape[1]
        _check_shapes(problem, structure, observed, tables)
        if anchored and structure.memory:
            tables = _near(observed, tables)
        each = max(_DESCRIBED // len(tables), 20)
        some = [x if len(x) <= each else x[rng.choice(len(x), each, replace=False)] for x in tables]
        owners = np.arange(len(some)).repeat([len(x) for x in some])
        columns = tuple(describe(values, owners) for values in np.concatenate(some).T)
        blank = _blank(observed, columns)
        length = success = None
        if np.ptp(lengths):
            length = describe(lengths.astype(float), np.arange(len(lengths)))
        if len(lengths) < len(datasets):
            shares = np.array([1e-9, len(datasets) - len(lengths), len(lengths)]) / len(datasets)
            success = Outcome(np.array([0.0, 1.0]), shares, 0.0, (-np.inf, np.inf), None)
        missing = blank is not None or any(np.isnan(column.atoms).any() for column in columns)
        encoder = cls(Context(problem, structure, missing), columns, blank, length, success)
        if not structure.position:
            return encoder
        lengths = np.array([len(x) for x in tables])
        m = int(np.quantile(lengths, 0.25, method="lower"))
        chosen = rng.permutation(np.flatnonzero(lengths >= m))[: max(3 * _DESCRIBED // (m * k), 8)]
        stack = encoder._arrange(np.stack([tables[i][:m] for i in chosen]))
        codes = encoder.codes(stack)
        sizes = np.abs(np.nan_to_num(codes)).max(axis=(1, 2))
        tame = sizes <= max(_EXPLODED**2, np.quantile(sizes, 0.4))
        return replace(encoder, context=encoder.context.fit(codes[tame]))

    def _arrange(self, stack: np.ndarray) -> np.ndarray:
        """``(data sets, m, k)`` as ``(data sets, k, m)``, blanked, in the layout's order."""
        m = stack.shape[1]
        if self.blank is not None:
            stack = np.where(np.resize(self.blank, stack.shape[1:]), np.nan, stack)
        return stack[:, self.context.layout(m).order].swapaxes(1, 2)

    def codes(self, values: np.ndarray) -> np.ndarray:
        return np.stack([c.as_context(values[:, j]) for j, c in enumerate(self.columns)], axis=1)

    def __call__(
        self,
        datasets: Datasets,
        aside: np.ndarray | None = None,
        n_rows: int | None = None,
        rng: np.random.Generator | None = None,
    ) -> list[Cells]:
        """The cells of all rows, or of ``n_rows`` at random from each data set.

        The values in the rows ``aside (n,)`` enter no later row's context.
        """
        if self.vector:
            return [self._joint(datasets), *self._whole(datasets)]
        parts: list[list[Cells]] = [[] for _ in self.columns]
        for owners, stack in self._stacks(datasets):
            m, values = stack.shape[1], self._arrange(stack)
            layout, codes = self.context.layout(m), self.codes(values)
            rows = np.arange(m)
            if rng is not None and n_rows is not None:
                rows = self._for_training(m, min(n_rows, m), rng)
            past = codes
            if aside is not None:
                past = self.context.fill(codes, np.resize(aside, m)[layout.order])
            features = self.context(past, rows).reshape(-1, len(owners) * len(rows))
            if self.length is not None:
                features = np.vstack([features, np.full((1, features.shape[1]), np.log(m))])
            current = codes[..., rows].swapaxes(0, 1).reshape(len(parts), -1)
            places = owners.repeat(len(rows)), np.tile(layout.order[rows], len(owners))
            for j, outcome in enumerate(self.columns):
                column = values[:, j, rows].ravel()
                context = np.vstack([features, self.earlier(current, j)], dtype=np.float32)
                cells = Cells(context, outcome.encode(column), *places)
                known = ~np.isnan(column) | (cells.codes[2] > 0)
                parts[j].append(cells if known.all() else cells.take(known))
        return [_join(part) for part in parts] + self._whole(datasets)

    def unsorted(self, datasets: Datasets, rng: np.random.Generator) -> Datasets:
        """If the simulator sorts independent rows, those in random order: any are then a sample."""
        some = [x for x in datasets[:20] if x is not None]
        if not (self.context.exchangeable and any(map(is_sorted, some))):
            return datasets
        return [None if x is None else rng.permutation(x) for x in datasets]

    def _for_training(self, m: int, size: int, rng: np.random.Generator) -> np.ndarray:
        """Rows at random. The first of a series are likelier, since their laws differ."""
        keys = rng.exponential(size=m)
        if self.context.structure.memory and self.context.problem.groups is None:
            keys /= 1 + _EARLY * m / np.arange(1, m + 1)
        return np.sort(np.argsort(keys)[:size])

    def with_ceiling(self, factors: list[Cells]) -> Self:
        """The encoder for which `tame` knows what is far beyond the data and these simulations."""
        if not self.context.n_sizes or not len(factors[0].rows):
            return self
        usual = np.quantile(factors[0].context[: len(self.columns)], 0.4, axis=1)
        return replace(self, ceiling=np.maximum(usual, self._highs()) + 2 * np.log(_EXPLODED))

    def _highs(self) -> np.ndarray:
        cells = self([self.context.problem.compared])[0]
        return np.quantile(cells.context[: len(self.columns)], 0.9, axis=1)

    def tame(self, factors: list[Cells]) -> list[Cells]:
        """Without the cells that follow an explosion, which would drown those like the data's.

        To choose cells by their past leaves their law given that past as it is.
        """
        if self.ceiling is None:
            return factors
        k = len(self.columns)
        masks = [
            np.asarray((self.ceiling > cells.context[:k].T).all(axis=1)) for cells in factors[:k]
        ]
        pairs = zip(factors, masks, strict=False)
        return [cells if kept.all() else cells.take(kept) for cells, kept in pairs] + factors[k:]

    def _joint(self, datasets: Datasets) -> Cells:
        owners = np.flatnonzero([x is not None for x in datasets])
        values = np.reshape([x for x in datasets if x is not None], (-1, len(self.columns))).T
        pairs = list(zip(self.columns, values, strict=True))
        context = squash(np.nan_to_num([outcome.as_context(x) for outcome, x in pairs]))
        codes = np.stack([outcome.encode(x) for outcome, x in pairs], axis=1)
        return Cells(context, codes, owners, np.zeros_like(owners))

    def spread_rows(self, dataset: np.ndarray) -> np.ndarray:
        """Which rows have a number that is no atom. Only those can be outliers."""
        pairs = zip(self.columns, _table(dataset, self.context.structure).T, strict=True)
        return np.any([(c.which_atom(x) == 0) & ~np.isnan(x) for c, x in pairs], axis=0)

    def earlier(self, codes: np.ndarray, j: int) -> np.ndarray:
        """The columns before the j-th, and zeros for the others, so that all have one shape."""
        earlier = np.where(np.arange(len(codes) - 1)[:, None] < j, codes[:-1], 0)
        filled = squash(np.nan_to_num(earlier))
        return np.vstack([filled, np.isnan(earlier)]) if self.context.missing else filled

    def _whole(self, datasets: Datasets) -> list[Cells]:
        lengths = np.array([0.0 if x is None else len(x) for x in datasets])
        factors = [
            (self.length, lengths, lengths > 0),
            (self.success, 1.0 * (lengths > 0), lengths >= 0),
        ]
        return [
            Cells(
                np.empty((0, kept.sum()), np.float32),
                outcome.encode(values[kept]),
                np.flatnonzero(kept),
                np.full(kept.sum(), -1),
            )
            for outcome, values, kept in factors
            if outcome is not None
        ]

    def _stacks(self, datasets: Datasets) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        tables = {
            i: _table(x, self.context.structure) for i, x in enumerate(datasets) if x is not None
        }
        owners, sizes = np.array(list(tables)), np.array([x.size for x in tables.values()])
        for size in np.unique(sizes):
            same = owners[sizes == size]
            for block in np.array_split(same, min(len(same) * size // _BLOCK + 1, len(same))):
                yield block, np.stack([tables[i] for i in block])

    def log_jacobian(self, dataset: np.ndarray) -> float:
        """What takes the log density of a data set's codes to its own units."""
        table = _table(dataset, self.context.structure)
        terms = [c.log_jacobian(x).sum() for c, x in zip(self.columns, table.T, strict=True)]
        return float(np.delete(terms, list(self.context.structure.unmatched)).sum())


def _near(observed: np.ndarray, tables: list[np.ndarray]) -> list[np.ndarray]:
    """The tables that keep near the data's range, and in any case the nearest."""
    low, high = np.fmin.reduce(observed), np.fmax.reduce(observed)
    widths = np.where(high > low, high - low, np.inf)
    gaps = np.array([np.nan_to_num(np.fmax(low - x, x - high) / widths).max() for x in tables])
    limit = max(_NEAR, np.quantile(gaps, 0.25, method="higher"))
    return [x for x, gap in zip(tables, gaps, strict=True) if gap <= limit]


def _blank(observed: np.ndarray, columns: tuple[Outcome, ...]) -> Any:
    blank = np.isnan(observed) & ~np.array([np.isnan(column.atoms).any() for column in columns])
    return blank if blank.any() else None


def _table(dataset: np.ndarray, structure: Structure) -> np.ndarray:
    return dataset.reshape(1, -1) if structure.vector else np.atleast_2d(dataset.T).T


def _join(parts: list[Cells]) -> Cells:
    if not parts:
        return Cells(np.empty((0, 0)), np.empty((3, 0)), np.empty(0, int), np.empty(0, int))
    return Cells(*(np.concatenate(part, axis=-1) for part in zip(*parts, strict=True)))


def _check_shapes(
    problem: Problem, structure: Structure, observed: np.ndarray, tables: list[np.ndarray]
) -> None:
    aligned = structure.vector or problem.covariates is not None or problem.groups is not None
    for table in tables:
        if aligned and table.shape != observed.shape:
            raise ValueError(
                f"A simulation has {table.size:,} numbers, and the data {observed.size:,}. With "
                "covariates, groups or structure='vector', the simulator must return one row for "
                "each row of the data, and a transformer must keep them."
            )
