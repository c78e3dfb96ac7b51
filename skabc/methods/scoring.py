"""The energy score: how well predictive draws foresee held-out rows.

References
----------
Gneiting and Raftery (2007), JASA 102, 359-378.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from skabc.distances.base import directions

# Predictive rows behind a score. Its noise is then far below that of any held-out sample.
_N_ROWS = 100_000
# They come from enough posterior draws to show its spread, yet from a small part of a fit's cost.
_MIN_DATASETS, _MAX_DATASETS = 200, 10_000
# Numbers simulated at once, which bounds the memory for long data sets.
_CHUNK = 2_000_000
# In two dimensions these give any length to 0.02%; in ten, to about 2%.
_N_DIRECTIONS = 64


def predictive_score(
    sample: Callable[[int, np.random.Generator], Any],
    n_rows: int,
    held_out: np.ndarray,
    rows_of: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> float:
    """Minus the energy score of the data sets of ``n_rows`` from ``sample(n_datasets, rng)``.

    ``rows_of`` turns a data set, simulated or held out, into the rows to compare. The seed is
    fixed, so that a fit has one score and similar fits share their simulation noise.
    """
    rng = np.random.default_rng(0)
    n_datasets = int(np.clip(_N_ROWS / n_rows, _MIN_DATASETS, _MAX_DATASETS))
    chunk = max(_CHUNK // (n_rows * held_out[0].size), 1)
    # At random, since any fixed stride could fall in step with a season in the data.
    kept = min(_N_ROWS / (n_datasets * n_rows), 1)
    parts = []
    for start in range(0, n_datasets, chunk):
        rows = np.concatenate([rows_of(d) for d in sample(min(chunk, n_datasets - start), rng)])
        parts.append(rows[rng.random(len(rows)) < kept])
    return -energy_score(np.concatenate(parts), rows_of(held_out))


def energy_score(predictive: np.ndarray, held_out: np.ndarray) -> float:
    """The mean over held-out rows y of E|X - y| - ½ E|X - X'|, for distinct predictive rows.

    It is exact for one column. For several, a length is a constant times the mean length of its
    projections, so the score is a mean of exact scores along fixed directions. Rows with a
    missing value are left out.
    """
    x, y = (rows.reshape(len(rows), math.prod(rows.shape[1:])) for rows in (predictive, held_out))
    x, y = (rows[np.isfinite(rows).all(axis=1)] for rows in (x, y))
    if len(x) < 2 or not len(y):
        raise ValueError(
            f"A score needs complete rows; got {len(x)} simulated and {len(y)} held out. "
            "Hold out more data."
        )
    k = x.shape[1]
    if k == 1:
        return _line_score(x[:, 0], y[:, 0])
    # Whole orthogonal frames, so that no column counts for more than another. The first is the
    # axes, which cannot see dependence.
    lines = directions(k, k * max(math.ceil(_N_DIRECTIONS / k), 2))
    mean = np.mean([_line_score(x @ line, y @ line) for line in lines])
    return float(mean * np.pi / special.beta(k / 2, 0.5))


def _line_score(x: np.ndarray, y: np.ndarray) -> float:
    """∫ F²(1 - G) + (1 - F)² G, with each square estimated from distinct pairs of x.

    No term is negative, so nothing cancels, and the most extreme draw has no weight at all.
    """
    values = np.sort(np.concatenate([x, y]))
    y_below = np.searchsorted(np.sort(y), values[:-1], side="right")
    # Wrong within a run of ties, but there the gaps are zero.
    below = np.arange(1.0, len(values)) - y_below
    above = len(x) - below
    pairs = (len(y) - y_below) * below * (below - 1) + y_below * above * (above - 1)
    return float(np.diff(values) @ (pairs / (len(y) * len(x) * (len(x) - 1.0))))


def conditional_score(predictive: np.ndarray, held_out: np.ndarray) -> float:
    """Minus the mean over rows of E|Y - y| - ½ E|Y - Y'|, where Y is a draw for that row."""
    draws = predictive.reshape(*predictive.shape[:2], -1)
    to_data = np.linalg.norm(draws - held_out.reshape(len(held_out), -1), axis=2)
    apart = np.linalg.norm(draws - np.roll(draws, 1, axis=0), axis=2)
    return float(np.nanmean(0.5 * apart - to_data))
