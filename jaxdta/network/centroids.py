"""Recognise zone centroids in a network that does not mark them."""

import numpy as np
from jaxtyping import Bool, Int
from scipy import sparse
from scipy.sparse.csgraph import connected_components

# The share of zones that must be numbered in one block.
_BLOCK = 0.9


def look_like_centroids(
    tail: Int[np.ndarray, " link"], head: Int[np.ndarray, " link"], zone: Bool[np.ndarray, " node"]
) -> bool:
    """Whether these nodes, in order of id, were added to a road network rather than are in it.

    They are then numbered first or last, no link joins two of them, and the other nodes are
    connected just as well without them.
    """
    size = int(zone.sum())
    if size == 0 or max(zone[:size].mean(), zone[-size:].mean()) < _BLOCK:
        return False
    if (zone[tail] & zone[head]).any():
        return False

    def parts(links: Bool[np.ndarray, " link"], connection: str) -> int:
        ends = tail[links], head[links]
        graph = sparse.csr_array((np.ones(links.sum()), ends), shape=(len(zone), len(zone)))
        return len(np.unique(connected_components(graph, connection=connection)[1][~zone]))

    roads, every = ~zone[tail] & ~zone[head], np.ones(len(tail), bool)
    return all(parts(roads, kind) == parts(every, kind) for kind in ("weak", "strong"))
