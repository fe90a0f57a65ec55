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
# shortest under randomly disturbed costs are added until there are enough. Theta is relative to
# the route set, so the disturbances are the same in every run, whatever its demand or seed.
_DISTURBANCE = 0.3
_MOST_DISTURBANCES = 300
_ENOUGH_A_PAIR, _ENOUGH_IN_ALL = 2.5, 3000
# A route is set aside while its utility is this far below its pair's best.
_NEGLIGIBLE = 16.0
# Besides each pair's best route, a fit takes up at most this many: those with the most flow.
_OTHERS_A_PAIR, _OTHERS_IN_ALL = 0.75, 10_000


@dataclass(frozen=True, eq=False)
class Start:
    """Routes and rough flows to start from. `trip_cost` is the mean cost of a trip, or 1."""

    routes: RouteSet
    flow: Float[np.ndarray, " link"]
    cost: Float[np.ndarray, " link"]
    scale: float
    trip_cost: float


def first_routes(study: Study, rescale: Callable[[np.ndarray], float] = lambda flow: 1.0) -> Start:
    """Load the shortest routes by successive averages, generating them unless they are given.

    `rescale` gives the factor by which some flows, and so the demand, should be multiplied.
    """
    routing, trips = study.routing, study.trips
    flow, scale = np.zeros(len(study.network.link_ids)), 1.0
    cost = free_cost = cost_on_host(study.cost, flow)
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
        random = np.random.default_rng(0)
        for _ in range(_MOST_DISTURBANCES):
            if len(routes) >= max(_ENOUGH_A_PAIR * len(trips), _ENOUGH_IN_ALL):
                break
            disturbed = free_cost * random.lognormal(0, _DISTURBANCE, len(cost))
            routes = routes.join(cheaper_routes(routing, routes, disturbed))
    return Start(routes, scale * flow, cost, scale, float(trip_cost) or 1.0)


@dataclass(frozen=True, eq=False)
class RoutePool:
    """All routes found so far, those that a fit is using, and those that it should use now.

    `missing` is the share of trips that want a route that is not in use.
    """

    known: RouteSet
    in_use: Bool[np.ndarray, " route"]
    wanted: Bool[np.ndarray, " route"]
    missing: float = 0.0

    @classmethod
    def of(cls, routes: RouteSet) -> "RoutePool":
        return cls(routes, np.ones(len(routes), bool), np.ones(len(routes), bool))

    def reviewed(
        self,
        study: Study,
        link_cost: Float[np.ndarray, " link"],
        theta: float,
        trips: Float[np.ndarray, " pair"],
    ) -> "RoutePool":
        """Add any cheaper routes, and choose those wanted at these costs. Given routes all stay."""
        if isinstance(study.routing, GivenRoutes):
            return self
        known = self.known.join(cheaper_routes(study.routing, self.known, link_cost))
        in_use = np.pad(self.in_use, (0, len(known) - len(self.known)))
        cost = known.incidence @ link_cost
        extra = cost - known.least(cost)[known.pair]
        weight = np.exp(-theta * extra) * (theta * extra < _NEGLIGIBLE)
        flow = weight * (trips / np.bincount(known.pair, weight))[known.pair]

        best, merit = np.flatnonzero(extra == 0), flow.copy()
        merit[best[np.unique(known.pair[best], return_index=True)[1]]] = np.inf
        room = len(trips) + max(int(_OTHERS_A_PAIR * len(trips)), _OTHERS_IN_ALL)
        merit[np.argsort(-merit, kind="stable")[room:]] = 0
        wanted = merit > 0
        return RoutePool(known, in_use, wanted, float(flow[wanted & ~in_use].sum() / trips.sum()))

    def adopted(self, *, afresh: bool) -> tuple["RoutePool", RouteSet]:
        """Put the wanted routes in use. Dropping the others at every turn could cycle for ever."""
        in_use = self.wanted if afresh else self.wanted | self.in_use
        return RoutePool(self.known, in_use, in_use), self.known.select(in_use)
