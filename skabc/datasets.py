"""Seeded data sets for studies. The defaults are the settings of Frazier (2020)."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skabc.models import GAndK, NormalMixture
from skabc.utils.data import check_data
from skabc.utils.validation import check_count, check_number, check_rng

__all__ = [
    "contaminate",
    "make_g_and_k",
    "make_moving_average",
    "make_normal_mixture",
    "make_stochastic_volatility",
]


def make_normal_mixture(
    n_samples: int = 100,
    *,
    mu: float = -2.0,
    omega: float = 0.5,
    sigma1: float = 1.0,
    sigma2: float = 1.0,
    random_state: Any = None,
) -> np.ndarray:
    """Independent draws from (1 - omega) N(mu, sigma1²) + omega N(-mu, sigma2²)."""
    return NormalMixture()(
        _finite(mu, "mu"),
        _share(omega, "omega"),
        _finite(sigma1, "sigma1", 0),
        _finite(sigma2, "sigma2", 0),
        check_count(n_samples, "n_samples"),
        check_rng(random_state),
    )


def make_g_and_k(
    n_samples: int = 100,
    *,
    a: float = 3.0,
    b: float = 1.0,
    g: float = 2.0,
    k: float = 0.5,
    random_state: Any = None,
) -> np.ndarray:
    """Independent draws from the g-and-k distribution; see `skabc.models.GAndK`."""
    return GAndK()(
        _finite(a, "a"),
        _finite(b, "b", 0),
        _finite(g, "g"),
        _finite(k, "k", -0.5),
        check_count(n_samples, "n_samples"),
        check_rng(random_state),
    )


def contaminate(
    data: ArrayLike,
    *,
    alpha: float = 0.05,
    zeta: ArrayLike = 9.0,
    nu: float = 0.01,
    random_state: Any = None,
) -> np.ndarray:
    """A copy of a sample in which each row is, with probability ``alpha``, drawn from N(zeta, nu).

    Parameters
    ----------
    data : array of shape (n,) or (n, k)
    alpha : float, default=0.05
        Rows are replaced independently, so their number is binomial.
    zeta : float or array of shape (k,), default=9
        The outliers' mean.
    nu : float, default=0.01
        Their variance, in each column.
    random_state : int or numpy.random.Generator, optional
        With one seed, the rows replaced at a smaller ``alpha`` are also replaced at a larger.

    Examples
    --------
    >>> contaminate([1, 2, 3], alpha=1, zeta=9, nu=0)
    array([9., 9., 9.])
    """
    sample = check_data(data, allow_missing=True).reshape(np.shape(data)).copy()
    alpha, nu, centre = _share(alpha, "alpha"), _finite(nu, "nu", 0), np.asarray(zeta, float)
    if centre.shape not in ((), sample.shape[1:]) or not np.isfinite(centre).all():
        raise ValueError(f"zeta must be a finite number, or one for each column; got {zeta!r}.")
    # A stream of its own: the seed that made the data must not also pick which rows go.
    rng = np.random.default_rng(check_rng(random_state).integers(2**63, size=2))
    replaced = rng.random(len(sample)) < alpha
    sample[replaced] = rng.normal(centre, np.sqrt(nu), sample.shape)[replaced]
    return sample


def make_moving_average(
    n_samples: int = 100,
    *,
    theta: float | Sequence[float] = (0.6, 0.2),
    random_state: Any = None,
) -> np.ndarray:
    """A stationary series y[t] = e[t] + theta[0] e[t-1] + ..., with standard normal e."""
    from statsmodels.tsa.arima_process import ArmaProcess

    coefficients = [_finite(value, "theta") for value in np.atleast_1d(theta).tolist()]
    return ArmaProcess(ma=[1, *coefficients]).generate_sample(
        check_count(n_samples, "n_samples"),
        distrvs=check_rng(random_state).standard_normal,
        burnin=len(coefficients),
    )


def make_stochastic_volatility(
    n_samples: int = 1000,
    *,
    omega: float = -0.736,
    rho: float = 0.9,
    sigma_v: float = 0.36,
    random_state: Any = None,
) -> np.ndarray:
    """A stationary series y[t] = exp(h[t] / 2) u[t], h[t] = omega + rho h[t-1] + sigma_v v[t].

    u and v are independent and standard normal.
    """
    from statsmodels.tsa.arima_process import ArmaProcess

    n_samples, rng = check_count(n_samples, "n_samples"), check_rng(random_state)
    if abs(_finite(rho, "rho")) >= 1:
        raise ValueError(f"rho must lie between -1 and 1, for a stationary series; got {rho!r}.")
    shocks = rng.normal(0, _finite(sigma_v, "sigma_v", 0), n_samples)
    shocks[0] /= np.sqrt(1 - rho**2)  # The first has the stationary variance: no burn-in.
    deviations = ArmaProcess(ar=[1, -rho]).generate_sample(n_samples, distrvs=lambda size: shocks)
    log_variances = _finite(omega, "omega") / (1 - rho) + deviations
    return np.exp(log_variances / 2) * rng.standard_normal(n_samples)


def _finite(value: Any, name: str, minimum: float = -np.inf) -> float:
    if not isinstance(value, Real) or not np.isfinite(float(value)):
        raise ValueError(f"{name} must be a finite number; got {value!r}.")
    return check_number(value, name, minimum)


def _share(value: Any, name: str) -> float:
    if not 0 <= _finite(value, name) <= 1:
        raise ValueError(f"{name} must be a fraction from 0 to 1; got {value!r}.")
    return float(value)
