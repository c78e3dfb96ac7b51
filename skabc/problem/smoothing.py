"""A density from weighted draws, so that a posterior can serve as a prior.

It is a mixture of normals in coordinates without bounds, with as many components as the Bayesian
information criterion chooses. A kernel estimate would add its bandwidth to every variance, and
spill over the bounds.
"""

import numpy as np
from scipy import special, stats
from sklearn.mixture import GaussianMixture

from skabc.problem.unbounded import Unbounding
from skabc.utils.weights import moments, resample, whitener

_N_FITTED, _MAX_COMPONENTS = 4000, 12
# Further components in a row that may fail to improve the criterion.
_PATIENCE = 2
# A whole number with up to this many levels keeps each one's probability. More are smoothed.
_MAX_LEVELS = 30
# Effective draws for each dimension plus one, below which even a covariance is mostly noise.
_LEAST_DRAWS = 5


class _Levels:
    """The normal score of a whole number that has been spread evenly over its cell."""

    def __init__(self, whole: np.ndarray, weights: np.ndarray, ess: float) -> None:
        # A level that was never drawn keeps half of a draw, as do the two next to the range.
        self.edges = np.arange(whole.min() - 1.5, whole.max() + 2)
        masses = np.histogram(whole, self.edges, weights=weights)[0].clip(0.5 / ess)
        self.masses = masses / masses.sum()
        self.below = np.cumulative_sum(self.masses, include_initial=True)

    def scores(self, x: np.ndarray) -> np.ndarray:
        return special.ndtri(np.interp(x, self.edges, self.below).clip(1e-15, 1 - 1e-15))

    def values(self, scores: np.ndarray) -> np.ndarray:
        return np.interp(special.ndtr(scores), self.below, self.edges)

    def log_slopes(self, x: np.ndarray) -> np.ndarray:
        masses = np.pad(self.masses, 1)[self.edges.searchsorted(x)]
        return np.log(masses) - stats.norm.logpdf(self.scores(x))


class SmoothLaw:
    """A law of points ``(n, d)`` within ``limits``, fitted to draws that are worth ``ess``."""

    def __init__(
        self,
        points: np.ndarray,
        weights: np.ndarray,
        ess: float,
        limits: np.ndarray,
        continuous: np.ndarray,
    ) -> None:
        rng, dim = np.random.default_rng(0), points.shape[1]
        if ess < (least := _LEAST_DRAWS * (dim + 1)):
            raise ValueError(
                f"A posterior of {ess:.0f} effective draws is too rough to be a prior; it needs "
                f"{least}. Fit it with a larger budget."
            )
        self._unbounding = Unbounding(limits, continuous)
        self._levels = {
            j: _Levels(points[:, j], weights, ess)
            for j in np.flatnonzero(~continuous & (np.ptp(points, axis=0) < _MAX_LEVELS))
        }
        points = points[resample(weights, _N_FITTED, rng)]
        u = self._coordinates(points + ~continuous * rng.uniform(-0.5, 0.5, points.shape))
        self._centre, covariance = moments(u, np.full(len(u), 1 / len(u)))
        sd = np.sqrt(np.diag(covariance))
        if not np.ptp(u, axis=0).all() or np.linalg.cond(covariance / np.outer(sd, sd)) > 1e12:
            raise ValueError(
                "A parameter of this posterior is constant, or follows from the others, so it has "
                "no density to be a prior. Leave that parameter out."
            )
        self._whiten = whitener(covariance)
        self._mixture = _best_mixture((u - self._centre) @ self._whiten, min(ess, len(u)))

    def _coordinates(self, points: np.ndarray) -> np.ndarray:
        u = self._unbounding.coordinates(points)
        for j, levels in self._levels.items():
            u[:, j] = levels.scores(points[:, j])
        return u

    def draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """Independent points ``(size, d)``."""
        mixture = self._mixture
        chosen = rng.choice(len(mixture.weights_), size, p=mixture.weights_)
        white = rng.standard_normal((size, len(self._centre)))
        for k, root in enumerate(np.linalg.cholesky(mixture.covariances_)):
            white[chosen == k] = mixture.means_[k] + white[chosen == k] @ root.T
        points = self._unbounding.points(self._centre + white @ np.linalg.inv(self._whiten))
        for j, levels in self._levels.items():
            points[:, j] = levels.values(points[:, j])
        return points

    @np.errstate(all="ignore")
    def log_density(self, points: np.ndarray) -> np.ndarray:
        """``(n,)``, of points within the limits."""
        u, mixture = self._coordinates(points), self._mixture
        white, roots = (u - self._centre) @ self._whiten, mixture.precisions_cholesky_
        terms = [
            np.log(mass * np.diag(root).prod()) - 0.5 * (((white - mean) @ root) ** 2).sum(axis=1)
            for mass, mean, root in zip(mixture.weights_, mixture.means_, roots, strict=True)
        ]
        constant = np.linalg.slogdet(self._whiten / np.sqrt(2 * np.pi))[1]
        total = np.logaddexp.reduce(terms) + constant - self._unbounding.log_slopes(u)
        return total + sum(levels.log_slopes(points[:, j]) for j, levels in self._levels.items())


def _best_mixture(white: np.ndarray, ess: float) -> GaussianMixture:
    dim, found = white.shape[1], []
    for count in range(1, _MAX_COMPONENTS + 1):
        if count * _LEAST_DRAWS * (dim + 1) > ess:
            break
        mixture = GaussianMixture(count, tol=3e-4, reg_covar=1e-9, max_iter=2000, random_state=0)
        n_free = count * (dim + 1) * (dim + 2) / 2
        found.append((n_free * np.log(ess) - 2 * ess * mixture.fit(white).score(white), mixture))
        best = int(np.argmin([criterion for criterion, _ in found]))
        if len(found) - 1 - best >= _PATIENCE:
            break
    return found[best][1]
