"""Score a fit on counts that it has not seen, beside the prior and least squares."""

import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxdta.devices import device_figures
from jaxdta.errors import InputError
from jaxdta.io import check_destination, read_groups, write_results
from jaxdta.io.sources import Source
from jaxdta.model.choice import Logit
from jaxdta.model.volume_delay import CostFunction
from jaxdta.network.values import Counts, Demand, Network, Routes
from jaxdta.report.scores import GEH_LIMIT, covers, geh, percent_error
from jaxdta.report.shown import Shown
from jaxdta.workflows.files import File, files_among
from jaxdta.workflows.fitting.calibrate import Search, calibrate_periods
from jaxdta.workflows.fitting.calibration import Calibration
from jaxdta.workflows.fitting.specification import specify
from jaxdta.workflows.folds import Split, day_folds, link_folds
from jaxdta.workflows.given.inputs import Inputs, load_periods, with_evidence
from jaxdta.workflows.given.periods import Period
from jaxdta.workflows.given.routing import first_routes
from jaxdta.workflows.held_out import predict_unseen
from jaxdta.workflows.notes import warn
from jaxdta.workflows.options import (
    Choice,
    Cost,
    Device,
    Fixes,
    HoldOut,
    Law,
    Model,
    ModeMethod,
    check_choice,
    check_seed,
)
from jaxdta.workflows.running import running
from jaxdta.workflows.summary import summarise
from jaxdta.workflows.together import all_together

_FILES = ["validation.csv", "held_out.csv", "summary.json"]


@dataclass(frozen=True, eq=False)
class Validation(Shown):
    """`scores` has a row a method, and `held_out` a row for each method and held-out link."""

    scores: pd.DataFrame
    held_out: pd.DataFrame
    summary: dict[str, Any]


@with_evidence
def validate(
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
    folds: int = 5,
    hold_out: HoldOut = "links",
    groups: Iterable[tuple[str, str]] | Source | None = None,
    model: Model = "robust",
    method: ModeMethod = "map",
    demand_law: Law = "poisson",
    fix: Fixes | None = None,
    covariates: Sequence[str] | None = None,
    cost: Cost | type[CostFunction] = "bpr",
    choice: Choice | type[Logit] = "logit",
    weights: Mapping[str, float | None] | None = None,
    hours: float = 1.0,
    close_zones: bool = False,
    pool: bool = True,
    max_rounds: int = 60,
    seed: int = 0,
    device: Device | None = None,
    progress: Callable[[str], None] = lambda message: None,
    **more_evidence: Source | None,
) -> Validation:
    """Predict the mean count of held-out links, or of later days. Other options are `fit`'s.

    `groups` pairs link ids with groups, such as detector stations, that are held out whole.
    """
    began, inputs = time.perf_counter(), Inputs.among(locals())
    files = inputs.files() + files_among(groups)
    check_choice("--method", method, ModeMethod)
    check_choice("--hold-out", hold_out, HoldOut)
    if folds < (fewest := 2 if hold_out == "links" else 1):
        raise InputError(f"--folds must be {fewest} or more, not {folds}.")
    if groups is not None and hold_out == "days":
        raise InputError("--groups is for links. Leave it out, or use --hold-out links.")
    search = Search(max_rounds, pool=pool)
    check_seed(seed)
    if out is not None:
        check_destination(Path(out), "validate", _FILES, files)
    with running(device) as notes:
        periods = load_periods(inputs)
        specification = specify(model, method, demand_law, fix or {}, periods)
        roads, given = periods[0].study.network, [period.counts for period in periods]
        if isinstance(groups, str | os.PathLike | pd.DataFrame):
            groups = read_groups(groups, roads)
        by_link = link_folds(given, roads, groups or (), folds, seed)
        starts = [first_routes(period.study) for period in periods]

        def predict(fold: int, splits: Sequence[Split]) -> list[pd.DataFrame]:
            seen = [
                _seen(one, split.seen, hold_out) for one, split in zip(periods, splits, strict=True)
            ]
            fits = calibrate_periods(seen, specification, search)
            progress(f"fitted fold {fold} of {folds}")
            for failure in filter(None, (one.solution.failure for one in fits)):
                warn(f"Fold {fold}: {failure}")
            return [
                predict_unseen(one, start, split.unseen, search).assign(fold=fold, **_label(one))
                for one, start, split in zip(fits, starts, splits, strict=True)
                if split.unseen is not None
            ]

        all_splits = enumerate(by_link if hold_out == "links" else day_folds(given, folds), 1)
        tables = all_together(partial(predict, *numbered) for numbered in all_splits)
        held_out = pd.concat(chain.from_iterable(tables), ignore_index=True)
        for name in held_out["method"][~held_out["converged"]].unique():
            warn(f"The method '{name}' did not converge in every fold; see held_out.csv.")

    by_method = held_out.groupby("method", sort=False)
    scores = pd.DataFrame([{"method": name} | _score(rows, hours) for name, rows in by_method])
    options = {"folds": folds, "hold_out": hold_out, "model": model, "method": method}
    options |= {"demand_law": demand_law, "fix": dict(fix or {}), "max_rounds": max_rounds}
    options |= {"pool": pool} | inputs.options()
    figures = {"converged": bool(scores["converged"].all())}
    figures |= device_figures(device)
    summary = summarise(figures, notes, options, files, seed, began)
    if out is not None:
        results = dict(zip(_FILES, (scores, held_out, summary), strict=True))
        write_results(Path(out), "validate", results, files)
    return Validation(scores, held_out, summary)


def _seen(period: Period, counts: Counts, hold_out: HoldOut) -> Period:
    """The period with these counts alone, and without the evidence that gives the rest away."""
    links = np.setdiff1d(period.counts.links, counts.links)
    days = np.setdiff1d(period.counts.days, counts.days)
    held_out = (links, days[:0]) if hold_out == "links" else (links[:0], days)
    return replace(period.without(*held_out), counts=counts)


def _label(fit: Calibration) -> dict[str, str]:
    return {} if fit.counts.period is None else {"period": fit.counts.period}


def _score(rows: pd.DataFrame, hours: float) -> dict[str, Any]:
    return {
        "error": percent_error(rows["flow"], rows["count"]),
        "rmse": float(np.sqrt(np.mean((rows["flow"] - rows["count"]) ** 2))),
        "geh_below_5": float(np.mean(geh(rows["flow"], rows["count"], hours) < GEH_LIMIT)),
        "coverage": float(covers(rows, rows["count"]).mean()),
        "links": len(rows),
        "converged": bool(np.all(rows["converged"])),
    }
