"""Approximate Bayesian computation on summary statistics."""

import dataclasses
import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from skabc.adjustment import Trend, adjust, linear_trend
from skabc.distances import Summaries
from skabc.distances.base import robust_scale
from skabc.estimators.abc import BaseABC
from skabc.estimators.on_summaries import SummaryEstimator
from skabc.prior import Prior
from skabc.regression import check_regressor, regressor_trend
from skabc.samplers import Particles
from skabc.samplers.levels import TIE
from skabc.samplers.mixture import Mixture, fit_mixture
from skabc.samplers.smc import smc
from skabc.simulation import Simulation
from skabc.validation import check_option
from skabc.weights import resample

# The scales are refreshed after each of at most this many short runs, each this share of the
# budget. Their draws cannot be pooled, so they must stay a minor part of it.
_MAX_STAGES, _STAGE_SHARE = 5, 0.05
# A run shorter than this is too rough to start the next from.
_SMALLEST_STAGE = 400
# A short run's effective sample size: enough to keep a minor mode, and at most this share of it.
_STAGE_PARTICLES, _STAGE_ACCEPTANCE = 300, 0.1
# Pairs of simulations behind refreshed scales: a share of a short run, and enough for 5%.
_PAIRS_SHARE, _MAX_PAIRS = 0.1, 500
# A scale is at least this share of the summary's spread, or one with next to no noise would drown
# the others while the draws are still far from matching it.
_LEAST_SCALE = 0.25
# The scales are frozen once none has changed by more than this factor.
_STEADY = 1.5
# Beyond this many summaries the draws do not carry them, which would fill the memory.
_MAX_CARRIED = 200
# Effective draws that the adjustment needs for each summary.
_DRAWS_PER_SUMMARY = 10


@dataclass(repr=False, eq=False, kw_only=True)
class SummaryABC(BaseABC, SummaryEstimator):
    """ABC on the Euclidean distance between summary statistics, each over a robust scale.

    A scale is at first the summary's spread over simulations from the prior. Short runs then
    close in on the posterior, and bring it down to the summary's noise there. The scales are frozen
    for the main run. With ``sampler="rejection"`` they stay the prior's.

    Parameters
    ----------
    simulator, prior, n_simulations, n_particles, tolerance, sampler, transformer
        As for `DistanceABC`, which also lists the other arguments and attributes.
    summary : callable, Summary, or a list of these, optional
        A function of one data set (of a batch, if marked `skabc.vectorized`), or an object from
        `skabc.summaries`. By default the data are their own summary. With a function, NaN in a
        data set means "missing". Read it back with ``get_params()``: the attribute ``summary`` is
        the method that tabulates the posterior.
    adjust : None, "linear" or scikit-learn regressor, default=None
        Remove from the draws their regression on the summaries, mode by mode and within the
        prior's bounds.

    Attributes
    ----------
    summaries_ : pandas.DataFrame
        For each summary, its observed value and its final scale.

    References
    ----------
    Prangle (2017), Bayesian Analysis 12, 289-309.
    Beaumont, Zhang and Balding (2002), Genetics 162, 2025-2035.

    Examples
    --------
    >>> from skabc.models import Normal
    >>> from skabc.summaries import Moments
    >>> y = np.random.default_rng(0).normal(10, 2, 200)
    >>> estimator = SummaryABC(Normal(), summary=Moments(2), adjust="linear", n_simulations=50_000)
    >>> estimator.set_params(random_state=0).fit(y).params_.round().to_dict()
    {'mu': 10.0, 'sigma': 2.0}
    """

    adjust: Any = None

    def _distance(self) -> Summaries:
        return Summaries(vars(self)["summary"])

    def _infer(
        self,
        observed: np.ndarray,
        simulation: Simulation,
        rng: np.random.Generator,
        cautions: list[str],
    ) -> tuple[Particles, dict[str, Any]]:
        trend = self._trend(rng)
        # Without the scales' simulations, so that mistakes are refused first.
        distance = self._distance().set_params(scales=1).fit(observed, simulation.pilot)
        names = distance.summary_.names
        if trend and self.n_particles < (needed := _DRAWS_PER_SUMMARY * (len(names) + 1)):
            raise ValueError(
                f"To adjust for {len(names)} summaries, n_particles must be at least {needed}; got "
                f"{self.n_particles}. Raise it, or use fewer summaries, such as learned ones."
            )
        distance.set_params(scales=None).rescale(simulation.pilot)
        start = self._adapt_scales(distance, simulation, rng)
        measure = functools.partial(simulation.run, statistic=distance.measure)
        if trend or len(names) <= _MAX_CARRIED:
            measure = functools.partial(
                simulation.run, statistic=distance.measure_with_gaps, shape=(1 + len(names),)
            )
        n_before = simulation.n_spent
        particles = self._run_sampler(measure, simulation, rng, start)
        n_accepted = 0 if particles.n_chains else len(particles.points)
        if particles.tolerance == 0 and n_accepted == simulation.n_spent - n_before:
            cautions.append(
                "Every simulation matched the summaries exactly, so the posterior is the prior. "
                "Use summaries that vary with the parameters."
            )
        unmatched = _unmatched(particles.outputs[:, 1:])
        if unmatched.any():
            cautions.append(_mismatch(np.compress(unmatched, names).tolist(), trend is not None))
        if trend:
            particles = _adjust(particles, ~unmatched, simulation.prior, trend, cautions)
        cautions += self._cautions(particles, simulation)
        table = {"observed": distance.summary_.observed, "scale": distance.scales_}
        return particles, {"distance_": distance, "summaries_": pd.DataFrame(table, index=names)}

    def _trend(self, rng: np.random.Generator) -> Trend | None:
        if self.adjust is None or isinstance(self.adjust, str):
            check_option(self.adjust, "adjust, unless it is a regressor,", (None, "linear"))
            return linear_trend if self.adjust else None
        check_regressor(self.adjust, "adjust", "None, 'linear' or ")
        return regressor_trend(self.adjust, rng)

    def _adapt_scales(
        self, distance: Summaries, simulation: Simulation, rng: np.random.Generator
    ) -> Mixture | None:
        """Refresh the scales by short runs, and return a proposal for the main run to start at."""
        size, start = int(_STAGE_SHARE * simulation.budget), None
        if self.sampler == "rejection" or len(distance.scales_) == 1 or size < _SMALLEST_STAGE:
            return None
        for _ in range(_MAX_STAGES):
            stage = smc(
                simulation.prior,
                functools.partial(simulation.run, statistic=distance.measure),
                n_simulations=size,
                n_particles=int(min(_STAGE_PARTICLES, _STAGE_ACCEPTANCE * size)),
                tolerance=self.tolerance,
                rng=rng,
                start=start,
            )
            if len(stage.points) <= 2 * (simulation.prior.dim + 1):
                break
            start = fit_mixture(stage.points, stage.weights, rng).widened(2).defensive()
            if stage.tolerance <= (self.tolerance or 0) * TIE:
                break
            before = distance.scales_
            distance.scales_ = _local_scales(distance, stage, simulation, size, rng)
            if np.abs(np.log(distance.scales_ / before)).max() < np.log(_STEADY):
                break
        return start


