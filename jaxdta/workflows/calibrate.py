"""Fit one period's counts, growing the routes as the fit moves."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import jax
import numpy as np
import optax
from jaxtyping import Float

from jaxdta.errors import InputError
from jaxdta.inference.estimate import Estimate, estimate
from jaxdta.inference.optimiser import metric_lbfgs
from jaxdta.inference.priors import DISPERSION_CENTRE, THETA_CENTRE, THETA_LIMIT, Assumptions
from jaxdta.inference.problem import Effects, Problem
from jaxdta.inference.rounds import (
    NumericalError,
    Progress,
    first_spreads,
    fit_round,
    on_device,
    outlook,
)
from jaxdta.network.route_set import RouteSet
from jaxdta.network.screening import Screening, screen
from jaxdta.network.values import Counts
from jaxdta.workflows.options import check_number
from jaxdta.workflows.problem_setup import build_problem
from jaxdta.workflows.routing import RoutePool, Start, first_routes
from jaxdta.workflows.specification import Specification
from jaxdta.workflows.study import GivenRoutes, Study, warn

# The routes in use suffice when fewer than this share of trips would take another.
_MISSING_TOLERANCE = 1e-3
_WILD = 4.0
# One instance, so that a second fit reuses the first one's compiled code.
_OPTIMISER = metric_lbfgs()
# Steps a round for an optimiser that does not use the metric.
_OWN_OPTIMISER_STEPS = 500


@dataclass(frozen=True)
class Search:
    """How a fit looks for its mode. `optimiser` replaces the default step."""

    max_rounds: int = 60
    optimiser: optax.GradientTransformation | None = None
    report: Callable[[str], None] = lambda message: None

    def __post_init__(self) -> None:
        check_number("--max-rounds", self.max_rounds, positive=True)


@dataclass(frozen=True, eq=False)
class Calibration:
    """One period's fit, on `routes`. `missing` is the share of trips that lack their route.

    `counts` are as given. The robust model fits those that its `screening` kept.
    """

    counts: Counts
    screening: Screening | None
    specification: Specification
    routes: RouteSet
    trip_cost: float
    assumptions: Assumptions
    progress: Progress
    estimate: Estimate
    missing: float
    converged: bool

    def mean_counts(self) -> Float[np.ndarray, " counted"]:
        """Each link's mean count, without those that were set aside."""
        return np.nanmean((self.screening.counts if self.screening else self.counts).values, axis=0)

    def spreads(self) -> dict[str, float]:
        """The standard deviation of every term in the model, learned or given."""
        learned = {name: math.exp(log) for name, log in self.progress.spreads.log.items()}
        return learned | {name: float(value) for name, value in self.assumptions.given.items()}

    def theta(self, effect: float | None = None) -> float:
        """Theta per unit of cost, at the estimate or at another value of its effect."""
        return (
            math.expm1(self.estimate.effects.theta if effect is None else effect) / self.trip_cost
        )


