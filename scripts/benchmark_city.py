"""Fit a self-made city from cold, and score it against its truth.

python -m scripts.benchmark_city [--size LINKS ZONES COUNTED] [--pairs N] [--folder DIR]

A city that is already in DIR is used again.
"""

import argparse
import json
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from jaxdta.report.scores import covers, percent_error
from scripts.city import City, city_in, make_city
from scripts.measure import measure


def scores(city: City, out: Path) -> dict[str, float]:
    pair, ids = ["origin", "destination"], dict.fromkeys(["origin", "destination", "link_id"], str)
    od, links, trips, flows = (
        pd.read_csv(file, dtype=ids)
        for file in (out / "od.csv", out / "links.csv", city.true_demand, city.true_flows)
    )
    od = od.merge(trips, on=pair)
    uncounted = links[links["count"].isna()].merge(flows, on="link_id", suffixes=("", "_true"))
    return {
        "pairs": len(od),
        "prior's matrix error": percent_error(od["prior"], od["demand"]),
        "matrix error": percent_error(od["estimate"], od["demand"]),
        "pairs covered, %": 100 * covers(od, od["demand"]).mean(),
        "error on uncounted links": percent_error(uncounted["flow"], uncounted["flow_true"]),
    }


def benchmark(city: City, work: Path) -> dict[str, float]:
    words = [f"--{name}={path}" for name, path in city.inputs.items()]
    command = [sys.executable, "-m", "jaxdta", "fit", *words, "--out", work / "fit"]
    usage = measure(
        command, os.environ | {"JAX_COMPILATION_CACHE_DIR": str(work / "cache")}, (0, 3)
    )
    converged = json.loads((work / "fit" / "summary.json").read_text())["converged"]
    return usage._asdict() | {"converged": converged} | scores(city, work / "fit")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, nargs=3, default=[30_000, 1_500, 2_000])
    parser.add_argument("--pairs", type=int, help="Whole trips decide this if it is left out.")
    parser.add_argument("--folder", type=Path)
    options = parser.parse_args()
    with TemporaryDirectory() as work:
        folder = options.folder or Path(work, "city")
        if not (city := city_in(folder)).counts.exists():
            make_city(folder, *options.size, pairs=options.pairs)
        for name, value in benchmark(city, Path(work)).items():
            print(f"{name}: {value:,.1f}")


if __name__ == "__main__":
    main()
