"""Simultaneous bands for the distribution function of a uniform sample.

References
----------
Säilynoja, Bürkner and Vehtari (2022), Statistics and Computing 32, 32.
"""

import numpy as np
from scipy import stats

# Where the distribution function is read: evenly, and at the usual levels.
LEVELS = np.arange(1, 40) / 40
_BISECTIONS = 14


def simultaneous_band(n: int, alpha: float) -> np.ndarray:
    """Limits ``(2, len(LEVELS))`` that the ECDF of n uniforms leaves with probability ≤ alpha.

    They are binomial intervals, at the narrowest common level that is enough.
    """
    safe, unsafe = alpha / len(LEVELS), alpha
    for _ in range(_BISECTIONS):
        middle = np.sqrt(safe * unsafe)
        enough = _probability_inside(n, _counts(n, middle)) >= 1 - alpha
        safe, unsafe = (middle, unsafe) if enough else (safe, middle)
    return _counts(n, safe) / n


def _counts(n: int, pointwise: float) -> np.ndarray:
    return np.array(stats.binom.interval(1 - pointwise, n, LEVELS), int)


def _probability_inside(n: int, counts: np.ndarray) -> float:
    """Exactly: the counts between levels are independent Poisson, given that they sum to n."""
    totals = np.arange(n + 1)
    step = stats.poisson.pmf(totals, n * LEVELS[0])
    paths = step
    for lower, upper in counts.T:
        paths = np.convolve(paths * ((totals >= lower) & (totals <= upper)), step)[: n + 1]
    return paths[n] / stats.poisson.pmf(n, n)
