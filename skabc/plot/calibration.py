"""Ranks and coverage, against the bands of a calibrated estimator."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from skabc.plot.style import COLOURS, TRUTH, grid, literal

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# More panels than this do not fit across a page.
_MAX_PARAMETERS = 6
_AXES = {
    "ranks": ("rank of the truth", "share below, less rank"),
    "coverage": ("level of the interval", "coverage, less level"),
}


def calibration(
    curves: Mapping[str, pd.DataFrame],
    verdict: pd.Series,
    names: Sequence[str] | None = None,
    *,
    ax: Any = None,
) -> "Figure":
    """Draw the ranks' distribution function and the coverage, each less its ideal.

    A curve that leaves the grey band anywhere shows a fault. The upper one rises for a posterior
    that is too high; the lower one falls for intervals that are too narrow or off centre.

    Parameters
    ----------
    curves, verdict
        Those of `skabc.diagnostics.Calibration`.
    names : sequence of str, optional
        The parameters to show; by default the first six.
    ax : array of matplotlib Axes of shape (2, len(names)), optional
    """
    names = [names] if isinstance(names, str) else names or list(curves)[:_MAX_PARAMETERS]
    if not names or any(name not in curves for name in names):
        raise ValueError(f"The parameters with enough ranks to draw are {list(curves)}.")
    axes = grid(ax, 2, len(names), (3.0, 2.4))
    for column, name in zip(axes.T, names, strict=True):
        gaps = curves[name].sub(curves[name].index.to_numpy(), axis=0)
        for panel, (key, (xlabel, ylabel)) in zip(column, _AXES.items(), strict=True):
            panel.fill_between(gaps.index, gaps["lower"], gaps["upper"], color="0.87", linewidth=0)
            panel.axhline(0, **TRUTH)
            panel.plot(gaps[key], color=COLOURS[verdict[name] != "calibrated"])
            panel.set(xlabel=xlabel, ylabel=ylabel, xlim=(0, 1))
        column[0].set_title(literal(f"{name}: {verdict[name]}"), fontsize="medium")
    return axes[0, 0].figure
