"""A panel of top-coded wages, in which each worker has an effect of their own.

The likelihood needs an integral for each worker; the simulator needs two lines. Prints the
posterior beside the truth and a mixed model that ignores the top-coding, and saves that table as
panel.tex in the working directory.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import stats

import skabc

CEILING = 2.2


@skabc.vectorized
def wages(const, beta, worker_sd, sigma, X, groups, size, rng):
    effects = worker_sd * rng.standard_normal((size[0], groups.max() + 1))
    noise = effects[:, groups] + sigma * rng.standard_normal(size)
    return np.minimum(const + np.vecdot(beta, X) + noise, CEILING)


rng, workers = np.random.default_rng(1), np.arange(120).repeat(5)
X = pd.DataFrame({"schooling": rng.normal(0, 2, 120)[workers], "union": rng.random(600) < 0.3})
X, truth = X.astype(float), {"const": 1.8, "schooling": 0.1, "union": 0.2}
truth = pd.Series(truth | {"worker_sd": 0.35, "sigma": 0.3})
[y] = wages(1.8, truth[X.columns].to_numpy(), 0.35, 0.3, X.to_numpy(), workers, (1, 600), rng)

prior = {
    "const": stats.norm(0, 5),
    "beta": stats.norm([0, 0], 1),
    "worker_sd": stats.uniform(0, 2),
    "sigma": stats.uniform(0, 2),
}
estimator = skabc.NeuralLikelihood(wages, prior, random_state=0).fit(X, y, groups=workers)
lasting = estimator.posterior_.derive(
    lasting_share=lambda worker_sd, sigma: worker_sd**2 / (worker_sd**2 + sigma**2)
)
mixed = sm.MixedLM(y, sm.add_constant(X), workers).fit()
fits = {"Truth": truth, "skabc": [estimator, lasting], "MixedLM": mixed}
table = skabc.summary_table(fits, [*truth.index, "lasting_share"])
print(f"{np.mean(y == CEILING):.0%} of the wages are top-coded.", table, sep="\n")

print("\nOne worker's years, each predicted from the earlier ones")
print(estimator.one_step(quantiles=[0.1, 0.9]).assign(wage=y).head().round(2))

Path("panel.tex").write_text(table.as_latex())
print("Saved panel.tex")
