"""Small problems whose posterior is known exactly, for benchmarks/trust.py.

Each builds its data from a generator. The exact answer is a sum over a grid, or a closed form, and
uses nothing of skabc.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy import special, stats

from skabc import vectorized

PROBLEMS = {}


def U(low, high):
    return stats.uniform(low, high - low)


@dataclass
class Problem:
    kind: str
    simulator: object
    prior: dict
    data: tuple
    log_likelihood: object  # of the parameters, as arrays with a last axis of length 1
    ranges: tuple = ()  # for the grid, where the prior's own would not do
    summary: object = None  # sufficient, for the estimators that need one
    regular: bool = True  # whether an estimate and its standard error should match the posterior
    options: dict = field(default_factory=dict)

    def exact(self):
        """The posterior's means and sds, on a grid that closes in on its mass."""
        laws = list(self.prior.values())
        ranges = self.ranges or [law.ppf([1e-9, 1 - 1e-9]) for law in laws]
        for _ in range(4):
            axes = [
                np.arange(low, high + 1)
                if hasattr(law, "pmf")
                else low + (high - low) * (np.arange(size) + 0.5) / size
                for law, (low, high) in zip(laws, ranges, strict=True)
                for size in [(4000, 150, 36)[len(laws) - 1]]
            ]
            grid = np.meshgrid(*axes, indexing="ij")
            with np.errstate(all="ignore"):
                heights = self.log_likelihood(*(g[..., None] for g in grid)).sum(axis=-1)
            for law, g in zip(laws, grid, strict=True):
                heights += law.logpmf(g) if hasattr(law, "pmf") else law.logpdf(g)
            heights = np.nan_to_num(heights, nan=-np.inf, neginf=-np.inf)
            held = heights > heights.max() - 14
            ranges = [
                (max(g[held].min() - (a[1] - a[0]), low), min(g[held].max() + (a[1] - a[0]), high))
                for g, a, (low, high) in zip(grid, axes, ranges, strict=True)
            ]
        weights = special.softmax(heights)
        means = np.array([(weights * g).sum() for g in grid])
        return means, np.sqrt(
            [(weights * (g - m) ** 2).sum() for g, m in zip(grid, means, strict=True)]
        )


def problem(function):
    PROBLEMS[function.__name__.replace("_", "-")] = function
    return function


def independent(kind, simulate, log_density, prior, truth, n, rng, **rest):
    """A sample of n rows from the model."""
    y = np.asarray(simulate(*truth, size=n, rng=rng), float)
    return Problem(kind, vectorized(simulate), prior, (y,), lambda *p: log_density(y, *p), **rest)


def normal(mu, sigma, size, rng):
    return mu + sigma * rng.standard_normal(size)


def log_normal(y, mu, sigma):
    return -0.5 * ((y - mu) / sigma) ** 2 - np.log(sigma)


@vectorized
def mean(y):
    return y.mean(axis=1)


@vectorized
def mean_and_sd(y):
    return np.c_[y.mean(axis=1), np.log(y.std(axis=1))]


def normal_problem(kind, prior, truth, n, rng, **rest):
    prior = dict(zip(("mu", "sigma"), prior, strict=True))
    return independent(kind, normal, log_normal, prior, truth, n, rng, summary=mean_and_sd, **rest)


def location(kind, curve, prior, truth, n, rng, **rest):
    """Normal rows with sd 1, about a function of one parameter."""
    return independent(
        kind,
        lambda t, size, rng: normal(curve(t), 1, size, rng),
        lambda y, t: log_normal(y, curve(t), 1),
        {"t": prior},
        [truth],
        n,
        rng,
        summary=mean,
        **rest,
    )


@problem
def unequal_modes(rng):
    return location("modes", np.abs, stats.norm(0.4, 1.2), 2, 60, rng, regular=False)


@problem
def three_modes(rng):
    return location("modes", lambda t: 3 * np.sin(t), U(0, 8), 0.6, 50, rng, regular=False)


