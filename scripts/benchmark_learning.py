"""Time a cold day-to-day `fit` of Anaheim, and forecasts from it with and without a closure."""

import argparse
import json
import os
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from measure import measure

import jaxdta

COUNTED_LINKS, DAYS, GAPS = 250, 100, 0.05
TRUTH = {"theta": 0.5, "switch_rate": 0.3, "learning_rate": 0.2}
NOISE = {"count_noise": 0.5, "day_sd": 0.02}


def write_inputs(network: Path, folder: Path) -> None:
    """Simulated counts, and the network without its busiest link that has a way round."""
    truth = network.with_name("Anaheim_trips.tntp")
    counts = jaxdta.simulate(
        network=network, demand=truth, days=DAYS, dynamics="learning", fix=TRUTH | NOISE
    ).counts
    random, means = np.random.default_rng(0), counts.groupby("link_id", sort=False)["count"].mean()
    counted = random.choice(means.index[means > 10], COUNTED_LINKS, replace=False)
    counts = counts[counts["link_id"].isin(counted) & (random.random(len(counts)) > GAPS)]
    counts.to_csv(folder / "counts.csv", index=False)
    roads = jaxdta.read_network(network)
    names = "from_node", "to_node", "free_flow_time", "capacity", "alpha", "beta"
    links = pd.DataFrame(
        {"link_id": roads.link_ids} | {name: getattr(roads, name) for name in names}
    )
    pairs, time = jaxdta.read_demand(truth), roads.free_flow_time
    for closed in np.argsort(-means.to_numpy()):
        shut = replace(roads, free_flow_time=np.where(np.arange(len(time)) == closed, np.inf, time))
        graph = jaxdta.road_graph(shut, pairs.origin, pairs.destination)
        if len(jaxdta.shortest_routes(graph, time)) == len(pairs.trips):
            links.drop(index=closed).to_csv(folder / "changed.csv", index=False)
            return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder that holds tntp/ and planning/")
    data = parser.parse_args().data
    network = data / "tntp" / "Anaheim" / "Anaheim_net.tntp"
    with TemporaryDirectory() as name:
        folder = Path(name)
        write_inputs(network, folder)
        fit = [
            "fit",
            "--network",
            network,
            "--demand",
            data / "planning" / "Anaheim" / "demand.csv",
        ]
        fit += ["--counts", folder / "counts.csv", "--dynamics", "learning"]
        forecast = ["forecast", folder, "--days", "30"]
        closure = [*forecast, "--network", folder / "changed.csv"]
        cold = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(folder / "cache")}
        for title, words in {"fit": fit, "forecast": forecast, "closure": closure}.items():
            print(title, measure([sys.executable, "-m", "jaxdta", *words, "--out", folder], cold))
        print(pd.read_csv(folder / "parameters.csv", index_col="name").loc[[*TRUTH, *NOISE]])
        print(json.loads((folder / "summary.json").read_text())["periods"][0])


if __name__ == "__main__":
    main()
