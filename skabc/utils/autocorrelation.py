"""Autocorrelations of many short series at once."""

import numpy as np


def standardise(lines: np.ndarray) -> np.ndarray:
    """Scores or ranks with mean 0 and variance 1 along the last axis; 0 for a constant."""
    centred = lines - lines.mean(axis=-1, keepdims=True)
    return centred / np.maximum(centred.std(axis=-1, keepdims=True), 1e-6)


def autocorrelations(lines: np.ndarray, lags: int) -> np.ndarray:
    """Of standardised series ``(..., n)``, at 1 to ``lags``: 0 where a series is too short."""
    sums = [np.vecdot(lines[..., lag:], lines[..., :-lag]) for lag in range(1, lags + 1)]
    return np.stack(sums, axis=-1) / lines.shape[-1]
