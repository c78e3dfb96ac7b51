"""NeuralLikelihood against exact Bayes, on the same data sets.

Usage: python benchmarks/neural.py [task[:n] ...] [--budget N|auto] [--datasets N] [--tag NAME]

Prints Markdown. Fits and exact posteriors are kept in benchmarks/results, so a run resumes.
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import numpy as np
from neural_problems import TASKS

import skabc
from skabc.methods.neural import tempering
from skabc.methods.neural.coordinates import Unbounded
from skabc.samplers.mixture import Mixture

RESULTS = Path(__file__).parent / "results" / "neural"


def kept(name, compute, *arguments):
    """The result of ``compute``, from a file if it is there."""
    path = RESULTS / f"{name}.json"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(compute(*arguments), default=np.ndarray.tolist))
    return {key: np.array(value) for key, value in json.loads(path.read_text()).items()}


def exact(task, y):
    """Means and sds by ExactBayes or, where that is too slow, by importance sampling."""
    if not task.costly:
        function = skabc.vectorized(lambda y, **given: task.log_likelihood(y, **given))
        fit = skabc.ExactBayes(
            function, task.prior, n_particles=4000, random_state=0, verbose=False
        )
        posterior = fit.fit(y).posterior_
    else:
        prior, rng = skabc.Prior(task.prior), np.random.default_rng(0)
        space = Unbounded(prior)

        def log_likelihood(u):
            given = prior.parameters(space.points(u))
            return task.log_likelihood(y, **{name: value[:, None] for name, value in given.items()})

        centre = space.coordinates(np.hstack(list(task.truth.values()), dtype=float)[None])
        proposal = Mixture.from_roots(np.ones(1), centre, 0.3 * np.eye(prior.dim)[None])
        proposal = tempering.temper(space, log_likelihood, 0.5, proposal, rng).proposal
        draws = tempering.sample(space, log_likelihood, proposal, 4000, rng)
        posterior = skabc.Posterior(prior.values(space.points(draws.u)), draws.weights)
    return {
        "mean": posterior.mean().to_numpy(),
        "sd": posterior.std().to_numpy(),
        "ess": posterior.ess,
    }


def fit(task, y, budget, seed, estimator=skabc.NeuralLikelihood):
    started = time.process_time()
    options = {} if budget is None else {"n_simulations": budget}
    fitted = estimator(task.simulator, task.prior, random_state=seed, verbose=False, **options)
    with warnings.catch_warnings(action="ignore"):
        fitted.fit(task.given.get("X"), y, task.given.get("groups"))
    table = fitted.summary()
    return {column: table[column].to_numpy() for column in table} | {
        "seconds": time.process_time() - started,
        "simulations": fitted.n_simulations_,
        "outliers": 0 if fitted.outliers_ is None else int(fitted.outliers_.sum()),
        "warnings": fitted.warnings_,
        "check": str(getattr(fitted, "check_", "")),
    }


def compare(label, budget, seeds, tag):
    name, _, n = label.partition(":")
    task, rows = TASKS[name](*map(int, n.split())), []
    for seed in seeds:
        y = task.data(seed)
        best = kept(f"exact/{label}-{seed}", exact, task, y)
        got = kept(f"{tag}/{label}-{budget}-{seed}", fit, task, y, budget, seed)
        rows.append(
            got
            | {
                "error": (got["mean"] - best["mean"]) / best["sd"],
                "ratio": got["sd"] / best["sd"],
                "mcse": got["mcse"] / best["sd"],
            }
        )
    errors, ratios, seconds, spent = (
        np.array([row[key] for row in rows]) for key in ("error", "ratio", "seconds", "simulations")
    )
    ratios = np.exp(np.log(ratios).mean(axis=0))
    warned = sum(len(row["warnings"]) > 0 for row in rows)
    cells = [
        label,
        f"{np.sqrt((errors**2).mean()):.2f}",
        f"{ratios.min():.2f} to {ratios.max():.2f}",
        f"{np.median(spent):,.0f}",
        f"{np.median(seconds):.0f}",
        f"{warned} of {len(rows)}",
    ]
    print("|", " | ".join(cells), "|", flush=True)
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--budget", default="2000")
    parser.add_argument("--datasets", type=int, default=10)
    parser.add_argument("--first", type=int, default=0, help="the first data set's seed")
    parser.add_argument("--tag", default="fits", help="the folder of the fits")
    parser.add_argument("--each", action="store_true", help="print every fit")
    arguments = parser.parse_args()
    budget = None if arguments.budget == "auto" else int(arguments.budget)
    for label in arguments.tasks:
        rows = compare(
            label,
            budget,
            range(arguments.first, arguments.first + arguments.datasets),
            arguments.tag,
        )
        for row in rows * arguments.each:
            print(
                "   ",
                row["error"].round(2),
                row["ratio"].round(2),
                row["outliers"],
                str(row["check"])[35:-15],
                *(w[:40] for w in row["warnings"]),
            )
