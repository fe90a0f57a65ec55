"""The day-to-day process: its draws, and each day's moments given the days before."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxdta.compiled import compiled
from jaxdta.model.choice import Logit
from jaxdta.model.costs import LinkCost
from jaxdta.model.demand_laws import DemandLaw, Fixed, Poisson
from jaxdta.model.equilibrium import Equilibrium, equilibrium
from jaxdta.model.learning import Learning
from jaxdta.model.moments import LinkIndex, link_moments
from jaxdta.model.route_index import RouteIndex
from jaxdta.model.simulation import sample_route_flows
from jaxdta.model.sparse import sum_by, take
from jaxdta.precision import require_double_precision

_POWER_STEPS = 200


class Process(eqx.Module):
    """Travellers who learn costs from day to day.

    Under `Fixed` demand those who reconsider choose again. Under `Poisson` demand they leave, and
    Poisson(switch_rate × demand) newcomers choose. No other law has such a process.
    """

    routes: RouteIndex
    cost: LinkCost
    choice: Logit
    demand: Float[Array, " pair"]
    law: DemandLaw
    learning: Learning

    def __check_init__(self) -> None:
        if not isinstance(self.law, Fixed | Poisson):
            raise ValueError("The day-to-day process needs Fixed or Poisson demand.")

    def equilibrium(self, start: Float[Array, " link"] | None = None) -> Equilibrium:
        """The flows at which the process would rest, but for chance."""
        return equilibrium(self.routes, self.cost, self.choice, self.demand, start)

    def probability(self, memory: Float[Array, "depth link"]) -> Float[Array, " route"]:
        """How those with this memory choose, if they choose afresh."""
        return self.choice.probabilities(self.routes, self.learning.recall(memory))

    def remember(
        self, memory: Float[Array, "depth link"], flow: Float[Array, " link"]
    ) -> Float[Array, "depth link"]:
        return self.learning.remember(memory, self.cost(flow))

    def link_flow(self, share: Float[Array, " route"]) -> Float[Array, " link"]:
        """The flows if each route has this share of its pair's mean demand."""
        return self.routes.link_flow(take(self.demand, self.routes.pair) * share)


class Day(NamedTuple):
    """The Markov state: a day's route flows, and the memory with that day's costs in it."""

    route_flow: Float[Array, " route"]
    memory: Float[Array, "depth link"]


def first_day(key: PRNGKeyArray, process: Process, cost: Float[Array, " link"]) -> Day:
    """Draw a day on which everyone chooses afresh, on these remembered link costs."""
    memory = process.learning.settled(cost)
    probability = process.probability(memory)
    flow = sample_route_flows(key, process.routes, process.demand, probability, process.law)
    return Day(flow, process.remember(memory, process.routes.link_flow(flow)))


def next_day(key: PRNGKeyArray, process: Process, day: Day) -> Day:
    """Draw the next day: Binomial(route flow, 1 - switch_rate) repeat, and the others choose."""
    routes, switch = process.routes, process.learning.switch_rate
    leave_key, choose_key = jax.random.split(key)
    leaving = jax.random.binomial(leave_key, day.route_flow, switch)
    choosing = switch * process.demand
    if isinstance(process.law, Fixed):
        choosing = sum_by(leaving, routes.pair, routes.n_pairs)
    probability = process.probability(day.memory)
    flow = day.route_flow - leaving
    flow += sample_route_flows(choose_key, routes, choosing, probability, process.law)
    return Day(flow, process.remember(day.memory, routes.link_flow(flow)))


@compiled
def sample_days(
    key: PRNGKeyArray, process: Process, start: Day, days: int
) -> tuple[Day, Float[Array, "day link"]]:
    """Draw the days after `start`: the last of them, and all their link flows."""
    require_double_precision()

    def step(day: Day, key: PRNGKeyArray) -> tuple[Day, Array]:
        day = next_day(key, process, day)
        return day, process.routes.link_flow(day.route_flow)

    return jax.lax.scan(step, start, jax.random.split(key, days))


@compiled
def memory_after(
    process: Process, cost: Float[Array, " link"], flows: Float[Array, "day link"]
) -> Float[Array, "depth link"]:
    """The memory of those who began with `cost` in mind, and then met these days' flows."""

    def step(memory: Array, flow: Array) -> tuple[Array, None]:
        return process.remember(memory, flow), None

    return jax.lax.scan(step, process.learning.settled(cost), flows)[0]


def expected_share(
    process: Process, share: Float[Array, " route"], memory: Float[Array, "depth link"]
) -> Float[Array, " route"]:
    """Tomorrow's mean route flows over mean demand, given today's `share` and `memory`."""
    return share + process.learning.switch_rate * (process.probability(memory) - share)


def conditional_moments(
    process: Process,
    links: LinkIndex,
    share: Float[Array, " route"],
    memory: Float[Array, "depth link"],
) -> tuple[Float[Array, " link"], Float[Array, "link link"]]:
    """The exact mean and covariance of tomorrow's flows on `links`.

    `share` is today's route flows over their pairs' mean demand. With Σ the covariance of
    `link_moments`, tomorrow's is Σ(expected share) - (1 - switch_rate)² Σ(share).
    """
    expected = expected_share(process, share, memory)
    mean, fresh = link_moments(links, process.demand, expected, process.law)
    _, repeated = link_moments(links, process.demand, share, process.law)
    return mean, fresh - (1 - process.learning.switch_rate) ** 2 * repeated


@compiled
def stability_margin(process: Process, flow: Float[Array, " link"]) -> Float[Array, ""]:
    """1 less the feedback at the equilibrium `flow` over its bound. Below 0, deviations grow.

    The feedback is the largest eigenvalue of theta D^½ Ψ D^½, found without forming the matrix.
    """
    slope = process.cost.slope(flow)
    root = jnp.where(slope > 0, jnp.sqrt(jnp.where(slope > 0, slope, 1)), 0)

    def loading(cost: Array) -> Array:
        return process.link_flow(process.choice.probabilities(process.routes, cost))

    _, respond = jax.linearize(loading, process.cost(flow))

    def iterate(_: Array, vector: Array) -> Array:
        moved = jax.lax.stop_gradient(-root * respond(root * vector))
        return moved / jnp.maximum(jnp.linalg.norm(moved), 1e-150)

    guess = jax.random.normal(jax.random.key(0), flow.shape)
    leading = root * jax.lax.stop_gradient(jax.lax.fori_loop(0, _POWER_STEPS, iterate, guess))
    return 1 + leading @ respond(leading) * process.learning.amplification()
