"""Read link counts, long or wide."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float, Int, Shaped

from jaxdta.errors import InputError, name_some
from jaxdta.io.dates import parse_days
from jaxdta.io.faults import row_error
from jaxdta.io.layout import MOST_CELLS
from jaxdta.io.sources import Source, read_table
from jaxdta.io.table import Table
from jaxdta.network.checks import as_counts, refuse, refuse_repeated_codes
from jaxdta.network.values import Counts, Network

_WHERE = ("link_id", "from_node", "to_node")
_WHEN = ("date", "day", "period", "series")
_SYNONYMS = {"datetime": "date", "timestamp": "date", "hour": "period", "time": "period"}

# The table's row, the link's position and the count, for each cell that may hold a count.
_Entries = tuple[Int[np.ndarray, " cell"], Int[np.ndarray, " cell"], Float[np.ndarray, " cell"]]


def read_counts(path: Source, network: Network, covariates: Sequence[str] = ()) -> list[Counts]:
    """Read one `Counts` a period, with its rows in order of series and then of day.

    `covariates` names further columns that describe the day.
    """
    return _read(path, network, "count", covariates)


def read_times(path: Source, network: Network) -> list[Counts]:
    """Read links' travel times, which are laid out like counts."""
    return _read(path, network, "travel_time", ())


