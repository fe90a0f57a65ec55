"""The first route set of a study, and its growth as costs change."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float

from jaxdta.inference.priors import THETA_CENTRE
from jaxdta.model.costs import cost_on_host
from jaxdta.network.disturbed import disturbed_routes
from jaxdta.network.paths import RoadGraph, cheaper_routes, shortest_routes
from jaxdta.network.route_set import RouteSet
from jaxdta.network.tied import tied_routes
from jaxdta.network.values import Counts
from jaxdta.workflows.given.study import GivenRoutes, Study

_AVERAGING_STEPS = 10
_SCALES_AN_OCTAVE = 3
_NEAR = 1.02
_WILD = 4.0
# Congestion alone gives a quiet network one route a pair, and so no choice. Routes that are
# shortest under randomly disturbed costs are added until there are enough.
_ENOUGH_A_PAIR, _ENOUGH_IN_ALL = 2, 4000
# A route is set aside while its utility is this far below its pair's best.
_NEGLIGIBLE = 16.0
# Besides each pair's best route, a fit takes up at most this many: those with the most flow.
_OTHERS_A_PAIR, _OTHERS_IN_ALL = 0.75, 10_000


@dataclass(frozen=True, eq=False)
class Start:
    """Routes and rough flows to start from. `trip_cost` is the mean cost of a trip, or 1.

    The first `n_found` routes were given or shortest. The rest tie for shortest at free flow, or
    come from disturbed costs. Where ties are too many to list, each of a pair's `stands_for` more.
    """

    routes: RouteSet
    n_found: int
    flow: Float[np.ndarray, " link"]
    cost: Float[np.ndarray, " link"]
    scale: float
    trip_cost: float
    stands_for: Float[np.ndarray, " pair"]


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
    free_routes = routes
    for step in range(_AVERAGING_STEPS):
        if step and isinstance(routing, RoadGraph):
            routes = routes.join(cheaper_routes(routing, routes, cost))
        route_cost = routes.along(cost)
        best = route_cost == routes.least(route_cost)[routes.pair]
        loading = routes.tree.loading(_route_flow(routes, trips, best))
        flow += (loading - flow) / (step + 1)
        scale = rescale(flow)
        sought_at = _rounded(scale) if isinstance(routing, RoadGraph) else scale
        cost = cost_on_host(study.cost, sought_at * flow)
    least = routes.least(route_cost := routes.along(cost))
    trip_cost = trips @ least / trips.sum()

    n_found, stands_for = len(routes), np.ones(routes.n_pairs)
    if isinstance(routing, RoadGraph):
        ties, stands_for = tied_routes(routing, free_cost)
        # Shortest routes would bias a sample of ties.
        listed = stands_for == 1
        free_routes = free_routes.select(listed[free_routes.pair]).union(ties)
        # The early steps overload the network, and find routes that nobody would take.
        routes = routes.select((route_cost <= _NEAR * least[routes.pair]) & listed[routes.pair])
        n_found = len(routes)
        enough = max(_ENOUGH_A_PAIR * routes.n_pairs, _ENOUGH_IN_ALL)
        routes = routes.union(disturbed_routes(routing, free_routes, free_cost, enough))
    # A counted link may be on no shortest route, so the scale comes from a likely logit choice.
    route_cost = routes.along(cost)
    extra = (route_cost - routes.least(route_cost)[routes.pair]) / (trip_cost or 1.0)
    weight = np.exp(-np.expm1(THETA_CENTRE) * extra)
    chosen = routes.tree.loading(_route_flow(routes, trips, weight))
    scale = rescale(np.where(flow > 0, flow, chosen))
    return Start(routes, n_found, scale * flow, cost, scale, float(trip_cost) or 1.0, stands_for)


def _route_flow(
    routes: RouteSet, trips: Float[np.ndarray, " pair"], weight: np.ndarray
) -> Float[np.ndarray, " route"]:
    """Each pair's trips, shared among its routes in proportion to their `weight`."""
    return weight * (trips / np.bincount(routes.pair, weight))[routes.pair]


def _rounded(scale: float) -> float:
    """So that similar counts start from the same routes, and can share compiled code."""
    return float(np.exp2(np.round(_SCALES_AN_OCTAVE * np.log2(scale)) / _SCALES_AN_OCTAVE))


