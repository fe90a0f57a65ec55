"""Shortest routes for many pairs at once."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from jaxtyping import Float, Int, Shaped
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from jaxdta.errors import InputError, InputWarning, name_some
from jaxdta.network.route_set import RouteSet
from jaxdta.network.route_tree import RouteTree, join_trees, route_tree
from jaxdta.network.values import Network

# Bounds the memory of the origins-by-nodes tables.
_TABLE_CELLS = 4_000_000
# A route must be cheaper by more than rounding to count as new.
_ROUNDING = 1e-10


@dataclass(frozen=True, eq=False)
class RoadGraph:
    """The open links and the pairs' ends as node positions.

    A closed node is two nodes, one that links enter and one that they leave. A link appears again
    for each zone of several nodes that it may begin or end a route in.
    """

    n_nodes: int
    n_links: int
    links: Int[np.ndarray, " open"]
    tail: Int[np.ndarray, " open"]
    head: Int[np.ndarray, " open"]
    source: Int[np.ndarray, " pair"]
    sink: Int[np.ndarray, " pair"]

    @cached_property
    def searches(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """The sources to search from together, their pairs, and each pair's cell in their table."""
        sources, row = np.unique(self.source, return_inverse=True)
        size, searches = max(1, _TABLE_CELLS // self.n_nodes), []
        for start in range(0, max(len(sources), 1), size):
            pair = np.flatnonzero((start <= row) & (row < start + size))
            cell = (row[pair] - start) * self.n_nodes + self.sink[pair]
            searches.append((sources[start : start + size], pair, cell))
        return searches


def road_graph(
    network: Network,
    origin: Shaped[np.ndarray, " pair"],
    destination: Shaped[np.ndarray, " pair"],
    also_closed: Iterable[str] = (),
) -> RoadGraph:
    """Number the nodes of a network for routing between these zones."""
    if network.from_node is None or network.to_node is None:
        raise InputError("Routes cannot be generated without nodes. Give a network, or routes.")
    nodes = pd.Index(np.concatenate([network.from_node, network.to_node])).unique()

    def position(ids: Shaped[np.ndarray, " id"]) -> Int[np.ndarray, " id"]:
        return nodes.get_indexer(pd.Index(ids))

    pair_ends, zones = pd.factorize(np.concatenate([origin, destination]))
    meant = zone_meaning(network, zones)
    members = zone_members(network, zones, meant)
    if unknown := [zone for zone, own in zip(zones, members, strict=True) if not own]:
        lost = np.isin(origin, unknown) | np.isin(destination, unknown)
        kind = "the zone_id of any linked node" if meant else "nodes of the network"
        raise InputError(
            f"These zones are not {kind}: {name_some(unknown)}. So no route joins "
            f"{name_pairs(origin[lost], destination[lost])}. Use node ids for zones, or give the "
            "nodes' file a column zone_id."
        )
    alone = (meant.get(zone, (zone,)) for zone in set(also_closed))
    closed = nodes.isin(network.closed_nodes.union(own[0] for own in alone if len(own) == 1))
    exit_node = np.where(closed, len(nodes) + np.cumsum(closed) - 1, np.arange(len(nodes)))
    n_nodes = len(nodes) + int(closed.sum())
    sink = position(np.array([own[0] for own in members], str))
    source = exit_node[sink]

    # A zone of several nodes has a source and a sink of its own, on copies of its nodes' links.
    area = np.full(len(nodes), -1)
    for at, own in enumerate(members):
        if len(own) > 1:
            area[position(np.array(own))] = source[at] = n_nodes
            sink[at], n_nodes = n_nodes + 1, n_nodes + 2
    links = np.flatnonzero(np.isfinite(network.free_flow_time))
    start, end = position(network.from_node[links]), position(network.to_node[links])
    tail = np.concatenate([exit_node[start], area[start]] * 2)
    head = np.concatenate([end, end] + [np.where(area[end] < 0, -1, area[end] + 1)] * 2)
    real = (tail >= 0) & (head >= 0)
    first, last = pair_ends.reshape(2, -1)
    return RoadGraph(
        n_nodes=n_nodes,
        n_links=len(network.link_ids),
        links=np.tile(links, 4)[real],
        tail=tail[real],
        head=head[real],
        source=np.where(first == last, sink[last], source[first]),
        sink=sink[last],
    )


def zone_meaning(
    network: Network, zones: Shaped[np.ndarray, " zone"]
) -> Mapping[str, tuple[str, ...]]:
    """The network's own zones, or nothing if these ids name nodes, as some matrices' do."""
    known, ids = network.zone_nodes, set(zones.tolist())
    other = sorted(zone for zone in ids if zone not in known.get(zone, (zone,)))
    if ids <= known.keys() or 2 * len(other) >= len(ids) or not ids <= network.nodes():
        return known
    if other:
        warnings.warn(
            "The demand's zones are taken as node ids, since some are no node's zone_id. But "
            f"{name_some(other)} are also the zone_id of other nodes.",
            InputWarning,
            stacklevel=2,
        )
    return {}


def zone_members(
    network: Network, zones: Shaped[np.ndarray, " zone"], meant: Mapping[str, tuple[str, ...]]
) -> list[tuple[str, ...]]:
    """Each zone's nodes that have links. An unknown zone has none."""
    nodes = network.nodes()
    members = (meant.get(zone, ()) if meant else (zone,) for zone in zones.tolist())
    return [tuple(node for node in own if node in nodes) for own in members]


def cheaper_routes(
    graph: RoadGraph,
    routes: RouteSet,
    link_cost: Float[np.ndarray, " link"],
    margin: Float[np.ndarray, " pair"] | float = 0.0,
) -> RouteSet:
    """The shortest routes that beat all of their pair's `routes` by `margin`, and so are new."""
    return shortest_routes(graph, link_cost, routes.least(routes.along(link_cost)) - margin)


def name_pairs(
    origin: Shaped[np.ndarray, " pair"], destination: Shaped[np.ndarray, " pair"]
) -> str:
    return name_some(f"{start} -> {end}" for start, end in zip(origin, destination, strict=True))


def shortest_routes(
    graph: RoadGraph,
    link_cost: Float[np.ndarray, " link"],
    cheaper_than: Float[np.ndarray, " pair"] | None = None,
) -> RouteSet:
    """Each reachable pair's shortest route, or only those that beat `cheaper_than`."""
    n_pairs = len(graph.source)
    limit = np.full(n_pairs, np.inf) if cheaper_than is None else cheaper_than * (1 - _ROUNDING)
    costs, link_between = cheapest_links(graph, link_cost)
    pairs, trees = [], []
    for sources, pair, cell in graph.searches:
        distance, previous = dijkstra(costs, indices=sources, return_predecessors=True)
        found = distance.take(cell) < limit[pair]
        pairs.append(pair[found])
        trees.append(_trace(previous, cell[found], link_between, graph.n_links))
    return RouteSet(join_trees(trees), np.concatenate(pairs), n_pairs)


def cheapest_links(
    graph: RoadGraph, link_cost: Float[np.ndarray, " link"]
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """From node to node, the cost of the cheapest link and its position."""
    cost = link_cost[graph.links]
    if not (cost >= 0).all():
        raise ValueError("Shortest routes need a cost of 0 or more on every open link.")
    by_cost = np.argsort(cost, kind="stable")
    _, first = np.unique((graph.tail * graph.n_nodes + graph.head)[by_cost], return_index=True)
    cheapest = by_cost[first]  # of each bundle of parallel links
    ends, shape = (graph.tail[cheapest], graph.head[cheapest]), (graph.n_nodes, graph.n_nodes)
    costs = sparse.csr_array((cost[cheapest], ends), shape=shape)
    link_between = sparse.csr_array((graph.links[cheapest], ends), shape=shape)
    return costs, link_between


def _trace(
    previous: Int[np.ndarray, "source node"],
    ends: Int[np.ndarray, " route"],
    link_between: sparse.csr_array,
    n_links: int,
) -> RouteTree:
    """Walk back from these cells together, each until it meets its source or another's trail."""
    n_nodes, before = previous.shape[1], previous.ravel()
    untrodden, cell = before >= 0, ends
    while len(cell := cell[untrodden[cell]]):
        untrodden[cell] = False
        cell = cell // n_nodes * n_nodes + before[cell]
    cell = np.flatnonzero((before >= 0) & ~untrodden)
    node = np.zeros(len(before), np.int32)
    node[cell] = np.arange(1, len(cell) + 1)
    row = cell // n_nodes * n_nodes
    parent, tail, head = (
        np.insert(part, 0, 0) for part in (node[row + before[cell]], before[cell], cell - row)
    )
    return route_tree(parent, np.asarray(link_between[tail, head]), node[ends], n_links)
