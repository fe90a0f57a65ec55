"""Sample route flows when each day's flows set the later days' costs and habits."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxdta.likelihood.transitions import Course, History
from jaxdta.sampling.flows import FlowSampler, random_steps

# The repeaters are cheap to update, and they hold both the flows and the switch rate back.
_HABIT_SWEEPS = 6


def first_history(key: PRNGKeyArray, sampler: FlowSampler, course: Course) -> History:
    """Feasible flows, with about as many repeaters as the switch rate suggests."""
    flows = sampler.flows(sampler.init(key, 1))[0]
    most = jnp.minimum(flows, jnp.roll(flows, 1, axis=0)) * ~course.first[:, None]
    repeaters = jnp.round(most * (1 - course.process.learning.switch_rate))
    return History(flows, repeaters.astype(flows.dtype))


def step_history(
    key: PRNGKeyArray, sampler: FlowSampler, course: Course, history: History
) -> History:
    """Try each move of a basis, and a combined one, on each day in turn. Then update the habits.

    `sampler` lends its moves. It must have been built for these days, without count error.
    """
    basis_key, combine_key, step_key, habit_key = jax.random.split(key, 4)
    (n_days, n_routes), basis = history.flows.shape, sampler.basis(basis_key)
    combined = sampler.combine(combine_key, basis)
    spread = jnp.vstack([basis.spread, jnp.zeros(n_days)])
    # Only those who choose afresh are free to move.
    spread *= jnp.sqrt(course.process.learning.switch_rate)
    steps, log_chance = random_steps(step_key, spread, 1)
    n_moves = len(basis.spread)

    def try_move(turn: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        flows, costs, log_choice = state
        move, day = turn // n_days, turn % n_days
        place = jnp.minimum(move, n_moves - 1), day
        change = jnp.zeros(n_routes, flows.dtype).at[basis.variable[place]].add(basis.change[place])
        change = jnp.where(move < n_moves, change, combined[day]) * steps[move, day, 0]
        moved = flows.at[day].add(change)
        moved_costs = costs.at[day].set(course.cost(moved[day]))
        moved_choice = course.log_choice(moved_costs)
        gain = jnp.vdot(moved - history.repeaters, moved_choice)
        gain -= jnp.vdot(flows - history.repeaters, log_choice)
        gain += _habit_gain(course, day, jnp.stack([flows, moved]), history.repeaters)
        accept = gain > log_chance[move, day, 0]
        return jax.tree.map(
            lambda new, old: jnp.where(accept, new, old), (moved, moved_costs, moved_choice), state
        )

    costs = jax.vmap(course.cost)(history.flows)
    start = history.flows, costs, course.log_choice(costs)
    flows, _, log_choice = jax.lax.fori_loop(0, (n_moves + 1) * n_days, try_move, start)
    return History(flows, _step_habits(habit_key, course, log_choice, flows, history.repeaters))


def _habit_gain(
    course: Course, day: Array, flows: Int[Array, "2 day route"], repeaters: Int[Array, "day route"]
) -> Float[Array, ""]:
    """A day's flows enter its own habits and the next day's. Day 0 follows the last, as a first."""
    n_days = len(repeaters)
    days = (day + jnp.arange(min(2, n_days))) % n_days
    of_days = jax.vmap(jax.vmap(course.log_habit), (None, 0, 0, None))
    terms = of_days(course.first[days], flows[:, days - 1], flows[:, days], repeaters[days])
    return jnp.sum(terms[1] - terms[0])


def _step_habits(
    key: PRNGKeyArray,
    course: Course,
    log_choice: Float[Array, "day route"],
    flows: Int[Array, "day route"],
    repeaters: Int[Array, "day route"],
) -> Int[Array, "day route"]:
    """Given the flows, the pairs and days are independent. Each changes one route at a time."""
    routes, before = course.process.routes, jnp.roll(flows, 1, axis=0)
    switch = course.process.learning.switch_rate
    spread = jnp.sqrt(jnp.minimum(flows, before) * (1 - switch) * switch**2)
    # Under Poisson demand the routes are independent too, but one rule serves both laws.
    order = jnp.argsort(routes.pair)
    sorted_pair = routes.pair[order]
    rank = (jnp.arange(len(order)) - jnp.searchsorted(sorted_pair, sorted_pair))[jnp.argsort(order)]
    size = jnp.bincount(routes.pair, length=routes.n_pairs)[routes.pair]

    def log_weight(repeaters: Array) -> Array:
        return jax.vmap(course.log_habit)(course.first, before, flows, repeaters)

    def try_route(turn: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        repeaters, weight = state
        steps, log_chance = random_steps(jax.random.fold_in(key, turn), spread, 1)
        change = steps[:, :, 0] * (rank == turn % size)[None]
        moved = log_weight(repeaters + change)
        gain = course.of_route(moved - weight) - change * log_choice
        change *= gain > log_chance[:, :, 0]
        taken = jax.ops.segment_sum(abs(change).T, routes.pair, routes.n_pairs).T > 0
        return repeaters + change, jnp.where(taken, moved, weight)

    start = repeaters, log_weight(repeaters)
    return jax.lax.fori_loop(0, _HABIT_SWEEPS * size.max(), try_route, start)[0]
