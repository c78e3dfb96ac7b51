"""Gaussian mixtures as proposals.

scikit-learn's `GaussianMixture` takes no weights, and costs too much to fit twice a round. Here a
log density is one matrix product, between the monomials of the points and each component's
coefficients, and so is each half of an EM step.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from skabc.weights import effective_size, moments, whitener

_MAX_COMPONENTS = 6
# Effective draws that a component needs, for each dimension plus one.
_DRAWS_PER_DIMENSION = 10
# A proposal need not be the best fit, and fresh starts make the rounds complement each other.
_EM_STEPS = 6
# Numbers in one block of the points-by-components table.
_BLOCK = 2**17
# A fifth of the draws from three times the covariance keep the weights in the tails bounded.
_WIDE_SHARE, _WIDE_VARIANCE = 0.2, 3.0


@dataclass(frozen=True)
class Mixture:
    """Σ_k masses[k] N(means[k], covariances[k]). The masses need not sum to one."""

    masses: np.ndarray  # (K,)
    means: np.ndarray  # (K, d)
    roots: np.ndarray  # (K, d, d): root @ root.T is the covariance
    precisions: np.ndarray  # (K, d, d)
    log_volumes: np.ndarray  # (K,): log |det root|

    @classmethod
    def from_roots(cls, masses: np.ndarray, means: np.ndarray, roots: np.ndarray) -> Self:
        """Build a mixture from a square root of each covariance."""
        inverses = np.linalg.inv(roots)
        return cls(masses, means, roots, inverses.mT @ inverses, np.linalg.slogdet(roots)[1])

    @classmethod
    def join(cls, parts: Sequence[tuple[float, "Mixture"]]) -> Self:
        """The sum of several mixtures, each times a factor."""
        masses = np.concatenate([factor * part.masses for factor, part in parts])
        names = ("means", "roots", "precisions", "log_volumes")
        return cls(
            masses, *(np.concatenate([getattr(p, name) for _, p in parts]) for name in names)
        )

    def widened(self, variance: float) -> "Mixture":
        """The same mixture with each covariance multiplied by ``variance``."""
        return Mixture(
            self.masses,
            self.means,
            self.roots * np.sqrt(variance),
            self.precisions / variance,
            self.log_volumes + 0.5 * self.means.shape[1] * np.log(variance),
        )

    def defensive(self) -> "Mixture":
        """This mixture with some of its mass moved to a widened copy."""
        return Mixture.join([(1 - _WIDE_SHARE, self), (_WIDE_SHARE, self.widened(_WIDE_VARIANCE))])

    def draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """Independent draws ``(size, d)``."""
        counts = rng.multinomial(size, self.masses / self.masses.sum())
        points = rng.standard_normal((size, self.means.shape[1]))
        for k, end in enumerate(np.cumsum(counts)):
            rows = slice(end - counts[k], end)
            points[rows] = points[rows] @ self.roots[k].T + self.means[k]
        return points.take(rng.permutation(size), axis=0)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """log Σ_k masses[k] N(point; k) for points ``(n, d)``."""
        step = max(_BLOCK // max(len(self.masses), points.shape[1] ** 2), 256)
        result = np.empty(len(points))
        for start in range(0, len(points), step):
            terms = self.log_terms(points[start : start + step])
            top = _exponentiate(terms)
            result[start : start + step] = top + np.log(terms.sum(axis=0))
        return result

    def log_terms(self, points: np.ndarray) -> np.ndarray:
        """log masses[k] N(point; k), as ``(K, n)``."""
        centre, coefficients = self._expansion
        return coefficients @ _monomials(points - centre)

    @functools.cached_property
    def _expansion(self) -> tuple[np.ndarray, np.ndarray]:
        # About the tightest component, where the expanded square would lose the most digits.
        centre = self.means[np.argmin(self.log_volumes)]
        return centre, self._coefficients(centre)

    def _coefficients(self, centre: np.ndarray) -> np.ndarray:
        """Each component's log density as a combination of `_monomials`: ``(K, n_monomials)``."""
        means = self.means - centre
        dim = means.shape[1]
        rows, columns = _triangle(dim)
        linear = np.matvec(self.precisions, means)
        constant = np.log(self.masses) - self.log_volumes - 0.5 * np.vecdot(linear, means)
        quadratic = self.precisions[:, rows, columns] * np.where(rows == columns, -0.5, -1.0)
        return np.hstack([constant[:, None] - 0.5 * dim * np.log(2 * np.pi), linear, quadratic])


