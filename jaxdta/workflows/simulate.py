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

from jaxdta.devices import device_figures
from jaxdta.errors import InputError
from jaxdta.inference.priors import (
    COST_SPREADS,
    DAILY_SPREADS,
    DISPERSION_CENTRE,
    LASTING_SPREADS,
    TAIL_DEGREES,
    THETA_CENTRE,
)
from jaxdta.io import check_destination, write_results
from jaxdta.model.choice import Logit
from jaxdta.model.costs import GeneralisedCost, cost_on_host
from jaxdta.model.demand_laws import demand_law_named
from jaxdta.model.learning import Learning
from jaxdta.model.process import Process, stability_margin
from jaxdta.model.series import Drift, sample_series
from jaxdta.model.simulation import DailyNoise, sample_counts
from jaxdta.model.volume_delay import CostFunction
from jaxdta.network.values import Demand, Network, Routes
from jaxdta.report.shown import Shown
from jaxdta.workflows.dynamics_options import (
    DRIFTS,
    RATES,
    Dynamics,
    EquilibriumKind,
    check_dynamics,
    check_rates,
    stability_warning,
)
from jaxdta.workflows.files import File, files_among
from jaxdta.workflows.given.loading import load_network, travellers
from jaxdta.workflows.given.routing import first_routes
from jaxdta.workflows.given.study import load_study
from jaxdta.workflows.notes import warn
from jaxdta.workflows.options import (
    AnyChoice,
    Cost,
    Device,
    Fixes,
    Law,
    Model,
    check_choice,
    check_fixes,
    check_seed,
)
from jaxdta.workflows.route_table import route_table
from jaxdta.workflows.running import running
from jaxdta.workflows.summary import summarise

_MAX_COUNTS = 50_000_000
_USUAL_RATE, _USUAL_PERSISTENCE = 0.3, 0.9
# A burn-in lasts this many times the slowest rate's time scale, within these numbers of days.
_BURN_IN_SCALES, _SHORTEST_BURN_IN, _LONGEST_BURN_IN = 5, 50, 5000


@dataclasses.dataclass(frozen=True, eq=False)
class Simulation(Shown):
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
    dynamics: Dynamics = "none",
    memory: int | None = None,
    burn_in: bool = True,
    series: int = 1,
    fix: Fixes | None = None,
    cost: Cost | type[CostFunction] = "bpr",
    choice: AnyChoice | type[Logit] = "logit",
    equilibrium: EquilibriumKind = "stochastic",
    weights: Mapping[str, float] | None = None,
    hours: float = 1.0,
    close_zones: bool = False,
    seed: int = 0,
    device: Device | None = None,
    progress: Callable[[str], None] = lambda message: None,
) -> Simulation:
    """Draw days of counts on every link: independent ones, or `series` runs of "learning".

    `fix` sets parameters. Without it theta and the dispersion are their prior medians, the robust
    model's spreads are 0, both rates are 0.3, and a finite `memory` is an even mean. Without
    `burn_in`, travellers start from free-flow costs.
    """
    began, inputs = time.perf_counter(), files_among(network, demand, routes)
    check_seed(seed)
    values = _parameters(model, demand_law, dynamics, memory, fix or {})
    law = demand_law_named(demand_law, values.get("dispersion", 0.0))
    who = travellers(choice, equilibrium, law)
    if dynamics == "none" and not burn_in:
        raise InputError("--no-burn-in needs --dynamics learning. Add that, or leave it out.")
    names = ["counts.csv", "simulation.json"] + ["routes.csv"] * (routes is None)
    if out is not None:
        check_destination(Path(out), "simulate", names, inputs)
    costs = {"cost": cost, "weights": weights, "hours": hours, "close_zones": close_zones}
    with running(device) as notes:
        study = load_study(network, demand, routes, choice=who.closed_form, **costs)
        link_ids = study.network.link_ids
        _check_size(days, series, len(link_ids))
        start, random = first_routes(study), np.random.default_rng([seed, 1])
        values.setdefault("theta", math.expm1(THETA_CENTRE) / start.trip_cost)
        factor = random.lognormal(0, values.get("cost_sd", 0), len(link_ids))
        perceived = GeneralisedCost(study.cost, factor=jax.device_put(factor))
        loaded = load_network(study, start, perceived, values["theta"], progress, who)
        figures = {"converged": loaded.converged, "parameters": values}

        noise, bias = _errors(values, np.asarray(loaded.state.flow), random)
        key, trips = jax.random.key(seed), jax.device_put(study.trips)
        if dynamics == "none":
            shares = loaded.state.probability
            counts = sample_counts(
                key, loaded.index, trips, shares, law, series * days, noise, bias
            )
        else:
            switch, learn = jax.device_put([values[name] for name in RATES])
            learning = Learning(switch, learn, memory)
            process = Process(loaded.index, perceived, loaded.choice, trips, law, learning)
            figures["stability_margin"] = float(stability_margin(process, loaded.state.flow))
            if message := stability_warning(figures["stability_margin"]):
                warn(message)
            drifts = {name: values[name] for name in DRIFTS if name in values}
            free = np.zeros(len(link_ids))
            first = loaded.state.cost if burn_in else jax.device_put(cost_on_host(perceived, free))
            dropped = jax.device_put(burn_in * _burn_in_days(values, memory))
            drift = Drift(**drifts) if drifts else None
            counts = sample_series(key, process, first, days, series, dropped, noise, drift, bias)
    table = _count_table(np.asarray(counts).reshape(series, days, -1), link_ids)
    route_flows = route_table(study, loaded, study.reported_cost(np.asarray(loaded.state.cost)))
    figures["intrazonal_trips"] = study.intrazonal_trips
    options = {"days": days, "series": series, "model": model, "demand_law": demand_law} | costs
    options |= {"choice": choice, "equilibrium": equilibrium, "dynamics": dynamics}
    options |= {"memory": memory, "burn_in": burn_in}
    figures |= device_figures(device)
    summary = summarise(figures, notes, options, inputs, seed, began)
    if out is not None:
        files = dict(zip(names, [table, summary, route_flows], strict=False))
        write_results(Path(out), "simulate", files, inputs)
    return Simulation(table, route_flows, summary)


