"""Laplace uncertainty for every pair, link and parameter."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float

from jaxdta.inference.noise import Scatter
from jaxdta.inference.posterior import Metric, Posterior, leverage
from jaxdta.inference.problem import Effects, Problem
from jaxdta.inference.sensitivity import Sensitivity, sensitivity, total_covariance
from jaxdta.likelihood.linalg import add_diagonal, cholesky, cross_product, whitener
from jaxdta.model.equilibrium import Equilibrium

# Stands in for no prior. A wider one would lose the answer to rounding.
_FLAT_VARIANCE = 25.0
# Arithmetic to spend on the information in the counts' covariance, and its bounds in directions.
_BUDGET, _FEWEST, _MOST = 3e10, 16, 600


class Variances(NamedTuple):
    """Posterior variances of each pair's total effect, of link flows and of the scalar effects."""

    total: Float[Array, " pair"]
    flow: Float[Array, " link"]
    scale: Float[Array, ""]
    theta: Float[Array, ""]
    dispersion: Float[Array, ""]
    exponent: Float[Array, ""]


class LinkSpace(NamedTuple):
    """The linearised model over all links, given the counts' means.

    `root` whitens the prior covariance of those means, and `flow_covariance` is posterior.
    """

    prior: Effects
    everywhere: Sensitivity
    jacobian: Sensitivity
    of_counts: Float[Array, "counted counted"]
    root: Float[Array, "counted counted"]
    flow_covariance: Float[Array, "link link"]


def link_space(
    problem: Problem, posterior: Posterior, effects: Effects, flow: Float[Array, " link"]
) -> LinkSpace:
    counted, prior = problem.counted, posterior.expected_variances
    if posterior.assumptions.flat:
        prior = jax.tree.map(lambda variance: _FLAT_VARIANCE * (variance > 0), prior)
    elasticity = posterior.metric.jacobian.elasticity
    everywhere = sensitivity(problem, effects, flow, jnp.arange(len(flow)), elasticity, 0.0)
    of_flows = total_covariance(everywhere.covariances(), prior)
    of_counts = of_flows[counted][:, counted] + posterior.noise.of_mean
    root = whitener(of_counts)
    explained = root @ of_flows[counted]
    remaining = of_flows - cross_product(explained)
    return LinkSpace(prior, everywhere, everywhere.restricted(counted), of_counts, root, remaining)


def laplace(
    problem: Problem, posterior: Posterior, space: LinkSpace, effects: Effects, state: Equilibrium
) -> Variances:
    """Variances at the mode `effects`. One is infinite where nothing bounds the quantity."""
    prior, jacobian, root = space.prior, space.jacobian, space.root

    def remaining(variance: Array, moves: Array) -> Array:
        return variance - jnp.sum((variance * root @ moves) ** 2)

    variances = Variances(
        total=problem.pairs.total_variance(prior) - _explained_demand(jacobian, prior, root),
        flow=jnp.diag(space.flow_covariance),
        scale=remaining(prior.scale, jacobian.to_demand(1.0)),
        theta=remaining(prior.theta, jacobian.to_theta),
        dispersion=prior.dispersion,
        exponent=remaining(prior.exponent, jacobian.to_demand(problem.pairs.tilt)),
    )
    if (scatter := posterior.noise.scatter) is not None:
        explained = _explained_by_covariance(problem, scatter, space, effects, state)
        variances = jax.tree.map(jnp.subtract, variances, explained)
    variances = jax.tree.map(lambda variance: jnp.maximum(variance, 0), variances)
    if not posterior.assumptions.flat:
        return variances

    def without_prior(variance: Array) -> Array:
        share = variance / _FLAT_VARIANCE
        return jnp.where(share < 0.5, variance / (1 - share), jnp.inf)

    return jax.tree.map(without_prior, variances)._replace(flow=variances.flow)


