"""Fit an outbreak in a boarding school from one short series of pupils in bed.

Infections and recoveries are random and unseen, so the model has no likelihood to write down.
Prints the posterior beside the values that made the data, and saves epidemic.png in the working
directory.
"""

import numpy as np
from matplotlib import pyplot
from scipy import stats

import skabc

PUPILS, FIRST_CASES, STEPS_A_DAY = 763, 5, 4


@skabc.vectorized
def outbreak(beta, gamma, size, rng):
    """Each day, nine in ten of the ill are counted."""
    susceptible, ill = np.full(beta.shape, PUPILS - FIRST_CASES), np.full(beta.shape, FIRST_CASES)
    days = []
    for _ in range(size[1]):
        for _ in range(STEPS_A_DAY):
            infections = rng.binomial(susceptible, -np.expm1(-beta * ill / PUPILS / STEPS_A_DAY))
            recoveries = rng.binomial(ill, -np.expm1(-gamma / STEPS_A_DAY))
            susceptible, ill = susceptible - infections, ill + infections - recoveries
        days.append(rng.binomial(ill, 0.9))
    return np.hstack(days)


truth = {"beta": 1.7, "gamma": 0.5}
given = {name: np.array([[value]]) for name, value in truth.items()}
[in_bed] = outbreak(**given, size=(1, 14), rng=np.random.default_rng(0))

prior = {"beta": stats.uniform(0.5, 3.5), "gamma": stats.uniform(0.1, 0.9)}
estimator = skabc.NeuralLikelihood(outbreak, prior, n_simulations=2000, random_state=0).fit(in_bed)
print(estimator.summary())
print(estimator.posterior_.derive(R0=lambda beta, gamma: beta / gamma).summary().loc[["R0"]])
print("The data were made with", truth)

days = np.arange(1, len(in_bed) + 1)
lower, middle, upper = np.quantile(estimator.sample(2000), [0.025, 0.5, 0.975], axis=0)
figure, ax = pyplot.subplots(figsize=(6.4, 4), layout="constrained")
ax.fill_between(days, lower, upper, alpha=0.2, linewidth=0, label="95% of fitted outbreaks")
ax.plot(days, middle, label="their median")
ax.plot(days, in_bed, "o", color="0.2", markersize=4, label="data")
ax.set(xlabel="day", ylabel="pupils in bed")
ax.legend(frameon=False)
figure.savefig("epidemic.png", dpi=120)
print("Saved epidemic.png")
