"""Plots of a fit by moments."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from skabc.plot.style import COLOURS, TRUTH, grid, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# More moments than this are not labelled one by one.
_MAX_LABELS = 60


def moments(table: pd.DataFrame, *, ax: Any = None) -> "Axes":
    """Draw each moment's t statistic, beside its observed and fitted values.

    ``table`` is an estimator's ``moments_``. The band is 1.96 standard errors on each side.
    """
    rows, t = np.arange(len(table)), table["t"].fillna(0).to_numpy()
    ax = grid(ax, 1, 1, (7.0, 1.0 + 0.26 * min(len(table), _MAX_LABELS)))[0, 0]
    ax.axvspan(-1.96, 1.96, color="0.92", zorder=0)
    ax.axvline(0, **TRUTH)
    colours = [COLOURS[int(abs(value) > 1.96)] for value in t]
    ax.hlines(rows, 0, t, colors=colours)
    ax.scatter(t, rows, c=colours, zorder=3, s=24)
    reach = 1.1 * max(np.abs(t).max(), 2.5)
    ax.set(xlim=(-reach, reach), ylim=(len(table) - 0.5, -0.5))
    ax.set_xlabel("data minus fitted, in standard errors")
    shown = _labelled(len(table))
    ax.set_yticks(rows[shown], map(literal, table.index[shown]))
    values = ax.secondary_yaxis("right")
    pairs = table[["data", "fitted"]].to_numpy()[shown]
    values.set_yticks(rows[shown], [f"{data:.4g} | {fitted:.4g}" for data, fitted in pairs])
    values.set_ylabel("data | fitted")
    return ax


def moment_sensitivity(table: pd.DataFrame, *, ax: Any = None) -> "Axes":
    """Draw a table of parameters by moments, shaded by sign and size.

    An entry is the estimate's change, in its standard errors, for one standard error of a moment.
    """
    size = 2.6 + 0.32 * len(table), 1.2 + 0.3 * min(table.shape[1], _MAX_LABELS)
    ax = grid(ax, 1, 1, (size[0] + 1.5, size[1]))[0, 0]
    reach = np.nan_to_num(np.abs(table.to_numpy())).max() or 1.0
    image = ax.imshow(table.T, cmap="RdBu_r", vmin=-reach, vmax=reach, aspect="auto")
    shown = _labelled(table.shape[1])
    ax.set_yticks(np.arange(table.shape[1])[shown], map(literal, table.columns[shown]))
    ax.set_xticks(range(len(table)), map(literal, table.index), rotation=30, ha="right")
    ax.figure.colorbar(image, ax=ax, label="std errs of the estimate,\nfor one of the moment")
    return ax


def _labelled(count: int) -> slice:
    return slice(None, None, (count - 1) // _MAX_LABELS + 1)
