"""Time many fits at once against one at a time.

python -m scripts.benchmark_batch networks [--cases 256] [--sample N]
python -m scripts.benchmark_batch ktm DATA [--cases 40] [--workers N]
python -m scripts.benchmark_batch scaling [--cases 256 2560] [--workers N]
"""

import argparse
import json
import os
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

import jaxdta
from scripts.city import make_city
from scripts.measure import Usage, measure
from scripts.study_real_counts import PRIOR_SPREAD

Case = Mapping[str, Path | str]

# The numbers of two-way roads that a small grid can have. With connectors, 14 to 80 links.
ROADS, ZONES, DAYS = (4, *range(8, 13), *range(15, 33)), (3, 8), (3, 20)
COUNTED_SHARE, GAP_SHARE = (0.5, 0.9), 0.05
# Of the networks, every second has gaps in its counts, and every third is given its routes.
GAPS_EVERY, ROUTES_EVERY, ROUTE_SEARCHES, ROUTE_COST_SD = 2, 3, 6, 0.3
JAXDTA = [sys.executable, "-m", "jaxdta"]
FITTED = (0, 3)


class Fits(NamedTuple):
    """How long some fits took, and each one's matrix."""

    seconds: float
    cpu_seconds: float
    matrices: list[pd.DataFrame]
    converged: int
    sizes: set[tuple[int, int]]


