"""The result of a fit: all periods' tables together, their warnings and the summary's figures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from jaxdta.io.stored import StoredFit
from jaxdta.report.scores import GEH_LIMIT, percent_error
from jaxdta.report.shown import Shown
from jaxdta.report.verdict import judge
from jaxdta.workflows.fitting.calibration import Calibration, Solution
from jaxdta.workflows.fitting.diagnosis import diagnose
from jaxdta.workflows.fitting.evidence_table import evidence_table
from jaxdta.workflows.fitting.fit_tables import link_table, od_table, outlier_table, parameter_table
from jaxdta.workflows.notes import warn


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


def tabulate(fits: list[Calibration], likelihood: str, hours: float) -> dict[str, pd.DataFrame]:
    """The tables of a `Fit` by name. Also warns of whatever is doubtful in them."""
    evidence = {one: evidence_table(one) for one in fits}
    _warn_once({one: list(diagnose(one, likelihood, evidence[one])) for one in fits})
    by_period = {
        "od": {one: od_table(one) for one in fits},
        "links": {one: link_table(one, hours) for one in fits},
        "parameters": {one: parameter_table(one) for one in fits},
        "outliers": {one: outlier_table(one) for one in fits},
        "evidence": {one: table for one, table in evidence.items() if len(table)},
    }
    return {name: _joined(tables) for name, tables in by_period.items() if tables}


def _warn_once(messages: dict[Calibration, list[str]]) -> None:
    """What holds for every period is said once."""
    for one, own in messages.items():
        for message in own:
            everywhere = all(message in others for others in messages.values())
            warn(message if everywhere else f"Period {one.counts.period}: {message}")


def _joined(tables: dict[Calibration, pd.DataFrame]) -> pd.DataFrame:
    """Each period's rows, labelled if the counts name periods."""
    first, *others = tables
    if first.counts.period is None and not others:
        return tables[first]
    labelled = [table.assign(period=one.counts.period) for one, table in tables.items()]
    return pd.concat(labelled, ignore_index=True)


def cause_of_failure(fits: Sequence[Calibration], chains_converged: bool) -> str | None:
    """A fit fails with any of its periods. The warnings give every cause, with its advice."""
    causes = (one.solution.failure.cause for one in fits if one.solution.failure)
    return next(causes, None if chains_converged else "the chains did not converge")


def fit_figures(
    fits: list[Calibration], tables: Mapping[str, pd.DataFrame], hours: float, failure: str | None
) -> dict[str, Any]:
    od, links = tables["od"], tables["links"]
    solutions: list[Solution] = [one.solution for one in fits if one.place == 0]
    meanings = {k: text for one in solutions for k, text in one.specification.meanings().items()}
    return {
        "verdict": judge(links, hours, failure)._asdict(),
        "converged": failure is None,
        "log_likelihood": sum(float(one.estimate.mode.log_likelihood) for one in solutions),
        "prior_trips": float(od["prior"].sum()),
        "trips": float(od["estimate"].sum()),
        "intrazonal_trips": sum(one.period.study.intrazonal_trips for one in fits),
        "geh_below_5": float((links["geh"].dropna() < GEH_LIMIT).mean()),
        "error_in_sample": percent_error(links["flow"], links["count_kept"]),
        "error_left_out": percent_error(links["left_out"], links["count_kept"]),
        "periods": [_period_figures(one) for one in fits],
    } | ({"meanings": meanings} if meanings else {})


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
