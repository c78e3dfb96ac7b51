"""Plots that compare estimators."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import stats

from skabc.plot.panels import by_entry, named_panels
from skabc.plot.posterior import draw_marginal, spans_magnitudes
from skabc.plot.style import TRUTH, few_ticks, line_style, literal
from skabc.utils.fits import result_of
from skabc.utils.validation import check_option

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from skabc.model_selection import Study

# Characters of legend that fit across an inch.
_CHARACTERS_PER_INCH = 12
_SWEPT = {"zeta": "place of the outliers, ζ", "alpha": "share of outliers, α"}


def overlay(
    posteriors: Mapping[str, Any],
    names: Sequence[str] | None = None,
    *,
    truth: Mapping[str, float] | None = None,
    ax: Any = None,
) -> "Figure":
    """Draw the marginals of several posteriors over one another, in a panel for each parameter.

    Parameters
    ----------
    posteriors : dict
        Posteriors, or fitted estimators, by the label to show. Their parameters may differ. An
        `MDEstimator`, or its `Estimates`, is drawn as the normal law that its standard error
        implies; an estimate that has none, as a vertical line.
    names : sequence of str, optional
        The parameters to show; by default the first sixteen.
    truth : dict, optional
        Values to mark, by name.
    ax : array of matplotlib Axes, optional
        One for each parameter.

    Returns
    -------
    matplotlib.figure.Figure
    """
    if not isinstance(posteriors, Mapping) or not posteriors:
        raise TypeError(
            "Pass a dict of posteriors by label, such as {'ABC': estimator.posterior_}."
        )
    found = {label: _result(label, value) for label, value in posteriors.items()}
    labels = {name: text for result in found.values() for name, text in result.labels.items()}
    available = [name for result in found.values() for name in result.names]
    panels, marks = named_panels(ax, names, available, labels), by_entry(truth, labels)
    for name, panel in panels.items():
        own = {i: result for i, result in enumerate(found.values()) if name in result.names}
        if all(hasattr(p, "particles") and spans_magnitudes(p, name) for p in own.values()):
            panel.set_xscale("log")
        for index, result in own.items():
            draw = draw_marginal if hasattr(result, "particles") else _draw_normal
            draw(panel, result, name, **line_style(index))
        if name in marks:
            panel.axvline(marks[name], **TRUTH)
        panel.set(xlabel=literal(labels.get(name, name)), yticks=[])
    return _finish(panels, list(found), truth is not None, own_figure=ax is None)


def _result(label: str, fit: Any) -> Any:
    if not hasattr(result := result_of(fit), "names"):
        raise TypeError(f"{label!r} has no posterior or estimates. Fit it first, or leave it out.")
    return result


def _draw_normal(ax: Any, estimates: Any, name: str, **style: Any) -> None:
    centre, error = estimates.params_[name], estimates.bse_[name]
    if not error > 0:
        ax.axvline(centre, **style)
        return
    x = centre + error * np.linspace(-3.3, 3.3, 201)
    if estimates.bounds is not None:
        x = x.clip(*estimates.bounds[estimates.names.index(name)])
    density = stats.norm.pdf(x, centre, error)
    ax.plot(x, density, **style)[0].sticky_edges.y.append(0)
    ax.fill_between(x, density, color=style["color"], alpha=0.12, linewidth=0)


def sweep(
    study: "Study",
    names: Sequence[str] | None = None,
    *,
    statistic: str = "mean",
    ax: Any = None,
) -> "Figure":
    """Draw each estimator's curve against the outliers' place or share, for each parameter.

    Parameters
    ----------
    study : Study
        From `skabc.model_selection.sweep_outliers`.
    names, ax
        As for `overlay`.
    statistic : str, default="mean"
        A column of the study's table. The bands are two Monte Carlo errors each way. A cross
        marks a value at which some fits failed.

    Returns
    -------
    matplotlib.figure.Figure
    """
    swept = getattr(study, "swept", None)
    if swept is None:
        raise ValueError("The study is not a sweep. Make one with model_selection.sweep_outliers.")
    table = study.table()
    check_option(statistic, "statistic", table.columns)
    error = "bias_mcse" if statistic == "mean" else f"{statistic}_mcse"
    table = table.reset_index()
    labels = list(dict.fromkeys(table["estimator"]))
    truth = study.records.groupby("parameter")["truth"].first().dropna()
    panels = named_panels(ax, names, list(table["parameter"]))
    for name, panel in panels.items():
        for label, rows in table[table["parameter"] == name].groupby("estimator"):
            x, y, style = rows[swept], rows[statistic], line_style(labels.index(label))
            panel.plot(x, y, marker=".", **style)
            if error in rows:
                band = 2 * rows[error]
                panel.fill_between(x, y - band, y + band, color=style["color"], alpha=0.12, lw=0)
            if (failed := rows["n_failed"] > 0).any():
                panel.plot(x[failed], y[failed], "x", color=style["color"])
        if statistic == "mean" and name in truth:
            panel.axhline(truth[name], **TRUTH)
        panel.set(xlabel=_SWEPT[swept], ylabel=f"{statistic} of {literal(name)}")
    return _finish(panels, labels, statistic == "mean" and len(truth) > 0, own_figure=ax is None)


def _finish(panels: dict[str, Any], labels: list[Any], truth: bool, own_figure: bool) -> "Figure":
    """Add the legend: above a figure of our own, or in the first of the user's axes."""
    from matplotlib.lines import Line2D

    handles = [Line2D([], [], **line_style(index)) for index in range(len(labels))]
    handles += [Line2D([], [], **TRUTH)] * truth
    texts = [*map(literal, labels), *["truth"] * truth]
    first = next(iter(panels.values()))
    for panel in panels.values():
        few_ticks(panel, 5)
    if own_figure:
        across = _CHARACTERS_PER_INCH * first.figure.get_figwidth() / (max(map(len, texts)) + 8)
        n_columns = int(np.clip(across, 1, len(texts)))
        first.figure.legend(
            handles, texts, loc="outside upper center", ncols=n_columns, frameon=False
        )
    else:
        first.legend(handles, texts, frameon=False)
    return first.figure
