"""From the models' evidence to their probabilities at each tolerance, and how far to trust them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from skabc.diagnostics.evidence import Evidence
from skabc.samplers.base import TIE

# The path of the probabilities: its points, and the effective size at its lowest tolerance.
_N_PATH, _PATH_ESS = 25, 20
# Probabilities have settled if the closest quarter of the mass moves none by more than this, beyond
# two Monte Carlo errors.
_CLOSEST, _MAX_MOVE = 0.25, 0.02
# A model missed narrowly if it fell short by less than the range of this many closest draws.
_N_NEAREST = 20
# The probability that one draw of it must be worth, for that to matter.
_MATTERS = 0.05


class ModelDraws:
    """The models' draws as one importance sample over models and parameters.

    Attributes
    ----------
    tolerances, sizes, masses : ndarray
        Each tolerance that splits no tie, with the effective size and the mass that it accepts.
    """

    def __init__(self, models: Sequence[Evidence], odds: np.ndarray, floor: float) -> None:
        self.models, self.log_odds = models, np.log(odds)
        distances = np.maximum(np.concatenate([m.distances for m in models]), floor)
        order = np.argsort(distances, kind="stable")
        log_weights = np.concatenate(
            [m.log_weights + log for m, log in zip(models, self.log_odds, strict=True)]
        )[order]
        distances = distances[order]
        # A bounded distance gives all hopeless draws its maximum, so the last tie is no level.
        ends = np.flatnonzero(distances[1:] > distances[:-1] * TIE)
        if not len(ends):
            raise ValueError(
                f"All distances tie at {max(distances[0], floor):.4g}, so the probabilities would "
                "be the prior's. Check that some model's prior covers the data, lower any "
                "tolerance, or use the Wasserstein distance, which has no maximum."
            )
        # In logarithms, since the closest draws may be lighter than the rest by any factor.
        log_masses = np.logaddexp.accumulate(log_weights)[ends]
        self.tolerances, self.masses = distances[ends], np.exp(log_masses - log_masses[-1])
        self.sizes = TIE * np.exp(2 * log_masses - np.logaddexp.accumulate(2 * log_weights)[ends])

    def at(self, tolerance: float) -> dict[str, np.ndarray]:
        """Each model's probability, its Monte Carlo error, log evidence and effective size."""
        log_evidence, variances, sizes = np.transpose([_sums(m, tolerance) for m in self.models])
        p, errors = from_evidence(log_evidence + self.log_odds, variances)
        return {"probability": p, "mcse": errors, "log evidence": log_evidence, "ess": sizes}


def from_evidence(log_masses: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Probabilities and their errors, from log evidence plus log odds, and its variances."""
    p = np.exp(log_masses - np.logaddexp.reduce(log_masses))
    # The delta method: ∂p[i] / ∂ log evidence[j] = p[i] (δ[i, j] - p[j]).
    return p, np.sqrt((np.diag(p) - np.outer(p, p)) ** 2 @ variances)


def _sums(model: Evidence, tolerance: float) -> tuple[float, float, float]:
    """The log evidence, its variance, and the effective size."""
    log_weights = model.log_weights[model.distances <= tolerance * TIE]
    if not len(log_weights):
        return -np.inf, 0.0, 0.0
    total = np.logaddexp.reduce(log_weights)
    squares = np.exp(2 * (log_weights - total)).sum()
    return total, max(squares - 1 / model.n_drawn, 0) + model.share_variance, 1 / squares


def probability_path(draws: ModelDraws, level: int, names: pd.Index) -> pd.DataFrame:
    """The probabilities and their errors, at tolerances up to ``draws.tolerances[level]``."""
    lowest = min(int(np.argmax(draws.sizes >= _PATH_ESS)), level)
    levels = np.unique(np.geomspace(lowest + 1, level + 1, _N_PATH).round().astype(int) - 1)
    tolerances = pd.Index(draws.tolerances[levels], name="tolerance")
    rows = [draws.at(tolerance) for tolerance in tolerances]
    keys = "probability", "mcse"
    parts = {key: pd.DataFrame([row[key] for row in rows], tolerances, names) for key in keys}
    return pd.concat(parts, axis=1)


def shortfalls(
    draws: ModelDraws, level: int, table: pd.DataFrame, n_particles: int, tolerance: float | None
) -> list[str]:
    """Why the probabilities at ``draws.tolerances[level]``, in ``table``, may mislead."""
    reached, remedy = draws.tolerances[level], "Raise n_simulations, or narrow the priors."
    messages = []
    if tolerance is not None and reached > tolerance * TIE:
        messages.append(f"tolerance={tolerance:g} was not reached, only {reached:.4g}. {remedy}")
    if draws.sizes[level] < n_particles / 2:
        messages.append(
            f"The effective sample size reached only {draws.sizes[level]:,.0f} of n_particles="
            f"{n_particles}, so the probabilities and their errors are imprecise. {remedy}"
        )
    lower = int(np.searchsorted(draws.masses, _CLOSEST * draws.masses[level]))
    closer = draws.at(draws.tolerances[lower])
    errors = np.maximum(closer["mcse"], table["mcse"] * np.sqrt(1 / _CLOSEST - 1))
    moves = np.abs(closer["probability"] - table["probability"]) - 2 * errors
    if tolerance is None and moves.max() > _MAX_MOVE:
        messages.append(f"The probabilities still change as the tolerance falls. {remedy}")
    log_total = np.logaddexp.reduce(table["log evidence"].to_numpy() + draws.log_odds)
    for name, model, log_odds in zip(table.index, draws.models, draws.log_odds, strict=True):
        nearest = model.distances[:_N_NEAREST]
        one_draw = np.median(model.log_weights[:_N_NEAREST]) + log_odds - log_total
        if 0 < nearest[0] - reached * TIE < np.ptp(nearest) and one_draw > np.log(_MATTERS):
            messages.append(
                f"{name} just missed the tolerance, and one draw within it would have changed the "
                f"probabilities, so its 0 is not certain. {remedy}"
            )
    return messages
