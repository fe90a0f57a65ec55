"""Score the default fit on priors whose errors its model did not draw."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import jaxdta
from jaxdta.report.scores import percent_error
from scripts.proving_ground.scores import coverage, interval_score


def score(folder: Path) -> dict[str, float]:
    """Coverage is of the pairs that have trips, and of the uncounted links."""
    files = {name: folder / f"{name}.csv" for name in ("demand", "counts")}
    fit = jaxdta.fit(network=folder / "links.csv", **files)
    ids = dict.fromkeys(("origin", "destination", "link_id"), str)
    truth = pd.read_csv(folder / "true_od.csv", dtype=ids).query("origin != destination")
    od = truth.merge(fit.od, how="left").fillna(0)
    hidden = pd.read_csv(folder / "uncounted_flows.csv", dtype=ids)
    links = hidden.rename(columns={"flow": "truth"}).merge(fit.links)
    pairs, flows = od[["lower", "upper", "demand"]], links[["lower", "upper", "truth"]]
    return {
        "prior": percent_error(od["prior"], od["demand"]),
        "matrix": percent_error(od["estimate"], od["demand"]),
        "flows": percent_error(links["flow"], links["truth"]),
        "pairs_covered": coverage(*pairs.query("demand > 0").to_numpy().T),
        "flows_covered": coverage(*flows.to_numpy().T),
        "pairs_score": interval_score(*pairs.to_numpy().T),
        "flows_score": interval_score(*flows.to_numpy().T),
        "converged": fit.summary["converged"],
    }


def hidden_detectors(folder: Path, folds: int = 5) -> dict[str, float]:
    """On San Jose's weekdays: the errors on hidden links of the fit, and of the others' mean."""
    counts = pd.read_csv(folder / "counts.csv")
    counts = counts[pd.to_datetime(counts["date"]).dt.weekday < 5]
    links = np.random.default_rng(0).permutation(counts["link_id"].unique())
    files, rows = {"network": folder / "links.csv", "routes": folder / "routes.csv"}, []
    for fold in range(folds):
        hidden = counts["link_id"].isin(links[fold::folds])
        fit = jaxdta.fit(**files, counts=counts[~hidden])
        truth = counts[hidden].groupby(["period", "link_id"])["count"].mean().rename("truth")
        others = fit.links.groupby("period")["count"].mean().rename("others").reset_index()
        rows.append(truth.reset_index().merge(fit.links).merge(others))
    table = pd.concat(rows)
    return {name: percent_error(table[name], table["truth"]) for name in ("flow", "others")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder that holds field/ and san_jose/")
    data = parser.parse_args().data
    cases = sorted(path for path in (data / "field").iterdir() if path.is_dir())
    table = pd.DataFrame({case.name: score(case) for case in cases}).T.astype(float)
    print(table.round(2).to_string(), table.mean().round(3).to_dict(), sep="\n")
    print("San Jose", hidden_detectors(data / "san_jose"))


if __name__ == "__main__":
    main()
