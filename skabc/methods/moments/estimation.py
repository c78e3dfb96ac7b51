"""The whole fit, and its sharing of the budget: search, compare, polish, and check."""

import math
from dataclasses import replace

import numpy as np
from scipy import stats

from skabc.methods.moments.covariance import DataCovariance
from skabc.methods.moments.inference import MomentFit, infer
from skabc.methods.moments.linearisation import Moments
from skabc.methods.moments.multistart import closest_first, is_same, minima
from skabc.methods.moments.polish import polish
from skabc.methods.moments.steps import Solution, cost
from skabc.methods.moments.weighting import Weighting, can_invert, inverse_root

# The least budget, for each parameter plus one and for each moment.
_LEAST = (60, 6)
# Simulations at the point in a comparison of minima, and for each moment; and their budget's share.
_COMPARED, _COMPARED_SHARE = (32, 4), 0.3
# The minima that are compared.
_MAX_COMPARED = 3
# Simulations at the point in the last polish, for each replicate and for each moment.
_FINAL = (64, 16)
# A misfit J adds about J/S to the variance, so S rises to keep that this small, up to this factor.
_MISFIT_NOISE, _GROWTH = 0.01, 16
# Another minimum is a rival if its J is within this much of the best one's.
_RIVAL = stats.chi2.isf(0.01, 1)
# Data sets that show what the covariates explain of each row's moments.
_N_FITTED = 200
# The fewest simulations that check an estimate, and those beyond one for each moment.
_SPARE = 10
# Simulations times moments at a point, beyond which only a covariance's needs are met.
_MAX_NUMBERS = 2_000_000
# Polishes, each followed by a check.
_MAX_ATTEMPTS = 4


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
    weighting = Weighting(weights)
    if covariance is not None and not covariance.about:
        weighting = Weighting(weights, covariance.matrix)
        moments = replace(moments, covariance=covariance.matrix)
    search_rng, inference_rng = map(np.random.default_rng, rng.integers(2**63, size=2))
    found = minima(moments, start, search_rng)
    need = _relative_noise(found[0], covariance)
    best, *others = _compare(moments, found, weighting, need)
    if covariance is not None and covariance.about:
        points = np.tile(best.point, (min(_N_FITTED, simulation.remaining // 8), 1))
        covariance = covariance.about(simulation.datasets(points))
        weighting = Weighting(weights, covariance.matrix)
    size = usual = max(int(need * max(_FINAL[0] * n_replicates, _FINAL[1] * n_moments)), _SPARE)
    for _ in range(_MAX_ATTEMPTS):
        reserve = min(max(simulation.remaining // 4, n_moments + _SPARE), 2 * size)
        n_each = _n_each(moments, size, (simulation.remaining - reserve) // (3 - best.converged))
        best = polish(moments, best, weighting, n_each, simulation.budget - reserve)
        fit = infer(best, weighting, covariance, min(2 * size, simulation.remaining), inference_rng)
        misfit = fit.j_test.statistic - n_moments
        wanted = int(min(need * misfit / _MISFIT_NOISE, _GROWTH * usual))
        if wanted > 2 * size and simulation.remaining > _GROWTH * size:
            size = wanted
        elif fit.minimum.converged or simulation.remaining < 2 * size:
            break
    if covariance is None and weighting.is_optimal and not can_invert(*best.local.deviations.shape):
        messages.append(
            f"{len(best.local.deviations)} simulations at the estimate are too few to weigh "
            f"{n_moments} moments optimally, so the weights are diagonal, and the errors allow for "
            "that. Raise n_simulations, or pass weights='diagonal'."
        )
    rival = not fit.minimum.misfit and any(_is_rival(best, other) for other in others)
    return fit._replace(minimum=fit.minimum._replace(has_rival=rival))


def _relative_noise(solution: Solution, covariance: DataCovariance | None) -> float:
    """A simulation's variance over a given one, up to 1: a large population needs few repeats."""
    if covariance is None or covariance.dof < np.inf:
        return 1.0
    unit = inverse_root(covariance.matrix)
    return min(float(np.linalg.eigvalsh(unit.T @ solution.local.noise @ unit)[-1]), 1.0)


def _n_each(moments: Moments, size: int, allowed: int) -> int:
    """Simulations for each difference: about ``size`` at the point, if an iteration can have it."""
    n_moments = len(moments.observed)
    size = min(size, max(3 * n_moments, _MAX_NUMBERS // n_moments))
    wanted = math.ceil(size / moments.prior.dim)
    n_each = min(wanted, allowed * wanted // cost(moments, wanted))
    return max(n_each - n_each % 8 if n_each > 32 else n_each, 2)  # Batches then divide it.


def _compare(
    moments: Moments, found: list[Solution], weighting: Weighting, need: float
) -> list[Solution]:
    """The closest minima, polished a little for the user's weights as far as the budget goes."""
    simulation, polished = moments.simulation, []
    size = math.ceil(need * max(_COMPARED[0], _COMPARED[1] * len(moments.observed))) or 1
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
    apart = not (is_same(best, other) or is_same(other, best))
    return bool(other.converged and apart and others < own + _RIVAL)
