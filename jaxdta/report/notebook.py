"""How results show themselves in a notebook."""

from typing import Any

import pandas as pd

from jaxdta.report.count_listings import validation_table
from jaxdta.report.count_plots import plot_counts, plot_validation
from jaxdta.report.estimate_listings import busiest_forecasts
from jaxdta.report.estimate_plots import plot_forecast
from jaxdta.report.listing import listing
from jaxdta.report.periods import periods_of
from jaxdta.report.text import render
from jaxdta.report.verdict import findings

_ROWS = 5
# A notebook keeps every output in its file.
_HOVER = 200


def show(result: Any) -> str:
    """Whether a result converged, its warnings, plots that suit it, and the head of each table."""
    tables = {name: v for name, v in vars(result).items() if isinstance(v, pd.DataFrame)}
    hours = result.summary.get("options", {}).get("hours", 1.0)
    verdict, found, exhibits = None, {}, []
    if {"od", "links", "parameters"} <= tables.keys():
        verdict, found = result.summary["verdict"], findings(result)
        pooled = tables["links"].drop(columns="period", errors="ignore")
        kinds = (False, True) if pooled["left_out"].notna().any() else (False,)
        exhibits = [plot_counts(pooled, left_out=kind, hours=hours, hover=_HOVER) for kind in kinds]
    elif {"scores", "held_out"} <= tables.keys():
        plot = plot_validation(tables["held_out"], hours=hours, hover=_HOVER)
        exhibits = [validation_table(tables["scores"]), plot]
    elif "mean" in (ahead := tables.get("counts", pd.DataFrame())) and len(periods_of(ahead)) < 2:
        exhibits = [plot_forecast(ahead, link) for link in busiest_forecasts(ahead)[:2]]
    heads = [
        listing(f".{name}", dict(table[:_ROWS].items()), total=len(table), names=0)
        for name, table in tables.items()
    ]
    values = {"kind": type(result).__name__, "summary": result.summary, "verdict": verdict}
    return str(render("notebook.html", findings=found, exhibits=exhibits, heads=heads, **values))