def counted_scale(flow: Float[np.ndarray, " link"], counts: Counts) -> float:
    """The ratio of counts to flows in total, with no count far above the median ratio."""
    modelled, counted = flow[counts.links], np.nanmedian(counts.values, axis=0)
    if not (both := (modelled > 0) & (counted > 0)).any():
        return 1.0
    usual = np.median(counted[both] / modelled[both])
    return float(np.minimum(counted, _WILD * usual * modelled).sum() / modelled.sum())


@dataclass(frozen=True, eq=False)
class RoutePool:
    """All routes found so far, those that a fit is using, and those that it should use now.

    `proven` marks those that have been shortest, or nearly, at some costs that were not disturbed.
    `missing` is the share of trips that want a route that is not in use.
    """

    known: RouteSet
    proven: Bool[np.ndarray, " route"]
    in_use: Bool[np.ndarray, " route"]
    wanted: Bool[np.ndarray, " route"]
    stands_for: Float[np.ndarray, " pair"]
    missing: float = 0.0

    @classmethod
    def of(cls, start: Start) -> "RoutePool":
        every = np.ones(len(start.routes), bool)
        return cls(
            start.routes, np.arange(len(every)) < start.n_found, every, every, start.stands_for
        )

    def reviewed(
        self,
        study: Study,
        link_cost: Float[np.ndarray, " link"],
        theta: float,
        trips: Float[np.ndarray, " pair"],
        proven_only: bool = False,
    ) -> "RoutePool":
        """Add any cheaper routes, and choose those wanted at these costs. Given routes all stay."""
        if isinstance(study.routing, GivenRoutes):
            return self
        # A route must outweigh all that one of a sample stands for, or it would bias the sample.
        margin = np.log(self.stands_for) / (theta + np.finfo(float).eps)
        # An estimated weight can make a link's cost negative.
        known = self.known.join(
            cheaper_routes(study.routing, self.known, link_cost.clip(0), margin)
        )
        in_use, proven = (
            np.pad(marks, (0, len(known) - len(marks))) for marks in (self.in_use, self.proven)
        )
        cost = known.along(link_cost)
        extra = cost - known.least(cost)[known.pair]
        best = known.least(np.where(extra == 0, np.arange(len(known)), np.inf)).astype(int)
        proven[best] = True
        allowed = (theta * extra < _NEGLIGIBLE) & (proven | (not proven_only))
        weight = np.exp(-theta * extra) * allowed
        flow = _route_flow(known, trips, weight)

        merit = flow.copy()
        merit[best] = np.inf
        room = len(trips) + max(int(_OTHERS_A_PAIR * len(trips)), _OTHERS_IN_ALL)
        wanted = _largest(merit, room) & (merit > 0)
        missing = float(flow[wanted & ~in_use].sum() / trips.sum())
        return RoutePool(known, proven, in_use, wanted, self.stands_for, missing)

    def adopted(self, *, afresh: bool) -> "RoutePool":
        """Put the wanted routes in use. Dropping the others at every turn could cycle for ever."""
        in_use = self.wanted if afresh else self.wanted | self.in_use
        return RoutePool(self.known, self.proven, in_use, in_use, self.stands_for)


def _largest(values: Float[np.ndarray, " route"], room: int) -> Bool[np.ndarray, " route"]:
    """Mark up to `room` of the largest values, and of equal ones the first."""
    bar = np.sort(values)[-min(room, len(values))]
    largest = values > bar
    largest[np.flatnonzero(values == bar)[: room - largest.sum()]] = True
    return largest


@dataclass(frozen=True, eq=False)
class RoutePools:
    """The pools of the periods of one fit, which change their routes together."""

    studies: Sequence[Study]
    pools: Sequence[RoutePool]

    @property
    def missing(self) -> float:
        return max(pool.missing for pool in self.pools)

    @property
    def outdated(self) -> bool:
        return any((pool.wanted != pool.in_use).any() for pool in self.pools)

    def routes(self) -> list[RouteSet]:
        return [pool.known.select(pool.in_use) for pool in self.pools]

    def reviewed(
        self,
        link_costs: Iterable[Float[np.ndarray, " link"]],
        theta: float,
        trips: Iterable[Float[np.ndarray, " pair"]],
        proven_only: bool = False,
    ) -> "RoutePools":
        pools = [
            pool.reviewed(study, cost, theta, its_trips, proven_only)
            for pool, study, cost, its_trips in zip(
                self.pools, self.studies, link_costs, trips, strict=True
            )
        ]
        return RoutePools(self.studies, pools)

    def adopted(self, *, afresh: bool) -> "RoutePools":
        return RoutePools(self.studies, [pool.adopted(afresh=afresh) for pool in self.pools])
