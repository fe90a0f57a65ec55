"""The pairs of a matrix whose trips have no way to travel, each with its row."""

from dataclasses import replace

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from jaxdta.io.faults import Fault
from jaxdta.network.checks import MOST_LISTED
from jaxdta.network.paths import road_graph, shortest_routes, zone_meaning, zone_members
from jaxdta.network.values import Demand, Network, Routes


def unreachable(
    network: Network, demand: Demand, routes: Routes | None, close_zones: bool
) -> tuple[list[Fault], Demand]:
    """A fault for each unknown zone and each pair with no route, and the demand without them."""
    pairs = np.flatnonzero((demand.trips > 0) & (demand.origin != demand.destination))
    origin, destination = demand.origin[pairs], demand.destination[pairs]
    faults, known = [], np.ones(len(pairs), bool)
    if routes is not None:
        given = pd.MultiIndex.from_arrays([routes.origin, routes.destination])
        routed = pd.MultiIndex.from_arrays([origin, destination]).isin(given)
        remedy = "Add one to the routes"
    elif network.from_node is None:
        return [], demand
    else:
        faults, known = _unknown_zones(network, demand, pairs)
        closed = np.concatenate([demand.origin, demand.destination]) if close_zones else ()
        graph = road_graph(network, origin[known], destination[known], closed)
        routed = np.zeros(len(pairs), bool)
        routed[np.flatnonzero(known)[shortest_routes(graph, np.zeros(graph.n_links)).pair]] = True
        remedy = "Check the links' directions and closed zones"

    stranded = pairs[known & ~routed]
    for pair in stranded[:MOST_LISTED]:
        ends = f"{demand.origin[pair]} -> {demand.destination[pair]}"
        problem = (
            f"{demand.trips[pair]:,.6g} trips {ends} have no route. {remedy}, or set them to 0."
        )
        faults.append(_at(demand, pair, problem))
    if len(stranded) > MOST_LISTED:
        faults.append(Fault(f"{len(stranded) - MOST_LISTED:,} more pairs have no route."))
    trips = demand.trips.copy()
    trips[pairs[~routed]] = 0
    return faults, replace(demand, trips=trips)


def _unknown_zones(
    network: Network, demand: Demand, pairs: Int[np.ndarray, " pair"]
) -> tuple[list[Fault], Bool[np.ndarray, " pair"]]:
    """Also marks the pairs whose zones are both known."""
    codes, zones = pd.factorize(
        np.stack([demand.origin[pairs], demand.destination[pairs]], 1).ravel()
    )
    meant = zone_meaning(network, zones)
    known = np.array([bool(own) for own in zone_members(network, zones, meant)], bool)
    first = pairs[np.unique(codes, return_index=True)[1] // 2]
    trips = np.bincount(codes, demand.trips[pairs].repeat(2))
    kind = "the zone_id of any linked node" if meant else "a node of the network"
    faults = [
        _at(
            demand,
            first[at],
            f"zone {zones[at]} is not {kind}, so its {trips[at]:,.6g} trips have no route. Correct "
            "the id, or connect the zone.",
        )
        for at in np.flatnonzero(~known)
    ]
    return faults, known[codes[::2]] & known[codes[1::2]]


def _at(demand: Demand, pair: int, problem: str) -> Fault:
    if demand.file is None:
        return Fault(problem, "the demand")
    rows = demand.file.rows
    return Fault(problem, demand.file.name, () if rows is None else (int(rows[pair]),))
