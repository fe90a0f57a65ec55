"""The saddlepoint log-likelihood of counts of Poisson route flows.

With K the counts' cumulant function and K'(s) = x, log f(x) ≈ K(s) - s x - ½ log det 2π K''(s).
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Bool, Float, Int
from scipy import special

from jaxdta.compiled import compiled
from jaxdta.devices import on_accelerator
from jaxdta.likelihood.exact import TINY_MEAN, without_padding
from jaxdta.likelihood.linalg import add_diagonal, cholesky
from jaxdta.model.count_error import CountError
from jaxdta.model.moments import LinkIndex, index_links
from jaxdta.model.sparse import sum_by
from jaxdta.network.feasibility import (
    Matrix,
    dense_counts_matrix,
    is_feasible,
    possible_columns,
    raise_conflict,
    whole_counts,
)
from jaxdta.network.lattice import reduce_columns
from jaxdta.network.route_set import RouteSet
from jaxdta.precision import require_double_precision

_MAX_STEPS = 200
# Newton's method stops after a step that gains less than this, which squares the error again.
_TOLERANCE = 1e-12
_RIDGE = 1e-12
# Entries of K'' worked on at a time, over however many days that makes.
_BATCH = 1_000_000
# On a CPU, jaxlib shares a batch of 200,000 operations among threads, and can then deadlock.
_CPU_OPERATIONS = 50_000
# A false slope of this, times the root of the days, moves an estimate by half a standard error.
_MOST_SLOPE = 0.3


class Day(NamedTuple):
    """Counts of which the `free` ones enter the saddlepoint. The `empty` ones are exactly zero.

    A kind of route is `possible` unless the counts force its flow to zero.
    """

    counts: Float[Array, "*day link"]
    free: Bool[Array, "*day link"]
    empty: Bool[Array, "*day link"]
    possible: Bool[Array, "*day kind"]


class SaddlepointDays(eqx.Module):
    """The distinct days and their `repeats`. `constant` allows for counts that skip numbers."""

    links: LinkIndex
    days: Day
    repeats: Float[Array, " day"]
    constant: Float[Array, ""]
    with_error: bool = eqx.field(static=True)


def arrange_saddlepoint(
    routes: RouteSet,
    links: Int[np.ndarray, " link"],
    values: Float[np.ndarray, "day link"],
    *,
    with_error: bool = False,
) -> SaddlepointDays:
    """Arrange counts on `links`, with NaN for a missing one.

    Unless they come `with_error`, raises `InputError` if no flows produce them.
    """
    require_double_precision()
    index = index_links(routes, links)
    counts, first, repeats = np.unique(
        whole_counts(values), axis=0, return_index=True, return_counts=True
    )
    members = np.unique(index.merged_row, return_index=True)[1]
    free, possible, constant = counts > 0, np.ones((len(counts), len(members)), bool), 0.0
    if not with_error:
        matrix = dense_counts_matrix(routes.incidence[members][:, links])
        for day in np.argsort(first):
            free[day], possible[day], log_index = _face(int(first[day]), matrix, counts[day])
            constant += repeats[day] * log_index
    days = Day(*jax.device_put((np.where(free, counts, 0.0), free, counts == 0, possible)))
    numbers = jax.device_put((repeats.astype(float), np.float64(constant)))
    return SaddlepointDays(index, days, *numbers, with_error=with_error)


def _face(day: int, matrix: Matrix, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Without the routes that must be empty, and then dependent links, the counts are interior."""
    links = np.flatnonzero(counts >= 0)
    matrix, target = matrix[links], counts[links]
    if not is_feasible(matrix, target):
        raise_conflict(day, matrix, target, links)
    possible = possible_columns(matrix, target)
    lattice = reduce_columns(matrix[:, possible])
    return np.isin(np.arange(len(counts)), links[lattice.rows]), possible, lattice.log_index()


@compiled
def saddlepoint_log_likelihood(
    route_flow: Float[Array, " route"], days: SaddlepointDays, error: CountError | None = None
) -> Float[Array, ""]:
    """The approximate log probability of the counts. It is -inf if a saddlepoint is not found.

    With an `error`, each link needs some chance of a missed or a spurious vehicle.
    """
    require_double_precision()
    if days.with_error != (error is not None):
        raise ValueError("Give an error if, and only if, the days were arranged with_error.")
    return days.repeats @ _each_day(_log_probability, route_flow, days, error) + days.constant


def unsound_links(
    route_flow: Float[Array, " route"], days: SaddlepointDays
) -> Bool[np.ndarray, " link"]:
    """The links whose counts follow so closely from others' that the saddlepoint misleads.

    Near its mean, a difference of Poisson flows with variance v has the probability e^-v I₀(v).
    The saddlepoint has 1 / √(2πv), which grows without limit and so draws estimates to v = 0.
    """
    variance = np.nan_to_num(_conditional_variances(route_flow, days))
    false_slope = 1 / 2 - variance * (1 - special.i1e(variance) / special.i0e(variance))
    repeats = np.asarray(days.repeats)
    n_days = repeats @ np.asarray(days.days.free | days.days.empty)
    return repeats @ np.maximum(false_slope, 0) > _MOST_SLOPE * np.sqrt(n_days)


