"""Models with a likelihood, on which benchmarks/neural.py compares fits with exact Bayes."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import special, stats

from skabc import vectorized
from skabc.models import ARMA, GAndK, Normal, NormalMixture


def U(low, high):
    return stats.uniform(low, high - low)


@dataclass
class Task:
    simulator: Callable
    log_likelihood: Callable  # of y, and of parameters (batch, 1, ...)
    prior: dict
    truth: dict
    n: int
    given: dict = field(default_factory=dict)  # X and groups
    costly: bool = False  # too slow to temper from the prior

    def data(self, seed):
        rng = np.random.default_rng([seed, self.n])
        truth = {name: np.array(value, float)[None, None] for name, value in self.truth.items()}
        return self.simulator(**truth, **self.given, size=(1, self.n), rng=rng)[0]


def normal(x, sd):
    return -0.5 * (x / sd) ** 2 - np.log(sd)


def g_and_k(n=250):
    truth = {"a": 3, "b": 1, "g": 2, "k": 0.5}
    return Task(GAndK(), GAndK().log_likelihood, dict.fromkeys("abgk", U(0, 10)), truth, n)


def garch(n=1000):
    @vectorized
    def simulate(sd, persistence, share, df, size, rng):
        y, variance = rng.standard_t(df, size) * np.sqrt((df - 2) / df), sd**2
        for t in range(size[1]):
            y[:, t : t + 1] *= np.sqrt(variance)
            variance = step(variance, y[:, t : t + 1], sd, persistence, share)
        return y

    def step(variance, y, sd, persistence, share):
        return sd**2 * (1 - persistence) + persistence * (share * y**2 + (1 - share) * variance)

    def log_likelihood(y, sd, persistence, share, df):
        total, variance = 0, sd**2
        for value in y:
            total += np.log(variance) + (df + 1) * np.log1p(value**2 / (variance * (df - 2)))
            variance = step(variance, value, sd, persistence, share)
        constant = special.gammaln((df + 1) / 2) - special.gammaln(df / 2) - np.log(df - 2) / 2
        return (len(y) * constant - total / 2)[:, 0]

    prior = {"sd": U(0, 5), "persistence": U(0, 1), "share": U(0, 1), "df": U(2.5, 30)}
    truth = {"sd": 1, "persistence": 0.95, "share": 0.12, "df": 7}
    return Task(simulate, log_likelihood, prior, truth, n, costly=True)


def autoregress(shocks, phi):
    """A stationary AR(1) with these standard normal shocks (batch, n)."""
    shocks[:, :1] /= np.sqrt(1 - phi**2)
    for t in range(1, shocks.shape[1]):
        shocks[:, t] += phi[:, 0] * shocks[:, t - 1]
    return shocks


def volatility(n=1000):
    @vectorized
    def simulate(mu, phi, sigma, size, rng):
        h = mu + sigma * autoregress(rng.normal(size=size), phi)
        return np.exp(h / 2) * rng.normal(size=size)

    def filtered(y, mu, phi, sigma):
        grid = np.linspace(-4.5, 4.5, 60)
        moves = np.exp(
            -0.5 * (grid[:, None] - phi[..., None] * grid) ** 2 / (1 - phi[..., None] ** 2)
        )
        moves = (moves / moves.sum(axis=1, keepdims=True) + 1e-20).astype(np.float32)
        h = (mu + sigma / np.sqrt(1 - phi**2) * grid).clip(-40, 40).astype(np.float32)
        state, total, precision = special.softmax(-(grid**2) / 2).astype(np.float32), 0, np.exp(-h)
        for value in y.astype(np.float32):
            state = state * np.exp(np.maximum(-0.5 * (h + value**2 * precision), -30))
            mass = state.sum(axis=1, keepdims=True)
            state, total = (
                (moves @ (state / mass)[..., None])[..., 0],
                total + np.log(mass, dtype=float),
            )
        return total[:, 0]

    def log_likelihood(y, mu, phi, sigma):
        parts = (slice(i, i + 64) for i in range(0, len(mu), 64))
        return np.concatenate([filtered(y, mu[p], phi[p], sigma[p]) for p in parts])

    prior = {"mu": stats.norm(0, 5), "phi": U(0, 0.995), "sigma": U(0, 1)}
    return Task(
        simulate, log_likelihood, prior, {"mu": -1, "phi": 0.92, "sigma": 0.36}, n, costly=True
    )


def arma(n=300):
    prior = {"mu": stats.norm(0, 5), "phi1": U(-1, 1), "theta1": U(-1, 1), "sigma": U(0, 10)}
    return Task(
        ARMA(), ARMA().log_likelihood, prior, {"mu": 2, "phi1": 0.8, "theta1": 0.4, "sigma": 1}, n
    )


def switching(n=500):
    @vectorized
    def simulate(low, gap, p, q, sigma, size, rng):
        draws, high, chance = rng.random(size), np.empty(size), (1 - p) / (2 - p - q)
        for t in range(size[1]):
            high[:, t : t + 1] = draws[:, t : t + 1] < chance
            chance = np.where(high[:, t : t + 1], q, 1 - p)
        return low + gap * high + sigma * rng.normal(size=size)

    def log_likelihood(y, low, gap, p, q, sigma):
        total, chance = 0, (1 - p) / (2 - p - q)
        for value in y:
            upper = chance * np.exp(normal(value - low - gap, sigma))
            mass = upper + (1 - chance) * np.exp(normal(value - low, sigma)) + 1e-300
            total, chance = total + np.log(mass), 1 - p + (p + q - 1) * upper / mass
        return total[:, 0]

    prior = {"low": stats.norm(0, 5), "gap": U(0, 10), "p": U(0, 1), "q": U(0, 1), "sigma": U(0, 5)}
    truth = {"low": -1, "gap": 2, "p": 0.95, "q": 0.85, "sigma": 0.8}
    return Task(simulate, log_likelihood, prior, truth, n, costly=True)


def covariates(n, p):
    """Correlated, with one binary and one skewed."""
    rng = np.random.default_rng(p)
    X = 0.85 * rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1))
    X[:, 0], X[:, 1] = X[:, 0] > 0, np.exp(X[:, 1] / 2) - 1
    return X


def coefficients(p):
    return {"a": stats.norm(0, 3), "beta": stats.norm(np.zeros(p), 3)}


BETA = np.array([0.5, -0.4, 0.8, -0.3, 0.2, 0.0, -0.6, 0.1])


def probit(n=750):
    X = covariates(n, 8)

    @vectorized
    def simulate(a, beta, X, size, rng):
        return 1.0 * (a + beta[:, 0] @ X.T + rng.normal(size=size) > 0)

    def log_likelihood(y, a, beta):
        return special.log_ndtr((2 * y - 1) * (a + beta[:, 0] @ X.T)).sum(axis=1)

    return Task(
        simulate, log_likelihood, coefficients(8), {"a": 0.2, "beta": BETA}, n, {"X": X}, True
    )


def tobit(n=500):
    X = covariates(n, 5)

    @vectorized
    def simulate(a, beta, sigma, X, size, rng):
        return np.maximum(a + beta[:, 0] @ X.T + sigma * rng.normal(size=size), 0)

    def log_likelihood(y, a, beta, sigma):
        mean = a + beta[:, 0] @ X.T
        return np.where(y > 0, normal(y - mean, sigma), special.log_ndtr(-mean / sigma)).sum(axis=1)

    prior, truth = coefficients(5) | {"sigma": U(0, 10)}, {"a": 0.2, "beta": BETA[:5], "sigma": 1.5}
    return Task(simulate, log_likelihood, prior, truth, n, {"X": X}, True)


def regression(n=300):
    X = covariates(n, 3)

    @vectorized
    def simulate(a, beta, sigma, X, size, rng):
        return a + beta[:, 0] @ X.T + sigma * rng.normal(size=size)

    def log_likelihood(y, a, beta, sigma):
        return normal(y - a - beta[:, 0] @ X.T, sigma).sum(axis=1)

    prior, truth = coefficients(3) | {"sigma": U(0, 10)}, {"a": 1, "beta": BETA[:3], "sigma": 1}
    return Task(simulate, log_likelihood, prior, truth, n, {"X": X}, True)


def panel(n_groups=100):
    """Random intercepts, in groups of 2 to 10 rows that come in no order."""
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.arange(n_groups).repeat(rng.integers(2, 11, n_groups)))
    X = rng.normal(size=(len(groups), 2)) * [1, 0.3] + rng.normal(size=(n_groups, 2))[groups] * [
        0.5,
        1,
    ]
    members = 1.0 * (groups[:, None] == np.arange(n_groups))

    @vectorized
    def simulate(a, beta, tau, sigma, X, groups, size, rng):
        effects = tau * rng.normal(size=(size[0], groups.max() + 1))
        return a + beta[:, 0] @ X.T + effects[:, groups] + sigma * rng.normal(size=size)

    def log_likelihood(y, a, beta, tau, sigma):
        errors, sizes = y - a - beta[:, 0] @ X.T, members.sum(axis=0)
        ratios = 1 + sizes * (tau / sigma) ** 2
        shared = (errors @ members) ** 2 * (1 - 1 / ratios) / (sizes * sigma**2) - np.log(ratios)
        return normal(errors, sigma).sum(axis=1) + shared.sum(axis=1) / 2

    prior = coefficients(2) | {"tau": U(0, 5), "sigma": U(0, 5)}
    truth = {"a": 1, "beta": BETA[:2], "tau": 0.8, "sigma": 1}
    return Task(simulate, log_likelihood, prior, truth, len(X), {"X": X, "groups": groups}, True)


def mixture(n=100):
    model, truth = NormalMixture(), {"mu": -2, "omega": 0.5, "sigma1": 1, "sigma2": 1}
    return Task(model, model.log_likelihood, model.default_prior.distributions, truth, n)


def gaussian(n=30):
    return Task(
        Normal(),
        Normal().log_likelihood,
        Normal().default_prior.distributions,
        {"mu": 3, "sigma": 2},
        n,
    )


def counts(n=400):
    """A negative binomial regression."""
    X = covariates(n, 2)

    @vectorized
    def simulate(a, beta, shape, X, size, rng):
        mean = np.exp(np.minimum(a + beta[:, 0] @ X.T, 20))
        return rng.poisson(mean * rng.gamma(shape, 1 / shape, size))

    def log_likelihood(y, a, beta, shape):
        mean = np.exp(a + beta[:, 0] @ X.T)
        return stats.nbinom.logpmf(y, shape, shape / (shape + mean)).sum(axis=1)

    prior, truth = coefficients(2) | {"shape": U(0.2, 10)}, {"a": 1.5, "beta": BETA[:2], "shape": 2}
    return Task(simulate, log_likelihood, prior, truth, n, {"X": X}, True)


def ordered(n=600):
    """An ordered logit with four categories."""
    X = covariates(n, 3)

    @vectorized
    def simulate(a, beta, first, second, X, size, rng):
        latent = a + beta[:, 0] @ X.T + rng.logistic(size=size)
        return 1.0 * (latent > 0) + (latent > first) + (latent > first + second)

    def log_likelihood(y, a, beta, first, second):
        far, y = np.full_like(a, np.inf), y.astype(int)
        cuts, mean = np.hstack([-far, 0 * a, first, first + second, far]), a + beta[:, 0] @ X.T
        chances = special.expit(cuts[:, y + 1] - mean) - special.expit(cuts[:, y] - mean)
        return np.log(chances + 1e-300).sum(axis=1)

    prior = coefficients(3) | {"first": U(0, 5), "second": U(0, 5)}
    truth = {"a": 0.8, "beta": BETA[:3], "first": 1, "second": 1.5}
    return Task(simulate, log_likelihood, prior, truth, n, {"X": X}, True)


def missing(n=200):
    """Two correlated columns; the second is more often missing where the first is high."""

    @vectorized
    def simulate(mu, sd, rho, odds, size, rng):
        first, other = rng.normal(size=(2, *size))
        second = mu + sd * (rho * first + np.sqrt(1 - rho**2) * other)
        unseen = rng.random(size) < special.expit(odds + first)
        return np.stack([first, np.where(unseen, np.nan, second)], axis=-1)

    def log_likelihood(y, mu, sd, rho, odds):
        first, second = y[~np.isnan(y[:, 1])].T
        pattern = special.log_expit(np.where(np.isnan(y[:, 1]), 1, -1) * (odds + y[:, 0]))
        seen = normal(second - mu - sd * rho * first, sd * np.sqrt(1 - rho**2))
        return pattern.sum(axis=1) + seen.sum(axis=1)

    prior = {"mu": stats.norm(0, 5), "sd": U(0, 10), "rho": U(-1, 1), "odds": stats.norm(0, 2)}
    return Task(simulate, log_likelihood, prior, {"mu": 1, "sd": 2, "rho": 0.6, "odds": -1}, n)


def trend(n=200):
    """A line with autoregressive errors."""
    time = np.arange(n) / n

    @vectorized
    def simulate(a, slope, phi, sigma, size, rng):
        return a + slope * time + sigma * autoregress(rng.normal(size=size), phi)

    def log_likelihood(y, a, slope, phi, sigma):
        errors = y - a - slope * time
        first = normal(errors[:, :1], sigma / np.sqrt(1 - phi**2))[:, 0]
        return first + normal(errors[:, 1:] - phi * errors[:, :-1], sigma).sum(axis=1)

    prior = {"a": stats.norm(0, 10), "slope": stats.norm(0, 10), "phi": U(-1, 1), "sigma": U(0, 5)}
    return Task(simulate, log_likelihood, prior, {"a": 2, "slope": 4, "phi": 0.6, "sigma": 1}, n)


def long_memory(n=400):
    """Fractionally integrated noise, from a start at rest."""

    def difference(x, d):
        terms = np.cumprod(np.hstack([1 + 0 * d, (np.arange(n - 1) - d) / np.arange(1, n)]), axis=1)
        return np.fft.irfft(np.fft.rfft(x, 2 * n) * np.fft.rfft(terms, 2 * n))[:, :n]

    @vectorized
    def simulate(mu, d, sigma, size, rng):
        return mu + sigma * difference(rng.normal(size=size), -d)

    def log_likelihood(y, mu, d, sigma):
        return normal(difference(y - mu, d), sigma).sum(axis=1)

    prior = {"mu": stats.norm(0, 5), "d": U(-0.5, 1), "sigma": U(0, 5)}
    return Task(simulate, log_likelihood, prior, {"mu": 1, "d": 0.35, "sigma": 1}, n, costly=True)


def censored(n=150):
    """Weibull lifetimes, followed for three units of time."""

    @vectorized
    def simulate(shape, scale, size, rng):
        return np.minimum(scale * rng.standard_exponential(size) ** (1 / shape), 3)

    def log_likelihood(y, shape, scale):
        hazards = np.log(shape / y) + shape * np.log(y / scale)
        return ((y < 3) * hazards - (y / scale) ** shape).sum(axis=1)

    prior = {"shape": U(0.2, 10), "scale": U(0, 20)}
    return Task(simulate, log_likelihood, prior, {"shape": 1.5, "scale": 2.5}, n)


def blowflies(start):
    """Nicholson's flies, counted every second day from day 16. ``start`` has days 0 to 14."""

    @vectorized
    def simulate(P, delta, N0, sigma_P, sigma_d, sigma_y, size, rng):
        def unit_gamma(sd):
            return rng.gamma(sd**-2.0, sd**2)

        flies = [np.full(P.shape, round(count)) for count in start]
        for _ in range(2 * size[1]):
            births = P * flies[-15] * np.exp(-flies[-15] / N0) * unit_gamma(sigma_P)
            survival = np.exp(-delta * unit_gamma(sigma_d))
            flies.append(rng.poisson(births) + rng.binomial(flies[-1], survival))
        counted = np.hstack(flies[16::2])
        return rng.poisson(counted * unit_gamma(sigma_y + 0 * counted))

    ranges = {"P": (0.5, 30), "delta": (0.02, 1), "N0": (100, 3000), "sigma_P": (0.1, 3)}
    ranges |= {"sigma_d": (0.1, 3), "sigma_y": (0.005, 0.5)}
    return Task(simulate, None, {k: stats.loguniform(*v) for k, v in ranges.items()}, {}, 192)


