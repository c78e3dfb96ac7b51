"""Plots of posteriors."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import ndimage

from skabc.plot.panels import by_entry, chosen_names
from skabc.plot.style import COLOURS, TRUTH, few_ticks, grid, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from skabc.posterior import Posterior

# Beyond this many parameters a grid of pairs is too small to read and too slow to draw.
_MAX_PAIRS = 10
_MAX_POINTS = 2000
_N_BINS = 1024
# Share of each tail that may be left off a marginal, so that one draw cannot stretch the axis.
_TAIL = 0.001
# Share of the draws, within a bandwidth of an end, that marks it as an edge of the support.
_CROWD = 0.015
# A positive parameter gets a logarithmic axis if its quartiles are this many times apart.
_LOGARITHMIC = 10


def pairs(
    posterior: "Posterior",
    names: Sequence[str] | None = None,
    *,
    truth: Mapping[str, float] | None = None,
    ax: Any = None,
) -> "Figure":
    """Draw each marginal on the diagonal of a grid, and the draws of each pair below it.

    Parameters
    ----------
    posterior : Posterior
    names : sequence of str, optional
        The parameters to show; by default the first ten.
    truth : dict, optional
        Values to mark, by name.
    ax : square array of matplotlib Axes, optional

    Returns
    -------
    matplotlib.figure.Figure
    """
    names = chosen_names(names, posterior.names, posterior.labels, _MAX_PAIRS)
    truth = by_entry(truth, posterior.labels)
    axes = grid(ax, len(names), len(names), (2.1, 1.9))
    shown = slice(None, None, len(posterior.samples) // _MAX_POINTS or 1)
    for column, name in enumerate(names):
        diagonal = axes[column, column]
        if spans_magnitudes(posterior, name):
            diagonal.set_xscale("log")
        draw_marginal(diagonal, posterior, name, color=COLOURS[0])
        if name in truth:
            diagonal.axvline(truth[name], **TRUTH)
        diagonal.set_yticks([])
    for (row, column), panel in np.ndenumerate(axes):
        x, y = names[column], names[row]
        panel.set_visible(row >= column)
        if row > column:
            panel.plot(
                posterior[x][shown], posterior[y][shown], ".", color=COLOURS[0], ms=3, alpha=0.25
            )
            if x in truth and y in truth:
                panel.plot(truth[x], truth[y], "+", color=COLOURS[1], ms=10, mew=2)
            panel.set(xscale=axes[column, column].get_xscale(), yscale=axes[row, row].get_xscale())
            panel.set(xlim=axes[column, column].get_xlim(), ylim=axes[row, row].get_xlim())
        few_ticks(panel, 4)
        for axis in panel.xaxis, panel.yaxis:
            if axis.get_scale() == "linear":
                panel.ticklabel_format(axis=axis.axis_name, scilimits=(-2, 4))
        panel.tick_params(labelbottom=row == len(names) - 1, labelleft=column == 0)
        panel.xaxis.offsetText.set_visible(row == len(names) - 1)
        panel.yaxis.offsetText.set_visible(column == 0)
        if row == len(names) - 1:
            panel.set_xlabel(literal(posterior.labels.get(x, x)))
        if column == 0:
            panel.set_ylabel(literal(posterior.labels.get(y, y)) if row else "posterior")
    return axes[0, 0].figure


def spans_magnitudes(posterior: "Posterior", name: str) -> bool:
    """Whether a parameter is better shown on a logarithmic axis."""
    least, lower, upper = posterior.quantile([0, 0.25, 0.75])[name]
    discrete = posterior.discrete[posterior.names.index(name)]
    return bool(least > 0 and upper > _LOGARITHMIC * lower and not discrete)


def draw_marginal(ax: "Axes", posterior: "Posterior", name: str, **style: Any) -> None:
    """Draw one parameter's density, or its probabilities if it is discrete."""
    column = posterior.names.index(name)
    values, weights = posterior.particles[:, column], posterior.weights
    if posterior.discrete[column] or np.ptp(values) == 0:
        levels, inverse = np.unique(values, return_inverse=True)
        masses = np.bincount(inverse, weights)
        style.update(linestyle="none", marker="o")
        ax.plot(levels, masses, **style)
        ax.vlines(levels, 0, masses, color=style.get("color"))
        if ax.get_xscale() == "linear":
            ax.locator_params(axis="x", integer=bool((levels % 1 == 0).all()))
    elif ax.get_xscale() == "log" and values.min() > 0:  # The density of the logarithm.
        x, density = density_curve(np.log(values), weights, posterior.ess)
        ax.plot(np.exp(x), density, **style)
        ax.fill_between(np.exp(x), density, color=style.get("color"), alpha=0.12, linewidth=0)
    else:
        x, density = density_curve(values, weights, posterior.ess)
        ax.plot(x, density, **style)
        area = ax.fill_between(x, density, color=style.get("color"), alpha=0.12, linewidth=0)
        # The axis then takes no margin past the support.
        area.sticky_edges.x.extend(b for b in posterior.bounds[column] if np.isfinite(b))
    ax.use_sticky_edges = True
    ax.lines[-1].sticky_edges.y.append(0)


def density_curve(
    values: np.ndarray, weights: np.ndarray, ess: float
) -> tuple[np.ndarray, np.ndarray]:
    """A kernel estimate over the range of the draws, so that it stays in the support."""
    levels = np.linspace(_TAIL, 1 - _TAIL, 41)
    quantiles = np.quantile(values, levels, weights=weights, method="inverted_cdf")
    if quantiles[0] == quantiles[-1]:
        quantiles = np.linspace(values.min(), values.max(), 41)
    masses, edges = np.histogram(values, _N_BINS, (quantiles[0], quantiles[-1]), weights=weights)
    step = edges[1] - edges[0]
    # The shortest quarter of the mass is 0.64 sd for a normal, and stays short if modes are apart.
    scale = (quantiles[10:] - quantiles[:-10]).min() / 0.64
    width = max(1.06 * scale * ess**-0.2 / step, 2)
    # Draws that crowd an end are cut off by the support, and reflecting them keeps the height.
    reach = min(int(4 * width), _N_BINS)
    crowded = [
        np.sum(np.abs(values - end) < width * step) > _CROWD * len(values) for end in edges[[0, -1]]
    ]
    padded = np.concatenate(
        [crowded[0] * masses[:reach][::-1], masses, crowded[1] * masses[::-1][:reach]]
    )
    density = ndimage.gaussian_filter1d(padded / step, width, mode="constant")[reach:-reach]
    return edges[:-1] + step / 2, density
