"""Paths that continue a series: each row is drawn given the data and the path so far.

A context is made of linear filters, of the past and of functions of it. So the data's part in
every future row is found once, and a step costs no pass over the data for each path.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from skabc.methods.forecasting.predictor import Part, Predictor
from skabc.methods.neural.context import Layout


class _Filter:
    """A linear function of earlier rows, at rows that follow those of ``past (..., n)``."""

    def __init__(self, apply: Callable[[np.ndarray], np.ndarray], past: np.ndarray, h: int) -> None:
        n = past.shape[-1]
        self.of_past = apply(np.pad(past, [(0, 0)] * (past.ndim - 1) + [(0, h)]))[..., n:]
        self.weights = (apply(np.eye(h, n + h, n)) - apply(np.zeros(n + h)))[:, n:]
        self.inputs = np.empty(0)

    def __call__(self, x: np.ndarray, step: int) -> np.ndarray:
        """Its value at a step, whose own input ``x (..., 1)`` is kept for the later ones."""
        if not step:
            self.inputs = np.empty((len(self.weights), *x.shape))
        self.inputs[step] = x
        return self.of_past[..., [step]] + np.tensordot(
            self.weights[:step, step], self.inputs[:step], 1
        )


class _Window:
    """Stands for the layout of a whole series: first of its ``n`` known rows, then of one more."""

    def __init__(self, whole: Layout, n: int) -> None:
        self._whole, self._n = whole, n
        self._filters: list[_Filter] = []
        self.move(None)

    def move(self, step: int | None) -> None:
        """Get ready for a pass of the context over a future row or, if None, the known ones."""
        self._step, self._calls = step, iter(self._filters)
        self.rows = slice(self._n) if step is None else slice(self._n + step, self._n + step + 1)
        self.order, self.counts, self.sizes, self.covariates = (
            part[..., self.rows] for part in vars(self._whole).values()
        )

    def _filtered(self, apply: Callable[[np.ndarray], np.ndarray], x: np.ndarray) -> np.ndarray:
        if self._step is not None:
            return next(self._calls)(x, self._step)
        h = len(self._whole.order) - self._n
        self._filters.append(_Filter(apply, x, h))
        return apply(np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, h)]))[..., : self._n]

    def lag(self, x: np.ndarray, *arguments: Any) -> np.ndarray:
        return self._filtered(lambda x: self._whole.lag(x, *arguments), x)

    def total(self, x: np.ndarray, *arguments: Any) -> np.ndarray:
        return self._filtered(lambda x: self._whole.total(x, *arguments), x)


class Continuation:
    """The features of each row after the first ``n`` of a series, for many paths at once."""

    def __init__(self, predictor: Predictor, n: int, aside: np.ndarray | None) -> None:
        self._predictor, self._window = predictor, _Window(predictor.layout, n)
        self._pass(None, predictor.codes(predictor.values, aside)[..., :n])

    def _pass(self, step: int | None, codes: np.ndarray) -> np.ndarray:
        self._window.move(step)
        places = np.arange(self._window.rows.stop)[self._window.rows]
        context = Part.of(self._predictor.context, places, self._window)
        return self._predictor.features(context, codes, np.zeros(1, int))

    def features(self, step: int, values: np.ndarray) -> np.ndarray:
        """``(features, paths, 1)``. The last ``values (paths, k, 1)`` given for a step are kept."""
        return self._pass(step, self._predictor.codes(values))


def paths(
    predictor: Predictor, u: np.ndarray, n: int, aside: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray:
    """``(len(u), steps, k)``: for each draw of the parameters, the predictor's rows after ``n``."""
    _, k, m = predictor.values.shape
    result, series = np.zeros((len(u), k, m - n)), Continuation(predictor, n, aside)
    for step in range(m - n):
        values = result[..., step : step + 1]
        features = series.features(step, values)
        for j in range(k):
            law = predictor.law(j, u, features, values)[0].apart()
            # One draw from each slice, which steadies the paths' quantiles.
            values[:, j, 0] = law.quantile((rng.permutation(len(u)) + rng.random(len(u))) / len(u))
        series.features(step, values)
    return result.swapaxes(1, 2)
