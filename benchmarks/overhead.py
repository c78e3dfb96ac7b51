"""What a fit costs beyond its simulations: time against a bare NumPy loop, and import time.

Usage: python benchmarks/overhead.py
"""

import subprocess
import sys
import time
import warnings

import numpy as np
import pandas as pd
from peers.problems import g_and_k
from study import print_markdown

import skabc

N, N_SIMULATIONS, BATCH, REPEATS = 100, 500_000, 256, 7
MODEL = skabc.models.GAndK()
SIMULATORS = {"built in": MODEL, "the formula in one line": skabc.vectorized(g_and_k)}
Y = MODEL(3, 1, 2, 0.5, N, np.random.default_rng(1))
ESTIMATORS = [skabc.WassersteinABC, skabc.CvMABC, skabc.HellingerABC]
# Prints the seconds that skabc's import takes once all that it needs of these is loaded.
IMPORT = """
import importlib, sys, time
for name in sys.argv[1:]:
    importlib.import_module(name)
started = time.perf_counter()
import skabc
print(time.perf_counter() - started)
"""


def bare_loop(simulator, seed):
    """Simulate with the same function and generator as a fit, sort, and take the mean gap."""
    rng, ordered = np.random.Generator(np.random.SFC64(seed)), np.sort(Y)
    for _ in range(N_SIMULATIONS // BATCH):
        simulated = simulator(*rng.uniform(0, 10, (4, BATCH, 1)), (BATCH, N), rng)
        simulated.sort(axis=1)
        np.abs(simulated - ordered).mean(axis=1)


def fit(kind, simulator, seed, budget=N_SIMULATIONS):
    kind(simulator, MODEL.default_prior, n_simulations=budget, random_state=seed).fit(Y)


def seconds(job, *arguments):
    started = time.perf_counter()
    job(*arguments)
    return time.perf_counter() - started


def import_seconds():
    needed = [name for name in sys.modules if name.startswith(("sklearn", "scipy"))]
    command = [sys.executable, "-c", IMPORT, *(n for n in needed if "._" not in n)]
    return np.median([float(subprocess.check_output(command)) for _ in range(REPEATS)])


def main():
    warnings.simplefilter("ignore")  # A fit of 10,000 does not settle.
    print(f"Import: {import_seconds():.3f} s\n")
    rows = []
    for title, simulator in SIMULATORS.items():
        # Interleaved, so that a slow spell of the machine falls on all alike.
        times = pd.DataFrame(
            {kind.__name__: seconds(fit, kind, simulator, seed) for kind in ESTIMATORS}
            | {"bare": seconds(bare_loop, simulator, seed)}
            for seed in range(REPEATS)
        ).median()
        bare = times.pop("bare")
        cells = {name: f"{value:.2f} s ({value / bare:.2f})" for name, value in times.items()}
        rows.append({"Simulator": title, "Bare loop": f"{bare:.2f} s"} | cells)
    small = {
        kind.__name__: np.median([seconds(fit, kind, MODEL, s, 10_000) for s in range(REPEATS)])
        for kind in ESTIMATORS
    }
    rows.append(
        {"Simulator": "built in, 10,000 simulations"} | {k: f"{v:.3f} s" for k, v in small.items()}
    )
    print_markdown(rows)


if __name__ == "__main__":
    main()
