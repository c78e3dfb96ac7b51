"""ELFI's side of run.py: SMC with an adaptive distance, and BOLFI."""

import elfi
import numpy as np
from scipy.special import log_ndtr
from tasks import serve


def graph(task, seed):
    def simulate(*columns, batch_size, random_state):
        rng = np.random.default_rng(random_state.randint(2**31))
        return task.simulate(np.column_stack(columns), rng)

    model = elfi.ElfiModel()
    nodes = [elfi.Prior(law, model=model, name=f"t{i}") for i, law in enumerate(task.prior)]
    data = elfi.Simulator(simulate, *nodes, observed=task.observed(seed)[None])
    return elfi.Summary(task.summary, data)


def smc(task, seed):
    distance = elfi.AdaptiveDistance(graph(task, seed))
    sampler = elfi.AdaptiveDistanceSMC(distance, batch_size=1000, seed=seed)
    sampler.bar = False
    sampler.set_objective(500, rounds=100, quantile=0.5)
    populations, n_read = sampler._populations, 0
    while not sampler.finished:  # The steps of `sample`, which gives only the last population.
        sampler.iterate()
        if len(populations) > n_read:
            n_read, last = len(populations), populations[-1]
            yield sampler.state["n_sim"], lambda: (last.samples_array, last.weights)  # noqa: B023


def bolfi(task, seed):
    summary = graph(task, seed)
    # The scales come from simulations that are not counted.
    quartiles = np.quantile(summary.generate(1000), [0.25, 0.75], axis=0)
    variances = np.ptp(quartiles, axis=0).clip(1e-3) ** 2
    distance = elfi.Operation(np.log, elfi.Distance("seuclidean", summary, V=variances))
    bounds = {f"t{i}": tuple(law.ppf([0.001, 0.999])) for i, law in enumerate(task.prior)}
    options = {"initial_evidence": 50, "update_interval": 25, "batch_size": 5, "seed": seed}
    method = elfi.BOLFI(distance, bounds=bounds, acq_noise_var=0.01, **options)

    def read():
        # Importance sampling of its posterior, which costs less than its own chains.
        posterior, rng = method.extract_posterior(), np.random.default_rng(seed)
        draws = np.column_stack([law.rvs(50_000, random_state=rng) for law in task.prior])
        mean, variance = method.target_model.predict(draws)
        logs = log_ndtr((posterior.threshold - mean) / np.sqrt(variance)).ravel()
        return draws, np.exp(logs - logs.max())

    for size in 100, 200, 400, 800:
        method.fit(size, bar=False)
        yield size, read


if __name__ == "__main__":
    serve({"ELFI, SMC": smc, "ELFI, BOLFI": bolfi})
