"""Laplace uncertainty for every pair, link and parameter."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float

from jaxdta.devices import on_accelerator
from jaxdta.inference.link_space import FLAT_VARIANCE, LinkSpace, rounding_of
from jaxdta.inference.noise import Noise
from jaxdta.inference.observed import MOST_EFFECTS, observed_variances
from jaxdta.inference.posterior import Posterior, leverage
from jaxdta.inference.problem import Problem
from jaxdta.inference.terms import Effects, inner
from jaxdta.likelihood.linalg import add_diagonal, cross_product, product, whitener
from jaxdta.model.equilibrium import Equilibrium

# Arithmetic to spend on the information in the counts' covariance, and its bounds in directions.
_BUDGET, _FEWEST, _MOST = 3e10, 16, 600
_CELLS_AT_ONCE, _MOST_AT_ONCE = 2**23, 64

Result = TypeVar("Result")


class Variances(NamedTuple):
    """Posterior variances of each pair's total effect, of link flows and of the parameters."""

    total: Float[Array, " pair"]
    flow: Float[Array, " link"]
    parameters: Effects


def laplace(
    problem: Problem, posterior: Posterior, space: LinkSpace, effects: Effects, state: Equilibrium
) -> Variances:
    """Variances at the mode `effects`. One is infinite where nothing bounds the quantity."""
    parameters, change = jax.linearize(problem.parameters, effects)
    values, by_name = ravel_pytree(parameters)

    def of_parameter(unit: Array) -> Array:
        (gradient,) = jax.linear_transpose(change, effects)(by_name(unit))
        step = jax.tree.map(jnp.multiply, gradient, space.prior)
        explained = space.root @ space.jacobian.forward(step)
        return inner(gradient, step) - explained @ explained

    before = space.jacobian.pairs.total_variance(space.prior)
    variances = Variances(
        total=before - _explained_demand(space),
        flow=space.flow_variance,
        parameters=by_name(jax.lax.map(of_parameter, jnp.eye(len(values)))),
    )
    if problem.small is not None and len(ravel_pytree(effects)[0]) <= MOST_EFFECTS:

        def outputs(moved: Effects, flow: Array) -> Variances:
            return Variances(problem.pairs.total(moved), flow, problem.parameters(moved))

        variances = observed_variances(
            problem, posterior, space.prior, effects, state.flow, outputs
        )
    elif problem.small is None and posterior.noise.scatter is not None:
        unravel = ravel_pytree(effects)[1]

        def moves(gain: Array) -> Variances:
            step = unravel(gain)
            return Variances(
                space.jacobian.pairs.total(step),
                space.response.flows(step),
                change(step),
            )

        gains = covariance_gains(problem, posterior.noise, space, effects, state)
        explained = _sum_squares(moves, gains, _directions_at_once(problem))
        variances = jax.tree.map(jnp.subtract, variances, explained)
    variances = jax.tree.map(lambda variance: jnp.maximum(variance, 0), variances)
    # Counts without noise can explain all of a pair's variance that rounding leaves visible.
    least = rounding_of(space.jacobian.to_cost) * before
    variances = variances._replace(total=jnp.maximum(variances.total, least))
    if not posterior.assumptions.flat:
        return variances

    def without_prior(variance: Array) -> Array:
        share = variance / FLAT_VARIANCE
        return jnp.where(share < 0.5, variance / (1 - share), jnp.inf)

    return jax.tree.map(without_prior, variances)._replace(flow=variances.flow)


def _map(function: Callable[[Array], Result], rows: Array, at_once: int) -> Result:
    return jax.lax.map(function, rows, batch_size=at_once if at_once > 1 else None)


def _sum_squares(function: Callable[[Array], Result], rows: Array, at_once: int) -> Result:
    """`function` is linear, so rows of zeros add nothing."""

    def add(total: Result, some: Array) -> tuple[Result, None]:
        parts = _map(function, some, at_once)
        return jax.tree.map(lambda sum_, part: sum_ + (part**2).sum(axis=0), total, parts), None

    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, rows[0]))
    rows = jnp.pad(rows, ((0, -len(rows) % at_once), (0, 0)))
    return jax.lax.scan(add, zeros, rows.reshape(-1, at_once, rows.shape[1]))[0]


