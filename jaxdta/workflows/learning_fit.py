"""Fit learning, from a static fit and on its routes.

Two fits take turns. One finds the rates, noise and drift from how the counts vary about their
levels. The other finds demand and costs from the levels, and from what is new in each day. Theta
is in both, and each takes what the other knows of it as its prior.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float

from jaxdta.errors import InputError
from jaxdta.inference.estimate import estimate
from jaxdta.inference.learning_choice import Fitted, Row
from jaxdta.inference.learning_evidence import (
    VAGUE,
    theta_from_means,
    with_evidence,
    without_daily_spreads,
)
from jaxdta.inference.priors import DAILY_SPREADS, Normal
from jaxdta.inference.problem import Problem
from jaxdta.inference.profile import Z
from jaxdta.inference.rates import OWN_SPREADS, Rates, coordinates
from jaxdta.inference.rounds import NumericalError, fit_round, settle
from jaxdta.inference.terms import Effects
from jaxdta.inference.variation import Series, Terms, Variation, count_modes, unit_terms
from jaxdta.model.autoregression import Autoregression, autoregression
from jaxdta.model.equilibrium import Equilibrium
from jaxdta.model.learning import Learning
from jaxdta.model.moments import LinkIndex, index_links
from jaxdta.model.process import Process
from jaxdta.network.calendar import Calendar
from jaxdta.workflows.calibrate import Search, calibrate
from jaxdta.workflows.calibration import Calibration, Solution
from jaxdta.workflows.dynamics_options import DRIFTS, RANGES, RATES, Plan
from jaxdta.workflows.learned import Learned
from jaxdta.workflows.learning_setup import check_periods, fitted_series, telling_readings
from jaxdta.workflows.likelihoods import Chosen, why_sample_days
from jaxdta.workflows.options import Likelihood, Model
from jaxdta.workflows.periods import Period
from jaxdta.workflows.plain_counts import used_counts
from jaxdta.workflows.specification import Specification

_MAX_TURNS = 8
# The turns end when one gains less than this in log density, and this much more a reading.
_TOLERANCE, _TOLERANCE_A_READING = 0.05, 0.005
# The static fit takes days as independent, and so is too sure of theta.
_STATIC_DOUBT = 3.0
_FIRST = {"switch_rate": 0.5, "learning_rate": 0.2, "drift_persistence": 0.9}
_NO_FEEDBACK = 1e-9


class _View(NamedTuple):
    """The process linearised at some effects, for all readings, with the terms of all links."""

    model: Autoregression
    terms: Terms
    of_flow: Float[Array, "counted counted"]

    def variation(self, series: Series, readings: np.ndarray) -> Variation:
        return Variation.of(self.model.select(readings), self.terms, series.select(readings))


@dataclass(frozen=True, eq=False)
class _Case:
    """What stays the same in every turn. `singular` is that of the `UsedCounts`."""

    static: Solution
    plan: Plan
    links: LinkIndex
    series: Series
    singular: bool

    def view(self, solution: Solution) -> _View:
        problem, progress, series = self.static.problem, solution.progress, self.series
        state = settle(problem, progress.effects, progress.flow)
        timed = series.links[series.timed]
        return _view(problem, self.links, progress.effects, state, timed, self.plan.memory)

    def rates(self, view: _View, readings: np.ndarray, theta: Normal) -> Rates:
        specification = self.static.specification
        names = [
            "theta",
            *RATES,
            "start_sd",
            *(n for n in DAILY_SPREADS if n in self.static.spreads()),
        ]
        held = specification.held() | dict(self.plan.held)
        if specification.robust:
            names += DRIFTS
            held = {"demand_drift": 0.0} | held if specification.law == "fixed" else held
        if self.series.timed.any():
            names += ["time_sd"] + ["time_drift"] * specification.robust
        own = coordinates(names, RANGES, float(self.static.problem.behaviour.trip_cost), theta)
        held = {name: value for name, value in held.items() if name in own}
        return Rates(view.variation(self.series, readings), own, held)


@eqx.filter_jit
def _view(
    problem: Problem,
    links: LinkIndex,
    effects: Effects,
    state: Equilibrium,
    timed: np.ndarray,
    memory: int | None,
) -> _View:
    behaviour, demand = problem.behaviour, problem.pairs.demand(effects)
    travel = behaviour.link_cost(effects), behaviour.route_choice(effects), demand, problem.law
    process = Process(problem.indices.routes, *travel, Learning(1.0, 1.0, memory))
    of_flow = problem.flow_covariance(effects, state.probability)
    state = eqx.tree_at(lambda at: at.probability, state, state.probability[: len(links.pair)])
    n_modes = count_modes(len(state.flow), memory)
    model = autoregression(
        process, links, state, problem.counted, jax.numpy.asarray(timed), n_modes
    )
    count = state.flow.at[problem.counted].set(problem.days.average)
    return _View(model, unit_terms(links, demand, state.probability, state.flow, count), of_flow)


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
    """The static `fit` of a single period, made a day-to-day one."""
    static, counts = fit.solution, (fit.screening or fit).counts
    calendar = Calendar.of(counts.days, counts.series)
    used = used_counts(fit.period.study, counts, static.specification, fit.routes)
    links = index_links(static.stack.routes([fit.routes]))
    case = _Case(static, plan, links, fitted_series(fit, counts, used, calendar), used.singular)
    view = case.view(static)
    readings = telling_readings(view.model, case.series)
    search.report(f"fitting the rates of learning to {len(readings):,} links' days")
    feedback = Normal(float(static.progress.effects["theta"]), VAGUE**-0.5)
    theta = theta_from_means(static.posterior, static.progress.effects, feedback)
    theta = Normal(theta.centre, _STATIC_DOUBT * theta.sd)
    learning = _first_fit(case.rates(view, readings, theta), fit)
    working_days = False
    if calendar.skips_weekends:
        other = replace(case, series=case.series._replace(gaps=calendar.gaps(working_days=True)))
        rival = learning.again(other.rates(view, readings, theta))
        if working_days := rival.mode.value < learning.mode.value:
            case, learning = other, rival
    learning, chosen = _with_rival(learning, plan)
    found = chosen is learning

    assumptions, progress = without_daily_spreads(static.unknowns.assumptions, static.progress)
    solution = replace(
        static, unknowns=replace(static.unknowns, assumptions=assumptions), progress=progress
    )
    settled, remainder = False, 0.0
    for _ in range(_MAX_TURNS):
        search.report(", ".join(f"{name} {chosen.values[name]:.3g}" for name in RATES))
        feedback = chosen.theta_from_feedback()
        counted = np.flatnonzero(~case.series.timed)
        of_counts = view.variation(case.series, counted), case.series.select(counted)
        values = jax.device_put(jax.tree.map(np.float64, chosen.values))
        problem, remainder = with_evidence(
            static.problem, view.of_flow, *of_counts, values, feedback, case.singular
        )
        solution = _refit(replace(solution, problem=problem), search)
        view = case.view(solution)
        theta = theta_from_means(solution.posterior, solution.progress.effects, feedback)
        rates = case.rates(view, readings, theta)
        chosen = chosen.again(rates if found else rates.without_learning())
        if settled := chosen.mode.gain < _TOLERANCE + _TOLERANCE_A_READING * len(readings):
            break

    search.report("working out the intervals of learning")
    chosen = chosen.sharpened()
    learning = chosen if found else learning.again(case.rates(view, readings, theta)).sharpened()
    learned = Learned(
        rows={name: row._asdict() for name, row in _rows(learning, chosen).items()},
        memory=plan.memory,
        found=found,
        congested=float(view.model.modes.feedback[0]) > _NO_FEEDBACK,
        margin=chosen.margin(),
        working_days=working_days,
        rate_covariance=chosen.covariance(RATES),
        counts=used.values,
        readings_used=len(readings),
        later_days=chosen.later_days(),
        converged=settled and chosen.mode.converged,
        fitted=learning,
    )
    return replace(fit, solution=_finished(solution, remainder, learned, search), dynamics=learned)


def _first_fit(rates: Rates, static: Calibration) -> Fitted:
    start = {name: spread.start for name, spread in OWN_SPREADS.items()} | _FIRST
    start |= static.solution.spreads() | {"theta": static.theta}
    try:
        return Fitted.near(rates, start)
    except FloatingPointError:
        raise InputError(
            "The values given to --fix make the day-to-day process unstable, so it has no "
            "equilibrium to fit. Lower theta, switch_rate or learning_rate, or leave one free."
        ) from None


def _with_rival(learning: Fitted, plan: Plan) -> tuple[Fitted, Fitted]:
    """The fit with learning, and the one to use. A user who holds a rate asserts learning."""
    if plan.held.keys() & RATES and plan.memory != 1:
        return learning, learning
    steady = learning.again(learning.rates.without_learning())
    if learning.beats(steady):
        return learning, learning
    # Learning includes its absence, so a search that ended lower than that stopped short.
    other = Fitted.near(learning.rates, steady.values | {"theta": learning.values["theta"]})
    learning = min(learning, other, key=lambda fitted: fitted.mode.value)
    return learning, learning if learning.beats(steady) else steady


def _refit(solution: Solution, search: Search) -> Solution:
    """Take rounds on the solution's new problem until its effects converge."""
    for _ in range(search.max_rounds):
        at = solution.problem, solution.unknowns.assumptions, solution.progress
        try:
            progress, posterior = fit_round(*at, search.step, search.steps)
        except NumericalError:
            raise InputError(
                "The day-to-day model cannot be evaluated on these counts. Check any value given "
                "to --fix, or use --dynamics none."
            ) from None
        solution = replace(solution, progress=progress, posterior=posterior)
        if progress.converged:
            break
    return solution


def _rows(learning: Fitted, chosen: Fitted) -> dict[str, Row]:
    rows = {name: learning.row(name) for name in RATES}
    if chosen is not learning:
        lower, upper = rows["switch_rate"].lower, rows["learning_rate"].upper
        rows["switch_rate"] = Row(1.0, (1 - lower) / (2 * Z), lower, 1.0)
        rows["learning_rate"] = Row(0.0, upper / (2 * Z), 0.0, upper)
    others = [name for name in chosen.rates.coordinates if name not in ("theta", *RATES)]
    return rows | {name: chosen.row(name) for name in others}


def _finished(solution: Solution, remainder: float, learned: Learned, search: Search) -> Solution:
    result = estimate(solution.problem, solution.posterior, solution.progress, search.step)
    mode = result.mode._replace(log_likelihood=result.mode.log_likelihood + remainder)
    sound = result.sound and math.isfinite(remainder)
    converged = solution.converged and solution.progress.converged and sound and learned.converged
    return replace(solution, estimate=replace(result, mode=mode, sound=sound), converged=converged)
