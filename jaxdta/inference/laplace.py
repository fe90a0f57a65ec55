"""Laplace uncertainty for every pair, link and parameter."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float

from jaxdta.inference.posterior import FlowNoise, Metric, Posterior, leverage
from jaxdta.inference.problem import Effects, Problem
from jaxdta.inference.sensitivity import Sensitivity, sensitivity, total_covariance
from jaxdta.likelihood.linalg import add_diagonal, cholesky, whitener
from jaxdta.model.equilibrium import Equilibrium

# Stands in for no prior. A wider one would lose the answer to rounding.
_FLAT_VARIANCE = 25.0
# Arithmetic to spend on the information in the counts' covariance, and its bounds in directions.
_BUDGET, _FEWEST, _MOST = 3e10, 16, 600


class Variances(NamedTuple):
    """Posterior variances of log demand, of link flows and of the scalar effects."""

    log_demand: Float[Array, " pair"]
    flow: Float[Array, " link"]
    scale: Float[Array, ""]
    theta: Float[Array, ""]
    dispersion: Float[Array, ""]


@eqx.filter_jit
def laplace(
    problem: Problem, posterior: Posterior, effects: Effects, state: Equilibrium
) -> Variances:
    """Variances at the mode `effects`. One is infinite where nothing bounds the quantity."""
    flat, counted, prior = posterior.assumptions.flat, problem.counted, posterior.expected_variances
    if flat:
        prior = jax.tree.map(lambda variance: _FLAT_VARIANCE * (variance > 0), prior)
    everywhere = sensitivity(
        problem,
        effects,
        state.flow,
        jnp.arange(len(state.flow)),
        posterior.metric.jacobian.elasticity,
        0.0,
    )
    jacobian = everywhere.restricted(counted)
    of_flows = total_covariance(everywhere.covariances(), prior)
    of_counts = of_flows[counted][:, counted] + posterior.noise.of_mean
    root = whitener(of_counts)

    of_demand = prior.scale + prior.origin + prior.destination + prior.cell
    by_scale = jacobian.to_loading @ jacobian.shares.weighted_sum(jacobian.demand)
    variances = Variances(
        log_demand=of_demand - _explained_demand(jacobian, prior, root),
        flow=jnp.diag(of_flows) - jnp.sum((root @ of_flows[counted]) ** 2, axis=0),
        scale=prior.scale - jnp.sum((prior.scale * root @ by_scale) ** 2),
        theta=prior.theta - jnp.sum((prior.theta * root @ jacobian.to_theta) ** 2),
        dispersion=prior.dispersion,
    )
    if isinstance(noise := posterior.noise, FlowNoise):
        from_means = Metric(jacobian, prior, cholesky(of_counts))
        explained = _explained_by_covariance(problem, noise, effects, state, everywhere, from_means)
        variances = jax.tree.map(jnp.subtract, variances, explained)
    variances = jax.tree.map(lambda variance: jnp.maximum(variance, 0), variances)
    if not flat:
        return variances

    def without_prior(variance: Array) -> Array:
        share = variance / _FLAT_VARIANCE
        return jnp.where(share < 0.5, variance / (1 - share), jnp.inf)

    return jax.tree.map(without_prior, variances)._replace(flow=variances.flow)


def _explained_demand(
    jacobian: Sensitivity, prior: Effects, root: Float[Array, "counted counted"]
) -> Float[Array, " pair"]:
    """|root J Π t|² for each pair, where t sums its effects. The square is expanded by term."""
    pairs, shares, demand = jacobian.pairs, jacobian.shares, jacobian.demand
    whitened = root @ jacobian.to_loading

    def by_zone(weight: Array) -> tuple[Array, Array]:
        return (
            shares.grouped_sum(weight, pairs.origin, pairs.n_origins),
            shares.grouped_sum(weight, pairs.destination, pairs.n_destinations),
        )

    origins, destinations = (loading @ whitened.T for loading in by_zone(demand))
    origins = prior.origin * origins + prior.scale * origins.sum(axis=0, keepdims=True)
    destinations = prior.destination * destinations
    zones = (
        jnp.sum(origins**2, axis=1)[pairs.origin]
        + jnp.sum(destinations**2, axis=1)[pairs.destination]
        + 2 * (origins @ destinations.T)[pairs.origin, pairs.destination]
    )
    (crossed,) = jax.vjp(by_zone, demand)[1]((origins @ whitened, destinations @ whitened))
    (own,) = jax.vjp(shares.gram, demand)[1](whitened.T @ whitened)
    return zones + 2 * prior.cell * demand * crossed + (prior.cell * demand) ** 2 * own


def _explained_by_covariance(
    problem: Problem,
    noise: FlowNoise,
    effects: Effects,
    state: Equilibrium,
    everywhere: Sensitivity,
    from_means: Metric,
) -> Variances:
    """The variance that the counts' covariance removes after their means.

    Its Fisher information F is replaced by F Q (Qᵀ F Q)⁺ Qᵀ F, where Q picks the scalar effects and
    the cells that it says most about. That never overstates F, and is exact if Q has every cell.
    """
    precision = noise.day_precision
    start, unravel = ravel_pytree(effects)

    def covariance(point: Array, flow: Array) -> Array:
        moved = unravel(point)
        shrink = jnp.exp(-everywhere.elasticity * (moved.theta - effects.theta))
        cost = problem.link_cost(moved._replace(cost=moved.cost * shrink))(flow)
        choice = problem.route_choice(moved)
        return problem.flow_covariance(moved, choice.probabilities(problem.indices.routes, cost))

    _, forward = jax.linearize(covariance, start, state.flow)
    backward = jax.linear_transpose(forward, start, state.flow)
    # The robust model spends one day on its lasting errors.
    half_days = jnp.maximum(problem.days.overlap - (noise.lasting is not None), 0) / 2

    def column(position: Array) -> Array:
        direction = jax.nn.one_hot(position, len(start))
        change = forward(direction, everywhere.forward(unravel(direction)))
        direct, by_flow = backward(half_days * precision @ change @ precision)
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
        return Variances(*map(jnp.square, (*moves, step.scale, step.theta, step.dispersion)))

    return jax.tree.map(lambda part: part.sum(axis=0), jax.lax.map(squares, gains))
