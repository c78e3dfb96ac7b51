"""Standard errors and the J test, from fresh simulations at the estimate.

With Jacobian G, weights W and Λ = (GᵀWG)⁻¹GᵀW, the estimate has the covariance ΛΣΛᵀ, plus what
the simulations add. The part of the gap g that no change of θ can remove is Qᵀg, where QᵀG = 0,
so for any weights J = gᵀQ(QᵀΣQ)⁻¹Qᵀg. For optimal ones that is Hansen's gᵀΣ⁻¹g.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg, stats

from skabc.methods.minimum_distance.results import Minimum, on_bounds, unidentified
from skabc.methods.moments import calibration
from skabc.methods.moments.covariance import DataCovariance
from skabc.methods.moments.linearisation import check_successes, covariance
from skabc.methods.moments.steps import LAST_REACH, Solution, influence, step
from skabc.methods.moments.support import Support
from skabc.methods.moments.weighting import Weighting, completed, inverse_root
from skabc.simulation import Statistic

# A fit has converged unless fresh simulations move it further than chance does this often,
# allowing for this share of a standard error besides.
_CHANCE, _SLACK = 1e-4, 0.1
# A whole number with a smaller standard error is taken as known.
_KNOWN = 0.3
# Within this many standard errors of a bound, simulations cannot tell an estimate from it.
_ON_BOUND = 0.15
# The level of the J test at which a fit is no longer "ok".
_MISFIT = 1e-3


class JTest(NamedTuple):
    """Hansen's test that the model can match all the moments at once."""

    statistic: float
    df: int
    pvalue: float


class MomentFit(NamedTuple):
    """An estimate by the method of moments, in the coordinates of a point."""

    minimum: Minimum
    fitted: np.ndarray  # (f,)
    covariance: np.ndarray  # (f, f): of the observed moments
    errors: np.ndarray  # (f,): the standard errors of observed minus fitted
    weights: np.ndarray  # (f, f)
    jacobian: np.ndarray  # (f, d)
    sensitivity: np.ndarray  # (d, f)
    j_test: JTest


@dataclass(frozen=True)
class _Joined:
    first: Statistic
    second: Statistic

    def __call__(self, datasets: np.ndarray) -> np.ndarray:
        return np.hstack([self.first(datasets), self.second(datasets)])


