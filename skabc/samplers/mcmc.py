"""ABC-MCMC."""

import numpy as np

from skabc.problem.prior import Prior
from skabc.samplers.base import TIE, Measure, Particles
from skabc.samplers.metropolis import States, run_chains
from skabc.samplers.mixture import fit_mixture
from skabc.utils.weights import resample

_N_CHAINS = 32


def mcmc(
    prior: Prior,
    measure: Measure,
    warm: Particles,
    n_simulations: int,
    tolerance: float | None,
    rng: np.random.Generator,
) -> Particles:
    """Metropolis-Hastings that moves only if its simulation is within the tolerance.

    The chains start from the draws ``warm`` of an importance sampler, so they need no burn-in.
    They keep its tolerance, unless enough of its draws lie within the one given.

    References
    ----------
    Marjoram, Molitor, Plagnol and Tavaré (2003), PNAS 100, 15324-15328.
    """
    if len(warm.points) <= prior.dim + 1:
        return warm
    reached = tolerance is not None and (warm.outputs[:, 0] <= tolerance * TIE).sum() >= _N_CHAINS
    threshold = tolerance if tolerance is not None and reached else warm.tolerance
    n_spent = int(warm.history[-1]["n_simulations"])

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
        n_simulations,
        rng,
    )
    log_mass = warm.log_mass + np.log(warm.weights @ (warm.outputs[:, 0] <= threshold * TIE))
    return Particles.from_chains(
        chains.points,
        chains.outputs[:, :, 1:],
        tolerance=threshold,
        history=warm.history,
        log_mass=log_mass,
    ).record(prior, n_simulations=n_spent)
