"""Find every problem in a fit's inputs, without fitting."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from jaxdta.io import (
    check_destination,
    read_counts,
    read_demands,
    read_network,
    read_routes,
    write_results,
)
from jaxdta.io.counts import links_named_in
from jaxdta.io.faults import Fault, gather
from jaxdta.io.sources import Source
from jaxdta.model.choice import Logit
from jaxdta.model.volume_delay import CostFunction
from jaxdta.network.values import Counts, Demand, Network, Routes, mean_demand
from jaxdta.workflows.files import File
from jaxdta.workflows.given import doubts
from jaxdta.workflows.given.evidence_kinds import evidence_kinds
from jaxdta.workflows.given.inputs import Inputs, load_periods, with_evidence
from jaxdta.workflows.given.periods import Period
from jaxdta.workflows.given.reach import unreachable
from jaxdta.workflows.given.routing import counted_scale, first_routes
from jaxdta.workflows.notes import warn
from jaxdta.workflows.options import Choice, Cost
from jaxdta.workflows.running import running
from jaxdta.workflows.summary import summarise

Value = TypeVar("Value")

_FILE = "problems.csv"


@dataclass(frozen=True, eq=False)
class Check:
    """`errors` would stop a fit. The summary has the `warnings`, and the inputs' sizes."""

    errors: list[Fault]
    summary: dict[str, Any]

    @property
    def problems(self) -> pd.DataFrame:
        """The errors and then the warnings, as in problems.csv."""
        rows = [("error", e.file, " ".join(map(str, e.rows)), e.problem) for e in self.errors]
        rows += [("warning", "", "", warning) for warning in self.summary["warnings"]]
        return pd.DataFrame(rows, columns=["level", "file", "row", "problem"])

    def _repr_html_(self) -> str:
        return self.problems.to_html(index=False) if len(self.problems) else "No problems found."


@dataclass(frozen=True, eq=False)
class _Findings:
    errors: list[Fault] = field(default_factory=list)

    def past_faults(self, read: Callable[..., Value], *arguments: object) -> Value | None:
        value, faults = gather(lambda: read(*arguments))
        self.errors.extend(faults)
        return value


@with_evidence
def check(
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
    covariates: Sequence[str] | None = None,
    cost: Cost | type[CostFunction] = "bpr",
    choice: Choice | type[Logit] = "logit",
    weights: Mapping[str, float | None] | None = None,
    hours: float = 1.0,
    close_zones: bool = False,
    progress: Callable[[str], None] = lambda message: None,
    **more_evidence: Source | None,
) -> Check:
    """Read the inputs of `fit` as it would, but go on past each fault. Bad input raises nothing."""
    began, inputs = time.perf_counter(), Inputs.among(locals())
    if out is not None:
        check_destination(Path(out), "check", [_FILE], inputs.files())
    found, periods = _Findings(), None
    with running() as notes:
        mended = _read_all(inputs, found)
        progress(f"files read, {len(found.errors):,} errors so far")
        if mended is not None:
            periods = found.past_faults(load_periods, mended)
        for period in periods or ():
            label = f"Period {period.counts.period}: " if period.counts.period else ""
            for message in found.past_faults(list, _doubts(period, not found.errors)) or ():
                warn(label + message)
    files = list(dict.fromkeys(error.file for error in found.errors))
    errors = sorted(dict.fromkeys(found.errors), key=lambda e: (files.index(e.file), e.rows))
    figures = {"errors": len(errors)} | (_sizes(periods) if periods and not errors else {})
    result = Check(errors, summarise(figures, notes, inputs.options(), inputs.files(), 0, began))
    if out is not None:
        write_results(Path(out), "check", {_FILE: result.problems}, inputs.files())
    return result


def _read_all(inputs: Inputs, found: _Findings) -> Inputs | None:
    """The inputs less their faults, if enough is left to match them with one another."""
    network, routes, demand, counts = inputs.network, inputs.routes, inputs.demand, inputs.counts
    if isinstance(network, Source):
        network = found.past_faults(read_network, network)
    if isinstance(routes, Source):
        own, routes = found.past_faults(read_routes, routes, network) or (None, None)
        network = own if inputs.network is None else network
    if isinstance(demand, Source):
        priors = list((found.past_faults(read_demands, demand) or {}).values())
        demand = mean_demand(priors) if priors else None
    if isinstance(counts, Source):
        # Without a network, the counts' own faults can still be found.
        links = network or found.past_faults(links_named_in, counts)
        counts = links and found.past_faults(read_counts, counts, links, inputs.covariates or ())
    values = {"network": network, "routes": routes, "demand": demand, "counts": counts}
    lost = any(own is None and getattr(inputs, name) is not None for name, own in values.items())

    if network and demand and (routes or inputs.routes is None):
        faults, values["demand"] = unreachable(network, demand, routes, inputs.close_zones)
        found.errors.extend(faults)
    for name, source in inputs.evidence.items():
        kind = evidence_kinds()[name]
        if values[kind.basis] is not None:
            found.past_faults(kind.read, source, values[kind.basis])
    if lost or (demand and found.errors and not values["demand"].trips.any()):
        return None
    if found.errors:
        return replace(inputs, **values, evidence={})
    return replace(inputs, **values | {"demand": inputs.demand})


def _doubts(period: Period, sound: bool) -> Iterator[str]:
    """From a rough loading of the prior. Numbers put in place of faulty ones are not judged."""
    study, counts = period.study, period.counts
    start = first_routes(study, lambda flow: counted_scale(flow, counts))
    yield from doubts.unrouted_counts(study.network, counts, start.routes)
    if sound:
        means = np.nanmean(counts.values, axis=0)
        yield from doubts.imbalance(study.network, counts, means, start.routes)
        yield from doubts.other_hours(study, start.scale, start.flow)


def _sizes(periods: list[Period]) -> dict[str, Any]:
    study, counts = periods[0].study, [period.counts for period in periods]
    return {
        "links": len(study.network.link_ids),
        "pairs": len(study.demand.trips),
        "trips": float(sum(period.study.demand.trips.sum() for period in periods)),
        "counts": sum(int(np.isfinite(own.values).sum()) for own in counts),
        "counted_links": len(np.unique(np.concatenate([own.links for own in counts]))),
        "days": len(np.unique(np.concatenate([own.days for own in counts]))),
        "periods": len(periods),
    }
