"""Simulate each kind of evidence with its bias. Is the truth recovered, and what is narrowed?

Every case fits one count on a third of the example town's links, with and without the evidence.
"""

import argparse
import dataclasses
from collections import ChainMap
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import jaxdta
from jaxdta.experiments.shared.fits import fit_all
from scripts.study_simulated import TOWN, World, make_world, share_covered, true_demand

THETA, ALPHA, BETA, TIME_SCALE = 0.8, 0.3, 3.0, 1.1
COVERAGE, TURN_SCALE, ZONE_SCALE = 0.08, 0.92, 1.12
WEIGHTS = {"length": 0.8, "toll": 1.5}
DECAY = 0.15


class Truth(NamedTuple):
    """A true matrix, the mean flows that it gives, and a day's counts on some links."""

    world: World
    demand: jaxdta.Demand
    flows: jaxdta.Assignment
    counts: jaxdta.Counts
    random: np.random.Generator


class Case(NamedTuple):
    """Arguments for `fit`, the true parameters that they reveal, and what they should narrow."""

    arguments: dict[str, Any]
    parameters: dict[str, float]
    informs: str


def make_truth(world: World, seed: int, demand: jaxdta.Demand | None = None, **changes) -> Truth:
    """`changes` are arguments for `assign` that the fit is not told."""
    random = np.random.default_rng([seed, 2])
    demand = demand or true_demand(world.prior, random)
    model = {"network": world.network, "routes": world.routes, "theta": world.theta} | changes
    flows = jaxdta.assign(demand=demand, **model)
    links = np.arange(0, len(flows.links), 3)
    counts = jaxdta.Counts(links, [random.poisson(flows.links["flow"][links])], ["1"])
    return Truth(world, demand, flows, counts, random)


def times(truth: Truth) -> Case:
    network, links = truth.world.network, truth.flows.links
    time = network.free_flow_time * (1 + ALPHA * (links["flow"] / network.capacity) ** BETA)
    days = [links[["link_id"]].assign(day=day, travel_time=time) for day in range(10)]
    table = pd.concat(days)
    lasting = np.tile(truth.random.lognormal(0, 0.02, len(days[0])), len(days))
    table["travel_time"] *= TIME_SCALE * lasting * truth.random.lognormal(0, 0.05, len(table))
    return Case({"times": table}, {"alpha": ALPHA, "beta": BETA, "time_scale": TIME_SCALE}, "flows")


def route_sample(truth: Truth) -> Case:
    routes = truth.flows.routes
    pair, pairs = pd.factorize(routes["origin"] + " " + routes["destination"])
    traced = truth.random.poisson(
        truth.random.uniform(0.02, 0.4, len(pairs))[pair] * routes["flow"]
    )
    return Case({"route_sample": routes[["route_id"]].assign(count=traced)}, {}, "theta")


def survey(truth: Truth) -> Case:
    demand = truth.demand
    table = pd.DataFrame({"origin": demand.origin, "destination": demand.destination})
    table["count"] = truth.random.poisson(COVERAGE * demand.trips)
    return Case({"survey": table.query("count > 0")}, {"coverage": COVERAGE}, "demand")


def turns(truth: Truth) -> Case:
    routes = truth.flows.routes
    steps = routes.assign(from_link=routes["links"].str.split()).explode("from_link")
    steps["to_link"] = steps.groupby(level=0)["from_link"].shift(-1)
    flow = steps.groupby(["from_link", "to_link"])["flow"].sum()[::6]
    table = flow.index.to_frame(index=False).assign(count=truth.random.poisson(TURN_SCALE * flow))
    return Case({"turns": table}, {"turn_scale": TURN_SCALE}, "flows")


def screenlines(truth: Truth) -> Case:
    links = truth.flows.links.drop(truth.counts.links)
    lines = links.groupby(np.arange(len(links)) % 20).agg({"link_id": " ".join, "flow": "sum"})
    table = {"screenline": lines.index, "links": lines["link_id"]}
    table["count"] = truth.random.poisson(lines["flow"])
    return Case({"screenlines": pd.DataFrame(table)}, {"screenline_scale": 1.0}, "flows")


def zone_totals(truth: Truth) -> Case:
    demand, trips = truth.demand, pd.Series(truth.demand.trips)
    ends = {"production": demand.origin, "attraction": demand.destination}
    table = pd.DataFrame({name: trips.groupby(zone).sum() for name, zone in ends.items()})
    table *= ZONE_SCALE * truth.random.lognormal(0, 0.03, table.shape)
    return Case(
        {"zone_totals": table.reset_index(names="zone")}, {"zone_scale": ZONE_SCALE}, "demand"
    )


