"""The exact probability of days of route flows under the day-to-day process."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxdta.likelihood.exact import TINY_MEAN
from jaxdta.model.demand_laws import Fixed
from jaxdta.model.process import Process
from jaxdta.model.sparse import sum_by, take


class History(NamedTuple):
    """Consecutive days' route flows, and how many of each repeated the day before's route."""

    flows: Int[Array, "day route"]
    repeaters: Int[Array, "day route"]


class Course(NamedTuple):
    """A process over days, some of which are the `first` of a series.

    On such a day everyone chooses afresh, on the memory of `first_cost`. No flow may be past the
    end of `log_factorials`, which begin at that of 0.
    """

    process: Process
    first_cost: Float[Array, " link"]
    first: Bool[Array, " day"]
    log_factorials: Float[Array, " value"]

    def cost(self, flows: Int[Array, " route"]) -> Float[Array, " link"]:
        return self.process.cost(self.process.routes.link_flow(flows * 1.0))

    def log_probability(self, history: History) -> Float[Array, ""]:
        log_choice = self.log_choice(self.recalled(history.flows))
        of_choices = jnp.vdot(history.flows - history.repeaters, log_choice)
        before = jnp.roll(history.flows, 1, axis=0)
        return of_choices + jax.vmap(self.log_habit)(self.first, before, *history).sum()

    def recalled(self, flows: Int[Array, "day route"]) -> Float[Array, "day link"]:
        """The costs that each day's travellers choose on."""
        first_cost = self.first_cost[None]
        return first_cost + self.recall(jax.vmap(self.cost)(flows) - first_cost)

    def recall(self, extra: Float[Array, "day column"]) -> Float[Array, "day column"]:
        """How much each day recalls of the days' extra costs. Memory is linear in them."""
        learning = self.process.learning

        def next_day(memory: Array, day: tuple[Array, Array]) -> tuple[Array, Array]:
            begins, cost = day
            memory = jnp.where(begins, 0, memory)
            return learning.remember(memory, cost), learning.recall(memory)

        return jax.lax.scan(next_day, learning.settled(0 * extra[0]), (self.first, extra))[1]

    def log_choice(self, recalled: Float[Array, "day link"]) -> Float[Array, "day route"]:
        """The log probability of each route, for one who chooses afresh."""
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
        routes = self.process.routes
        total = sum_by(self._log_ways(first, before, flows, repeaters), routes.pair, routes.n_pairs)
        if not isinstance(self.process.law, Fixed):
            return total - self._newcomers(first)
        return total + self._log_factorial(sum_by(flows - repeaters, routes.pair, routes.n_pairs))

    def by_repeaters(
        self, flows: Int[Array, "day route"], most: int
    ) -> tuple[Float[Array, "repeaters day route"], Float[Array, ""]]:
        """Under Poisson demand: each flow's log weight if fewer than `most` repeat, and the rest.

        Given the flows the repeaters are independent, so they can be summed out or drawn at once.
        """
        log_choice, before = self.log_choice(self.recalled(flows)), jnp.roll(flows, 1, axis=0)

        def weights(number: Array) -> Array:
            repeaters = jnp.full_like(flows, number)
            ways = jax.vmap(self._log_ways)(self.first, before, flows, repeaters)
            return ways + (flows - repeaters) * log_choice

        return jax.vmap(weights)(jnp.arange(most)), -jax.vmap(self._newcomers)(self.first).sum()

    def _newcomers(self, first: Bool[Array, ""]) -> Float[Array, " pair"]:
        switch = jnp.where(first, 1, self.process.learning.switch_rate)
        return jnp.maximum(switch * self.process.demand, TINY_MEAN)

    def _log_ways(self, first: Array, before: Array, flows: Array, repeaters: Array) -> Array:
        """The part of `log_habit` that each route has to itself."""
        switch = self.process.learning.switch_rate
        leaving, choosing = jnp.where(first, 0, before) - repeaters, flows - repeaters
        parts = jnp.stack([leaving, choosing, repeaters])
        ways = self._log_factorial(leaving + repeaters) - self._log_factorial(parts).sum(axis=0)
        ways += leaving * jnp.log(switch) + repeaters * jnp.log(jnp.maximum(1 - switch, TINY_MEAN))
        if not isinstance(self.process.law, Fixed):
            ways += choosing * take(jnp.log(self._newcomers(first)), self.process.routes.pair)
        possible = (parts >= 0).all(axis=0) & (flows < len(self.log_factorials))
        return jnp.where(possible, ways, -jnp.inf)

    def _log_factorial(self, values: Array) -> Array:
        return take(self.log_factorials, jnp.clip(values, 0, len(self.log_factorials) - 1))

    def of_route(self, values: Array) -> Array:
        """Each day's values for pairs, repeated for their routes."""
        return take(values.T, self.process.routes.pair).T
