"""The context of a row: its covariates, its position, and filters of the rows before it."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy import signal

from skabc.methods.neural.structure import Structure
from skabc.problem import Problem

# Lags that are always given, and how many others, such as a season's, the simulations may add.
_LAGS, _N_FURTHER, _MAX_LAG = (1, 2, 3, 4, 5), 3, 200
# Decays of the exponential averages: of residuals, of innovations' squares and of their sizes.
_OF_LEVELS = (-0.98, -0.85, -0.6, 0.6, 0.9, 0.98)
_OF_SQUARES = (0.4, 0.7, 0.83, 0.9, 0.945, 0.975, 1.0)
_OF_SIZES = (0.6, 0.8, 0.9, 0.96)
# Codes beyond this many robust sds enter a context by their logarithms.
_LINEAR = 10.0
# A pattern over the positions counts if two halves of the simulations agree on it this well.
_RELIABLE = 0.4
# Sweeps of Gauss-Seidel that fill neighbouring gaps.
_SWEEPS = 4


def squash(codes: np.ndarray) -> np.ndarray:
    """The identity in the bulk, and logarithmic beyond."""
    far = np.abs(codes) > _LINEAR
    if far.any():
        codes = codes.copy()
        codes[far] = np.sign(codes[far]) * _LINEAR * (1 + np.log(np.abs(codes[far]) / _LINEAR))
    return codes


@dataclass(frozen=True)
class Layout:
    """The rows of a data set, with each group's together and in their own order."""

    order: np.ndarray  # (m,): rows of the data set
    counts: np.ndarray  # (m,): earlier rows of the group
    sizes: np.ndarray  # (m,): rows of the group
    covariates: np.ndarray  # (p, m), standardised

    @classmethod
    def of(cls, problem: Problem, m: int, covariates: np.ndarray) -> Self:
        labels = np.zeros(m, int)
        if problem.groups is not None and len(problem.groups) == m:
            labels = problem.groups
        order = np.argsort(labels, stable=True)
        _, starts, sizes = np.unique(labels[order], return_index=True, return_counts=True)
        counts = np.arange(m) - starts.repeat(sizes)
        return cls(order, counts, sizes.repeat(sizes), covariates[order].T)

    def lag(self, x: np.ndarray, lag: int) -> np.ndarray:
        """``x (..., m)`` of so many rows before, and zero where there is none."""
        return np.where(self.counts >= lag, np.roll(x, lag, axis=-1), 0)

    def total(self, x: np.ndarray, decay: float) -> np.ndarray:
        """The discounted sum of the earlier rows."""
        sums = signal.lfilter([0.0, 1.0], [1.0, -decay], x)
        if self.sizes[0] < len(self.sizes):
            sums -= decay**self.counts * sums[..., np.arange(len(self.counts)) - self.counts]
        return sums


def _weight(layout: Layout, decay: float) -> np.ndarray:
    """`Layout.total` of ones."""
    return layout.counts if decay == 1 else (1 - decay**layout.counts) / (1 - decay)


def _average(layout: Layout, x: np.ndarray, decay: float, start: float = 0.0) -> np.ndarray:
    """The exponential average of the earlier rows, of which ``start`` is half of one more."""
    half = 0.5 * decay**layout.counts
    return (layout.total(x, decay) + start * half) / (_weight(layout, decay) + half)


