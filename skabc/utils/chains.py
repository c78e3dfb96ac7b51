"""Effective sample size and R-hat of Markov chains, as below but without rank normalisation.

References
----------
Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), Bayesian Analysis 16, 667-718.
"""

import numpy as np
from scipy import fft


def _halves(draws: np.ndarray) -> np.ndarray:
    half = draws.shape[1] // 2
    return np.concatenate([draws[:, :half], draws[:, -half:]])


def _variances(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean variance within chains, and the estimate that includes the spread between them."""
    length = draws.shape[1]
    within = draws.var(axis=1, ddof=1).mean(axis=0)
    return within, within * (length - 1) / length + draws.mean(axis=1).var(axis=0, ddof=1)


def split_r_hat(draws: np.ndarray) -> np.ndarray:
    """Split R-hat of each parameter, for draws ``(chains, length ≥ 4, parameters)``."""
    within, total = _variances(_halves(draws))
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(total > 0, np.sqrt(total / within), 1.0)


def chain_ess(draws: np.ndarray) -> np.ndarray:
    """Effective size for the mean of each parameter, for draws ``(chains, length ≥ 4, p)``."""
    draws = _halves(draws)
    n_chains, length, _ = draws.shape
    within, total = _variances(draws)
    spectrum = fft.rfft(draws - draws.mean(axis=1, keepdims=True), fft.next_fast_len(2 * length), 1)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=0)
    covariances = fft.irfft(power, fft.next_fast_len(2 * length), axis=0)[:length] / length
    correlations = 1 - (within - covariances) / np.where(total > 0, total, 1)
    correlations[0] = 1
    # Geyer's rule: sums of neighbouring pairs are positive and fall, so the rest is noise.
    pairs = correlations[0 : length - 1 : 2] + correlations[1::2]
    time = 2 * np.minimum.accumulate(pairs.clip(0), axis=0).sum(axis=0) - 1
    return n_chains * length / np.where(total > 0, np.maximum(time, 1), 1)
