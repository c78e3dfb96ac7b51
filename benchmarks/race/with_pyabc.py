"""pyABC's side of run.py: SMC with its adaptive robust distance."""

import itertools
import logging

import numpy as np
import pyabc
from tasks import serve


def smc(task, seed):
    np.random.seed(seed)  # noqa: NPY002  pyABC's kernels draw from the global state.
    rng, names = np.random.default_rng(seed), [f"t{i}" for i in range(len(task.prior))]
    laws = [pyabc.RV(law.dist.name, *law.args, **law.kwds) for law in task.prior]

    def simulate(parameters):
        theta = np.array([[parameters[name] for name in names]])
        return {"s": task.summary(task.simulate(theta, rng))[0]}

    sampler = pyabc.ABCSMC(
        simulate,
        pyabc.Distribution(**dict(zip(names, laws, strict=True))),
        pyabc.AdaptivePNormDistance(p=2, scale_function=pyabc.distance.mad),
        population_size=300,
        eps=pyabc.QuantileEpsilon(alpha=0.3),
        sampler=pyabc.SingleCoreSampler(),
    )
    history = sampler.new("sqlite://", {"s": task.summary(task.observed(seed)[None])[0]})

    def read():
        particles, weights = history.get_distribution()
        return particles[names].to_numpy(), weights

    # These two are the steps of `run`, which would reload the population if called repeatedly.
    sampler.initialize_components_before_run(0, np.inf, 0, np.inf, None, 0)
    for t in itertools.count():
        sampler.run_generation(t)
        yield history.total_nr_simulations, read


if __name__ == "__main__":
    logging.getLogger("ABC").setLevel(logging.WARNING)
    serve({"pyABC": smc})
