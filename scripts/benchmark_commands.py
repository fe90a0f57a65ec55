"""Time every command and the main Python functions on self-made cities.

Each job is run `cold`, with no compiled code on disk; `warm`, in a new process; and `again`, as
the second call of its Python function in one process. The shares are per cent of the time.
Compiling includes tracing and loading, and `compilations` counts the programs that XLA built.
"""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from city import City, make_city
from measure import measure

# Links, zones, counted links and days.
SIZES = {
    "tiny": (60, 4, 20, 5),
    "small": (400, 20, 100, 30),
    "medium": (4_000, 150, 600, 30),
    "large": (20_000, 600, 1_500, 5),
}
RUNS = ("cold", "warm", "again")
SHARES = ("importing", "compiling", "reading", "reporting")
LAYERS = ("read_counts", "shortest_routes", "equilibrium", "likelihood_gradient")
# These take hours on a larger city, and run there only if they are named.
SLOW = ("fit-learning", "fit-nuts", "sample-flows", "batch")
THETA, CASES, HOURS = 0.5, 8, 24


class Job(NamedTuple):
    """A workflow with its keywords. The command takes the one named `positional` bare."""

    function: str
    keywords: dict[str, Any]
    positional: str | None = None

    def words(self) -> list[str]:
        words = [self.function.replace("_", "-")]
        for name, value in self.keywords.items():
            if name == "fix":
                (value,) = (f"{held}={number}" for held, number in value.items())
            words += [] if name == self.positional else ["--" + name.replace("_", "-")]
            words.append(str(value))
        return words


def jobs(city: City, folder: Path) -> dict[str, tuple[Job, ...]]:
    """Each job, after those whose results it reads."""
    roads = {"network": city.network, "demand": city.true_demand}
    routed = {"routes": folder / "assign" / "routes.csv", "demand": city.true_demand}

    def job(name: str, function: str, positional: str | None = None, **keywords: Any) -> Job:
        return Job(function, keywords | {"out": folder / name}, positional)

    fit, assign = job("fit", "fit", **city.inputs), job("assign", "assign", **roads, theta=THETA)
    whole = job("whole", "simulate", **routed, days=1, model="plain", fix={"theta": THETA})
    recounted = city.inputs | {"counts": folder / "recounted-0.csv"}
    readings = {"exports": folder / "readings.csv"}
    counts = folder / "whole" / "counts.csv"
    return {
        "check": (job("check", "check", **city.inputs),),
        "prepare-counts": (job("prepared", "prepare_counts", "exports", **readings),),
        "assign": (assign,),
        "simulate": (job("simulate", "simulate", **roads, days=100, fix={"theta": THETA}),),
        "fit": (fit,),
        "fit-new-counts": (fit, job("refit", "fit", **recounted)),
        "forecast": (fit, job("forecast", "forecast", "fit", fit=folder / "fit", days=7)),
        "validate": (job("validate", "validate", **city.inputs),),
        "batch": (job("batch", "batch", "study", study=folder / "study.toml"),),
        "fit-learning": (job("learning", "fit", **city.inputs, dynamics="learning"),),
        "fit-nuts": (job("nuts", "fit", **city.inputs, method="nuts"),),
        "sample-flows": (assign, whole, job("flows", "sample_flows", **routed, counts=counts)),
    }


