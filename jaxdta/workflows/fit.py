"""Estimate a matrix and route choice from counts."""

import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import optax
import pandas as pd

from jaxdta.devices import device_figures
from jaxdta.io import check_destination, write_results
from jaxdta.io.netcdf import encode_fit
from jaxdta.io.sources import Source
from jaxdta.io.stored import StoredFit
from jaxdta.model.choice import Logit
from jaxdta.model.cost_functions.bpr import BPR
from jaxdta.model.volume_delay import CostFunction
from jaxdta.network.values import Counts, Demand, Network, Routes
from jaxdta.workflows.dynamics_options import Dynamics, check_learning_cost, plan_learning
from jaxdta.workflows.exports import Exports, plan_fit_exports
from jaxdta.workflows.files import File
from jaxdta.workflows.fitting.calibrate import Search
from jaxdta.workflows.fitting.likelihoods import calibrate_with
from jaxdta.workflows.fitting.profiles import check_profile, profile_tables
from jaxdta.workflows.fitting.results import Fit, cause_of_failure, fit_figures, tabulate
from jaxdta.workflows.fitting.specification import specify
from jaxdta.workflows.fitting.store import stored_fit
from jaxdta.workflows.given.evidence_kinds import evidence_kinds
from jaxdta.workflows.given.inputs import Inputs, load_periods, with_evidence
from jaxdta.workflows.options import (
    Choice,
    Cost,
    Device,
    Export,
    Fixes,
    Law,
    Likelihood,
    Method,
    Model,
    check_choice,
    check_seed,
)
from jaxdta.workflows.reporting import encode_page
from jaxdta.workflows.running import running
from jaxdta.workflows.sampler_options import plan_run
from jaxdta.workflows.summary import summarise

_FILES = ["od.csv", "links.csv", "parameters.csv", "outliers.csv", "summary.json", "report.html"]
_FILES += ["fit.nc"]


@with_evidence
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
    cost: Cost | type[CostFunction] = "bpr",
    choice: Choice | type[Logit] = "logit",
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
    **more_evidence: Source | None,
) -> Fit:
    """Calibrate the prior matrix `demand`, or a gravity prior, to `counts`, with 95% intervals.

    The `model` is robust, unless `likelihood` is or chooses one for small counts.
    `fix` holds parameters, as in {"theta": 0.5} or {"demand": None}. `weights` adds link columns
    to the cost, and estimates those whose weight is None. `covariates` names columns of the counts
    that describe the day. Periods learn from one another if `pool`. `profile` names one or two
    parameters to profile. `optimiser` replaces the default step by any optax transformation.
    `export` names forms, besides the prior's own, in which to write the matrix to `out`.
    `dynamics` "learning" fits the day-to-day process, with a `memory` of so many days if given.
    `cost` and `choice` each take a name, or a class of your own.
    The method "nuts" runs `chains` for as many `draws` as they need, unless that is given.
    Check `summary["verdict"]` on the result. If the fit failed, `summary["converged"]` is false.
    """
    began, inputs = time.perf_counter(), Inputs.among(locals())
    check_choice("--likelihood", likelihood, Likelihood)
    plan, static_fix = plan_learning(dynamics, memory, model, method, demand_law, fix or {})
    search = Search(max_rounds, optimiser, progress, pool, roomy=plan is None and method != "nuts")
    check_seed(seed)
    if out is not None:
        check_destination(Path(out), "fit", _file_names(inputs, method, profile), inputs.files())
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

            check_learning_cost(isinstance(periods[0].study.time, BPR), static_fix)
            chosen = learn_with(likelihood, model, plan, periods, specification, search)
        fits = chosen.fits
        tables = tabulate(fits, chosen.likelihood, hours)
        if sampled := run and run.sample(chosen, progress):
            tables = sampled.tables(tables, hours)
        failure = cause_of_failure(fits, not sampled or sampled.converged)
        stored = stored_fit(fits, inputs, failure)
        if profile:
            tables["profile"] = profile_tables(fits, profile, search)

    figures = fit_figures(fits, tables, hours, failure) | chosen.figures()
    figures |= {"method": method}
    if sampled:
        figures |= {"sampler": sampled.figures}
    figures |= device_figures(device)
    options = {"model": figures["model"], "method": method, "likelihood": likelihood}
    options |= {"demand_law": demand_law, "fix": dict(fix or {}), "pool": pool}
    options |= {
        "max_rounds": max_rounds,
        **inputs.options(),
        "dynamics": dynamics,
        "memory": memory,
    }
    timings = {"reading": read - began, "fitting": time.perf_counter() - read}
    summary = summarise(figures, notes, options, inputs.files(), seed, began, timings)
    drawn = sampled.encode() if sampled else None
    result = Fit(**tables, summary=summary, stored=stored, draws=drawn, calibrations=fits)
    if out is not None:
        write_results(Path(out), "fit", _files(result, tables, stored, exports), inputs.files())
    return result


def _file_names(inputs: Inputs, method: Method, profile: Sequence[str] | None) -> list[str]:
    """What is known, before anything is read, of the files that a fit will write."""
    compared = any(evidence_kinds()[name].bias for name in inputs.evidence)
    optional = {"profile.csv": profile, "posterior.nc": method == "nuts", "evidence.csv": compared}
    return _FILES + [name for name, wanted in optional.items() if wanted]


def _files(
    result: Fit, tables: Mapping[str, pd.DataFrame], stored: StoredFit, exports: Exports
) -> dict[str, Any]:
    files: dict[str, Any] = {f"{name}.csv": table for name, table in tables.items()}
    files |= {"summary.json": result.summary} | exports.files(result.od, result.links)
    files |= {"fit.nc": encode_fit(stored)} | (
        {"posterior.nc": result.draws} if result.draws else {}
    )
    return files | {"report.html": encode_page(result, exports.network)}
