"""Fit Engel's curve of spending on food against income, with fit(X, y).

Prints the posterior beside least squares on the logarithms, and saves the predictions as
regression.png in the working directory. The 235 Belgian households ship with statsmodels.
"""

import numpy as np
from matplotlib import pyplot
from scipy import stats
from statsmodels.datasets import engel

import skabc


@skabc.vectorized
def spending(level, elasticity, sigma, X, size, rng):
    """A power of income X, times log-normal noise."""
    return level * X**elasticity * np.exp(sigma * rng.standard_normal(size))


households = engel.load_pandas().data / 1000
income, food = households["income"], households["foodexp"]
prior = {"level": stats.uniform(), "elasticity": stats.uniform(0, 2), "sigma": stats.uniform()}
estimator = skabc.CalibratedABC(spending, prior, distance="hellinger", random_state=0).fit(
    income, food
)

# This model is linear in the logarithms, which gives an answer to compare with.
line = stats.linregress(np.log(income), np.log(food))
noise = np.std(np.log(food) - line.slope * np.log(income), ddof=2)
table = estimator.summary().assign(least_squares=[np.exp(line.intercept), line.slope, noise])
print(table.round(3))

grid = np.linspace(income.min(), income.max(), 50)
lower, upper = np.quantile(estimator.sample(4000, X=grid), [0.025, 0.975], axis=0)
figure, ax = pyplot.subplots(figsize=(6.4, 4), layout="constrained")
ax.fill_between(grid, lower, upper, alpha=0.2, linewidth=0, label="95% of predictions")
ax.plot(grid, estimator.predict(grid), label="predicted mean")
ax.plot(income, food, ".", color="0.2", markersize=4, label="households")
ax.set(xlabel="income, thousands of francs", ylabel="spending on food, thousands of francs")
ax.legend(frameon=False)
figure.savefig("regression.png", dpi=120)
print("Saved regression.png")
