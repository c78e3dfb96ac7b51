"""Metropolis-Hastings on many chains at once, with the likelihood evaluated in batches."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skabc.problem.prior import Prior
from skabc.samplers.mixture import Mixture

# Maps (n, d) points to (n, 1 + f): a log-likelihood, which may be a noisy estimate, and further
# columns to carry along. NaN or minus infinity rejects the point.
Likelihood = Callable[[np.ndarray], np.ndarray]

# Proposals from the mixture cross modes and can be evaluated ahead, all in one batch. After this
# many comes a random-walk step, which frees a chain from a tail that the mixture misses.
_INDEPENDENT_STEPS = 15
# Some random-walk steps are short, for a ridge or a spike far narrower than the mixture.
_SHORT_SHARE, _SHORT_VARIANCE = 0.3, 0.02
# Draws stored; longer runs are thinned to between half this and this.
MAX_DRAWS = 32_768
# Proposals for each evaluation after which the chains give up: nearly all leave the support.
_MAX_PROPOSALS = 100


class States(NamedTuple):
    """Points ``(..., d)`` and their likelihood's outputs ``(..., 1 + f)``."""

    points: np.ndarray
    outputs: np.ndarray


def run_chains(
    prior: Prior,
    likelihood: Likelihood,
    start: States,
    proposal: Mixture,
    n_evaluations: int,
    rng: np.random.Generator,
    n_independent: int = _INDEPENDENT_STEPS,
) -> States:
    """Move a chain from each start, and return the states visited, as ``(chains, length, ·)``.

    A state keeps the likelihood with which it was accepted, so an unbiased estimate of the
    likelihood gives the exact posterior. At most ``n_evaluations`` points are evaluated.
    """
    n_chains, dim = start.points.shape
    chains = np.arange(n_chains)
    walk = Mixture.from_roots(proposal.masses, 0 * proposal.means, proposal.roots / np.sqrt(dim))
    walk = Mixture.join([(1 - _SHORT_SHARE, walk), (_SHORT_SHARE, walk.widened(_SHORT_VARIANCE))])

    def table(points: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """Rows of log posterior, log posterior over proposal, point and outputs."""
        log_posterior = prior.log_density(points) + outputs[:, 0]
        log_ratio = log_posterior - proposal.log_density(points)
        return np.column_stack([log_posterior, log_ratio, points, outputs])

    def evaluate(points: np.ndarray) -> tuple[np.ndarray, int]:
        rows = np.full((len(points), state.shape[1]), -np.inf)
        inside = np.flatnonzero(prior.contains(points))
        if len(inside):
            outputs = likelihood(points[inside])
            possible = np.isfinite(outputs[:, 0])
            if possible.any():
                rows[inside[possible]] = table(points[inside[possible]], outputs[possible])
        return rows.reshape(-1, n_chains, state.shape[1]), len(inside)

    state = table(*start)
    visited, n_steps, thinning, n_spent = [state], 0, 1, 0
    for sweep in range(2 * _MAX_PROPOSALS * n_evaluations // (n_chains * n_independent)):
        if (left := n_evaluations - n_spent) < n_chains:
            break
        if independent := sweep % 2 == 0:
            points = proposal.draw(min(n_independent, left // n_chains) * n_chains, rng)
        else:
            points = state[:, 2 : 2 + dim] + walk.draw(n_chains, rng)
        candidates, cost = evaluate(points)
        n_spent += cost
        column = int(independent)
        scores = candidates[:, :, column] + rng.standard_exponential(candidates.shape[:2])
        for candidate, score in zip(candidates, scores, strict=True):
            state = np.where((score > state[chains, column])[:, None], candidate, state)
            n_steps += 1
            if n_steps % thinning == 0:
                visited.append(state)
            if len(visited) * n_chains > MAX_DRAWS:
                visited, thinning = visited[::2], 2 * thinning
    draws = np.stack(visited, axis=1)
    return States(draws[:, :, 2 : 2 + dim], draws[:, :, 2 + dim :])
