"""The M/G/1 queue."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from skabc.models.base import Model, Size, Value, as_shape
from skabc.problem.prior import Prior
from skabc.utils.validation import check_option

# A backlog of this many services for each departure, plus the constant, will not clear.
_ENDLESS_PER_DEPARTURE, _ENDLESS = 10, 1000


@dataclass(repr=False, eq=False)
class MG1Queue(Model):
    """Times between departures from a queue with one server and Poisson arrivals at ``rate``.

    A service takes a time uniform from ``shortest`` to ``shortest + spread``. The default prior is
    shortest ~ U(0, 10), spread ~ U(0, 10) and rate ~ U(0, 1/3).

    Parameters
    ----------
    start : {"stationary", "empty"}, default="stationary"
        A queue whose arrivals outrun its service has no stationary law. It then starts with an
        endless backlog, which is the limit as the load rises to 1.
    """

    start: str = "stationary"

    @property
    def default_prior(self) -> Prior:
        time = stats.uniform(0, 10)
        return Prior({"shortest": time, "spread": time, "rate": stats.uniform(0, 1 / 3)})

    def __call__(
        self, shortest: Value, spread: Value, rate: Value, size: Size, rng: np.random.Generator
    ) -> np.ndarray:
        check_option(self.start, "start", ("stationary", "empty"))
        shape = as_shape(size)
        valid = np.greater_equal(shortest, 0) & (spread >= 0) & (rate > 0)
        rate = np.where(valid, rate, np.nan)
        services = shortest + spread * rng.random(shape)
        # How far each arrival is behind the work before it; the running maximum is the idle time.
        lateness = rng.standard_exponential(shape) / rate
        lateness[..., 1:] -= services[..., :-1]
        if self.start == "stationary":
            first = (*shape[:-1], 1)
            columns = (np.broadcast_to(x, first).ravel() for x in (shortest, spread, rate))
            lateness[..., :1] -= _stationary_stays(rng, shape[-1], *columns).reshape(first)
        idle = np.maximum.accumulate(np.maximum(lateness.cumsum(axis=-1), 0), axis=-1)
        return services + np.diff(idle, axis=-1, prepend=0)


def _stationary_stays(
    rng: np.random.Generator, n: int, shortest: np.ndarray, spread: np.ndarray, rate: np.ndarray
) -> np.ndarray:
    """A customer's wait and service.

    By the Pollaczek-Khinchine formula, the wait is a geometric sum of residual service times.
    """
    load = rate * (shortest + spread / 2)
    counts = rng.geometric(np.where(load < 1, 1 - load, 1)) - 1
    endless = ~(load < 1) | (counts > _ENDLESS_PER_DEPARTURE * n + _ENDLESS)
    rows = np.repeat(np.arange(len(load)), np.where(endless, 0, counts))
    low, high = shortest[rows] ** 2, (shortest + spread)[rows] ** 2
    # A uniform share of a service that is drawn in proportion to its length.
    residuals = rng.random(len(rows)) * np.sqrt(rng.uniform(low, high))
    stays = np.bincount(rows, residuals, len(load)) + shortest + spread * rng.random(len(load))
    return np.where(endless, np.inf, stays)
