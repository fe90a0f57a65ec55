"""Shortest routes for many pairs at once."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float, Int, Shaped
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from jaxdta.errors import InputError, name_some
from jaxdta.network.route_set import RouteSet, incidence_matrix
from jaxdta.network.values import Network

# Bounds the memory of the origins-by-nodes tables.
_TABLE_CELLS = 4_000_000
# A route must be cheaper by more than rounding to count as new.
_ROUNDING = 1e-10


@dataclass(frozen=True, eq=False)
class RoadGraph:
    """The open links and the pairs' ends as node positions.

    A closed node is two nodes, one that links enter and one that they leave.
    """

    n_nodes: int
    n_links: int
    links: Int[np.ndarray, " open"]
    tail: Int[np.ndarray, " open"]
    head: Int[np.ndarray, " open"]
    source: Int[np.ndarray, " pair"]
    sink: Int[np.ndarray, " pair"]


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

    source, sink = position(origin), position(destination)
    if (unknown := (source < 0) | (sink < 0)).any():
        zones = pd.unique(np.concatenate([origin[source < 0], destination[sink < 0]]))
        raise InputError(
            f"These zones are not nodes of the network: {name_some(zones)}. So no route joins "
            f"{name_pairs(origin[unknown], destination[unknown])}. Use node ids for zones."
        )
    closed = nodes.isin(network.closed_nodes.union(also_closed))
    exit_node = np.where(closed, len(nodes) + np.cumsum(closed) - 1, np.arange(len(nodes)))
    links = np.flatnonzero(np.isfinite(network.free_flow_time))
    return RoadGraph(
        n_nodes=len(nodes) + int(closed.sum()),
        n_links=len(network.link_ids),
        links=links,
        tail=exit_node[position(network.from_node[links])],
        head=position(network.to_node[links]),
        source=np.where(source == sink, source, exit_node[source]),
        sink=sink,
    )


def cheaper_routes(
    graph: RoadGraph, routes: RouteSet, link_cost: Float[np.ndarray, " link"]
) -> RouteSet:
    """The shortest routes that are cheaper than all of their pair's `routes`, and so are new."""
    return shortest_routes(graph, link_cost, routes.least(routes.incidence @ link_cost))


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
    cost = link_cost[graph.links]
    if not (cost >= 0).all():
        raise ValueError("Shortest routes need a cost of 0 or more on every open link.")
    by_cost = np.argsort(cost, kind="stable")
    _, first = np.unique((graph.tail * graph.n_nodes + graph.head)[by_cost], return_index=True)
    cheapest = by_cost[first]  # of each bundle of parallel links
    ends, shape = (graph.tail[cheapest], graph.head[cheapest]), (graph.n_nodes, graph.n_nodes)
    costs = sparse.csr_array((cost[cheapest], ends), shape=shape)
    link_between = sparse.csr_array((graph.links[cheapest], ends), shape=shape)

    sources, source_row = np.unique(graph.source, return_inverse=True)
    block = max(1, _TABLE_CELLS // graph.n_nodes)
    pairs, lengths, links = [], [], []
    for start in range(0, max(len(sources), 1), block):
        distance, previous = dijkstra(
            costs, indices=sources[start : start + block], return_predecessors=True
        )
        pair = np.flatnonzero(source_row // block == start // block)
        pair = pair[distance[source_row[pair] - start, graph.sink[pair]] < limit[pair]]
        length, link = _trace(previous, source_row[pair] - start, graph.sink[pair], link_between)
        pairs.append(pair)
        lengths.append(length)
        links.append(link)
    starts = np.concatenate([[0], np.cumsum(np.concatenate(lengths))])
    incidence = incidence_matrix(starts, np.concatenate(links), graph.n_links)
    return RouteSet(incidence, np.concatenate(pairs), n_pairs)


def _trace(
    previous: Int[np.ndarray, "source node"],
    row: Int[np.ndarray, " route"],
    node: Int[np.ndarray, " route"],
    link_between: sparse.csr_array,
) -> tuple[Int[np.ndarray, " route"], Int[np.ndarray, " entry"]]:
    """Walk all routes back from their last nodes together; give their lengths and links."""
    lengths = np.zeros(len(row), dtype=np.int64)
    walking = np.arange(len(row))
    steps = []
    while (going := (before := previous[row, node]) >= 0).any():
        walking, row, before = walking[going], row[going], before[going]
        steps.append((walking, link_between[before, node[going]]))
        lengths[walking] += 1
        node = before
    last = np.cumsum(lengths) - 1
    links = np.empty(lengths.sum(), dtype=np.int32)
    for back, (route, link) in enumerate(steps):
        links[last[route] - back] = link
    return lengths, links
