"""The GARCH(1,1) model."""

import numpy as np
from scipy import special, stats

from skabc.models.base import Model, Size, Value, as_shape
from skabc.models.recurrence import accumulate
from skabc.problem.prior import Prior
from skabc.utils.validation import check_option

# The first variance is a sum over past shocks, taken until the rest adds this share on average.
_REMAINDER = 1e-3
# Past shocks drawn at a time: few at first, since most series forget quickly.
_BLOCKS = (16, 32, 64, 128, 256, 512, 1024, 2048, 4096)


class GARCH(Model):
    """y[t] = mu + e[t], with e[t] = s[t] z[t] and s[t]² = omega + alpha e[t-1]² + beta s[t-1]².

    The shocks z have variance 1: they are normal, or Student's t if ``nu`` is given. The series
    starts from its stationary law; it is NaN unless omega > 0, alpha and beta are not negative,
    alpha + beta < 1 and nu > 2. The default prior is uniform on that region, with omega < 1: it
    suits daily returns in percent. The first variance sums past shocks until the rest would add
    0.1%, or over 8,176 of them; the rest enters by its mean.

    Parameters
    ----------
    errors : {"normal", "t"}, default="normal"
        With "t", the default prior has ``nu`` too: uniform from 2.5 to 30.
    mean : bool, default=False
        Whether it has ``mu``, which is standard normal.
    """

    def __init__(self, errors: str = "normal", mean: bool = False) -> None:
        self.errors, self.mean = errors, mean

    @property
    def default_prior(self) -> Prior:
        check_option(self.errors, "errors", ("normal", "t"))
        laws = {"mu": stats.norm(0, 1)} if self.mean else {}
        laws |= dict.fromkeys(["omega", "alpha", "beta"], stats.uniform(0, 1))
        laws |= {"nu": stats.uniform(2.5, 27.5)} if self.errors == "t" else {}
        return Prior(laws, _is_stationary)

    def __call__(
        self,
        omega: Value,
        alpha: Value,
        beta: Value,
        size: Size,
        rng: np.random.Generator,
        mu: Value = 0.0,
        nu: Value | None = None,
    ) -> np.ndarray:
        shape, nu = as_shape(size), self._checked(nu)
        omega = np.where(_is_stationary(omega, alpha, beta), omega, np.nan)
        z = _shocks(rng, nu, shape)
        factors = np.roll(z, 1, axis=-1)
        factors *= factors
        factors *= alpha
        factors += beta
        variances = np.full(shape, omega)
        given = (omega, alpha, beta) if nu is None else (omega, alpha, beta, nu)
        columns = (np.broadcast_to(x, (*shape[:-1], 1)).ravel() for x in given)
        variances[..., 0] = _stationary_variances(rng, *columns).reshape(shape[:-1])
        z *= np.sqrt(accumulate(variances, factors))
        z += mu
        return z

    def log_likelihood(
        self,
        y: np.ndarray,
        omega: Value,
        alpha: Value,
        beta: Value,
        mu: Value = 0.0,
        nu: Value | None = None,
    ) -> np.ndarray:
        """The log density of a series ``(n,)``, given that s[0]² is the unconditional variance.

        The parameters are numbers, or arrays ``(batch, 1)``.
        """
        omega, nu = np.where(_is_stationary(omega, alpha, beta), omega, np.nan), self._checked(nu)
        squares = np.square(y - mu)
        variances = omega + alpha * np.roll(squares, 1, axis=-1)
        variances[..., :1] = omega / (1 - alpha - beta)
        accumulate(variances, beta)
        if nu is None:
            return -0.5 * (np.log(2 * np.pi * variances) + squares / variances).sum(axis=-1)
        spreads = (nu - 2) * variances
        terms = np.log(spreads) + (nu + 1) * np.log1p(squares / spreads)
        return -(terms / 2 + special.betaln(0.5, nu / 2)).sum(axis=-1)

    def _checked(self, nu: Value | None) -> Value | None:
        if nu is None and self.errors == "t":
            raise ValueError("GARCH(errors='t') needs nu, its degrees of freedom, in the prior.")
        return None if nu is None else np.where(np.greater(nu, 2), nu, np.nan)


def _shocks(rng: np.random.Generator, nu: Value | None, shape: tuple[int, ...]) -> np.ndarray:
    if nu is None:
        return rng.standard_normal(shape)
    return rng.standard_t(np.nan_to_num(nu, nan=3), shape) * np.sqrt(1 - 2 / nu)


def _is_stationary(omega: Value, alpha: Value, beta: Value) -> np.ndarray:
    return np.greater(omega, 0) & (alpha >= 0) & (beta >= 0) & (alpha + beta < 1)


def _stationary_variances(
    rng: np.random.Generator,
    omega: np.ndarray,
    alpha: np.ndarray,
    beta: np.ndarray,
    nu: np.ndarray | None = None,
) -> np.ndarray:
    """omega (1 + a1 + a1 a2 + ...), where a = alpha z² + beta. What is left enters by its mean."""
    mean = omega / (1 - alpha - beta)
    total, weight = np.zeros(len(omega)), np.ones(len(omega))
    for block in _BLOCKS:
        rows = np.flatnonzero(weight * mean > _REMAINDER * total)
        if not len(rows):
            break
        z = _shocks(rng, None if nu is None else nu[rows, None], (len(rows), block))
        products = np.cumprod(alpha[rows, None] * z * z + beta[rows, None], axis=1)
        total[rows] += weight[rows] * omega[rows] * (1 + products[:, :-1].sum(axis=1))
        weight[rows] *= products[:, -1]
    return total + weight * mean