def _explained_demand(
    jacobian: Sensitivity, prior: Effects, root: Float[Array, "counted counted"]
) -> Float[Array, " pair"]:
    """|root J Π t|² for each pair, where t sums its effects. The square is expanded by term."""
    pairs, shares, demand = jacobian.pairs, jacobian.shares, jacobian.slope
    whitened = root @ jacobian.to_loading

    def by_zone(weight: Array) -> tuple[Array, Array]:
        return (
            shares.grouped_sum(weight, pairs.origin, pairs.n_origins),
            shares.grouped_sum(weight, pairs.destination, pairs.n_destinations),
        )

    origins, destinations = (loading @ whitened.T for loading in by_zone(demand))
    origins = prior.origin * origins + prior.scale * origins.sum(axis=0, keepdims=True)
    destinations = prior.destination * destinations
    tilted = prior.exponent * root @ jacobian.to_demand(pairs.tilt)
    with_zones = (origins @ tilted)[pairs.origin] + (destinations @ tilted)[pairs.destination]
    shared = (
        jnp.sum(origins**2, axis=1)[pairs.origin]
        + jnp.sum(destinations**2, axis=1)[pairs.destination]
        + 2 * (origins @ destinations.T)[pairs.origin, pairs.destination]
        + pairs.tilt * (2 * with_zones + pairs.tilt * (tilted @ tilted))
    )
    (crossed,) = jax.vjp(by_zone, demand)[1]((origins @ whitened, destinations @ whitened))
    crossed += pairs.tilt * shares.dot(tilted @ whitened, len(demand))
    (own,) = jax.vjp(shares.gram, demand)[1](cross_product(whitened))
    return shared + 2 * prior.cell * demand * crossed + (prior.cell * demand) ** 2 * own


def _explained_by_covariance(
    problem: Problem, scatter: Scatter, space: LinkSpace, effects: Effects, state: Equilibrium
) -> Variances:
    """The variance that the counts' covariance removes after their means.

    Its Fisher information F is replaced by F Q (Qᵀ F Q)⁺ Qᵀ F, where Q picks the scalar effects and
    the cells that it says most about. That never overstates F, and is exact if Q has every cell.
    """
    precision, everywhere = scatter.precision, space.everywhere
    from_means = Metric(space.jacobian, space.prior, cholesky(space.of_counts))
    start, unravel = ravel_pytree(effects)

    def covariance(point: Array, flow: Array) -> Array:
        moved = unravel(point)
        cost = problem.link_cost(everywhere.keeping_pull(moved, effects))(flow)
        choice = problem.route_choice(moved)
        return problem.flow_covariance(moved, choice.probabilities(problem.indices.routes, cost))

    _, forward = jax.linearize(covariance, start, state.flow)
    backward = jax.linear_transpose(forward, start, state.flow)

    def column(position: Array) -> Array:
        direction = jax.nn.one_hot(position, len(start))
        change = forward(direction, everywhere.forward(unravel(direction)))
        direct, by_flow = backward(scatter.days / 2 * precision @ change @ precision)
        return direct + ravel_pytree(everywhere.backward(by_flow))[0]

    work = len(precision) ** 3 + 1000 * len(state.probability)
    n_cells = min(len(effects.cell), max(_FEWEST, min(_MOST, int(_BUDGET / work))))
    _, cells = jax.lax.top_k(abs(leverage(problem, effects, state, precision)[0]), n_cells)
    place = unravel(jnp.arange(len(start), dtype=float))
    chosen = jnp.hstack([place.scale, place.theta, place.dispersion, place.cell[cells]]).astype(int)
    columns = jax.lax.map(column, chosen)

    # U = F Q (Qᵀ F Q)^-½, whose rows act as further observations with unit variance.
    inner = columns[:, chosen]
    unit = jnp.where(jnp.diag(inner) > 1e-12, jax.lax.rsqrt(jnp.diag(inner)), 0)
    rows = whitener(add_diagonal(inner * jnp.outer(unit, unit), 1e-6)) @ (unit[:, None] * columns)
    gains = jax.lax.map(lambda row: ravel_pytree(from_means(unravel(row)))[0], rows)
    gains = whitener(add_diagonal(rows @ gains.T, 1.0)) @ gains

    def squares(gain: Array) -> Variances:
        step = unravel(gain)
        moves = problem.pairs.total(step), everywhere.forward(step)
        return Variances(
            *map(jnp.square, (*moves, step.scale, step.theta, step.dispersion, step.exponent))
        )

    return jax.tree.map(lambda part: part.sum(axis=0), jax.lax.map(squares, gains))
