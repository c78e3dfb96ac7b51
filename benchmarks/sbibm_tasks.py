"""The eight tasks of Lueckmann et al. (2021), from their formulas, each as one observation."""

import numpy as np
import pandas as pd
from scipy import special, stats

from skabc import vectorized


def integrate(slopes, state, step, n_steps, n_times):
    """Runge and Kutta's fourth-order method: ``n_times`` states, ``n_steps`` apart, on axis 1."""
    path = [state]
    for _ in range(n_times - 1):
        for _ in range(n_steps):
            a = slopes(state)
            b = slopes(state + step / 2 * a)
            c = slopes(state + step / 2 * b)
            state = state + step / 6 * (a + 2 * b + 2 * c + slopes(state + step * c))
        path.append(state)
    return np.stack(path, axis=-1)


def infected(beta, gamma, population, days, n_times):
    """``(batch, n_times)``: the share infected, every so many days from one case."""

    def slopes(logs):
        susceptible, ill = np.exp(logs)
        return np.stack([-beta * ill, beta * susceptible - gamma])

    start = np.log([[1 - 1 / population], [1 / population]]) + 0 * beta
    n_steps = max(days, 5)
    return np.exp(integrate(slopes, start, days / n_steps, n_steps, n_times)[1]).clip(max=1)


def predator_and_prey(rates, start, time, n_times):
    """``(2, batch, n_times)``: the logarithms of prey and predators, every ``time``."""
    growth, predation, death, gain = rates.T

    def slopes(logs):
        prey, predators = np.exp(logs)
        return np.stack([growth - predation * predators, gain * prey - death])

    n_steps = round(time / 0.05)
    return integrate(slopes, np.log(start) + 0 * growth, time / n_steps, n_steps, n_times)


@vectorized
def two_moons(t, size, rng):
    angle, radius = rng.uniform(-np.pi / 2, np.pi / 2, size), rng.normal(0.1, 0.01, size)
    x = radius * np.cos(angle) + 0.25 - np.abs(t[..., 0] + t[..., 1]) / np.sqrt(2)
    return np.stack([x, radius * np.sin(angle) + (t[..., 1] - t[..., 0]) / np.sqrt(2)], axis=-1)


@vectorized
def gaussian_mixture(t, size, rng):
    return rng.normal(t, rng.choice([1, 0.1], (*size, 1)))


@vectorized
def gaussian_linear(t, size, rng):
    return rng.normal(t, np.sqrt(0.1))


@vectorized
def slcp_rows(t, size, rng):
    u, v = rng.standard_normal((2, *size))
    rho = np.tanh(t[..., 4])
    noise = np.stack([u, rho * u + np.sqrt(1 - rho**2) * v], axis=-1)
    return t[..., :2] + t[..., 2:4] ** 2 * noise + 1e-3 * rng.standard_normal(noise.shape)


@vectorized
def slcp(t, size, rng):
    return slcp_rows(t, (size[0], 4), rng).reshape(-1, 1, 8)


@vectorized
def sir(t, size, rng):
    return rng.binomial(1000, infected(*t[:, 0].T, 1e6, 17, 10))[:, None]


@vectorized
def lotka_volterra(t, size, rng):
    logs = np.hstack(predator_and_prey(t[:, 0], [[30], [1]], 2.1, 10))[:, None]
    return np.exp(rng.normal(logs.clip(np.log(1e-10), np.log(1e4)), 0.1))


def box(half_width, dim):
    return stats.uniform(np.full(dim, -half_width), 2 * half_width)


def tasks(folder):
    """By name: the simulator, the prior, and the rows of a data set."""
    X, precision = (
        pd.read_csv(folder / "bernoulli_glm" / f"{name}.csv").to_numpy()
        for name in ("design_matrix", "prior_precision")
    )

    @vectorized
    def bernoulli_glm(t, size, rng):
        return (rng.random((*size, len(X))) < special.expit(t @ X.T)) @ X

    rates = stats.lognorm(0.5, scale=np.exp([-0.125, -3, -0.125, -3]))
    return {
        "two_moons": (two_moons, box(1, 2), 1),
        "gaussian_mixture": (gaussian_mixture, box(10, 2), 1),
        "gaussian_linear": (gaussian_linear, stats.norm(np.zeros(10), np.sqrt(0.1)), 1),
        "gaussian_linear_uniform": (gaussian_linear, box(1, 10), 1),
        "slcp": (slcp, box(3, 5), 1),
        "slcp_rows": (slcp_rows, box(3, 5), 4),
        "bernoulli_glm": (
            bernoulli_glm,
            stats.multivariate_normal(cov=np.linalg.inv(precision)),
            1,
        ),
        "sir": (sir, stats.lognorm([0.5, 0.2], scale=[0.4, 0.125]), 1),
        "lotka_volterra": (lotka_volterra, rates, 1),
    }
