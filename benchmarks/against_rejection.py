"""The SMC posterior against plain rejection, written out here, at the same tolerance.

Usage: python benchmarks/against_rejection.py

For each mean and sd, z is the difference over its Monte Carlo error, which for SMC comes from
the spread of independent runs.
"""

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import stats

import skabc
from skabc.models import GAndK, NormalMixture

N, N_RUNS, N_BLOCKS, BLOCK = 100, 20, 400, 100_000
SYMMETRIC = NormalMixture().default_prior.distributions | {"mu": stats.norm()}
PROBLEMS = {
    "g-and-k": (GAndK(), GAndK().default_prior.distributions, (3, 1, 2, 0.5), 0.3),
    "two modes": (NormalMixture(), SYMMETRIC, (-2, 0.3, 1, 0.5), 0.25),
}


def reject(model, prior, y, tolerance, seed):
    rng = np.random.default_rng([1, seed])
    draws = np.column_stack([law.rvs(BLOCK, random_state=rng) for law in prior.values()])
    accepted = []
    for part in np.split(draws, 250):
        simulated = np.sort(model(*part.T[:, :, None], (len(part), N), rng))
        accepted.append(part[np.abs(simulated - np.sort(y)).mean(axis=1) <= tolerance])
    return np.concatenate(accepted)


def smc(model, prior, y, tolerance, seed):
    fitted = skabc.WassersteinABC(model, prior, tolerance=tolerance, random_state=seed).fit(y)
    return np.append(fitted.posterior_.mean(), fitted.posterior_.std())


def main():
    for name, (model, prior, truth, tolerance) in PROBLEMS.items():
        problem = model, prior, model(*truth, N, np.random.default_rng(0)), tolerance
        blocks = Parallel(-1)(delayed(reject)(*problem, seed) for seed in range(N_BLOCKS))
        accepted = np.concatenate(blocks)
        runs = np.array(Parallel(-1)(delayed(smc)(*problem, seed) for seed in range(N_RUNS)))
        sd = accepted.std(axis=0)
        influence = np.hstack([accepted, (accepted - accepted.mean(axis=0)) ** 2 / (2 * sd)])
        variance = influence.var(axis=0) / len(accepted) + runs.var(axis=0, ddof=1) / N_RUNS
        table = pd.DataFrame(
            {"rejection": np.append(accepted.mean(axis=0), sd), "smc": runs.mean(axis=0)},
            pd.MultiIndex.from_product([["mean", "sd"], prior]),
        )
        table["z"] = (table["smc"] - table["rejection"]) / np.sqrt(variance)
        print(f"{name}: tolerance {tolerance}, {len(accepted):,} accepted by rejection")
        print(table.round(3).T.to_string(), end="\n\n")


if __name__ == "__main__":
    main()
