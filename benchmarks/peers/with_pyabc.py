"""pyABC's side of run.py, which starts it in pyABC's environment."""

import itertools
import logging
import math

import numpy as np
import pyabc
from recording import serve


class JointPrior(pyabc.DistributionBase):
    def __init__(self, laws, rng):
        self.laws, self.rng = laws, rng

    def rvs(self):
        draw = pyabc.Parameter()
        for name, law in self.laws.items():
            draw[name] = law.rvs(*map(draw.get, law.parents), size=None, random_state=self.rng)
        return draw

    def pdf(self, x):
        # Python's floats compare several times faster than NumPy's.
        x = {name: float(value) for name, value in x.items()}
        return math.prod(
            law.pdf(x[name], *map(x.get, law.parents)) for name, law in self.laws.items()
        )


class OnlyModel:
    """The prior over models. The default asks SciPy at every proposal, even for a single model."""

    def rvs(self):
        return 0

    def pmf(self, model):
        return 1.0


def generations(problem, seed, n_particles, quantile, kernel, scaling):
    np.random.seed(seed)  # noqa: NPY002  pyABC's kernels draw from the global state.
    rng = np.random.Generator(np.random.SFC64(seed))
    distance = problem.distance(problem.observed(seed))

    def simulate(parameters):
        # Only the distance is returned, so that no data set is kept.
        return {"distance": distance(problem.simulate(**parameters, size=problem.n, rng=rng))}

    sampler = pyabc.ABCSMC(
        simulate,
        JointPrior(problem.prior, rng),
        lambda simulated, observed: simulated["distance"],
        population_size=n_particles,
        model_prior=OnlyModel(),
        transitions=getattr(pyabc, kernel)(scaling=scaling),
        eps=pyabc.QuantileEpsilon(alpha=quantile),
        # The default starts worker processes, which cost CPU time that the clock would miss.
        sampler=pyabc.SingleCoreSampler(),
    )
    history = sampler.new("sqlite://", {"distance": 0.0})  # in memory
    history.stores_sum_stats = False

    def read():
        particles, weights = history.get_distribution()
        distances = history.get_weighted_distances()["distance"]
        particles = particles[list(problem.prior)].to_numpy()
        return history.total_nr_simulations, distances, particles, weights

    # These two are the steps of `run`, which would reload the population if called repeatedly.
    sampler.initialize_components_before_run(0, np.inf, 0, np.inf, None, 0)
    for t in itertools.count():
        sampler.run_generation(t)
        yield read


if __name__ == "__main__":
    logging.getLogger("ABC").setLevel(logging.WARNING)
    serve(generations, pyabc.__version__)
