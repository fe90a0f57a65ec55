"""Score a fit on counts that it has not seen, beside the prior and least squares."""

import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import stdtrit

from jaxdta.errors import InputError
from jaxdta.inference.estimate import Z
from jaxdta.inference.spreads import TAIL_DEGREES
from jaxdta.io import check_destination, read_groups, write_results
from jaxdta.network.values import Counts, Demand, Network, Routes
from jaxdta.workflows.assign import load_network
from jaxdta.workflows.calibrate import Calibration, Search, calibrate
from jaxdta.workflows.folds import day_folds, link_folds
from jaxdta.workflows.options import (
    Choice,
    Fixes,
    HoldOut,
    Law,
    Method,
    Model,
    check_choice,
    check_seed,
)
from jaxdta.workflows.routing import first_routes
from jaxdta.workflows.scores import geh, percent_error
from jaxdta.workflows.specification import Specification, specify
from jaxdta.workflows.study import File, Study, files_among, load_counts, load_study, running, warn
from jaxdta.workflows.summary import summarise

_FILES = ["validation.csv", "held_out.csv", "summary.json"]


@dataclass(frozen=True, eq=False)
class Validation:
    """`scores` has a row a method, and `held_out` a row for each method and held-out link."""

    scores: pd.DataFrame
    held_out: pd.DataFrame
    summary: dict[str, Any]


def validate(
    *,
    network: Network | File | None = None,
    demand: Demand | File,
    counts: Counts | Sequence[Counts] | File,
    routes: Routes | File | None = None,
    out: File | None = None,
    folds: int = 5,
    hold_out: HoldOut = "links",
    groups: Iterable[tuple[str, str]] | File | None = None,
    model: Model = "robust",
    method: Method = "map",
    demand_law: Law = "poisson",
    fix: Fixes | None = None,
    covariates: Sequence[str] | None = None,
    choice: Choice = "logit",
    weights: Mapping[str, float] | None = None,
    hours: float = 1.0,
    close_zones: bool = False,
    max_rounds: int = 60,
    seed: int = 0,
    progress: Callable[[str], None] = lambda message: None,
) -> Validation:
    """Predict the mean count of held-out links, or of later days. Other options are `fit`'s.

    `groups` pairs link ids with groups, such as detector stations, that are held out whole.
    """
    began, inputs = time.perf_counter(), files_among(network, demand, routes, counts, groups)
    specification = specify(model, method, demand_law, fix or {})
    check_choice("--hold-out", hold_out, HoldOut)
    if folds < (fewest := 2 if hold_out == "links" else 1):
        raise InputError(f"--folds must be {fewest} or more, not {folds}.")
    if groups is not None and hold_out == "days":
        raise InputError("--groups is for links. Leave it out, or use --hold-out links.")
    search = Search(max_rounds)
    check_seed(seed)
    if out is not None:
        check_destination(Path(out), "validate", _FILES, inputs)
    costs = {"choice": choice, "weights": weights, "hours": hours, "close_zones": close_zones}
    with running() as notes:
        study = load_study(network, demand, routes, **costs)
        if isinstance(groups, str | os.PathLike):
            groups = read_groups(Path(groups), study.network)
        members, tables = list(groups or ()), []
        for period in load_counts(study, counts, covariates or ()):
            by_link = link_folds(period, study.network, members, folds, seed)
            splits = by_link if hold_out == "links" else day_folds(period, folds)
            label = {} if period.period is None else {"period": period.period}
            for number, (seen, unseen) in enumerate(splits, 1):
                progress(f"fold {number} of {folds}")
                table = _predict_all(study, seen, unseen, specification, search)
                tables.append(table.assign(fold=number, **label))
        held_out = pd.concat(tables, ignore_index=True)
        for name in held_out["method"][~held_out["converged"]].unique():
            warn(f"The method '{name}' did not converge in every fold; see held_out.csv.")

    by_method = held_out.groupby("method", sort=False)
    scores = pd.DataFrame([{"method": name} | _score(rows, hours) for name, rows in by_method])
    options = {"folds": folds, "hold_out": hold_out, "model": model, "method": method}
    options |= {"demand_law": demand_law, "fix": dict(fix or {}), "max_rounds": max_rounds}
    options |= {"covariates": list(covariates or ())} | costs
    figures = {"converged": bool(scores["converged"].all())}
    summary = summarise(figures, notes, options, inputs, seed, began)
    if out is not None:
        files = dict(zip(_FILES, (scores, held_out, summary), strict=True))
        write_results(Path(out), "validate", files, inputs)
    return Validation(scores, held_out, summary)


