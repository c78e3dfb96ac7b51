"""Compare distances with exact Bayes on normal data of which 5% are outliers.

Prints the table of a small repeated-sampling study over a grid of distances, and saves the
posteriors for one data set as compare_methods.png in the working directory.
"""

import warnings

import numpy as np
from scipy import stats
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import skabc

truth = {"mu": 0, "sigma": 1}
model, prior = skabc.models.Normal(), {"mu": stats.norm(0, 3), "sigma": stats.uniform(0, 5)}
abc = skabc.DistanceABC(model, prior, n_simulations=50_000, random_state=0)
distances = ["hellinger", "cvm", "wasserstein"]


def generate(rng):
    return skabc.datasets.contaminate(rng.normal(0, 1, 100), alpha=0.05, zeta=9, random_state=rng)


# The distances that give way to the outliers warn of it, and both tables repeat that.
with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
    study = skabc.model_selection.replicate(
        {"ABC": abc}, generate, truth, 5, param_grid={"distance": distances}, random_state=0
    )
    y = generate(np.random.default_rng(0))
    fits = {name: clone(abc).set_params(distance=name).fit(y) for name in distances}
print(study)
fits["exact Bayes"] = skabc.ExactBayes(model, prior, random_state=0).fit(y)
print(skabc.summary_table(fits))
skabc.plot.overlay(fits, truth=truth).savefig("compare_methods.png", dpi=120)
print("Saved compare_methods.png")
