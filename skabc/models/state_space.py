"""A statsmodels state-space model as a simulator."""

import copy
import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from skabc.models.base import Model
from skabc.problem.prior import Prior


@dataclass(repr=False, eq=False)
class StateSpace(Model):
    """Simulates from a statsmodels state-space model, one series at a time.

    The parameters have the names in ``model.param_names``, such as "ar.L1" and "sigma2". There is
    no default prior. The first state follows the model's own initialisation, so give a model that
    is not stationary a known one, with ``model.ssm.initialize_known``.

    Parameters
    ----------
    model : statsmodels.tsa.statespace.mlemodel.MLEModel
        Such as ``SARIMAX(y, order=(1, 0, 1))`` or ``VARMAX(frame)``. It is not changed.
    """

    model: Any
    is_vectorized = False

    def __setattr__(self, name: str, value: Any) -> None:
        self.__dict__.pop("_copy", None)
        super().__setattr__(name, value)

    @functools.cached_property
    def _copy(self) -> Any:
        """The model to work on: statsmodels writes each parameter vector into it."""
        if not hasattr(self.model, "ssm"):
            raise TypeError(
                "StateSpace takes a statsmodels state-space model that is not yet fitted, such as "
                f"SARIMAX(y); got {type(self.model).__name__}. For results, pass results.model."
            )
        return copy.deepcopy(self.model)

    @property
    def default_prior(self) -> Prior:
        raise ValueError(
            f"StateSpace has no default prior. Pass one for {', '.join(self._copy.param_names)}."
        )

    def __call__(self, *, size: int, rng: np.random.Generator, **parameters: float) -> np.ndarray:
        ssm = self._copy.ssm
        series = self._copy.simulate(
            self._vector(parameters),
            size,
            measurement_shocks=rng.standard_normal((size, ssm.k_endog)),
            state_shocks=rng.standard_normal((size, ssm.k_posdef)),
            initial_state=rng.standard_normal(ssm.k_states),
            pretransformed_measurement_shocks=False,
            pretransformed_state_shocks=False,
            pretransformed_initial_state=False,
        )
        return np.asarray(series)

    def log_likelihood(self, y: np.ndarray, **parameters: float) -> float:
        """The log density of a series, by the Kalman filter. The parameters are numbers."""
        return float(self._bound_to(y).loglike(self._vector(parameters)))

    def _bound_to(self, y: np.ndarray) -> Any:
        model = self._copy
        if np.array_equal(model.endog.ravel(), np.ravel(y), equal_nan=True):
            return model
        # A clone keeps only the constructor's options: not the regressors, or a known first state.
        # ARIMA adds its trend to the regressors, and would add it again.
        regressors = getattr(model, "_input_exog", model.data.orig_exog)
        other = model.clone(y, exog=None if regressors is None else np.asarray(regressors))
        other.ssm.initialization = copy.deepcopy(model.ssm.initialization)
        other.loglikelihood_burn = model.loglikelihood_burn
        return other

    def _vector(self, parameters: dict[str, float]) -> np.ndarray:
        names = self._copy.param_names
        if set(parameters) != set(names):
            raise TypeError(
                f"The state-space model has the parameters {', '.join(names)}; got "
                f"{', '.join(parameters)}. Name them so in the prior."
            )
        return np.array([parameters[name] for name in names])
