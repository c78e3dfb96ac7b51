"""The problems of the race, in NumPy and SciPy, and what every contestant's script shares.

A simulator maps parameters ``(batch, d)`` to data sets ``(batch, n)``. The peers get the summaries
that an expert would choose; skabc gets the data.
"""

import json
import resource
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import signal, special, stats

LEVELS = (np.arange(100) + 0.5) / 100


def uniform(low, high):
    return stats.uniform(low, high - low)


def g_and_k(theta, rng):
    (a, b, g, k), z = theta.T[..., None], rng.standard_normal((len(theta), 250))
    return a + b * (1 + 0.8 * np.tanh(g / 2 * z)) * z * (1 + z * z) ** k


def spacings(y):
    """The median, and logs of the gaps between 13 quantiles."""
    quantiles = np.quantile(y, special.ndtr(np.linspace(-2.1, 2.1, 13)), axis=1).T
    return np.column_stack([np.arcsinh(quantiles[:, 6]), np.log(np.diff(quantiles) + 1e-12)])


def arma(theta, rng):
    series = []
    for mu, phi, ma, sigma in theta:
        state = (phi + ma) * rng.standard_normal(1) / np.sqrt(max(1 - phi**2, 1e-12))
        y = signal.lfilter([1, ma], [1, -phi], rng.standard_normal(300), zi=state)[0]
        series.append(mu + sigma * y)
    return np.array(series)


def autoregression(y):
    """The mean, and the coefficients and log residual sd of an AR(4)."""
    lags = np.lib.stride_tricks.sliding_window_view(y - y.mean(axis=1, keepdims=True), 5, axis=1)
    moments = lags.transpose(0, 2, 1) @ lags
    slopes = np.linalg.solve(moments[:, :4, :4], moments[:, :4, 4:])[..., 0]
    rest = moments[:, 4, 4] - (slopes * moments[:, 4, :4]).sum(axis=1)
    return np.column_stack([y.mean(axis=1), slopes, np.log(rest) / 2])


def design():
    rng = np.random.default_rng(0)
    X = 0.85 * rng.standard_normal((500, 5)) + 0.5 * rng.standard_normal((500, 1))
    return np.column_stack([np.ones(500), X[:, 0] > 0, np.exp(X[:, 1] / 2) - 1, X[:, 2:]])


X = design()


def tobit(theta, rng):
    noise = theta[:, 6:] * rng.standard_normal((len(theta), len(X)))
    return np.maximum(theta[:, :6] @ X.T + noise, 0)


def least_squares(y):
    """Coefficients, the log residual sd, and the share of zeros."""
    slopes = y @ np.linalg.pinv(X).T
    return np.column_stack(
        [slopes, np.log((y - slopes @ X.T).std(axis=1) + 0.01), (y == 0).mean(1)]
    )


def two_moons(theta, rng):
    angle, radius = np.pi * (rng.random(len(theta)) - 0.5), rng.normal(0.1, 0.01, len(theta))
    along, across = theta.sum(axis=1) / 2**0.5, (theta[:, 1] - theta[:, 0]) / 2**0.5
    return np.column_stack(
        [radius * np.cos(angle) + 0.25 - np.abs(along), radius * np.sin(angle) + across]
    )


def infected(theta):
    """The share of a million who are ill, every 17 days from one case, by Euler's steps in logs."""
    (beta, gamma), path = theta.T, []
    susceptible, ill = np.zeros(len(theta)), np.full(len(theta), np.log(1e-6))
    for step in range(10 * 34):
        path += [np.exp(ill)] * (step % 34 == 0)
        susceptible, ill = (
            susceptible - beta * np.exp(ill) / 2,
            np.minimum(ill + (beta * np.exp(susceptible) - gamma) / 2, 0),
        )
    return np.column_stack(path)


def epidemic(theta, rng):
    return 1.0 * rng.binomial(1000, infected(theta))


@dataclass
class Task:
    simulate: Callable
    summary: Callable
    prior: list
    truth: tuple
    kind: str

    def observed(self, seed):
        return self.simulate(np.array([self.truth], float), np.random.default_rng([seed, 1]))[0]


TASKS = {
    "g-and-k": Task(g_and_k, spacings, [uniform(0, 10)] * 4, (3, 1, 2, 0.5), "sample"),
    "ARMA": Task(
        arma,
        autoregression,
        [stats.norm(0, 5), uniform(-1, 1), uniform(-1, 1), uniform(0, 10)],
        (2, 0.8, 0.4, 1),
        "series",
    ),
    "Tobit": Task(
        tobit,
        least_squares,
        [*[stats.norm(0, 3)] * 6, uniform(0, 10)],
        (0.2, 0.5, -0.4, 0.8, -0.3, 0.2, 1.5),
        "regression",
    ),
    "two moons": Task(two_moons, np.copy, [uniform(-1, 1)] * 2, (-0.6, 0.1), "vector"),
    "epidemic": Task(
        epidemic,
        np.sqrt,
        [stats.lognorm(0.5, scale=0.4), stats.lognorm(0.2, scale=0.125)],
        (0.6, 0.15),
        "vector",
    ),
}


def quantiles(draws, weights=None):
    """``(len(LEVELS), d)``: those of each parameter."""
    weights = np.ones(len(draws)) if weights is None else np.asarray(weights)
    order = np.argsort(draws, axis=0)
    levels = (weights[order].cumsum(axis=0) - weights[order] / 2) / weights.sum()
    columns = zip(levels.T, np.take_along_axis(draws, order, 0).T, strict=True)
    return np.column_stack([np.interp(LEVELS, *column) for column in columns])


def serve(methods):
    """Run the request in the first argument, and print a line of JSON for each posterior.

    A method yields the simulations so far, and a function that gives draws and perhaps weights.
    Each posterior is charged the time so far and its own sampling, but not that of earlier ones.
    """
    request = json.loads(sys.argv[1])
    task, seconds, started = TASKS[request["task"]], 0.0, time.process_time()
    resource.setrlimit(resource.RLIMIT_CPU, (int(started + request["cap"]) + 1,) * 2)
    for simulations, read in methods[request["method"]](task, request["seed"]):
        seconds += (middle := time.process_time()) - started
        found = quantiles(*read()).tolist()
        row = {"simulations": int(simulations), "seconds": seconds + time.process_time() - middle}
        print("RESULT", json.dumps(row | {"quantiles": found}), flush=True)
        started = time.process_time()
