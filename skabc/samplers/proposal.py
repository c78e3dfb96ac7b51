"""The proposal of SMC. It chooses where to simulate; the weights undo whatever it prefers.

It mixes a fit to the weighted draws with the regions of earlier tolerances, through which a tail
or a mode can come back. Most of its mass then moves to the components that lower Σ h w², the
variance of the estimates, where h is each draw's `emphasis`.

References
----------
Ionides (2008), "Truncated importance sampling", JCGS 17, 295-311.
He and Owen (2014), "Optimal mixture weights in multiple importance sampling", arXiv:1411.3954.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from skabc.problem import Prior
from skabc.samplers.importance import ImportanceSample
from skabc.samplers.mixture import EM_STEPS, Mixture, fit_mixture
from skabc.utils.weights import normalise, resample

# Factors on a fit's covariance. The best proposal for a normal posterior has twice its covariance;
# the other finds tails. Beyond so many parameters they shrink, or they would hit nothing.
_WIDTHS, _WIDTHS_DIMENSION = (2.0, 6.0), 3
# A fit is kept as a region if it has at most this share of the volume of the last one kept.
_NARROWER = 0.5
# The regions' share of a proposal, and the share of the whole that is then optimised.
_EARLIER, _OPTIMISED = 0.4, 0.7
# The best proposal is prior(θ) √(h P(accepted | θ)). Draws weighted by w √h fit the posterior, and
# by its square the variance that is left: that proposal lies between the two.
_POWER = 1.4
# Draws to which a proposal is fitted; more would cost time and add little.
_MOST_FITTED = 1500


def fewest_draws(prior: Prior) -> int:
    """Those that a covariance can be fitted to."""
    return 2 * (prior.dim + 2)


def widened(fit: Mixture, widths: Sequence[float] = _WIDTHS) -> Mixture:
    """A fit at several widths, in equal shares."""
    power = min(_WIDTHS_DIMENSION / fit.means.shape[1], 1) ** 0.5
    return fit.at_widths([(1 / len(widths), width**power) for width in widths])


class Regions:
    """Ever narrower fits to the draws at falling tolerances, from the prior or a start down."""

    def __init__(self, prior: Prior, start: Mixture | None = None) -> None:
        self._start, self._log_volume = start, np.inf
        self._fits: list[Mixture] = []
        if start is None:
            rng = np.random.default_rng(0)
            self.add(fit_mixture(prior.draw_inside(_MOST_FITTED, rng)[0], None, rng))

    def add(self, fit: Mixture) -> bool:
        """Keep a fit if it is narrow enough, and say whether it was."""
        log_volume = np.logaddexp.reduce(fit.log_volumes)
        if narrower := bool(log_volume < self._log_volume + np.log(_NARROWER)):
            self._fits.append(widened(fit, _WIDTHS[:1]))
            self._log_volume = log_volume
        return narrower

    def mixture(self) -> Mixture:
        """The fits in equal shares. A start keeps half, since it may span many regions."""
        parts = [Mixture.average(self._fits)] if self._fits else []
        return Mixture.average(parts + ([self._start] if self._start else []))

    def restarted(self) -> "Regions":
        """A copy, to which fits of any width can be added again."""
        other = copy.copy(self)
        other._fits, other._log_volume = list(self._fits), np.inf
        return other


def propose(
    folds: Sequence[ImportanceSample],
    tolerance: float,
    emphasis: Callable[[np.ndarray], np.ndarray],
    regions: Regions,
) -> Mixture:
    """The next proposal for ``folds[0]``. Its components are fitted to ``folds[1]`` alone.

    A component fitted to some draws is too dense at those very draws. Were it part of their
    weights, the tails would lose mass: 4 to 12% of the variance of a normal posterior.
    """
    points, losses, log_densities = [], [], []
    for fold in folds:
        rows = slice(max(fold.count(tolerance), fewest_draws(fold.prior)))
        points.append(fold.points[rows])
        log_densities.append(fold.log_proposal[rows] - np.log(fold.n_simulated))
        log_weights = fold.log_prior[rows] - log_densities[-1]
        losses.append(2 * log_weights + np.log(emphasis(points[-1])))
    fit = _fit(points[1], _POWER * losses[1] / 2, np.random.default_rng(folds[1].n_simulated))
    regions.add(fit)
    mixture = Mixture.join([(1 - _EARLIER, widened(fit)), (_EARLIER, regions.mixture())])
    most = np.argsort(-np.concatenate(losses))[:_MOST_FITTED]
    return _optimise(mixture, *(np.concatenate(x)[most] for x in (points, losses, log_densities)))


def _fit(points: np.ndarray, log_weights: np.ndarray, rng: np.random.Generator) -> Mixture:
    """A fit that no few draws dominate: the ½√n heaviest count as much as the next."""
    weights = normalise(
        log_weights.clip(None, np.sort(log_weights)[::-1][int(len(points) ** 0.5 / 2)])
    )
    if len(points) > _MOST_FITTED:
        rows, copies = np.unique(resample(weights, _MOST_FITTED, rng), return_counts=True)
        points, weights = points[rows], copies / _MOST_FITTED
    return fit_mixture(points, weights, rng)


def _optimise(
    mixture: Mixture, points: np.ndarray, log_losses: np.ndarray, log_densities: np.ndarray
) -> Mixture:
    """Share out the mass anew, for as many draws again as there have been.

    Where the density of all proposals grows by 1 + gain, there will be that many times the draws,
    each that many times lighter: a draw's part in the variance, its loss, is divided by 1 + gain.
    """
    gains = np.exp((mixture.log_terms(points) - log_densities).clip(-100, 100))
    losses, factors = normalise(log_losses), np.ones(len(mixture.masses))
    best = factors
    for _ in range(EM_STEPS):
        slopes = gains @ (losses / (1 + factors @ gains) ** 2) / mixture.masses
        best = best * np.sqrt(slopes + 1e-300)
        best /= best @ mixture.masses
        factors = 1 - _OPTIMISED + _OPTIMISED * best
    return replace(mixture, masses=mixture.masses * factors)
