"""A prior for those who have no matrix: trips between all zones, fewer the dearer they are."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxdta.errors import InputError
from jaxdta.model.costs import cost_on_host
from jaxdta.network.paths import name_pairs, road_graph, shortest_routes
from jaxdta.network.route_set import RouteSet
from jaxdta.network.values import Counts, Demand, Network, Routes
from jaxdta.workflows.given.limits import MAX_ZONES
from jaxdta.workflows.given.routing import counted_scale, first_routes
from jaxdta.workflows.given.study import GivenRoutes, Study
from jaxdta.workflows.notes import warn

# A network that names no zones is taken to have one at each node, if it has no more than this.
_MOST_NODES = 100
# The prior's decay, times the mean cost between zones.
_DECAY = 1.5
# Zones share their roads, so each is sized in many short steps.
_SWEEPS, _DAMPING = 15, 0.8


def all_pairs(
    network: Network, routes: Routes | None, close_zones: bool, named: Callable[[], Sequence[str]]
) -> Demand:
    """One trip for each pair that has a route. `named` reads the zones that other files name."""
    if routes is not None:
        origin, destination = np.unique([routes.origin, routes.destination], axis=1)
        return Demand(origin, destination, np.ones(len(origin)))
    zones = _zones(network, named)
    origin, destination = np.repeat(zones, len(zones)), np.tile(zones, len(zones))
    origin, destination = origin[origin != destination], destination[origin != destination]
    graph = road_graph(network, origin, destination, zones if close_zones else ())
    trips = np.bincount(shortest_routes(graph, np.zeros(graph.n_links)).pair, None, len(origin))
    if not trips.all():
        cut_off = name_pairs(origin[trips == 0], destination[trips == 0])
        warn(f"These pairs have no route, and get no trips: {cut_off}.")
    return Demand(origin, destination, trips)


def with_gravity(study: Study, periods: Sequence[Counts]) -> tuple[list[Study], float]:
    """Trips as the zones' sizes times exp(-decay × free-flow cost), by period, and the decay."""
    link_cost = cost_on_host(study.cost, np.zeros(len(study.network.link_ids)))
    routing = study.routing
    routes = (
        routing.usable if isinstance(routing, GivenRoutes) else shortest_routes(routing, link_cost)
    )
    cost = routes.least(route_cost := routes.along(link_cost))
    best = routes.select(route_cost == cost[routes.pair])
    decay = _DECAY / (float(cost.mean()) or 1.0)
    shaped = _with_trips(study, _sized_by_roads(study, best, np.exp(-decay * cost)))
    scales = (first_routes(shaped, partial(counted_scale, counts=one)).scale for one in periods)
    return [_with_trips(study, scale * shaped.trips) for scale in scales], decay


def _sized_by_roads(
    study: Study, best: RouteSet, trips: Float[np.ndarray, " pair"]
) -> Float[np.ndarray, " pair"]:
    """Roads are built for their traffic, so a zone whose `best` routes are fuller is smaller."""
    share, capacity = 1 / np.bincount(best.pair)[best.pair], study.network.capacity
    limited = np.isfinite(capacity) & (best.tree.loading(share) > 0)
    if not limited.any():
        return trips
    n_limited, pairs = best.along(1.0 * limited), study.travelling
    for zone in [pd.factorize(ends)[0] for ends in (pairs.origin, pairs.destination)] * _SWEEPS:
        load = np.where(limited, best.tree.loading(share * trips[best.pair]) / capacity, 0)
        square = best.along((load / load[limited].mean()) ** 2)
        of_route = np.where(n_limited > 0, square / n_limited.clip(1), 1)
        fullness = np.bincount(zone, trips * np.bincount(best.pair, share * of_route))
        trips = trips * (fullness / np.bincount(zone, trips))[zone] ** (-_DAMPING / 2)
    return trips


def _with_trips(study: Study, trips: np.ndarray) -> Study:
    whole = np.bincount(study.pairs, trips, len(study.demand.trips))
    return replace(study, demand=replace(study.demand, trips=whole))


def _zones(network: Network, named: Callable[[], Sequence[str]]) -> np.ndarray:
    zones = [*network.zone_nodes] or [*network.zones] or sorted(network.closed_nodes) or [*named()]
    if not zones and network.from_node is not None and network.to_node is not None:
        zones = np.union1d(network.from_node, network.to_node).tolist()
        if len(zones) > _MOST_NODES:
            raise InputError(
                "Without --demand the zones must be known, and this network names none. Give "
                "--zone-totals, --routes, or a TNTP or GMNS network with zones."
            )
        warn(f"The network names no zones, so each of its {len(zones)} nodes is taken for one.")
    if len(zones) > MAX_ZONES:
        raise InputError(f"A gravity prior takes at most {MAX_ZONES:,} zones. Give --demand.")
    return np.array(zones)
