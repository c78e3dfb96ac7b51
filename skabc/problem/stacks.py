"""Data sets of one length are held as a stack, on which steps work."""

from collections.abc import Callable, Iterable

import numpy as np

# Rows of a batch, and their data sets stacked as (rows, m) or (rows, m, k).
Stack = tuple[np.ndarray, np.ndarray]
# Transforms the data sets of a stack, which may change their lengths.
Step = Callable[[np.ndarray, np.ndarray], list[Stack]]


def stack_by_length(rows: Iterable[int], datasets: Iterable[np.ndarray]) -> list[Stack]:
    """Stack the data sets that have the same length."""
    groups: dict[int, tuple[list[int], list[np.ndarray]]] = {}
    for row, data in zip(rows, datasets, strict=True):
        group = groups.setdefault(len(data), ([], []))
        group[0].append(row)
        group[1].append(data)
    return [(np.array(found), np.array(stacked)) for found, stacked in groups.values()]