@compiled
def _conditional_variances(
    route_flow: Float[Array, " route"], days: SaddlepointDays
) -> Float[Array, "day link"]:
    """Of each count given those before it. No whole-number sum varies less than the least."""
    return _each_day(lambda one: jnp.diag(_saddlepoint(one)[1]) ** 2, route_flow, days, None)


def _each_day(
    function: Callable[["_Cumulant"], Array],
    route_flow: Float[Array, " route"],
    days: SaddlepointDays,
    error: CountError | None,
) -> Float[Array, "day *result"]:
    links, (n_days, n_links) = days.links, days.days.counts.shape
    route_flow = without_padding(route_flow, len(links.pair))
    mean = sum_by(route_flow, links.merged_row, days.days.possible.shape[1])
    if error is not None:
        error = jax.tree.map(lambda part: jnp.broadcast_to(part, n_links).astype(float), error)

    def one_day(day: Day) -> Array:
        return function(_Cumulant(links, mean, day, error))

    most_days = _BATCH // n_links**2 if on_accelerator() else _CPU_OPERATIONS // n_links**3
    # Whole batches, so that no remainder is compiled apart.
    n_batches = -(-n_days // max(most_days, 1))
    size = -(-n_days // n_batches)
    padded = jax.tree.map(lambda part: part[np.arange(n_batches * size) % n_days], days.days)
    return jax.lax.map(one_day, padded, batch_size=size)[:n_days]


class _Cumulant(NamedTuple):
    """K(s) = Σ λ_r (Π_i g_i^A_ir - 1) + Σ spurious_i (e^s_i - 1), g = missed + (1 - missed) e^s.

    On an empty link s is -inf, and on one that is not counted it is 0.
    """

    links: LinkIndex
    mean: Float[Array, " kind"]
    day: Day
    error: CountError | None

    def along_routes(self, values: Float[Array, " link"]) -> Float[Array, " kind"]:
        return self.links.merged.dot(values, len(self.mean))

    def at(self, tilt: Float[Array, " link"]) -> tuple[Array, Array, Array]:
        """K(s) - s x, and its two derivatives, in which the links that are not free stand apart."""
        count, free, empty, possible = self.day
        log_factor, seen, spurious, value = tilt * free, free * 1.0, 0.0, -tilt @ count
        if self.error is not None:
            missed, rate = jnp.asarray(self.error.missed), jnp.asarray(self.error.spurious)
            growth = jnp.where(empty, 0, jnp.exp(log_factor))
            factor = jnp.maximum(missed + (1 - missed) * growth, TINY_MEAN)
            log_factor, seen = jnp.log(factor), jnp.where(free, 1 - missed / factor, 0)
            spurious, value = free * rate * growth, value + rate @ (growth - 1)
        exponent = jnp.where(possible, self.along_routes(log_factor), -jnp.inf)
        tilted = self.mean * jnp.exp(exponent)
        flow = self.links.merged.weighted_sum(tilted)
        curvature = self.links.overlaps.gram(tilted) * jnp.outer(seen, seen)
        curvature = add_diagonal(curvature, seen * (1 - seen) * flow + spurious + ~free)
        return value + jnp.sum(tilted - self.mean), seen * flow + spurious - count, curvature


def _log_probability(cumulant: _Cumulant) -> Float[Array, ""]:
    tilt, factor, found = _saddlepoint(jax.lax.stop_gradient(cumulant))
    # These steps leave the solution where it is, and each makes one more of its derivatives exact.
    for _ in range(2):
        tilt -= cho_solve((factor, True), cumulant.at(tilt)[1])
    value, _, curvature = cumulant.at(tilt)
    value -= jnp.log(jnp.diag(cholesky(curvature))).sum()
    value -= cumulant.day.free.sum() * math.log(2 * math.pi) / 2
    return jnp.where(found & jnp.isfinite(value), value, -jnp.inf)


def _saddlepoint(cumulant: _Cumulant) -> tuple[Array, Array, Array]:
    """Damped Newton steps. Gives s, the Cholesky factor of K''(s), and whether they converged."""

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        tilt, _, gain, _, steps = state
        _, excess, curvature = cumulant.at(tilt)
        factor = cholesky(add_diagonal(curvature, _RIDGE * jnp.diag(curvature)))
        direction = -cho_solve((factor, True), excess)
        if cumulant.error is None:
            rise = jnp.max(cumulant.along_routes(direction) * cumulant.day.possible)
        else:
            rise = jnp.maximum(cumulant.along_routes(abs(direction)).max(), direction.max())
        # Curvature grows by at most e^rise on the way, so a step this long always descends.
        length = jnp.where(rise > 1e-8, jnp.log1p(rise) / rise, 1)
        return tilt + length * direction, factor, -excess @ direction, gain, steps + 1

    def unfinished(state: tuple[Array, ...]) -> Array:
        # One step past convergence, so that the factor is that of the solution.
        *_, earlier_gain, steps = state
        return (earlier_gain > _TOLERANCE) & (steps < _MAX_STEPS)

    n, endless = len(cumulant.day.counts), jnp.full((), jnp.inf)
    start = jnp.zeros(n), jnp.eye(n), endless, endless, jnp.zeros((), int)
    tilt, factor, gain, *_ = jax.lax.while_loop(unfinished, step, start)
    return tilt, factor, gain <= _TOLERANCE
