"""Time the report of a finished fit, imports included, and give its size.

python scripts/benchmark_report.py FIT_FOLDER NETWORK
"""

import json
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pandas as pd

import jaxdta

TABLES = ("od", "links", "parameters", "outliers")
IDS = dict.fromkeys(("link_id", "origin", "destination", "period", "day", "series"), str)


def main(folder: Path, network_file: Path) -> None:
    network = jaxdta.read_network(network_file)
    options = {"dtype": IDS, "keep_default_na": False, "na_values": [""]}
    tables = {name: pd.read_csv(folder / f"{name}.csv", **options) for name in TABLES}
    result = SimpleNamespace(**tables, summary=json.loads((folder / "summary.json").read_text()))
    began = time.process_time()
    size = len(jaxdta.report_page(result, network).encode())
    print(f"{time.process_time() - began:.2f} CPU-seconds, {size / 1e6:.2f} MB")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
