"""Assign a matrix to a network."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import numpy as np
import pandas as pd

from jaxdta.io import check_destination, write_results
from jaxdta.model.costs import LinkCost, cost_on_host
from jaxdta.model.equilibrium import Equilibrium, equilibrium
from jaxdta.model.padding import pad_like
from jaxdta.model.route_index import RouteIndex, lay_out_routes
from jaxdta.network.paths import RoadGraph, cheaper_routes
from jaxdta.network.route_set import RouteSet, incidence_matrix
from jaxdta.network.values import Demand, Network, Routes
from jaxdta.workflows.options import Choice, check_number, check_seed
from jaxdta.workflows.routing import Start, first_routes
from jaxdta.workflows.study import File, GivenRoutes, Study, files_among, load_study, running, warn
from jaxdta.workflows.summary import summarise

_MAX_ROUNDS = 200


@dataclass(frozen=True, eq=False)
class Assignment:
    """The tables that `assign` writes, and its summary."""

    links: pd.DataFrame
    routes: pd.DataFrame
    summary: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Loaded:
    """An equilibrium on a route set to which no cheaper route can be added."""

    routes: RouteSet
    index: RouteIndex
    state: Equilibrium
    converged: bool


def assign(
    *,
    network: Network | File | None = None,
    demand: Demand | File,
    routes: Routes | File | None = None,
    theta: float,
    out: File | None = None,
    choice: Choice = "logit",
    weights: Mapping[str, float] | None = None,
    hours: float = 1.0,
    close_zones: bool = False,
    seed: int = 0,
    progress: Callable[[str], None] = lambda message: None,
) -> Assignment:
    """Find the stochastic user equilibrium for `theta` per unit of cost.

    `weights` adds link attributes to the cost, such as {"length": 0.04, "toll": 0.02}.
    """
    began, inputs = time.perf_counter(), files_among(network, demand, routes)
    check_number("--theta", theta)
    check_seed(seed)
    if out is not None:
        check_destination(Path(out), "assign", ["links.csv", "routes.csv", "summary.json"], inputs)
    costs = {"choice": choice, "weights": weights, "hours": hours, "close_zones": close_zones}
    with running() as notes:
        study = load_study(network, demand, routes, **costs)
        loaded = load_network(study, first_routes(study), study.cost, theta, progress)
        flow = np.asarray(loaded.state.flow)
        beckmann = float(np.sum(np.asarray(_integral(study.cost, loaded.state.flow))))
        cost = study.reported_cost(np.asarray(loaded.state.cost))
    links = pd.DataFrame({"link_id": study.network.link_ids, "flow": flow, "cost": cost})
    route_flows = route_table(study, loaded, cost)
    figures = {
        "converged": loaded.converged,
        "gap": float(loaded.state.gap),
        "beckmann": beckmann,
        "trips": float(study.demand.trips.sum()),
        "intrazonal_trips": study.intrazonal_trips,
        "routes": len(route_flows),
    }
    summary = summarise(figures, notes, {"theta": theta} | costs, inputs, seed, began)
    if out is not None:
        files = {"links.csv": links, "routes.csv": route_flows, "summary.json": summary}
        write_results(Path(out), "assign", files, inputs)
    return Assignment(links, route_flows, summary)


@eqx.filter_jit
def _integral(cost: LinkCost, flow: jax.Array) -> jax.Array:
    return cost.integral(flow)


def load_network(
    study: Study, start: Start, cost: LinkCost, theta: float, progress: Callable[[str], None]
) -> Loaded:
    """Solve for the equilibrium, adding routes until none is cheaper than its pair's best."""
    routes, flow, index = start.routes, jax.device_put(start.flow), None
    trips, choice = jax.device_put(study.trips), study.choice(theta)
    rounds = 0
    while True:
        index = pad_like(lay_out_routes(routes, study.path_length)[0], index, spare=0.25)
        state = equilibrium(index, cost, choice, trips, flow, tolerance=1e-9)
        flow, rounds, new = state.flow, rounds + 1, ()
        if isinstance(study.routing, RoadGraph) and state.converged:
            new = cheaper_routes(study.routing, routes, cost_on_host(cost, flow))
        progress(f"round {rounds}: {len(routes):,} routes, {len(new):,} cheaper ones found")
        if not new or rounds == _MAX_ROUNDS:
            break
        routes = routes.join(new)
    if not state.converged:
        warn("The equilibrium did not converge. Try a smaller theta.")
    elif new:
        warn(f"Cheaper routes still appeared after {rounds} rounds. Give --routes.")
    return Loaded(routes, index, state, converged=bool(state.converged) and not new)


def route_table(study: Study, loaded: Loaded, link_cost: np.ndarray) -> pd.DataFrame:
    """The given routes in their order, or the generated ones by pair, with flows and costs."""
    used_flow = np.asarray(loaded.state.route_flow)[: len(loaded.routes)]
    if isinstance(study.routing, GivenRoutes):
        given = study.routing.routes
        ids, origin, destination = given.route_ids, given.origin, given.destination
        incidence = incidence_matrix(given.starts, given.links, len(link_cost))
        flow = np.bincount(study.routing.positions, used_flow, len(ids))
    else:
        order = np.argsort(loaded.routes.pair, kind="stable")
        pair = study.pairs[loaded.routes.pair[order]]
        origin, destination = study.demand.origin[pair], study.demand.destination[pair]
        ids = np.arange(1, len(order) + 1).astype(str)
        incidence, flow = loaded.routes.incidence[order], used_flow[order]
    names = study.network.link_ids.astype(object)[incidence.indices].tolist()
    starts = np.asarray(incidence.indptr).tolist()
    links = [" ".join(names[start:end]) for start, end in pairwise(starts)]
    columns = {"route_id": ids, "origin": origin, "destination": destination, "links": links}
    return pd.DataFrame(columns | {"flow": flow, "cost": incidence @ link_cost})
