"""Summaries that cannot serve, found before a fit, and those that it could not match."""

import numpy as np
import pandas as pd
from scipy import stats

from skabc.methods.synthetic.robust import LARGE
from skabc.summaries import JointSummary
from skabc.utils.text import first_few

# A summary with less than this share of its variation to itself repeats the others.
_DEPENDENT = 1e-10
# The chance that a right model with normal summaries is called a misfit.
_FALSE_ALARM = 0.001


def check_summaries(statistics: np.ndarray, names: list[str], shrunk: bool) -> None:
    """Raise if a summary is constant, or is linear in the others, in simulations ``(n, f)``."""
    if len(statistics) < 20:
        return
    if constant := [n for n, column in zip(names, statistics.T, strict=True) if not np.ptp(column)]:
        raise ValueError(
            f"Some summaries have one value in all of {len(statistics)} simulations from the "
            f"prior, so they have no density: {first_few(constant)}. Drop them."
        )
    if shrunk or len(statistics) < len(names) + 10:
        return
    # Differences of neighbouring rows, each scaled to length one: a vast simulation would
    # otherwise make all summaries look proportional.
    steps = np.diff(statistics, axis=0)
    steps /= [np.median(np.abs(column[column != 0])) for column in steps.T]
    steps /= np.maximum(np.abs(steps).max(axis=1, keepdims=True), 1e-300)
    own = np.abs(np.diag(np.linalg.qr(steps, mode="r"))) / np.linalg.norm(steps, axis=0)
    if dependent := [name for name, share in zip(names, own, strict=True) if share < _DEPENDENT]:
        raise ValueError(
            "Some summaries are linear in those before them, so their covariance is singular: "
            f"{first_few(dependent)}. Drop them, or set shrinkage."
        )


def mismatch_table(outputs: np.ndarray, summary: JointSummary, n_replicates: int) -> pd.DataFrame:
    """A row for each summary, from the draws' outputs of `SimulatedLikelihood`."""
    f = len(summary.names)
    residuals, gammas = np.median(outputs[:, 2 : 2 + f], axis=0), outputs[:, 2 + f :]
    table = pd.DataFrame({"observed": summary.observed, "residual": residuals}, summary.names)
    if not gammas.size:
        limit = stats.t.isf(_FALSE_ALARM / (4 * f), n_replicates - 1)
        return table.assign(unmatched=np.abs(residuals) > limit)
    large = (np.abs(gammas) > LARGE).mean(axis=0)
    return table.assign(gamma=gammas.mean(axis=0), p_large=large, unmatched=large > 0.5)


def misfit(outputs: np.ndarray, table: pd.DataFrame, n_replicates: int, shrunk: bool) -> str | None:
    """A warning if the data are far from the fitted model, in one summary or in all together."""
    f, m = len(table), n_replicates
    if table["unmatched"].any():
        worst = table.loc[table["unmatched"], "residual"].sort_values(key=abs, ascending=False)
        detail = first_few([f"{name} is {value:+.1f} sd off" for name, value in worst.items()])
    elif shrunk:  # The distance then has no known law.
        return None
    else:
        # Hotelling's law, for a new observation.
        limit = stats.f.isf(_FALSE_ALARM / 2, f, m - f) * f * (m * m - 1) / (m * (m - f))
        if (distance := np.median(outputs[:, 1])) <= limit:
            return None
        detail = f"their squared Mahalanobis distance is {distance:.0f}, where {f} is usual"
    return (
        f"The model cannot match the summaries: {detail}. The posterior may be far from any "
        "sensible value. Change the model or the prior, or use robust='variance' or 'mean' with "
        "the Gaussian likelihood."
    )
