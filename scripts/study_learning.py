"""Fit the day-to-day model to series drawn on the congested figure of eight."""

import argparse
import dataclasses
from typing import Any

import numpy as np
import pandas as pd

import jaxdta
from jaxdta.report.scores import covers

_NETWORK = jaxdta.Network(
    np.array(["1", "2", "3", "4"]),
    np.array(["a", "a", "b", "b"]),
    np.array(["b", "b", "c", "c"]),
    np.array([10.0, 12, 8, 11]),
    *np.outer([160, 0.15, 4], np.ones(4)),
)
_ENDS = np.full(4, "a"), np.full(4, "c")
EIGHT = {
    "network": _NETWORK,
    "routes": jaxdta.Routes(np.arange(4), *_ENDS, np.arange(0, 9, 2), [0, 2, 0, 3, 1, 2, 1, 3]),
    "demand": jaxdta.Demand(np.array(["a"]), np.array(["c"]), np.array([400.0])),
}
TRUTH = {"theta": 0.3, "switch_rate": 0.3, "learning_rate": 0.1}
# The fits start from a prior that is a fifth too low.
STUDY = EIGHT | {"demand": dataclasses.replace(EIGHT["demand"], trips=np.array([320.0]))}
DAYS, GAP_SHARE = 300, 0.1
NOISE = {"count_noise": 0.5}
DRIFT = {"theta": 0.3, "switch_rate": 1, "learning_rate": 0, "drift_sd": 0.1}


def draw(seed: int, fix: dict[str, float], days: int = DAYS + 1, **options: Any) -> np.ndarray:
    table = jaxdta.simulate(**EIGHT | options, days=days, dynamics="learning", fix=fix, seed=seed)
    return table.counts["count"].to_numpy(float).reshape(-1, 4)


def as_counts(values: np.ndarray) -> jaxdta.Counts:
    """The first links' counts, without the days that have none."""
    days = np.flatnonzero(np.isfinite(values).any(axis=1))
    return jaxdta.Counts(np.arange(values.shape[1]), values[days], days + 1)


def replicate(study: str, seed: int) -> dict[str, float]:
    """Fit all days but the last, and forecast that one.

    "exact" counts get the plain model. The others are noisy, and lack a link and a tenth of the
    rest: "patchy" ones with learning, and those of "drift" without.
    """
    truth = {"exact": TRUTH, "patchy": TRUTH | NOISE, "drift": DRIFT | NOISE}[study]
    values = draw(seed, truth)
    seen, tomorrow = values[:-1], values[-1]
    if study != "exact":
        missing = np.random.default_rng(seed).random((DAYS, 3)) < GAP_SHARE
        # The last day keeps its counts, so that the next is tomorrow.
        seen = np.where(missing & (np.arange(DAYS) < DAYS - 1)[:, None], np.nan, seen[:, :3])
    model = "plain" if study == "exact" else "robust"
    fit = jaxdta.fit(**STUDY, counts=as_counts(seen), model=model, dynamics="learning")
    ahead, period = jaxdta.forecast(fit, days=1).counts, fit.summary["periods"][0]
    rows = pd.concat([fit.parameters.set_index("name"), fit.od.set_axis(["demand"])])
    figures = {"converged": fit.summary["converged"], "found": period["learning_found"]}
    for name, true in ({name: truth[name] for name in TRUTH} | {"demand": 400}).items():
        estimate, sd = rows.loc[name, ["estimate", "sd"]]
        figures |= {f"{name} error": estimate - true, f"{name} sd": sd}
        figures[f"{name} covered"] = covers(rows.loc[[name]], true).item()
    later = period["later_days"]
    return figures | {
        "later days: error over static": later["learning_error"] / later["static_error"],
        "tomorrow: squared error": np.mean((ahead["mean"] - tomorrow) ** 2),
        "tomorrow: that of the mean": np.mean((values[:-1].mean(axis=0) - tomorrow) ** 2),
        "tomorrow: covered": covers(ahead, tomorrow).mean(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["exact", "patchy", "drift"])
    parser.add_argument("--replicates", type=int, default=100)
    options = parser.parse_args()
    table = pd.DataFrame([replicate(options.study, seed) for seed in range(options.replicates)])
    print(table.astype(float).agg(["mean", "std", "min", "max"]).T.round(3).to_string())


if __name__ == "__main__":
    main()
