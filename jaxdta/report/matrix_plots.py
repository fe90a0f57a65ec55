"""How the matrix changed, by zone and by trip length."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jaxdta.errors import InputError
from jaxdta.report.chart import Chart, axis, cloud, diagonal, round_step, square
from jaxdta.report.drawing import BLUE, GREY, HOVER, ORANGE, Key, Mark, Plot, Shape, hovers, line
from jaxdta.report.periods import one_period
from jaxdta.report.text import change, number

ENDS = {"origin": "From", "destination": "To"}
_MOST_BANDS = 25
# The dearest trips share the last band, so that a few do not squeeze the rest.
_BANDED_SHARE = 0.99


def zone_totals(od: pd.DataFrame) -> pd.DataFrame:
    """`prior` and `estimate` summed by `end` and `zone`, the largest change first."""
    sums = {
        name: od.groupby(end, sort=False)[["prior", "estimate"]].sum(skipna=False)
        for end, name in ENDS.items()
    }
    return by_change(pd.concat(sums, names=["end", "zone"]).reset_index())


def by_change(trips: pd.DataFrame) -> pd.DataFrame:
    return trips.iloc[np.argsort(-abs(trips["estimate"] - trips["prior"]).to_numpy())]


def plot_zones(od: pd.DataFrame, *, period: str | None = None, hover: int = HOVER) -> Plot:
    """The estimated trips from and to each zone, against the prior's."""
    zones = zone_totals(one_period(od, period))
    chart = square("Trips in the prior", "Trips estimated", zones[["prior", "estimate"]])
    points = chart.place(zones["prior"], zones["estimate"])
    marks: list[Mark] = [diagonal(chart)]
    legend = []
    for end, colour in zip(ENDS.values(), (BLUE, ORANGE), strict=True):
        marks.append(cloud(points[zones["end"] == end], colour, len(points)))
        legend.append(Key(f"{end} a zone", colour))
    texts = (
        f"{end} {zone}: {number(prior)} to {number(estimate)} trips ({change(prior, estimate)})"
        for end, zone, prior, estimate in zones[:hover].itertuples(index=False)
    )
    marks += hovers(points[:hover], points[:hover], texts)
    return chart.draw("Trips by zone", marks, legend)


def trip_lengths(od: pd.DataFrame) -> pd.DataFrame:
    """`prior` and `estimate` in equal bands of cost, from `start` up to `end`; the last is open."""
    od = costed(od)
    dearest = weighted_quantile(od["cost"], od["prior"] + od["estimate"], _BANDED_SHARE)
    width = round_step(dearest / _MOST_BANDS) if dearest > 0 else 1.0
    bands = int(dearest / width) + 1 if dearest > 0 else 1
    band = np.clip(od["cost"] / width, 0, bands - 1).astype(int)
    trips = {name: np.bincount(band, od[name], bands) for name in ("prior", "estimate")}
    start = width * np.arange(bands)
    return pd.DataFrame({"start": start, "end": start + width} | trips)


def plot_trip_lengths(od: pd.DataFrame, *, period: str | None = None) -> Plot:
    """The shares of the prior's and the estimate's trips, by the cost of the cheapest route."""
    if "cost" not in od:
        raise InputError("The table has no cost column. Give the od table of a fit.")
    bands = trip_lengths(one_period(od, period))
    trips = bands[["prior", "estimate"]]
    shares = (100 * trips / trips.sum()).fillna(0)
    across = axis("Cost of the cheapest route", 0, bands["end"])
    chart = Chart(across, axis("Share of trips (%)", 0, shares))
    edges = [0, *np.ravel(bands[["start", "end"]]), bands["end"].iloc[-1]]
    prior, estimate = (line(chart.place(edges, [0, *shares[n].repeat(2), 0])) for n in trips)
    marks = [Shape(prior, GREY, opacity=0.4, filled=True), Shape(estimate, BLUE, 2.5)]
    legend = [Key("Prior", "#d0d4d7", 12), Key("Estimate", BLUE, 2.5)]
    return chart.draw("Trips by length", marks, legend)


def costed(od: pd.DataFrame) -> pd.DataFrame:
    """The pairs that use the network."""
    trips = od.reindex(columns=["cost", "prior", "estimate"]).astype(float)
    return trips.replace([np.inf, -np.inf], np.nan).dropna()


def weighted_quantile(values: ArrayLike, weights: ArrayLike, level: float) -> float:
    """NaN if no known value has any weight."""
    values, weights = np.asarray(values, float), np.asarray(weights, float)
    known = ~np.isnan(values) & np.isfinite(weights) & (weights > 0)
    if not known.any():
        return np.nan
    return float(np.quantile(values[known], level, weights=weights[known], method="inverted_cdf"))


def mean_costs(od: pd.DataFrame) -> tuple[float, float] | None:
    """The mean cost of the prior's trips and of the estimate's, if any have a cost."""
    od = costed(od)
    if not (od.sum() > 0).all():
        return None
    prior, estimate = (float(np.average(od["cost"], weights=od[n])) for n in ("prior", "estimate"))
    return prior, estimate
