"""The generalised equilibrium, in which travellers choose on the mean of the days' costs."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdta.compiled import compiled
from jaxdta.model.choice import Logit
from jaxdta.model.costs import LinkCost
from jaxdta.model.demand_laws import DemandLaw
from jaxdta.model.equilibrium import Equilibrium, equilibrium
from jaxdta.model.route_index import RouteIndex
from jaxdta.model.sparse import Mixture

_MAX_UPDATES = 100


class ExpectedCost(LinkCost):
    """cost(flow) + ½ cost″(flow) × variance, for flows whose variance is `dispersion` × flow.

    A link whose cost is not convex keeps it unchanged, since the sum could fall below zero.
    """

    cost: LinkCost
    dispersion: Float[Array, " link"]

    def __call__(self, flow: Float[Array, " link"]) -> Float[Array, " link"]:
        curvature = jax.jvp(self.cost.slope, (flow,), (jnp.ones_like(flow),))[1]
        return self.cost(flow) + self.dispersion / 2 * flow * jnp.maximum(curvature, 0)

    def integral(self, flow: Float[Array, " link"]) -> Float[Array, " link"]:
        by_parts = flow * self.cost.slope(flow) - self.cost(flow) + self.cost(jnp.zeros_like(flow))
        return self.cost.integral(flow) + self.dispersion / 2 * jnp.maximum(by_parts, 0)


def generalised_equilibrium(
    routes: RouteIndex,
    shares: Mixture,
    cost: LinkCost,
    choice: Logit,
    demand: Float[Array, " pair"],
    law: DemandLaw,
    start: Float[Array, " link"] | None = None,
    *,
    tolerance: float = 1e-9,
) -> Equilibrium:
    """The equilibrium on `ExpectedCost`, with the variances that its own flows have under `law`.

    `shares` is that of a `LinkIndex` of all links. Routes are taken not to repeat a link.
    """
    expected = ExpectedCost(cost, jnp.ones(routes.base_routes.n_columns))
    state = equilibrium(routes, expected, choice, demand, start, tolerance=tolerance)
    for _ in range(_MAX_UPDATES):
        expected = ExpectedCost(cost, _dispersion(shares, demand, law, state))
        state = equilibrium(routes, expected, choice, demand, state.flow, tolerance=tolerance)
        if state.steps == 0 or not state.converged:
            return state
    return eqx.tree_at(lambda state: state.converged, state, jnp.zeros((), bool))


@compiled
def _dispersion(shares: Mixture, demand: Array, law: DemandLaw, state: Equilibrium) -> Array:
    """Each link's variance over its mean."""
    if (excess := law.excess_variance(demand)) is None:
        return jnp.ones(len(state.flow))
    rows = shares.rows(state.probability)
    squares = eqx.tree_at(lambda rows: rows.value, rows, rows.value**2)
    return jnp.maximum(1 + squares.weighted_sum(excess) / jnp.maximum(state.flow, 1e-9), 0)
