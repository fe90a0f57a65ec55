"""Read the evidence besides counts and times: turns, screenlines, zone totals, traces, a survey.

Tables that may have a `period` column give a value for each label, or for None without it.
"""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from jaxtyping import Float, Int, Shaped
from scipy import sparse

from jaxdta.errors import InputError
from jaxdta.io.counts import link_positions
from jaxdta.io.dates import parse_days
from jaxdta.io.layout import MOST_CELLS
from jaxdta.io.sources import Source, read_table
from jaxdta.io.table import Table
from jaxdta.network.checks import as_counts, combined_codes, refuse, refuse_repeated_codes
from jaxdta.network.tallies import Screenlines, Turns, ZoneTotals
from jaxdta.network.values import Demand, Network, Routes

_WHEN = ("date", "day", "period", "series")
_ENDS = ("production", "attraction")

# A period's label, a row of the table for each of its items, and their values by day.
_Grid = tuple[str | None, Int[np.ndarray, " item"], Float[np.ndarray, "day item"]]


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
        period: Turns(names[rows], values, before[rows], after[rows])
        for period, rows, values in _grids(table, names, "count", "the turn")
    }


def read_screenlines(source: Source, network: Network) -> dict[str | None, Screenlines]:
    table = _table(source, ("screenline", "links"))
    names, members = table.filled("screenline"), [cell.split() for cell in table.filled("links")]
    sizes = list(map(len, members))
    with table.located(np.repeat(table.lines, sizes)):
        links = link_positions(np.concatenate(members).astype(object), network)
    shape = len(names), len(network.link_ids)
    entries = np.ones(len(links)), (np.repeat(np.arange(len(names)), sizes), links)
    matrix = sparse.csr_array(entries, shape=shape).astype(bool).astype(float)
    _, first, line = np.unique(names, return_index=True, return_inverse=True)
    with table.located():
        refuse(
            abs(matrix - matrix[first[line]]).sum(axis=1) > 0,
            "screenline {} has other links on an earlier row. List all its links on each row.",
            names,
        )
    return {
        period: Screenlines(names[rows], values, matrix[rows])
        for period, rows, values in _grids(table, names, "count", "screenline")
    }


def read_zone_totals(source: Source, demand: Demand) -> dict[str | None, ZoneTotals]:
    table = read_table(source, ("zone", *_WHEN), _ENDS, {"zone_id": "zone"})
    ends = [name for name in _ENDS if name in table]
    table.require("zone", *ends or _ENDS)
    zone, parts = table.filled("zone"), {}
    _check_zones(table, demand, "zone")
    for end in ends:
        for period, rows, values in _grids(
            table, zone, end, "zone", needed=end == ends[-1] and not parts
        ):
            parts.setdefault(period, {})[end] = pd.DataFrame(values, columns=zone[rows])
    found = {}
    for period, by_end in parts.items():
        both = pd.concat(by_end, axis=1)
        end, zones = (both.columns.get_level_values(at).to_numpy(object) for at in range(2))
        found[period] = ZoneTotals(end + " of " + zones, both.to_numpy(), zones, end == _ENDS[1])
    return found


def read_route_sample(
    source: Source, routes: Routes
) -> dict[str | None, Float[np.ndarray, " route"]]:
    """The vehicles traced on each route, over all days."""
    table = _table(source, ("route_id",))
    ids = table.filled("route_id")
    route = pd.Index(routes.route_ids).get_indexer(pd.Index(ids))
    with table.located():
        refuse(route < 0, "route {} is not among --routes. Correct the id, or add the route.", ids)
    return {
        period: np.bincount(route[rows], np.nansum(values, axis=0), len(routes.route_ids))
        for period, rows, values in _grids(table, ids, "count", "route")
    }


def read_survey(source: Source, demand: Demand) -> tuple[Float[np.ndarray, " pair"], np.ndarray]:
    """The trips reported for each pair of `demand`, and which pairs the table lists.

    Days and periods are added up. An empty cell gives NaN.
    """
    table = _table(source, ("origin", "destination"))
    _check_zones(table, demand, "origin", "destination")
    ends = table.filled("origin"), table.filled("destination")
    known = pd.MultiIndex.from_arrays([demand.origin, demand.destination])
    pair = known.get_indexer(pd.MultiIndex.from_arrays(ends))
    count = _values(table, "count", needed=True)
    _refuse_repeats(
        table, combined_codes(*ends), lambda at: f"the pair {ends[0][at]} to {ends[1][at]}"
    )
    if unknown := np.nansum(count[pair < 0]):
        table.warn(
            f"{unknown:,.6g} reported trips are not used, since the prior lacks their pairs."
        )
    reported = pd.Series(count).groupby(pair).sum(min_count=1).reindex(range(len(known)))
    return reported.to_numpy(), np.isin(np.arange(len(known)), pair)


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


def _values(table: Table, column: str, needed: bool) -> Float[np.ndarray, " row"]:
    with table.located():
        values = as_counts(table.numbers(column), table.lines.shape)
    if needed and np.isnan(values).all():
        raise InputError(f"{table.path} has no values: every {column} is empty. Give at least one.")
    return values


def _refuse_repeats(
    table: Table, item: Int[np.ndarray, " row"], name: Callable[[int], str]
) -> Int[np.ndarray, " row"]:
    """Refuse an item given twice for one day and period. Give each row's day."""
    day = table.groups("series")[0]
    with table.located():
        if dated := [column for column in _WHEN[:2] if column in table]:
            day = combined_codes(day, parse_days(table.filled(dated[0]), dated[0])[0])
        remedy = "Add up or remove the repeats, or tell them apart by a column date or period."
        refuse_repeated_codes(combined_codes(table.groups("period")[0], day, item), name, remedy)
    return day


def _grids(
    table: Table, names: Shaped[np.ndarray, " row"], column: str, noun: str, needed: bool = True
) -> Iterator[_Grid]:
    values, item = _values(table, column, needed), pd.factorize(names)[0]
    day = _refuse_repeats(table, item, lambda at: f"{noun} {names[at]}")
    period, labels = table.groups("period")
    for at in np.unique(period[~np.isnan(values)]):
        rows = np.flatnonzero((period == at) & ~np.isnan(values))
        _, first, place = np.unique(item[rows], return_index=True, return_inverse=True)
        days, on_day = np.unique(day[rows], return_inverse=True)
        if len(days) * len(first) > MOST_CELLS:
            raise InputError(f"{table.path} has over {MOST_CELLS:,} days times items. Use a part.")
        grid = np.full((len(days), len(first)), np.nan)
        grid[on_day, place] = values[rows]
        yield None if labels is None else str(labels[at]), rows[first], grid
