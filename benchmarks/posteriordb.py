"""NeuralLikelihood, with its defaults, on the boarding school and seven models of posteriordb.

Each line has the greatest error of a posterior mean, in reference sds, and the range of the sds
over the reference's. A flat prior is a wide box.

Usage: python benchmarks/posteriordb.py [model ...] [--budget N|auto] [--seed 0]
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from neural import DATA, header, kept, line
from neural_problems import U
from sbibm_tasks import infected, predator_and_prey
from scipy import stats

import skabc
from skabc import vectorized


def read(name):
    return pd.read_csv(DATA / "posteriordb" / f"{name}_data.csv")


def positive(mean, sd):
    return stats.truncnorm(-np.divide(mean, sd), np.inf, mean, sd)


def boarding_school():
    @vectorized
    def simulate(beta, gamma, d, size, rng):
        mean = 763 * infected(beta[:, 0], gamma[:, 0], 763, 1, 15)[:, 1:]
        return rng.poisson(mean * rng.gamma(1 / d, d, size))

    prior = {"beta": positive(2, 1), "gamma": positive(0.4, 0.5), "d": stats.expon(0, 0.2)}
    return simulate, prior, [pd.read_csv(DATA / "boarding_school.csv")["in_bed"]]


def garch11():
    @vectorized
    def simulate(mu, alpha0, alpha1, beta1, size, rng):
        shocks, variance = rng.normal(size=size), 0.25 + 0 * mu
        for t in range(size[1]):
            shocks[:, t : t + 1] *= np.sqrt(variance)
            variance = alpha0 + alpha1 * shocks[:, t : t + 1] ** 2 + beta1 * variance
        return mu + shocks

    laws = {"mu": U(-20, 20), "alpha0": U(0, 20), "alpha1": U(0, 1), "beta1": U(0, 1)}
    prior = skabc.Prior(laws, lambda alpha1, beta1: alpha1 + beta1 < 1)
    return simulate, prior, [read("garch")["y"]]


def arK():
    y = read("arK")["y"].to_numpy()

    @vectorized
    def simulate(alpha, beta, sigma, size, rng):
        path = np.hstack([np.tile(y[:5], (size[0], 1)), alpha + sigma * rng.normal(size=size)])
        for t in range(size[1]):
            path[:, t + 5] += np.vecdot(beta[:, 0, ::-1], path[:, t : t + 5])
        return path[:, 5:]

    prior = {"alpha": stats.norm(0, 10), "beta": stats.norm(np.zeros(5), 10)}
    return simulate, prior | {"sigma": stats.halfcauchy(0, 2.5)}, [y[5:]]


def eight_schools_noncentered():
    schools = read("eight_schools")

    @vectorized
    def simulate(z, mu, tau, size, rng):
        return rng.normal(mu + tau * z[:, 0], schools["sigma"].to_numpy())

    prior = {"z": stats.norm(np.zeros(8)), "mu": stats.norm(0, 5), "tau": stats.halfcauchy(0, 5)}
    return simulate, prior, [schools["y"]]


def lotka_volterra():
    @vectorized
    def simulate(theta, z_init, sigma, size, rng):
        logs = predator_and_prey(theta[:, 0], z_init[:, 0].T, 1.0, size[1])
        return np.exp(rng.normal(logs.transpose(1, 2, 0), sigma))

    prior = {"theta": positive([1, 0.05, 1, 0.05], [0.5, 0.05, 0.5, 0.05])}
    prior |= {
        "z_init": stats.lognorm([1, 1], scale=10),
        "sigma": stats.lognorm([1, 1], 0, np.exp(-1)),
    }
    return simulate, prior, [read("hudson_lynx_hare").iloc[:, -2:].to_numpy()]


def hmm_example():
    @vectorized
    def simulate(stay, leave, mu, size, rng):
        draws, first, chance = rng.random(size), np.empty(size, bool), 0.5
        for t in range(size[1]):
            first[:, t : t + 1] = draws[:, t : t + 1] < chance
            chance = np.where(first[:, t : t + 1], stay, leave)
        return rng.normal(np.where(first, mu[..., 0], mu[..., 1]))

    laws = {"stay": U(0, 1), "leave": U(0, 1), "mu": stats.norm([3, 10])}
    prior = skabc.Prior(laws, lambda mu: (mu[:, 0] > 0) & (mu[:, 0] < mu[:, 1]))
    return simulate, prior, [read("hmm_example")["y"]]


def low_dim_gauss_mix():
    @vectorized
    def simulate(mu, sigma, theta, size, rng):
        both = rng.normal(mu, sigma, (*size, 2))
        return np.where(rng.random(size) < theta, both[..., 0], both[..., 1])

    laws = {
        "mu": stats.norm([0, 0], 2),
        "sigma": stats.halfnorm(0, [2, 2]),
        "theta": stats.beta(5, 5),
    }
    prior = skabc.Prior(laws, lambda mu: mu[:, 0] < mu[:, 1])
    return simulate, prior, [read("low_dim_gauss_mix")["y"]]


def kidscore_momhsiq():
    @vectorized
    def simulate(beta, sigma, X, size, rng):
        return beta[..., 0] + beta[:, 0, 1:] @ X.T + sigma * rng.normal(size=size)

    children = read("kidiq")
    prior = {"beta": U(np.full(3, -200), 200), "sigma": stats.halfcauchy(0, 2.5)}
    return simulate, prior, [children[["mom_hs", "mom_iq"]], children["kid_score"]]


MODELS = [boarding_school, garch11, arK, eight_schools_noncentered, lotka_volterra, hmm_example]
MODELS = {model.__name__: model for model in [*MODELS, low_dim_gauss_mix, kidscore_momhsiq]}


def reference(name):
    """Means and sds, in the order of the fit's parameters."""
    if name == "boarding_school":  # On a grid.
        return np.array([[1.735, 0.542, 0.137], [0.053, 0.045, 0.075]])
    table = pd.read_csv(DATA / "posteriordb" / "reference.csv")
    table = table[table["model"] == name]
    # The second entry of a row of transitions is one less the first.
    return table[~table["parameter"].str.fullmatch(r"theta\d\[2\]")][["mean", "sd"]].to_numpy().T


def fit(name, budget, seed):
    (simulator, prior, data), started = MODELS[name](), time.process_time()
    options = {"n_simulations": None if budget == "auto" else int(budget), "verbose": False}
    with warnings.catch_warnings(action="ignore"):
        fitted = skabc.NeuralLikelihood(simulator, prior, random_state=seed, **options).fit(*data)
    draws = fitted.posterior_.samples.copy()
    if name == "eight_schools_noncentered":
        draws[:, :8] = draws[:, 8:9] + draws[:, 9:] * draws[:, :8]
    return {
        "mean": draws.mean(axis=0),
        "sd": draws.std(axis=0),
        "cost": [fitted.n_simulations_, round(time.process_time() - started)],
        "structure": fitted.structure_,
        "warnings": fitted.warnings_,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--budget", default="auto")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    header("Model", "Structure", "Error", "Sd ratio", "Simulations", "Seconds", "Warnings")
    for name in given.models:
        key = f"posteriordb/{name}-{given.budget}-{given.seed}"
        got, (mean, sd) = kept(key, fit, name, given.budget, given.seed), reference(name)
        error, ratios = (np.abs(got["mean"] - mean) / sd).max(), got["sd"] / sd
        cells = f"{error:.2f}", f"{ratios.min():.2f} to {ratios.max():.2f}", *got["cost"]
        line(name, got["structure"], *cells, " ".join(got["warnings"]) or "none")
