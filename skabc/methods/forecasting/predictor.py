"""A learned likelihood, applied to the fitted rows and to any that follow them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import special

from skabc.methods.forecasting.law import Law
from skabc.methods.neural.context import Context, Layout
from skabc.methods.neural.encoding import Cells
from skabc.methods.neural.likelihood import Learned
from skabc.problem import Problem


@dataclass(frozen=True)
class Part(Context):
    """A context for some ``places`` of a longer layout, which have a layout of their own."""

    places: Any = None

    @classmethod
    def of(cls, context: Context, places: np.ndarray, layout: Any) -> Self:
        fields: dict[str, Any] = vars(context) | {"_layouts": {len(places): layout}}
        return cls(**fields, places=places)

    def _pattern(self, m: int) -> np.ndarray:
        return super()._pattern(self.places[-1] + 1)[..., self.places]


class Predictor:
    """Networks for the ``m`` rows of a ``problem``, which begin with those that they learned.

    Values and codes are ``(data sets, k, rows)``, with the rows in the order of `layout`.
    """

    def __init__(self, learned: Learned, problem: Problem) -> None:
        self.learned, self.encoder, own = learned, learned.encoder, learned.encoder.context
        self.n_learned, m = len(own.problem.observed), len(problem.observed)
        self.layout = own.layout(m) if m == self.n_learned else _longer_layout(own.problem, problem)
        self.context = replace(own, _layouts={m: self.layout})
        self.values = self.arranged(problem.observed[None])
        self._anchors = [
            next(iter(x[(outcome.which_atom(x) == 0) & ~np.isnan(x)]), 0.0)
            for outcome, x in zip(self.encoder.columns, self.values[0], strict=True)
        ]
        self._held = None
        if m > self.n_learned and own.structure.position:
            self._held = _of_position(own, len(self._anchors))

    def arranged(self, datasets: np.ndarray) -> np.ndarray:
        """Data sets ``(b, m)`` or ``(b, m, k)``, as values."""
        return np.atleast_3d(datasets)[:, self.layout.order].swapaxes(1, 2)

    def codes(self, values: np.ndarray, aside: np.ndarray | None = None) -> np.ndarray:
        """What later rows see of values. The fitted rows ``aside`` are filled in, as in the fit."""
        codes = self.encoder.codes(values)
        codes = codes if self.context.missing else np.nan_to_num(codes)
        if aside is not None and aside.any():
            # Only from the fitted rows, or a held-out row would inform its own prediction.
            places = np.flatnonzero(self.layout.order < len(aside))
            layout = Layout(*(part[..., places] for part in vars(self.layout).values()))
            context = Part.of(self.context, places, replace(layout, sizes=_sizes(layout.counts)))
            codes[..., places] = context.fill(codes[..., places], aside[layout.order])
        return codes

    def features(self, context: Context, codes: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """``(features, data sets, len(rows))``: what is known before these rows."""
        features = context(codes, rows)
        if self._held is not None:
            # The model does not change with time, so the last position stands for later ones.
            later = context.layout(codes.shape[2]).order[rows] >= self.n_learned
            held = self._held[:, None, None]
            features = np.where(later & ~np.isnan(held), held, features)
        if self.encoder.length is not None:
            length = np.full((1, *features.shape[1:]), np.log(self.n_learned))
            features = np.vstack([features, length])
        return features

    def law(
        self, j: int, u: np.ndarray, features: np.ndarray, values: np.ndarray
    ) -> tuple[Law, np.ndarray]:
        """The law of column j given the earlier columns, and its log density ``(S, n)``.

        ``u`` is ``(S, d)``. ``features`` and ``values`` broadcast to ``(features, S, n)`` and
        ``(S, k, n)``. The draws take turns among the likelihood's members.
        """
        from skabc.methods.forecasting.outputs import stacked

        outcome, members = self.encoder.columns[j], self.learned.members
        shape, inputs = (len(u), features.shape[2]), self.learned.inputs(u)
        codes = self.encoder.codes(values).swapaxes(0, 1)
        earlier = self.encoder.earlier(codes.reshape(len(codes), -1), j)
        parts = (
            features,
            earlier.reshape(len(earlier), *codes.shape[1:]),
            outcome.encode(values[:, j]),
            np.arange(len(u))[None, :, None],
        )
        room = max(member[j].form.n_atoms for member in members)
        outputs = np.empty(0)
        for i, member in enumerate(members[: len(u)]):
            own = [np.broadcast_to(x, (len(x), *shape))[:, i :: len(members)] for x in parts]
            *context, cells, [owners] = (x.reshape(len(x), own[-1].size) for x in own)
            found = member[j].by_cell(
                stacked, inputs, Cells(np.vstack(context, dtype=np.float32), cells, owners, owners)
            )
            outputs = outputs if i else np.empty((len(found), *shape))
            outputs[:, i :: len(members)] = found.reshape(len(found), -1, shape[1])
        column = values[:, j]
        densities = outputs[0] + outcome.log_jacobian(column)
        densities = np.where(np.isnan(column) & (outcome.which_atom(column) == 0), 0.0, densities)
        return Law.of(outcome, self._anchors[j], outputs[1:], room), densities


def _longer_layout(fitted: Problem, problem: Problem) -> Layout:
    """With the covariates on the scale that the fitted rows gave them."""
    m = len(problem.observed)
    if fitted.covariates is None or problem.covariates is None:
        return Layout.of(problem, m, np.empty((m, 0)))
    old, new = (x.reshape(len(x), -1) for x in (fitted.covariates, problem.covariates))
    varying = old.std(axis=0) > 0
    return Layout.of(problem, m, (new - old.mean(axis=0))[:, varying] / old.std(axis=0)[varying])


def _sizes(counts: np.ndarray) -> np.ndarray:
    """The size of each row's group, from the number of rows before it there."""
    sizes = np.diff(np.flatnonzero(np.r_[counts, 0] == 0))
    return sizes.repeat(sizes)


def _of_position(context: Context, k: int) -> np.ndarray:
    """The features of the last fitted row that no data can change, and NaN for the others."""
    n, rng = len(context.problem.observed), np.random.default_rng(0)
    codes = rng.standard_normal((2, k, n))
    if context.missing:
        codes[0, :, -2] = np.nan
    one, other = context(codes, np.array([n - 1]))[..., 0].T
    return np.where(one == other, one, np.nan)


def log_mean(log_values: np.ndarray) -> np.ndarray:
    """Over the first axis."""
    return special.logsumexp(log_values, axis=0) - np.log(len(log_values))