def infer(
    solution: Solution,
    weighting: Weighting,
    estimate: DataCovariance | None,
    size: int,
    rng: np.random.Generator,
) -> MomentFit:
    """Simulate ``size`` data sets at the solution, and judge it by them."""
    local, point, metric = solution.local, solution.point, solution.metric
    prior, axes = local.moments.prior, local.axes
    gaps, covariances = _simulate(solution, estimate, size)
    gap, simulated = gaps.mean(axis=0), covariance(gaps)
    sigma = completed(simulated, gap, len(gaps)) if estimate is None else estimate.matrix
    # Moments that never varied have no weight, but if they now miss, the test must see them.
    span = metric if isinstance(weighting.weights, np.ndarray) else np.eye(len(gap))
    unit = span @ inverse_root(span.T @ sigma @ span)

    firm, flat = local.directions(solution.unit)
    lam = influence(local, metric, firm)
    sd = np.sqrt(np.diag(axes.T @ lam @ sigma @ lam.T @ axes).clip(0))
    known = ~prior.continuous & (sd < _KNOWN) & ~unidentified(prior, axes, flat, 0 * sd)
    free = firm @ linalg.null_space(axes.T[known] @ firm) if known.any() else firm
    lam = influence(local, metric, free)

    draws = None
    if covariances is not None:
        draws = calibration.Draws((gaps - gap) @ unit, unit.T @ covariances @ unit)
    elif estimate is not None and estimate.dof < np.inf:
        draws = calibration.wishart_draws(unit.shape[1], estimate, rng)
    sampling = free.T @ lam @ sigma @ lam.T @ free
    if draws is not None and free.size:
        whitened = free.T @ local.slopes @ unit, unit.T @ sigma @ metric
        sampling = calibration.calibrated(sampling, draws, *whitened, weighting)
    sampling = free @ sampling @ free.T
    noise = _simulation_noise(solution, weighting, free, simulated)

    support = Support(prior, point, axes, local.anchor, LAST_REACH)
    move, edges = step(support, local, metric, free, gap)
    allowed = noise + lam @ simulated @ lam.T / len(gaps) + _SLACK**2 * sampling
    limit = stats.chi2.isf(_CHANCE, len(point))
    converged = calibration.quadratic_forms(move, allowed) < limit

    movable = free @ linalg.null_space(edges @ free) if edges.size else free
    residual = linalg.null_space(movable.T @ local.slopes @ unit)
    total = unit.T @ (sigma + simulated / len(gaps)) @ unit
    statistic = calibration.quadratic_forms(gap @ unit @ residual, residual.T @ total @ residual)
    statistic += calibration.quadratic_forms(move, lam @ sigma @ lam.T)
    null = None
    if draws is not None:
        projected = draws.gaps @ residual, residual.T @ draws.covariances @ residual
        null = calibration.quadratic_forms(*projected)
    elif estimate is None:
        null = calibration.left_out_forms(gaps @ unit @ residual)
    df = residual.shape[1]
    pvalue = calibration.tail_probability(float(statistic), df, null) if df else np.nan

    result = axes.T @ (sampling + noise) @ axes
    bounded = on_bounds(prior, point, axes) | on_bounds(prior, support.moved(move), axes)
    sd = np.sqrt(np.diag(result).clip(0))
    room = np.abs(prior.limits.T - point).min(axis=0)
    bounded |= room < _ON_BOUND * np.minimum(sd, local.moments.spans(point)) * prior.continuous
    lost = unidentified(prior, axes, flat, sd) & ~bounded
    if estimate is None and free.size and not (simulated.any() or bounded.any()):
        raise ValueError(
            "The moments are the same in every simulation at the best fit, so the model gives them "
            "no covariance. If it has no noise, pass moments_cov; if it is saturated there, narrow "
            "the prior or pass start=."
        )
    return MomentFit(
        Minimum(point, result, known, bounded, lost, bool(converged), False, pvalue < _MISFIT),
        local.moments.observed + gap,
        sigma,
        np.sqrt(np.diag(sigma + simulated / len(gaps))),
        metric @ metric.T,
        np.linalg.solve(axes, local.slopes).T,
        axes.T @ lam,
        JTest(float(statistic), df, pvalue),
    )


def _simulate(
    solution: Solution, estimate: DataCovariance | None, size: int
) -> tuple[np.ndarray, np.ndarray | None]:
    """Gaps ``(n, f)`` at the estimate and, if it has a formula, each one's own covariance."""
    moments = solution.local.moments
    statistic, f = moments.statistic, len(moments.observed)
    formula = estimate.of_datasets if estimate and size * f**2 < calibration.MAX_NUMBERS else None
    if formula:
        statistic = _Joined(statistic, formula)
    points = np.tile(solution.point, (size, 1))
    values = check_successes(
        moments.simulation.run(points, statistic, (f + f**2 if formula else f,))
    )
    return values[:, :f] - moments.observed, values[:, f:].reshape(-1, f, f) if formula else None


def _simulation_noise(
    solution: Solution, weighting: Weighting, free: np.ndarray, simulated: np.ndarray
) -> np.ndarray:
    """The covariance that simulations add to the root of GᵀWg, through g, G and W in turn."""
    local, metric, gap = solution.local, solution.metric, solution.gap
    lam = influence(local, metric, free)
    root = free @ np.linalg.pinv(metric.T @ local.slopes.T @ free)
    bread, pull = root @ root.T, metric @ (gap @ metric)
    noise = lam @ simulated @ lam.T / len(local.gaps)
    noise += bread @ local.slope_noise(pull[:, None]) @ bread
    if weighting.covariance is None and isinstance(weighting.weights, str):
        centred = local.gaps - local.gap
        pulls = (centred @ pull)[:, None] if weighting.is_optimal else centred * pull
        scores = (centred * pulls) @ lam.T
        noise += covariance(scores) / len(scores)
    return noise
