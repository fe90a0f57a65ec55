"""Time the reading of many counts, each kind of file in a process of its own."""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
from measure import measure
from pyarrow import csv, parquet

LINKS, PERIODS = 2_000, 4
READ = """
import sys, numpy, jaxdta
periods = jaxdta.read_counts(sys.argv[2], jaxdta.read_network(sys.argv[1]))
assert sum(numpy.isfinite(own.values).sum() for own in periods) == int(sys.argv[3])
"""
CHECK = """
import sys, pandas, jaxdta
demand = pandas.DataFrame({"origin": [0], "destination": [2000], "demand": [900]})
found = jaxdta.check(network=sys.argv[1], demand=demand, counts=sys.argv[2])
assert found.summary["counts"] == int(sys.argv[3])
"""
PREPARE = """
import sys, jaxdta
assert 96 * len(jaxdta.prepare_counts(sys.argv[2]).counts) == int(sys.argv[3])
"""


def write_cases(folder: Path, rows: int) -> dict[str, tuple[str, Path, int]]:
    """Each case's program, file and number of rows."""
    ids = np.array([f"L{at}" for at in range(LINKS)], object)
    nodes = np.arange(LINKS)
    links = {"link_id": ids, "from_node": nodes, "to_node": nodes + 1}
    links |= {"free_flow_time": 1, "capacity": 900}
    pd.DataFrame(links).to_csv(folder / "links.csv", index=False)

    random = np.random.default_rng(0)
    moment, link = np.divmod(np.arange(rows), LINKS)
    day, period = np.divmod(moment, PERIODS)
    when = {"date": np.datetime64("2020-01-01") + day, "period": period}
    whole = {"count": random.poisson(random.uniform(10, 3000, LINKS)[link])}
    by_id = when | {"link_id": ids[link]}
    quarters = -(-rows // (96 * LINKS)) * 96
    stamp, detector = np.divmod(np.arange(quarters * LINKS), LINKS)
    tables = {
        "by link id.csv": by_id | whole,
        "by nodes.csv": when | {"from_node": link, "to_node": link + 1} | whole,
        "quoted, with decimals.csv": by_id | {"count": random.uniform(0, 3000, rows).round(3)},
        "by link id.parquet": by_id | whole,
        "readings for prepare-counts.csv": {
            "timestamp": np.datetime64("2020-01-01T00:00:00") + 900 * stamp,
            "detector": ids[detector],
            "count": random.poisson(100, len(stamp)),
        },
    }
    cases = {}
    for name, columns in tables.items():
        table, path = pa.table(columns), folder / name
        if path.suffix == ".parquet":
            parquet.write_table(table, path)
        else:
            quoting = "needed" if "quoted" in name else "none"
            csv.write_csv(table, path, csv.WriteOptions(quoting_style=quoting))
        cases[name] = PREPARE if "readings" in name else READ, path, len(table)
    return cases | {"the first, through check": (CHECK, folder / "by link id.csv", rows)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--only", default="", help="run the cases whose names hold this")
    options = parser.parse_args()
    print("| File | Rows | MB | Seconds | CPU seconds | Peak MiB |\n|---|--:|--:|--:|--:|--:|")
    with TemporaryDirectory() as folder:
        for name, (program, path, rows) in write_cases(Path(folder), options.rows).items():
            if options.only in name:
                links = path.with_name("links.csv")
                usage = measure([sys.executable, "-c", program, links, path, str(rows)])
                figures = (f"{figure:,.0f}" for figure in (rows, path.stat().st_size / 1e6, *usage))
                print("|", " | ".join([name, *figures]), "|", flush=True)


if __name__ == "__main__":
    main()
