"""What a user should be told about a calibration."""

import math
from collections.abc import Iterator

import numpy as np

from jaxdta.errors import name_some
from jaxdta.inference.priors import THETA_LIMIT
from jaxdta.model.costs import cost_on_host
from jaxdta.network.screening import Screening
from jaxdta.network.values import Counts
from jaxdta.workflows.calibration import Calibration
from jaxdta.workflows.fit_tables import scalar_row

# A prior that is off by more than this factor suggests different units or periods.
_ODD_SCALE = 1.7
# The trust of a link whose lasting error is about five times its scale.
_SUSPECT = 0.17
_SMALL_COUNT = 5
_ODD_DELAY = 10
# The share of a junction's flow that may go missing, besides chance.
_IMBALANCE = 0.2
# A parameter is not identified if the data remove less than this share of its prior variance.
_UNIDENTIFIED = 0.1
# The parameters that users come for. The others only make allowances.
_OF_INTEREST = ("theta", "dispersion", "decay", "alpha", "beta", "weight:")


def diagnose(fit: Calibration) -> Iterator[str]:
    solution, study, counts, flow = fit.solution, fit.period.study, fit.counts, fit.flow
    result, progress = solution.estimate, solution.progress
    ids = study.network.link_ids[counts.links]
    if not result.sound:
        yield "The flows or their intervals could not be computed accurately at the estimate."
    if not solution.converged:
        yield (
            f"The optimiser did not converge in {progress.rounds} rounds: it still expects to "
            f"gain {progress.decrement:.2g} in log density, and {solution.missing:.2%} of trips "
            "would take a route not yet in use. Raise --max-rounds, or hold a parameter with --fix."
        )

    unused = np.isin(counts.links, fit.routes.incidence.indices, invert=True)
    if (stray := unused & (np.nanmax(counts.values, axis=0) > 0)).any():
        yield (
            "No route uses these counted links, so the fit cannot reproduce their counts: "
            f"{name_some(ids[stray])}."
        )
    counted = solution.problem.counted
    trust = fit.on_links(
        counted, np.broadcast_to(progress.spreads.trust, solution.problem.n_rows)[: len(counted)]
    )
    if (odd := (trust[counts.links] < _SUSPECT) & ~unused).any():
        yield (
            "The counts on these links disagree with the rest, and were given less weight: "
            f"{name_some(ids[odd])}. Check their detectors and their routes."
        )
    if fit.screening is not None:
        yield from _diagnose_screening(fit.counts, fit.screening)
    yield from _diagnose_balance(fit)
    if np.nanmedian(counts.values) < _SMALL_COUNT:
        yield f"Most counts are below {_SMALL_COUNT}, where the Gaussian likelihood is only rough."
    ratio = fit.demand.sum() / study.trips.sum()
    if ratio > 0 and abs(math.log(ratio)) > math.log(_ODD_SCALE):
        yield (
            f"The counts imply {ratio:.2g} times the prior's trips. Check that both cover the same "
            "length of time and the same vehicles."
        )
    free, congested = (cost_on_host(study.cost, share * flow) for share in (0, 1))
    if flow @ congested > _ODD_DELAY * (free_total := flow @ free):
        yield (
            f"Congestion makes trips {flow @ congested / free_total:,.0f} times as costly "
            "as in free flow. Capacities are hourly: if the trips cover longer, give --hours."
        )
    if unbounded := int(np.isinf(fit.of_pairs(result.variances.total)).sum()):
        yield (
            f"Without a prior the counts do not bound the demand of {unbounded:,} pairs, so their "
            "intervals are infinite. --method map uses the prior."
        )
    yield from _diagnose_tallies(fit)
    yield from _diagnose_parameters(fit)


def _diagnose_screening(counts: Counts, screening: Screening) -> Iterator[str]:
    terms = {term.partition("=")[0] for term in screening.effects.names}
    if idle := counts.covariates.keys() - terms:
        yield f"Too few days differ in these covariates to use them: {name_some(idle)}."
    if screening.odd_day.any():
        yield (
            "These days are unlike the others, and were set aside (see outliers.csv): "
            f"{name_some(counts.days[screening.odd_day])}."
        )
    if odd := int(screening.odd_count[~screening.odd_day].sum()):
        yield (
            f"{odd:,} of {np.isfinite(counts.values).sum():,} counts are unlike their link's "
            "others, and were set aside (see outliers.csv)."
        )


def _diagnose_balance(fit: Calibration) -> Iterator[str]:
    """Name the junctions where all links are counted, no trip begins or ends, and flow is lost."""
    network = fit.period.study.network
    if network.from_node is None or network.to_node is None:
        return
    nodes, (tail, head) = np.unique([network.from_node, network.to_node], return_inverse=True)
    count = np.full(len(tail), np.nan)
    count[fit.counts.links] = fit.mean_counts()
    into, out_of = (np.bincount(end, count, len(nodes)) for end in (head, tail))
    incidence = fit.routes.incidence
    driven = np.diff(incidence.indptr) > 0
    first, last = incidence.indptr[:-1][driven], incidence.indptr[1:][driven] - 1
    lost = abs(into - out_of)
    lost[tail[incidence.indices[first]]] = lost[head[incidence.indices[last]]] = 0
    allowed = _IMBALANCE * np.maximum(into, out_of) + 4 * np.sqrt(into + out_of)
    if len(odd := np.flatnonzero(lost > allowed)):
        places = (f"{nodes[n]} ({into[n]:,.0f} in, {out_of[n]:,.0f} out)" for n in odd)
        yield (
            f"The counts cannot balance at these nodes: {name_some(places)}. A detector there is "
            "wrong, or the network lacks a link."
        )


def _diagnose_tallies(fit: Calibration) -> Iterator[str]:
    study = fit.period.study
    for tally in fit.period.tallies:
        unused = tally.crossings(fit.routes, study.travelling).sum(axis=0) == 0
        if (
            stray := unused & (np.nanmax(tally.values, axis=0) > tally.unrouted(study.unrouted))
        ).any():
            yield f"No route adds to these {tally.kind} counts: {name_some(tally.names[stray])}."


def _diagnose_parameters(fit: Calibration) -> Iterator[str]:
    specification, theta = fit.solution.specification, float(fit.solution.progress.effects["theta"])
    free = [name for name in specification.scalars() if name not in specification.fixed]
    if "theta" in free and theta == 0:
        yield "theta is on its boundary, 0: cost does not affect choice. Its interval is a profile."
        free.remove("theta")
    elif "theta" in free and theta == THETA_LIMIT:
        yield "theta is at its upper limit: the counts fit user equilibrium, or close to it."
        free.remove("theta")
    for name in free:
        if name.startswith(_OF_INTEREST) and scalar_row(fit, name)["learned"] < _UNIDENTIFIED:
            yield f"The counts say next to nothing about {name}: it is not identified."
