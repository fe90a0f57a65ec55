"""Read the evidence besides counts and times: turns, screenlines, zone totals, traces, a survey.

Tables that may have a `period` column give a value for each label, or for None without it.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int, Shaped
from scipy import sparse

from jaxdta.errors import InputError, name_some
from jaxdta.io.counts import link_positions
from jaxdta.io.dates import parse_days
from jaxdta.io.layout import MOST_CELLS
from jaxdta.io.link_lists import split_items
from jaxdta.io.missing import warn_if_coded
from jaxdta.io.sources import Source, read_table
from jaxdta.io.table import Table
from jaxdta.network.checks import as_counts, combined_codes, refuse, refuse_repeated_codes
from jaxdta.network.tallies import Screenlines, Turns, ZoneTotals
from jaxdta.network.values import Demand, Network, Routes

_WHEN = ("date", "day", "period", "series")
_ENDS = ("production", "attraction")

# A period's label, a row of the table for each of its items, their values by day, and the days.
_Grid = tuple[str | None, Int[np.ndarray, " item"], Float[np.ndarray, "day item"], np.ndarray]


class Reports(NamedTuple):
    """The trips reported for each pair of a matrix, and which pairs the survey lists."""

    trips: Float[np.ndarray, " pair"]
    listed: Bool[np.ndarray, " pair"]


def read_turns(source: Source, network: Network) -> dict[str | None, Turns]:
    aliases = {"ib_link_id": "from_link", "ob_link_id": "to_link"}
    table = _table(source, ("from_link", "to_link"), aliases)
    with table.located():
        before, after = (link_positions(table.filled(n), network) for n in ("from_link", "to_link"))
        if network.from_node is not None and network.to_node is not None:
            refuse(
                network.to_node[before] != network.from_node[after],
                "link {} does not end where link {} begins. Check the ids and their order.",
                table["from_link"],
                table["to_link"],
            )
    names = table["from_link"] + " -> " + table["to_link"]
    return {
        period: Turns(names[rows], values, days, before[rows], after[rows])
        for period, rows, values, days in _grids(table, names, "count", "the turn")
    }


def read_screenlines(source: Source, network: Network) -> dict[str | None, Screenlines]:
    table = _table(source, ("screenline", "links"))
    names, members = table.filled("screenline"), list(map(split_items, table.filled("links")))
    sizes = list(map(len, members))
    with table.located(np.repeat(table.lines, sizes)):
        links = link_positions(np.concatenate(members).astype(object), network)
    shape = len(names), len(network.link_ids)
    entries = np.ones(len(links)), (np.repeat(np.arange(len(names)), sizes), links)
    matrix = sparse.csr_array(entries, shape=shape)
    matrix.data[:] = 1  # A link listed twice is still one link.
    _, first, line = np.unique(names, return_index=True, return_inverse=True)
    with table.located():
        refuse(
            abs(matrix - matrix[first[line]]).sum(axis=1) > 0,
            "screenline {} has other links on an earlier row. List all its links on each row.",
            names,
        )
    return {
        period: Screenlines(names[rows], values, days, matrix[rows])
        for period, rows, values, days in _grids(table, names, "count", "screenline")
    }


def read_zone_totals(source: Source, demand: Demand) -> dict[str | None, ZoneTotals]:
    table = _zone_table(source)
    ends = [name for name in _ENDS if name in table and (table[name] != "").any()]
    table.require(*ends or _ENDS)
    zone, parts = table.filled("zone"), {}
    _check_zones(table, demand, "zone")
    for end in ends or _ENDS:
        for period, rows, values, days in _grids(table, zone, end, "zone", len(ends) < 2):
            # Days of different series may share a label.
            index = [days, pd.Series(days).groupby(days).cumcount()]
            parts.setdefault(period, {})[end] = pd.DataFrame(values, index, zone[rows])
    found = {}
    for period, by_end in parts.items():
        both = pd.concat(by_end, axis=1)
        end, zones = (both.columns.get_level_values(at).to_numpy(object) for at in range(2))
        days, names = both.index.get_level_values(0).to_numpy(str), end + " of " + zones
        found[period] = ZoneTotals(names, both.to_numpy(), days, zones, end == _ENDS[1])
    return found


def read_route_sample(
    source: Source, routes: Routes
) -> dict[str | None, Float[np.ndarray, " route"]]:
    """The vehicles traced on each route, over all days."""
    table = _table(source, ("route_id",))
    ids, _ = table.filled("route_id"), table.filled("count")
    route = pd.Index(routes.route_ids).get_indexer(pd.Index(ids))
    with table.located():
        refuse(route < 0, "route {} is not among --routes. Correct the id, or add the route.", ids)
    return {
        period: np.bincount(route[rows], np.nansum(values, axis=0), len(routes.route_ids))
        for period, rows, values, _ in _grids(table, ids, "count", "route")
    }


def read_survey(source: Source, demand: Demand) -> dict[str | None, Reports]:
    """Days are added up. A pair with an empty count, on any day, gets NaN."""
    table = _table(source, ("origin", "destination"))
    _check_zones(table, demand, "origin", "destination")
    ends = table.filled("origin"), table.filled("destination")
    known = pd.MultiIndex.from_arrays([demand.origin, demand.destination])
    pair, count = known.get_indexer(pd.MultiIndex.from_arrays(ends)), _values(table, "count")
    _days(table, combined_codes(*ends), lambda at: f"the pair {ends[0][at]} to {ends[1][at]}")
    if unknown := np.nansum(count[pair < 0]):
        table.warn(f"{unknown:,.6g} reported trips are not used: the prior lacks their pairs.")
    found, (period, labels) = {}, table.groups("period")
    for at, label in enumerate([None] if labels is None else labels):
        rows = (period == at) & (pair >= 0)
        listed = np.isin(np.arange(len(known)), pair[rows])
        trips = np.bincount(pair[rows], count[rows], len(known))
        found[label] = Reports(np.where(listed, trips, np.nan), listed)
    return found


def zones_named_in(zone_totals: Source | None, survey: Source | None) -> list[str]:
    named = [] if zone_totals is None else [*_zone_table(zone_totals).filled("zone")]
    if survey is not None:
        table = _table(survey, ("origin", "destination"))
        named += [*table.filled("origin"), *table.filled("destination")]
    return list(dict.fromkeys(named))


def _zone_table(source: Source) -> Table:
    aliases = {"zone_id": "zone"} | {f"{end}s": end for end in _ENDS}
    table = read_table(source, ("zone", *_WHEN), _ENDS, aliases)
    table.require("zone")
    table.warn_misspelt(_ENDS, {})
    return table


def _table(source: Source, labels: tuple[str, ...], aliases: dict[str, str] | None = None) -> Table:
    table = read_table(source, (*labels, *_WHEN), ("count",), aliases)
    table.require(*labels, "count")
    return table


def _check_zones(table: Table, demand: Demand, *columns: str) -> None:
    zones = {*demand.origin.tolist(), *demand.destination.tolist()}
    for column in columns:
        with table.located():
            unknown = ~pd.Index(table.filled(column)).isin(zones)
            refuse(unknown, "zone {} is not in the prior. Correct the id.", table[column])


def _values(table: Table, column: str) -> Float[np.ndarray, " row"]:
    with table.located():
        values = as_counts(table.numbers(column), table.lines.shape)
    if np.isnan(values).all():
        raise InputError(f"{table.path} has no values: every {column} is empty. Give at least one.")
    warn_if_coded(table.path, values, "Leave a missing value empty")
    return values


def _days(
    table: Table, item: Int[np.ndarray, " row"], name: Callable[[int], str]
) -> tuple[Int[np.ndarray, " row"], Shaped[np.ndarray, " row"]]:
    """Each row's day of its series, and that day's label. Refuse an item given twice for one."""
    day, label = table.groups("series")[0], np.full(len(item), "")
    with table.located():
        if dated := [column for column in _WHEN[:2] if column in table]:
            place, labels = parse_days(table.filled(dated[0]), dated[0])
            day, label = combined_codes(day, place), labels[place]
        remedy = "Add up or remove the repeats, or tell them apart by a column date or period."
        refuse_repeated_codes(combined_codes(table.groups("period")[0], day, item), name, remedy)
    return day, label


def _grids(
    table: Table, names: Shaped[np.ndarray, " row"], column: str, noun: str, whole: bool = True
) -> Iterator[_Grid]:
    """If the column should be `whole`, the items that it leaves out are named."""
    values, item = _values(table, column), pd.factorize(names)[0]
    day, day_label = _days(table, item, lambda at: f"{noun} {names[at]}")
    if whole and (blank := ~np.isin(item, item[~np.isnan(values)])).any():
        table.warn(f"these have no {column}: {name_some(pd.unique(names[blank]))}.")
    period, labels = table.groups("period")
    for at in np.unique(period[~np.isnan(values)]):
        rows = np.flatnonzero((period == at) & ~np.isnan(values))
        _, first, place = np.unique(item[rows], return_index=True, return_inverse=True)
        _, opening, on_day = np.unique(day[rows], return_index=True, return_inverse=True)
        if len(opening) * len(first) > MOST_CELLS:
            raise InputError(f"{table.path} has over {MOST_CELLS:,} days times items. Use a part.")
        grid = np.full((len(opening), len(first)), np.nan)
        grid[on_day, place] = values[rows]
        period_label = None if labels is None else str(labels[at])
        yield period_label, rows[first], grid, day_label[rows[opening]]
