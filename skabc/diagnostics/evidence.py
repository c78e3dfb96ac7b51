"""The evidence of several models, P(distance ≤ tolerance | model), by importance sampling.

A short SMC run finds where each model comes closest. The estimate rests on fresh draws alone, from
the prior and from a mixture fitted to that run, so it is unbiased and its variance is known.
"""

import copy
import functools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from skabc.distances import Distance, Summaries
from skabc.estimators.summary_abc import SummaryABC
from skabc.samplers.base import Measure
from skabc.samplers.mixture import Mixture, fit_mixture
from skabc.samplers.pool import TIE, Fold
from skabc.samplers.rounds import TiedDistancesError
from skabc.samplers.smc import smc
from skabc.simulation import Simulation

# Shares of a model's budget for the SMC run, and for the prior, whose draws bound the weights.
_SEARCH_SHARE, _PRIOR_SHARE = 0.35, 0.1
# The factor on the proposal's covariance: the common tolerance may exceed a model's own.
_WIDTH = 1.5


@dataclass(frozen=True)
class Evidence:
    """One model's draws, in order of distance. The weights up to a tolerance sum to its evidence.

    The model is taken given its constraint and a successful simulation, so the weights are divided
    by the share of the prior that meets both.
    """

    distances: np.ndarray
    log_weights: np.ndarray
    n_drawn: int
    share_variance: float  # relative, of that share's estimate


def sample_evidence(
    simulation: Simulation,
    distance: Distance,
    n_particles: int,
    tolerance: float | None,
    rng: np.random.Generator,
) -> Evidence:
    """Spend the rest of a model's budget."""
    prior, budget = simulation.prior, simulation.remaining
    measure = functools.partial(simulation.run, statistic=distance.measure)
    proposal = _proposal(simulation, measure, distance, n_particles, tolerance, rng)
    n_prior = max(int(_PRIOR_SHARE * budget), 1) if proposal else simulation.remaining
    fold, rounds = Fold(prior), []
    for law, size in [(None, n_prior), (proposal, simulation.remaining - n_prior)]:
        if size:
            points, n_drawn = prior.draw_inside(size, rng, law.draw if law else None)
            outputs = measure(points)[:, None]
            worked = ~np.isnan(outputs[:, 0])
            fold.count_proposal(law, n_drawn)
            if worked.any():
                fold.insert(points[worked], outputs[worked])
            rounds.append((int(worked.sum()), n_drawn))
    n_worked, n_drawn = rounds[0]
    if not n_worked:
        raise ValueError(
            f"All of {n_prior:,} simulations from the prior failed. Narrow the prior to where the "
            "simulator works, or raise n_simulations."
        )
    share = n_worked / n_drawn
    total = sum(count for _, count in rounds)
    return Evidence(fold.distances, fold.log_weights - np.log(share), total, (1 - share) / n_worked)


def _proposal(
    simulation: Simulation,
    measure: Measure,
    distance: Distance,
    n_particles: int,
    tolerance: float | None,
    rng: np.random.Generator,
) -> Mixture | None:
    """A cover of the model's posterior; None if no simulation came closer than the others."""
    # A model that never comes near the data ends a fit, but not a comparison.
    with suppress(TiedDistancesError):
        found = smc(
            simulation.prior,
            measure,
            n_simulations=int(_SEARCH_SHARE * simulation.remaining),
            # The same acceptance rate as the final draws will need.
            n_particles=max(int(n_particles * _SEARCH_SHARE / (1 - _SEARCH_SHARE)), 2),
            tolerance=tolerance,
            rng=rng,
            lean=distance.leans(simulation.simulator.shape[0]),
        )
        if len(found.points) > 2 * (simulation.prior.dim + 1):
            return fit_mixture(found.points, found.weights, rng).widened(_WIDTH).defensive()
    return None


def local_scales(
    simulation: Simulation, distance: Summaries, rng: np.random.Generator
) -> np.ndarray:
    """The scales on which `SummaryABC` would settle for this model: its noise near the data."""
    own = copy.copy(distance)
    with suppress(TiedDistancesError):
        SummaryABC(simulation.simulator.function)._adapt_scales(own, simulation, rng)
    return own.scales_


class Contest:
    """The models' draws as one importance sample over models and parameters.

    Attributes
    ----------
    tolerances, sizes, masses : ndarray
        Each tolerance that splits no tie, with the effective size and the mass that it accepts.
    """

    def __init__(self, models: Sequence[Evidence], odds: np.ndarray, floor: float) -> None:
        self.models, self.log_odds = models, np.log(odds)
        distances = np.maximum(np.concatenate([m.distances for m in models]), floor)
        order = np.argsort(distances, kind="stable")
        log_weights = np.concatenate(
            [m.log_weights + log for m, log in zip(models, self.log_odds, strict=True)]
        )[order]
        distances = distances[order]
        # A bounded distance gives all hopeless draws its maximum, so the last tie is no level.
        ends = np.flatnonzero(distances[1:] > distances[:-1] * TIE)
        if not len(ends):
            raise ValueError(
                f"All distances tie at {max(distances[0], floor):.4g}, so the probabilities would "
                "be the prior's. Check that some model's prior covers the data, lower any "
                "tolerance, or use the Wasserstein distance, which has no maximum."
            )
        # In logarithms, since the closest draws may be lighter than the rest by any factor.
        log_masses = np.logaddexp.accumulate(log_weights)[ends]
        self.tolerances, self.masses = distances[ends], np.exp(log_masses - log_masses[-1])
        self.sizes = TIE * np.exp(2 * log_masses - np.logaddexp.accumulate(2 * log_weights)[ends])

    def at(self, tolerance: float) -> dict[str, np.ndarray]:
        """Each model's probability, its Monte Carlo error, log evidence and effective size."""
        log_evidence, variances, sizes = np.transpose([_sums(m, tolerance) for m in self.models])
        log_masses = log_evidence + self.log_odds
        p = np.exp(log_masses - np.logaddexp.reduce(log_masses))
        # The delta method: ∂p[i] / ∂ log evidence[j] = p[i] (δ[i, j] - p[j]).
        errors = np.sqrt((np.diag(p) - np.outer(p, p)) ** 2 @ variances)
        return {"probability": p, "mcse": errors, "log evidence": log_evidence, "ess": sizes}


def _sums(model: Evidence, tolerance: float) -> tuple[float, float, float]:
    """The log evidence, its variance, and the effective size."""
    log_weights = model.log_weights[model.distances <= tolerance * TIE]
    if not len(log_weights):
        return -np.inf, 0.0, 0.0
    total = np.logaddexp.reduce(log_weights)
    squares = np.exp(2 * (log_weights - total)).sum()
    return total, max(squares - 1 / model.n_drawn, 0) + model.share_variance, 1 / squares
