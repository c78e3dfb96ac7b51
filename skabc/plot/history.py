"""A fit's progress against the work spent."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from skabc.plot.panels import MAX_PANELS, named_panels
from skabc.plot.style import COLOURS, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SPENT = {"n_simulations": "simulations", "n_evaluations": "evaluations of the likelihood"}
_STATES = {
    "distance": "distance of the moments",
    "tolerance": "tolerance",
    "power": "power of the likelihood",
    "ess": "effective size",
}
# Tolerances and powers that span more than this factor go on a logarithmic axis.
_WIDE = 10


def history(
    rounds: pd.DataFrame,
    names: Sequence[str] | None = None,
    *,
    final: pd.DataFrame | None = None,
    ax: Any = None,
) -> "Figure":
    """Draw the tolerance, the effective sample size and the means against the work spent.

    The means of a fit that has settled are flat at the right, within the grey band. They are those
    before any regression adjustment, which may move the result away from them.

    Parameters
    ----------
    rounds : pandas.DataFrame
        An estimator's ``history_``. A tempered fit shows the likelihood's power for the tolerance.
    names : sequence of str, optional
        The parameters to show; by default the first fourteen.
    final : pandas.DataFrame, optional
        By parameter, the estimate and its sd in the first two columns. They give the band, and
        with the later rounds they set the axis, so early rounds may be out of view.
    ax : array of matplotlib Axes, optional
        Two, and one for each parameter.
    """
    spent = next(column for column in _SPENT if column in rounds)
    known = [column.removeprefix("mean_") for column in rounds if column.startswith("mean_")]
    names = [names] if isinstance(names, str) else names or known[: MAX_PANELS - 2]
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"No parameter {unknown[0]!r}; there are {known}.")
    labels = {column: label for column, label in _STATES.items() if column in rounds}
    labels |= {f"mean_{name}": f"mean of {literal(name)}" for name in names}
    for column, panel in named_panels(ax, list(labels), list(labels)).items():
        values = rounds[column]
        panel.plot(rounds[spent], values, "o-", color=COLOURS[column in _STATES], ms=3)
        panel.set(xlabel=_SPENT[spent], ylabel=labels[column], xlim=(0, 1.04 * rounds[spent].max()))
        panel.locator_params(axis="x", nbins=3)
        if column == "ess":
            panel.set_ylim(0, 1.1 * values.max())
        elif column in _STATES:
            panel.set_yscale("log" if 0 < _WIDE * values.min() < values.max() else "linear")
        elif final is not None:
            _show_estimate(panel, values, *final.loc[column.removeprefix("mean_")].iloc[:2])
    return panel.figure


def _show_estimate(ax: "Axes", means: pd.Series, estimate: float, sd: float) -> None:
    if sd > 0:
        ax.axhspan(estimate - sd, estimate + sd, color="0.9", zorder=0)
        ax.set_title("grey: the result ± 1 sd", fontsize="small", color="0.3")
        late = means.iloc[len(means) // 2 :]
        ax.set_ylim(min(late.min(), estimate - sd) - sd, max(late.max(), estimate + sd) + sd)
