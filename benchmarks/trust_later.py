"""Problems for benchmarks/trust.py that were written after the methods and their checks.

No setting was chosen by them, so they show what to expect of a new problem.
"""

import numpy as np
from scipy import special, stats
from trust_problems import Problem, U, independent, location, log_normal, normal, normal_problem

from skabc import vectorized


def swapped_labels(rng):
    return independent(
        "modes",
        lambda a, b, size, rng: normal(np.where(rng.random(size) < 0.5, a, b), 1, size, rng),
        lambda y, a, b: np.logaddexp(log_normal(y, a, 1), log_normal(y, b, 1)),
        dict.fromkeys("ab", U(-6, 6)),
        [-1, 3],
        60,
        rng,
        regular=False,
    )


def student(rng):
    return independent(
        "tails",
        lambda df, size, rng: rng.standard_t(df, size),
        stats.t.logpdf,
        {"df": U(0.5, 6)},
        [1.5],
        80,
        rng,
    )


def two_edges(rng):
    return independent(
        "bounds",
        lambda low, width, size, rng: low + width * rng.random(size),
        stats.uniform.logpdf,
        {"low": U(-5, 5), "width": U(0, 10)},
        [-1, 3],
        40,
        rng,
        summary=vectorized(lambda y: np.c_[y.min(axis=1), y.max(axis=1)]),
        regular=False,
    )


def shares_near_both_ends(rng):
    return independent(
        "bounds",
        lambda a, b, size, rng: rng.beta(a, b, size),
        stats.beta.logpdf,
        dict.fromkeys("ab", U(0.25, 5)),
        [0.5, 0.7],
        50,
        rng,
    )


def far_from_zero(rng):
    return normal_problem("scales", [U(1e9 - 50, 1e9 + 50), U(0, 20)], [1e9 + 7, 0.5], 40, rng)


def fast_and_slow_waits(rng):
    def simulate(w, slow, size, rng):
        return np.where(rng.random(size) < w, 1e-3, slow) * rng.standard_exponential(size)

    return independent(
        "scales",
        simulate,
        lambda y, w, slow: np.logaddexp(
            np.log(w * 1e3) - 1e3 * y, np.log((1 - w) / slow) - y / slow
        ),
        {"w": U(0, 1), "slow": U(0.5, 30)},
        [0.4, 5],
        80,
        rng,
    )


def overdispersed_counts(rng):
    return independent(
        "counts",
        lambda mean, shape, size, rng: rng.negative_binomial(shape, shape / (shape + mean), size),
        lambda y, mean, shape: stats.nbinom.logpmf(y, shape, shape / (shape + mean)),
        {"mean": U(0.5, 50), "shape": U(0.1, 5)},
        [12, 0.8],
        70,
        rng,
    )


def logit(rng):
    X = rng.standard_normal(100)
    simulate = vectorized(lambda a, b, X, size, rng: 1.0 * (rng.logistic(size=size) < a + b * X))
    y = simulate(-0.5, 1.0, X, 100, rng)
    return Problem(
        "counts",
        simulate,
        dict.fromkeys("ab", stats.norm(0, 3)),
        (X, y),
        lambda a, b: special.log_expit((2 * y - 1) * (a + b * X)),
        summary=vectorized(lambda y, X: np.c_[y.mean(axis=1), y @ X]),
    )


def random_walk(rng):
    def steps(y):
        return np.diff(y, prepend=0)

    return independent(
        "dependence",
        lambda drift, sigma, size, rng: normal(drift, sigma, size, rng).cumsum(axis=-1),
        lambda y, drift, sigma: log_normal(steps(y), drift, sigma),
        {"drift": U(-2, 2), "sigma": U(0, 4)},
        [0.2, 1],
        50,
        rng,
        summary=vectorized(lambda y: np.c_[steps(y).mean(axis=1), np.log(steps(y).std(axis=1))]),
    )


def volatility_clusters(rng):
    def simulate(alpha, size, rng):
        series = rng.standard_normal(size)
        for t in range(1, series.shape[-1]):
            series[..., t : t + 1] *= np.sqrt(1 + alpha * series[..., t - 1 : t] ** 2)
        return series

    def log_density(y, alpha):
        return log_normal(y[1:], 0, np.sqrt(1 + alpha * y[:-1] ** 2))

    return independent("dependence", simulate, log_density, {"alpha": U(0, 1)}, [0.5], 80, rng)


def prior_that_gives_way(rng):
    """A narrow prior with heavy tails, a hundred of its scales from the data."""
    return location("priors", np.positive, stats.cauchy(0, 0.05), 5, 40, rng, ranges=[(2, 8)])


def twelve_orders_of_magnitude(rng):
    return independent(
        "priors",
        lambda scale, size, rng: scale * rng.standard_exponential(size),
        lambda y, scale: -y / scale - np.log(scale),
        {"scale": stats.loguniform(1e-6, 1e6)},
        [0.003],
        40,
        rng,
        ranges=[(1e-4, 0.03)],
        summary=vectorized(lambda y: np.log(y.mean(axis=1))),
    )


def modest_budget(rng):
    return independent(
        "budgets",
        lambda shape, scale, size, rng: scale * rng.standard_exponential(size) ** (1 / shape),
        lambda y, shape, scale: stats.weibull_min.logpdf(y, shape, 0, scale),
        {"shape": U(0.3, 8), "scale": U(0, 20)},
        [2, 4],
        50,
        rng,
        options={"n_simulations": 15_000},
    )


LATER = {
    function.__name__.replace("_", "-"): function
    for function in (
        *(swapped_labels, student, two_edges, shares_near_both_ends),
        *(far_from_zero, fast_and_slow_waits, overdispersed_counts, logit, random_walk),
        *(volatility_clusters, prior_that_gives_way, twelve_orders_of_magnitude, modest_budget),
    )
}
