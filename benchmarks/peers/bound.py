"""The fewest simulations with which any importance sampler can match ELFI's runs on MA(2).

Usage: python benchmarks/peers/bound.py, after run.py

If a simulation at θ is accepted with chance p(θ), the best proposal is prior × √p, and it yields
(E p)² / (E √p)² effective draws a simulation, where E is over the prior. Here p comes from a grid,
at a wider tolerance: with two summaries it grows as the tolerance squared.
"""

import json

import numpy as np
from problems import PROBLEMS
from run import CACHE

WIDER, N_EACH = 2, 4000

problem, rng = PROBLEMS["ma2"], np.random.default_rng(0)
grid = np.meshgrid(np.linspace(-2, 2, 61), np.linspace(-1, 1, 31))
points = [(a, b) for a, b in zip(*map(np.ravel, grid), strict=True) if b > abs(a) - 1]
for path in sorted(CACHE.glob("ELFI_ma2_*.json")):
    run = json.loads(path.read_text())
    theirs, distance = run["generations"][-1], problem.distance(problem.observed(run["seed"]))
    distances = (distance(problem.simulate(*point, (N_EACH, problem.n), rng)) for point in points)
    p = np.array([np.mean(d < WIDER * theirs["tolerance"]) for d in distances]) / WIDER**2
    fewest = theirs["ess"] * (np.sqrt(p).mean() / p.mean()) ** 2
    print(f"Seed {run['seed']}: at best {theirs['simulations'] / fewest:.1f} times fewer than ELFI")
