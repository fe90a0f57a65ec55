"""The likelihood of the day-to-day autoregression, by a Kalman filter.

The state is that of `model.autoregression`, followed by the readings' drift and their lasting
error if there are any. The filter carries how much of the stationary covariance the past
explains. That just fades between readings, so a gap of any length costs one step.
"""

import math
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy.linalg import block_diag, solve_triangular
from jaxtyping import Array, Float

from jaxdta.compiled import compiled
from jaxdta.likelihood.linalg import cholesky, cross_product
from jaxdta.likelihood.timeline import Timeline
from jaxdta.model.autoregression import Autoregression
from jaxdta.model.sparse import require_shape
from jaxdta.precision import require_double_precision


class Disturbance(eqx.Module):
    """The covariances of what is added to the process's readings, and does not feed back.

    `daily` is independent between days. `drift` keeps the share `persistence` of itself from one
    day to the next. `lasting` is shared by all days and series. A series starts from the
    stationary law, moved off it by `start_sd` times the spread of a day's flows.
    """

    daily: Float[Array, "reading reading"] | None = None
    drift: Float[Array, "reading reading"] | None = None
    persistence: Float[Array, ""] | float = 0.0
    lasting: Float[Array, "reading reading"] | None = None
    start_sd: Float[Array, ""] | float = 0.0


class Filtered(NamedTuple):
    """Each day's log density and expected readings given the days before, and the last state."""

    log_density: Float[Array, " day"]
    expected: Float[Array, "day reading"]
    state: Float[Array, " state"]
    covariance: Float[Array, "state state"]


@compiled
def kalman_log_likelihood(
    model: Autoregression, timeline: Timeline, disturbance: Disturbance | None = None
) -> Float[Array, ""]:
    """The log density of the readings, with all constants; -inf if the process is unstable.

    Without `daily` noise, no day's readings may follow from one another (`independent_counts`).
    """
    return kalman_filter(model, timeline, disturbance).log_density.sum()


@compiled
def kalman_filter(
    model: Autoregression, timeline: Timeline, disturbance: Disturbance | None = None
) -> Filtered:
    """Filter the readings day by day. See `kalman_log_likelihood`."""
    require_double_precision()
    extra, n, core = disturbance or Disturbance(), len(model.mean), model.n_core
    require_shape("The readings", timeline.values, len(timeline.kind), n)
    layers = [(extra.drift, extra.persistence, False), (extra.lasting, 1.0, True)]
    layers = [layer for layer in layers if layer[0] is not None]
    stationary = block_diag(model.stationary(), *(layer[0] for layer in layers))
    off_start = jnp.pad(extra.start_sd**2 * _displaced(model), (0, n * len(layers)))
    gaps = timeline.gaps
    rates = [(1.0 - model.learning.switch_rate, False), *(layer[1:] for layer in layers)]
    fades = jnp.stack([((gaps > 0) | lasts) * jnp.power(rate, gaps) for rate, lasts in rates])
    powers = _powers(jnp.where(model.stable(), model.transition(), 0), timeline)

    def read(state: Array) -> Array:
        added = state[core + n :].reshape(len(layers), n, *state.shape[1:])
        return model.read(state) + added.sum(axis=0)

    # Recomputing a day for the gradient leaves one covariance a day to store.
    @jax.checkpoint  # pyright: ignore[reportPrivateImportUsage]
    def step(past: tuple[Array, Array], day: tuple[Array, Array, Array]) -> tuple[tuple, tuple]:
        values, seen, kind = day
        fade = jnp.repeat(fades[:, kind], n)[:, None]

        def advance(state: Array) -> Array:
            return jnp.vstack([powers[kind] @ state[:core], fade * state[core:]])

        state = advance(past[0][:, None])[:, 0]
        explained = advance(advance(past[1]).T) - (gaps[kind] == 0) * off_start
        cross = seen[:, None] * read(stationary - explained)
        spread = read(cross.T) + (0 if extra.daily is None else extra.daily)
        factor = cholesky(jnp.where(jnp.outer(seen, seen), spread, jnp.eye(n)))
        expected = model.mean + read(state)
        surprise = seen * (values - expected)
        white = solve_triangular(factor, jnp.column_stack([surprise, cross]), lower=True)
        surprise, gain = white[:, 0], white[:, 1:]
        deviance = surprise @ surprise + seen.sum() * math.log(2 * math.pi)
        log_density = -deviance / 2 - jnp.log(jnp.diag(factor)).sum()
        return (state + surprise @ gain, explained + cross_product(gain)), (log_density, expected)

    nothing = jnp.zeros(len(stationary)), jnp.zeros_like(stationary)
    days = timeline.values, timeline.seen, timeline.kind
    (state, explained), (log_density, expected) = jax.lax.scan(step, nothing, days)
    log_density = jnp.where(model.stable(), log_density, -jnp.inf)
    return Filtered(log_density, expected, state, stationary - explained)


def _displaced(model: Autoregression) -> Float[Array, "state state"]:
    """The covariance of a start whose flows, and apart from them its memory, are a day's spread."""
    n, depth = model.n_modes, model.learning.depth
    memory = jnp.tile(model.covariance[:n, :n], (depth, depth))
    return block_diag(memory, jnp.zeros((n, n)), model.covariance)


def _powers(matrix: Float[Array, "n n"], timeline: Timeline) -> Float[Array, "kind n n"]:
    """The matrix to the power of each gap, by squaring; zero where a series begins."""
    gaps = timeline.gaps[:, None, None]

    def square(products: tuple[Array, Array], bit: Array) -> tuple[tuple[Array, Array], None]:
        powers, base = products
        return (jnp.where(gaps >> bit & 1, powers @ base, powers), base @ base), None

    first = (gaps > 0) * jnp.eye(len(matrix))[None]
    return jax.lax.scan(square, (first, matrix), jnp.arange(timeline.bits))[0][0]
