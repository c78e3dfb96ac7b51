"""How a fit got where it is, and whether the data moved each parameter from its prior."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from skabc import plot
from skabc.diagnostics.inputs import check_estimator
from skabc.diagnostics.report import Report
from skabc.posterior import Posterior
from skabc.utils.table import Table
from skabc.utils.weights import kolmogorov_distance

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Prior draws, which give its distribution function to 0.01.
_N_PRIOR = 10_000
# The least gap between distribution functions that counts: that of a shift by a quarter of an sd.
_MOVED = 0.1
# Over the root of the ESS, the gap that Monte Carlo error exceeds 1% of the time (Kolmogorov).
_NOISE = 1.63


@dataclass(frozen=True, repr=False, eq=False)
class Convergence(Report):
    """The result of `check_convergence`.

    Attributes
    ----------
    moved : pandas.Series of bool
        Whether the data told anything about each parameter.
    history : pandas.DataFrame
        The estimator's ``history_``.
    prior, posterior : Posterior
        Draws from each. A point estimate has no posterior.
    """

    moved: pd.Series
    history: pd.DataFrame
    prior: Posterior
    posterior: Posterior | None
    table: Table

    def summary(self) -> Table:
        """For each parameter, how far the posterior is from the prior."""
        return self.table

    def plot(self, names: Sequence[str] | None = None, *, ax: Any = None) -> "Figure":
        """Draw tolerance, ESS and estimates against the work done. See `skabc.plot.history`."""
        final = self.table if self.posterior is None else self.posterior.summary()
        return plot.history(self.history, names, final=final, ax=ax)

    def plot_prior(self, names: Sequence[str] | None = None, *, ax: Any = None) -> "Figure":
        """Draw each parameter's posterior over its prior."""
        if self.posterior is None:
            raise ValueError("A point estimate has no posterior to draw. See its status_.")
        return plot.overlay({"posterior": self.posterior, "prior": self.prior}, names, ax=ax)


def check_convergence(estimator: Any) -> Convergence:
    """Show a fit's progress, and whether the data moved each parameter. Nothing is simulated.

    A parameter has moved if the greatest gap between the distribution functions of its prior and
    its posterior exceeds both 0.1 and Monte Carlo error. For `skabc.MDEstimator`, it has moved if
    it is identified.

    Returns
    -------
    Convergence
        With ``moved``, ``plot()`` and ``plot_prior()``.
    """
    fitted = check_estimator(estimator, fitted=True)
    law, posterior = fitted.prior_, getattr(fitted, "posterior_", None)
    draws = law.sample(_N_PRIOR, random_state=0)
    prior = Posterior(draws, names=law.names, bounds=law.bounds, discrete=law.discrete)
    if posterior is None:
        moved = fitted.status_ != "not identified"
        table = Table({"coef": fitted.params_, "std err": fitted.bse_, "moved": moved})
    else:
        pairs = zip(posterior.particles.T, prior.particles.T, strict=True)
        gaps = pd.Series(
            [kolmogorov_distance(a, posterior.weights, b) for a, b in pairs], law.names
        )
        moved = gaps > max(_MOVED, _NOISE * np.sqrt(1 / posterior.ess + 1 / _N_PRIOR))
        widths = [p.interval(0.9).diff(axis=1)["upper"] for p in (posterior, prior)]
        table = Table({"width": widths[0] / widths[1], "gap": gaps, "moved": moved}).with_notes(
            "width: the 90% interval over the prior's. gap: between their distribution functions."
        )
    if not moved.all():
        table.with_notes(f"The data say little about {', '.join(moved.index[~moved])}.")
    table.with_notes(*fitted.notes())
    return Convergence(moved.rename("moved"), fitted.history_, prior, posterior, table)
