"""What estimators share: checking input, running simulations, and storing results."""

import copy
import inspect
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import RegressorTags, Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from skabc.covariates import check_covariates, conditional_score
from skabc.posterior import Posterior
from skabc.prior import Prior
from skabc.samplers import Particles
from skabc.scoring import predictive_score
from skabc.simulation import Simulation
from skabc.simulation.checkpoint import Checkpoint
from skabc.simulator import Simulator, Step
from skabc.table import Table
from skabc.validation import as_table, check_count, check_data, check_rng, column_names
from skabc.weights import resample

# Rounds in which `sample` replaces failed simulations before it gives up.
_SAMPLE_ROUNDS = 100
# Data sets behind a regression's prediction, whose Monte Carlo error is then 2% of the noise's sd.
_N_PREDICTED = 2500
# Numbers that a prediction holds at once.
_PREDICTED_NUMBERS = 5_000_000


@dataclass(repr=False, eq=False)
class Estimator(BaseEstimator, ABC):
    """The base of all estimators. Subclasses are dataclasses, and implement `_fit`."""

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
        data = self._select_data(X, y)
        observed = self._check_data(data)
        covariates = self._check_covariates(X, y, len(observed))
        table = as_table(data, observed) if covariates is None else as_table(X, covariates)
        validate_data(BaseEstimator(), table, skip_check_array=True)  # Refuses bad column names.
        prior = self._check_prior()
        rng = check_rng(self.random_state)
        cautions: list[str] = []
        with self._open_checkpoint(observed, covariates, prior, rng, cautions) as checkpoint:
            compared, steps, prepared = self._prepare(observed, covariates, rng)
            working = self._simulating(observed.shape, covariates, steps)
            working._checkpoint = checkpoint
            results = prepared | working._fit(compared, prior, rng, cautions)
        # Results are set together at the end, so a fit that fails leaves the last one whole.
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)
        self.__dict__.update(results, prior_=prior, observed_=observed, warnings_=cautions)
        self._setting: dict[str, Any] = working._setting
        self._column_names = column_names(data)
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
        self, shape: tuple[int, ...], covariates: np.ndarray | None, steps: Sequence[Step] = ()
    ) -> Self:
        """A copy whose `_simulation` makes data sets of this shape, and applies these steps."""
        working = copy.copy(self)
        working._setting = {"shape": shape, "covariates": covariates, "steps": tuple(steps)}
        return working

    def _takes_covariates(self) -> bool:
        return False

    def _check_covariates(self, X: Any, y: Any, n_rows: int) -> np.ndarray | None:
        if X is not None and y is not None:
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

    def sample(self, n_datasets: int = 1, random_state: Any = None, *, X: Any = None) -> Any:
        """Simulate data sets from the posterior predictive distribution.

        Failed simulations are replaced. ``random_state`` defaults to the estimator's. The data sets
        are on the scale of the data, before any transformer. In a regression they are for the
        covariates ``X``: by default, those of the fit.

        Returns
        -------
        ndarray of shape (n_datasets, n) or (n_datasets, n, k)
            Or a list of arrays, if the simulator's samples differ in length.
        """
        check_is_fitted(self)
        n_datasets = check_count(n_datasets, "n_datasets")
        rng = check_rng(self.random_state if random_state is None else random_state)
        shape, covariates = self.observed_.shape, self._setting["covariates"]
        if X is not None:
            covariates = self._new_covariates(X)
            shape = len(covariates), *shape[1:]
        datasets: list[np.ndarray] = []
        simulation = self._simulating(shape, covariates)._simulation(
            self.observed_, self.prior_, rng, _SAMPLE_ROUNDS * n_datasets
        )
        simulation.expect(n_datasets)
        with simulation:
            while (missing := n_datasets - len(datasets)) and simulation.remaining >= missing:
                datasets += simulation.datasets(self._points[resample(self._weights, missing, rng)])
        if missing:
            raise ValueError(
                f"{simulation.n_failed:,} of {simulation.n_spent:,} simulations from the fitted "
                "model failed, too many to replace. Make the simulator return finite values there."
            )
        return np.array(datasets) if len(set(map(len, datasets))) == 1 else datasets

    def _new_covariates(self, X: Any) -> np.ndarray:
        fitted = self._setting["covariates"]
        if fitted is None:
            raise ValueError("The estimator was fitted without covariates. Call fit(X, y) first.")
        covariates = check_covariates(X)
        validate_data(self, as_table(X, covariates), skip_check_array=True, reset=False)
        return covariates.reshape(-1, *fitted.shape[1:])

    def _predictive_mean(self, X: Any, statistic: Callable[[np.ndarray], Any]) -> Any:
        """Average a statistic of predictive data sets at X, a few at a time.

        The seed is fixed, so that a fit has one prediction and one score.
        """
        check_is_fitted(self)
        n_rows, rng = len(self._new_covariates(X)), np.random.default_rng(0)
        size = min(max(_PREDICTED_NUMBERS // (n_rows * self.observed_[0].size), 2), _N_PREDICTED)
        total, n_blocks = 0.0, _N_PREDICTED // size
        for _ in range(n_blocks):
            datasets = self.sample(size, rng, X=X)
            if isinstance(datasets, list) or datasets.shape[1] != n_rows:
                raise ValueError("To predict, the simulator must return a row for each row of X.")
            total += statistic(datasets)
        return total / n_blocks

    @available_if(lambda self: self._takes_covariates())
    def predict(self, X: Any) -> np.ndarray:
        """The posterior predictive mean of y at each row of ``X``, by simulation.

        For quantiles, or a model whose mean does not exist, use ``sample(n, X=X)``.
        """
        return self._predictive_mean(X, lambda datasets: np.nanmean(datasets, axis=0))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self._takes_covariates():
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
            tags.target_tags.required = tags.target_tags.multi_output = True
        return tags

    def score(self, X: Any = None, y: Any = None) -> float:
        """Minus the energy score of the posterior predictive on held-out rows: higher is better.

        It does not depend on the estimator's distance, so it can compare any two estimators. It
        treats the rows as independent. In a regression, each row of y is scored against the
        predictive distribution at its own covariates.
        """
        check_is_fitted(self)
        data = self._select_data(X, y)
        held_out = self._check_data(data)
        if self._check_covariates(X, y, len(held_out)) is not None:
            if held_out.shape[1:] != self.observed_.shape[1:]:
                raise ValueError(f"y has shape {held_out.shape}, but had {self.observed_.shape}.")
            return self._predictive_mean(X, lambda datasets: conditional_score(datasets, held_out))
        validate_data(self, as_table(data, held_out), skip_check_array=True, reset=False)
        return predictive_score(self.sample, len(self.observed_), held_out)
