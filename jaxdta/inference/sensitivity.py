"""How flows and other readings respond to the effects, without any pairs-by-links matrix."""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Float, Int

from jaxdta.inference.behaviour import scale_cost_errors
from jaxdta.inference.pairs import CELLS, Pairs
from jaxdta.inference.problem import Problem
from jaxdta.inference.sources import Readings
from jaxdta.inference.terms import Effects, Term, sum_terms
from jaxdta.likelihood.linalg import add_diagonal, cholesky, cross_product
from jaxdta.model.sparse import SparseRows, take


class Pull(eqx.Module):
    """Cost errors move flows in proportion to theta^`elasticity`, near the effect `theta`.

    So theta is varied with the cost errors shrinking by that power, which keeps their pull.
    Otherwise a joint mode would raise theta without end, just to make those errors smaller.
    """

    theta: Float[Array, ""]
    elasticity: Float[Array, ""]

    def kept(self, effects: Effects) -> Effects:
        rise = effects["theta"] - self.theta
        return scale_cost_errors(effects, jnp.exp(-self.elasticity * rise))


class Sensitivity(eqx.Module):
    """The Jacobian J of some rows in the effects.

    It is factored through each link's loading and log cost, with a column of its own for each
    scalar that acts on choice. `shares` holds each pair's use of links, and `slope` the derivative
    of its demand by its effects. `pooled_loading` is what a cell that periods share loads.
    """

    to_loading: Float[Array, "row link"]
    to_cost: Float[Array, "row link"]
    to_scalar: dict[str, Float[Array, " row"]]
    pull: Pull
    shares: SparseRows
    pooled_loading: SparseRows | None
    slope: Float[Array, " pair"]
    pairs: Pairs
    factors: dict[str, Term]

    def restricted(self, rows: Int[Array, " row"] | slice) -> "Sensitivity":
        def by_row(jacobian: Sensitivity) -> tuple:
            return jacobian.to_loading, jacobian.to_cost, jacobian.to_scalar

        return eqx.tree_at(by_row, self, jax.tree.map(lambda part: part[rows], by_row(self)))

    def forward(self, change: Effects) -> Float[Array, " row"]:
        """J @ change."""
        loading = self.shares.weighted_sum(self.slope * self.pairs.total(change))
        by_scalars = sum(column * change[kind] for kind, column in self.to_scalar.items())
        return (
            self.to_loading @ loading + self.to_cost @ sum_terms(self.factors, change) + by_scalars
        )

    def backward(self, weight: Float[Array, " row"]) -> Effects:
        """Jᵀ @ weight."""
        by_pair = self.slope * self.shares.dot(weight @ self.to_loading, len(self.slope))
        by_link = weight @ self.to_cost
        return (
            {kind: term.transposed(by_pair) for kind, term in self.pairs.terms.items()}
            | {kind: term.transposed(by_link) for kind, term in self.factors.items()}
            | {kind: weight @ column for kind, column in self.to_scalar.items()}
        )

    def loading(self, term: Term, slope: Float[Array, " pair"]) -> Float[Array, "effect link"]:
        """What each effect of a term on demand, other than the cells, adds to the links."""
        if term.index is None:
            return self.shares.weighted_sum(term.weighted(slope))[None]
        return self.shares.grouped_sum(term.weighted(slope), term.index, *term.shape)

    def cell_covariance(self, variances: Effects) -> Float[Array, "row row"]:
        """The covariance of the rows if the cell effects alone vary, with these variances."""
        own = self.pairs.own_cell
        loading = self.shares.gram(variances[own] * self.pairs.terms[own].weighted(self.slope) ** 2)
        if self.pooled_loading is not None:
            shared = jnp.broadcast_to(variances["cell"], self.pairs.terms["cell"].shape)
            loading += self.pooled_loading.gram(shared)
        return self.to_loading @ loading @ self.to_loading.T

    def covariances(self) -> Effects:
        """For each kind of effect, the rows' covariance if it alone has variance 1.

        A scalar has its column of J in place of that column's outer product.
        """
        found = dict(self.to_scalar)
        for kind, term in self.pairs.terms.items():
            if kind in CELLS:
                found[kind] = self.cell_covariance(
                    {k: jnp.asarray(k == kind, float) for k in CELLS}
                )
            else:
                moves = self.loading(term, self.slope) @ self.to_loading.T
                found[kind] = cross_product(moves) if term.shape else moves[0]
        for kind, term in self.factors.items():
            moves = jax.vmap(term.transposed)(self.to_cost)
            found[kind] = moves @ moves.T
        return found


