"""The whole fit, and its sharing of the budget: search, compare, polish, and check."""

import math

import numpy as np
from scipy import stats

from skabc.methods.moments.covariance import DataCovariance
from skabc.methods.moments.descent import Solution, can_invert, cost, polish
from skabc.methods.moments.inference import MomentFit, infer
from skabc.methods.moments.linearisation import Moments
from skabc.methods.moments.multistart import closest_first, is_same, minima
from skabc.methods.moments.weighting import Weighting

# The least budget, for each parameter plus one and for each moment.
_LEAST = (60, 6)
# Simulations at the point in a comparison of minima, and for each moment; and their budget's share.
_COMPARED, _COMPARED_SHARE = (32, 4), 0.3
# The minima that are compared.
_MAX_COMPARED = 3
# Simulations at the point in the last polish, for each replicate and for each moment.
_FINAL = (64, 16)
# A misfit J adds about J/S to the variance, so S rises to keep that this small, up to this factor.
_MISFIT_NOISE, _MAX_GROWTH = 0.05, 8
# Another minimum is a rival if its J is within this much of the best one's.
_RIVAL = stats.chi2.isf(0.01, 1)
# Polishes, each followed by a check.
_MAX_ATTEMPTS = 3


def estimate_by_moments(
    moments: Moments,
    weights: str | np.ndarray,
    covariance: DataCovariance | None,
    start: np.ndarray,
    n_replicates: int,
    rng: np.random.Generator,
    messages: list[str],
) -> MomentFit:
    """Minimise gᵀWg, where g is the mean of simulated moments less the observed ones.

    ``weights`` is "optimal", "diagonal" or a matrix. Without the data's ``covariance``, that of
    the fitted model is used. ``start`` is a point, with NaN wherever the search must find it.
    """
    simulation, dim, n_moments = moments.simulation, moments.prior.dim, len(moments.observed)
    if simulation.remaining < (least := _LEAST[0] * (dim + 1) + _LEAST[1] * n_moments):
        raise ValueError(
            f"With {dim} parameter(s) and {n_moments} moment(s), n_simulations must be at least "
            f"{least + simulation.n_spent:,}; got {simulation.budget:,}."
        )
    weighting = Weighting(weights, None if covariance is None else covariance.matrix)
    search_rng, inference_rng = map(np.random.default_rng, rng.integers(2**63, size=2))
    best, *others = _compare(moments, minima(moments, start, search_rng), weighting)
    wanted = max(_FINAL[0] * n_replicates, _FINAL[1] * n_moments)
    misfit = np.sum((best.gap @ best.unit) ** 2) - 2 * n_moments
    size = int(np.clip(misfit / _MISFIT_NOISE, wanted, _MAX_GROWTH * wanted))
    for _ in range(_MAX_ATTEMPTS):
        reserve = min(max(simulation.remaining // 4, n_moments + 10), 2 * size)
        n_each = _n_each(moments, size, (simulation.remaining - reserve) // (3 - best.converged))
        best = polish(moments, best, weighting, n_each, simulation.budget - reserve)
        fit = infer(best, weighting, covariance, min(2 * size, simulation.remaining), inference_rng)
        if fit.minimum.converged or simulation.remaining < 2 * size:
            break
    if covariance is None and weighting.is_optimal and not can_invert(*best.local.gaps.shape):
        messages.append(
            f"{len(best.local.gaps)} simulations at the estimate are too few to weigh {n_moments} "
            "moments optimally, so the weights are diagonal, and the errors allow for that. Raise "
            "n_simulations, or pass weights='diagonal'."
        )
    rival = any(_is_rival(best, other) for other in others) and not fit.minimum.unidentified.any()
    return fit._replace(minimum=fit.minimum._replace(has_rival=rival))


def _n_each(moments: Moments, size: int, allowed: int) -> int:
    """Simulations for each difference: about ``size`` at the point, if an iteration can have it."""
    wanted = math.ceil(size / moments.prior.dim)
    n_each = min(wanted, allowed * wanted // cost(moments, wanted))
    return max(n_each - n_each % 8 if n_each > 32 else n_each, 2)  # Batches then divide it.


def _compare(moments: Moments, found: list[Solution], weighting: Weighting) -> list[Solution]:
    """The closest minima, polished a little for the user's weights as far as the budget goes."""
    simulation, polished = moments.simulation, []
    size = max(_COMPARED[0], _COMPARED[1] * len(moments.observed))
    n_each = _n_each(moments, size, simulation.planned)
    allowed = int(_COMPARED_SHARE * simulation.planned)
    end = simulation.n_spent + allowed
    for solution in found[:_MAX_COMPARED]:
        if simulation.n_spent + cost(moments, n_each) > end:
            break
        limit = min(end, simulation.n_spent + max(allowed // 2, 4 * cost(moments, n_each)))
        polished.append(polish(moments, solution, weighting, n_each, limit))
    return closest_first(polished) if polished else found


def _is_rival(best: Solution, other: Solution) -> bool:
    own, others = (np.sum((solution.gap @ best.unit) ** 2) for solution in (best, other))
    return bool(other.converged and not is_same(best, other) and others < own + _RIVAL)
