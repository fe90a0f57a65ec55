"""Fit counts simulated from a known matrix: do intervals cover, and what do covariances add?"""

import argparse
import dataclasses
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd

import jaxdta
from jaxdta.report.scores import percent_error

TOWN = Path(__file__).parent.parent / "examples" / "town"
ZONE_SPREAD, CELL_SPREAD = 0.15, 0.3
DAILY_NOISE = {"day_sd": 0.04, "count_sd": 0.03}


class World(NamedTuple):
    """A network whose travellers choose among `routes` with this `theta`."""

    network: jaxdta.Network
    routes: jaxdta.Routes
    prior: jaxdta.Demand
    theta: float


def make_world(network: Path, demand: Path, theta: float) -> World:
    with TemporaryDirectory() as folder:
        jaxdta.assign(network=network, demand=demand, theta=theta, out=folder)
        links, routes = jaxdta.read_routes(Path(folder, "routes.csv"), jaxdta.read_network(network))
    return World(links, routes, jaxdta.read_demand(demand), theta)


def true_demand(prior: jaxdta.Demand, random: np.random.Generator) -> jaxdta.Demand:
    factor = random.lognormal(0, CELL_SPREAD, len(prior.trips))
    for ends in (prior.origin, prior.destination):
        zone, zones = pd.factorize(ends)
        factor *= random.lognormal(0, ZONE_SPREAD, len(zones))[zone]
    return dataclasses.replace(prior, trips=prior.trips * factor)


def draw(
    world: World, seed: int, days: int, noise: dict[str, float]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A true matrix around the prior, its mean link flows, and days of counts on every link."""
    truth = true_demand(world.prior, np.random.default_rng(seed))
    model = {"network": world.network, "routes": world.routes, "demand": truth}
    flow = jaxdta.assign(theta=world.theta, **model).links["flow"].to_numpy()
    table = jaxdta.simulate(
        days=days, fix={"theta": world.theta} | noise, seed=seed, **model
    ).counts
    return truth.trips, flow, table["count"].to_numpy(float).reshape(days, -1)


def covers(table: pd.DataFrame, truth: np.ndarray | float) -> float:
    return float(np.mean((table["lower"] <= truth) & (truth <= table["upper"])))


def coverage(world: World, seeds: range, *, dirty: bool, days: int = 20) -> pd.DataFrame:
    """Half the links are counted. If `dirty`, 5% of counts are wild and 20% are missing."""
    rows = []
    for seed in seeds:
        trips, flow, values = draw(world, seed, days, DAILY_NOISE)
        random = np.random.default_rng([seed, 1])
        counted, uncounted = np.array_split(random.permutation(len(flow)), 2)
        values = values[:, counted]
        if dirty:
            wild = random.random(values.shape) < 0.05
            values = np.where(wild, np.round(values * random.uniform(0, 3, values.shape)), values)
            values[random.random(values.shape) < 0.2] = np.nan
        counts = jaxdta.Counts(counted, values, np.arange(days))
        fit = jaxdta.fit(
            network=world.network, routes=world.routes, demand=world.prior, counts=counts
        )
        used = uncounted[flow[uncounted] > 0]
        rows.append(
            {
                "demand": covers(fit.od[trips > 0], trips[trips > 0]),
                "theta": covers(fit.parameters.query("name == 'theta'"), world.theta),
                "uncounted": covers(fit.links.iloc[used], flow[used]),
                "error": percent_error(fit.od["estimate"], trips),
                "converged": fit.summary["converged"],
            }
        )
    return pd.DataFrame(rows)


def second_order(world: World, seeds: range, lengths: list[int]) -> pd.DataFrame:
    """Matrix errors from Poisson days on every link, with and without their covariances.

    For the means alone, the same model is given each link's mean as its one count.
    """
    rows, links = [], np.arange(len(world.network.link_ids))
    model = {"network": world.network, "routes": world.routes, "demand": world.prior}
    for seed in seeds:
        trips, _, values = draw(world, seed, max(lengths), {})
        for days in lengths:
            every_day = jaxdta.Counts(links, values[:days], np.arange(days))
            average = jaxdta.Counts(links, [values[:days].mean(axis=0)], ["all"])
            known_noise = {"flow_noise": days**-0.5, "count_noise": 0.0}
            fits = {
                "means": jaxdta.fit(counts=average, fix=known_noise, **model),
                "likelihood": jaxdta.fit(counts=every_day, **model),
            }
            errors = {name: percent_error(fit.od["estimate"], trips) for name, fit in fits.items()}
            converged = all(fit.summary["converged"] for fit in fits.values())
            of_prior = percent_error(world.prior.trips, trips)
            rows.append({"days": days, "prior": of_prior} | errors | {"converged": converged})
    return pd.DataFrame(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["coverage", "second-order"])
    parser.add_argument("--network", type=Path, default=TOWN / "links.csv")
    parser.add_argument("--demand", type=Path, default=TOWN / "true_demand.csv")
    parser.add_argument("--theta", type=float, default=0.8)
    parser.add_argument("--replicates", type=int, default=200)
    parser.add_argument("--days", type=int, nargs="+", default=[5, 20, 100, 500])
    options = parser.parse_args()
    world = make_world(options.network, options.demand, options.theta)
    seeds = range(options.replicates)
    if options.study == "second-order":
        print(second_order(world, seeds, options.days).groupby("days").mean().round(2).to_string())
        return
    for title, dirty in (("clean", False), ("outliers and gaps", True)):
        table = coverage(world, seeds, dirty=dirty).astype(float)
        print(title, table.agg(["mean", "sem"]).round(3).to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    main()
