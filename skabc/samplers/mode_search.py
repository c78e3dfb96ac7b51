"""A search for the modes that tempering passes over.

At a low power of the likelihood a narrow mode holds almost no mass, so a tempered population can
lose it. Local searches start from the local peaks among draws from the prior, and climb.

References
----------
Preuss (2010), "Niching the CMA-ES via nearest-better clustering", GECCO companion.
"""

import dataclasses

import numpy as np
from scipy import special
from scipy.spatial.distance import cdist

from skabc.problem.prior import Prior
from skabc.samplers.mixture import Mixture
from skabc.samplers.tempering import Counted, Population
from skabc.utils.weights import effective_size, moments, normalise

_N_SEARCHES = 12
# A step narrows a search by a third or so: these reach a mode 1,000 times narrower than its start.
_MAX_STEPS = 20
# Draws in a search's step, for each dimension plus one.
_DRAWS_PER_DIMENSION = 12
# Share of its draws on which a step rests: on a steep slope, weights by rank keep it at that.
_ELITE = 0.25
# Share of a search's covariance that carries over, so that it cannot collapse.
_INERTIA = 0.25
# Modes with less than this share of the known mass are not worth proposing.
_NEGLIGIBLE = 1e-3


def add_missed_modes(
    prior: Prior,
    likelihood: Counted,
    population: Population,
    n_evaluations: int,
    rng: np.random.Generator,
) -> Population:
    """Give the population's proposal a component for each further mode that a search finds."""
    proposal, (points, outputs) = population.proposal, population.states
    covered = proposal.log_density(points)
    log_known = np.median(prior.log_density(points) + outputs[:, 0] - covered)
    searches = _starts(prior, population)
    log_masses = np.full(len(searches), -np.inf)
    size = _DRAWS_PER_DIMENSION * (prior.dim + 1)
    for _ in range(_MAX_STEPS):
        if not searches or likelihood.n_spent + size * len(searches) > n_evaluations:
            break
        draws = np.concatenate([search.draw(size, rng) for search in searches])
        heights = _log_posterior(prior, likelihood, draws).reshape(-1, size)
        steps = list(map(_climb, searches, np.split(draws, len(searches)), heights))
        # A search that has come to where the population is has nothing to add.
        centres = np.concatenate([search.means for search, _ in steps])
        away = np.flatnonzero(proposal.log_density(centres) < covered.min())
        searches, log_masses = [steps[i][0] for i in away], np.array([steps[i][1] for i in away])
    found = np.flatnonzero(log_masses > log_known + np.log(_NEGLIGIBLE))
    if not len(found):
        return population
    shares = normalise(np.append(log_known, log_masses[found])) + 0.5 / (len(found) + 1)
    parts = [proposal, *(searches[i].defensive() for i in found)]
    joined = Mixture.join(list(zip(shares / shares.sum(), parts, strict=True)))
    return dataclasses.replace(population, proposal=joined)


def _starts(prior: Prior, population: Population) -> list[Mixture]:
    """A small Gaussian at each of the prior's draws that lie furthest from any better draw."""
    points, outputs = population.origin
    points = points[np.argsort(-outputs[:, 0] - prior.log_density(points))]
    scale = np.diff(np.quantile(points, [0.25, 0.75], axis=0), axis=0)[0]
    # By ranks, or the sparse tails of the prior would pass for peaks.
    ranks = points.argsort(axis=0).argsort(axis=0) / len(points)
    to_better = np.where(np.tri(len(points), k=-1, dtype=bool), cdist(ranks, ranks), np.inf)
    peaks = np.argsort(-to_better.min(axis=1))[:_N_SEARCHES]
    root = np.diag(scale * len(points) ** (-1 / prior.dim))
    return [Mixture.from_roots(np.ones(1), points[peak, None], root[None]) for peak in peaks]


def _log_posterior(prior: Prior, likelihood: Counted, points: np.ndarray) -> np.ndarray:
    heights, inside = np.full(len(points), -np.inf), prior.contains(points)
    if inside.any():
        heights[inside] = prior.log_density(points[inside]) + likelihood(points[inside])[:, 0]
    return heights


def _climb(search: Mixture, draws: np.ndarray, heights: np.ndarray) -> tuple[Mixture, float]:
    """One step of adaptive importance sampling: the next Gaussian, and the log mass seen."""
    possible = np.isfinite(heights)
    if not possible.any():
        return search.widened(_INERTIA), -np.inf
    draws = draws[possible]
    log_weights = heights[possible] - search.log_density(draws)
    weights = normalise(log_weights)
    if effective_size(weights) < _ELITE * len(draws):
        weights = normalise(-2 / _ELITE * (-log_weights).argsort().argsort() / len(draws))
    # About the old centre, which stretches the search along its path while it is still moving.
    mean, covariance = moments(draws, weights)
    shift, root = mean - search.means[0], search.roots[0]
    covariance = (1 - _INERTIA) * (covariance + np.outer(shift, shift)) + _INERTIA * root @ root.T
    moved = Mixture.from_roots(np.ones(1), mean[None], np.linalg.cholesky(covariance)[None])
    return moved, special.logsumexp(log_weights) - np.log(len(heights))