@dataclass(frozen=True)
class Context:
    """Features of each row that are known before it. Codes are ``(data sets, k, m)``."""

    problem: Problem
    structure: Structure
    missing: bool  # whether cells may be
    slopes: np.ndarray | None = None  # (k, p): of one linear fit to all simulations
    pattern: np.ndarray | None = None  # (2, k, n): by position, the mean and the log sd
    lags: tuple[int, ...] = _LAGS
    autoregression: np.ndarray | None = None  # (k, filters)
    scales: np.ndarray | None = None  # (k,): of the innovations
    _layouts: dict[int, Layout] = field(default_factory=dict, repr=False)

    @property
    def exchangeable(self) -> bool:
        """Whether the order of the rows means nothing."""
        return self.structure.name == "independent" and self.problem.covariates is None

    @property
    def n_sizes(self) -> int:
        """How many of the first features are logarithms of the innovations' past variance."""
        return 0 if self.scales is None else len(self.scales) * len(_OF_SQUARES + _OF_SIZES)

    def layout(self, m: int) -> Layout:
        if m not in self._layouts:
            covariates = np.empty((m, 0))
            if self.problem.covariates is not None and not self.structure.vector:
                covariates = self.problem.covariates.reshape(m, -1)
                sds = covariates.std(axis=0)
                covariates = ((covariates - covariates.mean(0)) / np.where(sds, sds, 1))[:, sds > 0]
            self._layouts[m] = Layout.of(self.problem, m, covariates)
        return self._layouts[m]

    def fit(self, codes: np.ndarray) -> Self:
        """Learn the linear fits from simulations, of one length, in the layout's order."""
        if not self.structure.position:
            return self
        layout, (k, m) = self.layout(codes.shape[2]), codes.shape[1:]
        means = np.nan_to_num(squash(codes)).mean(axis=0)
        slopes = np.linalg.lstsq(layout.covariates.T, (means - means.mean(1, keepdims=True)).T)[0].T
        pattern = np.zeros((2, k, m))
        fitted = replace(self, slopes=slopes, pattern=pattern)
        residuals = fitted._residuals(codes, layout)
        pattern[0] = _pattern(residuals)
        residuals = innovations = residuals - pattern[0]
        if self.structure.memory:
            fitted = fitted._with_autoregression(residuals, layout)
            further = _further_lags(residuals, fitted._innovations(residuals, layout)[1])
            if further:
                fitted = replace(fitted, lags=_LAGS + further)._with_autoregression(
                    residuals, layout
                )
            innovations = fitted._innovations(residuals, layout)[1]
        sizes = np.abs(innovations)
        pattern[1] = _pattern(np.log(sizes / (sizes.mean(axis=2, keepdims=True) + 1e-12) + 0.1))
        return fitted

    def _with_autoregression(self, residuals: np.ndarray, layout: Layout) -> Self:
        filters = np.stack(self._filters(residuals, layout), axis=-1)
        # Each data set counts alike, whatever its scale.
        weights = 1 / (np.abs(np.diff(residuals, axis=2)).mean(axis=2, keepdims=True) + 1e-3)
        slopes, scales = [], []
        for j in range(residuals.shape[1]):
            design = (filters[:, j] * weights[:, j, :, None]).reshape(-1, filters.shape[-1])
            gram = design.T @ design
            gram += 1e-6 * (np.trace(gram) + 1) * np.eye(len(gram))
            slopes.append(np.linalg.solve(gram, design.T @ (residuals * weights)[:, j].ravel()))
            errors = residuals[:, j] - filters[:, j] @ slopes[-1]
            scales.append(np.median(np.sqrt((errors**2).mean(axis=1))) or 1.0)
        return replace(self, autoregression=np.array(slopes), scales=np.array(scales))

    def _fitted(self, layout: Layout) -> np.ndarray:
        assert self.slopes is not None
        return self.slopes @ layout.covariates + self._pattern(len(layout.order))[0]

    def _pattern(self, m: int) -> np.ndarray:
        assert self.pattern is not None
        return np.pad(
            self.pattern[..., :m], [(0, 0), (0, 0), (0, max(m - self.pattern.shape[2], 0))]
        )

    def _residuals(self, codes: np.ndarray, layout: Layout) -> np.ndarray:
        """A missing cell repeats the one before it."""
        residuals = squash(codes) - self._fitted(layout)
        if self.missing:
            known = ~np.isnan(residuals) | (layout.counts == 0)
            last = np.maximum.accumulate(known * np.arange(codes.shape[2]), axis=2)
            residuals = np.nan_to_num(np.take_along_axis(residuals, last, axis=2))
        return residuals

    def _filters(self, residuals: np.ndarray, layout: Layout) -> list[np.ndarray]:
        """The mean of the earlier rows, and the last one's gap from it; then others' from that.

        So one feature alone has the level, which may be a shared effect, and the others stay
        distinct when the series is persistent. Before the first row lies that mean.
        """
        mean = layout.total(residuals, 1.0) / np.maximum(layout.counts, 1)
        last, *others = (layout.lag(residuals, x) - mean * (layout.counts >= x) for x in self.lags)
        for decay in _OF_LEVELS:
            others.append(layout.total(residuals, decay) - mean * _weight(layout, decay))
        return [mean, mean / (1 + layout.counts), last, *(other - last for other in others)]

    def _innovations(
        self, residuals: np.ndarray, layout: Layout
    ) -> tuple[list[np.ndarray], np.ndarray]:
        assert self.autoregression is not None
        assert self.scales is not None
        filters, errors = self._filters(residuals, layout), residuals.copy()
        for slopes, values in zip(self.autoregression.T, filters, strict=True):
            errors -= slopes[:, None] * values
        return filters, errors / self.scales[:, None]

    def fill(self, codes: np.ndarray, gaps: np.ndarray) -> np.ndarray:
        """Replace the rows ``gaps (m,)`` by what their neighbours on both sides suggest.

        The values minimise the squared innovations of the linear fit, as a smoother's do.
        """
        if not self.structure.memory or not gaps.any():
            return codes
        layout = self.layout(codes.shape[2])
        residuals, places = self._residuals(codes, layout), np.flatnonzero(gaps)
        residuals[..., places] = 0
        # Gaps this far apart hardly interact, so they move together.
        turns = np.arange(len(places)) % 4
        for turn in np.tile(np.unique(turns), _SWEEPS):
            moved, pulses = places[turns == turn], np.zeros((1, *codes.shape[1:]))
            pulses[..., moved] = 1
            response = self._innovations(pulses, layout)[1]
            pulls = np.add.reduceat(response * self._innovations(residuals, layout)[1], moved, 2)
            residuals[..., moved] -= pulls / np.add.reduceat(response**2, moved, axis=2)
        return np.where(gaps, residuals + self._fitted(layout), codes)

    def __call__(self, codes: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        """The features ``(features, data sets, rows)`` of some rows."""
        layout = self.layout(m := codes.shape[2])
        common, own = list(layout.covariates), []
        if self.pattern is not None:
            n = self.pattern.shape[2]
            common += [layout.order / n, np.log1p(layout.counts), *self._pattern(m).reshape(-1, m)]
        if self.structure.memory:
            common += [
                layout.counts == 0,
                1 / (1 + layout.counts),
                *layout.lag(layout.covariates, 1),
            ]
            common += list(_average(layout, layout.covariates, 1.0))
            if self.problem.groups is not None:
                common.append(np.log(layout.sizes))
            filters, innovations = self._innovations(self._residuals(codes, layout), layout)
            for power, decays in (2, _OF_SQUARES), (1, _OF_SIZES):
                values = np.abs(innovations) ** power
                averages = (_average(layout, values, decay, 1.0)[..., rows] for decay in decays)
                own += [2 / power * np.log(average.clip(1e-8)) for average in averages]
            own += [values[..., rows] for values in filters]
            # Room for further lags, so that finding them compiles nothing anew.
            own += [0 * own[-1]] * (len(_LAGS) + _N_FURTHER - len(self.lags))
            if self.missing:
                own += [_average(layout, 1.0 * np.isnan(codes), d)[..., rows] for d in (0.0, 0.7)]
        k, shape = codes.shape[1], codes[:, 0, rows].shape
        features = np.empty((len(common) + k * len(own), *shape), np.float32)
        for i, values in enumerate(common):
            features[k * len(own) + i] = values[rows]
        for i, values in enumerate(own):
            features[k * i :][:k] = values.swapaxes(0, 1)
        return features


def _pattern(values: np.ndarray) -> np.ndarray:
    """``(k, m)``: the mean over data sets at each position, or zeros if it is mostly noise."""
    if len(values) < 2:
        return np.zeros(values.shape[1:])
    values = values - values.mean(axis=2, keepdims=True)
    first, second = (half.mean(axis=0) for half in np.array_split(values, 2))
    agreement = (
        2 * np.vecdot(first, second) / (np.vecdot(first, first) + np.vecdot(second, second) + 1e-12)
    )
    return (agreement > _RELIABLE)[:, None] * (first + second) / 2


def _further_lags(residuals: np.ndarray, innovations: np.ndarray) -> tuple[int, ...]:
    """The lags at which the innovations still depend on the past far more than at the others."""
    m = residuals.shape[2]
    if (last := min(m // 3, _MAX_LAG)) < 2 * len(_LAGS):
        return ()
    spectra = np.fft.rfft(innovations - innovations.mean(axis=2, keepdims=True), 2 * m)
    covariances = np.fft.irfft(np.abs(spectra) ** 2)[..., : last + 1]
    strengths = ((covariances / (covariances[..., :1] + 1e-12)) ** 2).mean(axis=0).max(axis=0)
    strengths[: len(_LAGS) + 1] = 0
    best = int(strengths.argmax())
    if strengths[best] < 3 * max(np.median(strengths), 1 / m):
        return ()
    return tuple(best + step for step in (0, 1, 2 if best - 1 in _LAGS else -1))[:_N_FURTHER]
