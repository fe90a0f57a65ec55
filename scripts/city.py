"""Make a city of any size, as the input files of a fit and the truth behind them.

Run as `python scripts/city.py FOLDER LINKS ZONES COUNTED`. Times are in minutes, lengths in
kilometres, and demand and counts cover an hour. Nothing here uses jaxdta.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import dijkstra, minimum_spanning_tree

BLOCK, JITTER, MISSING_STREETS = 0.35, 0.25, 0.15
ARTERIAL_EVERY, MOTORWAY_EVERY = 5, 25
# Speed in km/h and hourly capacity. A connector is never congested.
ROADS = pd.DataFrame(
    {"speed": [30, 50, 90, 20], "capacity": [450, 1600, 5400, np.inf]},
    index=["street", "arterial", "motorway", "connector"],
)
ALPHA, BETA = 0.15, 4
# Trips fall by a factor e over this many minutes, and fill this share of the roads' capacity.
DECAY_MINUTES, FILL = 5.0, 0.3
PRIOR_SCALE, PRIOR_ZONE_SD, PRIOR_CELL_SD = 0.8, 0.2, 0.3
AVERAGING_STEPS, PERCEPTION_SD = 30, 0.1


class City(NamedTuple):
    """The files. `true_flows` has `link_id, flow`; `true_demand` has the rows of `demand`."""

    network: Path
    nodes: Path
    demand: Path
    counts: Path
    true_demand: Path
    true_flows: Path

    @property
    def inputs(self) -> dict[str, Path]:
        """The keywords of `fit`."""
        return {"network": self.network, "demand": self.demand, "counts": self.counts}


def city_in(folder: Path | str) -> City:
    """The files that `make_city` writes in this folder."""
    return City(*(Path(folder, f"{name}.csv") for name in ("links", *City._fields[1:])))


def make_city(
    folder: Path | str,
    links: int,
    zones: int,
    counted: int,
    days: int = 1,
    seed: int = 0,
    pairs: int | None = None,
) -> City:
    """Write a city with an even number of `links`, connectors included.

    The matrix is of whole trips, unless `pairs` says how many of its largest cells to keep.
    """
    random = np.random.default_rng(seed)
    places, roads = _streets(links // 2 - zones, zones, random)
    truth = _gravity(roads, zones, pairs, random)
    flow = _equilibrium(roads, truth, random)
    by_origin, by_destination = random.lognormal(0, PRIOR_ZONE_SD, (2, zones))
    prior = truth * np.outer(by_origin, by_destination)
    prior *= random.lognormal(0, PRIOR_CELL_SD, prior.shape)
    prior *= PRIOR_SCALE * truth.sum() / prior.sum()

    city = city_in(folder)
    Path(folder).mkdir(parents=True, exist_ok=True)
    roads.replace(np.inf, np.nan).to_csv(city.network, index_label="link_id")
    pd.DataFrame(places.round(3), columns=["x", "y"]).to_csv(city.nodes, index_label="node_id")
    origin, destination = truth.nonzero()
    for path, matrix in ((city.demand, prior), (city.true_demand, truth)):
        cells = {"origin": origin, "destination": destination, "demand": matrix[truth > 0]}
        pd.DataFrame(cells).to_csv(path, index=False, float_format="%.5g")
    pd.DataFrame({"flow": flow.round(3)}).to_csv(city.true_flows, index_label="link_id")
    _counts(roads, flow, counted, days, random).to_csv(city.counts, index=False)
    return city


def _streets(
    n_roads: int, zones: int, random: np.random.Generator
) -> tuple[np.ndarray, pd.DataFrame]:
    """The nodes' places, zones first, and two-way roads on an uneven grid with gaps."""
    side = max(2, int(np.sqrt(max(n_roads, 0) / 2 / (1 - MISSING_STREETS))))
    while 2 * side * (side - 1) < n_roads:
        side += 1
    if zones < 2 or zones > side**2 or n_roads < side**2 - 1:
        raise ValueError("A city needs two zones or more, and about six links for each.")
    grid = np.arange(side**2).reshape(side, side)
    one, other = (np.concatenate([grid[:, at], grid.T[:, at]]).ravel() for at in np.s_[:-1, 1:])
    line = np.tile(np.repeat(np.arange(side), side - 1), 2) - side // 2
    kind = (line % ARTERIAL_EVERY == 0).astype(int)
    kind += (line % MOTORWAY_EVERY == 2 * ARTERIAL_EVERY).astype(int)
    # Main roads stay, and so does a tree of streets that reaches every junction.
    need = 3 - kind + random.random(len(kind))
    tree = minimum_spanning_tree(sparse.csr_array((need, (one, other)), (side**2, side**2)))
    kept = np.sort(np.argsort(need - 4 * np.isin(need, tree.data))[:n_roads])

    places = np.stack(np.divmod(grid.ravel(), side), axis=1).astype(float)
    places = BLOCK * (places + random.uniform(-JITTER, JITTER, places.shape))
    # A zone joins the streets at one junction, so no route gains by passing through it.
    site = np.sort(random.choice(side**2, zones, replace=False))
    places = np.concatenate([places[site] + BLOCK / 3, places])
    ends = np.stack([one[kept], other[kept]], axis=1) + zones
    ends = np.concatenate([np.stack([np.arange(zones), site + zones], axis=1), ends])
    tail, head = ends.ravel(), ends[:, ::-1].ravel()
    sort = ROADS.iloc[np.repeat(np.concatenate([np.full(zones, -1), kind[kept]]), 2)]
    length = np.linalg.norm(places[tail] - places[head], axis=1)
    time = 60 * length / sort["speed"].to_numpy() * random.lognormal(0, 0.1, len(tail))
    columns = {"from_node": tail, "to_node": head, "free_flow_time": time.round(4)}
    columns |= {"capacity": sort["capacity"].to_numpy(), "length": length.round(3)}
    return places, pd.DataFrame(columns | {"type": sort.index})


