"""Parameters and forecasts with their intervals, and how well a sampler mixed."""

import numpy as np
import pandas as pd

from jaxdta.errors import InputError
from jaxdta.report.chart import Axis, Chart, axis, chart_of_rows, cloud
from jaxdta.report.drawing import (
    BLUE,
    GREY,
    ORANGE,
    TINT,
    Key,
    Label,
    Mark,
    Plot,
    Shape,
    dots,
    line,
    segments,
)
from jaxdta.report.periods import one_period
from jaxdta.report.text import interval, number, shorten

GOOD_RHAT = 1.01
# The width of a parameter's row, in lengths of its bar.
_BAR_AND_TEXT = 1.7


def plot_parameters(parameters: pd.DataFrame, *, period: str | None = None) -> Plot:
    """Each estimate and its 95% interval, on a scale of its own. An arrow has no end."""
    parameters = one_period(parameters, period)
    chart = chart_of_rows(Axis("", 0, _BAR_AND_TEXT, {}), parameters["name"].tolist())
    values = parameters[["lower", "estimate", "upper"]].to_numpy(float)
    finite = np.where(np.isfinite(values), values, 0)
    # An open end is drawn as far again from 0 as the furthest known value.
    far = np.where(finite.any(axis=1), 2 * abs(finite).max(axis=1), 1)[:, None]
    drawn = np.column_stack([np.clip(values, -far, far), np.zeros(len(values))])
    low, high = np.nanmin(drawn, axis=1, keepdims=True), np.nanmax(drawn, axis=1, keepdims=True)
    along = 0.03 + 0.97 * (drawn - low) / np.where(high > low, high - low, 1)
    rows = -np.arange(len(values))
    lower, estimate, upper, zero = (chart.place(column, rows) for column in along.T)
    marks: list[Mark] = [Shape(segments(zero - 7j, zero + 7j), GREY, 2)]
    marks += [Shape(segments(lower, upper), BLUE, 2.5), Shape(dots(estimate), BLUE, 9)]
    for tips, back in (lower[np.isinf(values[:, 0])], 6), (upper[np.isinf(values[:, 2])], -6):
        marks += [Shape(segments(tips, tips + back + side), BLUE, 2.5) for side in (-5j, 5j)]
    for row, (least, value, most) in enumerate(values):
        span = "held" if least == most else interval(least, most)
        marks.append(Label(chart.place(chart.x.high, -row)[0] + 20, span, "end", halo=True))
        marks.append(Label(estimate[row] - 11j, number(value), halo=True))
    legend = [Key("95% interval", BLUE, 2.5), Key("0, on the row's own scale", GREY, 2)]
    return chart.draw("How well each is known", marks, legend)


def plot_forecast(forecast: pd.DataFrame, link: str, *, period: str | None = None) -> Plot:
    """One link's expected count on each day ahead, with its 95% interval."""
    rows = one_period(forecast, period)
    rows = rows[rows["link_id"].astype(str) == str(link)].sort_values("day")
    if rows.empty:
        raise InputError(f"The forecast has no link {link}. Give one of its link ids.")
    across = axis("Days ahead", rows["day"], whole=True)
    chart = Chart(across, axis("Count", rows[["mean", "lower", "upper"]]), 150)
    lower, mean, upper = (chart.place(rows["day"], rows[n]) for n in ("lower", "mean", "upper"))
    marks = [Shape(line(np.r_[lower, upper[::-1]]), TINT, opacity=0.8, filled=True)]
    if len(rows) == 1:
        marks.append(Shape(segments(lower, upper), TINT, 12))
    marks += [Shape(line(mean), BLUE, 2), Shape(dots(mean), BLUE, 5)]
    legend = [Key("Expected count", BLUE, 2), Key("95% interval", TINT, 12)]
    return chart.draw(f"Forecast for link {shorten(link, 31)}", marks, legend)


def plot_sampler(*tables: pd.DataFrame) -> Plot:
    """R-hat against the effective number of draws, for each row of tables that have both."""
    ess, rhat = np.concatenate([t.reindex(columns=["ess", "rhat"]) for t in tables], dtype=float).T
    chart = Chart(axis("Effective draws", 0, ess), axis("R-hat", 1, GOOD_RHAT, rhat), 220)
    points, poor = chart.place(ess, rhat), rhat >= GOOD_RHAT
    limit = Shape(line(chart.place([0, chart.x.high], GOOD_RHAT)), ORANGE, 1.5)
    marks = [limit, cloud(points[~poor], BLUE, len(ess)), cloud(points[poor], ORANGE, len(ess))]
    legend = [Key("An estimate", BLUE), Key(f"R-hat of {GOOD_RHAT}", ORANGE, 1.5)]
    return chart.draw("How well the chains mixed", marks, legend)
