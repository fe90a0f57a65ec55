"""Recognise zone centroids in a network that does not mark them."""

import numpy as np
from jaxtyping import Bool, Int
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

# The share of zones that must be numbered in one block.
_BLOCK = 0.9
_MOST_ORIGINS = 200


def look_like_centroids(
    tail: Int[np.ndarray, " link"], head: Int[np.ndarray, " link"], zone: Bool[np.ndarray, " node"]
) -> bool:
    """Whether these nodes, in order of id, were added to a road network rather than are in it.

    They are then numbered first or last, no link joins two of them, and none is needed to get
    from one of them to another.
    """
    size = int(zone.sum())
    if size == 0 or max(zone[:size].mean(), zone[-size:].mean()) < _BLOCK:
        return False
    if (zone[tail] & zone[head]).any():
        return False

    zones, nodes = np.flatnonzero(zone), len(zone)
    origins = zones[:: -(-size // _MOST_ORIGINS)]

    def reached(shift: int) -> Bool[np.ndarray, "origin zone"]:
        """With a shift, links into a zone end at a copy of it that no link leaves."""
        ends = tail, head + shift * zone[head]
        graph = sparse.csr_array((np.ones(len(tail)), ends), shape=(2 * nodes, 2 * nodes))
        distance = dijkstra(graph, indices=origins)[:, zones + shift]
        return np.isfinite(distance) | (origins[:, None] == zones)

    return bool((reached(0) == reached(nodes)).all())
