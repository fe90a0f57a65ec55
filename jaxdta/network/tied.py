"""A fair sample of the routes that tie for shortest, of which an even grid has thousands.

Logit choice shares trips equally among them. Disturbed costs would favour those at the edges.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from jaxdta.network.paths import RoadGraph, cheapest_links
from jaxdta.network.route_set import RouteSet, distinct, incidence_matrix

# A link ties if taking it loses no more than this share of its cost.
_SLACK = 0.05
# The most routes in all, and the most origins times links that are searched for them.
_MOST_ROUTES, _MOST_CELLS = 10_000, 2_000_000
# This many draws for each of a pair's routes miss under 1% of them.
_DRAWS_A_ROUTE = 5


class Ties(NamedTuple):
    """The `routes` of the pairs that have several. Each of a pair's `stands_for` so many."""

    routes: RouteSet
    stands_for: Float[np.ndarray, " pair"]


def tied_routes(graph: RoadGraph, link_cost: Float[np.ndarray, " link"]) -> Ties:
    """The draws are the same in every run."""
    sources, row = np.unique(graph.source, return_inverse=True)
    room, n_pairs = _MOST_ROUTES // len(row), len(row)
    if room < 2 or len(sources) * len(graph.links) > _MOST_CELLS:
        none = np.zeros(0, int)
        empty = RouteSet(incidence_matrix(np.zeros(1, int), none, graph.n_links), none, n_pairs)
        return Ties(empty, np.ones(n_pairs))
    costs, _ = cheapest_links(graph, link_cost)
    distance, previous = dijkstra(costs, indices=sources, return_predecessors=True)
    near, far, cost = distance[:, graph.tail], distance[:, graph.head], link_cost[graph.links]
    # Links of no cost could make a cycle, so they count only where the search took them.
    onward = (near < far) | (previous[:, graph.head] == graph.tail)
    origin, link = np.nonzero(onward & (near + (1 - _SLACK) * cost <= far) & np.isfinite(far))
    tail, head = (origin * graph.n_nodes + node[link] for node in (graph.tail, graph.head))

    starts = np.arange(len(sources)) * graph.n_nodes + sources
    number = _count_routes(tail, head, starts, distance.size)
    ends = row * graph.n_nodes + graph.sink
    draws = np.where(number[ends] <= room, _DRAWS_A_ROUTE * number[ends], room) * (number[ends] > 1)
    pair = np.repeat(np.arange(n_pairs), draws.astype(int))

    # Walking back, each link is taken in proportion to the routes that lead to it.
    order = np.argsort(head, kind="stable")
    tail, head, links = tail[order], head[order], graph.links[link[order]]
    reach, random = np.cumsum(number[tail] / number[head]), np.random.default_rng(0)
    route, at, steps = np.arange(len(pair)), ends[pair], [np.zeros((2, 0), int)]
    while len(route):
        first, after = (np.searchsorted(head, at, side) for side in ("left", "right"))
        drawn = np.searchsorted(reach, reach[after - 1] - random.random(len(at)))
        drawn = drawn.clip(first, after - 1)
        steps.append(np.stack([route, links[drawn]]))
        going = tail[drawn] != starts[row[pair[route]]]
        route, at = route[going], tail[drawn][going]
    route, taken = np.hstack(steps[::-1])
    bounds = np.append(0, np.bincount(route, minlength=len(pair)).cumsum())
    incidence = incidence_matrix(bounds, taken[np.argsort(route, kind="stable")], graph.n_links)
    routes = RouteSet(incidence, pair, n_pairs)
    first, _ = distinct(routes.keys())
    return Ties(routes.select(np.sort(first)), np.maximum(number[ends] / room, 1))


def _count_routes(tail: np.ndarray, head: np.ndarray, starts: np.ndarray, size: int) -> np.ndarray:
    """The number of ways to each node, over links that make no cycle."""
    step = sparse.csr_array((np.ones(len(tail)), (head, tail)), shape=(size, size))
    number = arriving = np.bincount(starts, minlength=size).astype(float)
    while (arriving := step @ arriving).any():
        number = number + arriving
    return number
