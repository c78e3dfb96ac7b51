"""What estimators share: checking input, running simulations, and storing results."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from skabc.posterior import Posterior
from skabc.prior import Prior
from skabc.samplers import Particles
from skabc.scoring import predictive_score
from skabc.simulation import Simulation
from skabc.simulator import Simulator
from skabc.validation import check_count, check_data, check_rng
from skabc.weights import resample

# Rounds in which `sample` replaces failed simulations before it gives up.
_SAMPLE_ROUNDS = 100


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
        """
        data = self._select_data(X, y)
        observed = self._check_data(data)
        prior = self._check_prior()
        cautions: list[str] = []
        # Results are set together at the end, so a fit that fails leaves the last one whole.
        results = self._fit(observed, prior, check_rng(self.random_state), cautions)
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)
        self.__dict__.update(results, prior_=prior, observed_=observed, warnings_=cautions)
        validate_data(self, _table(data, observed), skip_check_array=True)
        for caution in cautions:
            warnings.warn(caution, ConvergenceWarning, stacklevel=2)
        return self

    @abstractmethod
    def _fit(
        self, observed: np.ndarray, prior: Prior, rng: np.random.Generator, cautions: list[str]
    ) -> dict[str, Any]:
        """Return the fitted attributes, and append to ``cautions`` what the user must be told."""

    def _select_data(self, X: Any, y: Any) -> Any:
        if X is None and y is None:
            raise ValueError("No data were given. Call fit(data).")
        if X is not None and y is not None:
            raise ValueError(
                "Both X and y were given, but the simulator models one sample and takes no "
                "covariates X. Pass that sample alone: fit(y)."
            )
        return y if X is None else X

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
        simulator = Simulator(self.simulator, observed.shape, self._allows_missing())
        return Simulation(
            simulator, prior, rng, budget=budget, n_jobs=self.n_jobs, verbose=self.verbose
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

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """The posterior's table: mean, sd, credible interval and Monte Carlo error."""
        check_is_fitted(self)
        return self.posterior_.summary(level)

    def sample(self, n_datasets: int = 1, random_state: Any = None) -> Any:
        """Simulate data sets from the posterior predictive distribution.

        Failed simulations are replaced. ``random_state`` defaults to the estimator's.

        Returns
        -------
        ndarray of shape (n_datasets, n) or (n_datasets, n, k)
            Or a list of arrays, if the simulator's samples differ in length.
        """
        check_is_fitted(self)
        n_datasets = check_count(n_datasets, "n_datasets")
        rng = check_rng(self.random_state if random_state is None else random_state)
        datasets: list[np.ndarray] = []
        simulation = self._simulation(self.observed_, self.prior_, rng, _SAMPLE_ROUNDS * n_datasets)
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

    def score(self, X: Any = None, y: Any = None) -> float:
        """Minus the energy score of the posterior predictive on held-out rows: higher is better.

        It does not depend on the estimator's distance, so it can compare any two estimators. It
        treats the rows as independent.
        """
        check_is_fitted(self)
        data = self._select_data(X, y)
        held_out = check_data(data)
        validate_data(self, _table(data, held_out), skip_check_array=True, reset=False)
        return predictive_score(self.sample, len(self.observed_), held_out)


@dataclass(repr=False, eq=False, kw_only=True)
class SimulatingEstimator(Estimator):
    """The base of estimators that fit by simulation."""

    n_simulations: int = 500_000

    def _budget(self) -> int:
        return check_count(self.n_simulations, "n_simulations", 10)

    def _simulation_results(self, simulation: Simulation) -> dict[str, Any]:
        return {"n_simulations_": simulation.n_spent, "n_failed_": simulation.n_failed}


def _table(data: Any, checked: np.ndarray) -> Any:
    """The data in the form from which scikit-learn reads the number and names of columns."""
    return data if isinstance(data, pd.DataFrame) else checked.reshape(len(checked), -1)
