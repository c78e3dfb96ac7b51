"""The g-and-k distribution."""

import numpy as np
from scipy import stats

from skabc.models.base import Model, Size, Value
from skabc.problem.prior import Prior

# The customary overall asymmetry; it keeps the quantile function increasing for k ≥ 0.
_C = 0.8
# Newton's method stops at this error in log |x - a|. Bisection alone would within the steps.
_PRECISION, _MAX_STEPS = 1e-8, 60
# For k < 0 the quantile function may fall somewhere; it is checked at these values of |z|.
_CHECKED = np.geomspace(0.01, 100, 200)


class GAndK(Model):
    """x = a + b (1 + 0.8 tanh(g z / 2)) z (1 + z²)^k, with z standard normal.

    The parameters are location ``a``, scale ``b``, skewness ``g`` and kurtosis ``k``. The
    default prior, that of Frazier (2020), is uniform on (0, 10) for each: give your own for data
    that may have a negative median or skewness, or another scale.

    Examples
    --------
    >>> GAndK()(a=3, b=1, g=2, k=0.5, size=100, rng=np.random.default_rng(0)).shape
    (100,)
    """

    @property
    def default_prior(self) -> Prior:
        return Prior(dict.fromkeys("abgk", stats.uniform(0, 10)))

    def __call__(
        self,
        a: Value,
        b: Value,
        g: Value,
        k: Value,
        size: Size,
        rng: np.random.Generator,
    ) -> np.ndarray:
        return transform(rng.standard_normal(size), a, b, g, k)

    @np.errstate(all="ignore")
    def log_likelihood(self, y: np.ndarray, a: Value, b: Value, g: Value, k: Value) -> np.ndarray:
        """The log density of a sample ``(n,)``, for numbers or for parameters ``(batch, 1)``.

        The density is φ(z) / Q'(z), at the z for which the quantile function Q gives y. The
        result is NaN for parameters at which Q does not increase.
        """
        u = (np.asarray(y) - a) / b
        log_u = np.log(np.maximum(np.abs(u), 1e-300))
        log_z, slope = _invert(*np.broadcast_arrays(log_u, 0.5 * g * np.sign(u), k))
        terms = log_z - log_u - 0.5 * np.exp(2 * log_z) - np.log(np.sqrt(2 * np.pi) * b * slope)
        if np.any(k < 0):
            slopes = _log_quantile(np.log(_CHECKED), -0.5 * np.abs(g), k)[1]
            terms = np.where((slopes > 0).all(axis=-1, keepdims=True), terms, np.nan)
        return terms.sum(axis=-1)


def transform(z: np.ndarray, a: Value, b: Value, g: Value, k: Value) -> np.ndarray:
    """The g-and-k quantile at the normal quantile ``z``, which has the shape of the result."""
    # In place, and with exp and log for the power: this is most of the cost of a fit.
    tails = z * z
    tails += 1
    np.log(tails, out=tails)
    tails *= k
    np.exp(tails, out=tails)
    x = z * (0.5 * g)
    np.tanh(x, out=x)
    x += 1 / _C
    x *= tails
    x *= z
    x *= _C * b
    x += a
    return x


def _log_quantile(log_z: np.ndarray, skew: Value, k: Value) -> tuple[np.ndarray, np.ndarray]:
    """log |(Q - a) / b| and its derivative in log |z|, where ``skew`` is g sign(z) / 2."""
    z = np.exp(log_z)
    tails, tilt = 1 + z * z, skew * z
    tanh = np.tanh(tilt)
    factor = 1 + _C * tanh
    slope = 1 + 2 * k * (1 - 1 / tails) + _C * tilt * (1 - tanh * tanh) / factor
    return log_z + k * np.log(tails) + np.log(factor), slope


def _invert(target: np.ndarray, skew: np.ndarray, k: np.ndarray) -> np.ndarray:
    """Solve `_log_quantile` = target by Newton's method in a bracket: log |z|, and the slope.

    On these axes the function is within a bounded distance of two straight lines.
    """
    shape = target.shape
    target, skew, k = target.ravel(), skew.ravel(), k.ravel()

    def along_lines(value: np.ndarray) -> np.ndarray:
        return np.minimum(value, 0) + np.maximum(value, 0) / (1 + 2 * k)

    lower = along_lines(target - np.log(1 + _C) - np.log(2) * np.maximum(k, 0))
    upper = along_lines(target - np.log(1 - _C) - np.log(2) * np.minimum(k, 0))
    log_z = along_lines(target - np.log(1 + _C * np.tanh(skew * np.exp(along_lines(target)))))
    result, active = np.full((2, target.size), np.nan), np.arange(target.size)
    for _ in range(_MAX_STEPS):
        value, slope = _log_quantile(log_z, skew, k)
        error = value - target
        unsolved = np.abs(error) > _PRECISION
        if 2 * np.count_nonzero(unsolved) < len(active):
            result[0, active], result[1, active] = log_z, slope
            keep = np.flatnonzero(unsolved)
            if not len(keep):
                break
            active, log_z, error, slope, target, skew, k, lower, upper = (
                x.take(keep) for x in (active, log_z, error, slope, target, skew, k, lower, upper)
            )
        lower, upper = np.where(error < 0, log_z, lower), np.where(error > 0, log_z, upper)
        step = error / slope
        # A step over most of the bracket could be part of a cycle.
        safe = (np.abs(step) <= 0.75 * (upper - lower)) & (slope > 0)
        log_z = np.where(safe, log_z - step, 0.5 * (lower + upper))
    return result.reshape(2, *shape)
