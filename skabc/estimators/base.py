"""The base of all estimators: a fit, and the samples, predictions and score that follow."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import RegressorTags, Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from skabc.covariates import check_covariates, conditional_score
from skabc.estimators.fitter import Fitter
from skabc.scoring import predictive_score
from skabc.validation import as_table, check_count, check_rng
from skabc.weights import resample

# Rounds in which `sample` replaces failed simulations before it gives up.
_SAMPLE_ROUNDS = 100
# Data sets behind a regression's prediction, whose Monte Carlo error is then 2% of the noise's sd.
_N_PREDICTED = 2500
# Numbers that a prediction holds at once.
_PREDICTED_NUMBERS = 5_000_000


@dataclass(repr=False, eq=False)
class Estimator(Fitter):
    """The base of all estimators. Subclasses are dataclasses, and implement `_fit`."""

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
        simulation = self._simulating(shape, covariates, self._setting["names"])._simulation(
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
