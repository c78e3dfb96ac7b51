"""Which parameters a plot shows, and a panel for each."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from skabc.plot.style import grid
from skabc.utils.derived import entry_names, named_columns, unlabelled

_MAX_COLUMNS = 4
# Beyond this many parameters the panels are too many to read.
MAX_PANELS = 16


def chosen_names(
    names: Sequence[str] | None, available: list[str], labels: Mapping[str, str], most: int
) -> list[str]:
    """The scalars that names, labels or the names of vectors stand for; by default the first."""
    if names is None or not len(names):
        return available[:most]
    chosen, columns = [], named_columns(available)
    for name in [names] if isinstance(names, str) else names:
        if (own := unlabelled(name, labels)) in available:
            chosen.append(own)
        elif own in columns:
            chosen += [available[j] for j in columns[own].flat]
        else:
            shown = [labels.get(name, name) for name in available]
            raise ValueError(f"No parameter {name!r}; there are {shown}.")
    return chosen


def by_entry(values: Mapping[str, Any] | None, labels: Mapping[str, str]) -> dict[str, float]:
    """Values by name, label or vector, under the names of the scalars."""
    return {
        entry: value
        for name, given in dict({} if values is None else values).items()
        for entry, value in zip(
            entry_names(unlabelled(name, labels), np.shape(given)), np.ravel(given), strict=True
        )
    }


def named_panels(
    ax: Any,
    names: Sequence[str] | None,
    available: list[str],
    labels: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """A panel for each of the `chosen_names`: the user's axes, or those of a new figure."""
    names = chosen_names(names, list(dict.fromkeys(available)), labels or {}, MAX_PANELS)
    n_rows = math.ceil(len(names) / _MAX_COLUMNS) if ax is None else 1
    axes = grid(ax, n_rows, math.ceil(len(names) / n_rows), (2.8, 2.4)).ravel()
    for spare in axes[len(names) :]:
        spare.set_visible(False)
    return dict(zip(names, axes, strict=False))
