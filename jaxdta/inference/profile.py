"""Profiles: the best that a fit can do with one or two scalar effects held."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import equinox as eqx
import jax
import numpy as np
import optax
from jaxtyping import Array, Float

from jaxdta.inference.optimiser import Descent
from jaxdta.inference.posterior import Posterior, descend, posterior
from jaxdta.inference.priors import THETA_LIMIT, Assumptions
from jaxdta.inference.problem import Problem
from jaxdta.inference.rounds import Progress, Standing, as_arrays, linearise_at
from jaxdta.inference.terms import Effects

# The normal quantile of a 95% interval.
Z = 1.959963984540054
_BISECTIONS = 10
# A profile that stays level while some demand changes a millionfold has no end.
_RUNAWAY = math.log(1e6)
# A descent is finished when it has less than this to gain.
_FINISHED = 0.01
_MOST_EVALUATIONS = 100


class Profiler(NamedTuple):
    """Descends from nearby `flow` with all that the `posterior` leaves free."""

    problem: Problem
    posterior: Posterior
    flow: Float[Array, " link"]
    optimiser: optax.GradientTransformation
    hold_theta: bool
    tolerance: float

    def __call__(self, start: Effects, held: Mapping[str, float]) -> Descent:
        start = start | dict(zip(held, as_arrays(*map(float, held.values())), strict=True))
        settings = as_arrays(self.hold_theta, self.tolerance, 0.0, _MOST_EVALUATIONS)
        return descend(self.problem, self.posterior, start, self.flow, self.optimiser, *settings)[0]


def profile(
    problem: Problem,
    assumptions: Assumptions,
    progress: Progress,
    optimiser: optax.GradientTransformation,
    kinds: Sequence[str],
    points: Float[np.ndarray, "point kind"],
) -> tuple[Float[np.ndarray, " point"], np.ndarray]:
    """The log density at each point, less that at the mode, and whether each descent finished.

    The held effects' own priors are left out. The spreads and the routes stay as fitted.
    """
    sds = as_arrays(*[0.0] * len(kinds))
    held = eqx.tree_at(lambda old: [old.scalars[kind].sd for kind in kinds], assumptions, sds)
    held = replace(held, outlying={k: law for k, law in held.outlying.items() if k not in kinds})
    effects = progress.effects
    state, (jacobian, *_), linear = linearise_at(problem, held, Standing.of(progress))
    current = posterior(problem, held, effects, state, jacobian, linear, progress.spreads)
    hold_theta = progress.hold_theta or "theta" in kinds
    best_at = Profiler(problem, current, state.flow, optimiser, hold_theta, _FINISHED / 2)

    peak = best_at(effects, {})
    mode = np.array([float(effects[kind]) for kind in kinds])
    scaled = (points - mode) / np.ptp(points, axis=0)
    visited, starts = [0 * mode], [peak.point]
    values, finished = np.empty(len(points)), np.empty(len(points), bool)
    # Outwards from the mode, each from the nearest one done.
    for at in np.argsort(np.linalg.norm(scaled, axis=1)):
        start = starts[np.linalg.norm(visited - scaled[at], axis=1).argmin()]
        wanted = dict(zip(kinds, points[at], strict=True))
        found = best_at(start, wanted)
        if not hold_theta and not 0 <= (theta := float(found.point["theta"])) <= THETA_LIMIT:
            bounded = wanted | {"theta": min(max(theta, 0.0), THETA_LIMIT)}
            found = best_at._replace(hold_theta=True)(found.point, bounded)
        values[at], finished[at] = peak.value - found.value, found.decrement < _FINISHED
        if np.isfinite(values[at]):
            visited.append(scaled[at])
            starts.append(found.point)
    return values, finished


def theta_reach_from_zero(best_at: Profiler, effects: Effects) -> float:
    """The theta effect at which the profiled objective has risen by Z²/2, if it ever does."""
    inside = best = best_at(effects, {"theta": 0.0})
    best_cells = jax.device_get(best.point["cell"])
    low, high, trial = 0.0, math.inf, 1e-3
    # Widen until the level is crossed, then bisect.
    for _ in range(3 * _BISECTIONS):
        point = best_at(inside.point, {"theta": trial})
        if float(point.value) - float(best.value) < Z**2 / 2:
            low, inside = trial, point
        elif float(point.decrement) < _FINISHED:
            high = trial
        else:
            # A descent that did not finish proves no crossing.
            low = trial
        if abs(np.asarray(inside.point["cell"]) - best_cells).max() > _RUNAWAY:
            return math.inf
        if low == THETA_LIMIT or high - low < 2.0**-_BISECTIONS * low:
            break
        trial = min(4 * low, low + 0.5, THETA_LIMIT) if math.isinf(high) else (low + high) / 2
    return high
