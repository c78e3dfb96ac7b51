"""CPU time and simulations to the same tolerance and ESS as ELFI and pyABC.

Usage: python benchmarks/peers/run.py --elfi PYTHON --pyabc PYTHON [--seeds N] [--problems ...]

Each PYTHON is the interpreter of another environment, made with:
python -m venv elfi-env && elfi-env/bin/pip install elfi==0.8.8
python -m venv pyabc-env && pyabc-env/bin/pip install pyabc==0.13.1

A peer runs until the generation that ends nearest to its budget. skabc then gets the peer's
largest accepted distance as ``tolerance``, its Kish ESS as ``n_particles``, and otherwise its
defaults. All run the simulators of problems.py, and the peers its distances too, in one process
with one BLAS thread; imports are not timed. A seed draws both the observed data and the run.

The peers' runs are kept in benchmarks/results/peers, by problem, seed and settings. Without its
interpreter, a peer's kept runs are used and the rest skipped. Delete them after a change of machine
or of code.
"""

import argparse
import itertools
import json
import math
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from problems import PROBLEMS
from recording import describe
from scipy import stats

import skabc

HERE = Path(__file__).resolve().parent
CACHE = HERE.parent / "results" / "peers"
# Each peer, and the forms of the simulator with which skabc meets it. pyABC's is always plain.
PEERS = {"ELFI": ["vectorised"], "pyABC": ["vectorised", "plain"]}
# Means may differ by this many Monte Carlo errors; a normal error exceeds it once in 16,000.
MAX_GAP = 4
# skabc's own versions of the distances between samples, which have the same values.
BUILT_IN = {"g-and-k": "wasserstein", "g-and-k-cvm": "cvm", "mixture": "wasserstein"}

# The settings took the least CPU time per effective draw, at a fixed tolerance, in short runs on
# seed 0, which the benchmark does not use (pyABC's with 256 particles). The number of particles
# is not tuned: it is skabc's default.
ELFI = {
    "n_particles": 1024,
    # Each batch pays for a pass through the model's graph. Tried: 1,024 to 32,768.
    "batch_size": 32768,
    # Simulating a batch in pieces that fit the cache saves a third of the time.
    "chunk_size": 256,
    # Draws from the prior are the cheapest, and two batches of them spare several generations.
    "first_quantile": 0.02,
    # Each generation pays for its weights and starts afresh. 0.1 ties; 0.35 and 0.5 are slower.
    "quantile": 0.2,
}
PYABC = {
    "n_particles": 1024,
    # Accepted draws cost most, so few generations are best. 0.3 and the default 0.5 are slower.
    "quantile": 0.15,
    # It draws without indexing a DataFrame, at about half the default kernel's cost a simulation.
    "kernel": "LocalTransition",
    "scaling": 1,
}
EXCEPTIONS = {
    # As many simulations as at 0.2, for half as much ESS again.
    ("ELFI", "mixture"): {"quantile": 0.1},
    # A narrower kernel saved a fifth of the simulations, and lost no ESS.
    ("pyABC", "g-and-k"): {"scaling": 0.5},
    # In ten dimensions the ESS collapses with local kernels, and with this one at a scaling of 1.
    # A scaling of 4 needs far more simulations.
    ("pyABC", "ten-means"): {"kernel": "MultivariateNormalTransition", "scaling": 2},
}


def run_peer(peer, python, name, seed, budget):
    """The peer's generations, or None if they are not kept and there is no interpreter."""
    settings = (ELFI if peer == "ELFI" else PYABC) | EXCEPTIONS.get((peer, name), {})
    request = {"problem": name, "seed": seed, "budget": budget, **settings}
    path = CACHE / ("_".join(map(str, [peer, *request.values()])) + ".json")
    if not path.exists():
        if python is None:
            return None
        reply = subprocess.run(
            [python, HERE / f"with_{peer.lower()}.py", json.dumps(request)],
            stdout=subprocess.PIPE,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"},
            check=True,
        )
        CACHE.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(request | json.loads(reply.stdout)))
    return json.loads(path.read_text())["generations"]


def prior_of(name):
    """The problem's prior, as a user of skabc writes it."""
    if name == "ma2":
        box = {"theta1": stats.uniform(-2, 4), "theta2": stats.uniform(-1, 2)}
        return skabc.Prior(box, constraint=lambda theta1, theta2: theta2 > abs(theta1) - 1)
    return {
        key: stats.truncnorm(-np.inf, 0)
        if (name, key) == ("mixture", "mu")
        else stats.uniform(law.lower, law.upper - law.lower)
        for key, law in PROBLEMS[name].prior.items()
    }


def run_skabc(name, seed, form, built_in, **settings):
    """A record like that of a peer's generation."""
    problem = PROBLEMS[name]
    observed = problem.observed(seed)
    measure = problem.distance(observed)
    mark = skabc.vectorized if form == "vectorised" else lambda function: function
    simulate = mark(lambda **arguments: problem.simulate(**arguments))
    distance = mark(lambda observed, simulated: measure(simulated))
    if built_in:
        distance = BUILT_IN.get(name, distance)
    estimator = skabc.DistanceABC(
        simulate, prior_of(name), distance=distance, random_state=seed, verbose=False, **settings
    )
    started = time.process_time()
    estimator.fit(observed)
    return {
        "seconds": time.process_time() - started,
        "simulations": estimator.n_simulations_,
        "tolerance": estimator.tolerance_,
    } | describe(estimator.posterior_.particles, estimator.posterior_.weights)


