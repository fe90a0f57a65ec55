"""Compare jaxdta with Path4GMNS on planning cases whose true matrix and flows are known.

DATA_DIR/planning/NAME holds demand.csv (the prior), counts.csv and uncounted_flows.csv;
DATA_DIR/tntp/NAME holds the network and the true trips. Each tool is timed as a whole command,
from its own input files to its output. Path4GMNS comes with the `benchmark` extra.
"""

import argparse
import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from measure import Usage, measure

from jaxdta.io import read_demand, read_network
from jaxdta.report.scores import covers

NETWORKS = ["SiouxFalls", "Anaheim", "Winnipeg", "Chicago-Sketch"]
TOOLS = ["jaxdta", "path4gmns"]
PAIR = ["origin", "destination"]
NOT_CONVERGED = 3  # jaxdta's exit status when it has still written its results

COLUMNS = [  # score, heading, format
    ("peer_links", "Uncounted links %RMSE: peer", ".1f"),
    ("links", "ours", ".1f"),
    ("links_ratio", "ratio", ".2f"),
    ("prior", "Matrix %RMSE: prior", ".1f"),
    ("peer_matrix", "peer", ".1f"),
    ("matrix", "ours", ".1f"),
    ("matrix_ratio", "ratio", ".2f"),
    ("pairs_covered", "95% intervals cover: pairs", ".1%"),
    ("links_covered", "uncounted links", ".1%"),
    ("converged", "Converged", ""),
    ("peer_seconds", "Seconds: peer", ".1f"),
    ("cold", "ours cold", ".1f"),
    ("warm", "ours warm", ".1f"),
    ("peer_mib", "Peak MiB: peer", ".0f"),
    ("mib", "ours", ".0f"),
]

Scores = dict[str, float]


@dataclass(frozen=True)
class Case:
    """A case's input files, and the truth that neither tool sees."""

    network: Path
    demand: Path
    counts: Path
    prior: pd.Series
    true_trips: pd.Series
    true_flows: pd.Series


def read_table(path: Path, ids: list[str], values: list[str]) -> pd.DataFrame:
    table = pd.read_csv(path, usecols=ids + values, dtype=dict.fromkeys(ids, str))
    return table.set_index(ids)


def read_trips(path: Path) -> pd.Series:
    demand = read_demand(path)
    return pd.Series(demand.trips, pd.MultiIndex.from_arrays([demand.origin, demand.destination]))


def read_case(data: Path, name: str) -> Case:
    planning, tntp = data / "planning" / name, data / "tntp" / name
    prior = read_trips(planning / "demand.csv")
    (network,), (trips,) = tntp.glob("*_net.tntp"), tntp.glob("*_trips.tntp")
    return Case(
        network=network,
        demand=planning / "demand.csv",
        counts=planning / "counts.csv",
        prior=prior,
        true_trips=read_trips(trips).reindex(prior.index, fill_value=0.0),
        true_flows=read_table(planning / "uncounted_flows.csv", ["link_id"], ["flow"])["flow"],
    )


def percent_rmse(estimate: pd.Series, truth: pd.Series) -> float:
    """RMSE over the mean true value. A row left out counts as zero, and a NaN is not skipped."""
    error = (estimate.reindex(truth.index, fill_value=0.0) - truth).to_numpy()
    return float(100 * np.sqrt(np.mean(error**2)) / truth.mean())


def coverage(intervals: pd.DataFrame, truth: pd.Series) -> float:
    return float(covers(intervals.reindex(truth.index), truth).mean())


def write_gmns(case: Case, folder: Path) -> None:
    """Give Path4GMNS the same problem, in a form that avoids its known traps."""
    network = read_network(case.network)
    # It lets routes pass through any node, so links enter a closed zone at a separate sink.
    sinks = {node: f"{node}_sink" for node in network.closed_nodes}
    links = pd.DataFrame(
        {
            "from_node_id": network.from_node,
            "to_node_id": [sinks.get(node, node) for node in network.to_node],
            # Length plays no part in the cost, but it ignores all links after one of length zero.
            "length": np.maximum(network.attributes["length"], 1e-3),
            "VDF_fftt1": network.free_flow_time,
            "VDF_cap1": network.capacity,
            "VDF_alpha1": network.alpha,
            "VDF_beta1": network.beta,
        },
        index=pd.Index(network.link_ids, name="link_id"),
    )
    # It finds a counted link by its nodes, so each parallel link ends at a node of its own,
    # and a free link leads on from there.
    ends = ["from_node_id", "to_node_id"]
    parallel = links.index[links.duplicated(ends)]
    onward = links.loc[parallel].assign(from_node_id=parallel + "_end", VDF_fftt1=0.0)
    links.loc[parallel, "to_node_id"] = onward["from_node_id"]
    links = pd.concat([links, onward.set_axis(parallel + "_onward")])
    links.assign(lanes=1, free_speed=60).to_csv(folder / "link.csv", index_label="link_id")

    zones = {zone: zone for pair in case.prior.index for zone in pair}
    zones |= {sink: node for node, sink in sinks.items() if node in zones}
    ids = pd.unique(links[ends].to_numpy().ravel())
    nodes = pd.DataFrame({"node_id": ids, "zone_id": [zones.get(node, "") for node in ids]})
    nodes.assign(x_coord=0, y_coord=0).to_csv(folder / "node.csv", index=False)

    case.prior.rename("volume").rename_axis(["o_zone_id", "d_zone_id"]).to_csv(
        folder / "demand.csv"
    )
    counts = read_table(case.counts, ["link_id"], ["count"]).join(links[ends])
    counts.assign(measurement_type="link").to_csv(folder / "measurement.csv")


