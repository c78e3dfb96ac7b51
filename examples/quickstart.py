"""Fit the g-and-k distribution to quarterly growth of US real GDP, 1959 to 2009.

Prints the posterior's table, and saves its plot as quickstart.png in the working directory.
The data ship with statsmodels; they come from the Federal Reserve Bank of St. Louis.
"""

import numpy as np
from scipy import stats
from statsmodels.datasets import macrodata

import skabc

growth = 100 * np.log(macrodata.load_pandas().data["realgdp"]).diff().dropna()
prior = {
    "a": stats.uniform(-5, 10),  # median: uniform from -5 to 5
    "b": stats.uniform(0, 5),  # scale
    "g": stats.uniform(-2, 4),  # skewness
    "k": stats.uniform(0, 2),  # weight of the tails
}
estimator = skabc.HellingerABC(skabc.models.GAndK(), prior, random_state=0).fit(growth)

print(estimator.posterior_)
estimator.posterior_.plot().savefig("quickstart.png", dpi=120)
print("Saved quickstart.png")
