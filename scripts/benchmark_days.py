"""Time a cold `fit` to many days of counts with gaps, and again to ten times as many."""

import argparse
import json
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from measure import measure

import jaxdta
from jaxdta.report.scores import percent_error

COUNTED_LINKS, GAPS, THETA = 600, 0.05, 0.5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder that holds tntp/ and planning/")
    parser.add_argument("--days", type=int, nargs="+", default=[60, 600])
    options = parser.parse_args()
    network = options.data / "tntp" / "Winnipeg" / "Winnipeg_net.tntp"
    truth = jaxdta.read_demand(network.with_name("Winnipeg_trips.tntp"))
    prior = options.data / "planning" / "Winnipeg" / "demand.csv"
    noise = {"theta": THETA, "day_sd": 0.04, "count_sd": 0.03}
    counts = jaxdta.simulate(
        network=network, demand=truth, days=max(options.days), fix=noise
    ).counts
    random = np.random.default_rng(0)
    used = counts.groupby("link_id")["count"].mean().loc[lambda mean: mean > 10].index
    counts = counts[counts["link_id"].isin(random.choice(used, COUNTED_LINKS, replace=False))]
    counts = counts[random.random(len(counts)) > GAPS]
    true = pd.DataFrame({"origin": truth.origin, "destination": truth.destination})

    print("| Days | Seconds | Peak MiB | Converged | Matrix error: prior | fit | theta |")
    print("|--:|--:|--:|--|--:|--:|--:|")
    for days in options.days:
        with TemporaryDirectory() as name:
            folder = Path(name)
            counts[counts["day"] <= days].to_csv(folder / "counts.csv", index=False)
            command = [sys.executable, "-m", "jaxdta", "fit", "--network", network]
            command += ["--demand", prior, "--counts", folder / "counts.csv", "--out", folder]
            cold = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(folder / "cache")}
            usage = measure(command, cold, accept=(0, 3))
            converged = json.loads((folder / "summary.json").read_text())["converged"]
            od = pd.read_csv(folder / "od.csv", dtype={"origin": str, "destination": str})
            od = od.merge(true.assign(true=truth.trips))
            theta = pd.read_csv(folder / "parameters.csv", index_col="name").loc[
                "theta", "estimate"
            ]
        errors = (percent_error(od[column], od["true"]) for column in ("prior", "estimate"))
        cells = days, f"{usage.seconds:.0f}", f"{usage.peak_mib:,.0f}", converged
        print("", *cells, *(f"{error:.1f}" for error in errors), f"{theta:.3f} |", sep=" | ")


if __name__ == "__main__":
    main()
