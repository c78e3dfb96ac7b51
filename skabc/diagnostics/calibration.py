"""Simulation-based calibration: whether an estimator's intervals hold the truth as they claim."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from skabc import plot
from skabc.diagnostics.bands import LEVELS, simultaneous_band
from skabc.diagnostics.inputs import check_estimator, problem_of
from skabc.diagnostics.report import Report
from skabc.estimators.neural import NeuralLikelihood
from skabc.model_selection.fits import quiet_copy
from skabc.model_selection.repeats import repeat
from skabc.simulation import successes
from skabc.utils.table import Table
from skabc.utils.validation import check_count, check_level, check_rng

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# With fewer ranks the bands leave out next to nothing.
_MIN_REPLICATIONS = 20
# A thousand draws cannot place the truth beyond this many standard deviations.
_LARGEST_SCORE = 3.3
# Standard errors at which a shift or a spread is named as the cause of a failure.
_CLEAR = 2.5


@dataclass(frozen=True, repr=False, eq=False)
class Calibration(Report):
    """The result of `check_calibration`.

    Attributes
    ----------
    ranks : pandas.DataFrame
        The posterior probability below the truth: a row a data set, a column a parameter. They are
        uniform if the estimator is calibrated, and NaN where it gave no standard error.
    alpha : float
        At most this is the chance that a calibrated estimator fails for any parameter.
    """

    ranks: pd.DataFrame
    alpha: float = 0.05
    notes: Sequence[str] = ()

    @functools.cached_property
    def curves(self) -> dict[str, pd.DataFrame]:
        """For each parameter and level: the ranks' ECDF, the coverage, and the band for both."""
        band = functools.cache(lambda n: simultaneous_band(n, self.alpha / self.ranks.shape[1] / 2))
        curves = {}
        for name, column in self.ranks.items():
            if len(ranks := column.dropna().to_numpy()[:, None]) >= _MIN_REPLICATIONS:
                lower, upper = band(len(ranks))
                shares = {
                    "ranks": (ranks <= LEVELS).mean(axis=0),
                    "coverage": (np.abs(2 * ranks - 1) <= LEVELS).mean(axis=0),
                }
                curves[name] = pd.DataFrame(shares | {"lower": lower, "upper": upper}, LEVELS)
        return curves

    @property
    def verdict(self) -> pd.Series:
        """For each parameter, "calibrated" or what is wrong.

        That is "too narrow", "too wide", "biased high", "biased low", a width and a bias together,
        or "miscalibrated" for another shape; "unknown" if too few fits gave a rank.
        """
        verdicts = {name: _verdict(self._scores[name], c) for name, c in self.curves.items()}
        return pd.Series(verdicts, self.ranks.columns, object, "verdict").fillna("unknown")

    @property
    def passed(self) -> bool:
        """Whether every curve stays within its band."""
        return bool((self.verdict == "calibrated").all())

    @property
    def _scores(self) -> pd.DataFrame:
        """The posterior's error in its own standard deviations, were it normal."""
        return -special.ndtri(self.ranks).clip(-_LARGEST_SCORE, _LARGEST_SCORE)

    def summary(self) -> Table:
        """Bias, spread of the errors, coverage and verdict of each parameter."""
        inside = (2 * self.ranks - 1).abs()
        columns = {"bias": self._scores.mean(), "spread": self._scores.std()}
        columns |= {f"cover {p:.0%}": (inside <= p).sum() / inside.count() for p in (0.5, 0.95)}
        table = pd.DataFrame({"verdict": self.verdict, "n": inside.count()} | columns)
        return Table(table.round(2)).with_notes(
            "Bias and spread of the errors are in posterior sds: 0 and 1 if calibrated.",
            *self.notes,
        )

    def plot(self, names: Sequence[str] | None = None, *, ax: Any = None) -> "Figure":
        """Draw the ranks and the coverage with their bands. See `skabc.plot.calibration`."""
        return plot.calibration(self.curves, self.verdict, names, ax=ax)


