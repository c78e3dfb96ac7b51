"""The normal distribution."""

import numpy as np
from scipy import stats

from skabc.models.base import Model, Size, Value
from skabc.problem.prior import Prior


class Normal(Model):
    """Independent normal observations with mean ``mu`` and standard deviation ``sigma``.

    The default prior is mu ~ N(0, 100²) and sigma ~ U(0, 50): give your own for data on a
    larger scale.
    """

    @property
    def default_prior(self) -> Prior:
        return Prior({"mu": stats.norm(0, 100), "sigma": stats.uniform(0, 50)})

    def __call__(self, mu: Value, sigma: Value, size: Size, rng: np.random.Generator) -> np.ndarray:
        x = rng.standard_normal(size)
        x *= sigma
        x += mu
        return x

    def log_likelihood(self, y: np.ndarray, mu: Value, sigma: Value) -> np.ndarray:
        """The log density of a sample ``(n,)``, for numbers or for parameters ``(batch, 1)``."""
        return log_density(np.asarray(y), mu, sigma).sum(axis=-1)


def log_density(y: np.ndarray, mu: Value, sigma: Value) -> np.ndarray:
    """The normal log density, without the cost of a call to SciPy."""
    return -0.5 * ((y - mu) / sigma) ** 2 - np.log(np.sqrt(2 * np.pi) * sigma)
