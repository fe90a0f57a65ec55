"""Score the default fit on real counts, beside GLS and the prior.

On KTM the true matrix is known, so priors are drawn around it. On Fresno it is not, so links are
held out, together with all that share a detector station.
"""

import argparse
import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd

import jaxdta
from jaxdta.report.scores import covers, percent_error

PRIOR_SPREAD = 0.5


def ktm(folder: Path, suffix: str, seeds: range, fix: dict | None = None) -> pd.DataFrame:
    """Matrix errors and coverage for each prior. GLS is told the prior's true spread."""
    truth = jaxdta.read_demand(folder / f"true_od{suffix}.csv")
    files = {"network": folder / "links.csv", "routes": folder / "routes.csv"}
    files["counts"] = folder / f"counts{suffix}.csv"
    told = {"cell_sd": np.sqrt(np.expm1(PRIOR_SPREAD**2))}
    rows = []
    for seed in seeds:
        random = np.random.default_rng(seed)
        factor = random.lognormal(-(PRIOR_SPREAD**2) / 2, PRIOR_SPREAD, len(truth.trips))
        prior = dataclasses.replace(truth, trips=truth.trips * factor)
        fit = jaxdta.fit(demand=prior, fix=fix, **files)
        gls = jaxdta.fit(demand=prior, method="gls", fix=told, **files)
        estimates = {"prior": prior.trips, "gls": gls.od["estimate"], "fit": fit.od["estimate"]}
        row = {name: percent_error(trips, truth.trips) for name, trips in estimates.items()}
        covered = covers(fit.od, truth.trips)
        converged = fit.summary["converged"] and gls.summary["converged"]
        rows.append(row | {"coverage": covered.mean(), "converged": converged})
    return pd.DataFrame(rows, index=pd.Index(seeds, name="seed"))


def fresno(folder: Path, folds: int) -> tuple[pd.DataFrame, float]:
    """Held-out scores, and the largest factor by which a fit to all counts moves a cell."""
    files = {"network": folder / "links.csv", "counts": folder / "counts_2019_16h_scaled.csv"}
    files |= {name: folder / f"{name}.csv" for name in ("routes", "demand")}
    stations = pd.read_csv(folder / "stations.csv", dtype=str)
    groups = [(row.link_id, one) for row in stations.itertuples() for one in row.stations.split()]
    scores = jaxdta.validate(folds=folds, groups=groups, **files).scores
    od = jaxdta.fit(**files).od.query("prior > 0")
    return scores, np.exp(np.abs(np.log(od["estimate"] / od["prior"])).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder that holds ktm/ and fresno/")
    parser.add_argument("--sets", nargs="+", default=["ktm", "fresno"], choices=["ktm", "fresno"])
    parser.add_argument("--priors", type=int, default=12)
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--fix", nargs="*", default=[], metavar="NAME=VALUE", help="on KTM")
    options = parser.parse_args()
    fix = {name: float(value) for name, value in (item.split("=") for item in options.fix)}
    if "ktm" in options.sets:
        for title, suffix in (("whole day", ""), ("morning", "_am")):
            table = ktm(options.data / "ktm", suffix, range(100, 100 + options.priors), fix)
            mean = table.mean()
            print(f"KTM, {title}", table.round(3).to_string(), sep="\n")
            print(f"mean: {mean.round(3).to_dict()}, fit / GLS {mean['fit'] / mean['gls']:.3f}\n")
    if "fresno" in options.sets:
        scores, moved = fresno(options.data / "fresno", options.folds)
        print("Fresno", scores.round(3).to_string(index=False), sep="\n")
        print(f"largest change of a cell: {moved:.2f}-fold")


if __name__ == "__main__":
    main()
