"""Minimum-distance estimation."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.utils.validation import check_is_fitted

from skabc.distances import Distance, Summaries, as_distance
from skabc.distances.base import SlicedDistance
from skabc.estimators.base import Estimator
from skabc.methods.minimum_distance.local_models import (
    NO_TERMS,
    Errors,
    LocalModels,
    sets_outliers_aside,
)
from skabc.methods.minimum_distance.polish import Minimum, polish
from skabc.methods.minimum_distance.resampling import default_block_length
from skabc.methods.minimum_distance.sandwich import FeatureModel
from skabc.methods.outliers.scan import outlier_notes
from skabc.methods.search import search
from skabc.problem.prior import Prior
from skabc.samplers import Particles
from skabc.simulation import Simulation
from skabc.utils.table import Table
from skabc.utils.validation import check_count, check_level, check_option

_COV_TYPES = {
    "model": "simulated from the fitted model",
    "bootstrap": "bootstrap of rows",
    "block_bootstrap": "bootstrap of blocks",
    "hac": "Newey-West",
}
_SEARCH_SHARE = 0.5
# Other modes that hold this share of the search's draws fit about as well.
_RIVAL_SHARE = 0.1
# Rows times directions for a surface, which keeps them for each bootstrap sample: 3 GB in all.
_MAX_SURFACE_NUMBERS = 2_000_000


class JTest(NamedTuple):
    """Hansen's test that the model can match all the summaries at once."""

    statistic: float
    df: int
    pvalue: float


