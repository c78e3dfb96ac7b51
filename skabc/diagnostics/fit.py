"""Whether the model could have produced the data."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from skabc import plot
from skabc.diagnostics.conditional import conditional_test, simulations_needed
from skabc.diagnostics.inputs import check_estimator, problem_of
from skabc.diagnostics.report import Report
from skabc.diagnostics.residuals import DESCRIPTIONS, Statistics, residuals_of
from skabc.methods.final_check import answer_draws
from skabc.problem import Problem
from skabc.simulation import Pilot, Simulation
from skabc.summaries import as_summary
from skabc.utils.samples import is_sorted
from skabc.utils.table import Table
from skabc.utils.validation import check_count, check_rng

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Data sets that set the scores' axis, and give the plot its bands.
_N_PILOT = 300
# Simulations that allow a p-value of 0.005, and the fewest that allow one well under 0.05.
_SIMULATIONS, _MIN_SIMULATIONS = 5000, 1500
# The simulations needed grow with the statistics, and so memory with their square.
_MAX_STATISTICS = 700
# Lags checked by default, and the rows that each needs.
_LAGS, _ROWS_PER_LAG = 10, 5
# The level at which the notes call a misfit.
_LEVEL = 0.05


@dataclass(frozen=True, repr=False, eq=False)
class FitCheck(Report):
    """The result of `check_fit`.

    Attributes
    ----------
    pvalue : float
        For all aspects together. Small means that the model could not have produced the data.
    pvalues : pandas.Series
        For each aspect alone, to show where a misfit lies.
    observed : ndarray
    datasets : list of ndarray
        The data and some predictive data sets; or their residuals, if those were checked.
    """

    pvalue: float
    pvalues: pd.Series
    observed: np.ndarray
    datasets: list[np.ndarray]
    labels: list[str]
    lags: int

    def summary(self) -> Table:
        """The p-value of each aspect, with the verdict as a note."""
        table = Table({"checks": self.pvalues.index.map(DESCRIPTIONS), "pvalue": self.pvalues})
        if self.pvalue > _LEVEL:
            return table.with_notes(f"p = {self.pvalue:.2g}: no sign that the model fails to fit.")
        worst = self.pvalues.index[self.pvalues <= max(self.pvalues.min(), _LEVEL / len(table))]
        table.with_notes(f"p = {self.pvalue:.2g}: the model does not fit. See {', '.join(worst)}.")
        if set(worst) <= {"autocorrelation", "volatility", "innovations", "trend"}:
            table.with_notes("If the order of the rows has no meaning, pass lags=0.")
        return table

    def plot(self, columns: Any = None, *, ax: Any = None) -> "Figure":
        """Draw the data against predictive bands. See `skabc.plot.predictive`."""
        return plot.predictive(
            self.observed, self.datasets, self.labels, lags=self.lags, columns=columns, ax=ax
        )


def check_fit(
    estimator: Any,
    *,
    statistics: Any = None,
    lags: int | None = None,
    n_simulations: int | None = None,
    random_state: Any = None,
) -> FitCheck:
    """Test whether the fitted model could have produced the data.

    Groups of statistics of the data are compared with those of simulations from the fit, given the
    combinations that estimate the parameters. That allows for the fit without repeating it. The
    test is of all the data, before any transformer and with any outliers. For a
    `skabc.NeuralLikelihood` it is of each row's residual given its past, covariates and group.

    Parameters
    ----------
    estimator : fitted estimator, or a pipeline that ends in one
        Its ``n_jobs`` and ``verbose`` apply.
    statistics : callable, Summary, or a list of these, optional
        Further statistics, as for the ``summary`` of `skabc.SummaryABC`. They form one more group.
    lags : int, optional
        Autocorrelations to check; 0 ignores the order of the rows. By default up to 10, or 0 if
        the rows are sorted.
    n_simulations : int, optional
        By default 5,000, or more if there are many columns. The least possible p-value is about 25
        over this.
    random_state : int or numpy.random.Generator, optional

    Returns
    -------
    FitCheck
        With ``pvalue``, ``pvalues`` and ``plot()``.

    Examples
    --------
    >>> from skabc import ExactBayes, models
    >>> skewed = np.random.default_rng(0).exponential(size=100)
    >>> estimator = ExactBayes(models.Normal(), random_state=0).fit(skewed)
    >>> check_fit(estimator, random_state=0).pvalue < 0.05
    True
    """
    fitted, rng = check_estimator(estimator, fitted=True), check_rng(random_state)
    problem = problem_of(fitted)
    budget = _SIMULATIONS
    if n_simulations is not None:
        budget = check_count(n_simulations, "n_simulations", _MIN_SIMULATIONS)
    lags, draw = check_lags(lags, problem), answer_draws(vars(fitted), fitted.prior_)
    with Simulation(problem, rng, budget, fitted.n_jobs, fitted.verbose) as simulation:
        pilot = Pilot(simulation, rng, draw)
        own = None if statistics is None else as_summary(statistics, problem.observed, pilot)
        if len(datasets := pilot(_N_PILOT)) < 2:
            raise ValueError("Nearly all simulations from the fit failed. Raise n_simulations.")
        if len(lengths := set(map(len, datasets))) == 1 and lengths != {len(problem.observed)}:
            raise ValueError(
                f"The simulator returns {lengths.pop()} rows and the data have "
                f"{len(problem.observed)}, so their sampling errors differ. Make it return as many "
                "rows as its size argument asks."
            )
        aspects = Statistics(problem, datasets, residuals_of(fitted), lags, own)
        if len(aspects.groups) > _MAX_STATISTICS:
            raise ValueError(
                f"These data give {len(aspects.groups):,} statistics, and the limit is "
                f"{_MAX_STATISTICS:,}. Use fewer lags or statistics, or model fewer columns."
            )
        needed = simulations_needed(len(aspects.groups), problem.prior.dim)
        if n_simulations is None:
            simulation.budget = budget = max(budget, 2 * needed)
        _check_enough(simulation.remaining, needed, budget)
        points = problem.prior.draw_inside(simulation.remaining, rng, draw)[0]
        simulated = simulation.run(points, aspects, aspects.groups.shape)
        kept = ~np.isnan(simulated[:, 0])
        _check_enough(kept.sum(), needed, budget)
        observed = aspects(problem.observed[None])[0]
        pvalue, pvalues = conditional_test(observed, simulated[kept], points[kept], aspects.groups)
    shown, *datasets = aspects.prepare([problem.observed, *datasets])
    return FitCheck(
        pvalue,
        pd.Series(pvalues, name="pvalue"),
        shown,
        datasets,
        [f"residual of {label}" if aspects.are_residuals else label for label in problem.labels],
        lags,
    )


def check_lags(lags: int | None, problem: Problem) -> int:
    """The lags to look at: none by default if the rows are sorted by a column."""
    n = len(problem.observed)
    if lags is None:
        return 0 if is_sorted(problem.observed) else min(_LAGS, n // _ROWS_PER_LAG)
    if check_count(lags, "lags", 0) >= n:
        raise ValueError(f"lags={lags} needs more than the {n} observations. Use fewer.")
    return int(lags)


def _check_enough(usable: int, needed: int, budget: int) -> None:
    if usable < needed:
        raise ValueError(
            f"The test has {usable:,} usable simulations and needs {needed:,} for so many columns "
            f"and parameters. Raise n_simulations to {2 * budget * needed // max(usable, 1):,}."
        )
