"""The covariance of the observed moments, from the data alone."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skabc.methods.minimum_distance.resampling import Resampling
from skabc.methods.moments.linearisation import covariance
from skabc.methods.moments.weighting import Weighting
from skabc.problem import Problem
from skabc.simulation import Statistic
from skabc.summaries import JointSummary
from skabc.utils.text import first_few

NO_TERMS = (
    "cov_type='hac' needs summaries that are means over the observations: Moments, "
    "Autocovariances, AuxiliaryScore, or Means(f) for a function that gives each row's terms. "
    "Otherwise use cov_type='block_bootstrap'."
)
# Bootstrap samples behind a covariance, at least, and for each moment.
_N_RESAMPLES, _PER_MOMENT = 1000, 10
# Data sets of the fitted model that are resampled along with the data of a regression.
_N_RESAMPLED_FITS = 16


class DataCovariance(NamedTuple):
    """An estimate ``(f, f)``, and how to tell its own error.

    ``of_datasets`` is the same estimator as a statistic, flattened. Without one, the estimate is
    taken to be Wishart with these degrees of freedom. In a regression, the estimate includes what
    the covariates explain, until ``about`` is given data sets from the fitted model.
    """

    matrix: np.ndarray
    dof: float = np.inf
    of_datasets: Statistic | None = None
    about: Callable[[list[np.ndarray]], "DataCovariance"] | None = None


def from_data(
    summary: JointSummary,
    problem: Problem,
    cov_type: str,
    resampling: Resampling,
    rng: np.random.Generator,
) -> DataCovariance:
    """By a formula for "hac" and "cluster", if the moments are means; else by the bootstrap."""
    if cov_type in ("hac", "cluster") and summary.terms(problem.compared) is not None:
        about = functools.partial(_by_formula, summary, problem, resampling)
    elif cov_type == "hac":
        raise ValueError(NO_TERMS)
    elif problem.covariates is None or len(problem.covariates) == len(problem.compared):
        about = functools.partial(_by_bootstrap, summary, problem, resampling, rng)
    else:
        raise ValueError(
            "The transformer changes the number of rows, so a bootstrap would part y from its rows "
            "of X. Use cov_type='model'."
        )
    return about([])._replace(about=None if problem.covariates is None else about)


def _by_formula(
    summary: JointSummary, problem: Problem, resampling: Resampling, fitted: list[np.ndarray]
) -> DataCovariance:
    centre = sum(np.asarray(summary.terms(x)) / len(fitted) for x in _aligned(fitted, problem))
    formula = _OfTerms(summary.terms, centre, resampling)
    matrix = formula(problem.compared[None]).reshape(len(summary.names), -1)
    return DataCovariance(matrix, resampling.dof, formula)


@np.errstate(all="ignore")
def _by_bootstrap(
    summary: JointSummary,
    problem: Problem,
    resampling: Resampling,
    rng: np.random.Generator,
    fitted: list[np.ndarray],
) -> DataCovariance:
    datasets = np.array([problem.compared, *_aligned(fitted[:_N_RESAMPLED_FITS], problem)])
    values, n_fitted = [], len(datasets) - 1
    for _ in range(max(_N_RESAMPLES, _PER_MOMENT * len(summary.names))):
        rows, groups = resampling.rows(rng)
        covariates = None if problem.covariates is None else problem.covariates[rows]
        own, *others = summary.given(covariates, groups)(datasets[:, rows])
        values.append(own - sum(others) / max(n_fitted, 1))
    found = np.array(values)[np.isfinite(values).all(axis=1)]
    if len(found) < len(values) / 2:
        raise ValueError(
            "The summaries of most bootstrap samples are not finite. Use cov_type='model'."
        )
    # The mean of the fitted data sets has its own noise.
    share = n_fitted / (n_fitted + 1) or 1
    return DataCovariance(covariance(found) * resampling.correction * share, resampling.dof)


def _aligned(fitted: list[np.ndarray], problem: Problem) -> list[np.ndarray]:
    if any(len(dataset) != len(problem.compared) for dataset in fitted):
        raise ValueError(
            "For errors from the data, the simulator must give a row for each row of X. Otherwise "
            "use cov_type='model'."
        )
    return fitted


def check_usable(
    estimate: DataCovariance, weights: str | np.ndarray, names: list[str], dim: int
) -> None:
    """Raise if a moment has no variance, or there are too few groups or blocks for the task."""
    if constant := [name for name, v in zip(names, np.diag(estimate.matrix), strict=True) if not v]:
        raise ValueError(
            f"The variance of {first_few(constant)} comes out as zero. Drop those moments, "
            "give them a variance in moments_cov, or use cov_type='model'."
        )
    if estimate.dof < dim:
        raise ValueError(
            f"The errors of {dim} parameter(s) need more groups or blocks: these are worth "
            f"{estimate.dof:.1f} degrees of freedom. Use finer ones, or cov_type='model'."
        )
    if Weighting(weights).is_optimal and len(names) > estimate.dof:
        raise ValueError(
            f"The covariance of {len(names)} moments rests on {estimate.dof:.0f} degrees of "
            "freedom, too few groups or blocks to invert it. Use weights='diagonal', fewer "
            "moments, a shorter block_length, or cov_type='model'."
        )


@dataclass(frozen=True, eq=False)
class _OfTerms:
    terms: Callable[[np.ndarray], np.ndarray | None]
    centre: np.ndarray | int  # (n, f): the terms' means given the covariates; or 0
    resampling: Resampling

    def __call__(self, datasets: np.ndarray) -> np.ndarray:
        return np.array([self._covariance(np.asarray(self.terms(x))).ravel() for x in datasets])

    def _covariance(self, terms: np.ndarray) -> np.ndarray:
        terms = terms - self.centre
        if self.resampling.groups is None:
            return newey_west(terms, self.resampling.block_length)
        return clustered(terms, self.resampling.groups)


def newey_west(terms: np.ndarray, block_length: int) -> np.ndarray:
    """The covariance of the mean of ``terms`` ``(n, f)``, with lag j weighted by 1 - j / length.

    That is the share of the windows of this length that hold two terms j apart.
    """
    totals = np.cumsum(terms - terms.mean(axis=0), axis=0)
    padding = np.zeros((block_length, terms.shape[1]))
    windows = np.vstack([totals, padding]) - np.vstack([padding, totals])
    return windows.T @ windows / (block_length * len(terms) ** 2)


def clustered(terms: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Liang and Zeger's covariance of the mean of ``terms`` ``(n, f)``, times G / (G - 1)."""
    if len(terms) != len(groups):
        raise ValueError(
            f"A data set has {len(terms)} rows and groups has {len(groups)}. For clustered errors "
            "the simulator must give a row for each label; otherwise use cov_type='model'."
        )
    members = sparse.csc_array((np.ones(len(groups)), groups, np.arange(len(groups) + 1)))
    sums = members @ (terms - terms.mean(axis=0))
    return sums.T @ sums * len(sums) / (len(sums) - 1) / len(terms) ** 2
