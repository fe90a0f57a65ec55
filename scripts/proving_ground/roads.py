"""A road network in NumPy, with BPR costs and shortest paths."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

ALPHA, BETA = 0.15, 4


@dataclass(frozen=True, eq=False)
class Roads:
    """The first `n_zones` nodes are zones. If they are `closed`, no path passes through one.

    The pairs are those of distinct zones, by origin and then destination. No links are parallel.
    """

    tail: np.ndarray
    head: np.ndarray
    time: np.ndarray
    capacity: np.ndarray
    n_zones: int
    closed: bool = False

    @cached_property
    def pairs(self) -> tuple[np.ndarray, ...]:
        return np.nonzero(~np.eye(self.n_zones, dtype=bool))

    @cached_property
    def arrival(self) -> np.ndarray:
        """Where each link ends, once closed zones have a second node that cannot be left."""
        spare = max(self.tail.max(), self.head.max()) + 1
        return self.head + spare * (self.closed & (self.head < self.n_zones))

    @cached_property
    def sinks(self) -> np.ndarray:
        """The node at which trips to each zone end."""
        return np.arange(self.n_zones) + self.closed * (max(self.tail.max(), self.head.max()) + 1)

    @cached_property
    def n_nodes(self) -> int:
        return int(max(self.tail.max(), self.arrival.max(), self.sinks.max())) + 1

    @cached_property
    def _numbered(self) -> csr_array:
        """The graph, with each link's position plus one as its weight."""
        ends = self.tail.astype(np.int32), self.arrival.astype(np.int32)
        return csr_array((np.arange(len(self.tail)) + 1, ends), shape=(self.n_nodes,) * 2)

    @cached_property
    def _link_between(self) -> np.ndarray:
        return self._numbered.toarray() - 1

    def cost(self, flow: np.ndarray) -> np.ndarray:
        return self.time * (1 + ALPHA * (flow / self.capacity) ** BETA)

    def slope(self, flow: np.ndarray) -> np.ndarray:
        return self.time * ALPHA * BETA * (flow / self.capacity) ** (BETA - 1) / self.capacity

    def graph(self, cost: np.ndarray) -> csr_array:
        links = self._numbered
        return csr_array((cost[links.data - 1], links.indices, links.indptr), shape=links.shape)

    def skim(self, cost: np.ndarray) -> np.ndarray:
        """Each pair's least cost."""
        least = dijkstra(self.graph(cost), indices=np.arange(self.n_zones))
        return least[:, self.sinks][self.pairs]

    def shortest_paths(self, cost: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A pair and a link for each link of each pair's shortest path."""
        zones = np.arange(self.n_zones)
        _, before = dijkstra(self.graph(cost), indices=zones, return_predecessors=True)
        origin, node = self.pairs[0], self.sinks[self.pairs[1]]
        pair, pairs, links = np.arange(len(origin)), [], []
        while len(pair):
            previous = before[origin, node]
            pairs.append(pair)
            links.append(self._link_between[previous, node])
            going = previous != origin
            pair, origin, node = pair[going], origin[going], previous[going]
        return np.concatenate(pairs), np.concatenate(links)

    def square(self, by_pair: np.ndarray) -> np.ndarray:
        matrix = np.zeros((self.n_zones, self.n_zones))
        matrix[self.pairs] = by_pair
        return matrix

    def reverse(self, by_pair: np.ndarray) -> np.ndarray:
        """Each pair's value in the other direction."""
        return self.square(by_pair).T[self.pairs]
