"""Synthetic likelihood on MA(2), against the exact posterior and, for speed, against ELFI.

Usage: python benchmarks/synthetic_ma2.py [--data FOLDER] [--elfi PYTHON] [--seeds N]

The folder holds ma2.csv, the 50 points shipped with the R package BSL; the series is its own
summary. PYTHON is the interpreter of another environment, made with:
python -m venv elfi-env && elfi-env/bin/pip install elfi

Both run in one process with one BLAS thread, and skabc's estimate of effective size is used for
both. skabc starts from the prior with its defaults. ELFI is helped: it starts at the exact mean,
with a random walk scaled from the exact covariance, and no warm-up is counted.
"""

import argparse
import io
import os
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd

import skabc
from skabc.utils.chains import chain_ess

# The customary number of replicates, and about the one that skabc chooses.
ELFI_REPLICATES = (500, 2000)


def run_elfi(python, y, exact, **settings):
    """The draws ``(steps, 2)``, and the CPU seconds that they took."""
    request = io.BytesIO()
    np.savez(request, y=y, start=exact.mean(), covariance=np.cov(exact.samples.T), **settings)
    reply = subprocess.run(
        [python, Path(__file__).with_name("synthetic_ma2_elfi.py")],
        input=request.getvalue(),
        stdout=subprocess.PIPE,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        check=True,
    )
    result = np.load(io.BytesIO(reply.stdout))
    return result["draws"], float(result["seconds"])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared" / "data")
    parser.add_argument("--elfi", metavar="PYTHON", help="an interpreter that can import elfi")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    if not (options.data / "ma2.csv").exists():
        parser.error(f"ma2.csv is not in {options.data}; name its folder with --data")
    y, model = pd.read_csv(options.data / "ma2.csv")["y"], skabc.models.MovingAverage(2)
    reference = skabc.ExactBayes(model, n_particles=10_000)
    exact = reference.set_params(random_state=0, verbose=False).fit(y).posterior_
    print(exact, end="\n\n")
    rows = []

    def add(name, draws, ess, seconds):
        errors = np.abs(draws.mean(axis=0) - exact.mean()) / exact.std()
        ratios = (draws.std(axis=0) / exact.std()).round(2).tolist()
        rows.append([name, errors.max(), ratios, ess, seconds])

    for seed in range(options.seeds):
        started = time.process_time()
        fitted = skabc.SyntheticLikelihood(model, random_state=seed, verbose=False).fit(y)
        add(
            "skabc", fitted.posterior_.samples, fitted.posterior_.ess, time.process_time() - started
        )
        for n_replicates in ELFI_REPLICATES if options.elfi else ():
            draws, seconds = run_elfi(options.elfi, y, exact, seed=seed, n_replicates=n_replicates)
            add(f"ELFI, {n_replicates} replicates", draws, chain_ess(draws[None]).min(), seconds)
    table = pd.DataFrame(rows, columns=["method", "error / sd", "sd ratios", "ESS", "CPU seconds"])
    print(table.round(2).to_string(index=False))
    totals = table.groupby("method")[["ESS", "CPU seconds"]].sum()
    rates = totals["ESS"] / totals["CPU seconds"]
    print(f"\nEffective draws per CPU second: {rates.round(1).to_dict()}")
    if options.elfi:
        print(f"Ratio to ELFI's best: {rates['skabc'] / rates.drop('skabc').max():.1f}")


if __name__ == "__main__":
    main()
