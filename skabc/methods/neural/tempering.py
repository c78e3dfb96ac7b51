"""Adaptive importance sampling of prior × likelihood^power.

Each step goes along the geometric path from the proposal toward that target, as far as keeps the
weights even, and fits the next proposal there. So the weights cannot collapse, and a run can stop
before it leaves the parameters on which the networks were trained.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from skabc.methods.neural.coordinates import Unbounded
from skabc.methods.neural.polynomials import monomials
from skabc.samplers.metropolis import States, run_chains
from skabc.samplers.mixture import Mixture, fit_mixture
from skabc.samplers.tempering import fit_proposal, next_rise
from skabc.utils.weights import effective_size, moments, normalise, resample, whitener

# Draws in a step, for each parameter plus one, and the share of them that stays effective.
_DRAWS, _KEPT = 128, 0.2
# Enough steps for a target a thousand times narrower in each of twenty parameters.
_MAX_STEPS = 100
# Weights are cut to so many times less than Ionides' (2008) bound, to fit a proposal.
_TRUNCATION = 3
# Parameters beyond which a proposal has few components.
_MANY = 12
# A region is lost if a proposal's density falls by so many nats for this share of the draws.
_FALL, _LOST = 10.0, 0.02
# The share of resampled draws that must differ, and the most pairs of moves that are spent on it.
_DISTINCT, _MAX_SWEEPS = 0.98, 20

LogLikelihood = Callable[[np.ndarray], np.ndarray]


class Draws(NamedTuple):
    """Weighted draws, and a proposal that covers them."""

    u: np.ndarray
    weights: np.ndarray
    log_likelihoods: np.ndarray
    proposal: Mixture
    arrived: bool  # whether they are from the target itself
    log_mass: float = np.nan  # of prior × likelihood, if they are from `sample`

    @property
    def best(self) -> np.ndarray:
        """``(1, d)``: the draw of greatest likelihood, among those with some weight."""
        likely = self.weights >= np.median(self.weights)
        return self.u[[np.where(likely, self.log_likelihoods, -np.inf).argmax()]]


def draw(
    space: Unbounded, proposal: Mixture | None, size: int, rng: np.random.Generator
) -> np.ndarray:
    """Coordinates in the prior's support, from the proposal or else from the prior."""
    if proposal is None:
        return space.coordinates(space.prior.draw_inside(size, rng)[0])
    inside = space.prior.draw_inside(size, rng, lambda n, rng: space.points(proposal.draw(n, rng)))
    return space.coordinates(inside[0])


