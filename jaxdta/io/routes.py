"""Read routes."""

from array import array
from collections import defaultdict
from itertools import count

import numpy as np
import pandas as pd
from jaxtyping import Int, Shaped

from jaxdta.errors import name_some
from jaxdta.io.link_lists import split_items
from jaxdta.io.sources import Source, read_table
from jaxdta.io.table import Table, rank
from jaxdta.network.checks import as_ids, refuse
from jaxdta.network.values import Network, Routes

_COLUMNS = ("route_id", "origin", "destination", "links")


def read_routes(path: Source, network: Network | None = None) -> tuple[Network, Routes]:
    """Read a table of routes. Without a network, make one of their links, all free of cost."""
    table = read_table(path, _COLUMNS, ())
    table.require(*_COLUMNS)
    named, entries, starts = _split_links(table["links"])
    lines = np.repeat(table.lines, np.diff(starts))
    if len(named) == 0:
        raise table.header_error("the column links is empty. List each route's link ids in it.")
    with table.located(lines[np.searchsorted(np.maximum.accumulate(entries), range(len(named)))]):
        named = as_ids(named, "link id")
        if network is None:
            refuse(
                np.strings.find(named, ",") + np.strings.find(named, ";") > -2,
                "'{}' looks like several links. Separate link ids with spaces.",
                named,
            )
            ids, zeros = rank(named)[1], np.zeros(len(named))
            network = Network(ids, None, None, zeros, zeros + np.inf, zeros, zeros + 1)
        positions = pd.Index(network.link_ids).get_indexer(pd.Index(named))
        refuse(
            positions < 0,
            "link {} is not in the network. Use the network's link ids, separated by spaces.",
            named,
        )
    with table.located():
        routes = Routes(
            table["route_id"], table["origin"], table["destination"], starts, positions[entries]
        )
    _check_paths(table, network, routes, lines)
    return network, routes


def _split_links(
    cells: Shaped[np.ndarray, " route"],
) -> tuple[Shaped[np.ndarray, " named"], Int[np.ndarray, " entry"], Int[np.ndarray, " route+1"]]:
    """The link ids in order of first use, each entry's place among them, and the routes' starts."""
    places: dict[str, int] = defaultdict(count().__next__)
    entries, starts = array("q"), [0]
    # A route at a time, so that tens of millions of ids are never held as strings.
    for cell in cells.tolist():
        entries.extend(map(places.__getitem__, split_items(cell)))
        starts.append(len(entries))
    return np.array(list(places), dtype=object), np.asarray(entries), np.array(starts)


def _check_paths(
    table: Table, network: Network, routes: Routes, lines: Int[np.ndarray, " entry"]
) -> None:
    """Refuse links that do not join, and point out routes that look wrong."""
    if network.from_node is None or network.to_node is None:
        return
    nodes, ends = np.unique([network.from_node, network.to_node], return_inverse=True)
    tails, heads = ends.reshape(2, -1).astype(np.int32)[:, routes.links]
    inner = lines[:-1] == lines[1:]
    gaps = np.flatnonzero(inner & (heads[:-1] != tails[1:]))
    with table.located(lines[gaps]):
        refuse(
            gaps >= 0,
            "link {} ends at node {}, but the next link, {}, starts at node {}. List every link "
            "of the route in travel order.",
            network.link_ids[routes.links[gaps]],
            nodes[heads[gaps]],
            network.link_ids[routes.links[gaps + 1]],
            nodes[tails[gaps + 1]],
        )
    used = np.flatnonzero(np.diff(routes.starts))
    zones = np.array([routes.origin[used], routes.destination[used]])
    reached = nodes[np.array([tails[routes.starts[used]], heads[routes.starts[used + 1] - 1]])]
    # Zones need not be nodes, so other ends are doubtful only if every zone is one.
    astray = (zones != reached).any(0)
    if astray.any() and not network.zone_nodes and set(zones.flat) <= set(nodes):
        rows = name_some(table.lines[used[astray]])
        table.warn(f"the routes in rows {rows} do not run from their origin to their destination.")
    through = inner & np.isin(nodes, list(network.closed_nodes))[heads[:-1]]
    shut = np.isinf(network.free_flow_time)[routes.links]
    for doubtful, fault in (
        (lines[:-1][through], "pass through a zone that is closed to through traffic"),
        (lines[shut], "use a closed link, so they carry no trips"),
    ):
        if len(doubtful):
            table.warn(f"the routes in rows {name_some(np.unique(doubtful))} {fault}.")