def _gravity(
    roads: pd.DataFrame, zones: int, pairs: int | None, random: np.random.Generator
) -> np.ndarray:
    time = roads["free_flow_time"].to_numpy()
    minutes = dijkstra(_graph(roads, time), indices=np.arange(zones))[:, :zones]
    trips = np.outer(random.lognormal(0, 0.4, zones), random.lognormal(0, 0.7, zones))
    trips *= np.exp(-minutes / DECAY_MINUTES) * random.lognormal(0, 0.5, trips.shape)
    np.fill_diagonal(trips, 0)
    if pairs is not None:
        trips[trips < np.sort(trips, axis=None)[-min(pairs, trips.size)]] = 0
    street = (roads["type"] != "connector").to_numpy()
    room = roads["capacity"].to_numpy()[street] @ time[street]
    trips *= FILL * room / (trips * minutes).sum()
    return random.poisson(trips).astype(float) if pairs is None else trips


def _equilibrium(roads: pd.DataFrame, trips: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Weighted successive averages, in which each loading sees the costs with new errors."""
    time, capacity = roads["free_flow_time"].to_numpy(), roads["capacity"].to_numpy()
    flow = np.zeros(len(roads))
    for step in range(AVERAGING_STEPS):
        cost = time * (1 + ALPHA * (flow / capacity) ** BETA)
        seen = cost * random.lognormal(0, PERCEPTION_SD, len(cost))
        flow += (_all_or_nothing(roads, seen, trips) - flow) * 2 / (step + 2)
    return flow


def _all_or_nothing(roads: pd.DataFrame, cost: np.ndarray, trips: np.ndarray) -> np.ndarray:
    """Pass trips up each origin's tree from its farthest nodes, so that no route is stored."""
    origins = np.arange(len(trips))
    distance, previous = dijkstra(_graph(roads, cost), indices=origins, return_predecessors=True)
    arriving = np.zeros(distance.shape)
    arriving[:, : len(trips)] = trips
    for node in np.argsort(distance).T[:0:-1]:
        arriving[origins, previous[origins, node]] += arriving[origins, node]
    tail, head = roads["from_node"].to_numpy(), roads["to_node"].to_numpy()
    return sum(row[head] * (up[head] == tail) for row, up in zip(arriving, previous, strict=True))


def _graph(roads: pd.DataFrame, cost: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((cost, (roads["from_node"], roads["to_node"])))


def _counts(
    roads: pd.DataFrame, flow: np.ndarray, counted: int, days: int, random: np.random.Generator
) -> pd.DataFrame:
    """Poisson counts. The busier a road, the likelier it is to be counted."""
    street = np.flatnonzero(roads["type"] != "connector")
    chance = np.sqrt(1 + flow[street])
    links = np.sort(random.choice(street, counted, replace=False, p=chance / chance.sum()))
    day, link = np.repeat(np.arange(days) + 1, counted), np.tile(links, days)
    return pd.DataFrame({"day": day, "link_id": link, "count": random.poisson(flow[link])})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    for size in ("links", "zones", "counted"):
        parser.add_argument(size, type=int)
    for option, default in (("--days", 1), ("--seed", 0), ("--pairs", None)):
        parser.add_argument(option, type=int, default=default)
    print(f"The city is in {make_city(**vars(parser.parse_args())).network.parent}")
