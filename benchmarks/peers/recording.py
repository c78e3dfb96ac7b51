"""What both peers' scripts share: the clock, the stopping rule and the record of a run."""

import json
import sys
import time

import numpy as np
from problems import PROBLEMS

# A bound on the loop; the budget ends a run long before.
MAX_GENERATIONS = 200


def describe(particles, weights):
    """The Kish ESS, and the means and variances, of draws ``(m, d)`` with weights ``(m,)``."""
    weights = weights / weights.sum()
    mean = weights @ particles
    variance = weights @ (particles - mean) ** 2
    return {"ess": 1 / (weights @ weights), "mean": mean.tolist(), "variance": variance.tolist()}


def record(generations, problem, seed, budget, **settings):
    """A row for each generation, up to the one whose simulations come nearest to the budget.

    After each generation, ``generations`` yields a function that reads the simulations so far,
    the distances, the particles and the weights. The clock stops while it does.
    """
    run = generations(PROBLEMS[problem], seed, **settings)
    rows, seconds = [], 0.0
    for _ in range(MAX_GENERATIONS):
        started = time.process_time()
        read = next(run)
        seconds += time.process_time() - started
        simulations, distances, particles, weights = read()
        row = {"seconds": seconds, "simulations": int(simulations), "tolerance": distances.max()}
        rows.append(row | describe(particles, weights))
        if len(rows) > 2:
            # A generation cannot be cut short, so forecast the next from the last two.
            before, last = np.diff([row["simulations"] for row in rows[-3:]])
            if simulations + last * max(last / before, 1) / 2 > budget:
                break
    return rows


def serve(generations, version):
    """Read a request from the first argument, and print the record; both are JSON."""
    request = json.loads(sys.argv[1])
    # A tiny run first keeps late imports off the clock.
    record(generations, **request | {"budget": 0, "n_particles": 64})
    print(json.dumps({"version": version, "generations": record(generations, **request)}))