def periods(truth: Truth) -> Case:
    """Two more periods, at other levels and with a tenth of their own, counted on other links."""
    counts = [dataclasses.replace(truth.counts, period="a")]
    for shift, level in ((1, 0.7), (2, 1.2)):
        trips = level * truth.demand.trips * truth.random.lognormal(0, 0.1, len(truth.demand.trips))
        flow = make_truth(
            truth.world, 0, dataclasses.replace(truth.demand, trips=trips)
        ).flows.links
        links = np.arange(shift, len(flow), 3)
        values = [truth.random.poisson(flow["flow"][links])]
        counts.append(jaxdta.Counts(links, values, ["1"], period="abc"[shift]))
    return Case({"counts": counts}, {}, "flows")


def weights(truth: Truth) -> Case:
    true = {f"weight:{name}": value for name, value in WEIGHTS.items()}
    return Case(route_sample(truth).arguments | {"weights": dict.fromkeys(WEIGHTS)}, true, "flows")


def gravity(truth: Truth) -> Case:
    return Case(zone_totals(truth).arguments | {"demand": None}, {"decay": DECAY}, "demand")


CASES: dict[str, Callable[[Truth], Case]] = {
    case.__name__: case
    for case in (
        times,
        route_sample,
        survey,
        turns,
        screenlines,
        zone_totals,
        periods,
        weights,
        gravity,
    )
}


def truth_for(names: list[str], world: World, seed: int) -> Truth:
    """The world in which these cases' parameters have their true values."""
    changes, demand = {}, None
    if "times" in names:
        changes["network"] = dataclasses.replace(world.network, alpha=ALPHA, beta=BETA)
    if "weights" in names:
        changes["weights"] = WEIGHTS
    if "gravity" in names:
        empty = dataclasses.replace(world.prior, trips=world.prior.trips * 1e-9)
        cost = make_truth(world, seed, empty).flows.routes.groupby(["origin", "destination"])[
            "cost"
        ]
        trips = 150 * np.exp(-DECAY * cost.min())
        smooth = jaxdta.Demand(*trips.index.to_frame().to_numpy().T, trips)
        demand = true_demand(smooth, np.random.default_rng(seed))
    return make_truth(world, seed, demand, **changes)


def scores(trials: list[tuple[Truth, list[Case]]]) -> pd.DataFrame:
    """A row for each trial: one fit to its truth's counts and all its cases."""
    keywords = [
        ChainMap(
            *(case.arguments for case in reversed(cases)),
            {"counts": truth.counts},
            truth.world.model(),
        )
        for truth, cases in trials
    ]
    fits = fit_all(keywords)
    return pd.DataFrame(score(*trial, fit) for trial, fit in zip(trials, fits, strict=True))


def score(truth: Truth, cases: list[Case], fit: jaxdta.Fit) -> dict[str, float]:
    """Coverage and interval widths."""
    true = {"theta": truth.world.theta}
    for case in cases:
        true |= case.parameters
    od, links, parameters = (
        table.query("period == 'a'") if "period" in table else table
        for table in (fit.od, fit.links, fit.parameters.set_index("name"))
    )
    trips = pd.Series(truth.demand.trips, [truth.demand.origin, truth.demand.destination])
    flow = truth.flows.links["flow"].to_numpy()
    uncounted = np.setdiff1d(np.flatnonzero(flow > 1), truth.counts.links)
    tables = {name: (parameters.loc[[name]], value) for name, value in true.items()}
    tables["demand"] = od, trips[list(zip(od["origin"], od["destination"], strict=True))].to_numpy()
    tables["flows"] = links.iloc[uncounted], flow[uncounted]
    widths = {
        f"width of {name}": tables[name][0]["sd"].mean() for name in ("theta", "demand", "flows")
    }
    covered = {name: share_covered(*table) for name, table in tables.items()}
    return {"converged": fit.summary["converged"]} | covered | widths


def town() -> World:
    """The example town, with a toll on every seventh link."""
    world = make_world(TOWN / "links.csv", TOWN / "true_demand.csv", THETA)
    network = world.network
    tolls = {"toll": 1.0 * (np.arange(len(network.link_ids)) % 7 == 3)}
    return world._replace(
        network=dataclasses.replace(network, attributes=network.attributes | tolls)
    )


def study(name: str, world: World, seeds: range) -> pd.Series:
    truths = [truth_for([name], world, seed) for seed in seeds]
    cases = [CASES[name](truth) for truth in truths]
    given = cases[0].arguments
    # The counts alone, in the same model.
    model = Case({key: given[key] for key in given.keys() & {"weights", "demand"}}, {}, "")
    alone = scores([(truth, [model]) for truth in truths])
    both = scores([(truth, [case]) for truth, case in zip(truths, cases, strict=True)])
    width = f"width of {cases[0].informs}"
    narrowed = {f"{width}, to counts alone": both[width] / alone[width]}
    return both.filter(regex="^(?!width)").assign(**narrowed).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=list(CASES))
    parser.add_argument("--replicates", type=int, default=40)
    options, world = parser.parse_args(), town()
    for name in options.cases:
        print(name, study(name, world, range(options.replicates)).round(2).to_dict(), flush=True)


if __name__ == "__main__":
    main()