def total_covariance(covariances: Effects, variances: Effects) -> Float[Array, "row row"]:
    """J diag(variances) Jᵀ, for one variance to each kind of effect."""
    parts = (
        variances[kind] * (part if part.ndim == 2 else jnp.outer(part, part))
        for kind, part in covariances.items()
    )
    return sum(parts, jnp.zeros(()))


def sensitivity(
    problem: Problem,
    effects: Effects,
    flow: Float[Array, " link"],
    links: Int[Array, " chosen"],
    last_elasticity: Float[Array, ""] | float = 1.0,
    pace: Float[Array, ""] | float = 1.0,
) -> tuple[Sensitivity, list[Readings]]:
    """Linearise the flows on `links`, and then the sources' readings, about the equilibrium `flow`.

    The elasticity moves from its last value by the share `pace` of the way to its new one.
    """
    indices, pairs, behaviour = problem.indices, problem.pairs, problem.behaviour
    cost_function, theta = behaviour.link_cost(effects), behaviour.theta(effects)
    cost = cost_function(flow)
    probability, _ = behaviour.route_choice(effects).choose(indices.routes.options, cost)
    choice_covariance = indices.choice_covariance(probability, pairs.demand(effects))

    # Only links whose cost responds to flow feed back, so only they enter the factorisation.
    congestible = problem.congestible
    root_slope = jnp.sqrt(cost_function.slope(flow))[congestible]
    scaled = root_slope[:, None] * choice_covariance[congestible]
    stiffness = theta * scaled[:, congestible] * root_slope[None, :]
    factor = (cholesky(add_diagonal(stiffness, 1.0)), True)

    # The share of the fitted cost errors' pull that congestion does not cancel.
    error = behaviour.cost_error(effects)
    relative = (error / jnp.where(cost > 0, cost, 1))[congestible]
    cancelled = (scaled @ (error * cost)) @ cho_solve(factor, root_slope * relative)
    elasticity = jnp.clip(1 - theta * cancelled / jnp.where(error.any(), error @ error, 1), 0, 1)
    pull = Pull(effects["theta"], last_elasticity + pace * (elasticity - last_elasticity))

    def disutility(scalars: Effects, flow: Array, log_factor: Array) -> Array:
        moved = pull.kept(effects | scalars)
        return behaviour.theta(moved) * behaviour.link_cost(moved, log_factor)(flow)

    scalars = {k: value for k, value in effects.items() if k not in pairs.terms | behaviour.factors}
    here = scalars, flow, jnp.zeros_like(flow)
    readings = [source.readings(indices, behaviour, effects, flow) for source in problem.sources]
    direct, by_flow, by_factor = _read(readings, effects, disutility, here)

    def rows(matrix: Array) -> Array:
        return jnp.vstack([matrix[links], by_flow @ matrix])

    def under(part: Array) -> Array:
        return jnp.concatenate([jnp.zeros((len(links), *part.shape[1:])), part])

    feedback = theta * cho_solve(factor, rows(scaled.T).T).T
    chosen = jnp.vstack([jax.nn.one_hot(links, len(flow)), by_flow])
    to_disutility = feedback @ scaled - rows(choice_covariance)
    route_probability, slope = indices.routes.of_route(probability), pairs.slope(effects)
    pooled_loading = None
    if indices.pooled_shares is not None:
        of_route = take(pairs.terms["cell"].weighted(slope), indices.routes.pair)
        pooled_loading = indices.pooled_shares.rows(of_route * route_probability)
    jacobian = Sensitivity(
        to_loading=chosen.at[:, congestible].add(-feedback * root_slope[None, :]),
        to_cost=to_disutility * (theta * cost)[None, :] + under(by_factor),
        to_scalar={
            kind: to_disutility @ change + under(direct[kind])
            for kind, change in jax.jacfwd(disutility)(*here).items()
        },
        pull=pull,
        shares=indices.pair_shares.rows(route_probability),
        pooled_loading=pooled_loading,
        slope=slope,
        pairs=pairs,
        factors=behaviour.factors,
    )
    return jacobian, readings


def _read(
    readings: list[Readings],
    effects: Effects,
    disutility: Callable[..., Float[Array, " link"]],
    here: tuple[Effects, Array, Array],
) -> tuple[Effects, Float[Array, "row link"], Float[Array, "row link"]]:
    """The readings' partial derivatives in the scalars, the flows and the links' log costs."""
    if not readings:
        return jax.tree.map(lambda part: jnp.zeros((0, *part.shape)), here)

    def predict(scalars: Effects, flow: Array, log_factor: Array) -> Array:
        at = effects | scalars, flow, disutility(scalars, flow, log_factor)
        return jnp.concatenate([reading.predict(*at) for reading in readings])

    return jax.jacrev(predict, (0, 1, 2))(*here)
