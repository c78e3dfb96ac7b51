"""The data against bands of simulated data sets."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import stats

from skabc.plot.style import COLOURS, grid, literal
from skabc.utils.autocorrelation import autocorrelations, standardise

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# More rows of panels than this do not fit a page.
_MAX_COLUMNS = 4
# Whole numbers within this range get a bin each.
_MAX_LEVELS = 40
# The histogram ends this many interquartile ranges beyond the quartiles, if the data go further.
_REACH = 4
# Quantiles that span this many times the bulk of the data go on an axis with logarithmic ends.
_STRETCHED = 10
# (coverage, opacity)
_BANDS = ((0.95, 0.2), (0.5, 0.35))


def predictive(
    observed: np.ndarray,
    datasets: Sequence[np.ndarray],
    labels: Sequence[str] | None = None,
    *,
    lags: int = 0,
    columns: Any = None,
    ax: Any = None,
) -> "Figure":
    """Draw the data's density, quantiles and autocorrelations within those of simulated data.

    The bands hold 50% and 95% of the data sets at each point, so some points will fall outside.

    Parameters
    ----------
    observed : ndarray of shape (n,) or (n, k)
    datasets : sequence of such arrays, of any lengths
    labels : sequence of str, optional
        The names of the columns.
    lags : int, default=0
        If positive, adds the rank autocorrelations of the values, and of their magnitudes.
    columns : sequence of labels or positions, optional
        Each gets a row of panels; by default the first four.
    ax : array of matplotlib Axes, optional
        Two for each column, or four with lags.

    Returns
    -------
    matplotlib.figure.Figure
    """
    tables = [np.reshape(data, (len(data), -1)) for data in (observed, *datasets)]
    names = list(labels or (f"column {j}" for j in range(tables[0].shape[1])))
    chosen = _positions(columns, names)
    axes = grid(ax, len(chosen), 4 if lags else 2, (3.0, 2.8))
    for row, j in zip(axes, chosen, strict=True):
        lines = [table[np.isfinite(table[:, j]), j] for table in tables]
        lines = [line for line in lines if len(line)]
        _density(row[0], lines, literal(names[j]))
        _quantiles(row[1], lines, literal(names[j]))
        if lags:
            _dependence(row[2], lines, lags, "autocorrelation")
            sizes = [np.abs(line - np.median(line)) for line in lines]
            _dependence(row[3], sizes, lags, "autocorrelation of magnitudes")
    first = axes[0, 0]
    if ax is None:
        handles = first.get_legend_handles_labels()
        first.figure.legend(*handles, loc="outside upper center", ncols=3, frameon=False)
    else:
        first.legend(frameon=False)
    return first.figure


def _positions(columns: Any, names: list[str]) -> list[int]:
    if columns is None:
        return list(range(min(len(names), _MAX_COLUMNS)))
    known: dict[Any, int] = {key: j for j, name in enumerate(names) for key in (j, name)}
    columns = [columns] if np.isscalar(columns) else columns
    if unknown := [column for column in columns if column not in known]:
        raise ValueError(f"No column {unknown[0]!r}; give positions, or names from {names}.")
    return [known[column] for column in columns]


def _draw(ax: "Axes", x: np.ndarray, curves: np.ndarray) -> None:
    """The first curve as points, and the others as bands."""
    for coverage, opacity in _BANDS:
        ends = np.quantile(curves[1:], [0.5 - coverage / 2, 0.5 + coverage / 2], axis=0)
        label = f"{coverage:.0%} of simulations"
        ax.fill_between(x, *ends, color=COLOURS[0], alpha=opacity, linewidth=0, label=label)
    ax.plot(x, curves[0], "o-", color=COLOURS[1], ms=3, linewidth=1, label="data")


def _density(ax: "Axes", lines: list[np.ndarray], label: str) -> None:
    data = lines[0]
    lower, upper = np.quantile(data, [0.25, 0.75])
    reach = _REACH * (upper - lower) or np.inf
    low, high = max(data.min(), lower - reach), min(data.max(), upper + reach)
    if (data % 1 == 0).all() and high - low < _MAX_LEVELS:
        edges = np.arange(np.floor(low) - 1, high + 2.5) - 0.5
        ax.locator_params(axis="x", integer=True)
    else:
        margin = 0.15 * (high - low) or 0.5
        edges = np.linspace(low - margin, high + margin, int(min(4 * len(data) ** (1 / 3), 50)) + 1)
    heights = [np.histogram(line, edges)[0] / len(line) / np.diff(edges) for line in lines]
    _draw(ax, (edges[1:] + edges[:-1]) / 2, np.array(heights))
    ax.locator_params(axis="x", nbins=5)
    ax.set(xlabel=label, ylabel="density", ylim=(0, None))


def _quantiles(ax: "Axes", lines: list[np.ndarray], label: str) -> None:
    # From the least observation to the greatest, evenly on the normal scale.
    scores = stats.norm.isf(0.5 / max(len(lines[0]), 2)) * np.linspace(-1, 1, 25)
    levels = stats.norm.cdf(scores)
    curves = np.array([np.quantile(line, levels, method="hazen") for line in lines])
    _draw(ax, scores, curves)
    bulk = np.quantile(lines[0], [0.05, 0.95])
    if 0 < _STRETCHED * np.ptp(bulk) < np.ptp(ax.get_ylim()):
        ax.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(np.abs(bulk).max())))
        ax.autoscale_view()
        ax.locator_params(axis="y", numticks=7)
    ax.set(xlabel="normal quantile", ylabel=f"quantile of {label}")


def _dependence(ax: "Axes", lines: list[np.ndarray], lags: int, label: str) -> None:
    curves = [autocorrelations(standardise(stats.rankdata(line)), lags) for line in lines]
    _draw(ax, np.arange(1, lags + 1), np.array(curves))
    ax.locator_params(axis="x", integer=True, nbins=5)
    ax.set(xlabel="lag", ylabel=label)
