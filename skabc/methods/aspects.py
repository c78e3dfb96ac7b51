"""Statistics that describe any data set, in groups that each show one way for a model to fail.

All are of normal scores: each column on the axis that makes the fitted model standard normal. So
they have light tails and no units, whatever the model.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.polynomial.legendre import legvander
from scipy import special, stats

from skabc.methods.column_scores import ColumnScores
from skabc.utils.autocorrelation import autocorrelations, standardise

DESCRIPTIONS = {
    "shape": "smooth departures of the distribution",
    "tails": "outer quantiles, mean and spread",
    "autocorrelation": "dependence between rows",
    "volatility": "dependence between their magnitudes",
    "innovations": "shape of what the past does not predict",
    "trend": "drift of level or spread along the rows",
    "columns": "dependence between columns",
    "covariates": "level or spread against X",
    "length": "the number of rows",
    "statistics": "your own",
}
# Legendre polynomials in Neyman's smooth test: twice what a four-parameter family can match.
_DEGREE = 8
# Levels of the outer quantiles. With the extremes alone, outliers would pass for a heavy tail.
_OUTER = np.array([0, 0.025, 0.05, 0.1, 0.9, 0.95, 0.975, 1])
# Pairs of columns, nearest first, and covariates: more would drown a misfit in noise.
_MAX_PAIRS = _MAX_COVARIATES = 20
# Share of each tail that is clipped for a row's centre and scale, since moments may not exist.
_CLIPPED = 0.01
# A row's scale is at least this share of the average, or a near-certain outcome would dominate.
_LEAST_SCALE = 0.1
# Lags from which a row is predicted, and the autocorrelation that hides the shocks' own shape.
_ORDER, _PERSISTENT = 3, 0.3


class Residuals:
    """Each row less its predictive mean, over its predictive sd, from data sets ``(m, n, ...)``."""

    def __init__(self, pilot: np.ndarray) -> None:
        clipped = pilot.clip(*np.nanquantile(pilot, [_CLIPPED, 1 - _CLIPPED], axis=0))
        self.centre, scale = np.nanmean(clipped, axis=0), np.nanstd(clipped, axis=0)
        scale = np.maximum(scale, _LEAST_SCALE * scale.mean(axis=0))
        self.scale = np.where(scale > 0, scale, 1.0)

    def __call__(self, datasets: np.ndarray) -> np.ndarray:
        return (datasets - self.centre) / self.scale


@dataclass
class Aspects:
    """Maps data sets ``(batch, m)`` or ``(batch, m, k)`` to statistics ``(batch, f)``.

    ``pilot`` holds data sets from the fitted model, and ``own`` computes the user's statistics.
    ``groups`` gives the name of each statistic's group.
    """

    observed: np.ndarray
    pilot: list[np.ndarray]
    covariates: np.ndarray | None
    lags: int
    own: Callable[[np.ndarray], np.ndarray] | None

    def __post_init__(self) -> None:
        lengths, n = set(map(len, self.pilot)), len(self.observed)
        self.ragged = len(lengths) > 1
        # Gaps that the model does not simulate are copied from the data.
        complete = lengths == {n} and all(np.isfinite(d).all() for d in self.pilot)
        missing = np.isnan(self.observed)
        self.gaps = np.where(missing, np.nan, 0) if complete and missing.any() else 0.0
        self.residuals = self.design = None
        if self.covariates is not None and not self.ragged:
            self.residuals = Residuals(np.array(self.pilot))
            columns = [self.covariates.reshape(n, -1)[:, :_MAX_COVARIATES]]
            columns.append(self.residuals.centre.reshape(n, -1))
            self.design = _polynomials(np.hstack(columns), 2)
        rows = np.concatenate([self.prepare(dataset) for dataset in self.pilot])
        self.scores = [ColumnScores(column) for column in rows.reshape(len(rows), -1).T]
        self.persistent = False
        if self.lags:
            typical = [_lag_one(self.prepare(data)) for data in self.pilot if len(data) > 1]
            self.persistent = bool(np.abs(np.median(typical, axis=0)).max() > _PERSISTENT)
        self.pilot = []  # This object is sent to workers.
        parts = self._parts(self.observed[None])
        self.groups = np.repeat(list(parts), [part.size for part in parts.values()])

    def prepare(self, datasets: np.ndarray) -> np.ndarray:
        """The values that are checked: in a regression, standardised residuals."""
        return (self.residuals(datasets) if self.residuals else datasets) + self.gaps

    def __call__(self, datasets: np.ndarray) -> np.ndarray:
        return np.hstack([p.reshape(len(datasets), -1) for p in self._parts(datasets).values()])

    def _parts(self, datasets: np.ndarray) -> dict[str, np.ndarray]:
        batch, m = datasets.shape[:2]
        columns = self.prepare(datasets).reshape(batch, m, -1).transpose(2, 0, 1)
        z = np.stack([f(column) for f, column in zip(self.scores, columns, strict=True)], axis=1)
        parts = {
            "shape": _shape(z),
            "tails": np.dstack([_outer(z), z.mean(axis=2), z.std(axis=2)]),
        }
        level = standardise(z)
        size = standardise(np.abs(level))
        both = np.hstack([level, size])
        if self.lags:
            parts["autocorrelation"] = autocorrelations(level, self.lags)
            parts["volatility"] = autocorrelations(size, self.lags)
            if self.persistent:
                shocks = _innovations(np.nan_to_num(columns).swapaxes(0, 1))
                parts["innovations"] = np.dstack([_shape(shocks), np.arcsinh(_outer(shocks))])
            parts["trend"] = both @ legvander(np.linspace(-1, 1, m), 2)[:, 1:] / m
        if len(self.scores) > 1:
            first, second = np.triu_indices(len(self.scores), 1)
            pairs = np.argsort(second - first, kind="stable")[:_MAX_PAIRS]
            parts["columns"] = np.hstack(
                [
                    np.vecdot(a[:, first[pairs]], b[:, second[pairs]]) / m
                    for a in (level, size)
                    for b in (level, size)
                ]
            )
        if self.design is not None:
            parts["covariates"] = both @ self.design / m
        if self.ragged:
            parts["length"] = np.full(batch, np.sqrt(m))
        if self.own is not None:
            parts["statistics"] = self.own(datasets)
        return parts


def _shape(z: np.ndarray) -> np.ndarray:
    return legvander(special.erf(z / np.sqrt(2)), _DEGREE)[..., 1:].mean(axis=-2)


def _outer(z: np.ndarray) -> np.ndarray:
    return np.sort(z)[..., np.rint(_OUTER * (z.shape[-1] - 1)).astype(int)]


def _lag_one(data: np.ndarray) -> np.ndarray:
    return autocorrelations(standardise(stats.rankdata(np.nan_to_num(data.T), axis=-1)), 1)


def _innovations(series: np.ndarray) -> np.ndarray:
    """The standardised residuals of each series ``(..., m)`` from its own autoregression."""
    centred = series - series.mean(axis=-1, keepdims=True)
    scaled = centred / np.maximum(np.abs(centred).max(axis=-1, keepdims=True), 1e-300)
    windows = sliding_window_view(scaled, min(_ORDER + 1, series.shape[-1]), axis=-1)
    past, now = windows[..., :-1], windows[..., -1]
    slopes = np.matvec(np.linalg.pinv(past.mT @ past, hermitian=True), np.vecmat(now, past))
    return standardise(now - np.matvec(past, slopes))


def _polynomials(columns: np.ndarray, degree: int) -> np.ndarray:
    """Legendre polynomials in the ranks of each column: ``(n, p)`` to ``(n, p × degree)``."""
    ranks = (2 * stats.rankdata(columns, axis=0) - 1) / len(columns) - 1
    return legvander(ranks, degree)[..., 1:].reshape(len(columns), -1)
