"""The two-component normal mixture of Frazier (2020)."""

import numpy as np
from scipy import stats

from skabc.models.base import Model, Size, Value
from skabc.models.normal import log_density
from skabc.problem.prior import Prior


class NormalMixture(Model):
    """(1 - omega) N(mu, sigma1²) + omega N(-mu, sigma2²).

    The default prior is mu ~ N(0, 1) restricted to mu < 0, omega ~ U(0, 1), and sigma1, sigma2 ~
    U(0, 10). Without that restriction the posterior has two mirror-image modes, since
    (-mu, 1 - omega, sigma2, sigma1) gives the same distribution.
    """

    @property
    def default_prior(self) -> Prior:
        sigma = stats.uniform(0, 10)
        mu = stats.truncnorm(-np.inf, 0)
        return Prior({"mu": mu, "omega": stats.uniform(0, 1), "sigma1": sigma, "sigma2": sigma})

    def __call__(
        self,
        mu: Value,
        omega: Value,
        sigma1: Value,
        sigma2: Value,
        size: Size,
        rng: np.random.Generator,
    ) -> np.ndarray:
        # The first component plus, for some, the step to the second: faster than np.where.
        x = rng.standard_normal(size)
        step = x * (sigma2 - sigma1)
        step -= 2 * mu
        step *= rng.random(size) < omega
        x *= sigma1
        x += mu
        x += step
        return x

    @np.errstate(divide="ignore")  # omega may be 0 or 1
    def log_likelihood(
        self, y: np.ndarray, mu: Value, omega: Value, sigma1: Value, sigma2: Value
    ) -> np.ndarray:
        """The log density of a sample ``(n,)``, for numbers or for parameters ``(batch, 1)``."""
        first = np.log1p(-omega) + log_density(np.asarray(y), mu, sigma1)
        second = np.log(omega) + log_density(np.asarray(y), -mu, sigma2)
        # Several times as fast as np.logaddexp; the floor spares exp its slow path for underflow.
        gap = np.minimum(np.abs(first - second), 50)
        return (np.maximum(first, second) + np.log(1 + np.exp(-gap))).sum(axis=-1)
