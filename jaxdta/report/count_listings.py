"""Tables of how links meet the criteria, which counts are suspect, and what to count next."""

from collections.abc import Mapping

import pandas as pd

from jaxdta.report.count_plots import METHODS, name_days
from jaxdta.report.listing import ROWS, Listing, intervals, listing
from jaxdta.report.scores import GEH_LIMIT, Criteria, criteria
from jaxdta.report.text import change, share


def criteria_table(links: pd.DataFrame, hours: float) -> Listing:
    columns = {"As fitted": "flow", "Each left out": "left_out"}
    scores = {name: criteria(links[c], links["count"], hours) for name, c in columns.items()}
    return listing("Shares of counted links", {"Flows": scores} | _criteria_columns(scores))


def period_table(links: Mapping[str, pd.DataFrame], summary: dict, hours: float) -> Listing:
    converged = {str(row["period"]): row["converged"] for row in summary["periods"]}
    fitted, left_out = (
        {name: criteria(rows[column], rows["count"], hours) for name, rows in links.items()}
        for column in ("flow", "left_out")
    )
    columns = {"Period": links, "Converged": map(converged.get, links)} | _criteria_columns(fitted)
    return listing("By period", columns | {"Met with each left out": map(_met, left_out.values())})


def _criteria_columns(scores: Mapping[str, Criteria]) -> dict:
    return {
        "Links": [row.links for row in scores.values()],
        f"GEH below {GEH_LIMIT}": [share(row.geh) for row in scores.values()],
        "Within tolerance": [share(row.flow) for row in scores.values()],
        "Criteria met": map(_met, scores.values()),
    }


def _met(scores: Criteria) -> bool | None:
    return scores.met if scores.links else None


def validation_table(scores: pd.DataFrame) -> Listing:
    columns = {
        "Method": [METHODS.get(name, name) for name in scores["method"]],
        "Error (%)": scores["error"],
        f"GEH below {GEH_LIMIT}": map(share, scores["geh_below_5"]),
        "Inside 95% interval": map(share, scores["coverage"]),
        "Converged": scores["converged"],
    }
    return listing("Scores on held-out counts", columns)


def worst_links(links: pd.DataFrame) -> Listing:
    counted = links.dropna(subset="count").sort_values("geh", ascending=False, na_position="first")
    rows = counted[:ROWS]
    columns = {
        "Link": rows["link_id"].astype(str),
        "Count": rows["count"],
        "Flow": rows["flow"],
        "GEH": rows["geh"].round(1),
        "Predicted by the rest": rows["left_out"].clip(lower=0),
    }
    return listing("Links furthest from their counts", columns, total=len(counted))


def busiest_links(links: pd.DataFrame) -> Listing:
    rows = links.sort_values("flow", ascending=False)[:ROWS]
    columns = {"Link": rows["link_id"].astype(str), "Flow": rows["flow"]}
    columns |= {"95% interval": intervals(rows), "Count": rows["count"]}
    return listing("The busiest links", columns, total=len(links))


def odd_days(outliers: pd.DataFrame, links: pd.DataFrame) -> Listing:
    rows = name_days(outliers[outliers["reason"] == "odd day"])
    rows = rows.assign(mean=rows["link_id"].map(links.set_index("link_id")["count"]))
    days = rows.groupby("day", sort=False)[["count", "mean"]].sum()
    rows = days[:ROWS]
    columns = {"Day": rows.index, "Vehicles counted": rows["count"]}
    columns["Against a mean day"] = map(change, rows["mean"], rows["count"])
    return listing("Days set aside", columns, total=len(days))


def odd_detectors(outliers: pd.DataFrame) -> Listing:
    rows = name_days(outliers[outliers["reason"] != "odd day"])
    rows = rows.assign(high=rows["count"] >= rows["expected"])
    links = rows.groupby("link_id").agg(
        n=("day", "size"), high=("high", "sum"), day=("day", "first")
    )
    rows = links.sort_values("n", ascending=False, kind="stable")[:ROWS]
    columns = {"Link": rows.index.astype(str), "First on": rows["day"]}
    columns |= {"Too low": rows["n"] - rows["high"], "Too high": rows["high"]}
    return listing("Single counts set aside", columns, total=len(links), names=2)


def next_links(links: pd.DataFrame) -> Listing:
    rows = links.dropna(subset="count_next").sort_values("count_next", ascending=False)
    columns = {
        "Rank": range(1, len(rows) + 1),
        "Link": rows["link_id"].astype(str),
        "Flow": rows["flow"],
        "95% interval": intervals(rows),
        "Variance removed": [f"{gain:.1%}" for gain in rows["count_next"].cumsum()],
    }
    return listing("The best links to count", columns, names=2)
