"""Choose a fit's likelihood, say why, and find the mode under it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import special

from jaxdta.errors import InputError, name_some
from jaxdta.inference.rounds import settle
from jaxdta.likelihood.exact import ExactDays
from jaxdta.likelihood.saddlepoint import SaddlepointDays, arrange_saddlepoint, unsound_links
from jaxdta.network.calendar import Calendar
from jaxdta.network.feasibility import TooLarge
from jaxdta.network.values import Routes
from jaxdta.workflows.dynamics_options import RATES, Plan
from jaxdta.workflows.fitting.calibrate import Search, calibrate_periods
from jaxdta.workflows.fitting.calibration import Calibration
from jaxdta.workflows.fitting.specification import Specification
from jaxdta.workflows.fitting.stack import Stack
from jaxdta.workflows.given.periods import Period
from jaxdta.workflows.given.study import GivenRoutes
from jaxdta.workflows.options import Likelihood, Model
from jaxdta.workflows.running import warn

# "auto" leaves the Gaussian if half the links' mean counts are this or less, in a small study.
SMALL_COUNT = 10
_MOST_PAIRS, _MOST_COUNTED, _MOST_COUNTS = 300, 100, 10_000
# Days times routes, for the exact day-to-day process. A sweep's time goes as the square of this.
MAX_HISTORY, _QUICK_HISTORY = 5_000, 300
_SMALL = f"half the mean counts are {SMALL_COUNT} or less, and Poisson flows explain them"
_SAMPLED = "as asked, by sampling the route flows"
# Counts are overdispersed if one link is past this chance, or all are past these errors and ratio.
_CHANCE, _STANDARD_ERRORS, _LEAST_RATIO = 1e-3, 3.0, 1.15


class Chosen(NamedTuple):
    """Fits at the mode. If `by_sampling`, the exact posterior is to be had by sampling flows."""

    fits: list[Calibration]
    likelihood: str
    reason: str
    by_sampling: bool = False

    def figures(self) -> dict[str, str]:
        model = "robust" if self.fits[0].solution.specification.robust else "plain"
        return {"model": model, "likelihood": self.likelihood, "likelihood_reason": self.reason}


def calibrate_with(
    likelihood: Likelihood,
    model: Model | None,
    periods: Sequence[Period],
    specification: Specification,
    search: Search,
) -> Chosen:
    """`specification` is that of the Gaussian fit, and `model` is None unless the user chose it."""
    if likelihood == "gaussian":
        return Chosen(calibrate_periods(periods, specification, search), likelihood, "as asked")
    if likelihood != "auto":
        return _as_asked(likelihood, periods, specification, search)
    reason = (
        "the robust model was asked for" if model == "robust" and specification.robust else None
    )
    reason = reason or next(_against_small(periods, specification), None)
    routed = None
    if not reason:
        routed = _find_routes(periods, specification, search)
        try:
            fits = _on_routes("auto", periods, routed, specification, search)
        except InputError as error:
            reason = f"the counts are small, but do not suit the plain model. {error}".rstrip(".")
        else:
            if all(isinstance(one.solution.problem.small, ExactDays) for one in fits):
                return Chosen(fits, "exact", _SMALL)
            if not (flaw := _saddlepoint_flaw(fits)):
                return Chosen(fits, "saddlepoint", f"{_SMALL}, but the exact sum would be slow")
            with suppress(TooLarge):
                fits = _on_routes("exact", periods, routed, specification, search)
                return Chosen(fits, "exact", f"{_SMALL}. The exact sum is slow, but {flaw}")
            reason = f"the counts are small, but the exact sum is too large, and {flaw}"
    if not (routed and specification.robust):
        routed = calibrate_periods(periods, specification, search)
    return Chosen(routed, "gaussian", reason)


def _as_asked(
    likelihood: Likelihood, periods: Sequence[Period], specification: Specification, search: Search
) -> Chosen:
    may_sample = likelihood == "exact" and specification.method == "nuts"
    _refuse(
        likelihood,
        _unsupported(periods, _as_sampled(specification) if may_sample else specification),
    )
    if specification.law == "fixed":
        fits = calibrate_periods(periods, replace(specification, robust=False), search)
        return Chosen(fits, likelihood, _SAMPLED, by_sampling=True)
    routed = _find_routes(periods, specification, search)
    try:
        fits = _on_routes(likelihood, periods, routed, specification, search)
    except TooLarge:
        if not may_sample:
            raise
        fits = _on_routes("saddlepoint", periods, routed, specification, search)
        if _saddlepoint_flaw(fits):
            fits = _on_routes("gaussian", periods, routed, specification, search)
        return Chosen(fits, likelihood, _SAMPLED, by_sampling=True)
    if flaw := _saddlepoint_flaw(fits):
        warn(
            f"Do not trust this fit: {flaw}. Small flows may be far too low, and the "
            "log-likelihood too high. Use --likelihood exact, or leave --likelihood out."
        )
    return Chosen(fits, likelihood, "as asked")


def _saddlepoint_flaw(fits: Sequence[Calibration]) -> str | None:
    """Why the saddlepoint is wrong at these fits' estimates, if they use it and it is."""
    ids = []
    for fit in fits:
        problem, progress = fit.solution.problem, fit.solution.progress
        if isinstance(problem.small, SaddlepointDays):
            route_flow = settle(problem, progress.effects, progress.flow).route_flow
            unsound = fit.on_counted(unsound_links(route_flow, problem.small)) > 0
            ids += fit.period.study.network.link_ids[unsound].tolist()
    if not ids:
        return None
    links = name_some(list(dict.fromkeys(ids)))
    return f"the saddlepoint fails where a count all but follows from others, as on links {links}"


