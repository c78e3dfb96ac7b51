"""The data, a fitted model, and the observations that the fit set aside."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from skabc.plot.posterior import density_curve
from skabc.plot.style import COLOURS, grid, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Outliers further than this many widths of the bulk are drawn at the edge, not at their place.
_REACH = 1.5
# Data on at most this many whole numbers get a bar for each.
_MAX_LEVELS = 60


def flagged_series(
    values: np.ndarray, index: Any, flagged: np.ndarray, *, label: str = "", ax: Any = None
) -> "Axes":
    """Draw a series against its index, or its positions, and mark the flagged rows."""
    ax = grid(ax, 1, 1, (6.4, 3.6))[0, 0]
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    if index is None or index.dtype.kind not in "iufM":
        index = pd.RangeIndex(len(values))
    ax.plot(index, values, color=COLOURS[0], linewidth=1, label="data")
    ax.plot(
        index[flagged], values[flagged], "x", color=COLOURS[1], label=f"set aside ({flagged.sum()})"
    )
    ax.set(
        xlabel=literal(index.name or ("" if index.dtype.kind == "M" else "row")),
        ylabel=literal(label),
    )
    ax.legend(frameon=False)
    return ax


def outliers(
    data: np.ndarray, model: np.ndarray, flagged: np.ndarray, *, label: str = "", ax: Any = None
) -> "Axes":
    """Draw a histogram of ``data``, the density of the draws ``model``, and the flagged points."""
    ax = grid(ax, 1, 1, (6.4, 3.6))[0, 0]
    bulk = np.append(np.quantile(model, [0.002, 0.998]), np.quantile(data[~flagged], [0.01, 0.99]))
    reach = _REACH * (np.ptp(bulk) or 1.0)
    near = (data >= bulk.min() - reach) & (data <= bulk.max() + reach)
    low, high = min(bulk.min(), data[near].min()), max(bulk.max(), data[near].max())
    counts = (data[near] % 1 == 0).all() and high - low < _MAX_LEVELS
    if counts:
        edges = np.arange(np.floor(low), high + 2) - 0.5
    else:
        n_bins = 4 * len(data) ** (1 / 3) * max((high - low) * _REACH / reach, 1)
        edges = np.linspace(low, high, int(min(n_bins, 200)) + 1)
    weights = np.full(len(data), 1 / (len(data) * (edges[1] - edges[0])))
    parts = [~flagged, flagged]
    ax.hist(
        [data[part] for part in parts],
        edges,
        weights=[weights[part] for part in parts],
        stacked=True,
        color=["0.8", COLOURS[1]],
        label=["data", f"set aside ({flagged.sum()})"],
    )
    share = 1 - flagged.mean()
    if counts and (model % 1 == 0).all():
        x, heights = edges[:-1] + 0.5, np.histogram(model, edges)[0] / len(model)
        ax.plot(x, share * heights, "o-", color=COLOURS[0], ms=4, label="fitted model")
    else:
        x, heights = density_curve(model, np.full(len(model), 1 / len(model)), len(model))
        ax.plot(x, share * heights, color=COLOURS[0], label="fitted model")
    rug = {"color": COLOURS[1], "linestyle": "none", "clip_on": False}
    ax.plot(data[flagged & near], np.zeros((flagged & near).sum()), marker="x", **rug)
    gap = 0.06 * (edges[-1] - edges[0])
    ends = (
        (edges[0] - gap, data < low, data.min(), "<"),
        (edges[-1] + gap, data > high, data.max(), ">"),
    )
    for edge, beyond, farthest, marker in ends:
        if beyond.any():
            text = f"{beyond.sum()} beyond, to {farthest:.3g}"
            ax.plot(edge, 0, marker=marker, ms=9, label=text, **rug)
    ax.set(xlabel=literal(label), ylabel="density")
    ax.locator_params(axis="x", nbins=6)
    ax.legend(frameon=False)
    return ax
