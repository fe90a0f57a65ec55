"""Routes that are shortest under randomly disturbed costs.

Theta is relative to the route set, so the disturbances are the same in every run, whatever its
demand or seed.
"""

import math
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from jaxdta.network.paths import RoadGraph, shortest_routes
from jaxdta.network.route_set import RouteSet, distinct

_DISTURBANCE = 0.3
_MOST_DISTURBANCES = 300
# A search of a small network is all overhead, so copies of it are searched together, in tables of
# origins by nodes with about this many cells.
_TABLE_CELLS = 100_000


def disturbed_routes(
    graph: RoadGraph, routes: RouteSet, cost: Float[np.ndarray, " link"], enough: int
) -> RouteSet:
    """Add the routes of one disturbance after another, until there are `enough` in all."""
    random, cells = np.random.default_rng(0), len(np.unique(graph.source)) * graph.n_nodes
    at_once = max(math.isqrt(_TABLE_CELLS // max(cells, 1)), 1)
    for done in range(0, _MOST_DISTURBANCES, at_once):
        if len(routes) >= enough:
            break
        n_copies = min(at_once, _MOST_DISTURBANCES - done)
        costs = cost * random.lognormal(0, _DISTURBANCE, (n_copies, len(cost)))
        found = shortest_routes(_copies(graph, n_copies), costs.ravel())
        copy, pair = np.divmod(found.pair, routes.n_pairs)
        tree = replace(found.tree, link=found.tree.link % len(cost), n_links=len(cost))
        found, order = RouteSet(tree, pair, routes.n_pairs), np.argsort(copy, kind="stable")
        first, _ = distinct(np.append(routes.keys(), found.keys()[order]))
        new = order[first[first >= len(routes)] - len(routes)]
        before = len(routes) + np.searchsorted(copy[new], copy[new])
        routes = routes.join(found.select(new[before < enough]))
    return routes


def _copies(graph: RoadGraph, n_copies: int) -> RoadGraph:
    def repeated(positions: np.ndarray, size: int) -> np.ndarray:
        return (size * np.arange(n_copies)[:, None] + positions).ravel()

    nodes = graph.tail, graph.head, graph.source, graph.sink
    return RoadGraph(
        n_copies * graph.n_nodes,
        n_copies * graph.n_links,
        repeated(graph.links, graph.n_links),
        *(repeated(positions, graph.n_nodes) for positions in nodes),
    )
