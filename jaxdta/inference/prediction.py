"""Run the day-to-day process on from what the filter knows of the last day.

The forecast is the path without chance, from the estimates. Its spread is that of an ensemble
whose members draw their state, their rates and each day's normal shocks. So it holds far from
equilibrium, and when the process is unstable.
"""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxdta.inference.variation import Values, Variation
from jaxdta.likelihood.linalg import invert
from jaxdta.model.autoregression import Autoregression
from jaxdta.model.demand_laws import Fixed
from jaxdta.model.learning import Learning
from jaxdta.model.process import Process, expected_share
from jaxdta.model.sparse import sum_by, take

# Route flows moved at a time, over however many members that makes.
_BATCH = 200_000


class Members(NamedTuple):
    """The last day's deviations on all links. The first member has their means.

    `memory` is that on which the last day's travellers chose. `level` is the error in a counted
    link's mean count.
    """

    flow: Float[Array, "member link"]
    memory: Float[Array, "member depth link"]
    drift: Float[Array, "member link"]
    level: Float[Array, "member link"]


class Known(NamedTuple):
    """The variances of habit, drift and level that the members stand for. The rest is unseen."""

    habit: Float[Array, " link"]
    drift: Float[Array, " link"]
    level: Float[Array, " link"]


class Paths(NamedTuple):
    """`mean` is flow plus drift. `recalled` are the costs on which each day's travellers choose."""

    mean: Float[Array, "day link"]
    variance: Float[Array, "day link"]
    recalled: Float[Array, "day link"]


@eqx.filter_jit
def last_day(
    key: PRNGKeyArray,
    model: Autoregression,
    variation: Variation,
    values: Values,
    drift: Float[Array, "link link"],
    level: Float[Array, " counted"],
    n_members: int,
) -> tuple[Members, Known]:
    """Draw the state from the filter. `model` and `drift` cover all links.

    The state is centred on what it would be if the counted links' mean counts were `level`.
    """
    seen, n, n_modes = variation.model, len(level), model.n_modes
    _, _, state, covariance = variation.filtered(values)
    state += covariance[:, -n:] @ invert(covariance[-n:, -n:])[0] @ (level - seen.mean - state[-n:])
    normal = jax.random.normal(key, (len(state), n_members)).at[:, 0].set(0)
    states = state[:, None] + _root(covariance) @ normal
    memory, pull, *habits = seen.split(states)

    # Habit and drift each fade alike on all links, so a regression carries them to the uncounted.
    tracked = jnp.concatenate([jnp.arange(n_modes), n_modes + seen.link])
    habit, of_habit = _regress(
        model.covariance[n_modes:, tracked], seen.covariance, jnp.vstack(habits)
    )
    drifted, of_drift = _regress(
        drift[:, seen.link], drift[seen.link][:, seen.link], states[-2 * n : -n]
    )
    nowhere = jnp.zeros_like(habit)
    members = Members(
        flow=(habit + model.theta * model.response[n_modes:] @ pull).T,
        memory=memory.T.reshape(n_members, -1, n_modes) @ model.modes.out_of.T,
        drift=drifted.T,
        level=nowhere.at[seen.link].set(states[-n:] - state[-n:, None]).T,
    )
    of_level = nowhere[:, 0].at[seen.link].set(jnp.diag(covariance)[-n:])
    return members, Known(of_habit, of_drift, of_level)


def _root(covariance: Float[Array, "n n"]) -> Float[Array, "n n"]:
    values, vectors = jnp.linalg.eigh(covariance)
    return vectors * jnp.sqrt(jnp.maximum(values, 0))[None]


def _regress(cross: Array, covariance: Array, given: Array) -> tuple[Array, Array]:
    """The means given some perhaps dependent values, and the variances that those explain."""
    unit = jnp.where(jnp.diag(covariance) > 1e-18, jax.lax.rsqrt(jnp.diag(covariance)), 0)
    units = jnp.outer(unit, unit)
    weights = cross @ (jnp.linalg.pinv(covariance * units, 1e-9, hermitian=True) * units)
    return weights @ given, jnp.sum(weights * cross, axis=1)


@eqx.filter_jit
def run_on(
    key: PRNGKeyArray,
    process: Process,
    share: Float[Array, " route"],
    members: Members,
    rates: Float[Array, "member 2"],
    persistence: Float[Array, ""],
    days: int,
) -> Paths:
    """Run on from routes with these `share`s of their pairs, plus the members' deviations.

    Here `members.memory` is whole and holds the last day's costs. Travellers whom `share` leaves
    out have lost their route, and choose afresh.
    """
    routes, n_members = process.routes, len(rates)

    def of_pair(values: Array) -> Array:
        return take(sum_by(values, routes.pair, routes.n_pairs), routes.pair)

    def step(member: tuple[Array, ...]) -> tuple[Array, ...]:
        share, deviation, memory, (switch, learn), by_chance, key = member
        rule = Learning(switch, learn, process.learning.memory)
        own = eqx.tree_at(lambda process: process.learning, process, rule)
        share += (1 - of_pair(share)) * own.probability(memory)
        expected = expected_share(own, share, memory)
        variance = take(process.demand, routes.pair) * (expected - (1 - switch) ** 2 * share)
        shock = by_chance * jnp.sqrt(jnp.maximum(variance, 0)) * jax.random.normal(key, share.shape)
        if isinstance(process.law, Fixed):
            shock -= expected * of_pair(shock)
        deviation = (1 - switch) * deviation + routes.link_flow(shock)
        flow = own.link_flow(expected) + deviation
        return expected, deviation, own.remember(memory, flow), flow

    def one_day(past: tuple[Array, ...], key: PRNGKeyArray) -> tuple[tuple[Array, ...], Paths]:
        *state, drift = past
        each = *state, rates, jnp.arange(n_members) > 0, jax.random.split(key, n_members)
        *moved, flow = jax.lax.map(step, each, batch_size=batch)
        drift *= persistence
        count = flow + drift + members.level
        variance = jnp.sum((count - count[:1]) ** 2, axis=0) / max(n_members - 1, 1)
        return (*moved, drift), Paths(count[0], variance, process.learning.recall(state[2][0]))

    # A divisor, so that no remainder is compiled apart.
    batch = max(
        size for size in range(1, max(_BATCH // len(share), 1) + 1) if n_members % size == 0
    )
    first = jnp.tile(share, (n_members, 1)), members.flow, members.memory, members.drift
    keys = jax.vmap(jax.random.fold_in, (None, 0))(key, jnp.arange(days))
    return jax.lax.scan(one_day, first, keys)[1]
