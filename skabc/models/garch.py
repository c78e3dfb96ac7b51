"""The GARCH(1,1) model."""

import numpy as np
from scipy import stats

from skabc.models.base import Model, Size, Value, as_shape
from skabc.models.recurrence import accumulate
from skabc.problem.prior import Prior

# The first variance is a sum over past shocks, taken until the rest adds this share on average.
_REMAINDER = 1e-3
# Past shocks drawn at a time: few at first, since most series forget quickly.
_BLOCKS = (16, 32, 64, 128, 256, 512, 1024, 2048, 4096)


class GARCH(Model):
    """y[t] = s[t] z[t], with s[t]² = omega + alpha y[t - 1]² + beta s[t - 1]², z standard normal.

    The series starts from its stationary law; it is NaN unless omega > 0, alpha and beta are not
    negative, and alpha + beta < 1. The default prior is uniform on that region, with omega < 1: it
    suits daily returns in percent.
    """

    @property
    def default_prior(self) -> Prior:
        return Prior(dict.fromkeys(["omega", "alpha", "beta"], stats.uniform(0, 1)), _is_stationary)

    def __call__(
        self, omega: Value, alpha: Value, beta: Value, size: Size, rng: np.random.Generator
    ) -> np.ndarray:
        shape = as_shape(size)
        omega = np.where(_is_stationary(omega, alpha, beta), omega, np.nan)
        z = rng.standard_normal(shape)
        factors = np.roll(z, 1, axis=-1)
        factors *= factors
        factors *= alpha
        factors += beta
        variances = np.full(shape, omega)
        columns = (np.broadcast_to(x, (*shape[:-1], 1)).ravel() for x in (omega, alpha, beta))
        variances[..., 0] = _stationary_variances(rng, *columns).reshape(shape[:-1])
        z *= np.sqrt(accumulate(variances, factors))
        return z

    def log_likelihood(self, y: np.ndarray, omega: Value, alpha: Value, beta: Value) -> np.ndarray:
        """The log density of a series ``(n,)``, given that s[0]² is the unconditional variance.

        The parameters are numbers, or arrays ``(batch, 1)``.
        """
        omega = np.where(_is_stationary(omega, alpha, beta), omega, np.nan)
        squares = np.square(y)
        variances = omega + alpha * np.roll(squares, 1)
        variances[..., :1] = omega / (1 - alpha - beta)
        accumulate(variances, beta)
        return -0.5 * (np.log(2 * np.pi * variances) + squares / variances).sum(axis=-1)


def _is_stationary(omega: Value, alpha: Value, beta: Value) -> np.ndarray:
    return np.greater(omega, 0) & (alpha >= 0) & (beta >= 0) & (alpha + beta < 1)


def _stationary_variances(
    rng: np.random.Generator, omega: np.ndarray, alpha: np.ndarray, beta: np.ndarray
) -> np.ndarray:
    """omega (1 + a1 + a1 a2 + ...), where a = alpha z² + beta. What is left enters by its mean."""
    mean = omega / (1 - alpha - beta)
    total, weight = np.zeros(len(omega)), np.ones(len(omega))
    for block in _BLOCKS:
        rows = np.flatnonzero(weight * mean > _REMAINDER * total)
        if not len(rows):
            break
        z = rng.standard_normal((len(rows), block))
        products = np.cumprod(alpha[rows, None] * z * z + beta[rows, None], axis=1)
        total[rows] += weight[rows] * omega[rows] * (1 + products[:, :-1].sum(axis=1))
        weight[rows] *= products[:, -1]
    return total + weight * mean
