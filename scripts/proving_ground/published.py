"""Published networks with their real matrices, from a folder of outside data."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import jaxdta
from scripts.proving_ground.roads import Roads

# The network, the true matrix, and that of another time of day if there is one.
PUBLISHED = {
    "sioux-falls": ("tntp/SiouxFalls/SiouxFalls_net.tntp", "SiouxFalls_trips.tntp", None),
    "anaheim": ("tntp/Anaheim/Anaheim_net.tntp", "Anaheim_trips.tntp", None),
    "ktm": ("ktm/links.csv", "true_od.csv", "true_od_am.csv"),
    "ktm-am": ("ktm/links.csv", "true_od_am.csv", "true_od.csv"),
}


@cache
def read_published(name: str, data: Path) -> tuple[Roads, np.ndarray, np.ndarray | None]:
    """In all these files nodes are numbered from 1, zones first, and costs are the usual BPR."""
    links, own, other = PUBLISHED[name]
    path = data / links
    network = jaxdta.read_network(pd.read_csv(path) if path.suffix == ".csv" else path)
    trips = _matrix(path.with_name(own))
    tail, head = (np.array(end, dtype=int) - 1 for end in (network.from_node, network.to_node))
    closed = bool(network.closed_nodes)
    roads = Roads(tail, head, network.free_flow_time, network.capacity, len(trips), closed)
    return roads, trips[roads.pairs], _matrix(path.with_name(other))[roads.pairs] if other else None


def _matrix(path: Path) -> np.ndarray:
    demand = jaxdta.read_demand(path)
    origin, destination = (np.array(end, dtype=int) for end in (demand.origin, demand.destination))
    matrix = np.zeros((origin.max(), origin.max()))
    matrix[origin - 1, destination - 1] = demand.trips
    return matrix
