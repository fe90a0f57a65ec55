"""Laplace uncertainty for every pair, link and parameter."""

from collections.abc import Callable
from itertools import combinations_with_replacement
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float

from jaxdta.inference.link_rows import rows_at
from jaxdta.inference.noise import Noise
from jaxdta.inference.observed import MOST_EFFECTS, observed_variances
from jaxdta.inference.posterior import Metric, Posterior, leverage
from jaxdta.inference.problem import Problem
from jaxdta.inference.sensitivity import Sensitivity, sensitivity
from jaxdta.inference.terms import Effects, inner
from jaxdta.likelihood.linalg import add_diagonal, cholesky, cross_product, whitener
from jaxdta.model.equilibrium import Equilibrium

# Stands in for no prior. A wider one would lose the answer to rounding.
FLAT_VARIANCE = 25.0
# Arithmetic to spend on the information in the counts' covariance, and its bounds in directions.
_BUDGET, _FEWEST, _MOST = 3e10, 16, 600

Result = TypeVar("Result")


class Variances(NamedTuple):
    """Posterior variances of each pair's total effect, of link flows and of the parameters."""

    total: Float[Array, " pair"]
    flow: Float[Array, " link"]
    parameters: Effects


class LinkSpace(NamedTuple):
    """The linearised model over all links, given the counts' means and the other sources.

    `everywhere` has a row a link before the sources' rows, and `jacobian` has the data's rows.
    `given_means` multiplies by the effects' posterior covariance. `root` whitens the data's prior.
    """

    prior: Effects
    everywhere: Sensitivity
    jacobian: Sensitivity
    given_means: Metric
    root: Float[Array, "row row"]
    flow_covariance: Float[Array, "link link"]
    source_residuals: list[Float[Array, " row"]]


def link_space(
    problem: Problem, posterior: Posterior, effects: Effects, flow: Float[Array, " link"]
) -> LinkSpace:
    prior = posterior.expected_variances
    if posterior.assumptions.flat:
        prior = jax.tree.map(lambda variance: FLAT_VARIANCE * variance, prior)
    elasticity = posterior.metric.jacobian.pull.elasticity
    whole, readings = sensitivity(problem, effects, flow, None, elasticity, 0.0)
    data = jnp.concatenate([problem.counted, jnp.arange(len(flow), len(whole.to_cost))])
    covariance = whole.covariance(prior)
    with_data = rows_at(covariance, data)
    of_data = rows_at(with_data.T, data) + posterior.noise.of_mean
    root, jacobian = whitener(of_data), whole.restricted(problem.counted)
    explained = root @ with_data[:, : len(flow)]
    return LinkSpace(
        prior=prior,
        everywhere=whole,
        jacobian=jacobian,
        given_means=Metric(jacobian, prior, cholesky(of_data)),
        root=root,
        flow_covariance=covariance[: len(flow), : len(flow)] - cross_product(explained),
        source_residuals=[reading.residual for reading in readings],
    )


def laplace(
    problem: Problem, posterior: Posterior, space: LinkSpace, effects: Effects, state: Equilibrium
) -> Variances:
    """Variances at the mode `effects`. One is infinite where nothing bounds the quantity."""
    parameters, change = jax.linearize(problem.parameters, effects)
    values, by_name = ravel_pytree(parameters)

    def of_parameter(unit: Array) -> Array:
        (gradient,) = jax.linear_transpose(change, effects)(by_name(unit))
        return inner(gradient, space.given_means(gradient))

    variances = Variances(
        total=problem.pairs.total_variance(space.prior) - _explained_demand(space),
        flow=jnp.diag(space.flow_covariance),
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
                problem.pairs.total(step),
                space.everywhere.forward(step)[: len(state.flow)],
                change(step),
            )

        explained = _sum_squares(
            moves, covariance_gains(problem, posterior.noise, space, effects, state)
        )
        variances = jax.tree.map(jnp.subtract, variances, explained)
    variances = jax.tree.map(lambda variance: jnp.maximum(variance, 0), variances)
    if not posterior.assumptions.flat:
        return variances

    def without_prior(variance: Array) -> Array:
        share = variance / FLAT_VARIANCE
        return jnp.where(share < 0.5, variance / (1 - share), jnp.inf)

    return jax.tree.map(without_prior, variances)._replace(flow=variances.flow)


def _sum_squares(function: Callable[[Array], Result], rows: Array) -> Result:
    def add(total: Result, row: Array) -> tuple[Result, None]:
        return jax.tree.map(lambda sum_, part: sum_ + part**2, total, function(row)), None

    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, rows[0]))
    return jax.lax.scan(add, zeros, rows)[0]


