"""Effective draws a CPU-second of the route-flow sampler, for the worst route.

Usage: python -m scripts.benchmark_flows DATA [CASE ...]
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import jax
import numpy as np
import pandas as pd

import jaxdta
from jaxdta.network.route_set import RouteSet, incidence_matrix
from jaxdta.sampling.chains import draw_flows
from jaxdta.sampling.diagnostics import summarise_draws
from jaxdta.sampling.flows import flow_sampler
from scripts.measure import measure

# LinInvCount's best setting on London Road.
PEER_RATE = 118
KINDS = "routes", "demand", "counts"


def simulate_day(network: Path, trips: Path, folder: Path, share: float, every: int = 1) -> None:
    """A Poisson day of a `share` of the equilibrium flows, counted on one link in `every`.

    Each route is its own pair, so that the files need no network.
    """
    table = jaxdta.assign(network=network, demand=trips, theta=0.3).routes
    table = table.assign(origin=table["route_id"], destination="end", demand=share * table["flow"])
    table["drawn"] = np.random.default_rng(0).poisson(table["demand"])
    uses = table.assign(link_id=table["links"].str.split()).explode("link_id")
    counts = uses.groupby("link_id")["drawn"].sum().rename("count")
    counts[::every].to_csv(folder / "counts.csv")
    table[["origin", "destination", "demand"]].to_csv(folder / "demand.csv", index=False)
    table[["route_id", "origin", "destination", "links"]].to_csv(folder / "routes.csv", index=False)


def compiled_rate(folder: Path, chains: int, draws: int) -> float:
    """The warm-up is timed too. Each route must be its own pair, in the demand's order."""
    network, routes = jaxdta.read_routes(folder / "routes.csv", None)
    (counts,) = jaxdta.read_counts(folder / "counts.csv", network)
    mean = jaxdta.read_demand(folder / "demand.csv").trips
    incidence = incidence_matrix(routes.starts, routes.links, len(network.link_ids))
    route_set = RouteSet(incidence, np.arange(len(mean)), len(mean))
    sampler = flow_sampler(route_set, counts.links, counts.values, mean)
    draw_flows(jax.random.key(1), sampler, chains, 10)
    began = time.process_time()
    flows = draw_flows(jax.random.key(0), sampler, chains, draws).flows
    seconds = time.process_time() - began
    return summarise_draws(flows).ess.min() / seconds


def whole_command(folder: Path, chains: int, draws: int) -> dict[str, float]:
    """In a new process with nothing compiled."""
    with tempfile.TemporaryDirectory() as out:
        words = [sys.executable, "-m", "jaxdta", "sample-flows", "--out", out]
        words += [f"--{kind}={folder / kind}.csv" for kind in KINDS]
        words += [f"--chains={chains}", f"--draws={draws}"]
        used = measure(words, os.environ | {"JAX_COMPILATION_CACHE_DIR": f"{out}/cache"}, (0, 3))
        flows = pd.read_csv(f"{out}/flows.csv")
    worst = {"routes": len(flows), "rhat": flows["rhat"].max(), "ess": flows["ess"].min()}
    return worst | used._asdict() | {"whole_rate": worst["ess"] / used.cpu_seconds}


def main(data: Path, names: list[str]) -> None:
    jax.config.update("jax_enable_x64", True)
    sioux = [data / "tntp/SiouxFalls" / f"SiouxFalls_{kind}.tntp" for kind in ("net", "trips")]
    simulated = {"sioux": (1.0, 1), "sioux_half_counted": (1.0, 2), "sioux_light": (0.002, 1)}
    for name in names or ["london_road", "yang", *simulated]:
        with tempfile.TemporaryDirectory() as made:
            folder, size = data / name, (64, 10_000)
            if name in simulated:
                folder, size = Path(made), (8, 1000)
                simulate_day(*sioux, folder, *simulated[name])
            row = whole_command(folder, *size) | {"compiled_rate": compiled_rate(folder, *size)}
        if name == "london_road":
            row |= {f"{k}_over_peer": row[f"{k}_rate"] / PEER_RATE for k in ("compiled", "whole")}
        print(name, *(f"{key} {value:.5g}" for key, value in row.items()), sep="; ", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
