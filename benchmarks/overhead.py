"""What a fit costs beyond its simulations: time against a bare NumPy loop, and memory.

Usage: python benchmarks/overhead.py
"""

import resource
import subprocess
import sys
import time

import numpy as np
import pandas as pd

import skabc

N, N_SIMULATIONS, BATCH, REPEATS = 100, 500_000, 256, 7
MODEL = skabc.models.GAndK()
Y = MODEL(3, 1, 2, 0.5, N, np.random.default_rng(1))
ESTIMATORS = ["WassersteinABC", "CvMABC", "HellingerABC"]


def bare_loop(seed):
    """Simulate with the same model and generator as a fit, sort, and take the mean gap."""
    rng, ordered = np.random.Generator(np.random.SFC64(seed)), np.sort(Y)
    for _ in range(N_SIMULATIONS // BATCH):
        simulated = MODEL(*rng.uniform(0, 10, (4, BATCH, 1)), (BATCH, N), rng)
        simulated.sort(axis=1)
        np.abs(simulated - ordered).mean(axis=1)


def fit(name, seed, n_simulations=N_SIMULATIONS):
    getattr(skabc, name)(MODEL, n_simulations=n_simulations, random_state=seed).fit(Y)


def seconds(job, *arguments):
    started = time.perf_counter()
    job(*arguments)
    return time.perf_counter() - started


def added_megabytes(name):
    """The growth of peak memory over one fit. Call it in a new process."""
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    fit(name, 0)
    growth = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    return growth / (2**20 if sys.platform == "darwin" else 2**10)


def main():
    # A child starts with its parent's peak, so these come before any other work.
    memory = {
        name: float(subprocess.check_output([sys.executable, __file__, name]))
        for name in ESTIMATORS
    }
    # Interleaved, so that a slow spell of the machine falls on all alike.
    times = pd.DataFrame(
        {"bare loop": seconds(bare_loop, seed)}
        | {name: seconds(fit, name, seed) for name in ESTIMATORS}
        for seed in range(REPEATS)
    ).median()
    table = {"seconds": times, "ratio": times / times["bare loop"], "added MB": pd.Series(memory)}
    print(pd.DataFrame(table).round(2).to_string())


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(added_megabytes(sys.argv[1]))
    else:
        main()
