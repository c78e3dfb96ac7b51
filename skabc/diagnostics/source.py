"""What the checks take from an estimator: its model, its data, and simulations like them."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skabc.estimators.base import Estimator
from skabc.estimators.exact import ExactBayes
from skabc.model_selection.fits import final_step
from skabc.prior import Prior
from skabc.simulation import Simulation
from skabc.validation import column_names

# Simulations that may be tried for each data set that is wanted.
_TRIES = 200


def check_estimator(estimator: Any, *, fitted: bool) -> Any:
    """The estimator, or the last step of a pipeline: the one whose data the simulator models."""
    step = final_step(estimator)
    if not isinstance(step, Estimator):
        raise TypeError(
            "Expected an estimator of skabc, such as HellingerABC(simulator, prior), or a pipeline "
            f"that ends in one; got {type(step).__name__}."
        )
    if fitted:
        check_is_fitted(step)
    return step


@dataclass(frozen=True)
class Source:
    """An estimator's model, set to simulate data like the observed, before any transformer."""

    estimator: Any
    prior: Prior
    observed: np.ndarray
    covariates: np.ndarray | None
    labels: list[str]  # one for each column

    @classmethod
    def from_fit(cls, estimator: Any) -> Self:
        """For the data that an estimator was fitted to."""
        step = check_estimator(estimator, fitted=True)
        covariates = step._setting["covariates"]
        names = step._setting["names"]
        return cls(step, step.prior_, step.observed_, covariates, _labels(names, step.observed_))

    @classmethod
    def from_data(cls, estimator: Any, X: Any, y: Any) -> Self:
        """For data given as to ``fit``."""
        step = check_estimator(estimator, fitted=False)
        data = step._select_data(X, y)
        observed = step._check_data(data)
        covariates = step._check_covariates(X, y, len(observed))
        labels = _labels(column_names(data), observed)
        return cls(step, step._check_prior(), observed, covariates, labels)

    @classmethod
    def from_data_or_fit(cls, estimator: Any, X: Any, y: Any) -> Self:
        """For the data if any are given, and otherwise for those of the fit."""
        if X is not None or y is not None:
            return cls.from_data(estimator, X, y)
        if not hasattr(check_estimator(estimator, fitted=False), "observed_"):
            raise ValueError(
                "There are no data to imitate. Pass them, or fit the estimator first. For "
                "check_calibration, their number of rows is enough."
            )
        return cls.from_fit(estimator)

    def simulation(self, budget: int, rng: np.random.Generator, steps: Any = ()) -> Simulation:
        """The model's simulations, to be used as a context manager."""
        if isinstance(self.estimator, ExactBayes) and not self.estimator._simulates():
            raise TypeError(
                "This check simulates data, but ExactBayes was given only a log-likelihood. Give "
                "it a model: an object that simulates when called, with a log_likelihood method."
            )
        working = self.estimator._simulating(
            self.observed.shape, self.covariates, self.labels, steps
        )
        return working._simulation(self.observed, self.prior, rng, budget)

    def from_prior(self, size: int, rng: np.random.Generator) -> tuple[np.ndarray, list[Any], int]:
        """Parameter values ``(size, len(names))``, a data set for each, and how many failed."""
        values: list[np.ndarray] = []
        datasets: list[np.ndarray] = []
        with self.simulation(_TRIES * size, rng) as simulation:
            simulation.expect(size)
            while 0 < (missing := size - len(datasets)) <= simulation.remaining:
                # One at a time, to know which of them failed.
                for point in self.prior.draw_inside(missing, rng)[0][:, None]:
                    for dataset in simulation.datasets(point):
                        values.append(self.prior.values(point)[0])
                        datasets.append(dataset)
        if missing:
            raise ValueError(
                f"{simulation.n_failed:,} of {simulation.n_spent:,} simulations from the prior "
                "failed, too many to replace. Narrow the prior to where the simulator works."
            )
        return np.array(values), datasets, simulation.n_failed

    def arguments(self, dataset: np.ndarray) -> tuple[np.ndarray, ...]:
        """What ``fit`` takes for a simulated data set."""
        return (dataset,) if self.covariates is None else (self.covariates, dataset)


def _labels(names: Any, observed: np.ndarray) -> list[str]:
    if names is not None:
        return [str(name) for name in names]
    return ["value"] if observed.ndim == 1 else [f"column {j}" for j in range(observed.shape[1])]
