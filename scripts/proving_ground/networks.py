"""Networks. Topologies are few and fixed, because each new shape is compiled anew."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.spatial import Delaunay, distance_matrix

from scripts.proving_ground.loading import probit
from scripts.proving_ground.roads import Roads

# The standard deviations of the log errors in coded times and capacities.
CODINGS = {"exact": (0.0, 0.0), "miscoded": (0.05, 0.1), "badly-coded": (0.15, 0.25)}


def two_way(edges: np.ndarray, time: np.ndarray, n_zones: int, closed: bool = False) -> Roads:
    """Links 2k and 2k + 1 are the directions of edge k."""
    tail, head = edges.ravel(), edges[:, ::-1].ravel()
    return Roads(tail, head, np.repeat(time, 2), np.full(len(tail), np.inf), n_zones, closed)


def corridor(n_zones: int) -> Roads:
    edges = np.column_stack([np.arange(n_zones - 1), np.arange(1, n_zones)])
    return two_way(edges, np.full(len(edges), 2.0), n_zones)


def tree(n_nodes: int, n_zones: int) -> Roads:
    """A binary tree whose last nodes, the leaves among them, are the zones."""
    child = np.arange(1, n_nodes)
    edges = n_nodes - 1 - np.column_stack([child, (child - 1) // 2])
    return two_way(edges, np.full(len(edges), 2.5), n_zones)


def grid(side: int, n_zones: int) -> Roads:
    node = np.random.default_rng(side).permutation(side**2).reshape(side, side)
    edges = np.concatenate(
        [np.column_stack([one[:-1].ravel(), one[1:].ravel()]) for one in (node, node.T)]
    )
    return two_way(edges, np.full(len(edges), 2.0), n_zones)


def town(n_junctions: int, n_zones: int) -> Roads:
    """A Gabriel graph of scattered junctions, and centroids with one or two connectors."""
    random = np.random.default_rng(n_junctions)
    junctions, centroids = random.random((n_junctions, 2)), random.random((n_zones, 2))
    sides = Delaunay(junctions).simplices[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2)
    edges = np.unique(np.sort(sides), axis=0)
    length = distance_matrix(junctions, junctions)[tuple(edges.T)]
    clear = distance_matrix(junctions[edges].mean(axis=1), junctions).min(axis=1) > 0.499 * length
    nearest = n_zones + distance_matrix(centroids, junctions).argsort(axis=1)
    connectors = [(zone, node) for zone in range(n_zones) for node in nearest[zone, : 1 + zone % 2]]
    time = np.concatenate([0.5 + 12 * length[clear], np.ones(len(connectors))])
    return two_way(np.concatenate([edges[clear] + n_zones, connectors]), time, n_zones, True)


TOPOLOGIES: dict[str, Callable[[], Roads]] = {
    "corridor": cache(lambda: corridor(14)),
    "tree": cache(lambda: tree(23, 14)),
    "small-grid": cache(lambda: grid(4, 10)),
    "large-grid": cache(lambda: grid(7, 20)),
    "small-town": cache(lambda: town(20, 12)),
    "large-town": cache(lambda: town(52, 24)),
}


def draw_times(roads: Roads, random: np.random.Generator) -> Roads:
    """A third of the networks stay almost even, so that a grid has many paths of like cost."""
    factor = random.lognormal(0, random.choice([0.02, 0.2, 0.35]), len(roads.time) // 2)
    return replace(roads, time=roads.time * np.repeat(factor, 2))


def draw_capacities(roads: Roads, trips: np.ndarray, random: np.random.Generator) -> Roads:
    """Roads are built roughly for their busier direction. Connectors never congest."""
    flow = (trips @ probit(roads, trips, 0.3, random, draws=10)).reshape(-1, 2).max(axis=1)
    needed = (0.7 * flow + 0.3 * flow.mean()) * random.lognormal(0, 0.2, len(flow))
    capacity = np.repeat(needed / random.uniform(0.4, 1.3), 2)
    return replace(roads, capacity=np.where(connectors(roads), np.inf, capacity))


def connectors(roads: Roads) -> np.ndarray:
    return roads.closed & (np.minimum(roads.tail, roads.head) < roads.n_zones)


def miscode(roads: Roads, coding: str, random: np.random.Generator) -> Roads:
    time, capacity = (random.lognormal(0, sd, len(roads.time)) for sd in CODINGS[coding])
    return replace(roads, time=roads.time * time, capacity=roads.capacity * capacity)
