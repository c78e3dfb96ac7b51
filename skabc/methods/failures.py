"""Whether simulations that fail shape a posterior: each counts against its parameters."""

import numpy as np
from scipy import special, stats

from skabc.simulation import Simulation
from skabc.utils.weights import covariance_root, moments

# Failures shape the posterior if they are this common in it, or move a mean by this many sds.
MOST_FAILING, _SHAPED = 0.5, 0.1
# Standard errors by which that move must stand out.
_MARGIN = 3.5


def failures_warning(share: float, where: str = "") -> str:
    return (
        f"{share:.0%} of the simulations in and beside the posterior fail{where}. Each counts "
        "against its parameters, so failures shape the result; see failed_. If those values are "
        "impossible, rule them out in the prior. If NaN marks a missing value, keep the data's own "
        "missing values, or drop such rows in the simulator too."
    )


def shaped_by_failures(
    simulation: Simulation, draws: np.ndarray, size: int, rng: np.random.Generator
) -> str | None:
    """Test for failures in a normal law about the draws, which reaches past any edge of theirs."""
    centre, covariance = moments(draws, np.full(len(draws), 1 / len(draws)))
    root, prior = covariance_root(covariance) * (np.diag(covariance) > 0)[:, None], simulation.prior
    points = prior.draw_inside(
        size, rng, lambda n, rng: centre + rng.standard_normal((n, len(centre))) @ root.T
    )[0]
    failed = np.isnan(simulation.run(points, _nothing))
    if not failed.any():
        return None
    where = ""
    if failed.mean() <= MOST_FAILING:
        scores = _normal_scores(prior.values(points))
        shifts = np.abs(np.hstack([scores, (scores**2 - 1) / np.sqrt(2)])[~failed].mean(axis=0))
        shifts *= np.tile(scores.any(axis=0), 2)
        if shifts.max() < max(_SHAPED, _MARGIN * np.sqrt(failed.mean() / (~failed).sum())):
            return None
        where = f", for some values of {prior.names[shifts.argmax() % len(prior.names)]} above all"
    return failures_warning(failed.mean(), where)


def _nothing(datasets: np.ndarray) -> np.ndarray:
    return np.zeros(len(datasets))


def _normal_scores(values: np.ndarray) -> np.ndarray:
    """Columns with variance 1 and no heavy tails; 0 for one that is constant."""
    scores = special.ndtri(stats.rankdata(values, axis=0) / (len(values) + 1))
    return (scores - scores.mean(axis=0)) / np.maximum(scores.std(axis=0), 1e-6)
