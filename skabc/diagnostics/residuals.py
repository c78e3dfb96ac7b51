"""What `check_fit` compares: statistics of a learned likelihood's residuals, if there is one."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse, stats

from skabc.methods.aspects import DESCRIPTIONS as OF_ROWS
from skabc.methods.aspects import Aspects
from skabc.methods.forecasting.one_step import residuals
from skabc.methods.forecasting.predictor import Predictor
from skabc.problem import Problem
from skabc.simulation import Statistic
from skabc.utils.autocorrelation import standardise

DESCRIPTIONS = OF_ROWS | {"groups": "level or spread that a group's rows share"}
# More covariates would drown a misfit in noise.
_MAX_COVARIATES = 10


def residuals_of(estimator: Any) -> Callable[[np.ndarray], np.ndarray] | None:
    """A map from data sets to their normal scores given each row's context, if rows have one."""
    problem = estimator.problem_
    if not hasattr(estimator, "likelihood_") or problem.steps or estimator.structure_ == "vector":
        return None
    learned = estimator.likelihood_.learned
    if learned.encoder.context.exchangeable or learned.encoder.length is not None:
        return None
    points, values = estimator.particles_.points, estimator.posterior_.particles
    offsets = stats.rankdata(values, axis=0) - len(values) / 2
    central = points[[np.vecdot(offsets, offsets).argmin()]]
    point = learned.inputs.space.coordinates(central)
    return functools.partial(residuals, Predictor(learned, problem), point)


class Statistics:
    """`Aspects` of data sets or of their residuals; those of any groups; and the user's ``own``.

    Data and simulations pass the same map to residuals, so its errors cost power but not level.
    """

    def __init__(
        self,
        problem: Problem,
        pilot: list[np.ndarray],
        to_residuals: Callable[[np.ndarray], np.ndarray] | None,
        lags: int,
        own: Statistic | None,
    ) -> None:
        self._to_residuals, self._own = to_residuals, own
        observed, *pilot = self._mapped([problem.observed, *pilot])
        self._aspects = Aspects(observed, pilot, problem.covariates, lags, None)
        self.are_residuals = bool(to_residuals or self._aspects.residuals)
        self._members, self._design = None, np.empty((0, 0))
        if problem.groups is not None and not self._aspects.ragged:
            members = sparse.csr_array(
                (np.ones(len(observed)), (problem.groups, range(len(observed))))
            )
            sizes = members.sum(axis=1)[:, None]
            self._members, self._design = members / np.sqrt(sizes), np.empty((len(sizes), 0))
            if problem.covariates is not None:
                means = members @ problem.covariates.reshape(len(observed), -1) / sizes
                self._design = standardise(stats.rankdata(means.T[:_MAX_COVARIATES], axis=1)).T
        others = self._others(problem.observed[None], observed[None])
        labels = [name for name, part in others.items() for _ in range(part.shape[1])]
        self.groups = np.append(self._aspects.groups, labels)

    def _mapped(self, datasets: list[np.ndarray]) -> list[np.ndarray]:
        return list(self._to_residuals(np.array(datasets))) if self._to_residuals else datasets

    def prepare(self, datasets: list[np.ndarray]) -> list[np.ndarray]:
        """The values that are checked."""
        return list(map(self._aspects.prepare, self._mapped(datasets)))

    def __call__(self, datasets: np.ndarray) -> np.ndarray:
        mapped = self._to_residuals(datasets) if self._to_residuals else datasets
        return np.hstack([self._aspects(mapped), *self._others(datasets, mapped).values()])

    def _others(self, datasets: np.ndarray, mapped: np.ndarray) -> dict[str, np.ndarray]:
        parts = {}
        if self._members is not None:
            columns = np.atleast_3d(self._aspects.prepare(mapped)).transpose(2, 0, 1)
            level = standardise(
                np.stack([f(x) for f, x in zip(self._aspects.scores, columns, strict=True)], 1)
            )
            both = np.hstack([level, standardise(np.abs(level))])
            sums = (self._members @ both.reshape(-1, both.shape[2]).T).T.reshape(
                *both.shape[:2], -1
            )
            # The variance between groups, and their levels against their own mean covariates.
            parts["groups"] = np.dstack(
                [np.log(np.mean(sums**2, axis=2) + 1e-9), sums @ self._design]
            )
        if self._own is not None:
            parts["statistics"] = self._own(datasets)
        return {name: part.reshape(len(datasets), -1) for name, part in parts.items()}
