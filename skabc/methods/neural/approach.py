"""A way in from a vast prior, by the cross-entropy method on a rough distance.

Networks learn nothing about data that are orders of magnitude from every simulation. Until some
come near, each round is drawn around the closest of the last. That only chooses where to simulate.
"""

import numpy as np

from skabc.methods.neural.run import Run
from skabc.methods.neural.structure import Datasets
from skabc.methods.neural.tempering import Draws
from skabc.samplers.mixture import fit_mixture
from skabc.utils.weights import normalise

# The share of a round that leads the next, and the quantiles that are compared.
_ELITE, _LEVELS = 0.2, np.linspace(0.1, 0.9, 5)
# The distance within which the networks take over: about five times the data's spread.
_NEAR = 2.3
# Rounds in a row that may gain nothing, as when the model cannot come near.
_PATIENCE = 3
# The importance weights' power, which keeps enough of so few draws effective.
_POWER = 0.5


def approach(run: Run, size: int, limit: int) -> None:
    """If the run's simulations are all far off, spend up to ``limit`` in all to come near."""
    sample, proposal, edges = run.kept, None, [np.inf] * _PATIENCE
    while not run.few and run.simulation.n_spent + size <= limit:
        distances = _distances(run.problem.compared, sample.datasets)
        n_elite = min(int(_ELITE * len(distances)), np.isfinite(distances).sum())
        if n_elite < run.space.dim + 2:
            return
        rows = np.argsort(distances, stable=True)[:n_elite]
        edges.append(distances[rows[-1]])
        if edges[-1] < _NEAR or min(edges[-_PATIENCE:]) >= min(edges[:-_PATIENCE]):
            return
        u, log_ratios = sample.u[rows], np.zeros(n_elite)
        if proposal is not None:
            log_ratios = run.space.log_density(u) - proposal.log_density(u)
        weights = normalise(_POWER * log_ratios)
        proposal = fit_mixture(u, weights, run.rng).defensive()
        run.wide = Draws(u, weights, -distances[rows], proposal, False)
        run.record(run.wide, 0.0)
        run.pairs, run.kept, run.folds = [], sample.take(rows[:0]), run.folds[:0]
        run.keep(sample := run.simulate(proposal, size))


@np.errstate(all="ignore")
def _distances(observed: np.ndarray, datasets: Datasets) -> np.ndarray:
    """The mean gap between quantiles, in logarithms of the data's spread; infinite if failed."""

    def quantiles(x: np.ndarray) -> np.ndarray:
        ordered = np.sort(x.reshape(len(x), -1), axis=0)  # NaN comes last.
        places = (_LEVELS[:, None] * (~np.isnan(ordered)).sum(axis=0)).astype(int)
        return np.take_along_axis(ordered, places, axis=0)

    target = quantiles(observed)
    spreads = (target[-1] - target[0]) / 2
    gaps = np.full((len(datasets), len(spreads)), np.inf)
    for i, x in enumerate(datasets):
        if x is not None:
            gaps[i] = np.nan_to_num(np.arcsinh(np.abs(quantiles(x) - target) / spreads)).mean(
                axis=0
            )
    # A column that is nearly all one value gives no scale.
    return gaps[:, spreads > 0].max(axis=1, initial=0)
