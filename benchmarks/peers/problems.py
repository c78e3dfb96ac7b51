"""The simulators, distances and priors that every library runs, in plain NumPy.

A simulator takes numbers and ``size=n`` for one data set, or arrays ``(batch, 1)`` and
``size=(batch, n)`` for many. A distance is built from the observed data, and then takes either.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


def g_and_k(a, b, g, k, size, rng):
    z = rng.standard_normal(size)
    return a + b * (1 + 0.8 * np.tanh(g / 2 * z)) * z * (1 + z * z) ** k


def normal_mixture(mu, omega, sigma1, sigma2, size, rng):
    z = rng.standard_normal(size)
    return np.where(rng.random(size) < omega, sigma2 * z - mu, sigma1 * z + mu)


def moving_average(theta1, theta2, size, rng):
    e = rng.standard_normal(size + 2 if np.isscalar(size) else (size[0], size[1] + 2))
    return e[..., 2:] + theta1 * e[..., 1:-1] + theta2 * e[..., :-2]


def normal_means(size, rng, **means):
    mu = np.moveaxis(np.array([means[f"mu{i}"] for i in range(10)]), 0, -1)
    return mu + rng.standard_normal((size, 10) if np.isscalar(size) else (*size, 10))


def wasserstein(observed):
    ordered = np.sort(observed)
    return lambda simulated: np.abs(np.sort(simulated) - ordered).mean(axis=-1)


def cramer_von_mises(observed):
    """The root of 2 / n times the two-sample statistic, for equal lengths and no ties."""
    ordered, middles = np.sort(observed), np.arange(len(observed)) + 0.5

    def distance(simulated):
        gaps = np.searchsorted(ordered, np.sort(simulated)) - middles
        return np.sqrt(np.vecdot(gaps, gaps) / len(ordered) + 0.25) / len(ordered)

    return distance


def euclidean(summary):
    def build(observed):
        target = summary(observed)
        return lambda simulated: np.linalg.norm(summary(simulated) - target, axis=-1)

    return build


def autocovariances(y):
    sums = [np.vecdot(y[..., lag:], y[..., :-lag]) for lag in (1, 2)]
    return np.array(sums).T / y.shape[-1]


def column_means(y):
    return y.mean(axis=-2)


class Law:
    """A parameter's prior given its parents, for the peers.

    They evaluate the prior at every proposal, and SciPy's checks of arguments would slow them.
    """

    parents = ()

    def logpdf(self, x, *parents):
        with np.errstate(divide="ignore"):
            return np.log(self.pdf(x, *parents))


@dataclass
class Uniform(Law):
    lower: float
    upper: float

    def rvs(self, size, random_state):
        return random_state.uniform(self.lower, self.upper, size)

    def pdf(self, x):
        return ((x > self.lower) & (x < self.upper)) / (self.upper - self.lower)


class NegativeNormal(Law):
    def rvs(self, size, random_state):
        return -abs(random_state.standard_normal(size))

    def pdf(self, x):
        return (x < 0) * np.exp(-x * x / 2) * (2 / np.pi) ** 0.5


class TriangleMargin(Law):
    """theta1, when the pair is uniform on the triangle where MA(2) is invertible."""

    def rvs(self, size, random_state):
        return random_state.triangular(-2, 0, 2, size)

    def pdf(self, x):
        return np.maximum(2 - abs(x), 0) / 4


class TriangleSlice(Law):
    """theta2 given theta1."""

    parents = ("theta1",)

    def rvs(self, theta1, size, random_state):
        return random_state.uniform(abs(theta1) - 1, 1, size)

    def pdf(self, x, theta1):
        return ((x > abs(theta1) - 1) & (x < 1)) / abs(2 - abs(theta1))


@dataclass
class Problem:
    simulate: Callable
    distance: Callable
    prior: dict[str, Law]
    truth: tuple[float, ...]
    n: int = 100

    def observed(self, seed):
        # A stream of its own, so that no simulation repeats the observed noise.
        rng = np.random.default_rng([seed, 1])
        return self.simulate(**dict(zip(self.prior, self.truth, strict=True)), size=self.n, rng=rng)


WIDE = Uniform(0, 10)
PROBLEMS = {
    "g-and-k": Problem(g_and_k, wasserstein, dict.fromkeys("abgk", WIDE), (3, 1, 2, 0.5)),
    "g-and-k-cvm": Problem(g_and_k, cramer_von_mises, dict.fromkeys("abgk", WIDE), (3, 1, 2, 0.5)),
    "mixture": Problem(
        normal_mixture,
        wasserstein,
        {"mu": NegativeNormal(), "omega": Uniform(0, 1), "sigma1": WIDE, "sigma2": WIDE},
        (-2, 0.5, 1, 1),
    ),
    "ma2": Problem(
        moving_average,
        euclidean(autocovariances),
        {"theta1": TriangleMargin(), "theta2": TriangleSlice()},
        (0.6, 0.2),
    ),
    # Ten rows of ten columns: a data set takes 100 normal draws, about as many as the others.
    "ten-means": Problem(
        normal_means,
        euclidean(column_means),
        {f"mu{i}": WIDE for i in range(10)},
        tuple(np.linspace(2, 8, 10)),
        n=10,
    ),
}
