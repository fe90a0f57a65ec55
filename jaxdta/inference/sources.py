"""Evidence besides link counts, each kind a likelihood term and some rows of the linear model."""

from abc import abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float, Int

from jaxdta.inference.behaviour import Behaviour
from jaxdta.inference.congestion import Active
from jaxdta.inference.indices import Indices
from jaxdta.inference.terms import Effects
from jaxdta.likelihood.linalg import add_diagonal, cholesky, normal_log_density
from jaxdta.likelihood.other_sources import route_sample_log_likelihood
from jaxdta.model.sparse import sum_by

# No time or total is taken to be more precise than this share of itself.
_LEAST_ERROR = 1e-3
_RIDGE = 1e-7

# From the effects, the link flows and the links' disutilities, theta × cost.
Predict = Callable[[Effects, Float[Array, " link"], Float[Array, " link"]], Float[Array, " row"]]


class Readings(NamedTuple):
    """A source near one point, as independent normal observations of `predict`.

    `lasting` has each row's variance from a lasting error of spread 1, under that spread's name.
    """

    predict: Predict
    residual: Float[Array, " row"]
    variance: Float[Array, " row"]
    lasting: dict[str, Float[Array, " row"]]


class Source(eqx.Module):
    """Data with one row for each of `links`."""

    links: Int[Array, " row"]

    @abstractmethod
    def readings(
        self, indices: Indices, behaviour: Behaviour, effects: Effects, flow: Float[Array, " link"]
    ) -> Readings: ...

    def log_likelihood(
        self,
        indices: Indices,
        behaviour: Behaviour,
        effects: Effects,
        flow: Float[Array, " link"],
        factor: Float[Array, "row row"],
    ) -> Float[Array, ""]:
        """`factor` is the Cholesky factor of the rows' covariance, lasting errors included."""
        return normal_log_density(self.readings(indices, behaviour, effects, flow).residual, factor)


class Summarised(Source):
    """Each row's typical `value` over `number` days, and the `scatter` of one day about it."""

    value: Float[Array, " row"]
    scatter: Float[Array, " row"]
    number: Float[Array, " row"]

    def variance(self, least_scatter: Float[Array, " row"]) -> Float[Array, " row"]:
        return jnp.maximum(self.scatter, least_scatter) / self.number


class Times(Summarised):
    """Log travel times: time_scale × the link's time at its mean flow."""

    def readings(
        self, indices: Indices, behaviour: Behaviour, effects: Effects, flow: Float[Array, " link"]
    ) -> Readings:
        def predict(effects: Effects, flow: Array, _: Array) -> Array:
            return effects["time_scale"] + jnp.log(behaviour.travel_time(effects)(flow)[self.links])

        predicted, by_flow = jax.jvp(lambda at: predict(effects, at, at), (flow,), (flow**0.5,))
        variance = self.variance(by_flow**2) + _LEAST_ERROR**2
        lasting = {"time_error_sd": jnp.ones_like(variance)}
        return Readings(predict, self.value - predicted, variance, lasting)


class Totals(Summarised):
    """Counts of a turn, a screenline or a zone, whose routes all cross one of `links`.

    `unrouted` is the part of each that uses no link.
    """

    unrouted: Float[Array, " row"]
    kind: str = eqx.field(static=True)

    def readings(
        self, indices: Indices, behaviour: Behaviour, effects: Effects, flow: Float[Array, " link"]
    ) -> Readings:
        def predict(effects: Effects, flow: Array, _: Array) -> Array:
            return jnp.exp(effects[f"{self.kind}_scale"]) * (flow[self.links] + self.unrouted)

        predicted = predict(effects, flow, flow)
        level = jnp.maximum(predicted, self.value / 2) + 1
        variance = self.variance(level) + (_LEAST_ERROR * level) ** 2
        return Readings(
            predict, self.value - predicted, variance, {f"{self.kind}_error_sd": level**2}
        )


class Traces(Source):
    """Vehicles traced on each route. `links` are those in which their pairs' routes differ."""

    traced: Float[Array, " route"]

    def readings(
        self, indices: Indices, behaviour: Behaviour, effects: Effects, flow: Float[Array, " link"]
    ) -> Readings:
        """Rows with the multinomial's score and Fisher information in the links' disutilities."""
        routes = indices.routes
        cost = behaviour.link_cost(effects)(flow)
        probability, _ = behaviour.route_choice(effects).choose(routes.options, cost)
        travellers = sum_by(self.traced, routes.pair, routes.n_pairs)
        place = Active.of(self.links, len(flow)).place
        information = indices.pair_shares(probability).choice_gram(
            travellers, place, len(self.links)
        )
        factor = cholesky(add_diagonal(information, _RIDGE * (1 + travellers.sum())))
        expected = travellers[routes.pair] * routes.of_route(probability)
        score = routes.link_flow(expected - self.traced)[self.links]
        residual = solve_triangular(factor, score, lower=True)

        def predict(effects: Effects, flow: Array, disutility: Array) -> Array:
            return disutility[self.links] @ factor

        return Readings(predict, residual, jnp.ones_like(residual), {})

    def log_likelihood(
        self,
        indices: Indices,
        behaviour: Behaviour,
        effects: Effects,
        flow: Float[Array, " link"],
        factor: Float[Array, "row row"],
    ) -> Float[Array, ""]:
        choice, cost = behaviour.route_choice(effects), behaviour.link_cost(effects)(flow)
        return route_sample_log_likelihood(indices.routes, choice, cost, self.traced)
