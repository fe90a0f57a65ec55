"""Flows against counts, and the counts that were set aside."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from jaxdta.report.chart import Axis, Chart, axis, chart_of_rows, cloud, diagonal, square
from jaxdta.report.drawing import (
    BLUE,
    GREEN,
    GREY,
    HOVER,
    INK,
    ORANGE,
    RED,
    TINT,
    Key,
    Label,
    Mark,
    Plot,
    Shape,
    dots,
    hovers,
    line,
)
from jaxdta.report.periods import one_period
from jaxdta.report.scores import GEH_LIMIT, TARGET, geh, geh_band, with_kept_counts
from jaxdta.report.text import number, shorten

METHODS = {"fit": "This fit", "prior": "Prior matrix", "gls": "Least squares"}
_BAND = Key(f"GEH below {GEH_LIMIT}", TINT, 12)
_MOST_DETECTORS = 15


def plot_counts(
    links: pd.DataFrame,
    *,
    left_out: bool = False,
    hours: float = 1.0,
    period: str | None = None,
    hover: int = HOVER,
) -> Plot:
    """Each counted link's fitted flow, or its prediction from the other links, against its count.

    `hours` is the fit's, since GEH is hourly.
    """
    links = with_kept_counts(one_period(links, period), hours).dropna(subset="count")
    column, name = ("left_out", "Predicted") if left_out else ("flow", "Fitted")
    # Both versions get the same axes, so that they can be compared.
    chart = square("Count", f"{name} flow", links[["count", "flow", "left_out"]])
    links = links.assign(flow=links[column].clip(lower=0)).dropna(subset="flow")
    links = links.assign(geh=geh(links["flow"], links["count"], hours))
    links = links.sort_values("geh", ascending=False)
    points, far = chart.place(links["count"], links["flow"]), links["geh"].to_numpy() >= GEH_LIMIT
    marks = [*_band(chart, hours), cloud(points[~far], BLUE, len(points))]
    marks.append(cloud(points[far], ORANGE, len(points)))
    marks += hovers(points[:hover], points[:hover], _comparisons(links[:hover]))
    title = "Each link predicted without its own count" if left_out else "Fitted against counted"
    return chart.draw(title, marks, [_BAND, Key(f"GEH of {GEH_LIMIT} or more", ORANGE)])


def plot_geh(links: pd.DataFrame, *, hours: float = 1.0, period: str | None = None) -> Plot:
    """The share of counted links below each value of GEH, as fitted and with each left out."""
    links = with_kept_counts(one_period(links, period), hours)
    chart = Chart(axis("GEH", 0, 3 * GEH_LIMIT), axis("Counted links below it (%)", 0, 100), 220)
    limits = np.linspace(0, chart.x.high, 301)
    marks, legend = [], []
    for column, name, colour in ("left_out", "Each left out", ORANGE), ("flow", "As fitted", BLUE):
        values = pd.Series(geh(links[column].clip(lower=0), links["count"], hours)).dropna()
        if len(values):
            below = 100 * np.searchsorted(np.sort(values), limits) / len(values)
            marks.append(Shape(line(chart.place(limits, below)), colour, 2.5))
            legend.insert(0, Key(name, colour, 2.5))
    target = chart.place(GEH_LIMIT, 100 * TARGET)
    marks += [Shape(dots(target), INK, 8), Label(target[0] + 7 + 10j, "target", "start", halo=True)]
    return chart.draw("How many links are how close", marks, legend)


def plot_validation(held_out: pd.DataFrame, *, hours: float = 1.0, hover: int = HOVER) -> Plot:
    """Each method's predictions of held-out counts, from `validate`, in all folds and periods."""
    chart = square("Held-out count", "Predicted flow", held_out[["count", "flow"]])
    marks, legend = list(_band(chart, hours)), [_BAND]
    for method, colour in {"prior": GREY, "gls": GREEN, "fit": BLUE}.items():
        rows = held_out[held_out["method"] == method]
        points = chart.place(rows["count"], rows["flow"])
        marks.append(cloud(points, colour, len(held_out)))
        texts = (f"{METHODS[method]}. {text}" for text in _comparisons(rows[:hover]))
        marks += hovers(points[:hover], points[:hover], texts)
        legend.insert(0, Key(METHODS[method], colour))
    return chart.draw("Predictions of counts that were held out", marks, legend)


def plot_outliers(outliers: pd.DataFrame, *, period: str | None = None, hover: int = HOVER) -> Plot:
    """When whole days were set aside, and the single counts of the links that lost most."""
    outliers = name_days(one_period(outliers, period))
    day, days = pd.factorize(outliers["day"])
    outliers, whole = outliers.assign(place=day), outliers["reason"] == "odd day"
    worst = outliers["link_id"][~whole].value_counts().index[:_MOST_DETECTORS]
    shown = np.unique(np.linspace(0, len(days) - 1, min(len(days), 3)).round()).astype(int)
    margin = max(len(days) / 12, 0.5)
    ticks = {float(place): shorten(days[place], 13) for place in shown}
    across = Axis("Days on which a count was set aside", -margin, len(days) - 1 + margin, ticks)
    chart = chart_of_rows(across, ["Whole day", *worst])

    odd_days = outliers[whole].drop_duplicates("day")
    day_points = chart.place(odd_days["place"], 0)
    single = outliers[~whole & outliers["link_id"].isin(worst)]
    points = chart.place(single["place"], -1 - worst.get_indexer(pd.Index(single["link_id"])))
    low = (single["count"] < single["expected"]).to_numpy()
    texts = (
        f"Link {row['link_id']} on {row['day']}: counted {number(row['count'])}, "
        f"expected {number(row['expected'])}"
        for row in single[:hover].to_dict("records")
    )
    size = float(np.clip(300 // max(len(days), 1), 3, 10))
    groups = {"Too low": (points[low], BLUE), "Too high": (points[~low], RED)}
    groups["Odd day"] = day_points, INK
    marks: list[Mark] = [Shape(dots(at), colour, size) for at, colour in groups.values()]
    marks += hovers(points[:hover], points[:hover], texts)
    marks += hovers(day_points[:hover], day_points[:hover], odd_days["day"][:hover])
    legend = [Key(name, colour) for name, (at, colour) in groups.items() if len(at)]
    return chart.draw("Counts that were set aside, by link", marks, legend)


def name_days(outliers: pd.DataFrame) -> pd.DataFrame:
    """Make `day` text that tells apart the days of different series."""
    day = outliers["day"].astype(str)
    if "series" in outliers:
        day = (outliers["series"].astype(str) + ": " + day).where(outliers["series"].notna(), day)
    return outliers.assign(day=day)


def _band(chart: Chart, hours: float) -> Iterator[Mark]:
    count = chart.x.high * np.linspace(0, 1, 80) ** 2
    lower, upper = geh_band(count, hours)
    outline = np.concatenate([chart.place(count, lower), chart.place(count, upper)[::-1]])
    yield Shape(line(outline), TINT, opacity=0.8, filled=True)
    yield diagonal(chart)


def _comparisons(rows: pd.DataFrame) -> Iterator[str]:
    for link, count, flow in zip(rows["link_id"], rows["count"], rows["flow"], strict=True):
        yield f"Link {link}: count {number(count)}, flow {number(flow)}"
