"""How close is the vector autoregression to the discrete day-to-day process?

Travellers on a congested figure of eight choose afresh each day, on the mean of the last few days'
costs. The autoregression's moments are set against long simulations, and short series show what
it costs to drop their first days from the likelihood.
"""

from __future__ import annotations

from itertools import product
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from jaxdta.experiments.shared import drawing
from jaxdta.experiments.shared.congested_eight import (
    LAWS,
    moment_errors,
    process_at,
    simulate,
    theta_at,
)
from jaxdta.experiments.shared.design import Experiment, Option, Progress, Tables
from jaxdta.experiments.shared.first_days import cost_of_dropping
from jaxdta.experiments.shared.monte_carlo import Estimate
from jaxdta.model.learning import Learning

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DEMANDS = (10, 100, 1000, 10_000)
# Feedback as a share of the stability bound.
SHARES = (0.25, 0.5, 0.75, 0.9)
MOMENTS = {"mean": "Mean", "covariance": "Covariance", "lag_1": "Covariance a day apart"}
# Short series are these multiples of the memory long, and each long one supplies a few of them.
_LENGTHS, _PIECES = (2, 4, 8), 5
_TYPICAL_SHARE = 0.5
# Theta is sought between these shares of the bound.
_GRID_ENDS, _POINTS = (0.1, 0.99), 64


def _run(seed: int, progress: Progress, *, replicates: int, days: int, memory: int) -> Tables:
    learning, rows = Learning(jnp.float64(1), jnp.float64(0), memory), []
    thetas = {share: theta_at(share, learning) for share in SHARES}
    for number, (law, demand, share) in enumerate(product(LAWS, DEMANDS, SHARES)):
        if share == SHARES[0]:
            progress(f"{law} demand of {demand:,}")
        process = process_at(thetas[share], demand, LAWS[law], learning)
        flows = simulate(
            jax.random.fold_in(jax.random.key(seed), number), process, replicates, days
        )
        rows.append({"law": law, "demand": demand, "share_of_bound": share})
        for name, error in moment_errors(process, flows).items():
            rows[-1] |= error.columns(name)

    progress("dropping the first days")
    # The largest demand, so that the autoregression's own error is not in the way.
    process = process_at(thetas[_TYPICAL_SHARE], max(DEMANDS), LAWS["Poisson"], learning)
    flows = simulate(jax.random.key(seed), process, replicates, days)
    lengths = [memory * times for times in _LENGTHS]
    pieces = np.concatenate([one[:, : max(lengths)] for one in np.array_split(flows, _PIECES, 1)])
    grid = np.geomspace(
        theta_at(_GRID_ENDS[0], learning), theta_at(_GRID_ENDS[1], learning), _POINTS
    )
    first_days = cost_of_dropping(process, grid, pieces, lengths)
    return {"moments": pd.DataFrame(rows), "first_days": first_days}


def _findings(tables: Tables) -> list[str]:
    moments = tables["moments"]
    lines = ["Per cent errors of the autoregression's covariance:"]
    for law, share in product(LAWS, (_TYPICAL_SHARE, max(SHARES))):
        rows = moments[(moments["law"] == law) & (moments["share_of_bound"] == share)]
        errors = ", ".join(
            f"{Estimate.at(row, 'covariance'):.1f} for {row['demand']:,}"
            for row in rows.to_dict("records")
        )
        lines.append(
            f"{law.capitalize()} demand, {share:g} of the stability bound: {errors} trips."
        )
    worst = moments.sort_values("mean").iloc[-1]
    lines.append(
        f"Its mean is off by at most {Estimate.at(worst, 'mean'):.2f}%, for {worst['law']} demand "
        f"of {worst['demand']:,} at {worst['share_of_bound']:g} of the bound."
    )
    dropped = tables["first_days"].query("first_days == 'dropped'").to_dict("records")
    rises = ", ".join(f"{Estimate.at(row, 'rise'):+.0f}% in {row['days']} days" for row in dropped)
    memory = dropped[0]["memory"]
    first = f"{memory} days" if memory > 1 else "day"
    return [*lines, f"Dropping the first {first} changes the error of theta by {rises}."]


def _draw_moments(figure: Figure, tables: Tables) -> None:
    table, title = tables["moments"], "Errors of the autoregression, against the discrete process"
    grid = drawing.panels(figure, title, len(LAWS), len(MOMENTS), sharex=True, sharey="col")
    for row, law in zip(grid, LAWS, strict=True):
        rows = table[table["law"] == law]
        for axes, (name, heading) in zip(row, MOMENTS.items(), strict=True):
            drawing.curves(axes, rows, "demand", name, "share_of_bound", "{:g} of the bound")
            drawing.log_ticks(axes, table["demand"])
            axes.set(yscale="log", ylim=(table[name].min() / 2, table[name].max() * 2))
            axes.yaxis.set_major_formatter("{x:g}")
            axes.set_title(f"{heading}, {law} demand", fontsize="medium")
        row[0].set_ylabel("Error (%)")
    for axes in grid[-1]:
        axes.set_xlabel("Trips a day")
    drawing.legend(
        figure, grid[0, 0], "Feedback, against the stability bound. Bars are one standard error."
    )


def _draw_first_days(figure: Figure, tables: Tables) -> None:
    table = tables["first_days"]
    title = f"Dropping the first days from the likelihood, with a {table['memory'][0]}-day memory"
    (row,) = drawing.panels(figure, title, 1, 2)
    for axes, name in zip(row, ("error", "coverage"), strict=True):
        drawing.curves(axes, table, "days", name, "first_days", "First days {}")
        drawing.log_ticks(axes, table["days"])
        axes.set_xlabel("Days in the series")
    row[0].set(ylabel="Root mean square error of θ (%)", ylim=(0, None))
    row[1].set_ylabel("95% intervals cover (%)")
    row[1].axhline(95, **drawing.REFERENCE)
    drawing.legend(figure, row[0])


EXPERIMENT = Experiment(
    options={
        "replicates": Option(100, 2, 1000),
        "days": Option(1000, 400, 5000),
        "memory": Option(3, 1, 7),
    },
    run=_run,
    tables=["moments", "first_days"],
    findings=_findings,
    figures={"moments": _draw_moments, "first_days": _draw_first_days},
)
