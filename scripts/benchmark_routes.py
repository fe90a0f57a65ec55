"""Time route generation beside AequilibraE's: `python -m scripts.benchmark_routes NETWORK DEMAND`.

Both sides find distinct routes for the same pairs at free-flow times, on one core, and keep each
route's links in memory. "Loaded" adds path sizes, logit shares and the links' flows. Reading the
files and numbering the nodes are timed on neither side.

The routes differ. AequilibraE searches pair by pair until each has its number of routes. jaxdta
searches from every origin under disturbed costs, as a fit does, until it has as many in all: so
distant pairs get more routes and near ones fewer.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import jaxdta
from jaxdta.network.disturbed import disturbed_routes

ALGORITHMS, TARGET = ("link-penalisation", "bfsle"), 10
# AequilibraE's path sizes need every route to cost something.
LEAST_COST = 1e-3


def ours(network: jaxdta.Network, pairs: pd.DataFrame, enough: int) -> dict[str, float]:
    ends = (pairs[end].to_numpy(str) for end in ("origin", "destination"))
    graph, cost = jaxdta.road_graph(network, *ends), network.free_flow_time.clip(LEAST_COST)
    start = time.process_time()
    routes = disturbed_routes(graph, jaxdta.shortest_routes(graph, cost), cost, enough)
    incidence = routes.incidence
    alone = time.process_time() - start
    route_cost = routes.along(cost)
    weight = np.exp(routes.log_path_size(cost) + routes.least(route_cost)[routes.pair] - route_cost)
    per_weight = pairs["trips"].to_numpy() / np.bincount(routes.pair, weight)
    routes.tree.loading(weight * per_weight[routes.pair])
    loaded = time.process_time() - start
    return {"routes": len(routes), "links": incidence.nnz, "alone": alone, "loaded": loaded}


def peers(
    network: jaxdta.Network, pairs: pd.DataFrame, python: str, routes_a_pair: int
) -> dict[str, dict[str, float]]:
    links = {"link_id": np.arange(len(network.link_ids)) + 1, "a_node": network.from_node}
    links |= {"b_node": network.to_node, "cost": network.free_flow_time.clip(LEAST_COST)}
    with TemporaryDirectory() as folder:
        pd.DataFrame(links).to_csv(Path(folder, "links.csv"), index=False)
        pairs.to_csv(Path(folder, "pairs.csv"), index=False)
        command = [python, Path(__file__).with_name("peer_aequilibrae.py"), folder]
        return {
            f"AequilibraE, {algorithm}": _figures([*command, algorithm, str(routes_a_pair)])
            for algorithm in ALGORITHMS
        }


def _figures(command: list[str | Path]) -> dict[str, float]:
    done = subprocess.run(command, capture_output=True, text=True)  # without its progress bars
    if done.returncode:
        raise RuntimeError(f"AequilibraE's run failed:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout)


def travelling_pairs(demand: jaxdta.Demand) -> pd.DataFrame:
    columns = {"origin": demand.origin, "destination": demand.destination, "trips": demand.trips}
    return pd.DataFrame(columns).query("trips > 0 and origin != destination")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", type=Path, help="with numbered nodes, none of them closed")
    parser.add_argument("demand", type=Path)
    parser.add_argument("--routes-a-pair", type=int, default=5)
    parser.add_argument("--peer-python", default=sys.executable, help="one that has AequilibraE")
    arguments = parser.parse_args()
    network = jaxdta.read_network(arguments.network)
    pairs = travelling_pairs(jaxdta.read_demand(arguments.demand))
    theirs = peers(network, pairs, arguments.peer_python, arguments.routes_a_pair)
    own = ours(network, pairs, int(max(one["routes"] for one in theirs.values())))
    print("| | Routes | Links a route | CPU seconds: alone | loaded |\n|---|--:|--:|--:|--:|")
    for name, one in (theirs | {"jaxdta": own}).items():
        print(
            f"| {name} | {one['routes']:,} | {one['links'] / one['routes']:.1f} "
            f"| {one['alone']:.2f} | {one['loaded']:.2f} |"
        )
    ratios = [min(one[work] for one in theirs.values()) / own[work] for work in ("alone", "loaded")]
    print(f"\n{len(pairs):,} pairs. Against the quicker peer: {ratios[0]:.1f} and {ratios[1]:.1f}")
    print(f"Target ({TARGET} times as fast): {'met' if min(ratios) >= TARGET else 'missed'}")
    return 0 if min(ratios) >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
