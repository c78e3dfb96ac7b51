"""The energy score: how well predictive draws foresee held-out rows."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

# Predictive rows behind a score, and the fewest posterior draws that they come from.
_N_ROWS, _MIN_DATASETS = 50_000, 50


def predictive_score(sample: Callable[[int], Any], n_rows: int, held_out: np.ndarray) -> float:
    """Minus the energy score of the rows of ``sample(n_datasets)``, data sets of ``n_rows``."""
    predictive = np.concatenate(sample(max(math.ceil(_N_ROWS / n_rows), _MIN_DATASETS)))
    return -energy_score(predictive, held_out)


def energy_score(predictive: np.ndarray, held_out: np.ndarray) -> float:
    """The mean over held-out rows y of E|X - y| - ½ E|X - X'|, for predictive rows X and X'."""
    x, y = (rows.reshape(len(rows), -1) for rows in (predictive, held_out))
    rng = np.random.default_rng(0)
    size = max(len(x), len(y))
    draws, others = (x[rng.integers(len(x), size=size)] for _ in range(2))
    to_data = np.linalg.norm(draws - y[np.arange(size) % len(y)], axis=1)
    return float(to_data.mean() - 0.5 * np.linalg.norm(draws - others, axis=1).mean())
