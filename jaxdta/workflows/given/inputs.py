"""What a fit is given, read and matched into periods."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from jaxdta.errors import InputError
from jaxdta.io import read_demands
from jaxdta.io.sources import Source
from jaxdta.model.choice import Logit
from jaxdta.model.volume_delay import CostFunction
from jaxdta.network.columns import link_attribute
from jaxdta.network.values import Counts, Demand, Network, Routes, mean_demand
from jaxdta.workflows.files import files_among
from jaxdta.workflows.given.counts import load_counts
from jaxdta.workflows.given.evidence import takes_evidence
from jaxdta.workflows.given.evidence.route_sample import usable_traces
from jaxdta.workflows.given.evidence.survey import usable_surveys
from jaxdta.workflows.given.evidence.times import usable_times
from jaxdta.workflows.given.evidence_kinds import evidence_kinds
from jaxdta.workflows.given.fittable import check_fittable
from jaxdta.workflows.given.gravity import all_pairs, with_gravity
from jaxdta.workflows.given.limits import MAX_LINKS
from jaxdta.workflows.given.matching import matched
from jaxdta.workflows.given.periods import Period
from jaxdta.workflows.given.study import GivenRoutes, Study, load_roads, load_study
from jaxdta.workflows.given.unseen_pairs import with_unseen_pairs
from jaxdta.workflows.options import Choice, Cost


@dataclass(frozen=True, eq=False)
class Inputs:
    """The arguments of `fit` that say what its data are.

    `evidence` has the other files that are given, by keyword. A weight of None is to be estimated.
    """

    counts: Counts | Sequence[Counts] | Source
    network: Network | Source | None = None
    demand: Demand | Source | None = None
    routes: Routes | Source | None = None
    evidence: Mapping[str, Source] = field(default_factory=dict)
    covariates: Sequence[str] | None = None
    cost: Cost | type[CostFunction] = "bpr"
    choice: Choice | type[Logit] = "logit"
    weights: Mapping[str, float | None] | None = None
    hours: float = 1.0
    close_zones: bool = False

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "Inputs":
        """From the arguments of a function that takes `**more_evidence`."""
        kinds, more = evidence_kinds(), arguments["more_evidence"]
        if unknown := [name for name in more if name not in kinds]:
            raise TypeError(f"Got an unexpected keyword argument {unknown[0]!r}")
        given = {**arguments, **more}
        evidence = {
            name: file for name, file in given.items() if name in kinds and file is not None
        }
        given["evidence"] = evidence
        return cls(**{one.name: given[one.name] for one in fields(cls)})

    def files(self) -> list[Path]:
        main = self.network, self.demand, self.routes, self.counts
        return files_among(*main, *self.evidence.values())

    def options(self) -> dict[str, Any]:
        names = "cost", "choice", "weights", "hours", "close_zones"
        return {"covariates": list(self.covariates or ())} | {n: getattr(self, n) for n in names}


def load_periods(inputs: Inputs) -> list[Period]:
    opened = cache(lambda name: evidence_kinds()[name].open(inputs.evidence[name]))
    study, priors = _load_priors(inputs, partial(_zones_named, inputs, opened))
    counts = load_counts(study, inputs.counts, inputs.covariates or ())
    labels, network, decay = [one.period for one in counts], study.network, None
    studies = [study] * len(labels)
    if inputs.demand is None:
        studies, decay = with_gravity(study, counts)
    elif None not in priors:
        by_period = zip(labels, matched(priors, labels, "demand"), strict=True)
        studies = [_with_prior(study, prior, label) for label, prior in by_period]

    found = {name: _parsed(name, opened, study) for name in inputs.evidence}
    surveys, spans = usable_surveys(found.pop("survey", {}), studies, labels)
    times, traces = (matched(found.pop(n, {}), labels, n) for n in ("times", "route_sample"))
    tallies = [matched(values, labels, name) for name, values in found.items()]
    attributes = {
        name: link_attribute(network, name, signed=True)
        for name, weight in (inputs.weights or {}).items()
        if weight is None
    }
    periods = [
        Period(
            study=studies[at],
            counts=counts[at],
            times=usable_times(study, times[at], counts[at]),
            traced=usable_traces(study, traces[at]),
            survey=surveys[at],
            survey_spans=spans,
            tallies=tuple(tally for kind in tallies if (tally := kind[at]) is not None),
            attributes=attributes,
            decay=decay,
        )
        for at in range(len(labels))
    ]
    if max(period.n_links for period in periods) > MAX_LINKS:
        raise InputError(
            f"Links, turns, screenlines and zone totals number over {MAX_LINKS:,} together, the "
            "most that a fit takes. Leave some out."
        )
    return periods


def _parsed(name: str, opened: Callable[[str], Any], study: Study) -> Mapping[str | None, Any]:
    kind = evidence_kinds()[name]
    routes = study.routing.routes if isinstance(study.routing, GivenRoutes) else None
    basis = {"network": study.network, "demand": study.demand, "routes": routes}[kind.basis]
    if basis is None:
        option = name.replace("_", "-")
        raise InputError(f"--{option} names routes by id. Give those routes with --routes.")
    return kind.parse(opened(name), basis)


def _zones_named(inputs: Inputs, opened: Callable[[str], Any]) -> list[str]:
    """Those of tallies come first, since they are likely to list them all."""
    kinds = evidence_kinds()
    names = sorted(inputs.evidence, key=lambda name: kinds[name].bias is None)
    columns = (opened(name).filled(one) for name in names for one in kinds[name].zone_columns)
    return list(dict.fromkeys(zone for column in columns for zone in column))


def _load_priors(
    inputs: Inputs, named: Callable[[], list[str]]
) -> tuple[Study, dict[str | None, Demand]]:
    """The study of the mean prior, and each period's own. `named` gives the evidence's zones."""
    network, routes = load_roads(inputs.network, inputs.routes)
    if inputs.demand is None:
        pairs = all_pairs(network, routes, inputs.close_zones, named)
        priors: dict[str | None, Demand] = {None: pairs}
    elif isinstance(inputs.demand, Demand):
        priors = {None: inputs.demand}
    else:
        priors = read_demands(inputs.demand)
    unseen = False
    if inputs.demand is not None:
        priors, unseen = with_unseen_pairs(priors, network, routes, inputs.close_zones)
    mean, *others = priors.values()
    if others:
        mean = mean_demand([mean, *others])
    held = {name: weight for name, weight in (inputs.weights or {}).items() if weight is not None}
    costs = {name: getattr(inputs, name) for name in ("cost", "choice", "hours", "close_zones")}
    study = load_study(network, mean, routes, weights=held, unseen=unseen, **costs)
    check_fittable(study)
    return study, priors


def _with_prior(study: Study, prior: Demand | None, label: str | None) -> Study:
    if prior is None or not prior.trips[study.pairs].any():
        raise InputError(
            f"The demand has no trips for the counts' period {label}. Use the same labels in both "
            "files."
        )
    return replace(study, demand=prior)


# For the functions that take `Inputs`.
with_evidence = takes_evidence(lambda keyword: Source | None)
