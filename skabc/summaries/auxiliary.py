"""Indirect inference: summaries from an auxiliary statsmodels model.

References
----------
Gouriéroux, Monfort and Renault (1993), Journal of Applied Econometrics 8, S85-S118.
Gallant and Tauchen (1996), Econometric Theory 12, 657-681.
"""

import inspect
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skabc.summaries.base import Summary
from skabc.summaries.function import bind_covariates, rebound
from skabc.utils.threads import caught_warnings


@dataclass(repr=False, eq=False)
class _Auxiliary(Summary):
    model: Callable[..., Any]
    fit_options: dict[str, Any] | None = None

    @abstractmethod
    def _statistics(self, model: Any) -> Any:
        """The summary of the data set on which ``model`` was built."""

    def fit(self, observed: np.ndarray, pilot: Any = None) -> Self:
        if not callable(self.model):
            raise TypeError(
                "model must build a statsmodels model from a data set, such as "
                f"lambda y: AutoReg(y, lags=2); got {type(self.model).__name__}."
            )
        self.build_ = bind_covariates(self.model, pilot)
        model = self.build_(observed.copy())
        if not hasattr(model, "fit"):
            raise TypeError(
                f"model returned {type(model).__name__}, which has no fit method. Return the "
                "statsmodels model itself, without fitting it."
            )
        self.params_, self.n_outcomes_ = self._estimate(model), getattr(model, "J", None)
        names = getattr(model, "param_names", None) or getattr(model, "exog_names", None) or []
        if len(names) != len(self.params_):
            names = [f"auxiliary[{j}]" for j in range(len(self.params_))]
        self.names_ = list(map(str, names))
        return self

    def given(self, covariates: np.ndarray | None, groups: np.ndarray | None) -> Self:
        return rebound(self, "build_", self.model, covariates, groups)

    def _estimate(self, model: Any) -> np.ndarray:
        quiet = {"disp": False} if "disp" in inspect.signature(model.fit).parameters else {}
        # A multinomial model has a column for each outcome, and its score takes them in turn.
        return np.ravel(model.fit(**quiet | (self.fit_options or {})).params, "F").astype(float)

    def compute(self, datasets: np.ndarray) -> np.ndarray:
        values = np.full((len(datasets), len(self.names_)), np.nan)
        # Data from a corner of the prior often trouble the auxiliary model.
        with caught_warnings():
            for row, data in enumerate(datasets.copy()):
                try:
                    # With a category absent, a multinomial score would broadcast over the rest.
                    if getattr(model := self.build_(data), "J", None) == self.n_outcomes_:
                        values[row] = self._statistics(model)
                except ValueError:  # Such as a singular matrix, or counts that are all zero.
                    continue
        return values


class AuxiliaryEstimates(_Auxiliary):
    """The estimates of an auxiliary model, which is fitted to every simulated data set.

    A fit takes a millisecond or far more, so lower the estimator's ``n_simulations``, or use
    `AuxiliaryScore`. A data set that statsmodels cannot fit counts as a failed simulation.

    Parameters
    ----------
    model : callable
        Builds the statsmodels model from a data set, as ``lambda y: AutoReg(y, lags=2)`` does.
        In a regression it may take the covariates too: ``lambda y, X: OLS(y, X)``.
    fit_options : dict, optional
        Keyword arguments for the model's ``fit``.
    """

    def _statistics(self, model: Any) -> np.ndarray:
        return self._estimate(model)


class AuxiliaryScore(_Auxiliary):
    """The mean score of an auxiliary model, at its estimates from the observed data.

    The model is fitted once. The observed summary is zero, to the precision of that fit.

    Parameters
    ----------
    model, fit_options
        As for `AuxiliaryEstimates`. The model needs a ``score`` method.
    """

    def fit(self, observed: np.ndarray, pilot: Any = None) -> Self:
        super().fit(observed, pilot)
        model = self.build_(observed.copy())
        try:
            size = len(self._statistics(model))
        except (AttributeError, NotImplementedError):
            size = 0
        if size != len(self.params_):
            raise TypeError(
                f"{type(model).__name__} gives no score for each of its parameters. Use "
                "AuxiliaryEstimates, or another auxiliary model."
            )
        self.names_ = [f"score {name}" for name in self.names_]
        return self

    def _statistics(self, model: Any) -> np.ndarray:
        return np.ravel(_untransformed(model).score(self.params_)) / len(model.endog)

    def terms(self, data: np.ndarray) -> np.ndarray | None:
        model = _untransformed(self.build_(data.copy()))
        try:
            scores = np.reshape(model.score_obs(self.params_), (-1, len(self.params_)))
        except (AttributeError, NotImplementedError):
            return None
        # A model that conditions on the first values has no terms for them.
        return np.pad(scores * len(data) / len(model.endog), ((len(data) - len(scores), 0), (0, 0)))


def _untransformed(model: Any) -> Any:
    """Until it is fitted, statsmodels' negative binomial takes the logarithm of its dispersion."""
    if hasattr(model, "_transparams"):
        model._transparams = False
    return model
