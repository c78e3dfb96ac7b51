"""A minimum, by parameter: estimates, their status, and what the user must be told."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skabc.problem import Prior

# A parameter with this share of its design variance along flat directions is not identified.
_FLAT_SHARE = 0.1
# Nor is one whose standard error is over this share of the width of its support.
_WIDEST_ERROR = 0.5
# An estimate within this many design sds of the edge of the support lies on it.
EDGE = 1e-3

_REASONS = {
    "on bound": "the estimate lies on a bound of the prior, where it is not normal. Widen the "
    "bound if it is not a real one, or use CalibratedABC for an interval",
    "not identified": "not identified, since the distance hardly changes as it moves, alone "
    "or with others. Fix a parameter, use a distance that can see it, or raise a small "
    "n_simulations",
    "not converged": "the estimate was still moving when the fit ended. Raise n_simulations, "
    "pass start=, or narrow the prior",
}


class Minimum(NamedTuple):
    """The estimate as a point ``(d,)``, and what is known of it."""

    point: np.ndarray
    covariance: np.ndarray  # (d, d), over the identified directions
    fixed: np.ndarray  # (d,): discrete, and taken as known
    on_bound: np.ndarray  # (d,)
    unidentified: np.ndarray  # (d,)
    converged: bool = True
    has_rival: bool = False  # whether a separate region fits about as well
    misfit: bool = False  # whether the fitted model plainly misses the data


def on_bounds(prior: Prior, point: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Which coordinates cannot move. The rows of ``axes`` ``(k, d)`` are those of the design."""
    steps = np.diag(EDGE * np.linalg.norm(axes, axis=0))
    return ~(prior.contains(point + steps) & prior.contains(point - steps))


def unidentified(prior: Prior, axes: np.ndarray, flat: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """Which coordinates move along the ``flat`` directions ``(k, r)``, or have a useless error."""
    along = ((flat.T @ axes) ** 2).sum(axis=0) > _FLAT_SHARE * (axes**2).sum(axis=0)
    return along | (sd > _WIDEST_ERROR * np.ptp(prior.limits, axis=1))


def value_slopes(minimum: Minimum, prior: Prior) -> np.ndarray:
    """The derivatives ``(d, len(names))`` of the parameters' values at the estimate."""
    sd = np.sqrt(np.diag(minimum.covariance).clip(0))
    steps = np.diag(np.where(prior.continuous, 0.01 * np.where(sd > 0, sd, 1), 1.0))
    ahead, behind = minimum.point + steps, minimum.point - steps
    return (prior.values(ahead) - prior.values(behind)) / np.diag(ahead - behind)[:, None]


def by_parameter(minimum: Minimum, prior: Prior, messages: list[str]) -> dict[str, Any]:
    """The fitted attributes, on the parameters' own scale. Warnings join the ``messages``."""
    slopes = value_slopes(minimum, prior)
    flags = {
        "not converged": np.full(prior.dim, not minimum.converged),
        "discrete": minimum.fixed,
        "not identified": minimum.unidentified,
        "on bound": minimum.on_bound,
    }
    affected = np.array([(slopes[flag] != 0).any(axis=0) for flag in flags.values()])
    usual = "misfit" if minimum.misfit else "ok"
    status = pd.Series(np.select(list(affected), list(flags), usual), prior.names)
    covariance = slopes.T @ minimum.covariance @ slopes
    covariance[affected.any(axis=0)] = covariance[:, affected.any(axis=0)] = np.nan
    messages += [
        f"No standard error for {', '.join(status.index[status == name])}: {reason}."
        for name, reason in _REASONS.items()
        if (status == name).any()
    ]
    if minimum.has_rival and not minimum.unidentified.any():
        messages.append(
            "Another, separate region fits about as well, so the estimate is not unique and its "
            "errors are local. Restrict the prior to one region, or use CalibratedABC."
        )
    return {
        "params_": pd.Series(prior.values(minimum.point[None])[0], prior.names),
        "bse_": pd.Series(np.sqrt(np.diag(covariance).clip(0)), prior.names),
        "cov_params_": pd.DataFrame(covariance, prior.names, prior.names),
        "status_": status,
    }
