"""The mean, covariance and Jacobian of the moments at a point, by central differences.

The differences share random numbers, which helps a smooth simulator. They are about a standard
error long, so the simulator need not be smooth, nor keep its random numbers in step.
"""

import functools
from dataclasses import dataclass, field

import numpy as np
from scipy import stats

from skabc.methods.moments.support import share_inside
from skabc.methods.moments.weighting import completed, diagonal, inverse_root
from skabc.problem import Prior
from skabc.problem.prior import rounded
from skabc.simulation import Simulation, Statistic
from skabc.utils.samples import robust_scale

# Draws from the prior that give its scale, and normal draws that find a point well inside it.
_N_DRAWS = 200
# A difference covers at most this share of the way to an edge, where models degenerate.
_REACH = 0.8
# An axis is long enough to give its slope this relative error, but moves the moments by these sds.
_SLOPE_ERROR, _SIGNAL = 0.03, (0.5, 2.5)
# An axis may bend the moments by this many sds, and span this share of the prior's scale.
_BEND, _SPAN = 0.5, 0.5
# A gap of more sds than this lengthens the axes in proportion.
_LONGEST_GAP = 20.0
# Each time this many scales away from the prior adds one to the scale.
_FAR = 5.0
# A squared bend counts beyond this multiple of its noise.
_BEND_NOISE = 3.0
# The least and the greatest factor on an axis from one iteration to the next.
_CHANGE = (1 / 8, 4.0)
# Points nearby lend their simulations to a covariance, up to this many times the point's own.
_MAX_POOLED = 3
# A direction is flat if a standard error is over this many times the longest axis that it allows.
_FLAT = 8.0
# Or if noise alone would give its slope with more than this probability.
_CHANCE = 1e-4


@dataclass(frozen=True, eq=False)
class Moments:
    """A statistic, its observed value ``(f,)``, and the simulations that it is matched to."""

    simulation: Simulation
    statistic: Statistic
    observed: np.ndarray
    covariance: np.ndarray | float = 0.0  # of the observed value, if the data give it
    history: list[dict[str, float]] = field(default_factory=list)

    @property
    def prior(self) -> Prior:
        return self.simulation.prior

    @functools.cached_property
    def _draws(self) -> np.ndarray:
        return self.prior.draw_inside(_N_DRAWS, np.random.default_rng(0))[0]

    @functools.cached_property
    def scales(self) -> np.ndarray:
        """The prior's robust sd in each coordinate."""
        return np.array([robust_scale(column) or 1.0 for column in self._draws.T])

    def spans(self, point: np.ndarray) -> np.ndarray:
        """The longest axes at a point. Outside the prior's bulk they grow, so that steps double."""
        return _SPAN * (self.scales + np.abs(point - self._draws[0]) / _FAR)

    def gaps(self, points: np.ndarray) -> np.ndarray:
        """Simulated minus observed moments ``(r, n, f)`` at points ``(r, n, d)``; NaN if failed."""
        width = len(self.observed)
        return self.simulation.run_common(points, self.statistic, width) - self.observed

    def record(self, point: np.ndarray, distance: float) -> None:
        """Add a row to the history."""
        values = zip(self.prior.names, self.prior.values(point[None])[0], strict=True)
        row = {"n_simulations": self.simulation.n_spent, "distance": distance}
        self.history.append(row | {f"mean_{name}": value for name, value in values})


class TooFewSuccessesError(ValueError):
    """Nearly all the simulations at a point failed."""


def check_successes(values: np.ndarray) -> np.ndarray:
    """The rows of ``(n, f)`` simulated moments that did not fail, if they give a covariance."""
    found = values[~np.isnan(values[:, 0])]
    if len(found) < 2:
        raise TooFewSuccessesError(
            "Nearly all the simulations near the best fit failed. Narrow the prior to where the "
            "simulator and the summary give finite values."
        )
    return found


