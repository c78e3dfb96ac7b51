"""A stage of a fit: rounds of simulation and training, and then held-out simulations.

Short rounds first close in on the posterior, and longer ones train around it. The stage ends with
simulations near the posterior that the networks have not seen, which correct and check them.
"""

from collections.abc import Callable
from dataclasses import dataclass

from skabc.methods.neural.approach import approach
from skabc.methods.neural.contrast import judge
from skabc.methods.neural.correction import Correction, fit_correction, held_out_scores
from skabc.methods.neural.likelihood import Learned
from skabc.methods.neural.outliers import Outliers
from skabc.methods.neural.run import NEAR, Run
from skabc.methods.neural.sample import Sample
from skabc.methods.neural.tempering import Draws, rejuvenate, sample
from skabc.samplers.mixture import Mixture
from skabc.utils.weights import effective_size

# The budget for which the sizes below are stated.
FIRST_STAGE = 2000
# Shares of a stage's simulations that a short round takes, and all of them.
_ROUND, _EXPLORED = 1 / 16, 0.6
# The share that is held out. Of a few rows, whose errors do not add up, they only check.
HELD_OUT, _FEW_HELD_OUT = 0.25, 0.04
# Steps of training in a short round and in a stage, and their growth as a power of its budget.
SHORT_STEPS, _STEPS, _GROWTH = 200, 1600, 0.6
# A series has far more features, and takes so many times the steps.
_OF_SERIES = 1.5
# Each longer round's share of the simulations that are left, and of the steps. The first are
# small, since better networks may yet move the region.
_SCHEDULE = ((0.15, 0.15), (0.2, 0.2), (0.3, 0.25), (0.35, 0.8))
# Pairs of simulations in a short round, for the tests of structure.
N_PAIRS = 24
# Simulations in a round of the approach, for each parameter plus one.
_APPROACHING = 25
# Short rounds after which, if they have not settled, they grow and try the other structure.
_PATIENCE = 4
# Scans for outliers at the end of a stage, at most.
_MAX_SCANS = 3
# The default's draws: effective ones, or for a few rows, where they cost little, distinct.
_ESS, _FEW_DRAWS, _CHEAP = 2048, 10_000, 50

# So many simulations that the networks have not seen, from near a proposal.
Fetch = Callable[[Mixture, int], Sample]


@dataclass(frozen=True)
class Stage:
    """A posterior, and what it rests on."""

    learned: Learned
    correction: Correction
    outliers: Outliers | None
    posterior: Draws
    ess: tuple[float, int]  # of the importance sample: reached, and wanted
    held_out: Sample
    rank_p: float  # see `Verdict`


def steps_for(n_simulations: int) -> int:
    """The steps of training that so many simulations deserve."""
    return int(_STEPS * max(n_simulations / FIRST_STAGE, 0.5) ** _GROWTH)


def _short_size(run: Run, limit: int) -> int:
    return max(int(_ROUND * min(limit, FIRST_STAGE)), 12 * (run.space.dim + 1))


def begin(run: Run, budget: int) -> None:
    """Simulate from the prior, find the structure, and if need be approach the data."""
    size = min(_short_size(run, budget), min(budget, FIRST_STAGE) // 6)
    run.keep(run.simulate(None, size, min(N_PAIRS, size // 4)))
    run.from_prior = size, len(run.kept.successes)
    if run.pairs or run.asked != "auto":
        run.find_structure()
    approach(
        run,
        min(max(size, _APPROACHING * (run.space.dim + 1)), budget // 12),
        run.simulation.n_spent + budget // 3,
    )


def run_stage(run: Run, limit: int, ess: int | None) -> Stage:
    """Spend up to ``limit`` simulations in all, and sample the posterior."""
    simulation = run.simulation
    budget = limit - simulation.n_spent + (0 if run.wide else len(run.kept.u))
    size = _short_size(run, limit)
    for count in range(1, limit):
        size = min(max(size, int(_ROUND * limit) * run.few), budget // 6)
        if run.settled or limit - simulation.n_spent - size < (1 - _EXPLORED) * budget:
            break
        impatient = count % _PATIENCE == 0
        # The simulations with which the run began are its first round.
        new = size if run.wide or count > 1 else 0
        if run.train(new, SHORT_STEPS, min(N_PAIRS, new // 4), contest=impatient):
            run.locate()
        size *= 1 + (impatient and count > _PATIENCE)
    run.scanning = True
    for count, (of_simulations, of_steps) in enumerate(_SCHEDULE):
        share = _FEW_HELD_OUT if run.few else HELD_OUT
        left = limit - max(int(share * budget), min(budget // 8, 64)) - simulation.n_spent
        size = int(left * of_simulations / sum(part for part, _ in _SCHEDULE[count:]))
        of_steps *= _OF_SERIES if run.structure.memory else 1
        if run.train(size, int(of_steps * steps_for(limit)), contest=count == 1):
            run.locate()
    if run.wide is None:
        raise ValueError(
            f"{simulation.n_failed:,} of {simulation.n_spent:,} simulations failed, which leaves "
            "too few to learn from. Narrow the prior to where the simulator works."
        )
    return conclude(run, run.simulate, limit - simulation.n_spent, ess)


def conclude(run: Run, fetch: Fetch, n_held_out: int, ess: int | None) -> Stage:
    """Correct the networks on held-out simulations, and sample the posterior."""
    near, rng, few = run.near or run.wide, run.rng, run.few
    assert near is not None
    if few:
        held_out = rest = fetch(near.proposal, n_held_out)
        correction = Correction()
    else:
        near = run.acquit(near)
        # The first held-out simulations find the bias, so that the others can be centred.
        first = fetch(near.proposal, n_first := n_held_out // 3)
        # Setting a tail aside thins the fitted tail, so that more seems outlying. The correction
        # undoes that, so the scan is made again where it leads.
        for turn in range(_MAX_SCANS):
            if not run.scan(near, lenient=False, known=run.kept.join(first)) and turn:
                break
            scores = held_out_scores(run.learned, *first, run.outliers, rng)
            correction = fit_correction(scores, near, run.space.continuous, rng)
            correction = judge(run.learned, correction, run.outliers, first, rng).correction
            near = run.temper(NEAR[0], near.proposal, correction)
            if run.outliers is None:
                break
        run.scanned = True
        rest = fetch(near.proposal, n_held_out - n_first)
        scores = scores.join(held_out_scores(run.learned, *rest, run.outliers, rng))
        held_out, near = first.join(rest), run.temper(1.0, near.proposal, correction)
        correction = fit_correction(scores, near, run.space.continuous, rng)
    correction, rank_p = judge(run.learned, correction, run.outliers, rest, rng)
    near, log_likelihood = (
        run.temper(1.0, near.proposal, correction),
        run.log_likelihood(correction),
    )
    n_draws = ess or (_FEW_DRAWS if few and run.problem.compared.size <= _CHEAP else _ESS)
    ess = min(n_draws, _ESS) if few else n_draws
    posterior = sample(run.space, log_likelihood, near.proposal, max(ess, n_draws // 2), rng)
    reached = effective_size(posterior.weights)
    run.record(posterior, 1.0)
    if few:
        posterior = rejuvenate(run.space, log_likelihood, posterior, n_draws, rng)
    return Stage(run.learned, correction, run.outliers, posterior, (reached, ess), held_out, rank_p)
