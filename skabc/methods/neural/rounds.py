"""A stage of a fit: rounds of simulation and training, and then held-out simulations.

Short rounds first close in on the posterior, and longer ones train around it. The stage ends with
simulations near the posterior that the networks have not seen, which correct and check them.
"""

from dataclasses import dataclass

import numpy as np

from skabc.methods.neural.correction import Correction, Scores, fit_correction, held_out_scores
from skabc.methods.neural.likelihood import Learned
from skabc.methods.neural.outliers import Outliers
from skabc.methods.neural.run import NEAR, Run
from skabc.methods.neural.tempering import (
    Draws,
    sample,
)

# The budget for which the sizes below are stated.
FIRST_STAGE = 2000
# Shares of a stage's simulations that are held out, and that a short round and all of them take.
_HELD_OUT, _ROUND, _EXPLORED = 0.25, 1 / 16, 0.6
# Steps of training in a short round and in a stage, and their growth as a power of its budget.
_SHORT_STEPS, _STEPS, _GROWTH = 300, 2500, 0.6
# Each longer round's share of the simulations that are left, and of the steps. The first are
# small, since better networks may yet move the region.
_SCHEDULE = ((0.15, 0.15), (0.2, 0.2), (0.3, 0.25), (0.35, 0.8))
# Pairs of simulations in a short round, for the tests of structure.
_PAIRS = 24


@dataclass(frozen=True)
class Stage:
    """A posterior, and what it rests on."""

    learned: Learned
    correction: Correction
    outliers: Outliers | None
    posterior: Draws
    scores: Scores
    datasets: list[np.ndarray | None]  # those that were held out
    n_first: int  # of those, the ones from a first, wider proposal


def run_stage(run: Run, limit: int, ess: int) -> Stage:
    """Spend up to ``limit`` simulations in all, and sample the posterior."""
    simulation, rng, d = run.simulation, run.rng, run.space.dim
    n_held_out = int(_HELD_OUT * (limit - simulation.n_spent))
    size = min(max(int(_ROUND * min(limit, FIRST_STAGE)), 12 * (d + 1)), limit // 6)
    while not run.settled and simulation.n_spent + size <= _EXPLORED * limit:
        if run.train(size, _SHORT_STEPS, min(_PAIRS, size // 4)):
            run.locate()
    n_steps, run.scanning = _STEPS * max(limit / FIRST_STAGE, 0.5) ** _GROWTH, True
    left = limit - n_held_out - simulation.n_spent
    for of_simulations, of_steps in _SCHEDULE:
        if run.train(int(of_simulations * left), int(of_steps * n_steps)):
            run.locate()
    if run.wide is None:
        raise ValueError(
            f"{simulation.n_failed:,} of {simulation.n_spent:,} simulations failed, which leaves "
            "too few to learn from. Narrow the prior to where the simulator works."
        )

    # The first held-out simulations find the bias, so that the others can be centred.
    near = run.near or run.wide
    run.scan(near, lenient=False)
    first = run.simulate(near.proposal, n_held_out // 3)
    scores = held_out_scores(run.learned, run.u[first], run.datasets[first], run.outliers, rng)
    correction = fit_correction(scores, near, run.space.continuous, rng)
    near = run.temper(NEAR[0], near.proposal, correction)
    rest = run.simulate(near.proposal, limit - simulation.n_spent)
    scores = scores.join(
        held_out_scores(run.learned, run.u[rest], run.datasets[rest], run.outliers, rng)
    )
    posterior = run.temper(1.0, near.proposal, correction)
    correction = fit_correction(scores, posterior, run.space.continuous, rng)
    posterior = run.temper(1.0, posterior.proposal, correction)
    posterior = sample(run.space, run.log_likelihood(correction), posterior.proposal, ess, rng)
    run.record(posterior, 1.0)
    return Stage(
        run.learned,
        correction,
        run.outliers,
        posterior,
        scores,
        run.datasets[first.start :],
        first.stop - first.start,
    )
