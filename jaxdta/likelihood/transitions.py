"""The exact probability of days of route flows under the day-to-day process."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxdta.likelihood.exact import TINY_MEAN
from jaxdta.model.demand_laws import Fixed
from jaxdta.model.learning import Learning
from jaxdta.model.process import Process
from jaxdta.model.sparse import sum_by, take


class History(NamedTuple):
    """Consecutive days' route flows, and how many of each repeated the day before's route."""

    flows: Int[Array, "day route"]
    repeaters: Int[Array, "day route"]


class Course(NamedTuple):
    """A process over days, some of which are the `first` of a series.

    On such a day everyone chooses afresh, on the memory of `first_cost`. Later days recall that
    plus `recall` times how far each day's costs were from it. No flow may be past the end of
    `log_factorials`, which begin at that of 0.
    """

    process: Process
    first_cost: Float[Array, " link"]
    first: Bool[Array, " day"]
    recall: Float[Array, "day day"]
    log_factorials: Float[Array, " value"]

    @classmethod
    def of(
        cls,
        process: Process,
        first_cost: Float[Array, " link"],
        first: Bool[Array, " day"],
        log_factorials: Float[Array, " value"],
    ) -> "Course":
        return cls(process, first_cost, first, _recall(process.learning, first), log_factorials)

    def cost(self, flows: Int[Array, " route"]) -> Float[Array, " link"]:
        return self.process.cost(self.process.routes.link_flow(flows * 1.0))

    def log_probability(self, history: History) -> Float[Array, ""]:
        costs = jax.vmap(self.cost)(history.flows)
        of_choices = jnp.vdot(history.flows - history.repeaters, self.log_choice(costs))
        before = jnp.roll(history.flows, 1, axis=0)
        return of_choices + jax.vmap(self.log_habit)(self.first, before, *history).sum()

    def log_choice(self, costs: Float[Array, "day link"]) -> Float[Array, "day route"]:
        """The log probability of each route, for one who chooses afresh."""
        recalled = self.first_cost[None] + self.recall @ (costs - self.first_cost[None])
        choose = jax.vmap(self.process.choice.probabilities, (None, 0))
        return jnp.log(jnp.maximum(choose(self.process.routes, recalled), TINY_MEAN))

    def log_habit(
        self,
        first: Bool[Array, ""],
        before: Int[Array, " route"],
        flows: Int[Array, " route"],
        repeaters: Int[Array, " route"],
    ) -> Float[Array, " pair"]:
        """The rest of a day's log probability: who repeats, and how many choose afresh."""
        process, switch = self.process, self.process.learning.switch_rate
        leaving, choosing = jnp.where(first, 0, before) - repeaters, flows - repeaters
        parts, log_factorial = jnp.stack([leaving, choosing, repeaters]), self._log_factorial
        of_route = log_factorial(leaving + repeaters) - log_factorial(parts).sum(axis=0)
        of_route += leaving * jnp.log(switch) + repeaters * jnp.log(
            jnp.maximum(1 - switch, TINY_MEAN)
        )
        possible = (parts >= 0).all(axis=0) & (flows < len(self.log_factorials))
        pair, n_pairs = process.routes.pair, process.routes.n_pairs
        trips = sum_by(choosing, pair, n_pairs)
        total = sum_by(jnp.where(possible, of_route, -jnp.inf), pair, n_pairs)
        if isinstance(process.law, Fixed):
            return total + log_factorial(trips)
        mean = jnp.maximum(jnp.where(first, 1, switch) * process.demand, TINY_MEAN)
        return total + trips * jnp.log(mean) - mean

    def _log_factorial(self, values: Array) -> Array:
        return take(self.log_factorials, jnp.clip(values, 0, len(self.log_factorials) - 1))

    def of_route(self, values: Array) -> Array:
        """Each day's values for pairs, repeated for their routes."""
        return take(values.T, self.process.routes.pair).T


def _recall(learning: Learning, first: Bool[Array, " day"]) -> Float[Array, "day day"]:
    """Memory is linear, so it is enough to follow a unit of cost from each day."""

    def next_day(memory: Array, day: tuple[Array, Array]) -> tuple[Array, Array]:
        begins, unit = day
        memory = jnp.where(begins, 0, memory)
        return learning.remember(memory, unit), learning.recall(memory)

    blank = learning.settled(jnp.zeros(len(first)))
    return jax.lax.scan(next_day, blank, (first, jnp.eye(len(first))))[1]