def temper(
    space: Unbounded,
    log_likelihood: LogLikelihood,
    power: float,
    proposal: Mixture | None,
    rng: np.random.Generator,
    max_shrinkage: float = np.inf,
    least: int = 0,
) -> Draws:
    """Move from ``proposal``, or the prior, to the target, or until the draws have moved far.

    That is a fall in their mean sd by the factor ``max_shrinkage``, or a shift by as many sds. A
    step has at ``least`` so many draws.
    """
    size, origin = max(_DRAWS * (space.dim + 1), least), None
    for _ in range(_MAX_STEPS if max_shrinkage == np.inf else _MAX_STEPS // 8):
        u = draw(space, proposal, size, rng)
        values = np.nan_to_num(log_likelihood(u), nan=-np.inf, neginf=-1e300)
        log_ratios = power * values
        if proposal is not None:
            log_ratios += space.log_density(u) - proposal.log_density(u)
        log_ratios = (log_ratios - log_ratios.max()).clip(-1e12)
        reach = next_rise(log_ratios, 1.0, _KEPT)
        weights = normalise(reach * log_ratios)
        origin = origin or moments(u, np.full(size, 1 / size))
        proposal = _refit(u, weights, size, None, rng)
        if reach == 1 or max(change(origin, moments(u, weights))) > max_shrinkage:
            break
    assert proposal is not None
    return Draws(u, weights, values, proposal, reach == 1)


def _refit(
    u: np.ndarray,
    weights: np.ndarray,
    size: int,
    previous: Mixture | None,
    rng: np.random.Generator,
) -> Mixture:
    if (d := u.shape[1]) > _MANY:  # A component then needs draws for each entry of its covariance.
        return fit_mixture(u, weights / weights.sum(), rng, 4 * d).defensive()
    return fit_proposal(u[resample(weights, size, rng)], np.full(size, 1 / size), previous, rng)


def with_lost_regions(draws: Draws, before: Draws) -> Draws:
    """The draws, with a proposal that still covers any region which they have just lost.

    The noise of one round's networks can hide a mode, and without simulations it would stay lost.
    """
    falls = before.proposal.log_density(before.u) - draws.proposal.log_density(before.u)
    if before.weights @ (falls > _FALL) < _LOST:
        return draws
    return draws._replace(proposal=Mixture.average([draws.proposal, before.proposal]))


def change(before: tuple[np.ndarray, ...], after: tuple[np.ndarray, ...]) -> tuple[float, float]:
    """Between two means and covariances: the factor by which sds fell, and the shift in sds."""
    whiten = whitener(before[1])
    ratios = np.linalg.eigvalsh(whiten.T @ after[1] @ whiten).clip(1e-12)
    shift = np.abs((after[0] - before[0]) @ whiten).max()
    return float(max(np.exp(-np.log(ratios).mean() / 2), ratios[0] ** -0.25)), float(shift)


def sample(
    space: Unbounded,
    log_likelihood: LogLikelihood,
    proposal: Mixture,
    ess: int,
    rng: np.random.Generator,
) -> Draws:
    """Importance sampling of the posterior, until the effective size is ``ess``.

    Every draw is weighed against the mixture of all proposals (Cornuet et al., 2012).
    """
    size, proposals, parts = max(_DRAWS * (space.dim + 1), ess // 2), [], []
    for _ in range(_MAX_STEPS // 5):
        u = proposal.draw(size, rng)
        u = u[space.contains(u)]
        proposals.append((1.0, proposal))
        parts.append(np.column_stack([u, np.nan_to_num(log_likelihood(u), nan=-np.inf)]))
        u, values = np.vstack(parts)[:, :-1], np.vstack(parts)[:, -1]
        log_weights = space.log_density(u) + values - Mixture.join(proposals).log_density(u)
        weights = normalise(log_weights)
        if effective_size(weights) >= ess:
            break
        # Truncated, so that a few heavy draws draw a component to them without taking all.
        capped = np.minimum(weights, 1 / np.sqrt(len(weights)) / _TRUNCATION)
        proposal = _refit(u, capped, 2 * size, proposal, rng)
    return Draws(u, weights, values, proposal, True, special.logsumexp(log_weights) - np.log(size))


def rejuvenate(
    space: Any, log_likelihood: LogLikelihood, draws: Draws, size: int, rng: np.random.Generator
) -> Draws:
    """Resample, and move by Metropolis-Hastings until hardly two of the draws are the same."""
    rows = resample(draws.weights, size, rng)
    states = States(draws.u[rows], draws.log_likelihoods[rows, None])
    for _ in range(_MAX_SWEEPS):
        given = space, lambda u: log_likelihood(u)[:, None], states, draws.proposal
        states = States(*(x[:, -1] for x in run_chains(*given, 2 * size, rng, n_independent=1)))
        if len(np.unique(states.points[:, 0])) > _DISTINCT * size:
            break
    weights, values = np.full(size, 1 / size), states.outputs[:, 0]
    return draws._replace(u=states.points, weights=weights, log_likelihoods=values)


def emulated(log_likelihood: LogLikelihood, tolerance: float) -> LogLikelihood:
    """The same function, from a polynomial through some of the points wherever that predicts it.

    The log likelihood of many rows is costly, and for the same reason nearly quadratic.
    """

    def evaluate(u: np.ndarray) -> np.ndarray:
        d = u.shape[1]
        degree = 3 if d < 7 else 2
        n_terms = math.comb(d + degree, d)
        size = 2 * n_terms + 24
        if 2 * size > len(u):
            return log_likelihood(u)
        white = (u - u.mean(axis=0)) @ whitener(np.atleast_2d(np.cov(u.T)))
        design = monomials(white, degree)
        # The outermost points are among those evaluated, so that the others are interpolated.
        order = np.argsort(-np.vecdot(white, white))
        known = np.zeros(len(u), bool)
        known[order[: size // 4]] = known[
            order[np.linspace(size // 4, len(u) - 1, size - size // 4, dtype=int)]
        ] = True
        values = np.empty(len(u))
        values[known] = log_likelihood(u[known])
        slopes = np.linalg.lstsq(design[known], np.nan_to_num(values[known]))[0]
        error = np.linalg.norm(values[known] - design[known] @ slopes) / np.sqrt(size - n_terms)
        values[~known] = design[~known] @ slopes if error < tolerance else log_likelihood(u[~known])
        return values

    return evaluate
