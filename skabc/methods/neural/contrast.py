"""Held-out data sets, each weighed at its own parameters and at others from the same proposal.

Given a data set and such candidates, the true likelihood is the chance that each one made it. That
holds for a posterior of any shape, so it judges both the networks and their correction.
"""

from typing import NamedTuple

import numpy as np
from scipy import special, stats

from skabc.methods.neural.correction import Correction
from skabc.methods.neural.likelihood import Learned
from skabc.methods.neural.outliers import Outliers, simulated_cells
from skabc.methods.neural.sample import Sample

# The candidates for each data set, and the most data sets.
_CANDIDATES, _MOST = 32, 400
# Cells that a member may evaluate, for each held-out data set.
_CELLS = 2400
# The fewest data sets whose ranks are tested, and that can overrule a correction.
_FEWEST, _ENOUGH = 10, 60


class Verdict(NamedTuple):
    correction: Correction
    rank_p: float  # that the truths' ranks among the candidates are uniform; NaN if not tested


def judge(
    learned: Learned,
    correction: Correction,
    outliers: Outliers | None,
    held_out: Sample,
    rng: np.random.Generator,
) -> Verdict:
    """The correction, or less of it if that clearly finds the truths better; and its ranks.

    Bartlett's identities are about slopes, which say little of a wide or skewed posterior.
    """
    made = sum(x is not None for x in held_out.datasets[: _affordable(learned, held_out)])
    if made < _FEWEST or len(held_out.u) < _CANDIDATES:
        return Verdict(correction, np.nan)
    options = [correction, *(correction.lesser() if made >= _ENOUGH else ())]
    logs = log_chances(learned, options, outliers, held_out, rng)
    gains = logs[..., 0] - logs[0, :, 0]
    best = int(np.argmax(gains.mean(axis=1) - stats.sem(gains, axis=1)))
    chances, own = np.exp(logs[best]), logs[best, :, :1]
    below, tied = ((chances * mask).sum(axis=1) for mask in (logs[best] < own, logs[best] == own))
    ranks = below + rng.random(made) * tied
    return Verdict(options[best], float(stats.kstest(ranks, "uniform").pvalue))


def _affordable(learned: Learned, held_out: Sample) -> int:
    size = learned.encoder.context.problem.compared.size
    return min(_CELLS * max(len(held_out.u), _MOST) // (_CANDIDATES * size), _MOST)


def log_chances(
    learned: Learned,
    corrections: list[Correction],
    outliers: Outliers | None,
    held_out: Sample,
    rng: np.random.Generator,
) -> np.ndarray:
    """``(corrections, data sets, candidates)``, for some data sets. The truth comes first."""
    u, datasets = held_out.u, held_out.datasets[: _affordable(learned, held_out)]
    places, biases = zip(*(correction(u) for correction in corrections), strict=True)
    moves, logs = [not np.allclose(moved, u) for moved in places], []
    for row in np.flatnonzero([x is not None for x in datasets]):
        candidates = (row + np.arange(min(_CANDIDATES, len(u)))) % len(u)
        cells = simulated_cells(learned, [datasets[row]], outliers, rng)
        heights = {
            move: learned.at(moved[candidates], cells).mean(axis=1)
            for move, moved in dict(zip(moves, places, strict=True)).items()
        }
        logs.append([heights[m] - bias[candidates] for m, bias in zip(moves, biases, strict=True)])
    return special.log_softmax(logs, axis=2).swapaxes(0, 1)
