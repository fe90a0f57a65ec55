"""A common look for the figures."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#D55E00", "#0072B2", "#009E73", "#CC79A7")
REFERENCE: dict[str, Any] = {"color": "0.35", "linestyle": "--", "linewidth": 1}
_MARKERS = "osD^"
_MARGIN = 1.25
_PANEL_WIDTH, _PANEL_HEIGHT, _LEAST_WIDTH = 3.7, 3.1, 6.5


def panels(figure: Figure, title: str, rows: int, columns: int, **sharing: Any) -> np.ndarray:
    """A grid of axes, as rows by columns."""
    figure.set_size_inches(max(_PANEL_WIDTH * columns, _LEAST_WIDTH), _PANEL_HEIGHT * rows + 1)
    figure.suptitle(title)
    grid = figure.subplots(rows, columns, squeeze=False, **sharing)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
    return grid


def style(number: int) -> dict[str, Any]:
    """Markers are hollow and differ in size, so that curves which coincide all show."""
    shape = {"marker": _MARKERS[number], "markersize": 7 - number, "markerfacecolor": "none"}
    return {"color": COLOURS[number], "linewidth": 1.3} | shape


def curves(axes: Axes, table: pd.DataFrame, x: str, y: str, by: str, label: str = "{}") -> None:
    """A curve for each value of `by`, with bars of one standard error."""
    for number, (name, rows) in enumerate(table.groupby(by, sort=False)):
        bars = {"yerr": rows[f"{y}_se"], "capsize": 2, "label": label.format(name)}
        axes.errorbar(rows[x], rows[y], **bars, **style(number))
    axes.grid(color="0.92")


def log_ticks(axes: Axes, values: pd.Series) -> None:
    """A logarithmic x axis, marked at these values."""
    axes.set_xlim(values.min() / _MARGIN, values.max() * _MARGIN)
    axes.set_xscale("log")
    axes.set_xticks(values.unique(), [f"{value:,g}" for value in values.unique()])
    axes.set_xticks([], minor=True)


def legend(figure: Figure, axes: Axes, title: str | None = "Bars are one standard error") -> None:
    """One legend below all panels, from what these axes show."""
    handles, labels = axes.get_legend_handles_labels()
    look = {"loc": "outside lower center", "frameon": False, "title_fontsize": "small"}
    figure.legend(handles, labels, ncols=len(labels), title=title, **look)
