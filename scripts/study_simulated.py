"""Fit counts simulated from a known matrix: do intervals cover, and what do covariances add?"""

import argparse
import dataclasses
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import jaxdta
from jaxdta.experiments.second_order import every_day, matrix_errors
from jaxdta.experiments.shared.fits import fit_all
from jaxdta.report.scores import covers, percent_error

TOWN = Path(__file__).parent.parent / "examples" / "town"
ZONE_SPREAD, CELL_SPREAD = 0.15, 0.3
DAILY_NOISE = {"day_sd": 0.04, "count_sd": 0.03}


class World(NamedTuple):
    """A network whose travellers choose among `routes` with this `theta`."""

    network: jaxdta.Network
    routes: jaxdta.Routes
    prior: jaxdta.Demand
    theta: float

    def model(self) -> dict[str, Any]:
        """`fit`'s keywords, but for the counts."""
        return {"network": self.network, "routes": self.routes, "demand": self.prior}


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


def share_covered(table: pd.DataFrame, truth: np.ndarray | float) -> float:
    return float(covers(table, truth).mean())


def coverage(world: World, seeds: range, *, dirty: bool, days: int = 20) -> pd.DataFrame:
    """Half the links are counted. If `dirty`, 5% of counts are wild and 20% are missing."""
    cases, truths = [], []
    for seed in seeds:
        trips, flow, values = draw(world, seed, days, DAILY_NOISE)
        random = np.random.default_rng([seed, 1])
        counted, uncounted = np.array_split(random.permutation(len(flow)), 2)
        values = values[:, counted]
        if dirty:
            wild = random.random(values.shape) < 0.05
            values = np.where(wild, np.round(values * random.uniform(0, 3, values.shape)), values)
            values[random.random(values.shape) < 0.2] = np.nan
        cases.append(world.model() | {"counts": jaxdta.Counts(counted, values, np.arange(days))})
        truths.append((trips, flow, uncounted[flow[uncounted] > 0]))
    return pd.DataFrame(
        {
            "demand": share_covered(fit.od[trips > 0], trips[trips > 0]),
            "theta": share_covered(fit.parameters.query("name == 'theta'"), world.theta),
            "uncounted": share_covered(fit.links.iloc[used], flow[used]),
            "error": percent_error(fit.od["estimate"], trips),
            "converged": fit.summary["converged"],
        }
        for fit, (trips, flow, used) in zip(fit_all(cases), truths, strict=True)
    )


def means_alone(values: np.ndarray) -> dict[str, Any]:
    """Give the model each link's mean as its one count."""
    counts = jaxdta.Counts(np.arange(values.shape[1]), [values.mean(axis=0)], ["all"])
    return {"counts": counts, "fix": {"flow_noise": len(values) ** -0.5, "count_noise": 0.0}}


def second_order(world: World, seeds: range, lengths: list[int]) -> pd.DataFrame:
    """The experiment `second-order`, for the default model on a network of one's own."""
    draws = [draw(world, seed, max(lengths), {})[::2] for seed in seeds]
    estimators = {"means": means_alone, "likelihood": every_day()}
    return matrix_errors(world.model(), draws, lengths, estimators)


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
        table = second_order(world, seeds, options.days).drop(columns="replicate")
        print(table.groupby(["estimator", "days"]).agg(["mean", "sem"]).round(2).to_string())
        return
    for title, dirty in (("clean", False), ("outliers and gaps", True)):
        table = coverage(world, seeds, dirty=dirty).astype(float)
        print(title, table.agg(["mean", "sem"]).round(3).to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    main()
