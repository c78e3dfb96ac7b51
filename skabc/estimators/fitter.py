"""What every fit shares: checking input, running simulations, and storing results."""

import copy
import inspect
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from skabc.covariates import check_aligned, check_covariates
from skabc.posterior import Posterior
from skabc.prior import Prior
from skabc.samplers import Particles
from skabc.simulation import Simulation
from skabc.simulation.checkpoint import Checkpoint
from skabc.simulator import Simulator, Step
from skabc.table import Table
from skabc.validation import as_table, check_data, check_rng, column_names


@dataclass(repr=False, eq=False)
class Fitter(BaseEstimator, ABC):
    """The part of `Estimator` that fits."""

    simulator: Callable[..., Any]
    prior: Any = None
    _: KW_ONLY
    n_jobs: int | None = None
    random_state: Any = None
    verbose: bool | str = "auto"

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Fit the model to data, given as ``fit(data)`` or ``fit(y=data)``.

        The data are a list, array, Series or DataFrame of numbers, with one row per observation.
        ``fit(X, y)`` is a regression: the simulator must have an argument ``X``, and simulates y
        given those covariates.
        """
        prior = self._check_prior()
        data = self._select_data(X, y)
        observed = self._check_data(data)
        covariates = self._check_covariates(X, y, len(observed))
        table = as_table(data, observed) if covariates is None else as_table(X, covariates)
        validate_data(BaseEstimator(), table, skip_check_array=True)  # Refuses bad column names.
        rng = check_rng(self.random_state)
        cautions: list[str] = []
        with self._open_checkpoint(observed, covariates, prior, rng, cautions) as checkpoint:
            compared, steps, prepared = self._prepare(observed, covariates, rng)
            working = self._simulating(observed.shape, covariates, column_names(data), steps)
            working._checkpoint = checkpoint
            results = prepared | working._fit(compared, prior, rng, cautions)
        # Results are set together at the end, so a fit that fails leaves the last one whole.
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)
        self.__dict__.update(results, prior_=prior, observed_=observed, warnings_=cautions)
        self._setting: dict[str, Any] = working._setting
        validate_data(self, table, skip_check_array=True)
        for caution in cautions:
            warnings.warn(caution, ConvergenceWarning, stacklevel=2)
        return self

    @abstractmethod
    def _fit(
        self, observed: np.ndarray, prior: Prior, rng: np.random.Generator, cautions: list[str]
    ) -> dict[str, Any]:
        """Return the fitted attributes, and append to ``cautions`` what the user must be told.

        ``observed`` has passed the transformer, as will the data sets of `_simulation`. This runs
        on a copy of the estimator.
        """

    def _prepare(
        self, observed: np.ndarray, covariates: np.ndarray | None, rng: np.random.Generator
    ) -> tuple[np.ndarray, list[Step], dict[str, Any]]:
        """The sample that `_fit` sees, the steps that made it, and their fitted attributes."""
        return observed, [], {}

    def _open_checkpoint(
        self,
        observed: np.ndarray,
        covariates: np.ndarray | None,
        prior: Prior,
        rng: np.random.Generator,
        cautions: list[str],
    ) -> AbstractContextManager[Checkpoint | None]:
        """The checkpoint of a fit to these data, if it has one."""
        return nullcontext()

    def _simulating(
        self,
        shape: tuple[int, ...],
        covariates: np.ndarray | None,
        names: list[str] | None,
        steps: Sequence[Step] = (),
    ) -> Self:
        """A copy whose `_simulation` makes data sets of this shape, and applies these steps."""
        working = copy.copy(self)
        working._setting = {
            "shape": shape,
            "covariates": covariates,
            "names": names,
            "steps": tuple(steps),
        }
        return working

    def _takes_covariates(self) -> bool:
        return False

    def _check_covariates(self, X: Any, y: Any, n_rows: int) -> np.ndarray | None:
        if X is not None and y is not None:
            check_aligned(X, y)
            return check_covariates(X, n_rows)
        if self._takes_covariates():
            argument = inspect.signature(self.simulator).parameters["X"]
            if argument.default is argument.empty:
                raise ValueError(
                    "The simulator has an argument X, so it needs covariates. Pass both X and y."
                )
        return None

    def _select_data(self, X: Any, y: Any) -> Any:
        if X is None and y is None:
            raise ValueError("No data were given. Call fit(data).")
        if X is not None and y is not None and not self._takes_covariates():
            raise ValueError(
                "Both X and y were given, but the model is of one sample and takes no covariates. "
                "Pass that sample alone, fit(y); a regression needs a simulator with an argument X."
            )
        return X if y is None else y

    def _check_data(self, data: Any) -> np.ndarray:
        return check_data(data, allow_missing=self._allows_missing())

    def _allows_missing(self) -> bool:
        """Whether NaN in the observed and simulated data means "missing"."""
        return False

    def _check_prior(self) -> Prior:
        prior = self.prior
        if isinstance(self.simulator, Mapping | Prior):
            raise TypeError(
                "The first argument is a prior. Pass the simulator, and then the prior."
            )
        if prior is None:
            prior = getattr(self.simulator, "default_prior", None)
        if prior is None:
            raise ValueError(
                "No prior was given, and only built-in models bring their own. Pass a dict such "
                "as prior={'mu': scipy.stats.norm(0, 1)}."
            )
        if isinstance(self.simulator, type):
            raise TypeError(f"The model is a class. Pass an instance: {self.simulator.__name__}().")
        return prior if isinstance(prior, Prior) else Prior(prior)

    def _simulation(
        self, observed: np.ndarray, prior: Prior, rng: np.random.Generator, budget: int
    ) -> Simulation:
        setting = getattr(self, "_setting", {"shape": observed.shape})
        simulator = Simulator(self.simulator, allow_missing=self._allows_missing(), **setting)
        return Simulation(
            simulator,
            prior,
            rng,
            budget=budget,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
            checkpoint=getattr(self, "_checkpoint", None),
        )

    def _posterior_results(
        self, particles: Particles, prior: Prior, rng: np.random.Generator
    ) -> dict[str, Any]:
        posterior = Posterior(
            prior.values(particles.points),
            particles.weights,
            prior.names,
            bounds=prior.bounds,
            discrete=prior.discrete,
            n_chains=particles.n_chains,
            random_state=rng,
        )
        return {
            "posterior_": posterior,
            "params_": posterior.mean().rename(None),
            "history_": pd.DataFrame(particles.history).rename_axis("round"),
            "_points": particles.points,
            "_weights": particles.weights,
        }

    def summary(self, level: float = 0.95) -> Table:
        """The posterior's table, a DataFrame, with notes on what the fit cost and any warning."""
        check_is_fitted(self)
        return self.posterior_.summary(level).with_notes(*self._notes())

    def _notes(self) -> list[str]:
        return [f"Warning: {caution}" for caution in self.warnings_]
