"""How equilibrium flows respond to the effects, without any pairs-by-links matrix."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Float, Int

from jaxdta.inference.problem import Effects, Pairs, Problem
from jaxdta.likelihood.linalg import add_diagonal, cholesky, cross_product
from jaxdta.model.sparse import SparseRows, sum_by


class Sensitivity(eqx.Module):
    """The Jacobian J of some links' flows in the effects.

    `to_loading` is those rows of (I + theta Ψ D)⁻¹, and `shares` holds each pair's use of links.
    `slope` is the derivative of each pair's demand by its effects.

    Cost effects move flows in proportion to theta^`elasticity`. So theta is varied with the cost
    effects shrinking by that power, which keeps their pull. Otherwise a joint mode would raise
    theta without end, just to make those effects smaller.
    """

    to_loading: Float[Array, "chosen link"]
    to_cost: Float[Array, "chosen link"]
    to_theta: Float[Array, " chosen"]
    elasticity: Float[Array, ""]
    shares: SparseRows
    slope: Float[Array, " pair"]
    pairs: Pairs

    def restricted(self, rows: Int[Array, " row"]) -> "Sensitivity":
        parts = self.to_loading[rows], self.to_cost[rows], self.to_theta[rows]
        return Sensitivity(*parts, self.elasticity, self.shares, self.slope, self.pairs)

    def keeping_pull(self, moved: Effects, start: Effects) -> Effects:
        """`moved`, with its cost effects shrunk for the rise in theta since `start`."""
        shrink = jnp.exp(-self.elasticity * (moved.theta - start.theta))
        return moved._replace(cost=moved.cost * shrink)

    def to_demand(self, total: Float[Array, " #pair"] | float) -> Float[Array, " chosen"]:
        """The change in the flows when the pairs' total effects change by `total`."""
        return self.to_loading @ self.shares.weighted_sum(self.slope * total)

    def forward(self, change: Effects) -> Float[Array, " chosen"]:
        """J @ change."""
        by_choice = self.to_cost @ change.cost + self.to_theta * change.theta
        return self.to_demand(self.pairs.total(change)) + by_choice

    def backward(self, weight: Float[Array, " chosen"]) -> Effects:
        """Jᵀ @ weight."""
        pairs = self.pairs
        cell = self.slope * self.shares.dot(weight @ self.to_loading, len(self.slope))
        return Effects(
            scale=cell.sum(),
            origin=sum_by(cell, pairs.origin, pairs.n_origins),
            destination=sum_by(cell, pairs.destination, pairs.n_destinations),
            cell=cell,
            cost=weight @ self.to_cost,
            theta=weight @ self.to_theta,
            dispersion=jnp.zeros(()),
            exponent=cell @ pairs.tilt,
        )

    def cell_covariance(self, variance: Float[Array, " #pair"]) -> Float[Array, "chosen chosen"]:
        """The covariance of the flows if the cell effects alone vary, with this variance."""
        return self.to_loading @ self.shares.gram(variance * self.slope**2) @ self.to_loading.T

    def covariances(self) -> Effects:
        """For each kind of effect, the covariance of the flows if it alone has variance 1."""
        pairs = self.pairs
        by_origin, by_destination = (
            self.shares.grouped_sum(self.slope, zone, size) @ self.to_loading.T
            for zone, size in [
                (pairs.origin, pairs.n_origins),
                (pairs.destination, pairs.n_destinations),
            ]
        )
        by_scale, by_exponent = by_origin.sum(axis=0), self.to_demand(pairs.tilt)
        return Effects(
            scale=jnp.outer(by_scale, by_scale),
            origin=cross_product(by_origin),
            destination=cross_product(by_destination),
            cell=self.cell_covariance(jnp.ones(())),
            cost=self.to_cost @ self.to_cost.T,
            theta=jnp.outer(self.to_theta, self.to_theta),
            dispersion=jnp.zeros(()),
            exponent=jnp.outer(by_exponent, by_exponent),
        )


def total_covariance(covariances: Effects, variances: Effects) -> Float[Array, "chosen chosen"]:
    """J diag(variances) Jᵀ, for one variance to each kind of effect."""
    return jnp.asarray(sum(jax.tree.map(jnp.multiply, covariances, variances)))


def sensitivity(
    problem: Problem,
    effects: Effects,
    flow: Float[Array, " link"],
    links: Int[Array, " chosen"],
    last_elasticity: Float[Array, ""] | float = 1.0,
    pace: Float[Array, ""] | float = 1.0,
) -> Sensitivity:
    """Linearise the flows on `links` about the equilibrium `flow`.

    The elasticity moves from its last value by the share `pace` of the way to its new one.
    """
    indices, options = problem.indices, problem.indices.routes.options
    cost_function, theta = problem.link_cost(effects), problem.theta(effects)
    cost, root_slope = cost_function(flow), jnp.sqrt(cost_function.slope(flow))
    probability, _ = problem.route_choice(effects).choose(options, cost)
    set_demand = indices.routes.set_demand(problem.pairs.demand(effects))

    # Ψ, the covariance of link flows that route choice alone causes.
    detour_flow = sum_by(options.of_set(set_demand) * probability, options.detour, len(options))
    choice_covariance = options.detours.gram(detour_flow)
    choice_covariance -= indices.set_detours.rows(probability).gram(set_demand)

    # Only links whose cost responds to flow feed back, so only they enter the factorisation.
    congestible = problem.congestible
    root_slope = root_slope[congestible]
    scaled = root_slope[:, None] * choice_covariance[congestible]
    stiffness = theta * scaled[:, congestible] * root_slope[None, :]
    factor = (cholesky(add_diagonal(stiffness, 1.0)), True)
    feedback = theta * cho_solve(factor, scaled[:, links]).T
    to_loading = (
        jax.nn.one_hot(links, len(flow)).at[:, congestible].add(-feedback * root_slope[None, :])
    )
    to_utility = (feedback @ scaled - choice_covariance[links]) * cost[None, :]

    # The share of the fitted cost effects' pull that congestion does not cancel.
    relative = (effects.cost / jnp.where(cost > 0, cost, 1))[congestible]
    cancelled = (scaled @ (effects.cost * cost)) @ cho_solve(factor, root_slope * relative)
    size = effects.cost @ effects.cost
    elasticity = jnp.clip(1 - theta * cancelled / jnp.where(size > 0, size, 1), 0, 1)
    elasticity = last_elasticity + pace * (elasticity - last_elasticity)
    per_theta = theta + 1 / problem.trip_cost - elasticity * theta * effects.cost
    return Sensitivity(
        to_loading=to_loading,
        to_cost=theta * to_utility,
        to_theta=to_utility @ per_theta,
        elasticity=elasticity,
        shares=indices.pair_shares.rows(indices.routes.of_route(probability)),
        slope=problem.pairs.slope(effects),
        pairs=problem.pairs,
    )