def small_network(folder: Path, seed: int) -> dict[str, Path]:
    """Write a town of its own size, shape, demand and counts. Gives `fit`'s keywords."""
    random = np.random.default_rng(seed)
    roads = int(random.choice(ROADS))
    zones = int(random.integers(ZONES[0], np.clip(roads // 2 - 1, *ZONES), endpoint=True))
    counted = round(2 * roads * random.uniform(*COUNTED_SHARE))
    days = int(random.integers(*DAYS, endpoint=True))
    city = make_city(folder, 2 * (roads + zones), zones, counted, days, seed)
    if seed % GAPS_EVERY:
        counts = pd.read_csv(city.counts)
        counts[random.random(len(counts)) > GAP_SHARE].to_csv(city.counts, index=False)
    if seed % ROUTES_EVERY:
        return city.inputs
    _routes(city.network, city.demand, random).to_csv(folder / "routes.csv", index_label="route_id")
    return city.inputs | {"routes": folder / "routes.csv"}


def _routes(network: Path, demand: Path, random: np.random.Generator) -> pd.DataFrame:
    """Each pair's shortest routes under a few draws of the costs."""
    roads, pairs, rows = pd.read_csv(network), pd.read_csv(demand), []
    ends = roads["from_node"], roads["to_node"]
    link_between = dict(zip(zip(*ends, strict=True), roads["link_id"].astype(str), strict=True))
    for _ in range(ROUTE_SEARCHES):
        cost = roads["free_flow_time"] * random.lognormal(0, ROUTE_COST_SD, len(roads))
        previous = dijkstra(sparse.csr_array((cost, ends)), return_predecessors=True)[1]
        for origin, destination in zip(pairs["origin"], pairs["destination"], strict=True):
            links, node = [], destination
            while node != origin:
                links.insert(0, link_between[previous[origin, node], node])
                node = previous[origin, node]
            rows.append((origin, destination, " ".join(links)))
    return pd.DataFrame(sorted(set(rows)), columns=["origin", "destination", "links"])


def small_networks(folder: Path, number: int) -> list[Case]:
    """A sixth have mostly unused links counted, where the default is the exact likelihood."""
    made = (small_network(folder / f"town-{seed}", seed) for seed in range(number))
    return [case | {"likelihood": "gaussian"} for case in made]


def ktm_cases(folder: Path, ktm: Path, number: int) -> list[dict[str, Path]]:
    """The railway in the folder `ktm`, with a new prior for each case."""
    truth, cases = pd.read_csv(ktm / "true_od.csv"), []
    files = {"network": "links.csv", "routes": "routes.csv", "counts": "counts.csv"}
    for seed in range(number):
        random, prior = np.random.default_rng(seed), folder / f"prior-{seed}.csv"
        factor = random.lognormal(-(PRIOR_SPREAD**2) / 2, PRIOR_SPREAD, len(truth))
        truth.assign(demand=truth["demand"] * factor).to_csv(prior, index=False)
        cases.append({key: ktm / name for key, name in files.items()} | {"demand": prior})
    return cases


def write_study(file: Path, cases: Sequence[Case]) -> Path:
    lines = []
    for number, case in enumerate(cases):
        lines += ["[[case]]", f'name = "case-{number}"']
        for key, value in case.items():
            value = value.absolute() if isinstance(value, Path) else value
            lines.append(f"{key} = {json.dumps(str(value), ensure_ascii=False)}")
    file.write_text("\n".join(lines), "utf-8")
    return file


def one_by_one(cases: Sequence[Case]) -> list:
    return [jaxdta.fit(**case) for case in cases]


def all_at_once(cases: Sequence[Case]) -> list:
    return jaxdta.fit_many(cases)


def timed(method: Callable[[Sequence[Case]], list], cases: Sequence[Case]) -> Fits:
    began, cpu = time.perf_counter(), time.process_time()
    fits = method(cases)
    seconds = time.perf_counter() - began, time.process_time() - cpu
    if errors := [fit for fit in fits if isinstance(fit, Exception)]:
        raise errors[0]
    converged = sum(fit.summary["converged"] for fit in fits)
    sizes = {(len(fit.links), len(fit.od)) for fit in fits}
    return Fits(*seconds, [fit.od for fit in fits], converged, sizes)


def cold_and_warm(method: Callable, cases: Sequence[Case]) -> tuple[Fits, Fits]:
    """Twice in one new process that has no cache on disk. Imports are not timed."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(_twice, method, cases).result()


def _twice(method: Callable, cases: Sequence[Case]) -> tuple[Fits, Fits]:
    import jax

    import jaxdta.workflows.fit  # noqa: F401

    jax.config.update("jax_enable_compilation_cache", False)
    return timed(method, cases), timed(method, cases)


def differences(single: Fits, batched: Fits) -> np.ndarray:
    """For each case of `single`, the largest difference in a cell, in standard deviations."""
    pairs = zip(single.matrices, batched.matrices, strict=False)
    return np.array([((a["estimate"] - b["estimate"]).abs() / a["sd"]).max() for a, b in pairs])


def networks(folder: Path, cases: int, sample: int | None) -> None:
    made, sample = small_networks(folder, cases), min(sample or cases, cases)
    many, warm_many = cold_and_warm(all_at_once, made)
    loop, warm_loop = cold_and_warm(one_by_one, made[:sample])
    runs = {"fit_many": many, "fit_many again": warm_many, "loop": loop, "loop again": warm_loop}
    for title, run in runs.items():
        print(
            f"{title}: {len(run.matrices)} cases, {run.converged} converged, in "
            f"{run.seconds:.1f} s ({run.cpu_seconds:.1f} CPU-seconds)"
        )
    warm = warm_loop.seconds * cases / sample
    # Only networks with the same numbers of links and pairs can share a single fit's code.
    a_size = (loop.seconds - warm_loop.seconds) / len(loop.sizes)
    cold = warm + a_size * len(many.sizes)
    if sample < cases:
        print(
            f"The loop ran {sample} of {cases} cases. With {a_size:.1f} s of compiling for each of "
            f"the {len(many.sizes)} sizes, all would take {cold:.0f} s, and {warm:.0f} s warm."
        )
    print(f"Cold loop / cold fit_many: {cold / many.seconds:.2f}")
    print(f"Warm loop / cold fit_many: {warm / many.seconds:.2f}")
    print(f"Warm loop / warm fit_many: {warm / warm_many.seconds:.2f}")
    apart = differences(loop, many)
    print(f"Largest difference: {apart.max():.2g} sd (in the median case {np.median(apart):.2g})")


def run_command(words: Sequence[str | Path], cache: Path) -> Usage:
    return measure(
        [*JAXDTA, *words], os.environ | {"JAX_COMPILATION_CACHE_DIR": str(cache)}, FITTED
    )


def run_batch(cases: Sequence[Case], out: Path, cache: Path, workers: int) -> Usage:
    study = write_study(out.with_suffix(".toml"), cases)
    usage = run_command(["batch", study, "--out", out, "--workers", str(workers)], cache)
    statuses = pd.read_csv(out / "batch.csv")["status"].value_counts().to_dict()
    print(
        f"batch, {out.name}: {statuses} in {usage.seconds:.1f} s ({usage.cpu_seconds:.1f} "
        f"CPU-seconds), {usage.peak_mib:.0f} MiB in the largest process"
    )
    return usage


def ktm(folder: Path, data: Path, cases: int, workers: int) -> None:
    """Cold, each side starts with an empty cache, which its later commands then use."""
    made = ktm_cases(folder, data / "ktm", cases)
    for state in ("cold", "warm"):
        together = run_batch(made, folder / state, folder / "batch-cache", workers)
        seconds = 0.0
        for case in made:
            words = ["fit", *(f"--{key}={path}" for key, path in case.items())]
            seconds += run_command([*words, "--out", folder / "fit"], folder / "fit-cache").seconds
        print(f"{cases} fit commands: {seconds:.1f} s, {seconds / together.seconds:.2f} times that")


def scaling(folder: Path, cases: Sequence[int], workers: int) -> None:
    """Each run starts with an empty cache."""
    made = small_networks(folder, max(cases))
    few, many = (
        run_batch(made[:number], folder / f"{number}-cases", folder / f"cache-{number}", workers)
        for number in cases
    )
    print(f"Time x {many.seconds / few.seconds:.2f}, memory x {many.peak_mib / few.peak_mib:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    own = {run: commands.add_parser(run.__name__) for run in (networks, ktm, scaling)}
    own[networks].add_argument("--cases", type=int, default=256)
    own[networks].add_argument("--sample", type=int, help="run the loop on only so many")
    own[ktm].add_argument("data", type=Path, help="folder that holds ktm/")
    own[ktm].add_argument("--cases", type=int, default=40)
    own[scaling].add_argument("--cases", type=int, nargs=2, default=[256, 2560])
    for run, command in own.items():
        command.set_defaults(run=run)
        if run is not networks:
            command.add_argument("--workers", type=int, default=1)
    options = vars(parser.parse_args())
    with TemporaryDirectory() as folder:
        options.pop("run")(Path(folder), **options)


if __name__ == "__main__":
    main()