def make_inputs(folder: Path, size: str, seed: int) -> City:
    """The city; new counts, on a few links fewer; a study of those; and detectors' readings."""
    city = make_city(folder / "city", *SIZES[size], seed=seed)
    random, counts = np.random.default_rng(seed), pd.read_csv(city.counts)
    links, cases = counts["link_id"].unique(), []
    for case in range(CASES):
        kept = counts[~counts["link_id"].isin(random.choice(links, 1 + len(links) // 50))]
        path = folder / f"recounted-{case}.csv"
        kept.assign(count=random.poisson(kept["count"])).to_csv(path, index=False)
        keys = {"name": f"case-{case}", **city.inputs, "counts": path}
        cases += ["[[case]]", *(f"{key} = {json.dumps(str(value))}" for key, value in keys.items())]
    (folder / "study.toml").write_text("\n".join(cases))

    readings = counts.loc[counts.index.repeat(HOURS)]
    hours = np.tile(np.arange(HOURS), len(counts))
    since = pd.to_timedelta(readings["day"].to_numpy() * HOURS + hours, "h")
    columns = {"timestamp": pd.Timestamp("2024-01-01") + since}
    columns |= {"link_id": readings["link_id"].to_numpy()}
    columns |= {"volume": random.poisson(readings["count"])}
    pd.DataFrame(columns).to_csv(folder / "readings.csv", index=False)
    return city


def probe(job: dict[str, Any], folder: Path, cache: Path) -> list[dict[str, float]]:
    """The figures of a command, or of a function's two calls, in a process of their own."""
    asked, answered = folder / "job.json", folder / "figures.json"
    asked.write_text(json.dumps(job, default=str))
    env = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(cache)}
    env["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    usage = measure([sys.executable, Path(__file__).with_name("probe.py"), asked, answered], env)
    whole = usage._asdict() if "words" in job else {"peak_mib": usage.peak_mib}
    return [figures | whole for figures in json.loads(answered.read_text())]


def time_job(
    name: str, runs: list[str], city: City, folder: Path
) -> Iterator[tuple[str, dict[str, float]]]:
    cache = folder / "caches" / name
    if name == "help":
        yield "cold", *probe({"words": ["--help"]}, folder, cache)
        return
    if name in LAYERS:
        call = {"function": name, "keywords": city.inputs, "layer": True}
        yield from zip(("cold", "again"), probe(call, folder, cache), strict=True)
        return
    *earlier, job = jobs(city, folder)[name]
    for other in earlier:
        if not other.keywords["out"].exists():
            probe({"words": other.words()}, folder, folder / "caches" / other.function)
    if name == "fit-new-counts":
        yield "warm", *probe({"words": job.words()}, folder, folder / "caches" / "fit")
        return
    for run in RUNS[: 2 if "warm" in runs else 1]:
        (figures,) = probe({"words": job.words()}, folder, cache)
        yield run, figures
    if "again" in runs and figures["status"] != 2:
        call = {"function": job.function, "keywords": job.keywords, "layer": False}
        yield "again", probe(call, folder, cache)[1]


def benchmark(
    sizes: list[str], names: list[str] | None, runs: list[str], seed: int
) -> pd.DataFrame:
    rows = []
    for size in sizes:
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            city = make_inputs(folder, size, seed)
            usual = [name for name in NAMES if size in ("tiny", "small") or name not in SLOW]
            for name in filter((names or usual).__contains__, NAMES):
                for run, figures in time_job(name, runs, city, folder):
                    shares = {part: 100 * figures[part] / figures["seconds"] for part in SHARES}
                    rows.append({"size": size, "job": name, "run": run} | figures | shares)
                    print(size, name, run, f"{figures['seconds']:.2f} s", file=sys.stderr)
    columns = ["size", "job", "run", "seconds", "cpu_seconds", "peak_mib", *SHARES]
    table = pd.DataFrame(rows)[[*columns, "compilations", "status"]]
    return table.round(3).round(dict.fromkeys(["peak_mib", *SHARES], 0))


NAMES = ["help", *jobs(City(*[Path()] * len(City._fields)), Path()), *LAYERS]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES)[1:])
    parser.add_argument("--jobs", nargs="+", choices=NAMES)
    parser.add_argument("--runs", nargs="+", choices=RUNS, default=RUNS, help="Cold always runs.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--csv", type=Path, help="Also write the table here.")
    options = parser.parse_args()
    table = benchmark(options.sizes, options.jobs, options.runs, options.seed)
    print(table.to_string(index=False))
    if options.csv:
        table.to_csv(options.csv, index=False)