def fit_mixture(
    points: np.ndarray,
    weights: np.ndarray,
    rng: np.random.Generator,
    draws_per_dimension: int = _DRAWS_PER_DIMENSION,
) -> Mixture:
    """Fit a mixture to distinct points ``(n, d)`` with weights that sum to one, by EM."""
    dim, size = points.shape[1], effective_size(weights)
    centre, covariance = moments(points, weights)
    # With few effective draws, lean on the variances of all the draws, which cannot collapse.
    doubt = min(((dim + 1) / size) ** 2, 1.0)
    covariance = (1 - doubt) * covariance + doubt * np.diag(points.var(axis=0))
    whiten = whitener(covariance)
    white = (points - centre) @ whiten
    n_components = int(min(size / (draws_per_dimension * (dim + 1)), _MAX_COMPONENTS))
    if n_components <= 1:
        fitted = Mixture.from_roots(np.ones(1), np.zeros((1, dim)), np.eye(dim)[None])
    else:
        monomials = _monomials(white)
        fitted = _maximise(_seed(white, weights, n_components, rng) * weights, monomials, size, dim)
        for _ in range(_EM_STEPS):
            shares = fitted._coefficients(np.zeros(dim)) @ monomials
            _exponentiate(shares)
            fitted = _maximise(shares * (weights / shares.sum(axis=0)), monomials, size, dim)
    colour = np.linalg.inv(whiten)
    return Mixture.from_roots(
        fitted.masses, centre + fitted.means @ colour, colour.T @ fitted.roots
    )


def _seed(
    points: np.ndarray, weights: np.ndarray, n_components: int, rng: np.random.Generator
) -> np.ndarray:
    """Memberships ``(K, n)`` of the nearest of K centres, which are chosen as in k-means++."""
    norms = np.vecdot(points, points)
    squares = np.empty((n_components, len(points)))
    chance = weights
    for k, mark in enumerate(rng.random(n_components)):
        edges = np.cumsum(chance)
        chosen = np.searchsorted(edges[:-1], mark * edges[-1])
        squares[k] = np.abs(norms - 2 * (points @ points[chosen]) + norms[chosen])
        chance = weights * squares[: k + 1].min(axis=0)
    return squares.argmin(axis=0) == np.arange(n_components)[:, None]


def _maximise(shares: np.ndarray, monomials: np.ndarray, size: float, dim: int) -> Mixture:
    """The M step, from each component's weights ``(K, n)`` on whitened points."""
    sums = shares @ monomials.T
    masses = sums[:, 0] + 1e-12
    sums /= masses[:, None]
    means = sums[:, 1 : dim + 1]
    rows, columns = _triangle(dim)
    covariances = np.empty((len(masses), dim, dim))
    covariances[:, rows, columns] = covariances[:, columns, rows] = sums[:, dim + 1 :]
    covariances -= means[:, :, None] * means[:, None, :]
    # Shrink toward the mean covariance, so that no component closes on a few heavy draws.
    pooled = (masses @ covariances.reshape(len(masses), -1)).reshape(dim, dim)
    counts = np.minimum(size * masses, masses**2 / (np.vecdot(shares, shares) + 1e-300))
    trust = (counts / (counts + dim + 1))[:, None, None]
    covariances = trust * covariances + (1 - trust) * pooled + 1e-10 * np.eye(dim)
    return Mixture.from_roots(masses, means, np.linalg.cholesky(covariances))


@functools.cache
def _triangle(dim: int) -> tuple[np.ndarray, ...]:
    return np.triu_indices(dim)


def _monomials(points: np.ndarray) -> np.ndarray:
    """Rows 1, x_i and x_i x_j (i ≤ j), with a column for each point."""
    rows, columns = _triangle(points.shape[1])
    x = np.ascontiguousarray(points.T)
    return np.concatenate([np.ones((1, len(points))), x, x[rows] * x[columns]])


def _exponentiate(terms: np.ndarray) -> np.ndarray:
    """Replace each column by exp(column - its maximum), and return the maxima."""
    top = terms.max(axis=0)
    terms -= top
    # The floor is far below rounding, and spares exp its slow path for underflow.
    np.exp(np.maximum(terms, -100, out=terms), out=terms)
    return top
