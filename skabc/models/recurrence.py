"""Linear recursions over time, for a batch of series, without a loop over time."""

import numpy as np
from scipy.linalg.blas import dtbsv

from skabc.models.base import Value


def accumulate(x: np.ndarray, factors: Value) -> np.ndarray:
    """Do x[t] += factors[t] x[t - 1] for t = 1, 2, ... along the last axis, in place.

    ``factors`` may be constant over time. The odd terms obey a recursion of the same form and
    half the length, so this takes log n array steps.
    """
    n = x.shape[-1]
    if n > 1:
        odd = before = even = factors
        if isinstance(factors, np.ndarray) and factors.shape[-1:] == (n,):
            odd, before, even = factors[..., 1::2], factors[..., : n - 1 : 2], factors[..., 2::2]
        half = accumulate(x[..., 1::2] + odd * x[..., : n - 1 : 2], odd * before)
        x[..., 1::2] = half
        x[..., 2::2] += even * half[..., : (n - 1) // 2]
    return x


def solve_band(band: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Solve L z = x for each series, where L[t + j, t] = band[..., t, j] and all is finite.

    The series are joined into one system, so the entries of ``band`` beyond a series' end must
    be zero.
    """
    width = band.shape[-1]
    return dtbsv(width - 1, band.reshape(-1, width).T, x.ravel(), lower=1).reshape(x.shape)