def why_sample_days(
    likelihood: Likelihood,
    model: Model | None,
    plan: Plan,
    periods: Sequence[Period],
    specification: Specification,
) -> str | None:
    """Why a day-to-day fit should sample the route flows of the exact process, if it should."""
    if likelihood == "gaussian" or (likelihood == "auto" and specification.method != "nuts"):
        return None
    if likelihood == "saddlepoint" or specification.method != "nuts":
        raise InputError(
            f"--likelihood {likelihood} takes days as independent. Leave it out, or sample the "
            "exact process with --likelihood exact --method nuts."
        )
    against = [f"{name} belongs to the Gaussian model" for name in sorted(plan.held.keys() - RATES)]
    size = max(map(_days_times_routes, periods))
    if likelihood == "auto":
        against += _against_small(periods, specification)
        if (
            against
            or model == "robust"
            or size > _QUICK_HISTORY
            or not all(map(_feasible, periods))
        ):
            return None
        return f"{_SMALL}, so the route flows are sampled"
    against += _unsupported(periods, _as_sampled(specification))
    against += [f"days times routes is {size:,}, over {MAX_HISTORY:,}"] * (size > MAX_HISTORY)
    _refuse(likelihood, against)
    return _SAMPLED


def _days_times_routes(period: Period) -> int:
    """With the days between those counted. Generated routes are taken as four a pair."""
    routing, counts = period.study.routing, period.counts
    routes = (
        len(routing.usable) if isinstance(routing, GivenRoutes) else 4 * len(period.study.pairs)
    )
    return routes * int(np.maximum(Calendar.of(counts.days, counts.series).gaps(), 1).sum())


def _feasible(period: Period) -> bool:
    """Whether given routes are known to produce the counts."""
    if not isinstance(routing := period.study.routing, GivenRoutes):
        return False
    try:
        arrange_saddlepoint(routing.usable, period.counts.links, period.counts.values)
    except InputError:
        return False
    return True


def _as_sampled(specification: Specification) -> Specification:
    """The flow sampler treats a fixed demand that is known just as it does a Poisson one."""
    known = specification.law == "fixed" and specification.hold_demand
    return replace(specification, law="poisson") if known else specification


def _refuse(likelihood: Likelihood, reasons: Iterable[str]) -> None:
    for reason in reasons:
        raise InputError(f"--likelihood {likelihood} cannot be used: {reason}. Leave it out.")


