"""ELFI's side of run.py, which starts it in ELFI's environment."""

import elfi
import numpy as np
from recording import serve


def generations(problem, seed, n_particles, batch_size, chunk_size, first_quantile, quantile):
    distance, names = problem.distance(problem.observed(seed)), list(problem.prior)

    def simulate(*columns, batch_size, random_state):
        # ELFI hands over a RandomState, whose normal draws are slower than a Generator's.
        rng = np.random.Generator(np.random.SFC64(random_state.randint(2**31)))
        distances = []
        for start in range(0, batch_size, chunk_size):
            chunk = [column[start : start + chunk_size, None] for column in columns]
            parameters, size = dict(zip(names, chunk, strict=True)), (len(chunk[0]), problem.n)
            distances.append(distance(problem.simulate(**parameters, size=size, rng=rng)))
        return np.concatenate(distances)

    model = elfi.ElfiModel()
    for name, law in problem.prior.items():
        elfi.Prior(law, *(model[parent] for parent in law.parents), model=model, name=name)
    # The simulator's node returns distances, so that no data set is kept.
    node = elfi.Simulator(simulate, *(model[name] for name in names), name="distance")
    # AdaptiveThresholdSMC took nine times as long on g-and-k, for as many simulations.
    sampler = elfi.SMC(node, batch_size=batch_size, seed=seed)

    def read():
        particles = np.column_stack([result.samples[name] for name in names])
        return result.n_sim, result.discrepancies, particles, result.weights

    # Each further call continues from the last population.
    result = sampler.sample(n_particles, quantiles=[first_quantile], bar=False)
    while True:
        yield read
        result = sampler.sample(n_particles, quantiles=[quantile], bar=False)


if __name__ == "__main__":
    serve(generations, elfi.__version__)
