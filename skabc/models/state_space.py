"""A statsmodels state-space model as a simulator."""

import copy
import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from skabc.models.base import Model
from skabc.problem.prior import Prior

# An eigenvalue below this share of the largest is negative, and not just rounded so.
_NEGATIVE = -1e-9


@dataclass(repr=False, eq=False)
class StateSpace(Model):
    """Simulates from a statsmodels state-space model, one series at a time.

    The parameters have the names in ``model.param_names``, such as "ar.L1" and "sigma2". There is
    no default prior. The first state follows the model's own initialisation, so give a model that
    is not stationary a known one, with ``model.ssm.initialize_known``. Parameters
    that give a negative variance, or a stationary start that does not exist, are rejected.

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
        if (first := _first_state(self._copy, vector := self._vector(parameters))) is None:
            return np.full((size, ssm.k_endog), np.nan).squeeze()
        # Drawn here, since statsmodels takes a singular covariance for its own root.
        series = self._copy.simulate(
            vector,
            size,
            measurement_shocks=_normal(ssm.obs_cov, size, rng),
            state_shocks=_normal(ssm.state_cov, size, rng),
            initial_state=first[0] + _normal(first[1][..., None], 1, rng)[0],
        )
        return np.asarray(series)

    def log_likelihood(self, y: np.ndarray, **parameters: float) -> float:
        """The log density of a series, by the Kalman filter. The parameters are numbers."""
        model, vector = self._bound_to(y), self._vector(parameters)
        return -np.inf if _first_state(model, vector) is None else float(model.loglike(vector))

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


def _first_state(model: Any, vector: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The mean and covariance of the first state; None if the parameters give no law."""
    model.update(vector)
    try:
        mean, _, covariance = model.ssm.initialization(model=model.ssm)
    except ValueError:  # Not stationary.
        return None
    for matrices in covariance[..., None], model.ssm.obs_cov, model.ssm.state_cov:
        if not np.isfinite(matrices).all():
            return None
        values = np.linalg.eigvalsh(matrices.T)
        if values.min() < _NEGATIVE * values.max():
            return None
    return mean, covariance


def _normal(covariances: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Rows ``(size, k)`` with the covariances ``(k, k, 1)``, or ``(k, k, n)`` if they vary."""
    values, vectors = np.linalg.eigh(covariances.T[:size])
    return np.matvec(
        vectors, np.sqrt(values.clip(0)) * rng.standard_normal((size, len(covariances)))
    )