def _unsupported(periods: Sequence[Period], specification: Specification) -> Iterator[str]:
    """Why the small-count likelihoods cannot serve this model."""
    plain = replace(specification, robust=False)
    if specification.least_squares:
        yield f"--method {specification.method} is least squares"
    if specification.law != "poisson":
        yield "demand is not Poisson"
    if any(period.counts.covariates for period in periods):
        yield "covariates need the robust model"
    for name in sorted(specification.fixed.keys() - {*plain.scalars(), *plain.spreads()}):
        yield f"{name} belongs to the robust model"


def _against_small(periods: Sequence[Period], specification: Specification) -> Iterator[str]:
    """Why "auto" keeps to the Gaussian."""
    values = [period.counts.values for period in periods]
    if np.median(np.concatenate([np.nanmean(one, axis=0) for one in values])) > SMALL_COUNT:
        yield f"most mean counts are above {SMALL_COUNT}"
    yield from _unsupported(periods, specification)
    if any((one % 1 > 0).any() for one in values):
        yield "some counts are not whole numbers"
    if specification.robust and any(map(overdispersed, values)):
        yield "the counts vary more between days than Poisson flows do"
    sizes = [(len(p.study.pairs), len(p.counts.links), p.counts.values.size) for p in periods]
    if (np.sum(sizes, axis=0) > [_MOST_PAIRS, _MOST_COUNTED, _MOST_COUNTS]).any():
        yield "the counts are small, but so many that --likelihood saddlepoint would be slow"


def overdispersed(values: Float[np.ndarray, "day link"]) -> bool:
    """Whether one link's counts, or all links' together, plainly vary more than their mean."""
    mean, freedom = np.nanmean(values, axis=0), np.isfinite(values).sum(axis=0) - 1
    if not (used := (mean > 0) & (freedom > 0)).any():
        return False
    mean, freedom = mean[used], freedom[used]
    residuals = np.nan_to_num(values[:, used] - mean) / np.sqrt(mean)
    squares = np.sum(residuals**2, axis=0)
    if special.chdtrc(freedom, squares).min() < _CHANCE / len(mean):
        return True
    # Links that share routes are correlated, and so hold fewer independent tests.
    unit = residuals / np.sqrt(np.maximum(squares, 1e-12))
    shared = np.maximum((unit.T @ unit) ** 2 - 1 / freedom.mean(), 0)
    np.fill_diagonal(shared, 1)
    error = np.sqrt(2 * shared.mean() / freedom.mean())
    return bool(squares.sum() / freedom.sum() > max(_LEAST_RATIO, 1 + _STANDARD_ERRORS * error))


def _find_routes(
    periods: Sequence[Period], specification: Specification, search: Search
) -> list[Calibration] | None:
    """Routes that are not given come from a robust fit, which needs no feasible flows."""
    if isinstance(periods[0].study.routing, GivenRoutes):
        return None
    return calibrate_periods(periods, replace(specification, robust=True, method="map"), search)


def _on_routes(
    likelihood: Likelihood,
    periods: Sequence[Period],
    routed: list[Calibration] | None,
    specification: Specification,
    search: Search,
) -> list[Calibration]:
    """The plain model's fit, on the given routes or on those of the `routed` fits."""
    held = list(map(_holding_routes, routed)) if routed else periods
    fits = calibrate_periods(
        held, replace(specification, robust=False, likelihood=likelihood), search
    )
    # The results are those of the study as it was given.
    original = {id(one): period for one, period in zip(held, periods, strict=True)}
    solutions = {
        one: replace(one, stack=Stack([original[id(period)] for period in one.stack.periods]))
        for one in {fit.solution for fit in fits}
    }
    return [replace(fit, solution=solutions[fit.solution]) for fit in fits]


def _holding_routes(fit: Calibration) -> Period:
    study, routes, places = fit.period.study, fit.routes, np.arange(len(fit.routes))
    ends = study.travelling.origin[routes.pair], study.travelling.destination[routes.pair]
    named = Routes(places.astype(str), *ends, routes.incidence.indptr, routes.incidence.indices)
    return replace(fit.period, study=replace(study, routing=GivenRoutes(named, places, routes)))
