"""ABC-MCMC."""

import numpy as np

from skabc.problem.prior import Prior
from skabc.samplers.base import Budget, Measure, Particles, Worth, current
from skabc.samplers.levels import TIE
from skabc.samplers.metropolis import States, run_chains
from skabc.samplers.mixture import Mixture, fit_mixture
from skabc.samplers.smc import smc
from skabc.utils.weights import resample

# Share of the budget that chooses the tolerance, the proposal and the starting points.
_WARM_UP = 0.125
_N_CHAINS = 32
# Simulations that give every chain enough steps for its diagnostics.
_MIN_SIMULATIONS = 500


def mcmc(
    prior: Prior,
    measure: Measure,
    *,
    n_simulations: Budget,
    n_particles: int,
    tolerance: float | None,
    rng: np.random.Generator,
    start: Mixture | None = None,
    lean: bool = False,
    final_ess: Worth | None = None,
) -> Particles:
    """Metropolis-Hastings that moves only if its simulation is within tolerance. See `Sampler`.

    The chains start from a short SMC run, so they need no burn-in.

    References
    ----------
    Marjoram, Molitor, Plagnol and Tavaré (2003), PNAS 100, 15324-15328.
    """
    if (budget := current(n_simulations)) < _MIN_SIMULATIONS:
        raise ValueError(
            f"sampler='mcmc' needs n_simulations of at least {_MIN_SIMULATIONS}; "
            f"got {budget}. Raise it, or use sampler='smc'."
        )
    warm = smc(
        prior,
        measure,
        n_simulations=int(_WARM_UP * budget),
        n_particles=n_particles,
        tolerance=tolerance,
        rng=rng,
        start=start,
        lean=lean,
    )
    if len(warm.points) <= prior.dim + 1:
        return warm
    reached = tolerance is not None and (warm.outputs[:, 0] <= tolerance * TIE).sum() >= _N_CHAINS
    threshold = tolerance if tolerance is not None and reached else warm.tolerance
    n_spent = n_warm = int(warm.history[-1]["n_simulations"])
    # A warm-up that stopped early shows how few simulations the chains need.
    early = n_warm < int(_WARM_UP * budget)
    needed = max(round(n_warm / _WARM_UP), _MIN_SIMULATIONS) if early else np.inf

    def with_log_indicator(outputs: np.ndarray) -> np.ndarray:
        return np.column_stack([np.where(outputs[:, 0] <= threshold * TIE, 0, -np.inf), outputs])

    def likelihood(points: np.ndarray) -> np.ndarray:
        nonlocal n_spent
        n_spent += len(points)
        return with_log_indicator(measure(points).reshape(len(points), -1))

    starts = resample(warm.weights * (warm.outputs[:, 0] <= threshold * TIE), _N_CHAINS, rng)
    chains = run_chains(
        prior,
        likelihood,
        States(warm.points[starts], with_log_indicator(warm.outputs[starts])),
        fit_mixture(warm.points, warm.weights, rng).widened(2).defensive(),
        lambda: int(min(current(n_simulations) - n_warm, needed)),
        rng,
    )
    return Particles.from_chains(
        chains.points, chains.outputs[:, :, 1:], tolerance=threshold, history=warm.history
    ).record(prior, n_simulations=n_spent)
