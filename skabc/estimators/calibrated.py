"""ABC on the minimum-distance statistic."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skabc import plot
from skabc.distances import Distance, Wasserstein, as_distance
from skabc.estimators.abc import BaseABC
from skabc.methods.abc import Target, sample
from skabc.methods.calibrated.calibration import calibrate
from skabc.methods.calibrated.reweighting import remove_tolerance
from skabc.methods.outliers.scan import FEWEST_ROWS, outlier_notes
from skabc.methods.search import search
from skabc.samplers import Particles
from skabc.simulation import Simulation

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SEARCH_SHARE = 0.4
# A ball of radius ε in k dimensions adds ε² / (k + 2) to the statistic's variance, which the
# reweighting then takes out. By default that may be this much for each dimension, up to a limit.
_INFLATION, _MAX_INFLATION = 0.07, 0.3
# A larger share of outliers is more likely a model that does not fit.
_MANY_OUTLIERS = 0.25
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
    distance : str, Distance or summary, default="hellinger"
        Any distance that has features: all but "kl" and a user's function.
    tolerance : float, optional
        In standard deviations of the statistic. By default the fit stops once the tolerance is
        small enough for the reweighting to remove.

    Attributes
    ----------
    outliers_ : boolean ndarray of shape (n,), or None
        With the Hellinger distance, the rows that were set aside; after a transformer, its rows.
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

    distance: Any = "hellinger"

    # The scan would take even fine rounding for clusters of outliers.
    _PREPARATION: ClassVar[dict[str, Any]] = {"finest_rounding": 0.0, "shorten": True}

    def _distance(self) -> Distance:
        distance = as_distance(self.distance)
        if not distance.has_features:
            raise ValueError(
                f"CalibratedABC needs a distance with features, and {type(distance).__name__} has "
                "none. Use another named distance, a list of summary functions, or DistanceABC."
            )
        return distance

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
        observed = simulation.problem.compared
        # Equal values are a fair sample of counts; otherwise the distance refuses them.
        constant = not np.ptp(observed, axis=0).any() and not (observed[0] % 1).any()
        if distance.is_whole_sample and (len(observed) < FEWEST_ROWS or constant):
            # Nothing can be an outlier, and the posterior is too far from normal for a local
            # statistic. The sorted sample is sufficient, so ABC runs on that.
            particles, results = super()._infer(simulation, Wasserstein(), target, rng, messages)
            return particles, results | {"outliers_": None}
        found = search(simulation, distance, observed, _SEARCH_SHARE, rng, messages, resist=True)
        calibration = calibrate(simulation, distance, observed, found, rng)
        # Chains cannot be reweighted, so their tolerance goes as low as the budget allows.
        reweighted, size = self.sampler != "mcmc", len(calibration.statistic.observed)
        tolerance = target.tolerance
        if reweighted and tolerance is None:
            tolerance = math.sqrt(min(_INFLATION * size, _MAX_INFLATION) * (size + 2))
        particles = sample(
            simulation,
            calibration.statistic,
            target._replace(tolerance=tolerance),
            rng,
            shape=(1 + size,),
            start=calibration.start,
            final_ess=lambda particles: remove_tolerance(particles, simulation.prior).ess,
        )
        if reweighted:
            particles = remove_tolerance(particles, simulation.prior)
        results = {"distance_": distance, "outliers_": calibration.outliers}
        if calibration.outliers is not None and calibration.predictive is not None:
            if (share := calibration.outliers.mean()) > _MANY_OUTLIERS:
                messages.append(
                    f"{share:.0%} of the observations were set aside as outliers, so the model "
                    "may not fit, or the prior may not cover the data. See plot_outliers()."
                )
            elif (share := _share_beyond(observed, calibration.predictive)) > _MANY_OUTLIERS:
                messages.append(
                    f"{share:.0%} of the observations lie beyond all that the fitted model "
                    "simulates, too many to be outliers. Check the model, the prior and the units."
                )
            step = len(calibration.predictive) // _PLOTTED_ROWS + 1
            results["_compared"] = observed, calibration.predictive[::step].copy()
        return particles, results

    def notes(self) -> list[str]:
        return [*outlier_notes(self.outliers_), *super().notes()]

    def plot_outliers(self, column: int = 0, ax: Any = None) -> "Axes":
        """Draw one column of the data, the fitted model, and the observations set aside.

        The columns are those that the distance saw: after any transformer, and in a regression
        the residual first.
        """
        check_is_fitted(self)
        if self.outliers_ is None:
            raise ValueError(
                "Only a Hellinger fit to 10 or more rows that vary looks for outliers."
            )
        data, model = (rows.reshape(len(rows), -1)[:, column] for rows in self._compared)
        label = f"column {column}" if self._compared[0].ndim > 1 else "observed value"
        names = self.problem_.names
        if names and np.array_equal(self._compared[0], self.observed_):
            label = names[column]
        elif self.problem_.covariates is not None and column == 0:
            label = "standardised residual"
        return plot.outliers(data, model, self.outliers_, label=label, ax=ax)


def _share_beyond(observed: np.ndarray, predictive: np.ndarray) -> float:
    beyond = (observed < predictive.min(axis=0)) | (observed > predictive.max(axis=0))
    return float(beyond.reshape(len(observed), -1).any(axis=1).mean())
