"""A model with a share for every hour fits the day it saw best, and forecasts worst.

Two routes serve a known Poisson demand, and the first one's share swings over the day. Each model
estimates the hours' shares from one day's counts, and is judged on the first route's flow.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxdta.experiments.shared import drawing
from jaxdta.experiments.shared.design import Experiment, Option, Progress, Tables
from jaxdta.experiments.shared.fits import fit_all
from jaxdta.experiments.shared.monte_carlo import compare, ranking
from jaxdta.experiments.shared.networks import uncongested
from jaxdta.network.values import Counts, Demand

if TYPE_CHECKING:
    from matplotlib.figure import Figure

HOURS, DEMAND = 24, 10.0
MODELS = ("24 shares", "one share", "pooled fit")
# How many later days are averaged.
LATER = {"tomorrow": 1, "next week": 7}
SCALES = {"hourly": "Error in an hour's flow", "total": "Error in the day's total"}
# Costs are equal, so only theta times a cost effect can be learned. This is its prior's median.
_THETA = 10.0

ByHour = Float[np.ndarray, "replicate hour"]


def simple_shares(counts: Int[np.ndarray, "replicate hour route"]) -> tuple[ByHour, ByHour]:
    """The share in each hour, and in the whole day. An hour without traffic takes the day's."""
    first, both = counts[..., 0], counts.sum(axis=-1)
    one = np.repeat((first.sum(axis=1) / both.sum(axis=1))[:, None], HOURS, axis=1)
    return np.divide(first, both, out=one.copy(), where=both > 0), one


def squared_errors(flow: ByHour, seen: ByHour, mean: np.ndarray) -> dict[str, np.ndarray]:
    """Each replicate's mean square error. For later days it is the exact expectation."""
    later = {name: (flow - mean) ** 2 + mean / days for name, days in LATER.items()}
    return {name: one.mean(axis=1) for name, one in ({"today": (flow - seen) ** 2} | later).items()}


def _pooled_case(counts: Int[np.ndarray, "hour route"]) -> dict[str, Any]:
    """Each hour is a period. The robust model lets each have its own effect on the links' costs."""
    ends, links = (np.array(["from"]), np.array(["to"])), np.arange(2)
    hours = [
        Counts(links, row[None], np.array(["today"]), period=str(hour))
        for hour, row in enumerate(counts)
    ]
    case = uncongested(np.eye(2, dtype=int), *(end.repeat(2) for end in ends))
    case |= {"demand": Demand(*ends, np.array([DEMAND])), "counts": hours}
    # An effect that both routes share would act as theta does, so its spread is held too.
    return case | {"model": "robust", "fix": {"demand": None, "theta": _THETA, "cost_sd": 0.06}}


def _run(seed: int, progress: Progress, *, replicates: int, amplitude: float) -> Tables:
    share = 0.5 + amplitude * np.sin(2 * np.pi * np.arange(HOURS) / HOURS)
    means = DEMAND * np.c_[share, 1 - share]
    counts = np.random.default_rng(seed).poisson(means, (replicates, HOURS, 2))
    fits = fit_all([_pooled_case(day) for day in counts], progress)
    pooled = np.array([fit.links.query("link_id == '0'")["flow"] / DEMAND for fit in fits])
    shares = dict(zip(MODELS, (*simple_shares(counts), pooled), strict=True))

    rows = []
    for scale, spans in zip(SCALES, (np.eye(HOURS), np.ones((HOURS, 1))), strict=True):
        squares = {
            name: squared_errors(DEMAND * own @ spans, counts[..., 0] @ spans, means[:, 0] @ spans)
            for name, own in shares.items()
        }
        for day in ("today", *LATER):
            scores = compare({name: own[day] for name, own in squares.items()})
            rows += [{"scale": scale, "day": day, "model": name} | scores[name] for name in MODELS]
    failed = sum(not fit.summary["converged"] for fit in fits)
    example = {"hour": np.arange(HOURS), "true share": share}
    return {
        "errors": pd.DataFrame(rows),
        "example": pd.DataFrame(example | {name: own[0] for name, own in shares.items()}),
        "fits": pd.DataFrame([{"model": MODELS[-1], "fits": replicates, "not_converged": failed}]),
    }


def _findings(tables: Tables) -> list[str]:
    share = tables["example"]["true share"].to_numpy()
    noise = np.sqrt(np.mean(share * (1 - share)) / DEMAND)
    return [
        f"The true share has a standard deviation of {share.std():.3f} over the day, and one "
        f"hour's counts measure it to about {noise:.3f}. Root mean square errors, in vehicles:",
        *(
            f"{str(scale).capitalize()}, {day}: {ranking(rows, 'model', '.3f')}"
            for (scale, day), rows in tables["errors"].groupby(["scale", "day"], sort=False)
        ),
    ]


def _draw_errors(figure: Figure, tables: Tables) -> None:
    (row,) = drawing.panels(figure, "Errors on the day fitted, and on later days", 1, len(SCALES))
    for axes, (scale, title) in zip(row, SCALES.items(), strict=True):
        for number, model in enumerate(MODELS):
            rows = tables["errors"].query(f"scale == '{scale}' and model == '{model}'")
            places = np.arange(len(rows))
            look = {"color": drawing.COLOURS[number], "label": model.capitalize(), "capsize": 2}
            axes.bar(
                places + 0.27 * (number - 1), rows["error"], 0.25, yerr=rows["error_se"], **look
            )
            axes.set_xticks(places, rows["day"].str.capitalize())
        axes.set_title(title, fontsize="medium")
    row[0].set_ylabel("Root mean square (vehicles)")
    drawing.legend(figure, row[0], "Whiskers are one standard error. Next week is a 7-day mean.")


def _draw_example(figure: Figure, tables: Tables) -> None:
    ((axes,),) = drawing.panels(figure, "The three models, fitted to one day", 1, 1)
    table = tables["example"]
    axes.plot(table["hour"], table["true share"], color="black", linewidth=2, label="Truth")
    for number, model in enumerate(MODELS):
        axes.plot(table["hour"], table[model], label=model.capitalize(), **drawing.style(number))
    axes.set(xlabel="Hour", ylabel="Share on the first route", xticks=range(0, HOURS, 3))
    drawing.legend(figure, axes, title=None)


EXPERIMENT = Experiment(
    options={"replicates": Option(100, 2, 1000), "amplitude": Option(0.1, 0, 0.5)},
    run=_run,
    tables=["errors", "example", "fits"],
    findings=_findings,
    figures={"errors": _draw_errors, "example": _draw_example},
)
