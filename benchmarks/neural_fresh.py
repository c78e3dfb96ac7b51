"""Problems for benchmarks/neural.py that were written after the method, and chose no setting."""

import numpy as np
from neural_problems import BETA, Task, U, coefficients, covariates, normal
from scipy import special, stats

from skabc import vectorized


def skew_normal(n=200):
    @vectorized
    def simulate(location, scale, slant, size, rng):
        folded, plain = np.abs(rng.normal(size=size)), rng.normal(size=size)
        return location + scale * (slant * folded + plain) / np.hypot(1, slant)

    def log_likelihood(y, location, scale, slant):
        z = (y - location) / scale
        return (normal(y - location, scale) + special.log_ndtr(slant * z)).sum(axis=1)

    prior = {"location": stats.norm(0, 10), "scale": U(0, 10), "slant": stats.norm(0, 5)}
    return Task(simulate, log_likelihood, prior, {"location": 1, "scale": 2, "slant": 3}, n)


def shares(n=250):
    """A beta regression."""
    X = covariates(n, 2)

    def shapes(a, beta, precision):
        mean = special.expit((a + beta[:, 0] @ X.T).clip(-5, 5))
        return mean * precision, (1 - mean) * precision

    @vectorized
    def simulate(a, beta, precision, X, size, rng):
        return rng.beta(*shapes(a, beta, precision))

    def log_likelihood(y, a, beta, precision):
        return stats.beta.logpdf(y, *shapes(a, beta, precision)).sum(axis=1)

    prior, truth = coefficients(2) | {"precision": U(1, 50)}, {"a": -0.5, "beta": BETA[:2]}
    return Task(simulate, log_likelihood, prior, truth | {"precision": 12}, n, {"X": X}, True)


def count_series(n=300):
    """A Poisson autoregression."""

    @vectorized
    def simulate(level, slope, size, rng):
        y = np.zeros((size[0], size[1] + 1))
        for t in range(size[1]):
            y[:, t + 1] = rng.poisson(level[:, 0] + slope[:, 0] * y[:, t])
        return y[:, 1:]

    def log_likelihood(y, level, slope):
        means = level + slope * np.r_[0, y[:-1]]
        return (y * np.log(means) - means).sum(axis=1)

    prior = {"level": U(0, 20), "slope": U(0, 1)}
    return Task(simulate, log_likelihood, prior, {"level": 2, "slope": 0.6}, n, costly=True)


def threshold(n=300):
    """An autoregression whose slope depends on the last row's sign."""

    @vectorized
    def simulate(below, above, sigma, size, rng):
        y = sigma * rng.normal(size=size)
        for t in range(1, size[1]):
            y[:, t] += np.where(y[:, t - 1] < 0, below[:, 0], above[:, 0]) * y[:, t - 1]
        return y

    def log_likelihood(y, below, above, sigma):
        last = np.r_[0, y[:-1]]
        return normal(y - np.where(last < 0, below, above) * last, sigma).sum(axis=1)

    prior = {"below": U(-1, 1), "above": U(-1, 1), "sigma": U(0, 5)}
    truth = {"below": -0.3, "above": 0.7, "sigma": 1}
    return Task(simulate, log_likelihood, prior, truth, n, costly=True)


def spillover(n=200):
    """Two series, of which the first drives the second."""

    @vectorized
    def simulate(own, cross, sigma, size, rng):
        y = sigma[..., None] * rng.normal(size=(*size, 2))
        for t in range(1, size[1]):
            y[:, t] += own * y[:, t - 1]
            y[:, t, 1] += cross[:, 0] * y[:, t - 1, 0]
        return y

    def log_likelihood(y, own, cross, sigma):
        first, second = np.vstack([[0, 0], y[:-1]]).T
        errors = y[:, 0] - own * first, y[:, 1] - own * second - cross * first
        return sum(normal(x, sigma).sum(axis=1) for x in errors)

    prior = {"own": U(-1, 1), "cross": stats.norm(0, 1), "sigma": U(0, 5)}
    truth = {"own": 0.5, "cross": 0.4, "sigma": 1}
    return Task(simulate, log_likelihood, prior, truth, n, costly=True)


FRESH = [skew_normal, shares, count_series, threshold, spillover]
