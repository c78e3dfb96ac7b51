"""The g-and-k distribution."""

import numpy as np
from scipy import stats

from skabc.models.base import Model, Size, Value
from skabc.prior import Prior

# The customary overall asymmetry; it keeps the quantile function increasing for k ≥ 0.
_C = 0.8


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
