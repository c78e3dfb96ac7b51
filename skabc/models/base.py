"""What every built-in model shares."""

from abc import ABC, abstractmethod

import numpy as np
from sklearn.base import BaseEstimator

from skabc.problem.prior import Prior

# n for one data set, or (batch, n) with parameters of shape (batch, 1).
Size = int | tuple[int, ...]
Value = float | np.ndarray


class Model(BaseEstimator, ABC):
    """A vectorised simulator that brings a default prior.

    Call it as ``model(**parameters, size=n, rng=rng)`` for one data set.
    """

    is_vectorized = True

    @property
    @abstractmethod
    def default_prior(self) -> Prior:
        """The prior used when an estimator is given none."""


def as_shape(size: Size) -> tuple[int, ...]:
    """A simulator's ``size`` as a tuple, whose last entry is the length of a series."""
    return tuple(np.atleast_1d(size).tolist())