@dataclass(repr=False, eq=False, kw_only=True)
class MDEstimator(Estimator):
    """The parameters whose simulations lie closest to the data, with standard errors.

    A global search is followed by a polish on local regressions, so the simulator need not be
    smooth. On summaries this is the simulated method of moments, with optimal weights.

    Parameters
    ----------
    simulator, n_simulations, transformer, n_jobs, random_state, verbose
        As for `DistanceABC`. A fit usually needs a fraction of ``n_simulations``.
    prior : dict or Prior, optional
        Gives the bounds, and the region where the search starts. Its density is not used.
    distance : str, Distance, summary or callable, default="hellinger"
        As for `DistanceABC`.
    n_replicates : int, default=8
        Data sets simulated for each point of the local regressions. More reduce the simulation
        noise, which the standard errors include.
    cov_type : {"model", "bootstrap", "block_bootstrap", "hac"}, default="model"
        Where the sampling variation comes from: the fitted model, dependence included; or,
        without assuming the model, resampled rows, resampled blocks of a series, or Newey and
        West's estimate. "hac" needs summaries that are means. With summaries, the same
        covariance gives the weights.
    block_length : int, optional
        For "block_bootstrap" and "hac"; √n by default.

    Attributes
    ----------
    params_, bse_ : pandas.Series
        Estimates and standard errors. An error is NaN unless the status is "ok".
    cov_params_ : pandas.DataFrame
    status_ : pandas.Series
        "ok", "on bound", "not identified", or "discrete" for a whole number that the other errors
        take as known.
    j_test_ : JTest or None
        For summaries.
    outliers_ : boolean ndarray of shape (n,), or None
        The rows set aside, which the Hellinger distance does on several columns, lags or
        covariates.
    distance_, history_, n_simulations_, n_failed_, warnings_, prior_, observed_
        As for `DistanceABC`; the history is that of the search.

    References
    ----------
    Beran (1977), Annals of Statistics 5, 445-463. McFadden (1989), Econometrica 57, 995-1026.

    Examples
    --------
    >>> from skabc.models import Normal
    >>> y = np.append(np.random.default_rng(0).normal(10, 2, 400), [99] * 20)
    >>> MDEstimator(Normal(), random_state=0).fit(y).params_.round().to_dict()
    {'mu': 10.0, 'sigma': 2.0}
    """

    distance: Any = "hellinger"
    n_replicates: int = 8
    cov_type: str = "model"
    block_length: int | None = None

    _PREPARATION: ClassVar[dict[str, Any]] = {"shorten": True}

    def _distance(self) -> Distance:
        return as_distance(self.distance)

    def _fit(
        self, simulation: Simulation, rng: np.random.Generator, messages: list[str]
    ) -> dict[str, Any]:
        prior, observed = simulation.prior, simulation.problem.compared
        check_count(self.n_replicates, "n_replicates")
        check_option(self.cov_type, "cov_type", _COV_TYPES)
        block_length = self._block_length(len(observed))
        distance = self._distance()
        if self.cov_type == "hac" and not isinstance(distance, Summaries):
            raise ValueError(NO_TERMS)
        paired = simulation.problem.covariates is not None and not distance.is_whole_sample
        if paired and "bootstrap" in self.cov_type:
            raise ValueError(
                "With summaries or your own distance, a bootstrap would part y from its rows of X. "
                "Use cov_type='model', or a distance between whole samples."
            )
        _check_surface(distance, observed)
        resist = sets_outliers_aside(distance, observed)
        found = search(simulation, distance, observed, _SEARCH_SHARE, rng, messages, resist)
        errors = Errors(self.cov_type, block_length, int(self.n_replicates))
        local = LocalModels(simulation, distance, observed, errors, rng)
        minimum = polish(found.last, prior, local, local.width)
        results = _estimates(minimum, prior)
        messages += _warnings(minimum, results["status_"])
        j_test = None
        if isinstance(distance, Summaries) and isinstance(minimum.model, FeatureModel):
            j_test = JTest(*minimum.model.j_test(minimum.local))
        return {
            **results,
            "distance_": distance,
            "j_test_": j_test,
            "outliers_": local.outliers,
            "history_": pd.DataFrame(found.history).rename_axis("round"),
            "particles_": Particles(minimum.point[None], np.ones(1), np.zeros((1, 1))),
        }

    def _block_length(self, n: int) -> int:
        if self.cov_type not in ("block_bootstrap", "hac"):
            if self.block_length is not None:
                raise ValueError("block_length needs cov_type='block_bootstrap' or 'hac'.")
            return 1
        length = default_block_length(n) if self.block_length is None else self.block_length
        if check_count(length, "block_length") > n / 2:
            raise ValueError(f"block_length={length} is over half of the {n} rows. Lower it.")
        return int(length)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Normal confidence intervals, cut at the bounds: the columns are lower and upper."""
        check_is_fitted(self)
        margin = stats.norm.isf(check_level(alpha, "alpha") / 2) * self.bse_
        ends = pd.DataFrame({"lower": self.params_ - margin, "upper": self.params_ + margin})
        return ends.clip(*self.prior_.bounds.T, axis=0)

    def summary(self, level: float = 0.95) -> Table:
        """A DataFrame of estimates, errors, tests against zero and intervals, with notes.

        Its ``as_latex()`` gives a table for a paper.
        """
        intervals = self.conf_int(1 - check_level(level))
        z = self.params_ / self.bse_
        columns = {"coef": self.params_, "std err": self.bse_, "z": z}
        table = Table({**columns, "P>|z|": 2 * stats.norm.sf(z.abs()), **intervals})
        table.with_notes(
            f"Minimum {type(self.distance_).__name__} distance, {len(self.observed_):,} "
            f"observations, {100 * level:g}% intervals.",
            f"Standard errors: {_COV_TYPES[self.cov_type]}, with simulation noise.",
        )
        if known := ", ".join(self.status_.index[self.status_ == "discrete"]):
            table.with_notes(f"The errors take the estimate of {known} as known.")
        if (test := self.j_test_) and test.df > 0:
            table.with_notes(f"J = {test.statistic:.2f} on {test.df} df, p = {test.pvalue:.3f}.")
        return table.with_notes(*outlier_notes(self.outliers_), *self.notes())


def _check_surface(distance: Distance, observed: np.ndarray) -> None:
    if not isinstance(distance, SlicedDistance):
        return
    size = len(observed) * distance.n_directions(observed)
    if size > _MAX_SURFACE_NUMBERS and not distance.fit(observed).is_euclidean:
        raise ValueError(
            f"The errors for this distance come from a bootstrap, whose limit on rows times "
            f"directions is {_MAX_SURFACE_NUMBERS:,}; got {size:,}. Use 'hellinger', 'cvm' or "
            "Wasserstein(p=2), which need none."
        )


def _estimates(minimum: Minimum, prior: Prior) -> dict[str, Any]:
    """The results by name, on the parameters' own scale."""
    sd = np.sqrt(np.diag(minimum.covariance))
    steps = np.where(prior.continuous, 0.01 * np.where(sd > 0, sd, 1), 1.0)
    ahead, behind = minimum.point + np.diag(steps), minimum.point - np.diag(steps)
    slopes = (prior.values(ahead) - prior.values(behind)) / np.diag(ahead - behind)[:, None]
    flags = [minimum.fixed, minimum.unidentified, minimum.on_bound]
    status = np.select(
        [(slopes[flag] != 0).any(axis=0) for flag in flags],
        ["discrete", "not identified", "on bound"],
        "ok",
    )
    covariance = slopes.T @ minimum.covariance @ slopes
    covariance[status != "ok"] = covariance[:, status != "ok"] = np.nan
    return {
        "params_": pd.Series(prior.values(minimum.point[None])[0], prior.names),
        "bse_": pd.Series(np.sqrt(np.diag(covariance)), prior.names),
        "cov_params_": pd.DataFrame(covariance, prior.names, prior.names),
        "status_": pd.Series(status, prior.names),
    }


def _warnings(minimum: Minimum, status: pd.Series) -> list[str]:
    reasons = {
        "on bound": "the estimate lies on a bound of the prior, where it is not normal. Widen the "
        "bound if it is not a real one, or use CalibratedABC for an interval",
        "not identified": "not identified, since the distance hardly changes as it moves, alone "
        "or with others. Fix a parameter, or use a distance that can see it",
    }
    messages = [
        f"No standard error for {', '.join(status.index[status == name])}: {reason}."
        for name, reason in reasons.items()
        if (status == name).any()
    ]
    if minimum.rival_share > _RIVAL_SHARE:
        messages.append(
            "Another, separate region fits about as well, so the estimate is not unique and its "
            "errors are local. Restrict the prior to one region, or use CalibratedABC."
        )
    if not minimum.converged:
        messages.append("The estimate was still moving when the polish ended. Raise n_simulations.")
    return messages
