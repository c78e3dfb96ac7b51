"""Networks for all of a table, or of the prior, at once.

They are a function of the table alone, so the last few are kept, and any later fit to the same
table finds them: in a grid search, a cross-validation or a study.
"""

import hashlib
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from skabc.methods.neural.checks import check
from skabc.methods.neural.likelihood import Learned
from skabc.methods.neural.limits import least_budget
from skabc.methods.neural.reuse import Trained, arrive, nearest
from skabc.methods.neural.rounds import N_PAIRS, SHORT_STEPS, conclude, steps_for
from skabc.methods.neural.run import Run
from skabc.methods.neural.sample import Sample
from skabc.methods.neural.stages import Result
from skabc.simulation.identity import digest
from skabc.utils.weights import whitener

# One row in so many is held out, and at most so many of those serve a data set.
_EVERY, _VECTOR_EVERY, _MAX_HELD_OUT = 5, 12, 400
# The whole of a prior takes so many times the steps of a posterior's region.
_EFFORT = 4
# Above this noise, in posterior sds, networks train again on the nearest quarter of their rows.
_NOISY, _NEAREST, _FEWEST = 0.3, 4, 300
# The most times that a fit samples a posterior, and the tables whose networks are kept.
_MAX_TURNS, _MAX_KEPT = 4, 4

_kept: dict[str, Learned] = {}


def train_on_all(run: Run, sample: Sample) -> Learned:
    """Find the structure from neighbouring parameters, and train on every simulation."""
    run.keep(sample)
    sample = sample.take(np.flatnonzero([x is not None for x in sample.datasets]))
    if not (exact := bool(run.pairs)):
        white = sample.u @ whitener(np.atleast_2d(np.cov(sample.u.T)))
        gaps, rows = KDTree(white).query(white[: 20 * N_PAIRS], [2], eps=1)
        pairs = {tuple(sorted((i, rows[i, 0]))) for i in np.argsort(gaps[:, 0])[: 3 * N_PAIRS]}
        for first, second in sorted(pair for pair in pairs if pair[0] != pair[1]):
            run.pair(sample.datasets[first], sample.datasets[second])
    run.find_structure(exact=exact)
    run.choose(_EFFORT * SHORT_STEPS)
    run.from_prior = len(run.kept.u), len(sample.u)
    run.learn(_EFFORT * steps_for(len(sample.u)))
    return run.learned


def learn_from_table(run: Run, ess: int | None) -> Result:
    """The posterior from a table's rows, whatever their parameters were drawn from."""
    rng, run.rng = run.rng, np.random.default_rng(0)
    table = run.read_table()
    if len(table.successes) < (needed := least_budget(run.space.dim)):
        raise ValueError(
            f"The table has {len(table.successes):,} successful simulations within the prior, "
            f"and NeuralLikelihood needs at least {needed:,}."
        )
    alone = run.asked == "vector" or len(run.problem.compared) == 1
    held_out = run.rng.permutation(len(table.u)) % (_VECTOR_EVERY if alone else _EVERY) == 0
    seen, unseen, key = table.take(~held_out), table.take(held_out), _key(run, table)
    learned = _kept[key].for_problem(run.problem) if key in _kept else None
    if learned is None:
        learned = train_on_all(run, seen)
        # Without the table, which may be large.
        _kept[key] = learned.for_problem(replace(run.problem, simulator=None)) or learned
        for old in list(_kept)[:-_MAX_KEPT]:
            _kept.pop(old, None)
    else:
        run.keep(seen)
    run.rng, run.from_prior = rng, learned.from_prior
    for turns_left in reversed(range(_MAX_TURNS)):
        arrive(run, learned, None)
        stage = conclude(run, nearest(unseen), min(_MAX_HELD_OUT, len(unseen.u)), ess)
        outcome, size = check(run, stage), len(run.kept.u) // _NEAREST
        if run.structure != learned.encoder.context.structure:  # A number is to be left out.
            size = len(run.kept.u)
        elif outcome.noise < _NOISY:
            break
        if size < _FEWEST or not turns_left or run.wide is None:
            break
        rows = np.argsort(-run.wide.proposal.log_density(run.kept.u))[:size]
        run.kept, run.folds = run.kept.take(rows), run.folds[rows]
        run.learn(steps_for(size))
        learned = run.learned
    return Result(stage, outcome, outcome.faults + outcome.limits)


def for_the_prior(run: Run, size: int, n_held_out: int) -> Trained:
    """Networks from ``size`` new simulations, for data sets from anywhere in the prior."""
    none, learned = run.kept, train_on_all(run, run.simulate(None, size, 3 * N_PAIRS))
    return Trained(learned, None, run.kept, none, n_held_out)


def _key(run: Run, table: Sample) -> str:
    problem = run.problem
    given = table.u, problem.prior.limits, problem.covariates, problem.groups
    sha = hashlib.sha256(f"{run.asked} {problem.compared.shape} {digest(given)}".encode())
    for dataset in table.datasets:
        sha.update(b"failed" if dataset is None else dataset.tobytes() + b"end")
    return sha.hexdigest()
