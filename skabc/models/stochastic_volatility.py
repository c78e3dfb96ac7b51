"""The log-normal stochastic volatility model."""

import numpy as np
from scipy import stats

from skabc.models.base import Model, Size, Value
from skabc.models.recurrence import accumulate
from skabc.problem.prior import Prior

# The default prior's bound on the mean log variance: near rho = 1 the series would overflow.
_MAX_LEVEL = 25


class StochasticVolatility(Model):
    """y[t] = exp(h[t] / 2) u[t], with h[t] = omega + rho h[t - 1] + sigma_v v[t].

    u and v are independent standard normals. h starts from its stationary law, which needs
    |rho| < 1. The default prior is omega ~ N(0, 2²), rho ~ U(0, 1) and sigma_v ~ U(0, 1), with the
    mean of h, omega / (1 - rho), within ±25. It suits returns as fractions or as percentages.
    """

    @property
    def default_prior(self) -> Prior:
        unit = stats.uniform(0, 1)
        return Prior({"omega": stats.norm(0, 2), "rho": unit, "sigma_v": unit}, _has_moderate_level)

    @np.errstate(invalid="ignore", divide="ignore")
    def __call__(
        self, omega: Value, rho: Value, sigma_v: Value, size: Size, rng: np.random.Generator
    ) -> np.ndarray:
        rho = np.where(np.abs(rho) < 1, rho, np.nan)
        h = rng.standard_normal(size)
        h[..., :1] /= np.sqrt(1 - rho**2)
        accumulate(h, rho)
        h *= 0.5 * sigma_v
        h += 0.5 * omega / (1 - rho)
        np.exp(h, out=h)
        h *= rng.standard_normal(size)
        return h


def _has_moderate_level(omega: np.ndarray, rho: np.ndarray) -> np.ndarray:
    return np.abs(omega) < _MAX_LEVEL * (1 - rho)
