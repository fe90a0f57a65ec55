"""Fit some periods' data together, growing the routes as the fit moves."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import optax

from jaxdta.errors import InputError
from jaxdta.inference.estimate import compile_ahead, estimate
from jaxdta.inference.optimiser import metric_lbfgs
from jaxdta.inference.posterior import Posterior
from jaxdta.inference.priors import THETA_CENTRE, Assumptions
from jaxdta.inference.rounds import (
    NumericalError,
    Progress,
    as_arrays,
    first_pair_noise,
    first_spreads,
    fit_round,
)
from jaxdta.lockstep import join
from jaxdta.network.screening import screen
from jaxdta.network.values import Counts
from jaxdta.workflows.fitting import failures
from jaxdta.workflows.fitting.calibration import Calibration, Solution
from jaxdta.workflows.fitting.growth import Attempt, GrowingAttempt
from jaxdta.workflows.fitting.misfit import checked_against_prior
from jaxdta.workflows.fitting.problem_setup import build_problem
from jaxdta.workflows.fitting.specification import Specification
from jaxdta.workflows.fitting.stack import Stack
from jaxdta.workflows.fitting.unknowns import Unknowns, unknowns
from jaxdta.workflows.given.periods import Period, pooled_runs
from jaxdta.workflows.given.routing import RoutePool, RoutePools, Start, counted_scale, first_routes
from jaxdta.workflows.given.study import GivenRoutes
from jaxdta.workflows.notes import warn
from jaxdta.workflows.options import check_number

AnyAttempt = TypeVar("AnyAttempt", bound=Attempt)

# One instance, so that a second fit reuses the first one's compiled code.
_OPTIMISER = metric_lbfgs()
# Steps a round for an optimiser that does not use the metric.
_OWN_OPTIMISER_STEPS = 500


@dataclass(frozen=True)
class Search:
    """How a fit looks for its mode. `optimiser` replaces the default step. Periods may `pool`.

    Unless it is `roomy`, the problem has the shapes of its network and counts, with no padding.
    """

    max_rounds: int = 60
    optimiser: optax.GradientTransformation | None = None
    report: Callable[[str], None] = lambda message: None
    pool: bool = True
    roomy: bool = True

    def __post_init__(self) -> None:
        check_number("--max-rounds", self.max_rounds, positive=True)

    @property
    def step(self) -> optax.GradientTransformation:
        return self.optimiser or _OPTIMISER

    @property
    def steps(self) -> int | None:
        """The most steps a round, if not the round's own choice."""
        return self.optimiser and _OWN_OPTIMISER_STEPS


def calibrate_periods(
    periods: Sequence[Period], specification: Specification, search: Search
) -> list[Calibration]:
    """Fit every period, pooled with the others where the method allows."""
    runs = (
        pooled_runs(periods) if specification.pooled and search.pool else [[one] for one in periods]
    )
    fits = (calibrate(run, specification, search) for run in runs)
    return [one for pooled in fits for one in checked_against_prior(pooled)]


def calibrate(
    periods: Sequence[Period], specification: Specification, search: Search
) -> list[Calibration]:
    specification = specification.of(periods)
    screenings = [screen(period.counts) if specification.robust else None for period in periods]
    counts = [(kept or period).counts for kept, period in zip(screenings, periods, strict=True)]
    setting = _setting(Stack(periods), counts, specification, search)
    model = setting.model
    done = take_rounds(_first_attempt(setting, search), model.assumptions, search)
    if done is None:
        raise InputError(
            "The model cannot be evaluated at the prior. Check that demand, counts and capacities "
            "are in the same units (see --hours), and any value given to --fix."
        )
    last, posterior, failure = done
    if last.conflict:
        warn(last.conflict)
    search.report("working out the intervals")
    result = estimate(last.problem, posterior, last.progress, search.step)
    if not model.sound:
        failure = failures.SURVEY_UNSETTLED
    solution = Solution(
        stack=setting.stack,
        specification=specification,
        unknowns=model,
        problem=last.problem,
        posterior=posterior,
        progress=replace(last.progress, nearby=None),
        estimate=result,
        missing=last.pools.missing,
        failure=failure or (None if result.sound else failures.INACCURATE),
    )
    return [Calibration(solution, at, kept, last.routes[at]) for at, kept in enumerate(screenings)]


