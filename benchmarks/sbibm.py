"""SummaryABC on four tasks of Lueckmann et al. (2021), against their reference posteriors.

The figure is the accuracy of a classifier that tells 2,000 of our draws from 2,000 reference
draws: 0.5 is perfect. Each fit has 100,000 simulations, and defaults apart from what is listed.

Usage: python benchmarks/sbibm.py [--data folder] [--seed 0] [task ...]
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.neural_network import MLPClassifier, MLPRegressor

import skabc


@skabc.vectorized
def two_moons(t, size, rng):
    angle, radius = rng.uniform(-np.pi / 2, np.pi / 2, size), rng.normal(0.1, 0.01, size)
    x = radius * np.cos(angle) + 0.25 - np.abs(t[..., 0] + t[..., 1]) / np.sqrt(2)
    return np.stack([x, radius * np.sin(angle) + (t[..., 1] - t[..., 0]) / np.sqrt(2)], axis=-1)


@skabc.vectorized
def gaussian_mixture(t, size, rng):
    return rng.normal(t, rng.choice([1, 0.1], (*size, 1)))


@skabc.vectorized
def gaussian_linear(t, size, rng):
    return rng.normal(t, np.sqrt(0.1))


@skabc.vectorized
def slcp(t, size, rng):
    u, v = rng.standard_normal((2, *size))
    rho = np.tanh(t[..., 4])
    noise = np.stack([u, rho * u + np.sqrt(1 - rho**2) * v], axis=-1)
    return t[..., :2] + t[..., 2:4] ** 2 * noise + 1e-3 * rng.standard_normal(noise.shape)


@skabc.vectorized
def normal_statistics(points):
    """The sufficient statistics of a bivariate normal sample: knowledge of the model."""
    centred = points - points.mean(axis=1, keepdims=True)
    sd = centred.std(axis=1)
    correlation = centred.prod(axis=2).mean(axis=1) / sd.prod(axis=1)
    return np.column_stack([points.mean(axis=1), np.log(sd), np.arctanh(correlation)])


def box(half_width, dim):
    return stats.uniform(np.full(dim, -half_width), 2 * half_width)


NETWORK = MLPRegressor(hidden_layer_sizes=(64, 64), early_stopping=True)
LEARNED = skabc.summaries.Learned(NETWORK, squares=True)
# Simulator, prior, rows of a data set, and the settings to try.
TASKS = {
    "two_moons": (two_moons, box(1, 2), 1, {"defaults": {}}),
    "gaussian_mixture": (
        gaussian_mixture,
        box(10, 2),
        1,
        {"defaults": {}, "n_particles=300": {"n_particles": 300}},
    ),
    "gaussian_linear": (
        gaussian_linear,
        stats.norm(np.zeros(10), np.sqrt(0.1)),
        1,
        {"adjusted": {"adjust": "linear"}},
    ),
    "slcp": (
        slcp,
        box(3, 5),
        4,
        {
            "defaults": {},
            "learned, adjusted": {"summary": LEARNED, "adjust": "linear"},
            "sufficient, adjusted": {"summary": normal_statistics, "adjust": "linear"},
        },
    ),
}


def accuracy(draws, reference, seed):
    """Five-fold accuracy of a network with two layers of 10 units for each parameter.

    Resampling repeats draws. The copies share a fold, or the network would score by memory.
    """
    x = (np.vstack([draws, reference]) - reference.mean(axis=0)) / reference.std(axis=0)
    labels = np.repeat([0, 1], [len(draws), len(reference)])
    groups = np.unique(x, axis=0, return_inverse=True)[1]
    network = MLPClassifier((10 * x.shape[1],) * 2, max_iter=10_000, random_state=seed)
    folds = GroupKFold(5, shuffle=True, random_state=seed)
    return cross_val_score(network, x, labels, groups=groups, cv=folds).mean()


def main(folder, tasks, seed):
    warnings.simplefilter("ignore", ConvergenceWarning)
    for task in tasks:
        simulator, prior, n_rows, settings = TASKS[task]
        observed = pd.read_csv(folder / task / "observation.csv").to_numpy().reshape(n_rows, -1)
        reference = pd.read_csv(folder / task / "reference.csv").to_numpy()
        for name, options in settings.items():
            estimator = skabc.SummaryABC(
                simulator, {"t": prior}, n_simulations=100_000, random_state=seed, **options
            )
            posterior = estimator.set_params(verbose=False).fit(observed).posterior_
            draws = np.random.default_rng(seed).permutation(posterior.samples)[: len(reference)]
            print(
                f"{task:17}{name:22}accuracy {accuracy(draws, reference, seed):.3f}"
                f"  ESS {posterior.ess:5.0f}  warnings {len(estimator.warnings_)}",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument(
        "--data", type=Path, default=Path(__file__).parents[2] / "shared/data/sbibm"
    )
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    main(arguments.data, arguments.tasks, arguments.seed)
