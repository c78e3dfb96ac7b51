"""Gaussian autoregressive moving-average processes."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, stats

from skabc.models.base import Model, Size, Value, as_shape
from skabc.models.recurrence import accumulate, solve_band
from skabc.problem.prior import Prior
from skabc.utils.validation import check_count


class _LinearProcess(Model):
    """Coefficients are arrays ``(..., order)``, where ``...`` is the batch, if there is one."""

    @abstractmethod
    def _orders(self) -> tuple[int, int]:
        """The autoregressive and the moving-average order."""

    def __call__(
        self,
        *,
        size: Size,
        rng: np.random.Generator,
        mu: Value = 0.0,
        sigma: Value = 1.0,
        **coefficients: Value,
    ) -> np.ndarray:
        *batch, n = as_shape(size)
        phi, theta = self._coefficients(coefficients, tuple(batch))
        y = _filter(rng.standard_normal((*batch, n + theta.shape[-1])), phi, theta)
        if np.any(sigma != 1):
            y *= sigma
        if np.any(mu):
            y += mu
        return y

    def log_likelihood(
        self, y: np.ndarray, mu: Value = 0.0, sigma: Value = 1.0, **coefficients: Value
    ) -> np.ndarray:
        """The exact log density of a series ``(n,)``, for numbers or parameters ``(batch, 1)``."""
        batch = np.broadcast_shapes(*map(np.shape, (mu, sigma, *coefficients.values())))[:-1]
        phi, theta = self._coefficients(coefficients, batch)
        y = np.asarray(y, float)
        valid = _is_stationary(phi)[..., None] & np.greater(sigma, 0)
        phi, sigma = np.where(valid, phi, 0), np.where(valid, sigma, 1)
        terms = _log_densities(np.broadcast_to((y - mu) / sigma, (*batch, len(y))), phi, theta)
        return np.where(valid, terms - np.log(sigma), np.nan).sum(axis=-1)

    def _coefficients(self, given: dict[str, Value], batch: tuple[int, ...]) -> list[np.ndarray]:
        p, q = self._orders()
        names = _names("phi", p) + _names("theta", q)
        if set(given) != set(names):
            raise TypeError(
                f"{self!r} has the parameters {', '.join([*names, 'mu'])} and sigma, of which the "
                f"last two are optional; got {', '.join(given)}. Name them so in the prior."
            )
        values = np.empty((*batch, p + q))
        for j, name in enumerate(names):
            values[..., j : j + 1] = given[name]
        return [values[..., :p], values[..., p:]]


@dataclass(repr=False, eq=False)
class MovingAverage(_LinearProcess):
    """y[t] = e[t] + theta1 e[t - 1] + theta2 e[t - 2] + ..., with standard normal e.

    The default prior lives on the invertible region. It is uniform up to order 2, and above that
    N(0, 1 / order) for each coefficient. A prior may also name a mean ``mu`` and the standard
    deviation ``sigma`` of e.

    Parameters
    ----------
    order : int, default=1
    """

    order: int = 1

    def _orders(self) -> tuple[int, int]:
        return 0, check_count(self.order, "order")

    @property
    def default_prior(self) -> Prior:
        return Prior(_coefficient_priors("theta", self._orders()[1]), is_stationary_and_invertible)


@dataclass(repr=False, eq=False)
class ARMA(_LinearProcess):
    """y = mu + x, with x[t] = phi1 x[t - 1] + ... + e[t] + theta1 e[t - 1] + ..., e ~ N(0, sigma²).

    The series starts from its stationary law; where there is none, it is NaN. The default prior
    of each set of coefficients is that of `MovingAverage`, on the stationary and invertible
    region, with mu ~ N(0, 10²) and sigma ~ U(0, 10).

    Parameters
    ----------
    p, q : int, default=1
        The autoregressive and the moving-average order. Either may be 0.
    """

    p: int = 1
    q: int = 1

    def _orders(self) -> tuple[int, int]:
        return check_count(self.p, "p", 0), check_count(self.q, "q", 0)

    @property
    def default_prior(self) -> Prior:
        p, q = self._orders()
        priors = _coefficient_priors("phi", p) | _coefficient_priors("theta", q)
        priors |= {"mu": stats.norm(0, 10), "sigma": stats.uniform(0, 10)}
        return Prior(priors, is_stationary_and_invertible if p + q else None)


def is_stationary_and_invertible(**parameters: np.ndarray) -> np.ndarray:
    """The constraint of the default priors, on arrays of draws of phi1, ... and theta1, ...."""
    allowed = np.array(True)
    for stem, sign in (("phi", 1), ("theta", -1)):
        if names := _names(stem, sum(name.startswith(stem) for name in parameters)):
            columns = np.stack([parameters[name] for name in names], axis=-1)
            allowed = allowed & _is_stationary(sign * columns)
    return allowed


def _names(stem: str, order: int) -> list[str]:
    return [f"{stem}{j}" for j in range(1, order + 1)]


def _coefficient_priors(stem: str, order: int) -> dict[str, Any]:
    # At higher orders the region is too small a part of its bounding box to find by rejection.
    if order > 2:
        return dict.fromkeys(_names(stem, order), stats.norm(0, order**-0.5))
    bounds = zip(_names(stem, order), (order, 1), strict=False)
    return {name: stats.uniform(-bound, 2 * bound) for name, bound in bounds}


@np.errstate(all="ignore")
def _predictors(phi: np.ndarray) -> list[np.ndarray]:
    """The best linear predictor from 1, ..., p past values: Durbin-Levinson, run backward.

    The last coefficient of each is a partial autocorrelation.
    """
    predictors: list[np.ndarray] = []
    while phi.shape[-1]:
        predictors.insert(0, phi)
        rest, last = phi[..., :-1], phi[..., -1:]
        phi = (rest + last * rest[..., ::-1]) / (1 - last**2)
    return predictors


def _is_stationary(phi: np.ndarray) -> np.ndarray:
    stationary = np.ones(phi.shape[:-1], bool)
    for predictor in _predictors(phi):
        stationary &= np.abs(predictor[..., -1]) < 1
    return stationary


def _filter(noise: np.ndarray, phi: np.ndarray, theta: np.ndarray) -> np.ndarray:
    """A stationary series ``(..., n)`` from unit noise ``(..., n + q)``, which is overwritten."""
    x = _autoregress(noise, phi) if phi.shape[-1] else noise
    windows = np.lib.stride_tricks.sliding_window_view(x, theta.shape[-1] + 1, axis=-1)
    return np.einsum("...tj,...j->...t", windows, _with_one(theta)[..., ::-1])


def _with_one(coefficients: np.ndarray) -> np.ndarray:
    return np.concatenate([np.ones((*coefficients.shape[:-1], 1)), coefficients], axis=-1)


def _autoregress(noise: np.ndarray, phi: np.ndarray) -> np.ndarray:
    """Each of the first p values follows its best predictor from the values before it."""
    n, p = noise.shape[-1], phi.shape[-1]
    stationary = _is_stationary(phi)
    phi = np.where(stationary[..., None], phi, 0)
    predictors = _predictors(phi)
    for t, predictor in enumerate(predictors):
        noise[..., : t + 1] /= np.sqrt(1 - predictor[..., -1:] ** 2)
    if p == 1:
        x = accumulate(noise, phi)
    else:
        band = np.zeros((*noise.shape, p + 1))
        band[..., 0] = 1
        for lag in range(1, min(p + 1, n)):
            band[..., : n - lag, lag] = -phi[..., lag - 1 : lag]
            for t in range(lag, min(p, n)):
                band[..., t - lag, lag] = -predictors[t - 1][..., lag - 1]
        x = solve_band(band, noise)
    return x if stationary.all() else np.where(stationary[..., None], x, np.nan)


def _whiten_ar(y: np.ndarray, phi: np.ndarray) -> np.ndarray:
    """y[t] - phi1 y[t - 1] - ..., taking the values before the start as zero."""
    w = y.copy()
    for lag in range(1, phi.shape[-1] + 1):
        w[..., lag:] -= phi[..., lag - 1 : lag] * y[..., :-lag]
    return w


def _log_densities(y: np.ndarray, phi: np.ndarray, theta: np.ndarray) -> np.ndarray:
    """The log density of each value given those before it, for unit noise.

    After `_whiten_ar` the series is a moving average from its p-th value on, so its covariance is
    banded (Ansley, 1979, Biometrika 66, 59-65).
    """
    n, p, q = y.shape[-1], phi.shape[-1], theta.shape[-1]
    band = np.zeros((*y.shape, min(max(p, q + 1), n)))
    weights = _with_one(theta)
    for lag in range(min(q + 1, n)):
        covariance = np.vecdot(weights[..., lag:], weights[..., : q + 1 - lag])
        band[..., : n - lag, lag] = covariance[..., None]
    if p:
        # The covariance of the first values, from their response to each shock.
        m = min(p + q, n)
        shocks = np.broadcast_to(np.eye(m + q), (*y.shape[:-1], m + q, m + q)).copy()
        phis, thetas = phi[..., None, :], theta[..., None, :]
        responses = _whiten_ar(_filter(shocks, phis, thetas), phis)
        corner = responses.mT @ responses
        for lag in range(band.shape[-1]):
            band[..., : m - lag, lag] = np.diagonal(corner, lag, -2, -1)
    joined = linalg.cholesky_banded(band.reshape(-1, band.shape[-1]).T, lower=True)
    root = joined.T.reshape(band.shape)
    errors = solve_band(root, _whiten_ar(y, phi))
    return -0.5 * errors**2 - np.log(np.sqrt(2 * np.pi) * root[..., 0])
