"""How flows and other readings respond to the effects, without any pairs-by-links matrix."""

from collections.abc import Callable
from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxdta.inference.behaviour import scale_cost_errors
from jaxdta.inference.congestion import factor_congestion, responses
from jaxdta.inference.link_rows import LinkRows, rows_at
from jaxdta.inference.pairs import CELLS, Pairs
from jaxdta.inference.problem import Problem
from jaxdta.inference.sources import Readings
from jaxdta.inference.terms import Effects, Term, sum_terms
from jaxdta.likelihood.linalg import cross_product
from jaxdta.model.shares import PairShares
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

    to_loading: LinkRows
    to_cost: LinkRows
    to_scalar: dict[str, Float[Array, " row"]]
    pull: Pull
    shares: PairShares
    pooled_loading: SparseRows | None
    slope: Float[Array, " pair"]
    pairs: Pairs
    factors: dict[str, Term]

    def restricted(self, links: Int[Array, " chosen"]) -> "Sensitivity":
        """From a row for every link to rows for these links. The sources' rows stay."""
        n_links = self.to_cost.dense.shape[1]
        to_scalar = {
            k: jnp.append(rows_at(all_, links), all_[n_links:])
            for k, all_ in self.to_scalar.items()
        }
        to_loading, to_cost = self.to_loading.restricted(links), self.to_cost.restricted(links)
        return replace(self, to_loading=to_loading, to_cost=to_cost, to_scalar=to_scalar)

    def forward(self, change: Effects) -> Float[Array, " row"]:
        """J @ change."""
        loading = self.shares.weighted_sum(self.slope * self.pairs.total(change))
        by_scalars = sum(column * change[kind] for kind, column in self.to_scalar.items())
        return (
            self.to_loading @ loading + self.to_cost @ sum_terms(self.factors, change) + by_scalars
        )

    def backward(self, weight: Float[Array, " row"]) -> Effects:
        """Jᵀ @ weight."""
        by_pair = self.slope * self.shares.dot(
            self.to_loading.weighted_sum(weight), len(self.slope)
        )
        by_link = self.to_cost.weighted_sum(weight)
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

    def covariance(self, variances: Effects) -> Float[Array, "row row"]:
        """J diag(variances) Jᵀ, for the kinds of effect that are given. Cells may have one each."""
        terms, parts = self.pairs.terms, []
        if cells := [self._cell_loading(k, variances[k]) for k in CELLS if k in variances]:
            parts.append(self.to_loading @ (self.to_loading @ sum(cells[1:], cells[0])).T)
        if factors := [kind for kind in self.factors if kind in variances]:

            def weighted(row: Array) -> Array:
                sums = {k: variances[k] * self.factors[k].transposed(row) for k in factors}
                return sum_terms({kind: self.factors[kind] for kind in factors}, sums)

            parts.append(self.to_cost @ jax.vmap(weighted)(self.to_cost.whole()).T)
        moves = [
            jnp.sqrt(variances[kind]) * self._moves(kind)
            for kind in variances
            if kind in self.to_scalar or (kind in terms and kind not in CELLS)
        ]
        if moves:
            parts.append(cross_product(jnp.vstack(moves)))
        return sum(parts[1:], parts[0])

    def covariances(self) -> Effects:
        """For each kind of effect, the rows' covariance if it alone has variance 1.

        A scalar has its column of J in place of that column's outer product.
        """
        return self.to_scalar | {
            kind: self.covariance({kind: jnp.ones(())}) if term.shape else self._moves(kind)[0]
            for kind, term in (self.pairs.terms | self.factors).items()
        }

    def _moves(self, kind: str) -> Float[Array, "effect row"]:
        if kind in self.to_scalar:
            return self.to_scalar[kind][None]
        return (self.to_loading @ self.loading(self.pairs.terms[kind], self.slope).T).T

    def _cell_loading(self, kind: str, variance: Array) -> Float[Array, "link link"]:
        term = self.pairs.terms[kind]
        if kind == self.pairs.own_cell or self.pooled_loading is None:
            return self.shares.gram(variance * term.weighted(self.slope) ** 2)
        return self.pooled_loading.gram(jnp.broadcast_to(variance, term.shape))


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
    links: Int[Array, " chosen"] | None,
    last_elasticity: Float[Array, ""] | float = 1.0,
    pace: Float[Array, ""] | float = 1.0,
) -> tuple[Sensitivity, list[Readings]]:
    """Linearise the flows on `links`, or on all, and then the sources, about the equilibrium.

    The elasticity moves from its last value by the share `pace` of the way to its new one.
    """
    indices, pairs, behaviour = problem.indices, problem.pairs, problem.behaviour
    cost_function, theta = behaviour.link_cost(effects), behaviour.theta(effects)
    cost = cost_function(flow)
    probability, _ = behaviour.route_choice(effects).choose(indices.routes.options, cost)
    of_choice = indices.choice_covariance(probability, pairs.demand(effects), problem.n_blocks)
    congestion = factor_congestion(problem.congestible, theta, of_choice, cost_function.slope(flow))
    elasticity = congestion.elasticity(behaviour.cost_error(effects), cost)
    pull = Pull(effects["theta"], last_elasticity + pace * (elasticity - last_elasticity))

    def disutility(scalars: Effects, flow: Array, log_factor: Array) -> Array:
        moved = pull.kept(effects | scalars)
        return behaviour.theta(moved) * behaviour.link_cost(moved, log_factor)(flow)

    scalars = {k: value for k, value in effects.items() if k not in pairs.terms | behaviour.factors}
    here = scalars, flow, jnp.zeros_like(flow)
    readings = [source.readings(indices, behaviour, effects, flow) for source in problem.sources]
    direct, by_flow, by_factor = _read(readings, effects, disutility, here)
    to_loading, to_disutility = responses(congestion, links, by_flow)

    def after_links(part: Array, n_rows: int) -> Array:
        return jnp.concatenate([jnp.zeros((n_rows - len(part), *part.shape[1:])), part])

    blocks, dense, per_factor = to_disutility.blocks, to_disutility.dense, theta * cost
    route_probability, slope = indices.routes.of_route(probability), pairs.slope(effects)
    pooled_loading = None
    if indices.pooled_shares is not None:
        of_route = take(pairs.terms["cell"].weighted(slope), indices.routes.pair)
        pooled_loading = indices.pooled_shares.rows(of_route * route_probability)
    jacobian = Sensitivity(
        to_loading=to_loading,
        to_cost=LinkRows(
            None if blocks is None else blocks * per_factor.reshape(len(blocks), 1, -1),
            dense * per_factor[None] + after_links(by_factor, len(dense)),
        ),
        to_scalar={
            kind: to_disutility @ change + after_links(direct[kind], len(to_disutility))
            for kind, change in jax.jacfwd(disutility)(*here).items()
        },
        pull=pull,
        shares=indices.pair_shares(probability),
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
