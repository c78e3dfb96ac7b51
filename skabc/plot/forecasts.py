"""A fan chart, and the residuals of one-step predictions."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import stats

from skabc.plot.style import COLOURS, TRUTH, few_ticks, grid, literal
from skabc.utils.autocorrelation import autocorrelations, standardise

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# (coverage, opacity)
_BANDS = ((0.95, 0.15), (0.8, 0.3), (0.5, 0.5))
# The history that is shown: this many times the forecast, and at least so many rows.
_SHOWN = (4, 60)
_MAX_LAG = 20


def fan(history: Any, paths: np.ndarray, *, ax: Any = None) -> "Axes":
    """Draw the end of a series, and the median and bands of ``paths`` ``(n_paths, steps)``.

    A Series gives the axis its name and its index, which goes on at its own pace.
    """
    history, paths = pd.Series(history), np.asarray(paths, float)
    if paths.ndim != 2:
        raise ValueError(f"paths must be (n_paths, steps), of one column; got {paths.shape}.")
    ax, steps = grid(ax, 1, 1, (7.0, 3.6))[0, 0], paths.shape[1]
    times = _times(history.index)
    shown = slice(-max(_SHOWN[0] * steps, _SHOWN[1]), None)
    ax.plot(times[shown], history.to_numpy()[shown], color="0.2", linewidth=1, label="data")
    ahead = _continued(times, steps)
    paths = np.column_stack([np.full(len(paths), history.iloc[-1]), paths])
    for level, alpha in _BANDS:
        ends = np.quantile(paths, [(1 - level) / 2, (1 + level) / 2], axis=0)
        ax.fill_between(ahead, *ends, color=COLOURS[0], alpha=alpha, lw=0, label=f"{level:.0%}")
    ax.plot(ahead, np.median(paths, axis=0), color=COLOURS[0], label="median")
    ax.set(xlabel=literal(history.index.name or ""), ylabel=literal(history.name or ""))
    ax.legend(frameon=False, ncols=5, loc="lower center", bbox_to_anchor=(0.5, 1))
    _date_ticks(ax, times)
    return ax


def residuals(table: pd.DataFrame, *, in_time: bool = True, ax: Any = None) -> "Figure":
    """Draw the residuals of a ``one_step`` table, which should be independent standard normals.

    The panels show them along the index; against normal quantiles; and their autocorrelations, and
    those of their sizes. Unless ``in_time``, the first and last are against the predicted mean:
    the residuals, and their sizes. The shaded bands hold 95% at each point. ``ax`` has three axes.
    """
    first, second, third = grid(ax, 1, 3, (3.6, 3.0))[0]
    z, dots = table["residual"].to_numpy(), {"color": COLOURS[0], "ms": 3, "alpha": 0.6}
    x = _times(table.index) if in_time else table["mean"]
    first.plot(x, z, ".", **dots)
    first.axhspan(-1.96, 1.96, color="0.92", zorder=0)
    name = literal(table.index.name or "") if in_time else "predicted mean"
    first.set(xlabel=name, ylabel="residual")

    ordered = np.sort(z[~np.isnan(z)])
    ranks = np.arange(1, len(ordered) + 1)
    expected, *band = stats.norm.ppf(stats.beta(ranks, ranks[::-1]).ppf([[0.5], [0.025], [0.975]]))
    second.fill_between(expected, *band, color="0.92")
    second.plot(expected, ordered, ".", **dots)
    second.set(xlabel="normal quantile", ylabel="residual")

    if in_time:
        lags = np.arange(1, min(_MAX_LAG, max(len(z) // 4, 1)) + 1)
        for index, (label, values) in enumerate({"residuals": z, "their sizes": abs(z)}.items()):
            whole, colour = np.nan_to_num(values, nan=np.nanmean(values)), COLOURS[index]
            found = autocorrelations(standardise(whole), len(lags))
            third.plot(lags, found, "o-", color=colour, ms=3, linewidth=0.8, label=label)
        third.axhspan(*np.array([-1.96, 1.96]) / np.sqrt(len(ordered)), color="0.92", zorder=0)
        third.set(xlabel="lag", ylabel="autocorrelation")
        third.locator_params(axis="x", integer=True)
        third.legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
        _date_ticks(first, x)
    else:
        third.plot(x, np.abs(z), ".", **dots)
        third.axhline(np.sqrt(2 / np.pi), **TRUTH)
        third.set(xlabel=name, ylabel="size of the residual")
        few_ticks(first, 5)
    return first.figure


def _times(index: pd.Index) -> pd.Index:
    """Dates or numbers that rise, if the index has them, and otherwise positions."""
    index = index.to_timestamp() if isinstance(index, pd.PeriodIndex) else index
    usable = index.dtype.kind in "Mfiu" and index.is_monotonic_increasing and index.is_unique
    return index if usable else pd.RangeIndex(len(index))


def _continued(times: pd.Index, steps: int) -> Any:
    """The last time, and ``steps`` more."""
    pace = (times[-1] - times[0]) / (len(times) - 1) if len(times) > 1 else 1
    return [times[-1] + pace * step for step in range(steps + 1)]


def _date_ticks(ax: "Axes", times: pd.Index) -> None:
    from matplotlib import dates

    if isinstance(times, pd.DatetimeIndex):
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
