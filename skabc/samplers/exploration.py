"""A search for the closest simulations, by the cross-entropy method.

It chooses where to simulate, and nothing more: its draws are never weighed.

References
----------
Rubinstein (1999), Methodology and Computing in Applied Probability 1, 127-190.
"""

from dataclasses import replace
from typing import NamedTuple, NoReturn

import numpy as np

from skabc.problem import Prior
from skabc.samplers.base import TIE, Particles, Source
from skabc.samplers.mixture import Mixture, fit_mixture
from skabc.samplers.proposal import Regions, fewest_draws, widened

# A round adds this share to the simulations so far. Memory follows the largest, not the budget.
_GROWTH, _LARGEST_ROUND = 0.1, 32_000
# The closest draws that are kept, for each parameter plus one: enough to fit two components.
_ELITE = 20
# Half of a round searches around each of this many of them, so that a narrow region takes over
# from its first lucky draw.
_N_BEST = 30


class TiedDistancesError(ValueError):
    """No simulation came closer to the data than the others."""


class Exploration(NamedTuple):
    """What a search found."""

    elite: Particles  # the closest draws, with equal weights, and a proposal to go on from
    regions: Regions
    largest: float  # distance. A bounded one gives it to all hopeless draws.
    n_spent: int


def round_size(prior: Prior, n_spent: int, budget: int) -> int:
    """Small early rounds descend quickly from a wide prior; large later ones cost less to fit."""
    first = min(_ELITE * (prior.dim + 1) / _GROWTH, _GROWTH * budget)
    size = np.clip(max(first, _GROWTH * n_spent), 2 * fewest_draws(prior), _LARGEST_ROUND)
    return int(min(size, budget - n_spent))


def explore(
    prior: Prior,
    source: Source,
    n_simulations: int,
    start: Mixture | None = None,
    *,
    at_least: float = np.inf,
    tolerance: float = 0.0,
) -> Exploration:
    """Propose from a fit to the closest draws so far, round after round.

    It stops early if they all reach ``tolerance`` or tie; or if, after ``at_least`` simulations,
    three rounds have not narrowed them.
    """
    regions, proposal, largest = Regions(prior, start), start, -np.inf
    points, distances = np.empty((0, prior.dim)), np.empty(0)
    n_spent = n_idle = 0
    while n_spent < n_simulations and not (n_spent >= at_least and n_idle >= 3):
        new = source(proposal, round_size(prior, n_spent, n_simulations))
        n_spent += len(new.points)
        points, distances = np.vstack([points, new.points]), np.append(distances, new.outputs[:, 0])
        largest = np.fmax.reduce(distances, initial=largest)
        rows = np.flatnonzero(distances <= max(largest / TIE, tolerance * TIE))
        size = np.clip(_GROWTH * n_spent, fewest_draws(prior), _ELITE * (prior.dim + 1))
        rows = rows[np.argsort(distances[rows].clip(tolerance), kind="stable")[: int(size)]]
        points, distances = points[rows], distances[rows]
        if new.table_weights is not None:
            break
        if len(rows) >= fewest_draws(prior):
            fitted = fit_mixture(points, None, np.random.default_rng(n_spent))
            n_idle = 0 if regions.add(fitted) else n_idle + 1
            best = points[:_N_BEST]
            roots = fitted.roots[fitted.log_terms(best).argmax(axis=0)]
            around = Mixture.from_roots(np.full(len(best), 1 / len(best)), best, roots)
            proposal = Mixture.average([widened(fitted), around])
            if distances.max() <= max(tolerance, distances.min()) * TIE:
                break
    if not len(points):
        raise_tied(largest, n_spent)
    equal = np.full(len(points), 1 / len(points))
    restart = Mixture.average([proposal, regions.mixture()]) if proposal else None
    elite = Particles(points, equal, distances[:, None], float(distances.max()))
    elite = replace(elite, proposal=restart).record(prior, n_simulations=n_spent)
    return Exploration(elite, regions, largest, n_spent)


def raise_tied(distance: float, n_spent: int) -> NoReturn:
    """Raise `TiedDistancesError`."""
    raise TiedDistancesError(
        f"All distances tie at {distance:.4g} after {n_spent:,} simulations, so the posterior "
        "would be the prior. No simulated sample came near the data: check that the prior covers "
        "them and is not vastly wider, or use the Wasserstein distance, which has no maximum."
    )
