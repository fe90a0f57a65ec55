"""Estimate a matrix and route choice from counts."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import optax
import pandas as pd

from jaxdta.devices import device_figures
from jaxdta.io import check_destination, write_results
from jaxdta.io.netcdf import encode_fit
from jaxdta.io.sources import Source
from jaxdta.io.stored import StoredFit
from jaxdta.network.values import Counts, Demand, Network, Routes
from jaxdta.report.scores import percent_error
from jaxdta.report.shown import Shown
from jaxdta.workflows.day_to_day.store import stored_fit
from jaxdta.workflows.dynamics_options import Dynamics, plan_learning
from jaxdta.workflows.exports import plan_fit_exports
from jaxdta.workflows.file_options import Export
from jaxdta.workflows.files import File
from jaxdta.workflows.fitting.calibrate import Search
from jaxdta.workflows.fitting.calibration import Calibration, Solution
from jaxdta.workflows.fitting.diagnosis import diagnose
from jaxdta.workflows.fitting.evidence_table import evidence_table, has_evidence
from jaxdta.workflows.fitting.fit_tables import link_table, od_table, outlier_table, parameter_table
from jaxdta.workflows.fitting.likelihoods import calibrate_with
from jaxdta.workflows.fitting.profiles import check_profile, profile_tables
from jaxdta.workflows.fitting.specification import specify
from jaxdta.workflows.given.inputs import Inputs, load_periods
from jaxdta.workflows.options import (
    Choice,
    Device,
    Fixes,
    Law,
    Likelihood,
    Method,
    Model,
    check_choice,
    check_seed,
)
from jaxdta.workflows.reporting import encode_page
from jaxdta.workflows.running import running, warn
from jaxdta.workflows.sampler_options import plan_run
from jaxdta.workflows.summary import summarise

_FILES = ["od.csv", "links.csv", "parameters.csv", "outliers.csv", "summary.json", "report.html"]
_FILES += ["fit.nc"]


@dataclass(frozen=True, eq=False)
class Fit(Shown):
    """The tables that `fit` writes, its summary, and what `forecast` needs."""

    od: pd.DataFrame
    links: pd.DataFrame
    parameters: pd.DataFrame
    outliers: pd.DataFrame
    summary: dict[str, Any]
    profile: pd.DataFrame | None = None
    evidence: pd.DataFrame | None = None
    stored: StoredFit | None = field(default=None, repr=False)
    draws: bytes | None = field(default=None, repr=False)
    calibrations: Sequence[Calibration] = field(default=(), repr=False)


def fit(
    *,
    network: Network | Source | None = None,
    demand: Demand | Source | None = None,
    counts: Counts | Sequence[Counts] | Source,
    routes: Routes | Source | None = None,
    times: Source | None = None,
    route_sample: Source | None = None,
    survey: Source | None = None,
    turns: Source | None = None,
    screenlines: Source | None = None,
    zone_totals: Source | None = None,
    out: File | None = None,
    export: Sequence[Export] | None = None,
    model: Model | None = None,
    method: Method = "map",
    likelihood: Likelihood = "auto",
    demand_law: Law = "poisson",
    dynamics: Dynamics = "none",
    memory: int | None = None,
    fix: Fixes | None = None,
    covariates: Sequence[str] | None = None,
    choice: Choice = "logit",
    weights: Mapping[str, float | None] | None = None,
    hours: float = 1.0,
    close_zones: bool = False,
    pool: bool = True,
    profile: Sequence[str] | None = None,
    max_rounds: int = 60,
    chains: int = 4,
    draws: int | None = None,
    optimiser: optax.GradientTransformation | None = None,
    seed: int = 0,
    device: Device | None = None,
    progress: Callable[[str], None] = lambda message: None,
) -> Fit:
    """Calibrate the prior matrix `demand`, or a gravity prior, to `counts`, with 95% intervals.

    The `model` is robust, unless `likelihood` is or chooses one for small counts.
    `fix` holds parameters, as in {"theta": 0.5} or {"demand": None}. `weights` adds link columns
    to the cost, and estimates those whose weight is None. `covariates` names columns of the counts
    that describe the day. Periods learn from one another if `pool`. `profile` names one or two
    parameters to profile. `optimiser` replaces the default step by any optax transformation.
    `export` names forms, besides the prior's own, in which to write the matrix to `out`.
    `dynamics` "learning" fits the day-to-day process, with a `memory` of so many days if given.
    The method "nuts" runs `chains` for as many `draws` as they need, unless that is given.
    Check `summary["converged"]` on the result.
    """
    began, inputs = time.perf_counter(), Inputs.among(locals())
    check_choice("--likelihood", likelihood, Likelihood)
    plan, static_fix = plan_learning(dynamics, memory, model, method, demand_law, fix or {})
    search = Search(max_rounds, optimiser, progress, pool, roomy=plan is None and method != "nuts")
    check_seed(seed)
    if out is not None:
        extra = ["profile.csv"] * bool(profile) + ["posterior.nc"] * (method == "nuts")
        tallied = any(given is not None for given in (times, turns, screenlines, zone_totals))
        extra += ["evidence.csv"] * tallied
        check_destination(Path(out), "fit", _FILES + extra, inputs.files())
    with running(device) as notes:
        periods = load_periods(inputs)
        exports = plan_fit_exports(periods, export, out, inputs.files())
        specification = specify(model or "robust", method, demand_law, static_fix, periods)
        check_profile(profile or (), specification, dynamics)
        run = plan_run(method, periods, chains, draws, seed)
        read = time.perf_counter()
        if plan is None:
            chosen = calibrate_with(likelihood, model, periods, specification, search)
        else:
            from jaxdta.workflows.day_to_day.learning_fit import learn_with

            chosen = learn_with(likelihood, model, plan, periods, specification, search)
        fits, stored = chosen.fits, stored_fit(chosen.fits, inputs)
        _warn_of(fits, chosen.likelihood)
        tables = {
            "od": _stack(fits, od_table),
            "links": _stack(fits, lambda one: link_table(one, hours)),
            "parameters": _stack(fits, parameter_table),
            "outliers": _stack(fits, outlier_table),
        }
        if sampled := run and run.sample(chosen, progress):
            tables = sampled.tables(tables, hours)
        if any(map(has_evidence, fits)):
            tables["evidence"] = _stack(list(filter(has_evidence, fits)), evidence_table)
        if profile:
            tables["profile"] = profile_tables(fits, profile, search)

    figures = _figures(fits, tables["od"], tables["links"])
    figures |= chosen.figures() | {"method": method}
    if sampled:
        figures |= {"converged": sampled.converged, "sampler": sampled.figures}
    options = {
        "model": figures["model"],
        "method": method,
        "likelihood": likelihood,
        "demand_law": demand_law,
    }
    options |= {"fix": dict(fix or {}), "pool": pool, "max_rounds": max_rounds} | inputs.options()
    options |= {"dynamics": dynamics, "memory": memory}
    timings = {"reading": read - began, "fitting": time.perf_counter() - read}
    figures |= device_figures(device)
    summary = summarise(figures, notes, options, inputs.files(), seed, began, timings)
    drawn = sampled.encode() if sampled else None
    result = Fit(**tables, summary=summary, stored=stored, draws=drawn, calibrations=fits)
    if out is not None:
        files = {f"{name}.csv": table for name, table in tables.items()} | {"summary.json": summary}
        files |= exports.files(result.od, result.links) | {"fit.nc": encode_fit(stored)}
        files |= {"posterior.nc": drawn} if drawn else {}
        page = encode_page(result, periods[0].study.network)
        write_results(Path(out), "fit", files | {"report.html": page}, inputs.files())
    return result


def _warn_of(fits: list[Calibration], likelihood: str) -> None:
    """What holds for every period is said once."""
    messages = [list(diagnose(one, likelihood)) for one in fits]
    for one, own in zip(fits, messages, strict=True):
        for message in own:
            everywhere = all(message in others for others in messages)
            warn(message if everywhere else f"Period {one.counts.period}: {message}")


def _stack(fits: list[Calibration], table: Callable[[Calibration], pd.DataFrame]) -> pd.DataFrame:
    """Each period's rows, labelled if the counts name periods."""
    if fits[0].counts.period is None and len(fits) == 1:
        return table(fits[0])
    return pd.concat(
        [table(one).assign(period=one.counts.period) for one in fits], ignore_index=True
    )