def check_calibration(
    estimator: Any,
    X: Any = None,
    y: Any = None,
    *,
    n_replications: int = 200,
    simulator: Callable[..., Any] | None = None,
    alpha: float = 0.05,
    reuse: bool = True,
    n_jobs: int | None = None,
    random_state: Any = None,
    verbose: bool | str = "auto",
) -> Calibration:
    """Draw parameters from the prior, simulate data, fit, and rank the truth in each posterior.

    Parameters
    ----------
    estimator : estimator
        Copies of it are fitted. Of a pipeline, only the last step is. `skabc.MDEstimator` is
        judged by its normal confidence intervals.
    X, y : optional
        Data as for ``fit``, of which only the shape and any covariates are used; or the number of
        rows of one column. By default, the data of a fitted estimator.
    n_replications : int, default=200
    simulator : callable, optional
        Makes the data in place of the estimator's own: for `skabc.ExactBayes` on a bare
        log-likelihood, or to see what a wrong model does.
    alpha : float, default=0.05
        The chance of a false alarm, over all parameters and levels together.
    reuse : bool, default=True
        Whether the fits of a `skabc.NeuralLikelihood` share networks for the whole prior, which
        each corrects on simulations of its own. All then cost the simulations of ten fits, and are
        less precise than one, so a pass is the stronger for it. Confirm a failure without.
    n_jobs, random_state, verbose
        As for `skabc.model_selection.replicate`.

    Returns
    -------
    Calibration
        With ``ranks``, ``verdict``, ``passed`` and ``plot()``.

    References
    ----------
    Talts, Betancourt, Simpson, Vehtari and Gelman (2018), arXiv:1804.06788.
    """
    size = check_count(n_replications, "n_replications", _MIN_REPLICATIONS)
    alpha, rng = check_level(alpha, "alpha"), check_rng(random_state)
    if X is not None and y is None and np.ndim(X) == 0:
        X = np.zeros(check_count(X, "The number of rows"))
    step, problem = check_estimator(estimator, fitted=False), problem_of(estimator, X, y)
    copy, shared = quiet_copy(step, 0), []
    if (
        reuse
        and isinstance(copy, NeuralLikelihood)
        and (spent := copy.share_prior(problem, size, rng))
    ):
        shared = [
            f"The fits shared networks from {spent:,} simulations, which are less precise than a "
            "fit's own. Confirm a failure with reuse=False."
        ]
    analyse = functools.partial(_ranks, copy)
    if simulator is not None:
        problem = dataclasses.replace(problem, simulator=simulator)
    points, datasets, _ = successes(problem, size, rng, step.n_jobs, step.verbose)
    truths = problem.prior.values(points)
    seeds = rng.integers(2**63, size=size).tolist()
    cases = list(zip(map(problem.arguments, datasets), truths, seeds, strict=True))
    # Whether a fit fails depends on the data alone, so the other ranks are still uniform.
    ranks, notes = repeat(analyse, cases, n_jobs, verbose)
    found = [row for row in ranks if row is not None]
    return Calibration(pd.DataFrame(found, columns=problem.prior.names), alpha, [*shared, *notes])


def _ranks(estimator: Any, arguments: dict, truth: np.ndarray, seed: int) -> np.ndarray:
    fitted = quiet_copy(estimator, seed).fit(**arguments)
    if not hasattr(fitted, "posterior_"):
        return special.ndtr((truth - fitted.params_) / fitted.bse_).to_numpy()
    draws, weights = fitted.posterior_.particles, fitted.posterior_.weights
    # A discrete parameter's ties are broken at random.
    shares = np.random.default_rng([seed, 1]).random(len(truth))
    return (weights @ (draws < truth) + shares * (weights @ (draws == truth))).clip(0, 1)


def _verdict(scores: pd.Series, curves: pd.DataFrame) -> str:
    shares = curves[["ranks", "coverage"]]
    above, below = shares.gt(curves["upper"], axis=0), shares.lt(curves["lower"], axis=0)
    if not (above | below).any(axis=None):
        return "calibrated"
    n, bias, spread = scores.count(), scores.mean(), scores.std()
    causes = []
    # A bias lowers the coverage too, so only the errors' spread can show a narrow posterior.
    if (spread - 1) * np.sqrt(2 * n) > _CLEAR:
        causes.append("too narrow")
    elif above["coverage"].any() or (abs(bias) < 1 and (1 - spread) * np.sqrt(2 * n) > _CLEAR):
        causes.append("too wide")
    if abs(bias) * np.sqrt(n) > _CLEAR * spread:
        causes.append("biased high" if bias > 0 else "biased low")
    return ", ".join(causes) or "miscalibrated"
