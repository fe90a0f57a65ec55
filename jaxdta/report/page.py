"""The report of a fit: one page that needs no network and runs no script."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import pandas as pd

from jaxdta.network.values import Network
from jaxdta.report import count_listings, estimate_listings, parameter_listings
from jaxdta.report.count_plots import plot_counts, plot_geh, plot_outliers, plot_validation
from jaxdta.report.drawing import HOVER
from jaxdta.report.estimate_plots import GOOD_RHAT, plot_forecast, plot_parameters, plot_sampler
from jaxdta.report.layout import lay_out
from jaxdta.report.listing import Listing, listing
from jaxdta.report.maps import plot_map
from jaxdta.report.matrix_plots import mean_costs, plot_trip_lengths, plot_zones
from jaxdta.report.periods import periods_of, rows_of
from jaxdta.report.scores import TARGET, with_kept_counts
from jaxdta.report.text import render
from jaxdta.report.verdict import Fitted, findings

# Maps are most of a page's bytes. Past this many links in all, only the busiest periods get them.
_MAPPED_LINKS = 45_000
_FACT_NAMES = {"min_ess": "fewest effective draws", "max_rhat": "largest R-hat"}

_PLOTS = (plot_counts, plot_forecast, plot_geh, plot_map, plot_outliers, plot_parameters)
_PLOTS += (plot_sampler, plot_trip_lengths, plot_validation, plot_zones)


class Validated(Protocol):
    """What a report reads from the result of `validate`."""

    @property
    def scores(self) -> pd.DataFrame: ...
    @property
    def held_out(self) -> pd.DataFrame: ...
    @property
    def summary(self) -> dict[str, Any]: ...


class Period(NamedTuple):
    name: str | None
    od: pd.DataFrame
    links: pd.DataFrame
    parameters: pd.DataFrame
    outliers: pd.DataFrame
    forecast: pd.DataFrame | None
    figures: Mapping[str, Any]


def report_page(
    result: Fitted,
    network: Network | None = None,
    *,
    forecast: pd.DataFrame | None = None,
    validation: Validated | None = None,
) -> str:
    """The HTML that `fit` writes as `report.html`. Without `network` it has no maps.

    `forecast` is a table of `day, link_id, mean, lower, upper`, and `validation` a result of
    `validate`. Each adds a section.
    """
    summary, hours = result.summary, result.summary["options"]["hours"]
    links = with_kept_counts(result.links, hours)
    figures = {row["period"]: row for row in summary["periods"]}
    periods = [
        Period(
            name,
            rows_of(result.od, name),
            rows_of(links, name),
            rows_of(result.parameters, name),
            rows_of(result.outliers, name),
            None if forecast is None else rows_of(forecast, name),
            figures.get(name, {}),
        )
        for name in periods_of(links) or [None]
    ]
    busiest = sorted(periods, key=lambda period: -period.links["flow"].sum())
    mapped = busiest[: max(_MAPPED_LINKS // len(periods[0].links), 1)]
    page = render(
        "page.html",
        verdict=summary["verdict"],
        findings=findings(result),
        summary=summary,
        hours=hours,
        periods=periods,
        links_by_period={period.name: period.links for period in periods},
        network=network,
        layout=None if network is None or network.from_node is None else lay_out(network),
        mapped=[period.name for period in mapped],
        hover=HOVER // len(periods),
        forecast=forecast,
        validation=validation,
        facts=_facts,
        counts=count_listings,
        estimates=estimate_listings,
        parameters=parameter_listings,
        mean_costs=mean_costs,
        target=TARGET,
        good_rhat=GOOD_RHAT,
        **{plot.__name__: plot for plot in _PLOTS},
    )
    return str(page)


def _facts(caption: str, facts: Mapping[str, Any]) -> Listing:
    names = [_FACT_NAMES.get(name, name.replace("_", " ")) for name in facts]
    return listing(caption, {"Name": names, "Value": facts.values()}, names=2)
