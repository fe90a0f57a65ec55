"""Estimate a matrix and route choice from counts."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import optax
import pandas as pd

from jaxdta.io import check_destination, write_results
from jaxdta.network.values import Counts, Demand, Network, Routes
from jaxdta.workflows.calibrate import Calibration, Search, calibrate
from jaxdta.workflows.diagnosis import diagnose
from jaxdta.workflows.fit_tables import link_table, od_table, outlier_table, parameter_table
from jaxdta.workflows.options import (
    Choice,
    Fixes,
    Law,
    Likelihood,
    Method,
    Model,
    check_choice,
    check_seed,
)
from jaxdta.workflows.scores import percent_error
from jaxdta.workflows.specification import specify
from jaxdta.workflows.study import File, files_among, load_counts, load_study, running, warn
from jaxdta.workflows.summary import summarise

_FILES = ["od.csv", "links.csv", "parameters.csv", "outliers.csv", "summary.json"]


@dataclass(frozen=True, eq=False)
class Fit:
    """The tables that `fit` writes, and its summary."""

    od: pd.DataFrame
    links: pd.DataFrame
    parameters: pd.DataFrame
    outliers: pd.DataFrame
    summary: dict[str, Any]


def fit(
    *,
    network: Network | File | None = None,
    demand: Demand | File,
    counts: Counts | Sequence[Counts] | File,
    routes: Routes | File | None = None,
    out: File | None = None,
    model: Model = "robust",
    method: Method = "map",
    likelihood: Likelihood = "auto",
    demand_law: Law = "poisson",
    fix: Fixes | None = None,
    covariates: Sequence[str] | None = None,
    choice: Choice = "logit",
    weights: Mapping[str, float] | None = None,
    hours: float = 1.0,
    close_zones: bool = False,
    max_rounds: int = 60,
    optimiser: optax.GradientTransformation | None = None,
    seed: int = 0,
    progress: Callable[[str], None] = lambda message: None,
) -> Fit:
    """Calibrate the prior matrix `demand` to `counts`, with 95% intervals.

    `fix` holds parameters, as in {"theta": 0.5} or {"demand": None}. `covariates` names columns
    of the counts file that describe the day. `optimiser` replaces the default step
    by any optax transformation. Check `summary["converged"]` on the result.
    """
    began, inputs = time.perf_counter(), files_among(network, demand, routes, counts)
    specification = specify(model, method, demand_law, fix or {})
    check_choice("--likelihood", likelihood, Likelihood)
    search = Search(max_rounds, optimiser, progress)
    check_seed(seed)
    if out is not None:
        check_destination(Path(out), "fit", _FILES, inputs)
    costs = {"choice": choice, "weights": weights, "hours": hours, "close_zones": close_zones}
    with running() as notes:
        study = load_study(network, demand, routes, **costs)
        periods = load_counts(study, counts, covariates or ())
        read = time.perf_counter()
        fits = [calibrate(study, period, specification, search) for period in periods]
        for one in fits:
            for message in diagnose(study, one):
                warn(message if len(fits) == 1 else f"Period {one.counts.period}: {message}")
        od = _stack(fits, lambda one: od_table(study, one))
        links = _stack(fits, lambda one: link_table(study, one, hours))
        parameters = _stack(fits, parameter_table)
        outliers = _stack(fits, lambda one: outlier_table(study, one))

    model = "robust" if specification.robust else "plain"
    geh = links["geh"].dropna()
    kept = np.full((len(fits), len(study.network.link_ids)), np.nan)
    for row, one in zip(kept, fits, strict=True):
        row[one.counts.links] = one.mean_counts()
    kept = kept.ravel()
    figures = {
        "converged": all(one.converged for one in fits),
        "log_likelihood": sum(one.estimate.log_likelihood for one in fits),
        "likelihood": "gaussian",
        "method": method,
        "model": model,
        "prior_trips": float(od["prior"].sum()),
        "trips": float(od["estimate"].sum()),
        "intrazonal_trips": study.intrazonal_trips * len(fits),
        "geh_below_5": float((geh < 5).mean()),
        "error_in_sample": percent_error(links["flow"], kept),
        "error_left_out": percent_error(links["left_out"], kept),
        "periods": [_period_figures(one) for one in fits],
    }
    options = {"model": model, "method": method, "likelihood": likelihood, "demand_law": demand_law}
    options |= {
        "fix": dict(fix or {}),
        "covariates": list(covariates or ()),
        "max_rounds": max_rounds,
    } | costs
    timings = {"reading": read - began, "fitting": time.perf_counter() - read}
    summary = summarise(figures, notes, options, inputs, seed, began, timings)
    if out is not None:
        files = dict(zip(_FILES, (od, links, parameters, outliers, summary), strict=True))
        write_results(Path(out), "fit", files, inputs)
    return Fit(od, links, parameters, outliers, summary)


def _stack(fits: list[Calibration], table: Callable[[Calibration], pd.DataFrame]) -> pd.DataFrame:
    """Each period's rows, labelled if the counts name periods."""
    if fits[0].counts.period is None and len(fits) == 1:
        return table(fits[0])
    return pd.concat(
        [table(one).assign(period=one.counts.period) for one in fits], ignore_index=True
    )


def _period_figures(one: Calibration) -> dict[str, Any]:
    return {
        "period": one.counts.period,
        "converged": one.converged,
        "days": len(one.counts.days),
        "counted_links": len(one.counts.links),
        "counts": int(np.isfinite(one.counts.values).sum()),
        "routes": len(one.routes),
        "missing_route_share": one.missing,
        "rounds": one.progress.rounds,
        "evaluations": one.progress.evaluations,
        "decrement": one.progress.decrement,
    }
