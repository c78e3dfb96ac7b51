"""ABC on the minimum-distance statistic."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skabc import plot
from skabc.distances import Distance, Wasserstein, as_distance
from skabc.estimators.abc import BaseABC
from skabc.methods.abc import Target
from skabc.methods.calibrated.calibration import calibrate
from skabc.methods.calibrated.inference import infer, outlier_warnings
from skabc.methods.calibrated.on_score import infer_on_score
from skabc.methods.learned_score import LearnedScore, learn_score
from skabc.methods.outliers.notes import outlier_notes
from skabc.methods.outliers.scan import FEWEST_ROWS
from skabc.methods.search import search
from skabc.samplers import Particles
from skabc.simulation import Simulation
from skabc.utils.samples import is_series
from skabc.utils.validation import check_option

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SEARCH_SHARE = 0.4
# Rows of the fitted model that are kept for the plot.
_PLOTTED_ROWS = 20_000


@dataclass(repr=False, eq=False, kw_only=True)
class CalibratedABC(BaseABC):
    """ABC with about the accuracy of exact Bayes, unmoved by outliers.

    It finds the minimum-distance estimate, learns there the few combinations of the distance's
    features that carry information on the parameters, and runs ABC on those, reweighted to take
    out the tolerance. With the Hellinger distance it first sets aside the outliers.

    Parameters
    ----------
    simulator, prior, n_simulations, n_particles, sampler, transformer
        As for `DistanceABC`, as are ``n_jobs``, ``random_state`` and ``verbose``.
    distance : str, Distance or summary, default="auto"
        Any distance that has features: all but "kl" and a user's function. "auto" is Hellinger's,
        or the score of a learned likelihood if covariates, groups, the order of the rows or their
        number matter. ``distance_`` says which.
    outliers : {"auto", "keep"}, default="auto"
        Whether rows may be set aside. Kept, they still pull less than under exact Bayes.
    tolerance : float, optional
        In standard deviations of the statistic. By default the fit stops once the tolerance is
        small enough for the reweighting to remove.

    Attributes
    ----------
    outliers_ : boolean ndarray of shape (n,), or None
        With the Hellinger distance, the rows that were set aside. Under lags, those that end a
        stretch that was.
    outlier_pull_ : pandas.Series
        If there are any, about how many sds they would move each mean.
    learning_error_ : float
        The sds by which learning the statistic moves a mean from seed to seed; part of ``mcse``.
    posterior_, params_, tolerance_, history_, and the others
        As for `DistanceABC`. The history is that of the last ABC run.

    Examples
    --------
    >>> from skabc.models import Normal
    >>> y = np.append(np.random.default_rng(0).normal(10, 2, 100), [-44, 30])
    >>> estimator = CalibratedABC(Normal(), random_state=0).fit(y)
    >>> estimator.params_.round().to_dict(), y[estimator.outliers_]
    ({'mu': 10.0, 'sigma': 2.0}, array([-44.,  30.]))
    """

    distance: Any = "auto"
    outliers: str = "auto"

    # The scan would take even fine rounding for clusters of outliers.
    _PREPARATION: ClassVar[dict[str, Any]] = {"finest_rounding": 0.0, "shorten": True}

    def _distance(self) -> Distance:
        distance = as_distance("hellinger" if self._is_auto() else self.distance)
        if not distance.has_features:
            raise ValueError(
                f"CalibratedABC needs a distance with features, and {type(distance).__name__} has "
                "none. Use another named distance, a list of summary functions, or DistanceABC."
            )
        return distance

    def _is_auto(self) -> bool:
        return isinstance(self.distance, str) and self.distance == "auto"

    def _plans_ahead(self) -> bool:
        return True

    def _infer(
        self,
        simulation: Simulation,
        distance: Any,
        target: Target,
        rng: np.random.Generator,
        messages: list[str],
    ) -> tuple[Particles, dict[str, Any]]:
        check_option(self.outliers, "outliers", ("auto", "keep"))
        robust = self.outliers == "auto"
        if self._is_auto() and (scored := learn_score(simulation, robust, rng, messages)):
            return infer_on_score(simulation, scored, target, rng, messages), {
                "distance_": scored.distance,
                "outliers_": scored.outliers,
                "learning_error_": scored.noise,
            }
        observed = simulation.problem.compared
        # Equal values are a fair sample of counts; otherwise the distance refuses them.
        constant = not np.ptp(observed, axis=0).any() and not (observed[0] % 1).any()
        few = len(observed) < FEWEST_ROWS or constant
        if few and self._is_auto() and target.tolerance is None:
            # The posterior is too far from normal for a local statistic, and the sorted sample is
            # sufficient. A distance or tolerance that was asked for keeps its meaning.
            particles, results = super()._infer(simulation, Wasserstein(), target, rng, messages)
            return particles, results | {"outliers_": None}
        keep = few or self.outliers == "keep"
        found = search(simulation, distance, observed, _SEARCH_SHARE, rng, messages, not keep)
        calibration = calibrate(simulation, distance, observed, found, keep, rng)
        messages += outlier_warnings(calibration)
        particles = infer(simulation, calibration, target, rng, messages)
        results = {"distance_": distance, "outliers_": calibration.outliers}
        if calibration.outliers is not None and calibration.predictive is not None:
            step = len(calibration.predictive) // _PLOTTED_ROWS + 1
            results["_compared"] = observed, calibration.predictive[::step].copy()
        return particles, results | {"learning_error_": calibration.statistic.error}

    def notes(self) -> list[str]:
        return [*outlier_notes(self.outliers_), *super().notes()]

    def plot_outliers(self, column: int = 0, ax: Any = None) -> "Axes":
        """Draw one column of the data, the fitted model, and the observations set aside.

        A series, or any fit by the learned score, is drawn against its index. Otherwise the
        columns are those that the distance saw: after any transformer, and in a regression the
        residual first.
        """
        check_is_fitted(self)
        if self.outliers_ is None:
            raise ValueError(
                "Only a fit by the default distance, to 10 or more varied rows, looks for outliers."
            )
        problem, scored = self.problem_, isinstance(self.distance_, LearnedScore)
        compared = problem.compared
        dated = isinstance(problem.index, pd.DatetimeIndex | pd.PeriodIndex)
        ordered = dated or len(compared) != len(self.observed_) or is_series(self.observed_)
        if scored or (ordered and problem.covariates is None and column < len(problem.labels)):
            values, label = (
                self.observed_.reshape(len(self.observed_), -1)[:, column],
                problem.labels[column],
            )
            return plot.flagged_series(values, problem.index, self.outliers_, label=label, ax=ax)
        data, model = (rows.reshape(len(rows), -1)[:, column] for rows in self._compared)
        label = f"column {column}" if self._compared[0].ndim > 1 else "observed value"
        names = self.problem_.names
        if names and np.array_equal(self._compared[0], self.observed_):
            label = names[column]
        elif self.problem_.covariates is not None and column == 0:
            label = "standardised residual"
        return plot.outliers(data, model, self.outliers_[-len(data) :], label=label, ax=ax)