class Linearisation:
    """``n_each`` simulations along each of the ``axes`` ``(d, d)``: ahead, behind and at ``point``.

    Attributes
    ----------
    gaps : ndarray of shape (n, f)
        Simulated minus observed moments at the point, for the simulations that succeeded.
    gap : ndarray of shape (f,)
        Their mean.
    deviations, noise : ndarray of shapes (m, f) and (f, f)
        Their deviations from it, with those of the ``last`` point if given; and the covariance.
    slopes : ndarray of shape (d, f)
        The change in the mean moments along each axis.
    spread : ndarray of shape (f,)
        The variance of the moments over all the simulations.
    anchor : ndarray of shape (d,)
        A point nearby that is well inside the support.
    """

    def __init__(
        self,
        moments: Moments,
        point: np.ndarray,
        axes: np.ndarray,
        n_each: int,
        last: "Linearisation | None",
    ) -> None:
        self.moments, self.point, self.n_each = moments, point, n_each
        prior, dim = moments.prior, len(point)
        self.axes = _with_whole_steps(axes, ~prior.continuous)
        self.anchor, ends = _ends(prior, point, self.axes)
        points = np.concatenate([np.tile(point, (1, dim, 1)), ends]).repeat(n_each, axis=1)
        gaps = moments.gaps(points).reshape(3, dim, n_each, -1)
        self.gaps = check_successes(np.concatenate(gaps[0]))
        self.gap, self.deviations = self.gaps.mean(axis=0), _deviations(self.gaps)
        if last is not None:
            earlier = last.deviations[: _MAX_POOLED * len(self.gaps)]
            self.deviations = np.vstack([self.deviations, earlier])
        self.noise = self.deviations.T @ self.deviations / len(self.deviations)
        self.spread = np.nanvar(gaps, axis=(0, 1, 2))

        # A failed simulation is given the mean, and a side where all failed is left out.
        failed = np.isnan(gaps[..., :1])
        means = np.nansum(gaps, axis=2) / (~failed).sum(axis=2).clip(1)
        self._blocked = failed.all(axis=2)
        means = np.where(self._blocked, self.gap, means)
        residuals = np.where(failed, 0, gaps - means[:, :, None])
        offsets = np.where(self._blocked[1:], 0, (ends - point) @ np.linalg.inv(self.axes))
        self._solve = np.linalg.pinv(offsets[0] - offsets[1])
        self.slopes = self._solve @ (means[1] - means[2])
        self._contrasts = residuals[1] - residuals[2]  # (d, n_each, f)
        self._bends = (means[1:] - means[0] - offsets @ self.slopes).mean(axis=0)
        self._bend_residuals = residuals[1:].mean(axis=0) - residuals[0]

    def distance(self, gap: np.ndarray) -> float:
        """The length of a gap, with each moment in units of its own sd here."""
        noise = completed(diagonal(self.noise + self.moments.covariance), gap, len(self.deviations))
        return float(np.linalg.norm(gap @ inverse_root(noise)))

    def slope_noise(self, metric: np.ndarray) -> np.ndarray:
        """E[eeᵀ] ``(d, d)`` for the simulation error e in ``slopes @ metric``."""
        return (self._solve * self._variances(self._contrasts @ metric)) @ self._solve.T

    def _variances(self, residuals: np.ndarray) -> np.ndarray:
        """For each axis, the variance of a mean, summed over the moments."""
        return (residuals**2).sum(axis=(1, 2)) / (self.n_each * (self.n_each - 1))

    def directions(self, unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Orthonormal bases of the directions that move the moments, and of the flat ones.

        ``unit`` is a metric that whitens the moments.
        """
        slopes = self.slopes @ unit
        signals, vectors = np.linalg.eigh(slopes @ slopes.T)
        noise, rank = np.diag(vectors.T @ self.slope_noise(unit) @ vectors), max(unit.shape[1], 1)
        # How far each direction could stretch, before it bends or outgrows the prior.
        spans = np.linalg.norm(vectors.T @ self.axes / self.moments.spans(self.point), axis=1)
        stretch = 1 / np.maximum(spans**2, self._bending(unit) @ vectors**2).clip(max=1)
        firm = signals > np.maximum(
            _FLAT**-2 / stretch, noise * stats.chi2.isf(_CHANCE, rank) / rank
        )
        return vectors[:, firm], vectors[:, ~firm]

    def _bending(self, unit: np.ndarray) -> np.ndarray:
        """Each axis's second difference, over what is allowed. Failures at both ends halve it."""
        squares = ((self._bends @ unit) ** 2).sum(axis=1)
        squares -= _BEND_NOISE * self._variances(self._bend_residuals @ unit)
        return np.sqrt(squares.clip(0)) / _BEND + 4 * self._blocked[1:, :, 0].all(axis=0)

    def next_axes(self, unit: np.ndarray) -> tuple[np.ndarray, float]:
        """Principal axes of the right lengths, and the greatest factor by which one was off."""
        unit = unit / max(float(np.linalg.norm(self.gap @ unit)) / _LONGEST_GAP, 1)
        slopes, noise = self.slopes @ unit, self._variances(self._contrasts @ unit).mean() / 4
        signal = np.clip(np.sqrt(noise) / _SLOPE_ERROR, *_SIGNAL)
        # Where an axis is far too long the slopes are wrong, so none grows until that is mended.
        cuts = (signal / np.linalg.norm(slopes, axis=1).clip(signal)).clip(_CHANGE[0])
        growth = np.clip(cuts.min() / _CHANGE[0], 1, _CHANGE[1])
        axes, slopes = cuts[:, None] * self.axes, cuts[:, None] * slopes / signal
        spans = axes / self.moments.spans(self.point)
        values, vectors = np.linalg.eigh(slopes @ slopes.T + spans @ spans.T)
        factors = np.maximum(values, self._bending(unit) * cuts**2 @ vectors**2) ** -0.5
        axes = factors.clip(_CHANGE[0], growth)[:, None] * vectors.T @ axes
        factors = np.linalg.svdvals(factors[:, None] * vectors.T * cuts)
        # An axis along a discrete coordinate cannot shrink below one level.
        off = np.sort(factors)[(~self.moments.prior.continuous).sum() :]
        return axes, float(np.maximum(off, 1 / off).max(initial=1))


def covariance(values: np.ndarray) -> np.ndarray:
    """The covariance ``(f, f)`` of rows ``(n, f)``: exactly 0 for a constant column."""
    deviations = _deviations(values)
    return deviations.T @ deviations / len(values)


def _deviations(values: np.ndarray) -> np.ndarray:
    """Rows about their mean, scaled so that their mean square is unbiased."""
    shifted = values - values[0]
    return (shifted - shifted.mean(axis=0)) * np.sqrt(len(values) / (len(values) - 1))


def _with_whole_steps(axes: np.ndarray, discrete: np.ndarray) -> np.ndarray:
    """The same ellipsoid, with an axis for each discrete coordinate that moves it by 1 or more."""
    if not discrete.any():
        return axes
    order = np.argsort(~discrete, kind="stable")
    triangle = np.linalg.qr(axes[:, order]).R
    own = np.abs(np.diag(triangle))[: discrete.sum()]
    triangle[: len(own)] *= (np.maximum(np.rint(own), 1) / own)[:, None]
    return triangle[:, np.argsort(order)]


def _ends(prior: Prior, point: np.ndarray, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An inner point, and the axes' ends ``(2, d, d)``, drawn toward it until they are inside."""
    around = np.random.default_rng(0).standard_normal((_N_DRAWS // 2, len(axes))) @ axes
    around = point + np.vstack([around, -around])
    inside = np.vstack([point, around[prior.contains(around)]])
    anchor = inside.mean(axis=0)
    anchor = anchor if prior.contains(anchor[None])[0] else inside[-1]
    rays = point + np.vstack([axes, -axes]) - anchor
    ends = anchor + rays * share_inside(prior, anchor, rays / _REACH)[:, None]
    return anchor, rounded(prior, ends).reshape(2, *axes.shape)