def calibrate(
    study: Study, given: Counts, specification: Specification, search: Search
) -> Calibration:
    if specification.method == "moments" and not given.repeated:
        raise InputError("--method moments needs several days of counts. Use gls, or the default.")
    if given.covariates and not specification.robust:
        raise InputError("Only the default model and method use covariates. Leave --covariate out.")
    screening = screen(given) if specification.robust else None
    counts, report = screening.counts if screening else given, search.report
    optimiser = search.optimiser or _OPTIMISER
    round_steps = None if search.optimiser is None else _OWN_OPTIMISER_STEPS
    start = first_routes(study, lambda flow: _scale(flow, counts, specification))
    theta = math.expm1(_first_theta(specification, start)[0]) / start.trip_cost
    pool = RoutePool.of(start).reviewed(study, start.cost, theta, study.trips)
    pool, routes = pool.adopted(afresh=True)
    problem, conflict = build_problem(study, counts, specification, routes, start.trip_cost)
    if conflict and isinstance(study.routing, GivenRoutes):
        raise InputError(conflict)
    assumptions = specification.assumptions(counts)
    progress = _first_progress(problem, specification, assumptions, start)
    report(
        f"{len(study.pairs):,} pairs, {len(routes):,} routes, {len(counts.links):,} counted links"
    )

    done, missing = None, 0.0
    for _ in range(search.max_rounds):
        try:
            progress, posterior = fit_round(problem, assumptions, progress, optimiser, round_steps)
        except NumericalError:
            break
        link_cost, theta, demand = jax.device_get(outlook(problem, progress.effects, progress.flow))
        done = problem, posterior, progress, routes, conflict
        report(
            f"round {progress.rounds}: theta {theta:.3g}, {demand.sum():,.0f} trips, "
            f"{len(routes):,} routes, gain in sight {progress.decrement:.2g}"
        )
        # In user equilibrium, a route that is never the shortest has no flow, however close it is.
        at_limit = float(progress.effects.theta) >= THETA_LIMIT and progress.target is None
        pool = pool.reviewed(study, link_cost, float(theta), demand, proven_only=at_limit)
        missing = pool.missing
        if progress.converged and missing < _MISSING_TOLERANCE:
            break
        if missing >= _MISSING_TOLERANCE or (
            progress.staged and (pool.wanted != pool.in_use).any()
        ):
            pool, routes = pool.adopted(afresh=progress.staged)
            problem, conflict = build_problem(
                study, counts, specification, routes, start.trip_cost, problem
            )
    if done is None:
        raise InputError(
            "The model cannot be evaluated at the prior. Check that demand, counts and capacities "
            "are in the same units (see --hours), and any value given to --fix."
        )
    problem, posterior, progress, routes, conflict = done
    if conflict:
        warn(conflict)
    report("working out the intervals")
    result = estimate(problem, posterior, progress, optimiser)
    converged = progress.converged and missing < _MISSING_TOLERANCE and result.sound
    return Calibration(
        given,
        screening,
        specification,
        routes,
        start.trip_cost,
        assumptions,
        progress,
        result,
        missing,
        converged,
    )


def _scale(flow: np.ndarray, counts: Counts, specification: Specification) -> float:
    """The factor on the prior that the counts suggest, if the model has one.

    It is a ratio of totals in which no count is far from the median ratio, so no wild one sets it.
    """
    if "scale" not in specification.scalars():
        return 1.0
    modelled, counted = flow[counts.links], np.nanmedian(counts.values, axis=0)
    ratio = 1.0
    if (both := (modelled > 0) & (counted > 0)).any():
        usual = np.median(counted[both] / modelled[both])
        ratio = np.minimum(counted, _WILD * usual * modelled).sum() / modelled.sum()
    return specification.fixed.get("scale", float(ratio))


def _first_theta(specification: Specification, start: Start) -> tuple[float, float | None]:
    """The theta effect to start from, and the one to climb to if the user fixed it."""
    if "theta" not in specification.fixed:
        return THETA_CENTRE, None
    target = math.log1p(specification.fixed["theta"] * start.trip_cost)
    return min(target, THETA_CENTRE), target


def _first_progress(
    problem: Problem, specification: Specification, assumptions: Assumptions, start: Start
) -> Progress:
    fixed, pairs = specification.fixed, problem.pairs
    theta, target = _first_theta(specification, start)
    dispersion = math.log(fixed["dispersion"]) if "dispersion" in fixed else DISPERSION_CENTRE
    zeros = map(
        np.zeros, (pairs.n_origins, pairs.n_destinations, len(pairs.prior), len(start.flow))
    )
    exponent = fixed.get("exponent", 1.0) - 1
    effects = Effects(*on_device(math.log(start.scale), *zeros, theta, dispersion, exponent))
    spreads = first_spreads(assumptions, len(problem.counted))
    return Progress(effects, jax.device_put(start.flow), spreads, target)
