"""skabc's side of run.py: one fit of NeuralLikelihood with its defaults, from a cold start."""

import functools

import numpy as np
from tasks import X, serve

import skabc


def fit(task, seed, budget):
    def simulate(size, rng, X=None, **parameters):
        data = task.simulate(np.hstack(list(parameters.values())), rng)
        return data[:, None] if task.kind == "vector" else data

    prior = {f"t{i}": law for i, law in enumerate(task.prior)}
    options = {"n_simulations": budget, "random_state": seed, "verbose": False}
    estimator = skabc.NeuralLikelihood(skabc.vectorized(simulate), prior, **options)
    y = task.observed(seed)
    estimator.fit(
        X[:, 1:] if task.kind == "regression" else None, y[None] if task.kind == "vector" else y
    )
    yield budget, lambda: (estimator.posterior_.particles, estimator.posterior_.weights)


if __name__ == "__main__":
    serve({f"skabc {n}": functools.partial(fit, budget=n) for n in (500, 1000, 2000, 5000)})
