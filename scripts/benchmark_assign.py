"""Compare `jaxdta assign` at a large theta with the published user equilibria.

DATA_DIR/tntp/NAME holds the network, the trips and the best known flows. Both Beckmann objectives
are computed here, from the files alone. Each run is timed as a whole command.
"""

import argparse
import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from jaxtyping import Float
from measure import measure

import jaxdta

THETA, TARGET = 100, 1e-3
WEIGHTS: dict[str, dict[str, float]] = {
    "SiouxFalls": {},
    "Anaheim": {},
    "Winnipeg": {},
    "Chicago-Sketch": {"length": 0.04, "toll": 0.02},
}
LINK_COLUMNS = ["tail", "head", "capacity", "length", "time", "alpha", "beta", "speed", "toll"]
NOT_CONVERGED = 3  # the exit status when the results have still been written


def read_rows(path: Path, columns: list[str]) -> pd.DataFrame:
    """The leading columns of the lines that start with a number."""
    rows = [line.replace(";", " ").split() for line in path.read_text().splitlines()]
    numbers = [row[: len(columns)] for row in rows if row and row[0].isdigit()]
    return pd.DataFrame(np.array(numbers, float), columns=columns)


def beckmann(
    links: pd.DataFrame, weights: dict[str, float], flow: Float[np.ndarray, " link"]
) -> float:
    """Each link's cost integrated from zero to its flow, summed."""
    delay = links.alpha * (flow / links.capacity) ** links.beta / (links.beta + 1)
    fixed = sum(weight * links[name] for name, weight in weights.items())
    return float(np.sum(flow * (links.time * (1 + delay) + fixed)))


def count_rounds(network: Path, trips: Path, weights: dict[str, float]) -> int:
    """Repeat the run in this process, where each round of route generation is reported."""
    reports: list[str] = []
    jaxdta.assign(
        network=network, demand=trips, theta=THETA, weights=weights, progress=reports.append
    )
    return sum(report.startswith("round") for report in reports)


def compare(folder: Path, weights: dict[str, float]) -> bool:
    """Print one network's row, and say whether it meets the target."""
    network, trips, flows = (next(folder.glob(f"*_{end}.tntp")) for end in ("net", "trips", "flow"))
    links, best = read_rows(network, LINK_COLUMNS), read_rows(flows, ["tail", "head", "flow"])
    if not links[["tail", "head"]].equals(best[["tail", "head"]]):
        raise ValueError(f"{flows} does not list the links of {network} in their order.")
    with TemporaryDirectory() as scratch:
        out = Path(scratch) / "out"
        command = [sys.executable, "-m", "jaxdta", "assign", "--theta", str(THETA)]
        command += [f"--network={network}", f"--demand={trips}", f"--out={out}"]
        command += [f"--weight={name}={weight}" for name, weight in weights.items()]
        usage = measure(command, accept=(0, NOT_CONVERGED))
        ours = beckmann(links, weights, pd.read_csv(out / "links.csv").flow.to_numpy())
        summary = json.loads((out / "summary.json").read_text())
    published = beckmann(links, weights, best.flow.to_numpy())
    difference = ours / published - 1
    rounds = count_rounds(network, trips, weights)
    print(
        f"| {folder.name} | {ours:,.1f} | {published:,.1f} | {difference:+.5%} "
        f"| {summary['converged']} | {rounds} | {summary['routes']:,} "
        f"| {usage.seconds:.1f} | {usage.peak_mib:.0f} |",
        flush=True,
    )
    return summary["converged"] and abs(difference) <= TARGET


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path, metavar="DATA_DIR")
    parser.add_argument("--networks", nargs="+", choices=list(WEIGHTS), default=list(WEIGHTS))
    arguments = parser.parse_args()
    print(
        "| Network | Beckmann: ours | published | Difference | Converged | Rounds | Routes "
        "| Seconds | Peak MiB |\n" + "|---" * 9 + "|"
    )
    met = [compare(arguments.data_dir / "tntp" / n, WEIGHTS[n]) for n in arguments.networks]
    print(f"\nTarget (converged, within {TARGET:.1%}): {'met' if all(met) else 'missed'}")
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