def _parameters(
    model: Model, law: Law, dynamics: Dynamics, memory: int | None, fix: Fixes
) -> dict[str, float]:
    """The values in `fix`, and the defaults that do not depend on the network."""
    check_choice("--model", model, Model)
    check_choice("--demand-law", law, Law)
    check_dynamics(dynamics, memory, law)
    usual = {"dispersion": math.exp(DISPERSION_CENTRE)} if law == "negative-binomial" else {}
    if dynamics == "learning":
        usual |= {"switch_rate": _USUAL_RATE, "learning_rate": 0.0 if memory else _USUAL_RATE}
    known = ["demand", "theta", *usual]
    if model == "robust":
        known += [*COST_SPREADS, *LASTING_SPREADS, *DAILY_SPREADS]
        known += DRIFTS * (dynamics == "learning")
    values = check_fixes(fix, known)
    check_rates(values)
    if values.keys() & DRIFTS:
        usual["drift_persistence"] = _USUAL_PERSISTENCE
    return usual | values


def _errors(
    values: Mapping[str, float], flow: np.ndarray, random: np.random.Generator
) -> tuple[DailyNoise | None, jax.Array]:
    """The daily noise, and a draw of each link's lasting error."""
    relative, floor = (values.get(name, 0) for name in LASTING_SPREADS)
    lasting = np.hypot(relative * flow, floor * flow.mean())
    bias = jax.device_put(lasting * random.standard_t(TAIL_DEGREES, len(flow)))
    daily = {name: values[name] for name in DAILY_SPREADS if name in values}
    return jax.device_put(DailyNoise(**daily)) if daily else None, bias


def _check_size(days: int, series: int, n_links: int) -> None:
    most = _MAX_COUNTS // n_links
    if not 1 <= days <= most:
        raise InputError(f"--days must be from 1 to {most:,} here.")
    if not 1 <= series <= most // days:
        raise InputError(f"--series must be from 1 to {most // days:,} here.")


def _burn_in_days(values: Mapping[str, float], memory: int | None) -> int:
    forgetting = 1 / memory if memory else values["learning_rate"] or 1.0
    days = _BURN_IN_SCALES / min(values["switch_rate"], forgetting)
    return round(min(max(days, _SHORTEST_BURN_IN), _LONGEST_BURN_IN))


def _count_table(counts: np.ndarray, link_ids: np.ndarray) -> pd.DataFrame:
    n_series, days, _ = counts.shape
    levels = np.arange(1, n_series + 1), np.arange(1, days + 1), link_ids.astype(object)
    index = pd.MultiIndex.from_product(levels, names=["series", "day", "link_id"])
    table = pd.DataFrame({"count": counts.astype(np.int64).ravel()}, index).reset_index()
    return table if n_series > 1 else table.drop(columns="series")
