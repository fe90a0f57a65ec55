"""Fit cases with a known truth beside rival methods, and list the worst first.

Tune on seeds 0 to 299, and report on 1000 to 1299. To fit with another checkout's jaxdta:

    PYTHONPATH=OTHER:. python -P -m scripts.proving_ground --out before.csv
    python -m scripts.proving_ground --out after.csv --against before.csv

If OTHER has a proving ground, its own is run. Only cases that both drew alike are compared.
Compiling takes most of the time, so the cheapest study has one shape: --set small-town 1-period.
"""

import argparse
import os
import sys
from pathlib import Path

import jax
import pandas as pd

import jaxdta
from scripts.proving_ground.families import LABELS, choose, matches
from scripts.proving_ground.published import PUBLISHED
from scripts.proving_ground.runs import BATCH, draw_cases, run_batches
from scripts.proving_ground.tables import RANKINGS, compare, summarise, worst


def fixed_value(text: str) -> tuple[str, float | None]:
    name, _, value = text.partition("=")
    return name, float(value) if value else None


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m scripts.proving_ground",
        description=__doc__,
        epilog="\n".join(f"{family}: {' '.join(own)}" for family, own in LABELS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    known = [label for own in LABELS.values() for label in own]
    drawn = [label for label in known if label not in ("real", "one-path")]
    labels = {"nargs": "+", "default": [], "metavar": "LABEL"}
    add("--seeds", type=int, nargs=2, default=[0, 299], metavar=("FIRST", "LAST"), help="inclusive")
    add("--data", type=Path, help="a folder with tntp/ and ktm/, for real matrices")
    add("--only", **labels, choices=known, help="keep the cases with these labels")
    add("--set", **labels, choices=drawn, help="give every case these labels, where they can apply")
    add("--fix", type=fixed_value, nargs="+", default=[], metavar="NAME=VALUE")
    add("--batch", type=int, default=BATCH, help="the most cases to fit between two saves")
    add("--out", type=Path, help="a CSV file for each case's scores")
    add("--resume", action="store_true", help="keep the scores in --out, and fit the other seeds")
    add("--table", type=Path, help="print these saved scores, and fit nothing")
    add("--against", type=Path, help="saved scores to compare with")
    add("--worst", type=int, default=20, help="how many cases to list")
    add("--by", choices=RANKINGS, default="ratio", help="what makes a case worst")
    options = parser.parse_args(arguments)
    if options.batch < 1:
        parser.error("--batch must be 1 or more")
    if options.resume and not options.out:
        parser.error("--resume needs --out")
    if set(options.set) & set(PUBLISHED) and not options.data:
        parser.error("a published network needs --data")
    return options


def keep_compiled_code() -> None:
    home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
    folder = os.environ.get("JAX_COMPILATION_CACHE_DIR") or home / "jaxdta-proving-ground"
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def fit_and_save(options: argparse.Namespace) -> pd.DataFrame:
    out = options.out
    rows = pd.read_csv(out) if options.resume and out.exists() else pd.DataFrame()
    seeds = set(range(options.seeds[0], options.seeds[1] + 1)) - set(rows.get("seed", ()))
    cases = draw_cases(sorted(seeds), options.data, options.only, **choose(options.set))
    print(f"Fitting {len(cases)} cases with {Path(jaxdta.__file__).parent}", file=sys.stderr)
    keep_compiled_code()
    if out:
        out.parent.mkdir(parents=True, exist_ok=True)
    for new in run_batches(cases, dict(options.fix), options.batch):
        rows = pd.concat([rows, new]).sort_values("seed", ignore_index=True)
        if out:
            rows.to_csv(draft := out.with_name(f"{out.name}.part"), index=False)
            draft.replace(out)
        networks, seconds = " ".join(new["network"].unique()), new["seconds"].mean()
        print(f"{networks}: {len(new)} cases, {seconds:.1f} s each", file=sys.stderr)
    return rows


def main(arguments: list[str] | None = None) -> None:
    options = parse(arguments)
    other = pd.read_csv(options.against) if options.against else None
    rows = pd.read_csv(options.table) if options.table else fit_and_save(options)
    rows = rows.loc[[matches(row, options.only) for row in rows.to_dict("records")]]
    if rows.empty:
        sys.exit("No case has these seeds and labels.")
    tables = [worst(rows, options.worst, options.by), summarise(rows)]
    if other is not None:
        tables.append(compare(rows, other))
    print(*(table.round(2).to_string() for table in tables), sep="\n\n")
    for name, _ in options.fix:
        held = sum(name in names.split() for names in rows["fixed"].dropna())
        print(f"{name} was fixed in {held} of {len(rows)} cases.")
    for row in rows[rows["raised"].notna() & rows["raised"].astype(bool)].itertuples():
        print(f"Seed {row.seed} raised {row.raised}")


if __name__ == "__main__":
    main()
