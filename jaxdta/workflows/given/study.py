"""The inputs of a command, read and matched with one another."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import jax
import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxdta.errors import InputError, name_some
from jaxdta.io import read_counts, read_demand, read_network, read_routes
from jaxdta.io.sources import Source
from jaxdta.model.choice import Logit, PathSizeLogit
from jaxdta.model.costs import GeneralisedCost, bpr
from jaxdta.network.paths import RoadGraph, name_pairs, road_graph
from jaxdta.network.route_set import RouteSet, incidence_matrix
from jaxdta.network.values import Counts, Demand, Network, Routes
from jaxdta.workflows.options import Choice, check_choice, check_number
from jaxdta.workflows.running import warn

# A fit factors dense matrices over all links, and over the counted ones.
MAX_LINKS, MAX_COUNTED = 15_000, 8_000


@dataclass(frozen=True, eq=False)
class GivenRoutes:
    """The user's routes, and the positions among them of the `usable` ones."""

    routes: Routes
    positions: Int[np.ndarray, " route"]
    usable: RouteSet


@dataclass(frozen=True, eq=False)
class Study:
    """`pairs` are the positions in `demand` of the pairs that put trips on the network.

    `routing` is their given routes, or the graph on which to generate some.
    """

    network: Network
    demand: Demand
    pairs: Int[np.ndarray, " pair"]
    routing: GivenRoutes | RoadGraph
    cost: GeneralisedCost
    path_length: Float[np.ndarray, " link"] | None

    @property
    def trips(self) -> Float[np.ndarray, " pair"]:
        return self.demand.trips[self.pairs]

    @cached_property
    def travelling(self) -> Demand:
        return _some_pairs(self.demand, self.pairs)

    @cached_property
    def unrouted(self) -> Demand:
        """The pairs that put no trips on the network."""
        return _some_pairs(self.demand, np.delete(np.arange(len(self.demand.trips)), self.pairs))

    @property
    def congestible(self) -> Int[np.ndarray, " congestible"]:
        """The links whose cost rises with flow."""
        network = self.network
        rises = (network.free_flow_time > 0) & (network.alpha > 0) & (network.beta > 0)
        return np.flatnonzero(rises & np.isfinite(network.capacity))

    @property
    def intrazonal_trips(self) -> float:
        """The trips that stay inside their zone and use no link."""
        return float(np.delete(self.demand.trips, self.pairs).sum())

    def choice(self, theta: float) -> Logit:
        return (Logit if self.path_length is None else PathSizeLogit)(
            jax.device_put(np.float64(theta))
        )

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


def _some_pairs(demand: Demand, rows: Int[np.ndarray, " pair"]) -> Demand:
    return Demand(demand.origin[rows], demand.destination[rows], demand.trips[rows])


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
    choice: Choice,
    weights: Mapping[str, float] | None,
    hours: float,
    close_zones: bool,
) -> Study:
    """Read what is given as a path, and decide which pairs travel on which routes."""
    check_choice("--choice", choice, Choice)
    check_number("--hours", hours, positive=True)
    network, routes = load_roads(network, routes)
    if not isinstance(demand, Demand):
        demand = read_demand(demand)

    travelling = (demand.trips > 0) & (demand.origin != demand.destination)
    if routes is None:
        pairs = _require_trips(travelling)
        zones = np.concatenate([demand.origin, demand.destination]) if close_zones else ()
        routing = road_graph(network, demand.origin[pairs], demand.destination[pairs], zones)
    else:
        pairs, routing = _match_routes(network, demand, routes, travelling)
    cost = GeneralisedCost(bpr(network, hours), jax.device_put(_fixed_cost(network, weights or {})))
    length = path_length(network) if choice == "path-size" else None
    study = Study(network, demand, pairs, routing, cost, length)
    if isinstance(routing, GivenRoutes):
        study.require_routes(routing.usable, "Add routes over open links for them")
    return study


def load_counts(
    study: Study, counts: Counts | Sequence[Counts] | Source, covariates: Sequence[str]
) -> list[Counts]:
    """Each period's counts, if they and the network are within the limits of a fit."""
    n_links = len(study.network.link_ids)
    if n_links > MAX_LINKS:
        raise InputError(
            f"The network has {n_links:,} links, and a fit takes at most {MAX_LINKS:,}. Cut it to "
            "the study area."
        )
    if isinstance(counts, str | os.PathLike | pd.DataFrame):
        periods = read_counts(counts, study.network, covariates)
    else:
        periods = [counts] if isinstance(counts, Counts) else list(counts)
    if not periods:
        raise InputError("There are no counts. Give at least one period.")
    for period in periods:
        if period.links[-1] >= n_links:
            raise InputError(f"A count has a link position past the network's {n_links:,} links.")
        if absent := [name for name in covariates if name not in period.covariates]:
            raise InputError(f"The counts have no covariate {absent[0]}. Add it to them.")
        if len(period.links) > MAX_COUNTED:
            raise InputError(
                f"{len(period.links):,} links are counted, and a fit takes at most "
                f"{MAX_COUNTED:,}. Leave out links that repeat their neighbours' flow."
            )
    return periods


def _fixed_cost(network: Network, weights: Mapping[str, float]) -> Float[np.ndarray, " link"]:
    fixed = np.zeros(len(network.link_ids))
    for name, weight in weights.items():
        if weight is None or not np.isfinite(weight):
            raise InputError(f"--weight {name} needs a finite number, not {weight}.")
        fixed += weight * link_attribute(network, name, signed=True)
    if (negative := network.free_flow_time + fixed < 0).any():
        raise InputError(
            f"--weight makes these links' cost negative: {name_some(network.link_ids[negative])}. "
            "Use a weight nearer to 0."
        )
    return fixed


def _require_trips(travelling: np.ndarray) -> Int[np.ndarray, " pair"]:
    if not travelling.any():
        raise InputError("The demand has no trips between zones. Give at least one pair some.")
    return np.flatnonzero(travelling)


def _match_routes(
    network: Network, demand: Demand, routes: Routes, travelling: np.ndarray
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
    usable = (row >= 0) & (demand.trips[row] > 0)
    travelling = travelling.copy()
    travelling[row[usable & (np.diff(routes.starts) > 0)]] = True
    usable &= travelling[row] & (incidence @ np.isinf(network.free_flow_time) == 0)
    pairs = _require_trips(travelling)
    usable_set = RouteSet(incidence[usable], np.searchsorted(pairs, row[usable]), len(pairs))
    return pairs, GivenRoutes(routes, np.flatnonzero(usable), usable_set)


def link_attribute(
    network: Network, name: str, *, signed: bool = False
) -> Float[np.ndarray, " link"]:
    if (values := network.attributes.get(name.lower())) is None:
        known = ", ".join(network.attributes) or "none"
        raise InputError(f"The network has no numeric column {name!r}. Its extra columns: {known}.")
    if (bad := ~(np.isfinite(values) & ((values >= 0) | signed))).any():
        fault, wanted = ("", "") if signed else (", negative", " of 0 or more")
        raise InputError(
            f"The network's {name} is empty{fault} or infinite on the links "
            f"{name_some(network.link_ids[bad])}. Give each a number{wanted}."
        )
    return values


def path_length(network: Network) -> Float[np.ndarray, " link"]:
    """What overlap is measured in: length, else free-flow time, else the number of links."""
    if "length" in network.attributes:
        return link_attribute(network, "length")
    time = np.nan_to_num(network.free_flow_time, posinf=0)
    return time if time.any() else np.ones(len(time))
