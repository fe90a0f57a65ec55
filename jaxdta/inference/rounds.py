"""One round of a fit: linearise, learn the spreads, descend, and stage theta."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import numpy as np
import optax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxdta.compiled import compiled, make_room
from jaxdta.inference.behaviour import COST_ERRORS, Behaviour, scale_cost_errors
from jaxdta.inference.linearised import Linearised, linearise
from jaxdta.inference.optimiser import Descent
from jaxdta.inference.outliers import Outliers
from jaxdta.inference.pair_noise import PAIR_SPREAD, PairNoise, learn_pair_noise
from jaxdta.inference.pairs import Pairs
from jaxdta.inference.posterior import Posterior, descend, posterior
from jaxdta.inference.priors import PAIR_SPREADS, THETA_LIMIT, Assumptions
from jaxdta.inference.problem import Problem
from jaxdta.inference.response import Response
from jaxdta.inference.spreads import Spreads, learn_spreads
from jaxdta.inference.terms import Effects
from jaxdta.lockstep import in_step
from jaxdta.model.equilibrium import Equilibrium

# Theta moves in stages of at most this, on its log scale, until its pull is small.
_STAGE = 1.3
_SMALL_PULL = 0.3
# The lasting errors narrow slowly during these first rounds.
_CAUTIOUS_ROUNDS = 4
_SPREAD_TOLERANCE = 0.5
# With this few rows a step costs next to nothing, so a round goes further than it must.
_FEW_ROWS = 200
# A round that opens with this share of the last one's gain still in sight has stalled.
_STALLED, _SLOWER = 0.8, 0.6


class NumericalError(ArithmeticError):
    """The fit reached a point where its objective is not finite."""


@dataclass(frozen=True)
class Progress:
    """Where a fit stands between rounds. `target` is a theta effect that the user fixed.

    `pace` is the share of each update of the spreads that is taken. It falls when rounds stop
    gaining, since spreads and effects can chase each other where flows have kinks. A large fit
    that has converged keeps its last round's linearisation, which is `nearby`, for the intervals.
    """

    effects: Effects
    flow: Float[Array, " link"]
    spreads: Spreads
    target: float | None
    pair_noise: PairNoise | None = None
    hold_theta: bool = True
    staged: bool = False
    last_stage: float = 0.0
    elasticity: float = 1.0
    pace: float = 1.0
    rounds: int = 0
    evaluations: int = 0
    decrement: float = math.inf
    converged: bool = False
    nearby: tuple[Response, Linearised] | None = None


def as_arrays(*values: ArrayLike) -> list[Array]:
    """Numbers as arrays, so that new values do not compile anew."""
    return [np.asarray(value) for value in values]  # pyright: ignore[reportReturnType]


def first_spreads(assumptions: Assumptions, problem: Problem) -> Spreads:
    """Dead detectors would hide one another, so one that counts only zeros starts as faulty."""
    priors = jax.device_get(assumptions.spread_priors)
    log = {name: np.log(prior.start) for name, prior in priors.items()}
    log_sd = {name: prior.log_sd for name, prior in priors.items()}
    terms, chances = problem.pairs.terms, {}
    for kind, (_, usual) in jax.device_get(assumptions.outlying).items():
        sure = np.zeros(terms[kind].shape) if kind in terms else compiled(Problem.silent)(problem)
        chances[kind] = np.where(sure, 1.0, usual)
    outliers = {kind: Outliers(*as_arrays(*[chance] * 3)) for kind, chance in chances.items()}
    return Spreads(log, log_sd, outliers, *as_arrays(0.0, False))


def first_pair_noise(assumptions: Assumptions, n_pairs: int) -> PairNoise | None:
    if not assumptions.by_pair:
        return None
    prior = PAIR_SPREADS[PAIR_SPREAD]
    log_spread = math.log(assumptions.given.get(PAIR_SPREAD, prior.start))
    return PairNoise(*as_arrays(np.zeros(n_pairs), log_spread, prior.log_sd))


@compiled
def settle(problem: Problem, effects: Effects, flow: Float[Array, " link"]) -> Equilibrium:
    return problem.settle(effects, flow, 1e-9)


@compiled
def outlook(
    behaviour: Behaviour, pairs: Pairs, effects: Effects, flow: Float[Array, " link"]
) -> tuple[Float[Array, " link"], Float[Array, ""], Float[Array, " pair"]]:
    """The link costs that travellers perceive, theta, and the demand."""
    return behaviour.link_cost(effects)(flow), behaviour.theta(effects), pairs.demand(effects)


class Standing(NamedTuple):
    """The part of `Progress` that the device works from."""

    effects: Effects
    flow: Float[Array, " link"]
    spreads: Spreads
    pair_noise: PairNoise | None
    hold_theta: Bool[Array, ""]
    elasticity: Float[Array, ""]
    pace: Float[Array, ""]

    @classmethod
    def of(cls, progress: Progress) -> "Standing":
        numbers = as_arrays(progress.hold_theta, progress.elasticity, progress.pace)
        return cls(progress.effects, progress.flow, progress.spreads, progress.pair_noise, *numbers)


def linearise_at(
    problem: Problem, assumptions: Assumptions, at: Standing
) -> tuple[Equilibrium, Response, Linearised]:
    state = settle(problem, at.effects, at.flow)
    noise = at.pair_noise and at.pair_noise.log, at.spreads.outliers.get("detector")
    found = linearise(problem, assumptions, at.effects, state, at.elasticity, at.pace, *noise)
    return state, *found


class Effort(NamedTuple):
    """How far a round goes: first with the spreads, and then with the effects."""

    most_fall: Float[Array, ""]
    spread_steps: Int[Array, ""]
    aim: Float[Array, ""]
    reduction: Float[Array, ""]
    evaluations: Int[Array, ""]


def plan_round(
    problem: Problem, assumptions: Assumptions, rounds: int, evaluations: int | None = None
) -> tuple[Effort, float]:
    """The effort, and the gain in log density below which the fit has converged."""
    n_rows = problem.n_rows - len(problem.counted) + len(problem.counted_links())
    # The posterior's own spread in log density is about half the number of rows.
    tolerance, cheap = 1e-3 * n_rows, n_rows <= _FEW_ROWS
    of_spreads = 1.0 if rounds < _CAUTIOUS_ROUNDS else 3.0, 20 if cheap else 4
    if assumptions.flat:
        return Effort(*as_arrays(*of_spreads, 1e-14, 1e-10, evaluations or 200)), tolerance / 10
    # The metric serves longer where it is only approximate to begin with.
    evaluations = evaluations or (30 if assumptions.uses_covariance else 12)
    aim = tolerance * (0.1 if cheap else 2)
    return Effort(*as_arrays(*of_spreads, aim, 0.03, evaluations)), tolerance


class Outcome(NamedTuple):
    """What the host needs of a round. `pull` is the step that theta would take if it were free."""

    descent: Descent
    pull: Float[Array, ""]
    spreads: Spreads
    pair_noise: PairNoise | None
    elasticity: Float[Array, ""]


class Basis(NamedTuple):
    """What a round stood on. It stays on the device."""

    posterior: Posterior
    linearised: tuple[Response, Linearised] | None


def round_on_device(
    problem: Problem,
    assumptions: Assumptions,
    at: Standing,
    effort: Effort,
    optimiser: optax.GradientTransformation,
) -> tuple[Outcome, Basis]:
    """A pure function. Its stages are compiled apart, so that a profile can reuse them."""
    state, response, linear = linearise_at(problem, assumptions, at)
    jacobian = response.jacobian
    limits = effort.most_fall, effort.spread_steps, at.pace
    spreads = learn_spreads(linear, problem.days, assumptions, at.spreads, *limits)
    current = posterior(problem, assumptions, at.effects, state, jacobian, linear, spreads)
    if (pair_noise := at.pair_noise) is not None:
        here = jacobian.slope, state, linear, spreads.log, pair_noise
        pair_noise = learn_pair_noise(problem, assumptions, *here, effort.spread_steps)
    settings = at.hold_theta, effort.aim, effort.reduction, effort.evaluations
    descent, pull = descend(problem, current, at.effects, state.flow, optimiser, *settings)
    outcome = Outcome(descent, pull, spreads, pair_noise, jacobian.pull.elasticity)
    return outcome, Basis(current, (response, linear) if problem.rough else None)


def fit_round(
    problem: Problem,
    assumptions: Assumptions,
    progress: Progress,
    optimiser: optax.GradientTransformation,
    max_evaluations: int | None = None,
) -> tuple[Progress, Posterior]:
    """The fit has converged when a fresh linearisation and fresh spreads no longer move it."""
    make_room()
    effort, tolerance = plan_round(problem, assumptions, progress.rounds, max_evaluations)
    at = Standing.of(progress)
    outcome, basis = in_step(round_on_device, problem, assumptions, at, effort, optimiser)
    descent, pull, spreads, pair_noise, elasticity = jax.device_get(outcome)
    if not np.isfinite([descent.value, descent.decrement, pull]).all():
        raise NumericalError

    stalled = progress.rounds > _CAUTIOUS_ROUNDS and not (progress.staged or spreads.limited)
    stalled = stalled and float(descent.first_decrement) > max(
        _STALLED * progress.decrement, tolerance
    )
    moved = replace(
        progress,
        elasticity=float(elasticity),
        pace=progress.pace * (_SLOWER if stalled else 1),
        effects=descent.point,
        flow=descent.extra,
        spreads=spreads,
        pair_noise=pair_noise,
        rounds=progress.rounds + 1,
        evaluations=progress.evaluations + int(descent.evaluations),
        decrement=float(descent.first_decrement),
        converged=bool(descent.first_decrement < 5 * tolerance)
        and bool(descent.decrement <= 2 * tolerance)
        and bool(spreads.decrement < max(_SPREAD_TOLERANCE, 2 * tolerance))
        and not spreads.limited,
    )
    staged = _stage_theta(moved, float(pull))
    staged = replace(staged, nearby=basis.linearised if staged.converged else None)
    return _keep_pull(staged, float(progress.effects["theta"])), basis.posterior


def _stage_theta(progress: Progress, pull: float) -> Progress:
    """Choose the next round's theta, and whether that round holds it."""
    theta, hold = float(progress.effects["theta"]), progress.hold_theta
    if progress.target is not None:
        wanted = min(progress.target, theta + _STAGE)
    elif not hold:
        wanted = min(max(theta, 0.0), THETA_LIMIT)
        hold = wanted != theta
    elif (theta == 0 and pull <= 0) or (theta == THETA_LIMIT and pull >= 0):
        wanted = theta
    elif abs(pull) > _SMALL_PULL and pull * progress.last_stage >= 0:
        # Gauss-Newton falls short here, since flows go as 1 / theta.
        wanted = float(np.clip(theta + np.clip(3 * pull, -_STAGE, _STAGE), 0, THETA_LIMIT))
        wanted = THETA_LIMIT if pull > 0 and wanted > THETA_LIMIT - _SMALL_PULL else wanted
    else:
        wanted, hold = theta, False
    return replace(
        progress,
        effects=progress.effects | {"theta": np.float64(wanted)},
        hold_theta=hold,
        staged=wanted != theta,
        last_stage=wanted - theta or progress.last_stage,
        converged=progress.converged and wanted == theta and hold == progress.hold_theta,
    )


def _keep_pull(progress: Progress, first: float) -> Progress:
    """Shrink the cost errors and their spreads for the rise in theta since `first`."""
    effects, log = progress.effects, dict(progress.spreads.log)
    fall = progress.elasticity * (effects["theta"] - first)
    for name in log.keys() & {f"{kind}_sd" for kind in (*COST_ERRORS, "capacity")}:
        log[name] = log[name] - fall
    effects = scale_cost_errors(effects, math.exp(-fall))
    return replace(progress, effects=effects, spreads=replace(progress.spreads, log=log))