def real_problems(folder):
    """By name: a task, its data, and for each parameter what exact Bayes or a paper has."""

    def read(name, column):
        return pd.read_csv(folder / f"{name}.csv")[column].to_numpy(float)

    @vectorized
    def by_variance(mu, phi, variance, size, rng):
        return volatility().simulator(mu, phi, np.sqrt(variance), size, rng)

    # The priors of Kim, Shephard and Chib (1998), and of Prangle (2020).
    prior = {"mu": stats.norm(0, 10**0.5), "phi": stats.beta(20, 1.5, -1, 2)}
    prior |= {"variance": stats.invgamma(2.5, scale=0.025)}
    vast = {"a": U(-1, 1), "b": U(0, 1), "g": U(-5, 5), "k": U(0, 10)}
    pound, flies = read("pound_dollar", "pdx"), read("blowflies", "count")
    return {
        "pound": (
            Task(by_variance, None, prior, {}, len(pound)),
            pound - pound.mean(),
            ["median -0.89", "0.9778 (0.011)", "0.026 (0.010)"],
        ),
        "mark": (
            garch(),
            read("dem2gbp", "DEM2GBP"),
            ["0.52 (0.11)", "0.988 (0.006)", "0.112 (0.025)", "4.8 (0.41)"],
        ),
        "dollar": (
            Task(GAndK(), None, vast, {}, 1866),
            np.diff(np.log(read("usd_exchange_rates", "cd"))),
            ["-8.5e-05 (4.7e-05)", "0.001665 (5.8e-05)", "0.020 (0.032)", "0.344 (0.026)"],
        ),
        "blowflies": (
            blowflies(np.interp(np.arange(15), np.arange(0, 16, 2), flies[:8])),
            flies[8:],
            ["3.28", "0.161", "680", "1.35", "0.75", "0.027"],
        ),
    }


TUNED = [g_and_k, garch, volatility, arma, switching, probit, tobit]
OTHERS = [
    counts,
    ordered,
    missing,
    trend,
    long_memory,
    censored,
    panel,
    regression,
    mixture,
    gaussian,
]