def _predict_all(
    study: Study, seen: Counts, unseen: Counts, specification: Specification, search: Search
) -> pd.DataFrame:
    """The rivals are lent the fit's theta, and GLS its cell spread only if the user fixed that."""
    fit = calibrate(study, seen, specification, search)
    lent = {"theta": fit.theta()} | {
        name: value for name, value in specification.fixed.items() if name == "cell_sd"
    }
    bare = replace(seen, covariates={})
    gls = calibrate(study, bare, specify("plain", "gls", "poisson", lent), search)
    start = first_routes(study)
    prior = load_network(study, start, study.cost, fit.theta(), search.report)
    certain = np.zeros(len(study.network.link_ids))
    methods = {
        "fit": (fit.estimate.flow, _prediction_variance(fit), fit.converged),
        "prior": (np.asarray(prior.state.flow), certain, prior.converged),
        "gls": (gls.estimate.flow, _prediction_variance(gls), gls.converged),
    }
    links, number = unseen.links, np.isfinite(unseen.values).sum(axis=0)
    count = np.nanmean(unseen.values, axis=0)
    tables = []
    for name, (flow, variance, converged) in methods.items():
        flow = flow[links]
        daily = _daily_variance(fit.spreads() if name == "fit" else {}, flow)
        reach = Z * np.sqrt(variance[links] + daily / number)
        columns = {"method": name, "link_id": study.network.link_ids[links], "count": count}
        columns |= {"flow": flow, "lower": np.maximum(flow - reach, 0), "upper": flow + reach}
        tables.append(pd.DataFrame(columns | {"converged": converged}))
    return pd.concat(tables)


def _prediction_variance(fit: Calibration) -> Float[np.ndarray, " link"]:
    """The flow's variance and its lasting error's, as the normal with the same 95% interval."""
    spreads, flow = fit.spreads(), fit.estimate.flow
    floor = spreads.get("link_error_floor", 0) * fit.mean_counts().mean()
    lasting = (spreads.get("link_error_sd", 0) * flow) ** 2 + floor**2
    return fit.estimate.variances.flow + lasting * (stdtrit(TAIL_DEGREES, 0.975) / Z) ** 2


def _daily_variance(
    spreads: Mapping[str, float], flow: Float[np.ndarray, " link"]
) -> Float[np.ndarray, " link"]:
    """A day's variance about the mean flow. Its `demand_sd` term is an upper bound."""

    def total(*names: str) -> float:
        return sum(spreads.get(name, 0) ** 2 for name in names)

    relative = total("count_sd", "day_sd", "demand_sd")
    return (1 + total("count_noise", "demand_noise")) * flow + relative * flow**2


def _score(rows: pd.DataFrame, hours: float) -> dict[str, Any]:
    return {
        "error": percent_error(rows["flow"], rows["count"]),
        "rmse": float(np.sqrt(np.mean((rows["flow"] - rows["count"]) ** 2))),
        "geh_below_5": float(np.mean(geh(rows["flow"], rows["count"], hours) < 5)),
        "coverage": float(
            np.mean((rows["lower"] <= rows["count"]) & (rows["count"] <= rows["upper"]))
        ),
        "links": len(rows),
        "converged": bool(np.all(rows["converged"])),
    }
