"""Estimate a matrix and route choice from counts."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import optax
import pandas as pd

from jaxdta.errors import InputError
from jaxdta.inference.optimiser import metric_lbfgs
from jaxdta.io import check_destination, read_counts, write_results
from jaxdta.network.values import Counts, Demand, Network, Routes
from jaxdta.workflows.calibrate import Calibration, calibrate
from jaxdta.workflows.diagnosis import diagnose
from jaxdta.workflows.fit_tables import link_table, od_table, parameter_table
from jaxdta.workflows.options import (
    Choice,
    Fixes,
    Law,
    Likelihood,
    Method,
    Model,
    check_choice,
    check_fixes,
    check_number,
    check_seed,
)
from jaxdta.workflows.problem_setup import Specification
from jaxdta.workflows.study import File, Study, files_among, load_study, running, warn
from jaxdta.workflows.summary import summarise

# A fit factors dense matrices over all links, and over the counted ones.
MAX_LINKS, MAX_COUNTED = 15_000, 8_000

_FILES = ["od.csv", "links.csv", "parameters.csv", "summary.json"]
# One instance, so that a second fit reuses the first one's compiled code.
_OPTIMISER = metric_lbfgs()
# Steps a round for an optimiser that does not use the metric.
_OWN_OPTIMISER_STEPS = 500


@dataclass(frozen=True, eq=False)
class Fit:
    """The tables that `fit` writes, and its summary."""

    od: pd.DataFrame
    links: pd.DataFrame
    parameters: pd.DataFrame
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

    `fix` holds parameters, as in {"theta": 0.5} or {"demand": None}. `optimiser` replaces the
    default step by any optax transformation. Check `summary["converged"]` on the result.
    """
    began, inputs = time.perf_counter(), files_among(network, demand, routes, counts)
    specification = _specify(model, method, demand_law, fix or {})
    check_choice("--likelihood", likelihood, Likelihood)
    check_number("--max-rounds", max_rounds, positive=True)
    check_seed(seed)
    if out is not None:
        check_destination(Path(out), "fit", _FILES, inputs)
    costs = {"choice": choice, "weights": weights, "hours": hours, "close_zones": close_zones}
    steps = None if optimiser is None else _OWN_OPTIMISER_STEPS
    with running() as notes:
        study = load_study(network, demand, routes, **costs)
        periods = _load_counts(study, counts)
        read = time.perf_counter()
        fits = [
            calibrate(
                study,
                period,
                specification,
                optimiser or _OPTIMISER,
                steps,
                max_rounds,
                seed,
                progress,
            )
            for period in periods
        ]
        for one in fits:
            for message in diagnose(study, one):
                warn(message if len(fits) == 1 else f"Period {one.counts.period}: {message}")
        od = _stack(fits, lambda one: od_table(study, one))
        links = _stack(fits, lambda one: link_table(study, one, hours))
        parameters = _stack(fits, lambda one: parameter_table(specification, one))

    model = "robust" if specification.robust else "plain"
    geh = links["geh"].dropna()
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
        "periods": [_period_figures(one) for one in fits],
    }
    options = {"model": model, "method": method, "likelihood": likelihood, "demand_law": demand_law}
    options |= {"fix": dict(fix or {}), "max_rounds": max_rounds} | costs
    timings = {"reading": read - began, "fitting": time.perf_counter() - read}
    summary = summarise(figures, notes, options, inputs, seed, began, timings)
    if out is not None:
        files = dict(zip(_FILES, (od, links, parameters, summary), strict=True))
        write_results(Path(out), "fit", files, inputs)
    return Fit(od, links, parameters, summary)


def _specify(model: Model, method: Method, law: Law, fix: Fixes) -> Specification:
    check_choice("--model", model, Model)
    check_choice("--method", method, Method)
    check_choice("--demand-law", law, Law)
    flat = method == "mle"
    bare = Specification(model == "robust" and not flat, flat, law, "demand" in fix, {})
    return replace(bare, fixed=check_fixes(fix, ["demand", *bare.scalars(), *bare.spreads()]))


def _load_counts(study: Study, counts: Counts | Sequence[Counts] | File) -> list[Counts]:
    n_links = len(study.network.link_ids)
    if n_links > MAX_LINKS:
        raise InputError(
            f"The network has {n_links:,} links, and fit takes at most {MAX_LINKS:,}. Cut it to "
            "the study area."
        )
    if isinstance(counts, str | os.PathLike):
        periods = read_counts(Path(counts), study.network)
    else:
        periods = [counts] if isinstance(counts, Counts) else list(counts)
    if not periods:
        raise InputError("There are no counts. Give at least one period.")
    for period in periods:
        if period.links[-1] >= n_links:
            raise InputError(f"A count has a link position past the network's {n_links:,} links.")
        if len(period.links) > MAX_COUNTED:
            raise InputError(
                f"{len(period.links):,} links are counted, and fit takes at most {MAX_COUNTED:,}. "
                "Leave out links that repeat their neighbours' flow."
            )
    return periods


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
