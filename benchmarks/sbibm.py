"""NeuralLikelihood, with its defaults, on the benchmark of Lueckmann et al. (2021).

The figure is the accuracy of their classifier test between our draws and the 5,000 reference
draws, averaged over observations: 0.5 is exact. The test often costs more than the fit.

Usage: python benchmarks/sbibm.py [task ...] [--budgets N ...] [--observations K ...]
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from neural import DATA, header, kept, line
from sbibm_tasks import tasks
from sklearn.model_selection import KFold
from sklearn.neural_network import MLPClassifier

import skabc

# The best of eight published algorithms at 1,000, 10,000 and 100,000 simulations.
PUBLISHED = {
    "two_moons": (0.587, 0.537, 0.511),
    "gaussian_mixture": (0.685, 0.545, 0.527),
    "gaussian_linear": (0.606, 0.534, 0.505),
    "gaussian_linear_uniform": (0.632, 0.539, 0.507),
    "slcp": (0.932, 0.703, 0.582),
    "slcp_rows": (0.932, 0.703, 0.582),
    "bernoulli_glm": (0.628, 0.547, 0.524),
    "sir": (0.623, 0.537, 0.534),
    "lotka_volterra": (0.927, 0.718, 0.700),
}


def accuracy(draws, reference, n_folds=5):
    """Of a network with two layers of 10 units for each parameter, on the first of five folds."""
    x = (np.vstack([reference, draws]) - reference.mean(axis=0)) / reference.std(axis=0)
    x, labels = x.astype(np.float32), np.repeat([0, 1], [len(reference), len(draws)])
    network = MLPClassifier((10 * x.shape[1],) * 2, max_iter=10_000, random_state=1)
    folds = list(KFold(5, shuffle=True, random_state=1).split(x))[:n_folds]
    return np.mean([network.fit(x[a], labels[a]).score(x[b], labels[b]) for a, b in folds])


def read(folder, task, name):
    return pd.read_csv(folder / task.removesuffix("_rows") / f"{name}.csv").to_numpy()


def fit(folder, task, budget, number):
    (simulator, prior, n_rows), started = tasks(folder)[task], time.process_time()
    options = {"n_simulations": budget, "random_state": number, "verbose": False}
    with warnings.catch_warnings(action="ignore"):
        fitted = skabc.NeuralLikelihood(simulator, {"t": prior}, **options)
        fitted.fit(read(folder, task, f"observation_{number}").reshape(n_rows, -1))
    seconds, draws = time.process_time() - started, fitted.posterior_.samples
    return {"draws": draws[:5000], "seconds": seconds, "warnings": fitted.warnings_}


def judge(folder, task, budget, number, n_folds):
    key = f"sbibm/{task}-{budget}-{number}"
    got = kept(key, fit, folder, task, budget, number)
    reference = read(folder, task, f"reference_posterior_{number}")[: len(got["draws"])]
    test = kept(f"{key}-{n_folds}", lambda: {"c2st": accuracy(got["draws"], reference, n_folds)})
    return test["c2st"], got["seconds"], bool(len(got["warnings"]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(PUBLISHED))
    parser.add_argument("--budgets", type=int, nargs="+", default=[1000, 5000, 10_000])
    parser.add_argument("--observations", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--folds", type=int, default=5, help="of the five, that are scored")
    parser.add_argument("--data", type=Path, default=DATA / "sbibm")
    given = parser.parse_args()
    header("Task", "Simulations", "Accuracy", "Seconds", "Warned", "Best published")
    for budget in given.budgets:
        for task in given.tasks:
            runs = [judge(given.data, task, budget, k, given.folds) for k in given.observations]
            scores, seconds, warned = np.transpose(runs)
            cells = f"{scores.mean():.3f}", f"{np.median(seconds):.0f}", int(warned.sum())
            line(task, f"{budget:,}", *cells, ", ".join(map(str, PUBLISHED[task])))
