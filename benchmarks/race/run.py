"""The error against the exact posterior, by simulations and by CPU time, for four libraries.

Usage: python benchmarks/race/run.py --sbi PYTHON --elfi PYTHON --pyabc PYTHON [--seeds N]

Each PYTHON is the interpreter of an environment with that library. Every run is a process of its
own on one thread, so compilation is timed; imports of the library are not. The system stops a
run at its cap of CPU seconds, and its posteriors until then count. Runs are kept in
benchmarks/results/race; without its interpreter, a peer's kept runs are used.

The error is the Wasserstein-2 distance between a parameter's posterior and the exact one, in exact
sds, as a root mean square over the parameters: a shift of 0.3 sd, or an sd 30% too wide, is 0.3.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import special, stats
from tasks import TASKS, X, infected, quantiles

import skabc

HERE = Path(__file__).resolve().parent
CACHE = HERE.parent / "results" / "race"
# For each method: its library, and its cap in CPU seconds.
METHODS = {
    **{f"skabc {budget}": ("skabc", 300) for budget in (500, 1000, 2000, 5000)},
    "sbi": ("sbi", 170),
    "sbi, embedding": ("sbi", 240),
    "ELFI, SMC": ("elfi", 8),
    "ELFI, BOLFI": ("elfi", 15),
    "pyABC": ("pyabc", 20),
}
ONE_THREAD = dict.fromkeys(["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"], "1")
# An error at which a posterior counts as right.
RIGHT = 0.3


def tobit_likelihood(y, theta):
    mean, sigma = theta[:, :6] @ X.T, theta[:, 6:]
    return np.where(y > 0, stats.norm.logpdf(y, mean, sigma), special.log_ndtr(-mean / sigma)).sum(
        1
    )


LIKELIHOODS = {
    "g-and-k": lambda y, theta: skabc.models.GAndK().log_likelihood(y, *theta.T[..., None]),
    "ARMA": lambda y, theta: skabc.models.ARMA().log_likelihood(
        y, **dict(zip(["mu", "phi1", "theta1", "sigma"], theta.T[..., None], strict=True))
    ),
    "Tobit": tobit_likelihood,
    "epidemic": lambda y, theta: stats.binom.logpmf(y, 1000, infected(theta)).sum(axis=1),
}


def exact_quantiles(name, seed):
    task = TASKS[name]
    y, rng = task.observed(seed), np.random.default_rng(0)
    if name == "two moons":  # Solve for the parameters, at fresh draws of the noise.
        along, across = (y - task.simulate(np.zeros((100_000, 2)), rng)).T
        along = np.where(along < 0, along * rng.choice([-1, 1], len(along)), np.nan)
        draws = np.column_stack([along - across, along + across]) / 2**0.5
        return quantiles(draws[(np.abs(draws) < 1).all(axis=1)])
    function = skabc.vectorized(lambda _, **t: LIKELIHOODS[name](y, np.hstack(list(t.values()))))
    prior = {f"t{i}": law for i, law in enumerate(task.prior)}
    fitted = skabc.ExactBayes(function, prior, n_particles=8000, random_state=0).fit([0, 1])
    return quantiles(fitted.posterior_.particles, fitted.posterior_.weights)


def kept(key, compute, *arguments):
    path = CACHE / f"{key}.json"
    if not path.exists() and (result := compute(*arguments)) is not None:
        CACHE.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(result, default=np.ndarray.tolist))
    return json.loads(path.read_text()) if path.exists() else []


def run(python, method, name, seed):
    if python is None:
        return None
    (library, cap), request = METHODS[method], {"task": name, "method": method, "seed": seed}
    reply = subprocess.run(
        [python, "-W", "ignore", HERE / f"with_{library}.py", json.dumps(request | {"cap": cap})],
        capture_output=True,
        text=True,
        env=os.environ | ONE_THREAD,
        cwd=CACHE,  # sbi writes logs where it runs.
    )
    if reply.returncode > 0:
        print(f"{method} failed on {name}: {reply.stderr[-500:]}", file=sys.stderr)
    rows = [line.partition("RESULT ")[2] for line in reply.stdout.splitlines()]
    return [json.loads(row) | {"capped": reply.returncode < 0} for row in rows if row]


def describe(runs):
    """Where a method's error first falls to `RIGHT`, or else the least that it reached."""
    right = runs[runs.error <= RIGHT]
    row = right.iloc[0] if len(right) else runs.loc[runs.error.idxmin()]
    cap = ", cap" * bool(row.capped and not len(right))
    return f"{row.error:.2f}: {row.simulations:,.0f}, {row.seconds:.0f} s{cap}"


def plot(curves, path):
    tasks = curves.groupby("task", sort=False)
    figure = Figure(figsize=(2.6 * len(tasks), 5.6), layout="constrained")
    axes, legend = figure.subplots(2, len(tasks), sharex="row", sharey=True, squeeze=False), {}
    colours = {method: f"C{i}" for i, method in enumerate(curves.method.unique())} | {"skabc": "k"}
    for column, (name, runs) in zip(axes.T, tasks, strict=True):
        for ax, x in zip(column, ["simulations", "seconds"], strict=True):
            for method, own in runs.groupby("method", sort=False):
                [legend[method]] = ax.loglog(own[x], own.error, ".-", color=colours[method])
            ax.axhline(RIGHT, color="0.7", linewidth=1, linestyle=":")
            ax.set_xlabel(x.replace("seconds", "CPU seconds"))
        column[0].set_title(name)
    for ax in axes[:, 0]:
        ax.set_ylabel("error, in exact sds")
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=6, frameon=False)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for peer in "sbi", "elfi", "pyabc":
        parser.add_argument(f"--{peer}", metavar="PYTHON")
    parser.add_argument("--skabc", default=sys.executable, help=argparse.SUPPRESS)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--plot", type=Path, default=HERE.parents[1] / "docs/images/race.png")
    options, rows = parser.parse_args(), []
    for seed, name, method in itertools.product(range(options.seeds), options.tasks, METHODS):
        if "embedding" in method and TASKS[name].kind not in ("sample", "series"):
            continue
        exact = np.array(kept(f"exact-{name}-{seed}", exact_quantiles, name, seed))
        python = getattr(options, METHODS[method][0]) or None
        for step, row in enumerate(
            kept(f"{method}-{name}-{seed}", run, python, method, name, seed)
        ):
            error = np.sqrt(np.mean(((row.pop("quantiles") - exact) / exact.std(axis=0)) ** 2))
            own = method.startswith("skabc")
            labels = {
                "method": "skabc" if own else method,
                "step": row["simulations"] if own else step,
            }
            rows.append(row | labels | {"task": name, "error": error})
    curves = pd.DataFrame(rows).groupby(["task", "method", "step"], sort=False).mean().reset_index()
    table = curves.groupby(["task", "method"], sort=False).apply(describe).unstack(sort=False)
    print(f"Error: simulations and seconds, where it first falls to {RIGHT} or else at its least")
    print(table.T.fillna("").to_string())
    for budget, runs in curves[curves.simulations.isin([1000, 2000, 5000])].groupby("simulations"):
        equal = runs.pivot(index="method", columns="task")[["error", "seconds"]]
        print(f"\nAt {budget:,.0f} simulations\n", equal.round(2).to_string())
    plot(curves, options.plot)


if __name__ == "__main__":
    main()