def _figures(fits: list[Calibration], od: pd.DataFrame, links: pd.DataFrame) -> dict[str, Any]:
    solutions: list[Solution] = [one.solution for one in fits if one.place == 0]
    return {
        "converged": all(solution.converged for solution in solutions),
        "log_likelihood": sum(float(one.estimate.mode.log_likelihood) for one in solutions),
        "prior_trips": float(od["prior"].sum()),
        "trips": float(od["estimate"].sum()),
        "intrazonal_trips": sum(one.period.study.intrazonal_trips for one in fits),
        "geh_below_5": float((links["geh"].dropna() < 5).mean()),
        "error_in_sample": percent_error(links["flow"], links["count_kept"]),
        "error_left_out": percent_error(links["left_out"], links["count_kept"]),
        "periods": [_period_figures(one) for one in fits],
    }


def _period_figures(one: Calibration) -> dict[str, Any]:
    return {
        "period": one.counts.period,
        "converged": one.solution.converged,
        "days": len(one.counts.days),
        "counted_links": len(one.counts.links),
        "counts": int(np.isfinite(one.counts.values).sum()),
        "routes": len(one.routes),
        "missing_route_share": one.solution.missing,
        "rounds": one.solution.progress.rounds,
        "evaluations": one.solution.progress.evaluations,
        "decrement": one.solution.progress.decrement,
    } | (one.dynamics.figures() if one.dynamics else {})
