"""Is the Monte Carlo error honest? The sd of posterior means between seeds, over their mcse.

Usage: python benchmarks/trust_mcse.py [--seeds N] [--problems NAME ...] [--estimators NAME ...]

The data stay the same. Ratios are pooled over parameters and problems, as a root mean square.
"""

import argparse
import warnings

import numpy as np
from trust import ESTIMATORS, PROBLEMS, applies, fit

import skabc


def posterior(name, problem, seed):
    if name != "ExactBayes":
        return fit(name, problem, seed).posterior_
    heights = skabc.vectorized(lambda y, **p: problem.log_likelihood(*p.values()).sum(axis=-1))
    return skabc.ExactBayes(heights, problem.prior, random_state=seed).fit(*problem.data).posterior_


def ratios(name, problem, n_seeds):
    tables = [posterior(name, problem, seed).summary() for seed in range(n_seeds)]
    means, errors = (np.array([table[column] for table in tables]) for column in ("mean", "mcse"))
    return means.std(axis=0, ddof=1) / np.sqrt((errors**2).mean(axis=0))


if __name__ == "__main__":
    names = [*(name for name in ESTIMATORS if name != "MDEstimator"), "ExactBayes"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=12)
    parser.add_argument("--problems", nargs="+", default=["tiny-units", "zero-inflated-counts"])
    parser.add_argument("--estimators", nargs="+", default=names, choices=names)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    problems = [PROBLEMS[label](np.random.default_rng(0)) for label in options.problems]
    print("| Estimator | Pooled | Each parameter |\n|---|---|---|")
    for name in options.estimators:
        each = np.hstack([ratios(name, p, options.seeds) for p in problems if applies(name, p)])
        pooled = np.sqrt(np.mean(each**2))
        error = pooled / np.sqrt(2 * len(each) * (options.seeds - 1))
        listed = ", ".join(f"{ratio:.2f}" for ratio in each)
        print(f"| `{name}` | {pooled:.2f} ± {error:.2f} | {listed} |", flush=True)
