"""Where does the normal approximation fail? Bias and coverage of each likelihood as flows shrink.

Two links are counted. Side traffic crosses one of them, and through traffic crosses both. The
unknown is the mean side flow, which is the same on both links; the mean through flow is known.
Poisson routes over the same counted links add up to one Poisson flow, so many small routes are
simulated as their sum.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jaxdta.experiments.shared import drawing
from jaxdta.experiments.shared.design import Experiment, Option, Progress, Tables
from jaxdta.experiments.shared.grid import peaks
from jaxdta.experiments.shared.likelihoods import daily_log_likelihoods
from jaxdta.experiments.shared.monte_carlo import Estimate, average

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Links by routes: the two side flows, and the through flow.
USES = np.array([[1, 0, 1], [0, 1, 1]])
ROUTE_FLOWS = (10.0, 3.0, 1.0, 0.3, 0.1)
LARGE_COUNT = 60
# The mean side and through flows, when every route has this mean flow.
CASES: dict[str, Callable[[float], tuple[float, float]]] = {
    "small counts": lambda flow: (flow, flow),
    "large counts, many side routes": lambda _: (LARGE_COUNT / 2, LARGE_COUNT / 2),
    "large counts, one side route": lambda flow: (flow, LARGE_COUNT - flow),
}
# The grid is even in the root of the side flow, and reaches this many standard errors each way.
_POINTS, _REACH = 64, 7
# This share of the true root stands in for zero, where the Gaussian is singular.
_FLOOR = 0.01


def fit_side_flow(
    side: float, through: float, days: int, replicates: int, random: np.random.Generator
) -> dict[str, dict[str, float]]:
    """For each likelihood, the estimates' bias and their intervals' coverage, in per cent."""
    counts = random.poisson([side, side, through], (replicates * days, 3)) @ USES.T
    # A day's Gaussian information, from the means and from the variance of the links' difference.
    information = 2 / (side + 2 * through) + 1 / (2 * side**2)
    root = np.sqrt(side)
    reach = _REACH * max(1 / np.sqrt(days * information) / (2 * root), 1 / np.sqrt(8 * days))
    grid = np.linspace(max(root - reach, _FLOOR * root), root + reach, _POINTS)
    sides = np.append(grid**2, side)
    means = np.column_stack([sides, sides, np.full(len(sides), through)])
    rows = {}
    for name, daily in daily_log_likelihoods(USES, counts, means).items():
        total = daily.reshape(replicates, days, -1).sum(axis=1)
        found = peaks(grid, total[:, :-1], total[:, -1], from_boundary=grid[0] == _FLOOR * root)
        rows[name] = average(100 * (found.estimate**2 / side - 1)).columns("bias")
        rows[name] |= average(100 * found.covers).columns("coverage")
        rows[name] |= {"fits": replicates, "not_converged": int((~found.converged).sum())}
    return rows


def _run(seed: int, progress: Progress, *, replicates: int, days: int) -> Tables:
    random, rows = np.random.default_rng(seed), []

    @cache
    def fitted(side: float, through: float) -> dict[str, dict[str, float]]:
        return fit_side_flow(side, through, days, replicates, random)

    for case, flows in CASES.items():
        for flow in ROUTE_FLOWS:
            progress(f"{case}, with route flows of {flow:g}")
            side, through = flows(flow)
            setting = {"case": case, "route_flow": flow, "mean_count": side + through}
            setting |= {"routes": round((2 * side + through) / flow), "days": days}
            for name, scores in fitted(side, through).items():
                rows.append(setting | {"likelihood": name} | scores)
    return {"accuracy": pd.DataFrame(rows)}


def _findings(tables: Tables) -> list[str]:
    table = tables["accuracy"]

    def lines() -> Iterator[str]:
        for case, rows in table[table["route_flow"] == min(ROUTE_FLOWS)].groupby(
            "case", sort=False
        ):
            scores = "; ".join(
                f"{row['likelihood']} {Estimate.at(row, 'coverage'):.1f}% "
                f"(bias {Estimate.at(row, 'bias'):+.1f}%)"
                for row in rows.to_dict("records")
            )
            size = f"{rows['routes'].iloc[0]:,} routes, mean count {rows['mean_count'].iloc[0]:g}"
            yield f"{str(case).capitalize()} ({size}): {scores}."

    worst = table.loc[table.groupby("likelihood", sort=False)["coverage"].idxmin()]
    lowest = ", ".join(
        f"{row['likelihood']} {Estimate.at(row, 'coverage'):.1f}%"
        for row in worst.to_dict("records")
    )
    return [
        f"Coverage of 95% intervals when every route's mean flow is {min(ROUTE_FLOWS):g}:",
        *lines(),
        f"Lowest coverage at any flow: {lowest}.",
    ]


def _draw(figure: Figure, tables: Tables) -> None:
    table = tables["accuracy"]
    title = f"Estimating the side flow from {table['days'].iloc[0]:,} days of counts on two links"
    grid = drawing.panels(figure, title, 2, len(CASES), sharex=True, sharey="row")
    for (top, bottom), case in zip(grid.T, CASES, strict=True):
        for axes, name, ideal in ((top, "bias", 0), (bottom, "coverage", 95)):
            axes.axhline(ideal, **drawing.REFERENCE)
            drawing.curves(axes, table[table["case"] == case], "route_flow", name, "likelihood")
        drawing.log_ticks(bottom, table["route_flow"])
        top.set_title(case.capitalize(), fontsize="medium")
        bottom.set_xlabel("Mean flow of each route")
    grid[0, 0].set_ylabel("Bias (%)")
    grid[1, 0].set_ylabel("95% intervals cover (%)")
    drawing.legend(figure, grid[0, 0])


EXPERIMENT = Experiment(
    options={"replicates": Option(2000, 10, 10_000), "days": Option(20, 1, 50)},
    run=_run,
    tables=["accuracy"],
    findings=_findings,
    figures={"accuracy": _draw},
)