def take_rounds(
    attempt: AnyAttempt, assumptions: Assumptions, search: Search
) -> tuple[AnyAttempt, Posterior, failures.Failure | None] | None:
    """Go on until the attempt converges.

    Gives the last round that could be evaluated, if any, with any failure to converge.
    """
    done, gains = None, []
    for _ in range(search.max_rounds):
        try:
            progress, posterior = fit_round(
                attempt.problem, assumptions, attempt.progress, search.step, search.steps
            )
        except NumericalError:
            return done and (*done, failures.broke_down(len(gains) + 1))
        attempt = attempt.after(progress)
        if attempt.converged:
            return attempt, posterior, None
        done = attempt, posterior
        gains.append(progress.decrement)
        attempt = attempt.renewed()
    return done and (*done, failures.out_of_rounds(gains, done[0].progress.converged))


class _Setting(NamedTuple):
    """What is settled before the first round. A `stacked` fit takes its steps with a batch."""

    stack: Stack
    counts: Sequence[Counts]
    specification: Specification
    starts: Sequence[Start]
    model: Unknowns
    roomy: bool
    stacked: bool


def _setting(
    stack: Stack, counts: Sequence[Counts], specification: Specification, search: Search
) -> _Setting:
    starts = list(map(partial(_start, specification), stack.periods, counts))
    roomy = search.roomy and specification.likelihood == "gaussian"
    if (stacked := join(_footprint(stack, counts, starts))) and roomy:
        stack = stack.padded()
    model = unknowns(stack, specification, starts, any(one.repeated for one in counts))
    return _Setting(stack, counts, specification, starts, model, roomy, stacked)


def _first_attempt(setting: _Setting, search: Search) -> GrowingAttempt:
    stack, counts, specification, starts, model, roomy, stacked = setting
    # Theta climbs in stages to a value that the user fixed.
    target = float(model.first["theta"]) if "theta" in specification.fixed else None
    theta = np.float64(THETA_CENTRE if target is None else min(target, THETA_CENTRE))
    pools = _first_pools(stack, starts, float(model.units["theta"].value(theta)))
    build = partial(
        build_problem, stack, counts, specification, model, roomy=roomy, alone=not stacked
    )
    problem, conflict = build(routes := pools.routes())
    if conflict and isinstance(pools.studies[0].routing, GivenRoutes):
        raise InputError(conflict)

    theta, flow = as_arrays(theta, stack.links(np.array([one.flow for one in starts])))
    spreads = first_spreads(model.assumptions, problem)
    pair_noise = first_pair_noise(model.assumptions, len(model.pairs.prior))
    progress = Progress(model.first | {"theta": theta}, flow, spreads, target, pair_noise)
    search.report(
        f"{len(pools.studies[0].trips):,} pairs, {sum(map(len, routes)):,} routes, "
        f"{len(problem.counted_links()):,} counted links"
    )
    if not stacked:
        compile_ahead(problem, model.assumptions, progress, search.step)
    return GrowingAttempt(problem, progress, routes, conflict, pools, stack, build, search.report)


def _first_pools(stack: Stack, starts: Sequence[Start], theta: float) -> RoutePools:
    studies = [period.study for period in stack.periods]
    pools = RoutePools(studies, list(map(RoutePool.of, starts)))
    costs, priors = [start.cost for start in starts], [study.trips for study in studies]
    return pools.reviewed(costs, theta, priors).adopted(afresh=True)


def _footprint(stack: Stack, counts: Sequence[Counts], starts: Sequence[Start]) -> int:
    """Roughly the bytes that a fit needs on the device."""
    rows, days = sum(len(one.links) for one in counts), max(len(one.days) for one in counts)
    pairs = len(stack.periods) * stack.pairs_a_period
    dense = 10 * stack.n_links**2 + 30 * rows**2 + 4 * rows * days + 3 * min(pairs, 600) * pairs
    return 8 * dense + 100 * sum(start.routes.n_entries for start in starts)


def _start(specification: Specification, period: Period, counts: Counts) -> Start:
    """The first routes, under the prior times the factor that the counts suggest, if it has one."""
    held = specification.held().get("scale", None if "scale" in specification.scalars() else 1.0)
    return first_routes(period.study, lambda flow: held or counted_scale(flow, counts))