def _local_scales(
    distance: Summaries,
    stage: Particles,
    simulation: Simulation,
    size: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Each summary's noise, from two simulations at each of some draws.

    Its whole spread over the draws would not do: among many noisy summaries, a precise one would
    never gain the weight that narrows the draws.
    """
    n_pairs = min(int(_PAIRS_SHARE * size), _MAX_PAIRS)
    points = stage.points[resample(stage.weights, n_pairs, rng)].repeat(2, axis=0)
    values = simulation.run(points, distance.features, distance.scales_.shape)
    differences = values[::2] - values[1::2]
    differences = differences[~np.isnan(differences[:, 0])]
    if not len(differences):
        return distance.scales_
    noise = np.array([robust_scale(column) for column in differences.T]) / np.sqrt(2)
    spread = distance.spreads(values[~np.isnan(values[:, 0])])
    scales = np.maximum(noise, _LEAST_SCALE * spread)
    return np.where(scales > 0, scales, distance.scales_)


def _unmatched(gaps: np.ndarray) -> np.ndarray:
    """The summaries that all accepted draws miss on one side, by more than their own spread."""
    nearest = np.maximum(gaps.min(axis=0), -gaps.max(axis=0))
    # Gaps are in units of the scale. Rounding alone must not count as a miss.
    return nearest > np.maximum(gaps.std(axis=0), TIE - 1)


def _mismatch(names: list[str], adjusted: bool) -> str:
    return (
        f"No accepted simulation came near the observed {', '.join(names[:5])}"
        f"{', ...' * (len(names) > 5)}{', which the adjustment left out' * adjusted}. Either the "
        "model cannot match the summaries, and the posterior is only its closest fit, or the "
        "prior is too narrow or n_simulations too small."
    )


def _adjust(
    particles: Particles, usable: np.ndarray, prior: Prior, trend: Trend, cautions: list[str]
) -> Particles:
    """Adjust for the usable summaries; for the others it would be an extrapolation."""

    def on_varying(gaps: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        varying = np.ptp(gaps, axis=0) > 0
        return trend(gaps[:, varying], targets, weights) if varying.any() else 0 * targets

    usable = usable & (np.ptp(particles.outputs[:, 1:], axis=0) > 0)
    if not (usable.any() and prior.continuous.any()):
        return particles
    outputs = particles.outputs[:, np.append(True, usable)]
    adjusted = adjust(dataclasses.replace(particles, outputs=outputs), prior, on_varying)
    unmoved = (adjusted.points == particles.points).all(axis=1) & (outputs[:, 0] > 0)
    if (share := particles.weights[unmoved].sum()) > 0.5:
        cautions.append(
            f"{share:.0%} of the posterior was not adjusted: its modes have too few draws for "
            f"{usable.sum()} summaries, or the adjusted draws broke the prior's constraint. "
            "Raise n_particles and n_simulations, or use fewer summaries."
        )
    return adjusted
