"""Fit a series from 2,000 simulations, and set the result beside exact Bayes.

Prints both posteriors, and saves quickstart.png in the working directory.
"""

import numpy as np
from scipy import signal, stats

import skabc


def simulate(mu, phi1, theta1, sigma, size, rng):
    """Any function will do. This ARMA(1, 1) has a likelihood, so the answer can be checked."""
    shocks = sigma * rng.normal(size=size + 200)
    return mu + signal.lfilter([1, theta1], [1, -phi1], shocks)[200:]


y = simulate(2, 0.8, 0.4, 1, 300, np.random.default_rng(0))
prior = {
    "mu": stats.norm(0, 5),
    "phi1": stats.uniform(-1, 2),  # from -1 to 1
    "theta1": stats.uniform(-1, 2),
    "sigma": stats.uniform(0, 10),
}
fits = {
    "learned": skabc.NeuralLikelihood(simulate, prior, n_simulations=2000, random_state=0).fit(y),
    "exact": skabc.ExactBayes(skabc.models.ARMA(1, 1), prior, random_state=0).fit(y),
}
print(skabc.summary_table(fits))
print(fits["learned"].summary())

skabc.plot.overlay(fits).savefig("quickstart.png", dpi=110)
print("Saved quickstart.png")
