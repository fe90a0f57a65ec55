"""Generate routes with AequilibraE: `python peer_aequilibrae.py FOLDER ALGORITHM ROUTES_A_PAIR`.

FOLDER holds links.csv and pairs.csv. This prints, as JSON, the routes that were found and the CPU
seconds on one core, without and with a path-size logit loading. Reading and setting up are not
timed. It imports nothing of jaxdta's, so it can run in an environment of its own.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from aequilibrae.matrix import from_df
from aequilibrae.route_choice import RouteChoice
from aequilibrae.routing import Network

# The factor by which link penalisation raises the costs of each route that it finds.
PENALTY = 1.5


def main(folder: Path, algorithm: str, routes_a_pair: int) -> None:
    links, pairs = (pd.read_csv(folder / name) for name in ("links.csv", "pairs.csv"))
    zones = np.union1d(pairs["origin"], pairs["destination"])
    network = Network(links.assign(direction=1, modes="c"), centroids=zones)
    graph = network.build_graph("c", "cost", compact=True, block_centroid_flows=False)
    options = {"penalty": PENALTY} if algorithm == "link-penalisation" else {}
    figures = {}
    for name, loaded in (("alone", False), ("loaded", True)):
        choice = RouteChoice(graph)
        choice.set_cores(1)
        choice.set_choice_set_generation(algorithm, max_routes=routes_a_pair, **options)
        choice.set_demand(from_df(pairs, "origin", "destination", index=zones))
        start = time.process_time()
        choice.execute(perform_assignment=loaded)
        figures[name] = time.process_time() - start
    routes = choice.get_results()["route set"]
    print(json.dumps(figures | {"routes": len(routes), "links": int(routes.map(len).sum())}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
