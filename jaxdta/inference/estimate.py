"""The numbers that a finished fit reports."""

import math
from dataclasses import dataclass

import equinox as eqx
import jax
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from jaxdta.inference.insight import Insight, insight
from jaxdta.inference.laplace import Variances, laplace, link_space
from jaxdta.inference.optimiser import Descent
from jaxdta.inference.posterior import Posterior, descend
from jaxdta.inference.priors import THETA_LIMIT
from jaxdta.inference.problem import Effects, Problem
from jaxdta.inference.rounds import Progress, on_device, settle
from jaxdta.model.equilibrium import Equilibrium

# The normal quantile of a 95% interval.
Z = 1.959963984540054
_PROFILE_STEPS = 10
# A profile that stays level while some demand changes a millionfold has no end.
_RUNAWAY = math.log(1e6)


@dataclass(frozen=True, eq=False)
class Estimate:
    """Host copies of the mode and its variances. `sound` is false if any could not be computed.

    `prior_variance` is that of a pair's total effect. `informative` lists the links whose counts
    were used. `theta_interval` is on the scale of the theta effect.
    """

    effects: Effects
    demand: Float[np.ndarray, " pair"]
    flow: Float[np.ndarray, " link"]
    variances: Variances
    prior_variance: Float[np.ndarray, " pair"]
    insight: Insight
    informative: Int[np.ndarray, " counted"]
    theta_interval: tuple[float, float]
    log_likelihood: float
    sound: bool


def estimate(
    problem: Problem,
    posterior: Posterior,
    progress: Progress,
    optimiser: optax.GradientTransformation,
) -> Estimate:
    effects = progress.effects
    state = settle(problem, effects, progress.flow)
    at_mode = _at_mode(problem, posterior, effects, state)
    demand, log_likelihood, variances, insights = jax.device_get(at_mode)
    failed = any(np.isnan(variance).any() for variance in variances)
    variances = jax.tree.map(lambda part: np.where(np.isnan(part), np.inf, part), variances)

    theta, reach = float(effects.theta), Z * math.sqrt(variances.theta)
    lower, upper = max(theta - reach, 0.0), theta + reach
    if progress.target is None and theta == 0:
        upper = _profile_from_zero(problem, posterior, effects, state.flow, optimiser)
    elif progress.target is None and theta == THETA_LIMIT:
        upper = math.inf
    return Estimate(
        effects=jax.device_get(effects),
        demand=demand,
        flow=np.asarray(state.flow),
        variances=variances,
        prior_variance=jax.device_get(problem.pairs).total_variance(
            jax.device_get(posterior.expected_variances)
        ),
        insight=insights,
        informative=np.asarray(problem.counted),
        theta_interval=(lower, upper),
        log_likelihood=float(log_likelihood),
        sound=bool(state.converged) and math.isfinite(log_likelihood) and not failed,
    )


@eqx.filter_jit
def _at_mode(
    problem: Problem, posterior: Posterior, effects: Effects, state: Equilibrium
) -> tuple[Array, Array, Variances, Insight]:
    log_likelihood = posterior.noise.log_likelihood(problem, effects, state)
    space = link_space(problem, posterior, effects, state.flow)
    variances = laplace(problem, posterior, space, effects, state)
    insights = insight(problem, posterior, space, effects, state.flow)
    return problem.pairs.demand(effects), log_likelihood, variances, insights


def _profile_from_zero(
    problem: Problem,
    posterior: Posterior,
    effects: Effects,
    flow: Float[Array, " link"],
    optimiser: optax.GradientTransformation,
) -> float:
    """The theta effect at which the profiled objective has risen by Z²/2, if it ever does."""
    settings = on_device(True, 1e-6, 0.0, 100)

    def profile(theta: float, start: Effects) -> Descent:
        start = start._replace(theta=jax.device_put(np.float64(theta)))
        return descend(problem, posterior, start, flow, optimiser, *settings)[0]

    inside = best = profile(0.0, effects)
    best_cells = np.asarray(best.point.cell)
    low, high, trial = 0.0, math.inf, 1e-3
    # Widen until the level is crossed, then bisect.
    for _ in range(3 * _PROFILE_STEPS):
        point = profile(trial, inside.point)
        rise, unfinished = float(point.value) - float(best.value), float(point.decrement)
        if rise < Z**2 / 2:
            low, inside = trial, point
        elif unfinished < 0.01:
            high = trial
        else:
            # A descent that did not finish proves no crossing.
            low = trial
        if abs(np.asarray(inside.point.cell) - best_cells).max() > _RUNAWAY:
            return math.inf
        if low == THETA_LIMIT or high - low < 2.0**-_PROFILE_STEPS * low:
            break
        trial = min(4 * low, low + 0.5, THETA_LIMIT) if math.isinf(high) else (low + high) / 2
    return high
