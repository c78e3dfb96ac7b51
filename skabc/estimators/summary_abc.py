"""Approximate Bayesian computation on summary statistics."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from skabc.distances import Summaries
from skabc.estimators.abc import BaseABC
from skabc.estimators.base import SUMMARY_ARGUMENT
from skabc.methods.abc import Target, sample
from skabc.methods.adjustment import Trend, adjust, linear_trend
from skabc.methods.scaling import adapt_scales
from skabc.problem.prior import Prior
from skabc.samplers import Particles
from skabc.samplers.base import TIE
from skabc.simulation import Simulation
from skabc.utils.regression import check_regressor, regressor_trend
from skabc.utils.text import first_few
from skabc.utils.validation import check_option

# Beyond this many summaries the draws do not carry them, which would fill the memory.
_MAX_CARRIED = 200
# Effective draws that the adjustment needs for each summary.
_DRAWS_PER_SUMMARY = 10
# An accepted share of the prior that may be all of it, but for its Monte Carlo error.
_NEARLY_ALL = 0.85


@dataclass(repr=False, eq=False, kw_only=True)
class SummaryABC(BaseABC):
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

    summary: Any = SUMMARY_ARGUMENT
    adjust: Any = None

    def _distance(self) -> Summaries:
        return Summaries(vars(self)["summary"])

    def _infer(
        self,
        simulation: Simulation,
        distance: Any,
        target: Target,
        rng: np.random.Generator,
        messages: list[str],
    ) -> tuple[Particles, dict[str, Any]]:
        observed = simulation.problem.compared
        trend = self._trend(rng)
        # Without the scales' simulations, so that mistakes are refused first.
        distance.fit_unscaled(observed, simulation.pilot)
        names = distance.summary_.names
        if trend and self.n_particles < (needed := _DRAWS_PER_SUMMARY * (len(names) + 1)):
            raise ValueError(
                f"To adjust for {len(names)} summaries, n_particles must be at least {needed}; got "
                f"{self.n_particles}. Raise it, or use fewer summaries, such as learned ones."
            )
        distance.rescale(simulation.pilot)
        start = None if target.sampler == "rejection" else adapt_scales(distance, simulation, rng)
        shape: tuple[int, ...]
        statistic, shape = distance.measure_with_gaps, (1 + len(names),)
        if not trend and len(names) > _MAX_CARRIED:
            statistic, shape = distance.measure, ()
        particles = sample(simulation, statistic, target, rng, shape=shape, start=start)
        if particles.tolerance == 0 and particles.log_mass > np.log(_NEARLY_ALL):
            messages.append(
                "Nearly all simulations match the summaries, so the posterior is the prior. "
                "Use summaries that vary with the parameters."
            )
        unmatched = _unmatched(particles.outputs[:, 1:])
        if unmatched.any():
            messages.append(_mismatch(np.compress(unmatched, names).tolist(), trend is not None))
        if trend:
            particles = _adjust(particles, ~unmatched, simulation.prior, trend, messages)
        table = {"observed": distance.summary_.observed, "scale": distance.scales_}
        return particles, {"distance_": distance, "summaries_": pd.DataFrame(table, index=names)}

    def _trend(self, rng: np.random.Generator) -> Trend | None:
        if self.adjust is None or isinstance(self.adjust, str):
            check_option(self.adjust, "adjust, unless it is a regressor,", (None, "linear"))
            return linear_trend if self.adjust else None
        check_regressor(self.adjust, "adjust", "None, 'linear' or ")
        return regressor_trend(self.adjust, rng)


def _unmatched(gaps: np.ndarray) -> np.ndarray:
    """The summaries that all accepted draws miss on one side, by more than their own spread."""
    nearest = np.maximum(gaps.min(axis=0), -gaps.max(axis=0))
    # Gaps are in units of the scale. Rounding alone must not count as a miss.
    return nearest > np.maximum(gaps.std(axis=0), TIE - 1)


def _mismatch(names: list[str], adjusted: bool) -> str:
    return (
        f"No accepted simulation came near the observed {first_few(names)}"
        f"{', which the adjustment left out' * adjusted}. Either the "
        "model cannot match the summaries, and the posterior is only its closest fit, or the "
        "prior is too narrow or n_simulations too small."
    )


def _adjust(
    particles: Particles, usable: np.ndarray, prior: Prior, trend: Trend, messages: list[str]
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
        messages.append(
            f"{share:.0%} of the posterior was not adjusted: its modes have too few draws for "
            f"{usable.sum()} summaries, or the adjusted draws broke the prior's constraint. "
            "Raise n_particles and n_simulations, or use fewer summaries."
        )
    return adjusted
