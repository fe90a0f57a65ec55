"""Where to draw each node: at its coordinates, or else in a schematic layout."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Complex, Float, Int, Shaped
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from jaxdta.errors import InputError
from jaxdta.network.values import Network

_PIVOTS, _SWEEPS = 60, 60
# No link is laid out longer or shorter than the median by more than this factor.
_STRETCH = 2.5
# Coordinates count as degrees if they could be, and span less than this.
_WIDEST_REGION = 10


class Layout(NamedTuple):
    """`places` are x + iy with north up, and NaN for a node that cannot be drawn."""

    nodes: Shaped[np.ndarray, " node"]
    places: Complex[np.ndarray, " node"]
    link_ids: Shaped[np.ndarray, " link"]
    tail: Int[np.ndarray, " link"]
    head: Int[np.ndarray, " link"]
    schematic: bool

    @property
    def undrawn(self) -> int:
        """The number of links with an end that has no place."""
        return int(np.isnan(self.places[self.tail] + self.places[self.head]).sum())


def lay_out(network: Network) -> Layout:
    """Coordinates are used if they place at least half of the links."""
    if network.from_node is None or network.to_node is None:
        raise InputError("The network has no nodes, so it has no map. Give a file of links.")
    nodes, ends = np.unique([network.from_node, network.to_node], return_inverse=True)
    tail, head = ends.reshape(2, -1)
    given = [network.coordinates.get(node, (np.nan, np.nan)) for node in nodes.tolist()]
    places = np.array([complex(x, y) for x, y in given])
    places[~np.isfinite(places)] = np.nan
    if np.mean(abs(places[tail] - places[head]) > 0) >= 0.5:
        return Layout(nodes, _projected(places), network.link_ids, tail, head, schematic=False)
    places = _schematic(len(nodes), tail, head, network.free_flow_time)
    return Layout(nodes, places, network.link_ids, tail, head, schematic=True)


def _projected(places: Complex[np.ndarray, " node"]) -> Complex[np.ndarray, " node"]:
    """A degree of longitude is shorter than one of latitude."""
    known = places[~np.isnan(places)]
    x, y = np.real(known), np.imag(known)
    degrees = abs(x).max() <= 180 and abs(y).max() < 80
    if not (degrees and max(np.ptp(x), np.ptp(y)) < _WIDEST_REGION):
        return places
    return np.real(places) * np.cos(np.radians(y.mean())) + 1j * np.imag(places)


def _schematic(
    size: int,
    tail: Int[np.ndarray, " link"],
    head: Int[np.ndarray, " link"],
    time: Float[np.ndarray, " link"],
) -> Complex[np.ndarray, " node"]:
    """Make distances on the page follow travel times, to each node's neighbours and to pivots.

    Classical scaling on the pivots gives the start, and stress majorisation refines it.
    """
    timed = time[np.isfinite(time) & (time > 0)]
    length = np.clip(time / (np.median(timed) if len(timed) else 1), 1 / _STRETCH, _STRETCH)
    ends = np.array([np.r_[tail, head], np.r_[head, tail]])
    (node, other), first = np.unique(ends, axis=1, return_index=True)
    length = np.r_[length, length][first]
    pivots, distance = _pivots(csr_array((length, (node, other)), shape=(size, size)))

    squared = distance**2 - (distance**2).mean(axis=0)
    vectors, values, _ = np.linalg.svd((squared.T - squared.mean(axis=1)), full_matrices=False)
    places = vectors[:, :2] @ (np.sqrt(values[:2]) * np.array([1, 1j])[:size])
    # Nodes with the same distances to all pivots would never part without a nudge.
    places = places * distance.max() / max(np.ptp(np.real(places)), 1e-9)
    places += 0.1 * np.exp(2.4j * np.arange(size))

    node = np.r_[node, np.tile(np.arange(size), len(pivots))]
    other, length = np.r_[other, pivots.repeat(size)], np.r_[length, distance.ravel()]
    apart = node != other
    node, other, length = node[apart], other[apart], length[apart]
    # A pivot pulls for all the nodes that it stands for.
    weight = np.where(np.flatnonzero(apart) < len(first), 1, size / len(pivots)) / length**2
    mean = csr_array((weight, (node, np.arange(len(node)))), shape=(size, len(node)))
    total = np.maximum(mean.sum(axis=1), 1e-9)
    for _ in range(_SWEEPS):
        away = places[node] - places[other]
        wanted = places[other] + away * (length / np.maximum(abs(away), 1e-9))
        places += 0.8 * (mean @ wanted / total - places)
    return places


def _pivots(graph: csr_array) -> tuple[Int[np.ndarray, " pivot"], Float[np.ndarray, "pivot node"]]:
    """Nodes far from one another, and their distances to all. Separate parts are set apart."""
    pivots, rows = [0], [dijkstra(graph, indices=0)]
    nearest = rows[0]
    while len(pivots) < min(_PIVOTS, len(nearest)):
        pivots.append(int(nearest.argmax()))
        rows.append(dijkstra(graph, indices=pivots[-1]))
        nearest = np.minimum(nearest, rows[-1])
    distance = np.array(rows)
    linked = np.isfinite(distance)
    return np.array(pivots), np.where(linked, distance, distance[linked].max() + 1)
