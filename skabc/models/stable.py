"""The stable distribution."""

import numpy as np
from scipy import stats

from skabc.models.base import Model, Size, Value
from skabc.problem.prior import Prior

# The formula is 0/0 at alpha = 1, where the law is continuous; this close it keeps nine digits.
_NEAR_ONE = 1e-7


class Stable(Model):
    """Independent stable observations: index ``alpha``, skewness ``beta``, ``gamma`` and ``delta``.

    ``gamma`` is the scale and ``delta`` the location in Nolan's parameterisation S0, which is
    continuous in ``alpha``; alpha = 2 gives N(delta, 2 gamma²). The default prior is
    alpha ~ U(0.5, 2), beta ~ U(-1, 1), gamma ~ U(0, 10) and delta ~ N(0, 10²).

    References
    ----------
    Chambers, Mallows and Stuck (1976), JASA 71, 340-344.
    """

    @property
    def default_prior(self) -> Prior:
        return Prior(
            {
                "alpha": stats.uniform(0.5, 1.5),
                "beta": stats.uniform(-1, 2),
                "gamma": stats.uniform(0, 10),
                "delta": stats.norm(0, 10),
            }
        )

    def __call__(
        self,
        alpha: Value,
        beta: Value,
        gamma: Value,
        delta: Value,
        size: Size,
        rng: np.random.Generator,
    ) -> np.ndarray:
        valid = np.greater(alpha, 0) & (alpha <= 2) & (np.abs(beta) <= 1) & (gamma >= 0)
        alpha = np.where(np.abs(alpha - 1) < _NEAR_ONE, 1 + _NEAR_ONE, alpha)
        alpha = np.where(valid, alpha, np.nan)
        skew = beta * np.tan(0.5 * np.pi * alpha)
        angle = rng.uniform(-0.5 * np.pi, 0.5 * np.pi, size)
        rest = (1 - alpha) * angle
        secant = 1 / np.cos(angle)
        ratio = (np.cos(rest) + skew * np.sin(rest)) * secant / rng.standard_exponential(size)
        angle *= alpha
        x = (np.sin(angle) + skew * np.cos(angle)) * secant * ratio ** (1 / alpha - 1)
        return delta + gamma * (x - skew)