def _read(path: Source, network: Network, quantity: str, covariates: Sequence[str]) -> list[Counts]:
    table = read_table(path, _WHERE + _WHEN, (quantity, *covariates))
    table.require(*covariates)
    if long := any(name in table for name in (*_WHERE, quantity)):
        rows, links, values = _long(table, network, quantity)
    else:
        rows, links, values = _wide(table, network, quantity, covariates)
    with table.located(table.lines[rows]):
        seen = ~np.isnan(as_counts(values, values.shape))
    if not seen.any():
        raise InputError(f"{table.path} has no counts: every count is empty. Give at least one.")
    period, periods = table.groups("period")
    run, series = table.groups("series")
    day, days = _days(table, None if long else [period, run])
    moment = (run * len(days) + day)[rows]
    period = period[rows]
    slot = pd.factorize(period * (moment.max() + 1) + moment)[0] * len(network.link_ids) + links
    with table.located(table.lines[rows]):
        refuse_repeated_codes(
            slot,
            lambda at: f"link {network.link_ids[links[at]]}",
            "Add up or remove the repeats, or tell them apart by a column date, period or series.",
            " for one day",
        )

    described = {name: _covariate(table, name) for name in covariates}
    found = []
    order = np.argsort(period, kind="stable")
    for at, own in enumerate(np.split(order, np.cumsum(np.bincount(period))[:-1])):
        label = None if periods is None else periods[at]
        kept = own[seen[own]]
        row, moments = pd.factorize(moment[kept], sort=True)
        column, counted = pd.factorize(links[kept], sort=True)
        if len(blank := np.setdiff1d(links[own[~seen[own]]], counted)):
            within = "" if label is None else f" in period {label}"
            table.warn(f"links {name_some(network.link_ids[blank])} have no counts{within}.")
        if len(moments) * len(counted) > MOST_CELLS:
            raise InputError(
                f"{table.path} has over {MOST_CELLS:,} days times links. Use a part of it."
            )
        if len(kept):
            grid = np.full((len(moments), len(counted)), np.nan)
            grid[row, column] = values[kept]
            runs = None if series is None else series[moments // len(days)]
            by_day = {
                name: _by_day(table, name, cells, rows[kept], row)
                for name, cells in described.items()
            }
            found.append(Counts(counted, grid, days[moments % len(days)], runs, label, by_day))
    return found


def _long(table: Table, network: Network, quantity: str) -> _Entries:
    by_nodes = "link_id" not in table and ("from_node" in table or "to_node" in table)
    table.require(*(_WHERE[1:] if by_nodes else _WHERE[:1]), quantity)
    dated = "date" in table or "day" in table
    table.warn_misspelt(_WHEN[2:] if dated else _WHEN, _SYNONYMS)
    with table.located():
        links = (
            _by_nodes(table, network)
            if by_nodes
            else link_positions(table.filled("link_id"), network)
        )
        if not by_nodes:
            _check_nodes(table, network, links)
    return np.arange(len(links)), links, table.numbers(quantity)


def _wide(table: Table, network: Network, quantity: str, covariates: Sequence[str]) -> _Entries:
    columns = [at for at, name in enumerate(table.names) if name not in (*_WHEN, *covariates)]
    ids = np.array(table.header, dtype=object)[columns]
    if not set(ids) & set(network.link_ids.tolist()):
        raise table.header_error(
            f"the header has {name_some(repr(title[:40]) for title in table.header)}. It needs "
            f"link_id and {quantity}, or else a column for each counted link, named by its id."
        )
    with table.located(np.full(len(ids), table.header_line)):
        refuse(ids == "", "a column has no name. Name it date, or by its link's id.")
        links = link_positions(ids, network)
    values = table.parse(table.cells[:, columns], quantity)
    return np.arange(len(values)).repeat(len(links)), np.tile(links, len(values)), values.ravel()


def link_positions(
    ids: Shaped[np.ndarray, " entry"], network: Network
) -> Int[np.ndarray, " entry"]:
    codes, distinct = pd.factorize(ids)
    links = pd.Index(network.link_ids).get_indexer(pd.Index(distinct))[codes]
    if network.from_node is None:
        problem = "no route uses link {}. Add a route over it, remove its counts or give a network."
    else:
        problem = "link {} is not in the network. Correct the id or remove its counts."
    refuse(links < 0, problem, ids)
    return links


def _by_nodes(table: Table, network: Network) -> Int[np.ndarray, " row"]:
    if network.from_node is None or network.to_node is None:
        raise table.header_error("routes alone do not give nodes. Use link_id, or give a network.")
    ends = table.filled("from_node"), table.filled("to_node")
    pairs = pd.MultiIndex.from_arrays([network.from_node, network.to_node])
    first = np.flatnonzero(~pairs.duplicated())
    at = pairs[first].get_indexer(pd.MultiIndex.from_arrays(ends))
    refuse(at < 0, "no link runs from node {} to node {}. Check the ids and the direction.", *ends)
    refuse(
        pairs.duplicated(keep=False)[first[at]],
        "parallel links run from node {} to node {}. Say which is counted with a column link_id.",
        *ends,
    )
    return first[at]


def _check_nodes(table: Table, network: Network, links: Int[np.ndarray, " row"]) -> None:
    """Nodes given beside link ids expose a file that numbers its links another way."""
    for name, nodes in (("from_node", network.from_node), ("to_node", network.to_node)):
        if name in table and nodes is not None:
            given, expected = table[name], nodes.astype(object)[links]
            refuse(
                (given != "") & (given != expected),
                f"link {{}} has {name} {{}} here, but {{}} in the network. Correct one, or remove "
                "the column link_id to go by nodes.",
                table["link_id"],
                given,
                expected,
            )


def _days(
    table: Table, groups: list[Int[np.ndarray, " row"]] | None
) -> tuple[Int[np.ndarray, " row"], Shaped[np.ndarray, " day"]]:
    """Without dates there is one day, or a day a row within each of a wide table's `groups`."""
    for name in ("date", "day"):
        if name in table:
            with table.located():
                return parse_days(table.filled(name), name)
    day = np.zeros(len(table.lines), int)
    if groups is not None:
        day = pd.Series(day).groupby(groups).cumcount().to_numpy()
    return day, np.arange(1, day.max() + 2).astype(str)


def _covariate(table: Table, name: str) -> Shaped[np.ndarray, " row"]:
    """A column as numbers if most of its cells are numbers, and otherwise as labels."""
    labels = table.filled(name)
    codes, distinct = pd.factorize(labels)
    numeric = [re.fullmatch(r"[\d.,+-]*\d([eE][+-]?\d+)?", text) is not None for text in distinct]
    return table.numbers(name) if np.array(numeric)[codes].mean() > 0.5 else labels


def _by_day(
    table: Table,
    name: str,
    cells: Shaped[np.ndarray, " row"],
    rows: Int[np.ndarray, " cell"],
    day: Int[np.ndarray, " cell"],
) -> Shaped[np.ndarray, " day"]:
    first = rows[np.unique(day, return_index=True)[1]]
    if (differs := cells[rows] != cells[first[day]]).any():
        at = differs.argmax()
        problem = f"{name} differs within one day. A covariate has one value a day."
        raise row_error(table.path, problem, *table.lines[[first[day[at]], rows[at]]].tolist())
    return cells[first]
