"""What a learned likelihood predicts: each row given its past, and paths beyond the data."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skabc import plot
from skabc.estimators.base import Estimator
from skabc.methods.forecasting.extension import (
    begins_with,
    carries_over,
    extended,
    retrained,
    to_learn,
)
from skabc.methods.forecasting.one_step import log_scores, one_step, typical_draws
from skabc.methods.forecasting.paths import paths
from skabc.methods.forecasting.predictor import Predictor
from skabc.problem import Problem
from skabc.problem.naming import by_name
from skabc.utils.validation import check_count, check_level, check_rng
from skabc.utils.weights import resample

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Some thirty filters each keep a number for every pair of steps, and for every drawn number.
_MAX_STEPS, _MAX_DRAWN = 1000, 5_000_000


class Forecasts(Estimator):
    """The predictions of an estimator that has a learned ``likelihood_``.

    All average over the posterior of the fitted rows, which later rows do not update. Rows in
    ``outliers_`` are filled in from their neighbours, as in the fit, before they inform others.
    """

    outliers_: np.ndarray | None

    def one_step(
        self,
        X: Any = None,
        y: Any = None,
        groups: Any = None,
        *,
        quantiles: Sequence[float] = (),
    ) -> pd.DataFrame:
        """Predict each row from its covariates and the rows before it, in its group if it has one.

        Parameters
        ----------
        X, y, groups : optional
            Rows that follow the fitted ones, given as to `fit`. By default, the fitted rows.
        quantiles : sequence of float, optional
            Each adds a column under its own level: 0.01 is the 1% value at risk.

        Returns
        -------
        pandas.DataFrame
            On the data's index: mean, sd, and the residual as a normal score, which is randomised
            at a count or an atom. Several columns each get these, under their names; a residual
            is then given the earlier columns of its row too. A missing cell is NaN, unless its
            row is a later one that ends its series or group.
        """
        levels = [check_level(q, "Each quantile") for q in np.ravel(quantiles).tolist()]
        predictor, first, index = self._rows(X, y, groups)
        values = one_step(predictor, self._typical(), first, self.outliers_, levels)
        columns = pd.Index(["mean", "sd", "residual", *levels])
        if self.observed_.ndim > 1:
            columns = pd.MultiIndex.from_product([self.problem_.labels, columns])
        return pd.DataFrame(values.reshape(len(values), -1), index, columns)

    def score_samples(self, X: Any = None, y: Any = None, groups: Any = None) -> pd.Series:
        """The log density of each row under `one_step`, in the data's units: higher is better.

        `skabc.model_selection.log_score` is its mean, as a scorer.
        """
        predictor, first, index = self._rows(X, y, groups)
        scores = log_scores(predictor, self._typical(), first, self.outliers_)
        return pd.Series(scores, index, name="log score")

    def forecast(
        self, steps: int = 1, n_paths: int = 2000, random_state: Any = None, *, X: Any = None
    ) -> np.ndarray:
        """Paths that continue the observed series, each with its own draw from the posterior.

        ``X`` has the covariates of the next ``steps`` rows, if the fit had any. ``random_state``
        defaults to the estimator's.

        Returns
        -------
        ndarray of shape (n_paths, steps) or (n_paths, steps, k)
        """
        problem = self._of_rows()
        steps, n_paths = check_count(steps, "steps"), check_count(n_paths, "n_paths")
        if steps > _MAX_STEPS or steps * n_paths * problem.observed[0].size > _MAX_DRAWN:
            raise ValueError(
                f"The limits are {_MAX_STEPS:,} steps, and {_MAX_DRAWN:,} numbers in all. For more "
                "paths, call again with another random_state; for the long run, use sample()."
            )
        if problem.groups is not None:
            raise ValueError(
                "A panel has no single series to continue. To predict each group's next row, "
                "pass it to one_step with its group, and NaN for its value."
            )
        if (X is None) != (problem.covariates is None):
            raise ValueError("Pass X, for the rows to forecast, if and only if the fit had an X.")
        covariates = None if X is None else self._at(X).covariates
        if covariates is not None and len(covariates) != steps:
            raise ValueError(f"X has {len(covariates)} rows, but steps={steps}. They must match.")
        unknown = np.zeros((steps, *problem.observed.shape[1:]))
        predictor = self._predictor(extended(problem, unknown, covariates, None))
        rng = check_rng(self.random_state if random_state is None else random_state)
        u = self._draws()[resample(self.particles_.weights, n_paths, rng)]
        drawn = paths(predictor, u, len(problem.observed), self.outliers_, rng)
        return drawn.reshape(n_paths, *unknown.shape)

    def plot_forecast(
        self, steps: int = 20, column: Any = 0, *, X: Any = None, ax: Any = None
    ) -> "Axes":
        """Draw the end of a column, by name or position, and a fan of its `forecast`."""
        problem, j = self._of_rows(), self._position(column)
        history = pd.Series(np.atleast_2d(problem.observed.T)[j], problem.index)
        drawn = np.atleast_3d(self.forecast(steps, X=X))[..., j]
        return plot.fan(history.rename(problem.labels[j]), drawn, ax=ax)

    def plot_outliers(self, column: Any = 0, *, ax: Any = None) -> "Axes":
        """Draw one column of the data against its index, and mark the rows set aside."""
        check_is_fitted(self)
        if self.outliers_ is None:
            raise ValueError("Only a fit to 10 or more rows, with outliers='auto', has outliers.")
        problem, j = self.problem_, self._position(column)
        values, label = np.atleast_2d(problem.observed.T)[j], problem.labels[j]
        return plot.flagged_series(values, problem.index, self.outliers_, label=label, ax=ax)

    def plot_residuals(self, column: Any = 0, *, ax: Any = None) -> "Figure":
        """Draw a column's residuals from `one_step`. See `skabc.plot.residuals`."""
        problem, j = self._of_rows(), self._position(column)
        table = (
            self.one_step().iloc[:, 3 * j : 3 * j + 3].set_axis(["mean", "sd", "residual"], axis=1)
        )
        in_time = self.structure_ == "series" and problem.groups is None
        return plot.residuals(table, in_time=in_time or problem.covariates is None, ax=ax)

    def _position(self, column: Any) -> int:
        labels = self.problem_.labels
        if column not in labels and column not in range(len(labels)):
            raise ValueError(f"No column {column!r}; there are {labels}.")
        return labels.index(column) if column in labels else int(column)

    def _of_rows(self) -> Problem:
        """The fitted problem, if its likelihood is one of the rows as they were given."""
        check_is_fitted(self)
        if self.structure_ == "vector":
            raise ValueError(
                "The data were fitted as one observation, so no row follows from others. If they "
                "are a series, fit with structure='series'."
            )
        if self.problem_.steps:
            raise ValueError(
                "The likelihood is of the transformed data, not of their rows. To predict, fit "
                "without a transformer: transform the data yourself, and in the simulator."
            )
        return self.problem_

    def _draws(self) -> np.ndarray:
        return self.likelihood_.learned.inputs.space.coordinates(self.particles_.points)

    def _typical(self) -> np.ndarray:
        return typical_draws(self._draws(), self.particles_.weights, self.observed_[0].size)

    def _rows(self, X: Any, y: Any, groups: Any) -> tuple[Predictor, int, pd.Index]:
        """A predictor, the first of its rows that is asked for, and the index of those."""
        problem = self._of_rows()
        n = len(problem.observed)
        if X is None and y is None:
            index = pd.RangeIndex(n) if problem.index is None else problem.index
            return Predictor(self.likelihood_.learned, problem), 0, index
        later = self._later(X, y, groups)
        if later.index is not None and problem.groups is None and self.structure_ == "series":
            _check_follows(problem.index, later.index)
        codes = None
        if problem.group_labels is not None and later.group_labels is not None:
            codes = pd.factorize(problem.group_labels.append(later.group_labels))[0]
            codes = codes[len(problem.group_labels) :][later.groups]
        covariates = None if later.covariates is None else self._at(X).covariates
        whole = extended(problem, later.observed, covariates, codes)
        index = pd.RangeIndex(n, len(whole.observed)) if later.index is None else later.index
        return self._predictor(whole), n, index

    def _later(self, X: Any, y: Any, groups: Any) -> Problem:
        problem, regression = self.problem_, X is not None and y is not None
        if (groups is None) != (problem.groups is None):
            raise ValueError("Pass the later rows' groups if and only if the fit had groups.")
        if regression != (problem.covariates is not None):
            raise ValueError("Pass the later rows as X and y if and only if the fit had both.")
        data = X if y is None else y
        data = by_name(data, problem.names, None) if np.ndim(data) == 2 else data
        later = self.problem(X if regression else None, data, groups)
        if later.observed.shape[1:] != problem.observed.shape[1:]:
            raise ValueError(
                f"The later rows have shape {later.observed.shape}, and the fitted ones "
                f"{problem.observed.shape}. Give the same columns."
            )
        return later

    def _predictor(self, problem: Problem) -> Predictor:
        """For a longer problem. Networks that had to be trained for it are kept for the next."""
        learned, shown = self.likelihood_.learned, to_learn(problem, len(self.observed_))
        if carries_over(learned, shown):
            return Predictor(learned, problem)
        source, longer = vars(self).get("_longer", (None, None))
        if source is not learned or not begins_with(longer.encoder.context.problem, shown):
            longer = retrained(learned, shown, self.particles_, self.n_jobs, self.verbose)
            self._longer = learned, longer
        return Predictor(longer, problem)


def _check_follows(fitted: pd.Index | None, later: pd.Index) -> None:
    dated = isinstance(later, pd.DatetimeIndex | pd.PeriodIndex)
    if dated and fitted is not None and fitted.dtype == later.dtype and later[0] <= fitted[-1]:
        raise ValueError(
            f"These rows must follow the fitted ones, which end at {fitted[-1]}, but begin at "
            f"{later[0]}. For the fitted rows pass nothing; to cross-validate use TimeSeriesSplit."
        )
