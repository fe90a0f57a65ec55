"""Simulate days of counts."""

import dataclasses
import math
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxdta.errors import InputError
from jaxdta.inference.priors import (
    COST_SPREADS,
    DAILY_SPREADS,
    DISPERSION_CENTRE,
    LASTING_SPREADS,
    THETA_CENTRE,
)
from jaxdta.inference.spreads import TAIL_DEGREES
from jaxdta.io import check_destination, write_results
from jaxdta.model.costs import GeneralisedCost
from jaxdta.model.demand_laws import demand_law_named
from jaxdta.model.simulation import DailyNoise, sample_counts
from jaxdta.network.values import Demand, Network, Routes
from jaxdta.workflows.assign import load_network, route_table
from jaxdta.workflows.options import (
    Choice,
    Fixes,
    Law,
    Model,
    check_choice,
    check_fixes,
    check_seed,
)
from jaxdta.workflows.routing import first_routes
from jaxdta.workflows.study import File, files_among, load_study, running
from jaxdta.workflows.summary import summarise

_MAX_COUNTS = 50_000_000


@dataclasses.dataclass(frozen=True, eq=False)
class Simulation:
    """The counts, the routes that they came from, and a summary with the parameters used."""

    counts: pd.DataFrame
    routes: pd.DataFrame
    summary: dict[str, Any]


def simulate(
    *,
    network: Network | File | None = None,
    demand: Demand | File,
    routes: Routes | File | None = None,
    days: int,
    out: File | None = None,
    model: Model = "robust",
    demand_law: Law = "poisson",
    fix: Fixes | None = None,
    choice: Choice = "logit",
    weights: Mapping[str, float] | None = None,
    hours: float = 1.0,
    close_zones: bool = False,
    seed: int = 0,
    progress: Callable[[str], None] = lambda message: None,
) -> Simulation:
    """Draw independent days of counts on every link, around the equilibrium.

    `fix` sets parameters. Without it theta and the dispersion are their prior medians, and the
    robust model's spreads are 0.
    """
    began, inputs = time.perf_counter(), files_among(network, demand, routes)
    check_choice("--model", model, Model)
    check_choice("--demand-law", demand_law, Law)
    check_seed(seed)
    known = ["demand", "theta"] + ["dispersion"] * (demand_law == "negative-binomial")
    if model == "robust":
        known += [*COST_SPREADS, *LASTING_SPREADS, *DAILY_SPREADS]
    values = check_fixes(fix or {}, known)
    names = ["counts.csv", "simulation.json"] + ["routes.csv"] * (routes is None)
    if out is not None:
        check_destination(Path(out), "simulate", names, inputs)
    costs = {"choice": choice, "weights": weights, "hours": hours, "close_zones": close_zones}
    with running() as notes:
        study = load_study(network, demand, routes, **costs)
        link_ids = study.network.link_ids
        if not 1 <= days <= _MAX_COUNTS // len(link_ids):
            raise InputError(f"--days must be from 1 to {_MAX_COUNTS // len(link_ids):,} here.")
        start, random = first_routes(study), np.random.default_rng([seed, 1])
        values.setdefault("theta", math.expm1(THETA_CENTRE) / start.trip_cost)
        if "dispersion" in known:
            values.setdefault("dispersion", math.exp(DISPERSION_CENTRE))
        factor = random.lognormal(0, values.get("cost_sd", 0), len(link_ids))
        cost = GeneralisedCost(study.cost, factor=jax.device_put(factor))
        loaded = load_network(study, start, cost, values["theta"], progress)

        flow = np.asarray(loaded.state.flow)
        relative, floor = (values.get(name, 0) for name in LASTING_SPREADS)
        lasting = np.hypot(relative * flow, floor * flow.mean())
        daily = {name: values[name] for name in DAILY_SPREADS if name in values}
        counts = sample_counts(
            jax.random.key(seed),
            loaded.index,
            jax.device_put(study.trips),
            loaded.state.probability,
            demand_law_named(demand_law, values.get("dispersion", 0.0)),
            days,
            DailyNoise(**daily) if daily else None,
            jax.device_put(lasting * random.standard_t(TAIL_DEGREES, len(flow))),
        )
    table = pd.DataFrame(
        {
            "day": np.repeat(np.arange(1, days + 1), len(link_ids)),
            "link_id": np.tile(link_ids.astype(object), days),
            "count": np.asarray(counts).astype(np.int64).ravel(),
        }
    )
    route_flows = route_table(study, loaded, study.reported_cost(np.asarray(loaded.state.cost)))
    figures = {
        "converged": loaded.converged,
        "parameters": values,
        "intrazonal_trips": study.intrazonal_trips,
    }
    options = {"days": days, "model": model, "demand_law": demand_law} | costs
    summary = summarise(figures, notes, options, inputs, seed, began)
    if out is not None:
        files = dict(zip(names, [table, summary, route_flows], strict=False))
        write_results(Path(out), "simulate", files, inputs)
    return Simulation(table, route_flows, summary)
