"""Plots of model choice."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from skabc.plot.style import grid, line_style, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def probabilities(path: pd.DataFrame, errors: pd.DataFrame, *, ax: Any = None) -> "Axes":
    """Draw each model's probability, give or take two errors, against the tolerance.

    Both tables have a row for each tolerance and a column for each model. Curves that still slope
    at the right, where the result is read, would end elsewhere with more simulations.
    """
    ax = grid(ax, 1, 1, (6.0, 3.6))[0, 0]
    lines = []
    for index, name in enumerate(path):
        style, margin = line_style(index), 2 * errors[name]
        lines += ax.plot(path[name], marker="o", markevery=[-1], **style)
        lower, upper = (path[name] - margin).clip(0), (path[name] + margin).clip(upper=1)
        ax.fill_between(path.index, lower, upper, color=style["color"], alpha=0.15, linewidth=0)
    ax.set(xlabel="tolerance", ylabel="posterior probability", ylim=(-0.03, 1.03))
    ax.legend(lines, map(literal, path), frameon=False)
    return ax


def confusion(matrix: pd.DataFrame, *, ax: Any = None) -> "Axes":
    """Draw counts with a row for each true model, shaded by their share of the row."""
    side = 2.2 + 0.6 * len(matrix)
    ax = grid(ax, 1, 1, (side, side))[0, 0]
    counts = matrix.to_numpy()
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if shares[row, column] > 0.6 else "black"
        ax.text(column, row, str(count), ha="center", va="center", color=colour)
    ax.set_xticks(range(len(matrix)), map(literal, matrix.columns), rotation=30, ha="right")
    ax.set_yticks(range(len(matrix)), map(literal, matrix.index))
    ax.set(xlabel="chosen model", ylabel="true model")
    return ax
