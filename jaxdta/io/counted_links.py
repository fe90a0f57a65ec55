"""Find the link that each row of a table is about, by its id or by its nodes."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from jaxtyping import Int, Shaped

from jaxdta.errors import name_some
from jaxdta.io.gmns import REVERSE
from jaxdta.io.table import Table
from jaxdta.network.checks import refuse
from jaxdta.network.values import Network

WHERE = ("link_id", "from_node", "to_node")
GMNS_NAMES: Mapping[str, str] = {"from_node_id": "from_node", "to_node_id": "to_node"}


def naming_columns(table: Table) -> tuple[str, ...]:
    """The columns by which this table names its links."""
    by_nodes = "link_id" not in table and ("from_node" in table or "to_node" in table)
    return WHERE[1:] if by_nodes else WHERE[:1]


def row_links(table: Table, network: Network, nodes_first: bool = False) -> Int[np.ndarray, " row"]:
    """Each row's position in the network.

    With `nodes_first`, an id counts only where the nodes are empty or name parallel links.
    """
    with table.located():
        if nodes_first and "from_node" in table and network.from_node is not None:
            return _by_nodes(table, network)
        if "link_id" not in table:
            return _by_nodes(table, network)
        links = link_positions(table.filled("link_id"), network)
        return _directed(table, network, links)


def link_positions(
    ids: Shaped[np.ndarray, " entry"], network: Network
) -> Int[np.ndarray, " entry"]:
    links = _find(ids, network)
    if network.from_node is None:
        problem = "no route uses link {}. Add a route over it, remove its counts or give a network."
    else:
        problem = "link {} is not in the network. Correct the id or remove its counts."
    refuse(links < 0, problem, ids)
    return links


def warn_if_two_way(table: Table, network: Network, links: Int[np.ndarray, " row"]) -> None:
    """A count that names an undirected link by id alone may be meant for both directions."""
    named = network.link_ids[np.flatnonzero(np.bincount(links))].astype(object)
    back = network.link_ids[_find(named + REVERSE, network)]
    if len(both := named[(back == named + REVERSE) & ~np.isin(back, named.astype(str))]):
        table.warn(
            f"links {name_some(both)} run both ways, and their counts are taken as from "
            f"from_node_id to to_node_id alone. Count the other way as {both[0]}{REVERSE}."
        )


def _find(ids: Shaped[np.ndarray, " entry"], network: Network) -> Int[np.ndarray, " entry"]:
    codes, distinct = pd.factorize(ids)
    return pd.Index(network.link_ids).get_indexer(pd.Index(distinct))[codes]


def _by_nodes(table: Table, network: Network) -> Int[np.ndarray, " row"]:
    if network.from_node is None or network.to_node is None:
        raise table.header_error("routes alone do not give nodes. Use link_id, or give a network.")
    table.require(*WHERE[1:])
    ends, by_id = (table["from_node"], table["to_node"]), _find(table.optional("link_id"), network)
    pairs = pd.MultiIndex.from_arrays([network.from_node, network.to_node])
    first = np.flatnonzero(~pairs.duplicated())
    pair_of_link = pairs[first].get_indexer(pairs)
    at = pairs[first].get_indexer(pd.MultiIndex.from_arrays(ends))
    named = (by_id >= 0) & ((pair_of_link[by_id] == at) | ((ends[0] == "") & (ends[1] == "")))
    refuse(
        (at < 0) & ~named,
        "no link runs from node {} to node {}. Check the ids and the direction.",
        *ends,
    )
    refuse(
        pairs.duplicated(keep=False)[first[at]] & ~named,
        "parallel links run from node {} to node {}. Say which is counted with a column link_id.",
        *ends,
    )
    return np.where(named, by_id, first[at])


def _directed(
    table: Table, network: Network, links: Int[np.ndarray, " row"]
) -> Int[np.ndarray, " row"]:
    """Nodes beside the ids pick an undirected link's direction, or expose another numbering."""
    if network.from_node is None or not ("from_node" in table or "to_node" in table):
        warn_if_two_way(table, network, links)
        return links
    back = _find(network.link_ids.astype(object) + REVERSE, network)[links]
    turned = (back >= 0) & (table.optional("from_node") == network.from_node.astype(object)[back])
    links = np.where(turned, back, links)
    for name, nodes in (("from_node", network.from_node), ("to_node", network.to_node)):
        given, expected = table.optional(name), np.asarray(nodes, object)[links]
        refuse(
            (given != "") & (given != expected),
            f"link {{}} has {name} {{}} here, but {{}} in the network. Correct one, or remove "
            "the column link_id to go by nodes.",
            table["link_id"],
            given,
            expected,
        )
    return links
