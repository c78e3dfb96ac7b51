"""The sampling variation of statistics, from the data alone."""

import math

import numpy as np


def default_block_length(n: int) -> int:
    """√n: longer than the rate that is best for short memory, since volatility lasts."""
    return math.isqrt(n)


def block_sample(observed: np.ndarray, block_length: int, rng: np.random.Generator) -> np.ndarray:
    """A circular block bootstrap sample; blocks of one row give the ordinary bootstrap."""
    n = len(observed)
    starts = rng.integers(n, size=(math.ceil(n / block_length), 1))
    return observed[(starts + np.arange(block_length)).ravel()[:n] % n]


def hac_covariance(terms: np.ndarray, block_length: int) -> np.ndarray:
    """Newey and West's covariance of the mean of ``terms`` ``(n, f)``."""
    from statsmodels.stats.sandwich_covariance import S_hac_simple

    return S_hac_simple(terms - terms.mean(axis=0), nlags=block_length - 1) / len(terms) ** 2
