"""Gaussian mixtures as proposals.

scikit-learn's `GaussianMixture` takes no weights, and costs too much to fit twice a round. Here a
log density is one matrix product, between the monomials of the points and each component's
coefficients, and so is each half of an EM step.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from skabc.utils.weights import effective_size, moments, whitener

_MAX_COMPONENTS = 6
# Effective draws that a component needs, for each dimension plus one.
_DRAWS_PER_DIMENSION = 10
# A proposal need not be the best fit, and fresh starts make the rounds complement each other.
EM_STEPS = 6
# Numbers in one block of the points-by-components table.
_BLOCK = 2**16
# Below this, exp takes a slow path for underflow.
_LOG_FLOOR = -700.0
# A fifth of the draws from three times the covariance keep the weights in the tails bounded.
_DEFENSIVE = ((0.8, 1.0), (0.2, 3.0))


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

    @classmethod
    def average(cls, parts: Sequence["Mixture"]) -> Self:
        """Several mixtures in equal shares."""
        return cls.join([(1 / len(parts), part) for part in parts])

    def widened(self, variance: float) -> "Mixture":
        """The same mixture with each covariance multiplied by ``variance``."""
        return Mixture(
            self.masses,
            self.means,
            self.roots * np.sqrt(variance),
            self.precisions / variance,
            self.log_volumes + 0.5 * self.means.shape[1] * np.log(variance),
        )

    def at_widths(self, widths: Sequence[tuple[float, float]]) -> "Mixture":
        """A copy of each component for each (share of its mass, factor on its covariance)."""
        shares, variances = np.array(widths).T[:, :, None]
        dim, factors = self.means.shape[1], variances[:, :, None, None]
        return Mixture(
            (shares * self.masses).ravel(),
            np.concatenate([self.means] * len(widths)),
            (self.roots * np.sqrt(factors)).reshape(-1, dim, dim),
            (self.precisions / factors).reshape(-1, dim, dim),
            (self.log_volumes + 0.5 * dim * np.log(variances)).ravel(),
        )

    def defensive(self) -> "Mixture":
        """This mixture with some of its mass moved to a widened copy."""
        return self.at_widths(_DEFENSIVE)

    def draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """Independent draws ``(size, d)``."""
        counts = rng.multinomial(size, self.masses / self.masses.sum())
        dim, start = self.means.shape[1], 0
        noise, points = rng.standard_normal((size, dim)), np.empty((size, dim))
        for root, end in zip(self.roots.mT.copy(), counts.cumsum().tolist(), strict=True):
            if end > start:
                np.dot(noise[start:end], root, out=points[start:end])
            start = end
        points += self.means.repeat(counts, axis=0)
        return points.take(rng.permutation(size), axis=0)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """log Σ_k masses[k] N(point; k) for points ``(n, d)``."""
        step = max(_BLOCK // max(len(self.masses), points.shape[1] ** 2), 64)
        (centre, coefficients), result = self._expansion, np.empty(len(points))
        # Terms are relative to the highest peak, which spares a search for each point's largest.
        peak = (np.log(self.masses) - self.log_volumes).max()
        coefficients, ones = coefficients.copy(), np.ones(len(coefficients))
        coefficients[:, 0] -= peak
        for start in range(0, len(points), step):
            terms = coefficients @ _monomials(points[start : start + step] - centre)
            np.exp(terms.clip(_LOG_FLOOR, 0, out=terms), out=terms)
            np.dot(ones, terms, out=result[start : start + step])
        np.log(result, out=result)
        far = np.flatnonzero(result < _LOG_FLOOR + 50)
        result += peak
        for start in range(0, len(far), step):
            rows = far[start : start + step]
            result[rows] = np.logaddexp.reduce(self.log_terms(points[rows]))
        return result

    def log_terms(self, points: np.ndarray) -> np.ndarray:
        """log masses[k] N(point; k), as ``(K, n)``."""
        centre, coefficients = self._expansion
        return coefficients @ _monomials(points - centre)

    @functools.cached_property
    def _expansion(self) -> tuple[np.ndarray, np.ndarray]:
        # About the tightest component, where the expanded square would lose the most digits.
        centre = self.means[np.argmin(self.log_volumes)]
        heights = np.log(self.masses) - self.log_volumes - 0.5 * len(centre) * np.log(2 * np.pi)
        return centre, _coefficients(heights, self.means - centre, self.precisions)


def _coefficients(heights: np.ndarray, means: np.ndarray, precisions: np.ndarray) -> np.ndarray:
    """Quadratics with these peaks, each as a combination of `_monomials`: ``(K, n_monomials)``."""
    layout, linear = _layout(means.shape[1]), np.matvec(precisions, means)
    quadratic = precisions.reshape(len(means), -1).take(layout.upper, axis=1) * layout.factors
    constant = heights - 0.5 * np.vecdot(linear, means)
    return np.concatenate([constant[:, None], linear, quadratic], axis=1)


def fit_mixture(
    points: np.ndarray,
    weights: np.ndarray | None,
    rng: np.random.Generator,
    draws_per_dimension: int = _DRAWS_PER_DIMENSION,
) -> Mixture:
    """Fit a mixture to distinct points ``(n, d)`` by EM. Any weights sum to one."""
    weights = np.full(len(points), 1 / len(points)) if weights is None else weights
    dim, size = points.shape[1], effective_size(weights)
    centre, covariance = moments(points, weights)
    # With few effective draws, lean on the variances of all the draws, which cannot collapse.
    doubt = min(((dim + 1) / size) ** 2, 1.0)
    covariance = (1 - doubt) * covariance + doubt * np.diag(points.var(axis=0))
    whiten = whitener(covariance)
    white = (points - centre) @ whiten
    n_components = int(min(size / (draws_per_dimension * (dim + 1)), _MAX_COMPONENTS))
    masses, means, covariances = np.ones(1), np.zeros((1, dim)), np.eye(dim)[None]
    if n_components > 1:
        monomials = _monomials(white)
        shares = _seed(white, weights, n_components, rng) * weights
        masses, means, covariances = _maximise(shares, monomials, size, dim)
        for _ in range(EM_STEPS):
            heights = np.log(masses) - 0.5 * np.linalg.slogdet(covariances)[1]
            shares = _coefficients(heights, means, np.linalg.inv(covariances)) @ monomials
            shares -= np.maximum.reduce(shares)
            np.exp(np.maximum(shares, -100, out=shares), out=shares)
            shares *= weights / np.add.reduce(shares)
            masses, means, covariances = _maximise(shares, monomials, size, dim)
    colour = np.linalg.inv(whiten)
    return Mixture.from_roots(
        masses, centre + means @ colour, colour.T @ np.linalg.cholesky(covariances)
    )


def _seed(
    points: np.ndarray, weights: np.ndarray, n_components: int, rng: np.random.Generator
) -> np.ndarray:
    """Memberships ``(K, n)`` of the nearest of K centres, which are chosen as in k-means++."""
    norms, doubled = np.vecdot(points, points), -2 * points.T
    nearest, labels = np.full(len(points), np.inf), np.zeros(len(points), int)
    for k, mark in enumerate(rng.random(n_components).tolist()):
        edges = (weights * nearest if k else weights).cumsum()
        chosen = edges[:-1].searchsorted(mark * edges[-1])
        squares = np.abs(points[chosen] @ doubled + (norms + norms[chosen]))
        labels[squares < nearest] = k
        np.minimum(nearest, squares, out=nearest)
    return labels == np.arange(n_components)[:, None]


def _maximise(
    shares: np.ndarray, monomials: np.ndarray, size: float, dim: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Masses, means and covariances, from each component's weights ``(K, n)`` on white points."""
    sums, layout = shares @ monomials.T, _layout(dim)
    masses = sums[:, 0] + 1e-12
    sums /= masses[:, None]
    means = sums[:, 1 : dim + 1]
    covariances = sums.take(layout.products, axis=1) - means[:, :, None] * means[:, None, :]
    # Shrink toward the mean covariance, so that no component closes on a few heavy draws.
    pooled = (masses @ covariances.reshape(len(masses), -1)).reshape(dim, dim)
    counts = masses * np.minimum(size, masses / (np.vecdot(shares, shares) + 1e-300))
    covariances += ((dim + 1) / (counts + (dim + 1)))[:, None, None] * (pooled - covariances)
    return masses, means, covariances + layout.jitter