def _explained_demand(space: LinkSpace) -> Float[Array, " pair"]:
    """|root J Π t|² for each pair, where t sums its effects.

    With one period the square is expanded by term, which saves a pass over the pairs for each row.
    """
    jacobian, prior = space.jacobian, space.prior
    pairs, slope = jacobian.pairs, jacobian.slope
    if jacobian.pooled_loading is not None:

        def moved(row: Array) -> Array:
            return pairs.total(jax.tree.map(jnp.multiply, jacobian.backward(row), prior))

        return _sum_squares(moved, space.root, 1)

    whitened, active = product(space.root, jacobian.to_loading), jacobian.active
    weight, effect, _ = pairs.broad()
    variance = pairs.broad_variances(prior)[:, None].astype(whitened.dtype)
    moves = product(variance * active.columns(space.response.broad_loading), whitened.T)
    joint = product(moves, moves.T)[effect[:, :, None], effect[:, None, :]]
    shared = jnp.sum(weight[:, :, None] * weight[:, None, :] * joint, axis=(1, 2))

    by_loading = active.spread(product(moves, whitened)).astype(float)
    (crossed,) = jax.vjp(jacobian.broad_loading, slope)[1](by_loading)
    own = jacobian.shares.squares(cross_product(whitened), active.place)
    cell = pairs.terms["cell"]
    reach = prior["cell"] * cell.weighted(cell.weighted(slope))
    return shared + 2 * reach * crossed + reach**2 * own


def _directions_at_once(problem: Problem) -> int:
    """A CPU is quickest with one. A GPU needs many to keep it busy."""
    if not on_accelerator():
        return 1
    size = len(problem.counted) ** 2 + 16 * len(problem.indices.routes.pair)
    return max(1, min(_CELLS_AT_ONCE // size, _MOST_AT_ONCE))


def covariance_gains(
    problem: Problem, noise: Noise, space: LinkSpace, effects: Effects, state: Equilibrium
) -> Float[Array, "direction effect"]:
    """G, where Gᵀ G is the covariance that the counts' covariance removes after their means.

    Its Fisher information F is replaced by F Q (Qᵀ F Q)⁺ Qᵀ F, where Q picks the scalar effects and
    the cells that it says most about. That never overstates F, and is exact if Q has every cell.
    """
    scatter = noise.scatter
    assert scatter is not None
    precision, flows, behaviour = scatter.precision, space.response.flows, problem.behaviour
    start, unravel = ravel_pytree(effects)

    def covariance(point: Array, flow: Array) -> Array:
        moved = unravel(point)
        cost = behaviour.link_cost(space.jacobian.pull.kept(moved))(flow)
        choice = behaviour.route_choice(moved)
        return noise.of_flows(problem, moved, choice.probabilities(problem.indices.routes, cost))

    _, partial_change = jax.linearize(covariance, start, state.flow)

    def forward(direction: Array) -> Array:
        return partial_change(direction, flows(unravel(direction)))

    backward = jax.linear_transpose(forward, start)

    def column(position: Array) -> Array:
        change = forward(jax.nn.one_hot(position, len(start)))
        return backward(scatter.days / 2 * precision @ change @ precision)[0]

    work, own = len(precision) ** 3 + 1000 * len(state.probability), problem.pairs.own_cell
    n_cells = min(len(effects[own]), max(_FEWEST, min(_MOST, int(_BUDGET / work))))
    _, cells = jax.lax.top_k(abs(leverage(problem, effects, state, precision)[own]), n_cells)
    place = unravel(jnp.arange(len(start), dtype=float))
    scalars = [place[kind] for kind in ("scale", "theta", "dispersion")]
    chosen = jnp.hstack([*scalars, place[own][cells]]).astype(int)
    # A position of -1 is no direction at all.
    at_once = _directions_at_once(problem)
    chosen = jnp.pad(chosen, (0, -len(chosen) % at_once), constant_values=-1)
    columns = _map(column, chosen, at_once)

    # U = F Q (Qᵀ F Q)^-½, whose rows act as further observations with unit variance.
    among = columns[:, chosen]
    unit = jnp.where(jnp.diag(among) > 1e-12, jax.lax.rsqrt(jnp.diag(among)), 0)
    among *= jnp.outer(unit, unit)
    # It should be symmetric, so what it lacks of that shows how far rounding may have taken it.
    rounding = 1e-6 + jnp.linalg.norm(among - among.T)
    rows = whitener(add_diagonal(among, rounding)) @ (unit[:, None] * columns)
    gains = _map(lambda row: ravel_pytree(space.given_means(unravel(row)))[0], rows, at_once)
    return whitener(add_diagonal(rows @ gains.T, 1.0)) @ gains
