"""Score forecasts of real series by the day-to-day model, beside the static one."""

import argparse
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

import jaxdta
from jaxdta.network.calendar import Calendar
from jaxdta.network.route_set import incidence_matrix
from jaxdta.report.scores import covers, percent_error


def files_in(folder: Path) -> dict[str, Path]:
    names = {"network": "links.csv", "routes": "routes.csv", "demand": "demand.csv"}
    return {option: folder / name for option, name in names.items()}


def part(counts: jaxdta.Counts, days: np.ndarray) -> jaxdta.Counts:
    return counts.select(days[:, None])


def later_days(study: dict[str, Any], counts_file: Path, held: int) -> dict[str, Any]:
    """Fit all but the last `held` dates with each model, and forecast those."""
    network = jaxdta.read_network(study["network"])
    (counts,) = jaxdta.read_counts(counts_file, network)
    earlier, figures = np.arange(len(counts.days)) < len(counts.days) - held, {}
    later = pd.DataFrame(counts.values, counts.days, network.link_ids[counts.links])[
        ~earlier
    ].stack()
    for dynamics in ("none", "learning"):
        fit = jaxdta.fit(**study, counts=part(counts, earlier), dynamics=dynamics)
        ahead = jaxdta.forecast(fit, days=3 * held).counts.set_index(["date", "link_id"])
        ahead = ahead.reindex(later.index)
        figures[f"{dynamics}: error"] = percent_error(ahead["mean"], later)
        figures[f"{dynamics}: covered"] = covers(ahead, later)[later.notna()].mean()
        figures[f"{dynamics}: converged"] = fit.summary["converged"]
        figures["found"] = fit.summary["periods"][0].get("learning_found")
    return figures


def braess(folder: Path, fold: int) -> dict[str, float]:
    """Fit the uninformed series of every other laboratory sitting, and score the rest.

    A score is the mean log density of a round's counts, given the rounds before it in its series.
    """
    study = files_in(folder)
    network, routes = jaxdta.read_routes(study["routes"], jaxdta.read_network(study["network"]))
    (counts,) = jaxdta.read_counts(folder / "counts.csv", network)
    rounds = pd.read_csv(folder / "days.csv", dtype={"series": str}).groupby("series").first()
    rounds = rounds.loc[np.asarray(counts.series)]
    uninformed, sitting = rounds["informed"].to_numpy() == 0, pd.factorize(rounds["sitting"])[0]
    fitted, scored = (part(counts, uninformed & (sitting % 2 == side)) for side in (fold, 1 - fold))
    options = {"counts": fitted, "model": "plain", "demand_law": "fixed", "fix": {"demand": None}}
    static, learning = (
        jaxdta.fit(
            **study, **options, likelihood="gaussian", dynamics=dynamics
        ).parameters.set_index("name")["estimate"]
        for dynamics in ("none", "learning")
    )
    with jax.enable_x64(True):
        of_static = _log_densities(network, routes, scored, static["theta"], 1.0, 0.0, 0.0)
        names = ["theta", "switch_rate", "learning_rate", "start_sd"]
        of_learning = _log_densities(network, routes, scored, *learning[names])
    gains = pd.Series(of_learning - of_static).groupby(np.asarray(scored.series)).mean()
    scores = {"static": of_static.mean(), "learning": of_learning.mean()}
    return scores | {"gain's standard error": gains.sem()} | learning[names[:3]].to_dict()


def _log_densities(
    network: jaxdta.Network,
    routes: jaxdta.Routes,
    counts: jaxdta.Counts,
    theta: float,
    switch_rate: float,
    learning_rate: float,
    start_sd: float,
) -> np.ndarray:
    """Twelve people on three routes: the counts on the first and third links say it all."""
    incidence = incidence_matrix(routes.starts, routes.links, len(network.link_ids))
    route_set = jaxdta.RouteSet(incidence, np.zeros(3, int), 1)
    travel = jaxdta.bpr(network), jaxdta.Logit(theta), np.array([12.0]), jaxdta.Fixed()
    rule = jaxdta.Learning(switch_rate, learning_rate)
    process, kept = jaxdta.Process(jaxdta.index_routes(route_set), *travel, rule), np.array([0, 2])
    model = jaxdta.autoregression(
        process, jaxdta.index_links(route_set), process.equilibrium(), kept
    )
    timeline = jaxdta.arrange_timeline(
        counts.values[:, kept], Calendar.of(counts.days, counts.series).gaps()
    )
    return np.asarray(
        jaxdta.kalman_filter(model, timeline, jaxdta.Disturbance(start_sd=start_sd)).log_density
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder that holds braess_lab/, ktm/ and fresno/")
    parser.add_argument("study", choices=["braess_lab", "ktm", "fresno"])
    options = parser.parse_args()
    folder = options.data / options.study
    if options.study == "braess_lab":
        print(pd.DataFrame([braess(folder, fold) for fold in (0, 1)]).round(3).to_string())
        return
    study = files_in(folder)
    counts, held = ("counts.csv", 7) if options.study == "ktm" else ("counts_2019_16h.csv", 3)
    print(later_days(study, folder / counts, held))


if __name__ == "__main__":
    main()