def score_path4gmns(case: Case, folder: Path) -> tuple[float, float]:
    """The errors on uncounted links and on the matrix of the results in `folder`."""
    pair = ["o_zone_id", "d_zone_id"]
    routes = read_table(folder / "route_assignment.csv", [*pair, "link_sequence"], ["volume"])
    steps = routes.assign(link=routes.index.get_level_values("link_sequence").str.split(";"))
    loaded = steps.reset_index(drop=True).explode("link").groupby("link")["volume"].sum()
    # Its link file is one iteration behind its routes, so it gets the better of the two.
    written = read_table(folder / "link_performance.csv", ["link_id"], ["volume"])["volume"]
    return (
        min(percent_rmse(flows, case.true_flows) for flows in (loaded, written)),
        percent_rmse(routes.groupby(pair)["volume"].sum(), case.true_trips),
    )


def run_path4gmns(case: Case, folder: Path, iterations: list[int]) -> Scores:
    """Its best errors over the iteration counts, with the time and memory of its shortest run."""
    write_gmns(case, folder)
    script = Path(__file__).with_name("peer_path4gmns.py")
    usages: list[Usage] = []
    link_errors, matrix_errors = [], []
    for count in sorted(set(iterations)):
        usages.append(measure([sys.executable, script, folder, str(count)]))
        link_error, matrix_error = score_path4gmns(case, folder)
        link_errors.append(link_error)
        matrix_errors.append(matrix_error)
        errors = f"links {link_error:.1f}, matrix {matrix_error:.1f}"
        log(f"path4gmns, {count} iterations", usages[-1], errors)
    return {
        "peer_links": min(link_errors),
        "peer_matrix": min(matrix_errors),
        "peer_seconds": usages[0].seconds,
        "peer_mib": usages[0].peak_mib,
    }


def run_jaxdta(case: Case, folder: Path) -> Scores:
    """Fit with default options, first with an empty compilation cache and then with it filled."""
    cache = folder / "cache"
    cache.mkdir()
    env = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(cache)}
    command = [sys.executable, "-m", "jaxdta", "fit", "--network", case.network]
    command += ["--demand", case.demand, "--counts", case.counts]
    usages: dict[str, Usage] = {}
    for run in ("cold", "warm"):
        usages[run] = measure([*command, "--out", folder / run], env, accept=(0, NOT_CONVERGED))
        log(f"jaxdta, {run}", usages[run])
    out = folder / "cold"
    od = read_table(out / "od.csv", PAIR, ["estimate", "lower", "upper"])
    links = read_table(out / "links.csv", ["link_id"], ["flow", "lower", "upper"])
    return {
        "links": percent_rmse(links["flow"], case.true_flows),
        "matrix": percent_rmse(od["estimate"], case.true_trips),
        "pairs_covered": coverage(od, case.true_trips),
        "links_covered": coverage(links, case.true_flows),
        "converged": json.loads((out / "summary.json").read_text())["converged"],
        "cold": usages["cold"].seconds,
        "warm": usages["warm"].seconds,
        "mib": max(usage.peak_mib for usage in usages.values()),
    }


def log(run: str, usage: Usage, note: str = "") -> None:
    """Progress goes to stderr, so that stdout holds the table alone."""
    took = f"{usage.seconds:.1f} s, {usage.cpu_seconds:.1f} CPU s, {usage.peak_mib:.0f} MiB"
    print(f"  {run}: {took}", note, sep="; " if note else "", file=sys.stderr)


def markdown(rows: dict[str, Scores]) -> str:
    """One row a network. A tool that was not run leaves dashes."""
    table = pd.DataFrame(rows.values(), list(rows), [key for key, _, _ in COLUMNS])
    for error in ("links", "matrix"):
        table[f"{error}_ratio"] = table[error] / table[f"peer_{error}"]
    lines = [["Network", *(heading for _, heading, _ in COLUMNS)]]
    lines.append(["---", *["--:"] * len(COLUMNS)])
    for name, row in table.iterrows():
        cells = ["-" if pd.isna(row[key]) else format(row[key], spec) for key, _, spec in COLUMNS]
        lines.append([str(name), *cells])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA_DIR")
    parser.add_argument("--networks", nargs="+", default=NETWORKS)
    parser.add_argument("--peer-iterations", nargs="+", type=int, default=[20, 100])
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=TOOLS)
    args = parser.parse_args()
    for name in args.networks:
        for part in ("planning", "tntp"):
            if not (args.data / part / name).is_dir():
                parser.error(f"{args.data / part / name} is not a folder")

    rows: dict[str, Scores] = {}
    for name in args.networks:
        print(name, file=sys.stderr)
        case = read_case(args.data, name)
        rows[name] = {"prior": percent_rmse(case.prior, case.true_trips)}
        if "path4gmns" in args.tools:
            with TemporaryDirectory() as folder:
                rows[name] |= run_path4gmns(case, Path(folder), args.peer_iterations)
        if "jaxdta" in args.tools:
            with TemporaryDirectory() as folder:
                rows[name] |= run_jaxdta(case, Path(folder))
    print(markdown(rows))


if __name__ == "__main__":
    main()
