"""The evidence: the density of all the data under the prior, by importance sampling."""

from dataclasses import replace

import numpy as np
from scipy import special

from skabc.methods.neural.checks import MAX_RATIO, Check, unseen
from skabc.methods.neural.rounds import Stage
from skabc.methods.neural.run import Run
from skabc.methods.neural.tempering import sample

# Draws from the prior that measure the share which its constraint allows.
_N_PRIOR = 4000
# Cells of the held-out simulations on which the members are compared, and the fewest of those.
_CELLS, _FEWEST = 100_000, 5
# The effective size of a second posterior, which has the outliers too.
_ESS = 256


def log_evidence(run: Run, stage: Stage, check: Check) -> tuple[float, float]:
    """The log evidence and its standard error, which is infinite where the networks cannot tell.

    The model is taken given its constraint and a successful simulation.
    """
    learned, posterior, rng = stage.learned, stage.posterior, run.rng
    known = check.ratio <= MAX_RATIO and not learned.encoder.context.structure.unmatched
    if stage.outliers is not None:
        run.outliers = None
        start = run.temper(1.0, posterior.proposal).proposal
        posterior = sample(run.space, run.log_likelihood(), start, _ESS, rng)
        run.outliers, run.history = stage.outliers, run.history[:-1]
    known &= bool(posterior.weights @ learned.inputs.covers(posterior.u) > 0.9)
    known &= not unseen(run, replace(stage, posterior=posterior, outliers=None))[1].any()
    allowed = _N_PRIOR / run.problem.prior.draw_inside(_N_PRIOR, rng)[1]
    n_tried, n_worked = run.from_prior
    worked = max(n_worked, 1) / max(n_tried, 1)
    value = posterior.log_mass + learned.encoder.log_jacobian(run.problem.compared)
    # A member's error on a data set is like noise, and its mean is minus half of its variance.
    some = stage.held_out.take(
        np.arange(len(stage.held_out.u))[::-1][: max(_CELLS // run.problem.compared.size, _FEWEST)]
    )
    spreads = learned.log_densities(*some).var(axis=0, ddof=1)
    freedom = len(learned.members) - 1  # By the median, since some simulations may explode.
    variance = (
        np.median(spreads)
        / special.chdtri(freedom, 0.5)
        * freedom
        / (1 if run.structure.vector else len(learned.members))
    )
    variance += variance**2 / 4 + 1 / stage.ess[0] + (1 - worked) / max(n_worked, 1)
    return float(value - np.log(allowed * worked)), float(np.sqrt(variance)) if known else np.inf
