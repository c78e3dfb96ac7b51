"""What all plots share: colours, axes and labels. Matplotlib loads on first use."""

from typing import Any

import numpy as np

# Okabe and Ito's palette, which the colour-blind can tell apart; line styles repeat the cue.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
# Dots are left to the truth.
_LINE_STYLES = ("-", "--", "-.")
TRUTH: dict[str, Any] = {"color": "0.25", "linestyle": ":", "linewidth": 1.2}


def line_style(index: int) -> dict[str, Any]:
    """The colour and the dashes of one curve among several."""
    dashes = _LINE_STYLES[index % len(_LINE_STYLES)]
    return {"color": COLOURS[index % len(COLOURS)], "linestyle": dashes}


def literal(text: Any) -> str:
    """Users' text, escaped so that Matplotlib does not read it as mathematics."""
    return str(text).replace("$", r"\$")


def grid(ax: Any, n_rows: int, n_columns: int, panel: tuple[float, float]) -> Any:
    """Axes ``(n_rows, n_columns)``: the user's, or a new figure's with panels of this size."""
    if ax is None:
        from matplotlib import pyplot

        size = (max(panel[0] * n_columns, 4.5), max(panel[1] * n_rows, 3.0))
        return pyplot.subplots(
            n_rows, n_columns, figsize=size, layout="constrained", squeeze=False
        )[1]
    if np.size(ax) != n_rows * n_columns:
        raise ValueError(f"ax must hold {n_rows} x {n_columns} axes; got {np.size(ax)}.")
    return np.reshape(ax, (n_rows, n_columns))


def few_ticks(panel: Any, count: int) -> None:
    """Limit the ticks on both axes of a small panel."""
    for axis in panel.xaxis, panel.yaxis:
        option = "numticks" if axis.get_scale() == "log" else "nbins"
        panel.locator_params(axis.axis_name, **{option: count})
