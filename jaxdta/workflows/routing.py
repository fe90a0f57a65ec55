"""The first route set of a study, and its growth as costs change."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float

from jaxdta.model.costs import cost_on_host
from jaxdta.network.paths import RoadGraph, cheaper_routes, shortest_routes
from jaxdta.network.route_set import RouteSet
from jaxdta.workflows.study import GivenRoutes, Study

_AVERAGING_STEPS = 10
# Congestion alone gives a quiet network one route a pair, and so no choice. Routes that are
# shortest under randomly disturbed costs are added until there are enough.
_DISTURBANCE = 0.3
_MOST_DISTURBANCES = 60
_ENOUGH_A_PAIR, _ENOUGH_IN_ALL = 2.5, 1000
# A route is set aside while its utility is this far below its pair's best.
_NEGLIGIBLE = 16.0


@dataclass(frozen=True, eq=False)
class Start:
    """Routes and rough flows to start from. `trip_cost` is the mean cost of a trip, or 1."""

    routes: RouteSet
    flow: Float[np.ndarray, " link"]
    scale: float
    trip_cost: float


def first_routes(
    study: Study, seed: int, rescale: Callable[[np.ndarray], float] = lambda flow: 1.0
) -> Start:
    """Load the shortest routes by successive averages, generating them unless they are given.

    `rescale` gives the factor by which some flows, and so the demand, should be multiplied.
    """
    routing, trips = study.routing, study.trips
    flow, scale = np.zeros(len(study.network.link_ids)), 1.0
    cost = cost_on_host(study.cost, flow)
    if isinstance(routing, GivenRoutes):
        routes = routing.usable
    else:
        routes = shortest_routes(routing, cost)
        study.require_routes(routes, "Check the links' directions and closed zones")
    for step in range(_AVERAGING_STEPS):
        if step and isinstance(routing, RoadGraph):
            routes = routes.join(cheaper_routes(routing, routes, cost))
        route_cost = routes.incidence @ cost
        best = route_cost == routes.least(route_cost)[routes.pair]
        loading = routes.incidence.T @ (
            best * (trips / np.bincount(routes.pair, best))[routes.pair]
        )
        flow += (loading - flow) / (step + 1)
        scale = rescale(flow)
        cost = cost_on_host(study.cost, scale * flow)
    trip_cost = trips @ routes.least(routes.incidence @ cost) / trips.sum()

    if isinstance(routing, RoadGraph):
        random = np.random.default_rng(seed)
        for _ in range(_MOST_DISTURBANCES):
            if len(routes) >= max(_ENOUGH_A_PAIR * len(trips), _ENOUGH_IN_ALL):
                break
            disturbed = cost * random.lognormal(0, _DISTURBANCE, len(cost))
            routes = routes.join(cheaper_routes(routing, routes, disturbed))
    return Start(routes, scale * flow, scale, float(trip_cost) or 1.0)


@dataclass(frozen=True, eq=False)
class Growth:
    """All routes found so far, and those that matter at the present costs.

    `missing` is the share of trips that would choose a route that was not in use.
    """

    routes: RouteSet
    wanted: Bool[np.ndarray, " route"]
    missing: float


def grow(
    graph: RoadGraph,
    routes: RouteSet,
    in_use: Bool[np.ndarray, " used"],
    link_cost: Float[np.ndarray, " link"],
    theta: float,
    trips: Float[np.ndarray, " pair"],
) -> Growth:
    """Add the routes that are cheaper than any known. `in_use` marks the first of `routes`."""
    routes = routes.join(cheaper_routes(graph, routes, link_cost))
    cost = routes.incidence @ link_cost
    shortfall = theta * (cost - routes.least(cost)[routes.pair])
    weight = np.exp(-shortfall)
    flow = weight * (trips / np.bincount(routes.pair, weight))[routes.pair]
    unused = np.pad(~in_use, (0, len(routes) - len(in_use)), constant_values=True)
    return Growth(routes, shortfall < _NEGLIGIBLE, float(flow[unused].sum() / trips.sum()))