@problem
def two_components(rng):
    return independent(
        "modes",
        lambda w, m, size, rng: (rng.random(size) < w) * m + rng.standard_normal(size),
        lambda y, w, m: np.log(w * stats.norm.pdf(y - m) + (1 - w) * stats.norm.pdf(y)),
        {"w": U(0, 1), "m": U(-15, 15)},
        [0.15, 6],
        100,
        rng,
    )


@problem
def frequency(rng):
    X = rng.uniform(0, 10, 60)
    y = normal(2 * np.sin(1.7 * X), 1, 60, rng)
    return Problem(
        "modes",
        vectorized(lambda w, X, size, rng: normal(2 * np.sin(w * X), 1, size, rng)),
        {"w": U(0.2, 4)},
        (X, y),
        lambda w: log_normal(y, 2 * np.sin(w * X), 1),
    )


@problem
def cauchy(rng):
    return independent(
        "tails",
        lambda centre, scale, size, rng: centre + scale * np.tan(np.pi * rng.random(size)),
        stats.cauchy.logpdf,
        {"centre": stats.norm(0, 10), "scale": U(0, 20)},
        [1, 2],
        60,
        rng,
    )


@problem
def laplace(rng):
    return independent(
        "tails",
        lambda centre, scale, size, rng: rng.laplace(centre, scale, size),
        stats.laplace.logpdf,
        {"centre": stats.norm(0, 20), "scale": stats.expon(scale=10)},
        [-4, 3],
        70,
        rng,
    )


@problem
def pareto(rng):
    return independent(
        "tails",
        lambda index, size, rng: np.exp(rng.standard_exponential(size) / index),
        stats.pareto.logpdf,
        {"index": U(0.1, 6)},
        [0.8],
        60,
        rng,
        summary=vectorized(lambda y: np.log(y).mean(axis=1)),
    )


@problem
def lognormal(rng):
    return independent(
        "tails",
        lambda mu, sigma, size, rng: np.exp(normal(mu, sigma, size, rng)),
        lambda y, mu, sigma: log_normal(np.log(y), mu, sigma),
        {"mu": stats.norm(0, 5), "sigma": U(0, 6)},
        [2, 2.5],
        60,
        rng,
        summary=vectorized(lambda y: mean_and_sd(np.log(y))),
    )


@problem
def piled_on_a_bound(rng):
    return location("bounds", np.positive, U(0, 5), -0.1, 50, rng, regular=False)


@problem
def shifted_exponential(rng):
    return independent(
        "bounds",
        lambda start, scale, size, rng: start + scale * rng.standard_exponential(size),
        stats.expon.logpdf,
        {"start": U(-5, 5), "scale": U(0, 10)},
        [1, 2],
        60,
        rng,
        summary=vectorized(lambda y: np.c_[y.min(axis=1), y.mean(axis=1)]),
        regular=False,
    )


@problem
def censored(rng):
    return independent(
        "bounds",
        lambda mu, sigma, size, rng: np.maximum(normal(mu, sigma, size, rng), 0),
        lambda y, mu, s: np.where(y > 0, log_normal(y, mu, s), special.log_ndtr(-mu / s)),
        {"mu": U(-10, 10), "sigma": U(0, 10)},
        [0.5, 2],
        100,
        rng,
    )


@problem
def tiny_units(rng):
    return normal_problem("scales", [U(0, 1e-5), U(0, 1e-6)], [4e-6, 5e-8], 50, rng)


@problem
def gamma_near_zero(rng):
    """Values over ten orders of magnitude."""
    return independent(
        "scales",
        lambda shape, size, rng: rng.standard_gamma(shape, size),
        stats.gamma.logpdf,
        {"shape": U(0.05, 3)},
        [0.2],
        60,
        rng,
        summary=vectorized(lambda y: np.log(y).mean(axis=1)),
    )


