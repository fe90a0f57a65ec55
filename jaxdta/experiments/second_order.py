"""What do the counts' covariances add to their means, as the days mount up?

Every link of a road is counted, and every run of its links is a pair with Poisson demand. There
are more pairs than links, so the means cannot settle the matrix, but the covariances can.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxdta.experiments.shared import drawing
from jaxdta.experiments.shared.design import Experiment, Option, Progress, Tables
from jaxdta.experiments.shared.fits import fit_all
from jaxdta.experiments.shared.monte_carlo import Estimate, compare, jackknife, ranking
from jaxdta.experiments.shared.networks import uncongested
from jaxdta.network.values import Counts, Demand
from jaxdta.report.scores import percent_error

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LINKS, PRIOR_TRIPS, PRIOR_SPREAD = 5, 20.0, 0.5
_FEWEST_DAYS, _LENGTHS = 10, 5
# All are told how far off the prior is. Least squares takes that as normal, not lognormal.
_TOLD = {"theta": 1.0, "cell_sd": PRIOR_SPREAD}
_CELLS_ALONE = {"scale": 1, "exponent": 1, "asymmetry": 1, "origin_sd": 0, "destination_sd": 0}
_PLAIN = {"model": "plain", "likelihood": "gaussian"}

Days = Float[np.ndarray, "day link"]
# Gives `fit`'s keywords for some days of counts on every link.
Estimator = Callable[[Days], dict[str, Any]]


def every_day(**options: Any) -> Estimator:
    def keywords(values: Days) -> dict[str, Any]:
        days, links = map(np.arange, values.shape)
        return {"counts": Counts(links, values, days)} | options

    return keywords


ESTIMATORS = {
    "means alone": every_day(method="gls", fix=_TOLD),
    "moments": every_day(method="moments", fix=_TOLD),
    "likelihood": every_day(fix=_TOLD | _CELLS_ALONE, **_PLAIN),
}


def matrix_errors(
    model: Mapping[str, Any],
    draws: Sequence[tuple[Float[np.ndarray, " pair"], Days]],
    lengths: Sequence[int],
    estimators: Mapping[str, Estimator],
    progress: Progress = lambda message: None,
) -> pd.DataFrame:
    """Per cent errors of each estimator, on the first so many days of each draw.

    `model` has `fit`'s network, routes and prior. A draw is a true matrix and its counts.
    """
    keys = [(name, days, at) for name in estimators for days in lengths for at in range(len(draws))]
    cases = [{**model, **estimators[name](draws[at][1][:days])} for name, days, at in keys]
    return pd.DataFrame(
        {"estimator": name, "days": days, "replicate": at}
        | {"error": percent_error(fit.od["estimate"], draws[at][0])}
        | {"prior_error": percent_error(fit.od["prior"], draws[at][0])}
        | {"converged": fit.summary["converged"]}
        for (name, days, at), fit in zip(keys, fit_all(cases, progress), strict=True)
    )


def _run(seed: int, progress: Progress, *, replicates: int, days: int) -> Tables:
    origin, destination = np.array(list(combinations(range(LINKS + 1), 2))).T
    link = np.arange(LINKS)[:, None]
    uses = ((origin <= link) & (link < destination)).astype(int)
    prior = Demand(origin, destination, np.full(len(origin), PRIOR_TRIPS))
    random = np.random.default_rng(seed)
    truths = prior.trips * random.lognormal(0, PRIOR_SPREAD, (replicates, len(origin)))
    draws = [(trips, random.poisson(trips, (days, len(trips))) @ uses.T) for trips in truths]
    lengths = np.unique(np.geomspace(_FEWEST_DAYS, days, _LENGTHS).round().astype(int)).tolist()
    model = uncongested(uses, origin, destination) | {"demand": prior}
    each = matrix_errors(model, draws, lengths, ESTIMATORS, progress)

    rows = []
    for length, of_length in each.groupby("days"):
        own = {name: of_length[of_length["estimator"] == name] for name in ESTIMATORS}
        scores = compare({name: fits["error"].to_numpy() ** 2 for name, fits in own.items()})
        rows += [
            {"days": length, "estimator": name}
            | scores[name]
            | jackknife(np.sqrt, fits["prior_error"].to_numpy() ** 2).columns("prior_error")
            | {"fits": len(fits), "not_converged": int((~fits["converged"]).sum())}
            for name, fits in own.items()
        ]
    return {"errors": pd.DataFrame(rows), "replicates": each}


def _findings(tables: Tables) -> list[str]:
    table = tables["errors"]
    prior = Estimate.at(table.iloc[0], "prior_error")
    return [
        f"Matrix errors in per cent, from {LINKS} counted links. The prior's is {prior:.1f}.",
        *(
            f"After {days:,} days: {ranking(rows, 'estimator', '.1f')}"
            for days, rows in table.groupby("days")
        ),
    ]


def _draw(figure: Figure, tables: Tables) -> None:
    table = tables["errors"]
    ((axes,),) = drawing.panels(figure, "What the counts' covariances add to their means", 1, 1)
    axes.axhline(table["prior_error"].iloc[0], label="prior", **drawing.REFERENCE)
    drawing.curves(axes, table, "days", "error", "estimator")
    drawing.log_ticks(axes, table["days"])
    axes.set(xlabel="Days counted", ylabel="Matrix error (% of a mean cell)", ylim=(0, None))
    drawing.legend(figure, axes)


EXPERIMENT = Experiment(
    options={"replicates": Option(16, 2, 200), "days": Option(1000, _FEWEST_DAYS, 10_000)},
    run=_run,
    tables=["errors", "replicates"],
    findings=_findings,
    figures={"errors": _draw},
)