def _explained_demand(space: LinkSpace) -> Float[Array, " pair"]:
    """|root J Π t|² for each pair, where t sums its effects.

    With one period the square is expanded by term, which saves a pass over the pairs for each row.
    """
    jacobian, prior = space.jacobian, space.prior
    pairs, slope = jacobian.pairs, jacobian.slope
    if jacobian.pooled_loading is not None:

        def moved(row: Array) -> Array:
            return pairs.total(jax.tree.map(jnp.multiply, jacobian.backward(row), prior))

        return _sum_squares(moved, space.root)

    whitened = space.root @ jacobian.to_loading.whole()
    broad = {kind: term for kind, term in pairs.terms.items() if kind != "cell"}
    moves = {k: prior[k] * jacobian.loading(term, slope) @ whitened.T for k, term in broad.items()}
    place = {kind: 0 if term.index is None else term.index for kind, term in broad.items()}
    shared = jnp.zeros_like(slope)
    for one, other in combinations_with_replacement(broad, 2):
        product = (moves[one] @ moves[other].T)[place[one], place[other]]
        shared += (1 if one == other else 2) * broad[one].weighted(broad[other].weighted(product))

    def loadings(slope: Array) -> Effects:
        return {kind: jacobian.loading(term, slope) for kind, term in broad.items()}

    (crossed,) = jax.vjp(loadings, slope)[1]({k: move @ whitened for k, move in moves.items()})
    (own,) = jax.vjp(jacobian.shares.gram, slope)[1](cross_product(whitened))
    cell = pairs.terms["cell"]
    reach = prior["cell"] * cell.weighted(cell.weighted(slope))
    return shared + 2 * reach * crossed + reach**2 * own


def covariance_gains(
    problem: Problem, noise: Noise, space: LinkSpace, effects: Effects, state: Equilibrium
) -> Float[Array, "direction effect"]:
    """G, where Gᵀ G is the covariance that the counts' covariance removes after their means.

    Its Fisher information F is replaced by F Q (Qᵀ F Q)⁺ Qᵀ F, where Q picks the scalar effects and
    the cells that it says most about. That never overstates F, and is exact if Q has every cell.
    """
    scatter = noise.scatter
    assert scatter is not None
    precision, everywhere, behaviour = scatter.precision, space.everywhere, problem.behaviour
    start, unravel = ravel_pytree(effects)

    def covariance(point: Array, flow: Array) -> Array:
        moved = unravel(point)
        cost = behaviour.link_cost(everywhere.pull.kept(moved))(flow)
        choice = behaviour.route_choice(moved)
        return noise.of_flows(problem, moved, choice.probabilities(problem.indices.routes, cost))

    _, forward = jax.linearize(covariance, start, state.flow)
    backward = jax.linear_transpose(forward, start, state.flow)

    def column(position: Array) -> Array:
        direction = jax.nn.one_hot(position, len(start))
        change = forward(direction, everywhere.forward(unravel(direction))[: len(state.flow)])
        direct, by_flow = backward(scatter.days / 2 * precision @ change @ precision)
        by_row = jnp.pad(by_flow, (0, problem.n_rows - len(problem.counted)))
        return direct + ravel_pytree(everywhere.backward(by_row))[0]

    work, own = len(precision) ** 3 + 1000 * len(state.probability), problem.pairs.own_cell
    n_cells = min(len(effects[own]), max(_FEWEST, min(_MOST, int(_BUDGET / work))))
    _, cells = jax.lax.top_k(abs(leverage(problem, effects, state, precision)[own]), n_cells)
    place = unravel(jnp.arange(len(start), dtype=float))
    scalars = [place[kind] for kind in ("scale", "theta", "dispersion")]
    chosen = jnp.hstack([*scalars, place[own][cells]]).astype(int)
    columns = jax.lax.map(column, chosen)

    # U = F Q (Qᵀ F Q)^-½, whose rows act as further observations with unit variance.
    among = columns[:, chosen]
    unit = jnp.where(jnp.diag(among) > 1e-12, jax.lax.rsqrt(jnp.diag(among)), 0)
    rows = whitener(add_diagonal(among * jnp.outer(unit, unit), 1e-6)) @ (unit[:, None] * columns)
    gains = jax.lax.map(lambda row: ravel_pytree(space.given_means(unravel(row)))[0], rows)
    return whitener(add_diagonal(rows @ gains.T, 1.0)) @ gains