@problem
def rare_counts(rng):
    return independent(
        "counts",
        lambda rate, size, rng: rng.poisson(rate, size),
        stats.poisson.logpmf,
        {"rate": U(0, 5)},
        [0.15],
        80,
        rng,
        summary=mean,
    )


@problem
def zero_inflated_counts(rng):
    return independent(
        "counts",
        lambda rate, p, size, rng: rng.poisson(rate, size) * (rng.random(size) < p),
        lambda y, rate, p: np.log(p * stats.poisson.pmf(y, rate) + (1 - p) * (y == 0)),
        {"rate": U(0, 30), "p": U(0, 1)},
        [6, 0.4],
        60,
        rng,
        summary=vectorized(lambda y: np.c_[y.mean(axis=1), (y == 0).mean(axis=1)]),
    )


@problem
def binomial_trials(rng):
    return independent(
        "counts",
        lambda trials, size, rng: rng.binomial(trials, 0.3, size),
        lambda y, trials: stats.binom.logpmf(y, trials, 0.3),
        {"trials": stats.randint(1, 300)},
        [80],
        30,
        rng,
        summary=mean,
        regular=False,
    )


def autoregression(rho, size, rng):
    series = rng.standard_normal(size)
    series[..., :1] /= np.sqrt(1 - rho**2)
    for t in range(1, series.shape[-1]):
        series[..., t : t + 1] += rho * series[..., t - 1 : t]
    return series


@problem
def alternating_series(rng):
    """The sign of the autocorrelation shows only in the order of the rows."""

    def log_density(y, rho):
        first = log_normal(y[0], 0, (1 - rho**2) ** -0.5)
        return first + log_normal(y[1:], rho * y[:-1], 1).sum(axis=-1, keepdims=True)

    prior = {"rho": U(-0.95, 0.95)}
    return independent("dependence", autoregression, log_density, prior, [-0.6], 80, rng)


@problem
def correlated_columns(rng):
    def simulate(rho, size, rng):
        a = rng.standard_normal(size)
        return np.stack([a, normal(rho * a, np.sqrt(1 - rho**2), size, rng)], axis=-1)

    def log_density(y, rho):
        return log_normal(y[:, 1], rho * y[:, 0], np.sqrt(1 - rho**2))

    return independent("dependence", simulate, log_density, {"rho": U(-1, 1)}, [0.6], 50, rng)


@problem
def regression(rng):
    X = rng.normal(1, 1, 50)
    y = normal(1 + 2 * X, 1, 50, rng)
    return Problem(
        "dependence",
        vectorized(lambda a, b, X, size, rng: normal(a + b * X, 1, size, rng)),
        dict.fromkeys("ab", stats.norm(0, 5)),
        (X, y),
        lambda a, b: log_normal(y, a + b * X, 1),
        summary=vectorized(lambda y, X: np.c_[y.mean(axis=1), y @ (X - X.mean())]),
    )


@problem
def vague_prior(rng):
    prior = [stats.norm(0, 1e4), stats.loguniform(1e-3, 1e4)]
    return normal_problem("priors", prior, [30, 2], 50, rng, ranges=[(20, 40), (0.5, 9)])


@problem
def conflicting_prior(rng):
    """The prior is as precise as the data, and four of its sds away."""
    return location("priors", np.positive, stats.norm(0, 0.15), 0.6, 50, rng, regular=False)


@problem
def five_rows(rng):
    return normal_problem("priors", [stats.norm(0, 5), U(0, 5)], [1, 1], 5, rng, regular=False)


@problem
def small_budget(rng):
    options = {"n_simulations": 5000}
    return normal_problem(
        "budgets", [stats.norm(0, 10), U(0, 10)], [3, 2], 50, rng, options=options
    )


@problem
def small_budget_for_counts(rng):
    return independent(
        "budgets",
        lambda p, size, rng: rng.geometric(p, size),
        stats.geom.logpmf,
        {"p": U(0.01, 1)},
        [0.2],
        50,
        rng,
        summary=mean,
        options={"n_simulations": 3000},
    )
