"""Minimum-distance estimation, and the simulated method of moments."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skabc import plot
from skabc.distances import Distance, Summaries, as_distance
from skabc.estimates import Estimates, WaldTest
from skabc.estimators.base import Estimator
from skabc.methods.features import check_summary_count
from skabc.methods.learned_score import BLUNTED, Scored, learn_score
from skabc.methods.minimum_distance.local_models import Errors, minimise_distance
from skabc.methods.minimum_distance.resampling import Resampling, default_block_length
from skabc.methods.minimum_distance.results import Minimum, by_parameter
from skabc.methods.moments.arguments import check_matrix, check_start, check_weights
from skabc.methods.moments.covariance import NO_TERMS, DataCovariance, check_usable, from_data
from skabc.methods.moments.estimation import estimate_by_moments
from skabc.methods.moments.linearisation import Moments
from skabc.methods.moments.tables import by_moment
from skabc.methods.outliers.notes import outlier_notes
from skabc.problem import Problem
from skabc.samplers import Particles
from skabc.simulation import Lookup, Simulation
from skabc.simulation.simulator import NO_SIMULATOR
from skabc.summaries import JointSummary
from skabc.utils.functions import takes
from skabc.utils.table import Table
from skabc.utils.validation import check_count, check_option

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COV_TYPES = {
    "model": "simulated from the fitted model",
    "cluster": "clustered by group",
    "bootstrap": "bootstrap of rows",
    "block_bootstrap": "bootstrap of blocks",
    "hac": "Newey-West",
    "given": "from the moments' given covariance",
}
_OF_MOMENTS = "j_test_", "moments_", "moments_cov_", "weights_", "jacobian_", "sensitivity_"


@dataclass(repr=False, eq=False, kw_only=True)
class MDEstimator(Estimator):
    """The parameters whose simulations lie closest to the data, with standard errors.

    On summaries this is the simulated method of moments. The search is global, and the simulator
    need not be smooth.

    A distance that is Euclidean in its features (Hellinger, "cvm", "l2", "mmd", Wasserstein with
    p=2) matches their mean over simulations, which has no bias from the root of a noisy density.
    Its covariance is a sandwich, times 1 + 1/S for S replicates. Any other distance is minimised
    on a response surface, for the data and for 200 bootstrap samples.

    Parameters
    ----------
    simulator, n_simulations, transformer, n_jobs, random_state, verbose
        As for `DistanceABC`. A fit usually needs a fraction of ``n_simulations``.
    prior : dict or Prior, optional
        Gives the bounds, and the region where the search starts. Its density is not used.
    distance : str, Distance, summary or callable, default="auto"
        As for `DistanceABC`. A function of one data set gives the moments. "auto" is as for
        `CalibratedABC`, but always Hellinger's if the errors come from the data.
    start : dict or Series, optional
        Values of some or all of the parameters, where the search looks first.
    weights : {"optimal", "diagonal", "identity"} or matrix, default="optimal"
        For moments: the inverse of their covariance, or of its diagonal; or a matrix of your own.
    cov_type : {"auto", "model", "cluster", "bootstrap", "block_bootstrap", "hac"}, default="auto"
        Where the sampling variation comes from: the fitted model, dependence included; or,
        without assuming the model, the ``groups`` given to `fit`, resampled rows, resampled
        blocks of a series, or Newey and West's estimate, for moments that are means. "auto" is
        "cluster" if there are groups that the simulator does not take, and otherwise "model".
    block_length : int, optional
        For "block_bootstrap" and "hac"; √n by default.
    moments_cov : matrix, optional
        The covariance of the observed moments, in place of ``cov_type``. Unless ``distance`` is
        a summary, the data are then the moments themselves, and the simulator returns them too.
    outliers : {"auto", "keep"}, default="auto"
        Whether rows may be set aside, as the Hellinger distance does on several columns, lags or
        covariates.
    n_replicates : int, default=8
        Scales the simulations near the estimate. More reduce the simulation noise, which the
        standard errors include.

    Attributes
    ----------
    params_, bse_ : pandas.Series
        Estimates and standard errors. An error is NaN unless the status is "ok" or "misfit".
    cov_params_ : pandas.DataFrame
    estimates_ : Estimates
        Those three as one object, which holds no simulator or data.
    status_ : pandas.Series
        "ok"; "misfit", if the J test rejects at 0.1%; "on bound"; "not identified"; "not
        converged"; or "discrete", for a whole number that the other errors take as known.
    cov_type_ : str
    j_test_ : JTest
        This and the next five are None unless moments are matched.
    moments_ : pandas.DataFrame
        For each moment: data, fitted, std err and t.
    moments_cov_, weights_ : pandas.DataFrame
        The covariance Σ of the observed moments, and the weights W.
    jacobian_ : pandas.DataFrame
        G: the derivative of each fitted moment (a row) in each parameter.
    sensitivity_ : pandas.DataFrame
        (GᵀWG)⁻¹GᵀW: the derivative of each estimate (a row) in each observed moment.
    outliers_ : boolean ndarray of shape (n,), or None
        The rows set aside, if any could be.
    distance_, history_, n_simulations_, n_failed_, warnings_, prior_, observed_
        As for `DistanceABC`; the history is that of the search.

    References
    ----------
    Beran (1977), Annals of Statistics 5, 445-463. McFadden (1989), Econometrica 57, 995-1026.
    Andrews, Gentzkow and Shapiro (2017), Quarterly Journal of Economics 132, 1553-1592.

    Examples
    --------
    >>> from skabc.models import Normal
    >>> y = np.append(np.random.default_rng(0).normal(10, 2, 400), [99] * 20)
    >>> MDEstimator(Normal(), random_state=0).fit(y).params_.round().to_dict()
    {'mu': 10.0, 'sigma': 2.0}
    """

    distance: Any = "auto"
    start: Any = None
    weights: Any = "optimal"
    cov_type: str = "auto"
    block_length: int | None = None
    moments_cov: Any = None
    outliers: str = "auto"
    n_replicates: int = 8

    _PREPARATION: ClassVar[dict[str, Any]] = {"shorten": True}

    def _distance(self) -> Distance:
        if _is(self.distance, "auto"):
            return as_distance("hellinger") if self.moments_cov is None else Summaries()
        return as_distance(self.distance)

    def _fit(
        self, simulation: Simulation, rng: np.random.Generator, messages: list[str]
    ) -> dict[str, Any]:
        problem, distance = simulation.problem, self._distance()
        if isinstance(simulation, Lookup):
            raise TypeError(NO_SIMULATOR)
        check_option(self.outliers, "outliers", ("auto", "keep"))
        cov_type = self._cov_type(problem)
        errors = Errors(
            cov_type,
            self._resampling(cov_type, problem),
            check_count(self.n_replicates, "n_replicates"),
        )
        start = check_start(self.start, problem.prior)
        if isinstance(distance, Summaries):
            distance.fit_unscaled(problem.compared, simulation.pilot)
            match = self._match_moments(distance.summary_, simulation, errors, start, rng, messages)
        elif scored := self._learn_score(simulation, cov_type, rng, messages):
            distance, draws = scored.distance, scored.posterior
            moments = Moments(simulation, distance.features, np.zeros(problem.prior.dim))
            start = draws.points[draws.weights.argmax()]
            fit = estimate_by_moments(
                moments, "optimal", None, start, errors.n_replicates, rng, messages
            )
            # An estimate ignores the prior, and is no mean, so it may differ twice as much.
            halfway = (fit.minimum.point + draws.weights @ draws.points) / 2
            sds = np.sqrt(np.diag(fit.minimum.covariance).clip(0))
            messages += [BLUNTED] * scored.is_blunted(halfway, sds / 2)
            match = fit.minimum, moments.history, {"outliers_": scored.outliers}
        else:
            match = self._match_samples(distance, simulation, errors, start, rng, messages)
        minimum, history, results = match
        prior, found = problem.prior, by_parameter(minimum, problem.prior, messages)
        return {
            **dict.fromkeys([*_OF_MOMENTS, "outliers_"]),
            **found,
            "estimates_": Estimates(
                found["params_"], found["cov_params_"], prior.bounds, prior.fixed, prior.labels
            ),
            "distance_": distance,
            "cov_type_": cov_type,
            "history_": pd.DataFrame(history).rename_axis("round"),
            "particles_": Particles(minimum.point[None], np.ones(1), np.zeros((1, 1))),
            **results,
        }

    def _learn_score(
        self, simulation: Simulation, cov_type: str, rng: np.random.Generator, messages: list[str]
    ) -> Scored | None:
        if _is(self.distance, "auto") and cov_type == "model" and _is(self.weights, "optimal"):
            return learn_score(simulation, self.outliers == "auto", rng, messages)
        return None

    def _match_moments(
        self,
        summary: JointSummary,
        simulation: Simulation,
        errors: Errors,
        start: np.ndarray,
        rng: np.random.Generator,
        messages: list[str],
    ) -> tuple[Minimum, list[dict[str, float]], dict[str, Any]]:
        problem, names = simulation.problem, summary.names
        check_summary_count(len(names))
        if summary.is_identity and problem.index is not None and problem.compared.ndim == 1:
            names = list(map(str, problem.index)) if len(problem.index) == len(names) else names
        weights, covariance = check_weights(self.weights, names), None
        if errors.cov_type == "given":
            covariance = DataCovariance(check_matrix(self.moments_cov, "moments_cov", names))
        elif errors.cov_type != "model":
            covariance = from_data(summary, problem, errors.cov_type, errors.resampling, rng)
        if covariance is not None:
            check_usable(covariance, weights, names, problem.prior.dim)
        moments = Moments(simulation, summary, summary.observed)
        fit = estimate_by_moments(
            moments, weights, covariance, start, errors.n_replicates, rng, messages
        )
        tables = by_moment(fit, names, summary.observed, problem.prior, messages)
        return fit.minimum, moments.history, tables

    def _match_samples(
        self,
        distance: Distance,
        simulation: Simulation,
        errors: Errors,
        start: np.ndarray,
        rng: np.random.Generator,
        messages: list[str],
    ) -> tuple[Minimum, list[dict[str, float]], dict[str, Any]]:
        if errors.cov_type == "hac":
            raise ValueError(NO_TERMS)
        if errors.cov_type == "given" or not _is(self.weights, "optimal"):
            raise ValueError(
                "weights and moments_cov are for moments. Pass a summary, or a function of one "
                "data set, as the distance."
            )
        minimum, history, outliers = minimise_distance(
            simulation, distance, errors, start, self.outliers == "auto", rng, messages
        )
        return minimum, history, {"outliers_": outliers}

    def _cov_type(self, problem: Problem) -> str:
        check_option(self.cov_type, "cov_type", ["auto", *list(_COV_TYPES)[:-1]])
        if self.moments_cov is not None:
            if self.cov_type != "auto" or problem.groups is not None:
                raise ValueError("moments_cov takes the place of cov_type and groups. Pass one.")
            return "given"
        if self.cov_type != "auto":
            return self.cov_type
        unmodelled = problem.groups is not None and not takes(problem.simulator, "groups")
        return "cluster" if unmodelled else "model"

    def _resampling(self, cov_type: str, problem: Problem) -> Resampling:
        n = len(problem.compared)
        if cov_type in ("block_bootstrap", "hac"):
            length = default_block_length(n) if self.block_length is None else self.block_length
            if check_count(length, "block_length") > n / 2:
                raise ValueError(f"block_length={length} is over half of the {n} rows. Lower it.")
            return Resampling(n, int(length))
        if self.block_length is not None:
            raise ValueError("block_length needs cov_type='block_bootstrap' or 'hac'.")
        if cov_type != "cluster":
            return Resampling(n)
        if problem.groups is None or not problem.groups.any():
            raise ValueError("Clustered errors need two or more groups: fit(y, groups=labels).")
        if len(problem.groups) != n:
            raise ValueError(
                f"The transformer turns {len(problem.groups)} rows into {n}, which have no labels "
                "in groups. Transform the data in the simulator, or use cov_type='model'."
            )
        return Resampling(n, 1, problem.groups)

    def _estimates(self) -> Estimates:
        check_is_fitted(self)
        return self.estimates_

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Normal confidence intervals, cut at the bounds: the columns are lower and upper."""
        return self._estimates().conf_int(alpha)

    def derive(self, /, **functions: Callable[..., Any]) -> Estimates:
        """Functions of the parameters, with errors by the delta method. See `Estimates.derive`."""
        return self._estimates().derive(**functions)

    def wald_test(self, restrictions: Any) -> WaldTest:
        """Test restrictions such as ``"a = b, rho = 0"``. See `Estimates.wald_test`."""
        return self._estimates().wald_test(restrictions)

    def summary(self, level: float = 0.95) -> Table:
        """A DataFrame of estimates, errors, tests against zero and intervals, with notes.

        Its ``as_latex()`` gives a table for a paper.
        """
        table = self._estimates().summary(level)
        method = f"Minimum {type(self.distance_).__name__} distance"
        if self.moments_ is not None:
            weights = self.weights if isinstance(self.weights, str) else "given"
            method = f"Method of moments, {len(self.moments_)} moment(s) with {weights} weights"
        if self.moments_ is None or not self.distance_.summary_.is_identity:
            method += f", {len(self.observed_):,} observations"
        source = _COV_TYPES[self.cov_type_]
        if self.cov_type_ == "cluster":
            source += f" ({pd.Series(self.problem_.groups).nunique():,} groups)"
        if self.moments_ is not None and self.cov_type_ not in ("model", "given"):
            source += ", scaled to simulated critical values"
        return table.with_notes(
            f"{method}, {100 * level:g}% intervals.",
            f"Standard errors: {source}, with simulation noise.",
            *self.notes(),
        )

    def notes(self) -> list[str]:
        lines = []
        if known := ", ".join(self.status_.index[self.status_ == "discrete"]):
            lines.append(f"The errors take the estimate of {known} as known.")
        if (test := self.j_test_) and test.df > 0:
            lines.append(f"J = {test.statistic:.2f} on {test.df} df, p = {test.pvalue:.3f}.")
        return [*lines, *outlier_notes(self.outliers_), *super().notes()]

    def plot_moments(self, ax: Any = None) -> "Axes":
        """Draw how far each fitted moment lies from the data's. See `skabc.plot.moments`."""
        return plot.moments(self._moments(), ax=ax)

    def plot_sensitivity(self, ax: Any = None) -> "Axes":
        """Draw `sensitivity_`, in standard errors of each estimate and of each moment."""
        errors = self._moments()["std err"]
        scaled = (self.sensitivity_ * errors).div(self.bse_, axis=0)
        return plot.moment_sensitivity(scaled.rename(index=self.prior_.labels), ax=ax)

    def _moments(self) -> pd.DataFrame:
        check_is_fitted(self)
        if self.moments_ is None:
            raise ValueError("This fit matched no moments. Pass a summary as the distance.")
        return self.moments_


def _is(argument: Any, option: str) -> bool:
    return isinstance(argument, str) and argument == option