class _Layout(NamedTuple):
    """Where the products x_i x_j, for i ≤ j, are found."""

    rows: np.ndarray
    columns: np.ndarray
    upper: np.ndarray  # in a flattened matrix
    factors: np.ndarray  # from a precision's entries to the exponent's coefficients
    products: np.ndarray  # (d, d): among the monomials
    jitter: np.ndarray  # (d, d): keeps a covariance positive definite


@functools.cache
def _layout(dim: int) -> _Layout:
    rows, columns = np.triu_indices(dim)
    products = np.empty((dim, dim), np.intp)
    products[rows, columns] = products[columns, rows] = 1 + dim + np.arange(len(rows))
    factors = np.where(rows == columns, -0.5, -1.0)
    return _Layout(rows, columns, rows * dim + columns, factors, products, 1e-10 * np.eye(dim))


def _monomials(points: np.ndarray) -> np.ndarray:
    """Rows 1, x_i and x_i x_j (i ≤ j), with a column for each point."""
    dim, layout = points.shape[1], _layout(points.shape[1])
    result = np.empty((1 + dim + len(layout.rows), len(points)))
    result[0], result[1 : dim + 1] = 1, points.T
    x = result[1 : dim + 1]
    np.multiply(x.take(layout.rows, 0), x.take(layout.columns, 0), out=result[dim + 1 :])
    return result
