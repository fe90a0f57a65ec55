"""A network, its demand and any routes, read and matched with one another."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from jaxdta.errors import InputError, name_some
from jaxdta.io import read_demand, read_network, read_routes
from jaxdta.io.sources import Source
from jaxdta.model.choice import Logit
from jaxdta.model.costs import GeneralisedCost
from jaxdta.model.volume_delay import CostFunction
from jaxdta.network.paths import RoadGraph, name_pairs, road_graph
from jaxdta.network.route_set import RouteSet, incidence_matrix
from jaxdta.network.values import Demand, Network, Routes
from jaxdta.workflows.given.families import CHOICES, COSTS
from jaxdta.workflows.given.travel import choice_at, length_for, link_cost
from jaxdta.workflows.notes import warn
from jaxdta.workflows.options import Choice, Cost, check_number


@dataclass(frozen=True, eq=False)
class GivenRoutes:
    """The user's routes, and the positions among them of the `usable` ones."""

    routes: Routes
    positions: Int[np.ndarray, " route"]
    usable: RouteSet


@dataclass(frozen=True, eq=False)
class Study:
    """`pairs` are the positions in `demand` of the pairs that put trips on the network.

    `routing` is their given routes, or the graph on which to generate some. `time` is the part of
    `cost` that flow changes, on the host.
    """

    network: Network
    demand: Demand
    pairs: Int[np.ndarray, " pair"]
    routing: GivenRoutes | RoadGraph
    time: CostFunction
    cost: GeneralisedCost
    choice_model: type[Logit]
    path_length: Float[np.ndarray, " link"] | None

    @property
    def trips(self) -> Float[np.ndarray, " pair"]:
        return self.demand.trips[self.pairs]

    @cached_property
    def travelling(self) -> Demand:
        return self.demand.select(self.pairs)

    @cached_property
    def unrouted(self) -> Demand:
        """The pairs that put no trips on the network."""
        return self.demand.select(np.delete(np.arange(len(self.demand.trips)), self.pairs))

    @property
    def congestible(self) -> Int[np.ndarray, " congestible"]:
        """The links whose cost rises with flow."""
        limited = (self.network.free_flow_time > 0) & np.isfinite(self.time.capacity)
        return np.flatnonzero(limited & self.time.rises())

    @property
    def intrazonal_trips(self) -> float:
        """The trips that stay inside their zone and use no link."""
        return float(np.delete(self.demand.trips, self.pairs).sum())

    def choice(self, theta: float) -> Logit:
        return choice_at(self.choice_model, theta)

    def reported_cost(self, cost: Float[np.ndarray, " link"]) -> Float[np.ndarray, " link"]:
        """Link costs with a closed link's infinite again."""
        return np.where(np.isfinite(self.network.free_flow_time), cost, np.inf)

    def require_routes(self, routes: RouteSet, remedy: str) -> None:
        """Refuse trips that have no route."""
        stranded = self.pairs[np.bincount(routes.pair, minlength=len(self.pairs)) == 0]
        if len(stranded):
            demand = self.demand
            raise InputError(
                f"{demand.trips[stranded].sum():,.6g} trips have no route, between these pairs: "
                f"{name_pairs(demand.origin[stranded], demand.destination[stranded])}. {remedy}, "
                "or set their demand to 0."
            )


def load_roads(
    network: Network | Source | None, routes: Routes | Source | None
) -> tuple[Network, Routes | None]:
    if not isinstance(network, Network | None):
        network = read_network(network)
    if not isinstance(routes, Routes | None):
        network, routes = read_routes(routes, network)
    if network is None:
        raise InputError("There is nothing to travel on. Give --network, or a file of --routes.")
    return network, routes


def load_study(
    network: Network | Source | None,
    demand: Demand | Source,
    routes: Routes | Source | None,
    *,
    cost: Cost | type[CostFunction] = "bpr",
    choice: Choice | type[Logit],
    weights: Mapping[str, float] | None,
    hours: float,
    close_zones: bool,
    unseen: Bool[np.ndarray, " pair"] | bool = False,
) -> Study:
    """Read what is given as a path, and decide which pairs travel on which routes.

    The `unseen` pairs do so although they have no trips.
    """
    function, model = COSTS.chosen(cost), CHOICES.chosen(choice)
    check_number("--hours", hours, positive=True)
    network, routes = load_roads(network, routes)
    if not isinstance(demand, Demand):
        demand = read_demand(demand)

    with_trips = (demand.trips > 0) | unseen
    if routes is None:
        pairs = _require_trips(with_trips & (demand.origin != demand.destination))
        zones = np.concatenate([demand.origin, demand.destination]) if close_zones else ()
        routing = road_graph(network, demand.origin[pairs], demand.destination[pairs], zones)
    else:
        pairs, routing = _match_routes(network, demand, routes, with_trips)
    time = function.of(network, hours)
    travel = time, link_cost(time, network, weights or {}), model, length_for(model, network)
    study = Study(network, demand, pairs, routing, *travel)
    if isinstance(routing, GivenRoutes):
        study.require_routes(routing.usable, "Add routes over open links for them")
    return study


def _require_trips(travelling: np.ndarray) -> Int[np.ndarray, " pair"]:
    if not travelling.any():
        raise InputError("The demand has no trips between zones. Give at least one pair some.")
    return np.flatnonzero(travelling)


def _match_routes(
    network: Network, demand: Demand, routes: Routes, with_trips: np.ndarray
) -> tuple[Int[np.ndarray, " pair"], GivenRoutes]:
    n_links = len(network.link_ids)
    if (routes.links >= n_links).any():
        raise InputError(f"A route has a link position past the network's {n_links:,} links.")
    incidence = incidence_matrix(routes.starts, routes.links, n_links)
    known = pd.MultiIndex.from_arrays([demand.origin, demand.destination])
    row = known.get_indexer(pd.MultiIndex.from_arrays([routes.origin, routes.destination]))
    if (row < 0).any():
        warn(
            "These routes carry no trips, since the demand does not list their pair: "
            f"{name_some(routes.route_ids[row < 0])}."
        )
    usable = (row >= 0) & with_trips[row]
    travelling = with_trips & (demand.origin != demand.destination)
    travelling[row[usable & (np.diff(routes.starts) > 0)]] = True
    usable &= travelling[row] & (incidence @ np.isinf(network.free_flow_time) == 0)
    pairs = _require_trips(travelling)
    usable_set = RouteSet(incidence[usable], np.searchsorted(pairs, row[usable]), len(pairs))
    return pairs, GivenRoutes(routes, np.flatnonzero(usable), usable_set)
