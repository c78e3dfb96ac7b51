"""The normal distribution."""

import numpy as np
from scipy import stats

from skabc.models.base import Model, Size, Value
from skabc.prior import Prior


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