def compare(theirs, ours):
    """The ratios, the largest gap of means in Monte Carlo errors, and what is not matched."""
    error = np.sqrt(sum(np.divide(run["variance"], run["ess"]) for run in (theirs, ours)))
    gap = np.max(np.abs(np.subtract(theirs["mean"], ours["mean"])) / error)
    faults = {
        f"tolerance {ours['tolerance']:.4g} > {theirs['tolerance']:.4g}": (
            ours["tolerance"] > theirs["tolerance"] * (1 + 1e-12)  # beyond rounding
        ),
        f"ESS {ours['ess']:.0f} < {theirs['ess']:.0f}": ours["ess"] < theirs["ess"],
        f"means {gap:.1f} errors apart": gap > MAX_GAP,
    }
    return {
        "Peer simulations": theirs["simulations"],
        "Peer ESS": theirs["ess"],
        "Peer seconds": theirs["seconds"],
        "skabc seconds": ours["seconds"],
        "Time ratio": theirs["seconds"] / ours["seconds"],
        "Simulation ratio": theirs["simulations"] / ours["simulations"],
        "gap": gap,
        "faults": ", ".join(text for text, found in faults.items() if found),
    }


def spread(values):
    """The geometric mean, with the range if there are several values."""
    mean, low, high = (
        f"{float(f'{x:.3g}'):,.10g}" for x in (stats.gmean(values), min(values), max(values))
    )
    return f"{mean} ({low} to {high})" if len(values) > 1 else mean


def print_table(results):
    keys = ["Problem", "Peer", "skabc's simulator"]
    figures = list(results.loc[:, "Peer simulations":"Simulation ratio"])
    header = [*keys, "Seeds", *figures, "Gap", "Matched"]
    print("|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
    for labels, runs in results.groupby(keys, sort=False):
        faults = "; ".join(f"seed {r.seed}: {r.faults}" for r in runs.itertuples() if r.faults)
        cells = [*labels, str(len(runs)), *(spread(runs[figure]) for figure in figures)]
        print("|", " | ".join([*cells, f"{runs.gap.max():.1f}", faults or "yes"]), "|")
    print("\nGeometric means over seeds, with ranges. Ratios are the peer's cost over skabc's.")
    print("Gap: the largest difference of posterior means, in Monte Carlo errors.")


def plot(results, path):
    """The peers' generations, and a dotted line from the last of each to skabc's fit."""
    panels = results.groupby("Problem", sort=False)
    figure = Figure(figsize=(max(3 * len(panels), 8), 3.8), layout="constrained")
    axes = figure.subplots(1, len(panels), squeeze=False, sharex=True)[0]
    legend = {}
    for ax, (name, runs) in zip(axes, panels, strict=True):
        for run in runs.to_dict("records"):
            peer, form, steps = run["Peer"], run["skabc's simulator"], run["generations"]
            colour = "C0" if peer == "ELFI" else "C1"
            x, y = ([row[key] for row in steps] for key in ("seconds", "tolerance"))
            (legend[peer],) = ax.loglog(x, y, ".-", color=colour, linewidth=1)
            ours = run["skabc seconds"], run["tolerance"]
            ax.plot([ours[0], x[-1]], [ours[1], y[-1]], ":", color=colour, linewidth=1)
            marker = "k*" if form == "vectorised" else "kx"
            (legend[f"skabc, {form} simulator"],) = ax.plot(*ours, marker)
        ax.set(title=name, xlabel="CPU seconds")
    axes[0].set_ylabel("tolerance")
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path, dpi=120)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for peer, budget in ("elfi", 600_000), ("pyabc", 150_000):
        parser.add_argument(f"--{peer}", metavar="PYTHON", help=f"an interpreter with {peer}")
        parser.add_argument(f"--{peer}-simulations", type=int, default=budget, metavar="N")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS, default=list(PROBLEMS))
    parser.add_argument(
        "--same-distances",
        action="store_true",
        help="skabc uses the peers' W1 and CvM, not its own",
    )
    parser.add_argument("--plot", type=Path, default=CACHE.parent / "peers.png")
    options = parser.parse_args()
    # A fit first keeps late imports off the clock.
    run_skabc("ma2", 0, "vectorised", False, tolerance=0.1)
    rows = []
    for name, seed, peer in itertools.product(options.problems, range(1, options.seeds + 1), PEERS):
        python, budget = (getattr(options, peer.lower() + end) for end in ("", "_simulations"))
        generations = run_peer(peer, python, name, seed, budget)
        print(f"{name}, seed {seed}, {peer}{'' if generations else ': skipped'}", file=sys.stderr)
        for form in PEERS[peer] if generations else ():
            theirs = generations[-1]
            target = {"tolerance": theirs["tolerance"], "n_particles": math.ceil(theirs["ess"])}
            ours = run_skabc(name, seed, form, not options.same_distances, **target)
            labels = {"Problem": name, "Peer": peer, "skabc's simulator": form, "seed": seed}
            curves = {"generations": generations, "tolerance": ours["tolerance"]}
            rows.append(labels | curves | compare(theirs, ours))
    if not rows:
        parser.error("no run of a peer is kept for these settings; pass --elfi or --pyabc")
    print_table(pd.DataFrame(rows))
    plot(pd.DataFrame(rows), options.plot)


if __name__ == "__main__":
    main()
