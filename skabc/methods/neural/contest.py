"""Whether a short trajectory is better taken as a series or as one observation.

As a series, its rows share one law. As one observation, each has a curve of its own in the
parameters, which suits a differential equation. Held-out simulations decide.

Rows that all share one effect tell no more than one observation does. As a series, each adds the
noise of its law, which cuts off the posterior's tails.
"""

import numpy as np

from skabc.methods.neural.contrast import log_chances
from skabc.methods.neural.coordinates import Inputs, Unbounded
from skabc.methods.neural.correction import Correction
from skabc.methods.neural.encoding import Encoder
from skabc.methods.neural.joint import Joint
from skabc.methods.neural.likelihood import N_FOLDS, Learned
from skabc.methods.neural.sample import Sample
from skabc.methods.neural.structure import Structure
from skabc.problem import Problem

# In nats: the gain for which a series, which can be forecast, is given up, and more for each
# number, since the series' networks are only briefly trained here and their shortfall adds up.
_CLEAR_GAIN, _EACH = 1.0, 0.1
# Networks for one observation cost more the longer it is. They are tried if its regression alone
# falls short of that by less than this many nats, over the number of numbers.
_SLACK = 600.0

# Standard errors by which rows that share an effect must find the truths better as a series.
_SIGNIFICANT = 3.0

VECTOR = Structure(vector=True)


def vector_wins(
    problem: Problem,
    series: Structure,
    sample: Sample,
    folds: np.ndarray,
    n_steps: int,
    rng: np.random.Generator,
) -> bool:
    """Train both ways, on all but a tenth of the simulations."""
    last = (folds == N_FOLDS - 1) & [x is not None for x in sample.datasets]
    if not last.any() or len((training := sample.take(~last)).successes) < N_FOLDS:
        return False
    held_out = sample.take(last)

    def trained(structure: Structure) -> Learned:
        return Learned.fit(problem, structure, *training, folds[~last], n_steps, None, rng)

    def scores(structure: Structure) -> np.ndarray:
        return trained(structure).log_densities(*held_out).mean(axis=0)

    if series.shared and not series.patterned:
        as_series, as_vector = (
            log_chances(trained(x), [Correction()], None, held_out, rng)[0, :, 0]
            for x in (series, VECTOR)
        )
        gains = as_series - as_vector
        return bool(gains.mean() < _SIGNIFICANT * gains.std() / np.sqrt(len(gains)))

    inputs = Inputs.fit(Unbounded(problem.prior), training.u)
    encoder = Encoder.fit(problem, VECTOR, training.datasets, rng)
    joint = Joint.regress(
        encoder, inputs.space.dim, inputs(training.u), encoder(training.datasets)[0]
    )
    rough = joint.normal_log_densities(inputs(held_out.u), encoder(held_out.datasets)[0])
    rough += list(map(encoder.log_jacobian, held_out.successes))
    size = problem.compared.size
    wanted = scores(series) + _CLEAR_GAIN + _EACH * size
    if np.median(rough - wanted) < -_SLACK / size:
        return False
    return bool(np.median(scores(VECTOR) - wanted) > 0)
