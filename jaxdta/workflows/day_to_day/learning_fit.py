"""Fit learning, from a static fit and on its routes.

Two fits take turns. One finds the rates, noise and drift from how the counts vary about their
levels. The other finds demand and costs from the levels, and from what is new in each day. Theta
is in both, and each takes what the other knows of it as its prior.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from jaxdta.errors import InputError
from jaxdta.inference.estimate import estimate
from jaxdta.inference.learning.learning_choice import Fitted
from jaxdta.inference.learning.learning_evidence import without_daily_spreads
from jaxdta.inference.learning.rate_intervals import covariance_of_rates, rows_of
from jaxdta.inference.learning.rates import OWN_SPREADS
from jaxdta.inference.pair_noise import extra_variance
from jaxdta.inference.priors import THETA_CENTRE
from jaxdta.inference.problem import Problem
from jaxdta.workflows.day_to_day.learning_case import Case
from jaxdta.workflows.day_to_day.learning_setup import check_periods
from jaxdta.workflows.day_to_day.sampled_days import why_sample_days
from jaxdta.workflows.dynamics_options import DRIFTS, RATES, ROUGH_MARGIN, Plan
from jaxdta.workflows.fitting.calibrate import Search, calibrate, take_rounds
from jaxdta.workflows.fitting.calibration import Calibration, Solution
from jaxdta.workflows.fitting.failures import INACCURATE, RATES_UNSETTLED, UNSTABLE
from jaxdta.workflows.fitting.growth import Attempt
from jaxdta.workflows.fitting.learned import LEAST_MARGIN, Learned
from jaxdta.workflows.fitting.likelihoods import Chosen
from jaxdta.workflows.fitting.misfit import checked_against_prior
from jaxdta.workflows.fitting.specification import Specification
from jaxdta.workflows.given.periods import Period
from jaxdta.workflows.options import Likelihood, Model

_MAX_TURNS = 8
# The turns end when one gains less than this in log density, and this much more a reading.
_TOLERANCE, _TOLERANCE_A_READING = 0.05, 0.005
_FIRST = {"switch_rate": 0.5, "learning_rate": 0.2, "drift_persistence": 0.9}
_NO_FEEDBACK = 1e-9
# Series that start this many times a day's spread from equilibrium are not near it.
_FAR_START = 2.0
# Log odds for skipping weekends that are never counted, and against a start from free flow.
_ODDS = 1.0


def learn_with(
    likelihood: Likelihood,
    model: Model | None,
    plan: Plan,
    periods: Sequence[Period],
    specification: Specification,
    search: Search,
) -> Chosen:
    """Each period is a process of its own, and is fitted alone."""
    check_periods(periods)
    if reason := why_sample_days(likelihood, model, plan, periods, specification):
        specification = replace(specification, robust=False)
    static = (calibrate([period], specification, search)[0] for period in periods)
    fits = [learn(fit, plan, search) for fit in static]
    if reason:
        return Chosen(fits, "exact", reason, by_sampling=True)
    return Chosen(fits, "gaussian", "days are dependent")


def learn(fit: Calibration, plan: Plan, search: Search) -> Calibration:
    """The static `fit` of a single period, made a day-to-day one.

    If the days show neither learning nor a drift that helps to forecast them, it stays as it is.
    """
    case, learning = _first_fit(Case.of(fit, plan), fit, search)
    learning, chosen = _with_rival(learning, plan)
    found, later_days = chosen is learning, chosen.later_days()
    # A sampler draws the rates, however little they matter, and needs the days as dependent.
    insisted = _asserts(plan, (*DRIFTS, "start_sd")) or fit.solution.specification.method == "nuts"
    dependent = found or insisted or chosen.drift_helps(later_days)
    solution, settled = fit.solution, True
    if dependent:
        solution, case, chosen, settled = _take_turns(case, chosen, found, search)
        learning = chosen if found else learning.again(case.rates())
    search.report("working out the intervals of learning")
    learning = learning.sharpened()
    chosen = learning if found else chosen.sharpened() if dependent else chosen
    rows = {name: row._asdict() for name, row in rows_of(learning, chosen).items()}
    learned = Learned(
        rows=rows if dependent else {name: rows[name] for name in RATES},
        memory=plan.memory,
        found=found,
        congested=float(case.view.model.modes.feedback[0]) > _NO_FEEDBACK,
        margin=chosen.margin(),
        from_free_flow=case.from_free_flow,
        scanned=case.flows is not None and dependent,
        working_days=case.working_days and dependent,
        rate_covariance=covariance_of_rates(chosen),
        counts=case.used.values if dependent else None,
        by_pair=fit.solution.pair_factors(),
        readings_used=len(case.readings),
        later_days=later_days,
        fitted=learning,
    )
    if _stopped(case, chosen):
        solution = replace(solution, failure=UNSTABLE)
    elif not (settled and chosen.mode.converged):
        solution = replace(solution, failure=solution.failure or RATES_UNSETTLED)
    # Only the result is checked: a static fit of swinging counts can be a poor start.
    return checked_against_prior([replace(fit, solution=solution, dynamics=learned)])[0]


def _first_fit(case: Case, static: Calibration, search: Search) -> tuple[Case, Fitted]:
    """Filter the days or, if they are far from equilibrium and the counts allow it, scan them."""
    search.report(f"fitting the rates of learning to {len(case.readings):,} links' days")
    start = {name: spread.start for name, spread in OWN_SPREADS.items()} | _FIRST
    start |= static.solution.spreads() | {"theta": static.theta, "flow_noise": 1.0}
    learning = Fitted.near(case.rates(), start)
    if case.calendar.skips_weekends:
        case, learning = _likelier(case, learning, case.without_weekends(), _ODDS)
    near = (
        learning and learning.margin() > ROUGH_MARGIN and learning.values["start_sd"] < _FAR_START
    )
    if not near and (scanned := case.scanned()):
        usual = float(static.solution.unknowns.units["theta"].value(THETA_CENTRE))
        start = (learning.values if learning else start) | {"theta": min(static.theta, usual)}
        case, learning = scanned, Fitted.near(scanned.rates(), start)
        case, learning = _likelier(case, learning, replace(case, from_free_flow=True), -_ODDS)
    if learning is None:
        raise InputError(
            "The values given to --fix make the day-to-day process unstable, so it has no "
            "equilibrium to fit. Lower theta, switch_rate or learning_rate, or leave one free."
        )
    return case, learning


def _likelier(
    case: Case, fitted: Fitted | None, other: Case, log_odds: float
) -> tuple[Case, Fitted | None]:
    """Change to the `other` case if it is likelier, given its `log_odds` before the counts."""
    if fitted and (rival := Fitted.near(other.rates(), fitted.values, fitted)):
        return (other, rival) if rival.mode.value < fitted.mode.value + log_odds else (case, fitted)
    return case, fitted


def _stopped(case: Case, fitted: Fitted) -> bool:
    """Whether the filter has run into the stability bound."""
    return case.flows is None and fitted.margin() < LEAST_MARGIN


def _asserts(plan: Plan, names: Sequence[str]) -> bool:
    """Whether the user held any of these at a value that means dependent days."""
    held = plan.held.keys() & {*names}
    if plan.memory == 1:
        # Such a memory holds its learning rate itself.
        return bool(held - {"learning_rate"})
    return any((name, plan.held[name]) != ("switch_rate", 1) for name in held)


def _with_rival(learning: Fitted, plan: Plan) -> tuple[Fitted, Fitted]:
    """The fit with learning, and the one to use."""
    if _asserts(plan, RATES):
        return learning, learning
    steady = learning.again(learning.rates.without_learning())
    if steady.mode.value < learning.mode.value:
        # Learning includes its absence, so its search stopped short.
        other = Fitted.near(learning.rates, steady.values | {"theta": learning.values["theta"]})
        learning = min(learning, other or learning, key=lambda fitted: fitted.mode.value)
    return learning, learning if learning.beats(steady) else steady


def _take_turns(
    case: Case, chosen: Fitted, found: bool, search: Search
) -> tuple[Solution, Case, Fitted, bool]:
    """Also say whether the turns settled."""
    static, settled, remainder = case.static, False, 0.0
    assumptions, progress = without_daily_spreads(static.unknowns.assumptions, static.progress)
    unknowns = replace(static.unknowns, assumptions=assumptions)
    solution = replace(static, unknowns=unknowns, progress=progress)
    for _ in range(_MAX_TURNS):
        search.report(", ".join(f"{name} {chosen.values[name]:.3g}" for name in RATES))
        problem, remainder = case.evidence(chosen.values, chosen.theta_from_feedback())
        solution = _refit(solution, problem, search)
        case = case.moved(solution)
        chosen = chosen.again(case.rates() if found else case.rates().without_learning())
        settled = chosen.mode.gain < _TOLERANCE + _TOLERANCE_A_READING * len(case.readings)
        if settled or _stopped(case, chosen):
            break
    return _finished(solution, static, chosen.values, remainder, search), case, chosen, settled


def _refit(solution: Solution, problem: Problem, search: Search) -> Solution:
    """Carry the solution over to another problem on the same routes."""
    done = take_rounds(Attempt(problem, solution.progress), solution.unknowns.assumptions, search)
    if done is None:
        raise InputError(
            "The day-to-day model cannot be evaluated on these counts. Check any value given "
            "to --fix, or use --dynamics none."
        )
    last, posterior, failure = done
    return replace(
        solution, problem=problem, progress=last.progress, posterior=posterior, failure=failure
    )


def _finished(
    solution: Solution, static: Solution, values: dict[str, float], remainder: float, search: Search
) -> Solution:
    """With its intervals, and what the turns on the rates add to its figures."""
    result = estimate(solution.problem, solution.posterior, solution.progress, search.step)
    mode = result.mode
    squares: dict[str, Any] = defaultdict(float, {name: sd**2 for name, sd in values.items()})
    squares["demand_sd"] += squares["demand_drift"]
    extra = static.pair_factors() * extra_variance(squares, mode.demand, None)
    extra += (squares["day_sd"] + squares["drift_sd"]) * mode.demand**2
    mode = mode._replace(
        log_likelihood=mode.log_likelihood + remainder, daily_variance=mode.daily_variance + extra
    )
    sound = result.sound and math.isfinite(remainder)
    failure = static.failure or solution.failure or (None if sound else INACCURATE)
    return replace(solution, estimate=replace(result, mode=mode, sound=sound), failure=failure)
