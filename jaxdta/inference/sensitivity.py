"""How flows and other readings respond to the effects, without any pairs-by-links matrix."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxdta.inference.behaviour import scale_cost_errors
from jaxdta.inference.congestion import Active, Congestion, factor_congestion, rows_at, stiffest
from jaxdta.inference.pairs import CELLS, Pairs
from jaxdta.inference.problem import Problem
from jaxdta.inference.sources import Readings
from jaxdta.inference.terms import Effects, Term, sum_terms
from jaxdta.likelihood.linalg import add_diagonal, cross_product, product
from jaxdta.model.conjugate_gradients import Preconditioner
from jaxdta.model.shares import PairShares
from jaxdta.model.sparse import SparseRows, take

# This share of its diagonal keeps a covariance that was summed in single precision positive.
_ROUNDING = 2e-5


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

    It is factored through the `active` links' loading and each link's log cost, with a column of
    its own for each scalar that acts on choice. `shares` holds each pair's use of links, and
    `slope` the derivative of its demand by its effects. `pooled_loading` is what a cell that
    periods share loads. If `rough`, covariances are summed in single precision. The
    `preconditioner` speeds up equilibria nearby.
    """

    to_loading: Float[Array, "row active"]
    to_cost: Float[Array, "row link"]
    to_scalar: dict[str, Float[Array, " row"]]
    active: Active
    pull: Pull
    shares: PairShares
    pooled_loading: SparseRows | None
    slope: Float[Array, " pair"]
    pairs: Pairs
    factors: dict[str, Term]
    preconditioner: Preconditioner | None
    rough: bool = eqx.field(static=True)

    def restricted(self, rows: Int[Array, " chosen"]) -> "Sensitivity":
        parts = self.to_loading, self.to_cost, self.to_scalar
        to_loading, to_cost, to_scalar = jax.tree.map(lambda part: rows_at(part, rows), parts)
        return replace(self, to_loading=to_loading, to_cost=to_cost, to_scalar=to_scalar)

    def loaded(self, change: Effects) -> Float[Array, " link"]:
        """What a change adds to the links before anyone chooses anew."""
        return self.shares.weighted_sum(self.slope * self.pairs.total(change))

    def forward(self, change: Effects) -> Float[Array, " row"]:
        """J @ change."""
        by_loading = self.to_loading @ self.loaded(change)[self.active.links]
        by_scalars = sum(column * change[kind] for kind, column in self.to_scalar.items())
        return by_loading + self.to_cost @ sum_terms(self.factors, change) + by_scalars

    def backward(self, weight: Float[Array, " row"]) -> Effects:
        """Jᵀ @ weight."""
        by_loading = self.active.spread(weight @ self.to_loading)
        by_pair = self.slope * self.shares.dot(by_loading, len(self.slope))
        by_link = weight @ self.to_cost
        return (
            {kind: term.transposed(by_pair) for kind, term in self.pairs.terms.items()}
            | {kind: term.transposed(by_link) for kind, term in self.factors.items()}
            | {kind: weight @ column for kind, column in self.to_scalar.items()}
        )

    def loading(self, term: Term, slope: Float[Array, " pair"]) -> Float[Array, "effect active"]:
        """What each effect of a term on demand, other than the cells, adds to the links."""
        if term.index is None:
            return self.shares.weighted_sum(term.weighted(slope))[None, self.active.links]
        sums = self.shares.grouped_sum(term.weighted(slope), term.index, *term.shape)
        return sums[:, self.active.links]

    def gram(self, weight: Float[Array, " pair"]) -> Float[Array, "active active"]:
        """The covariance of the loading, if the pairs' demands have these variances."""
        return self.shares.gram(weight, self.active.place, len(self.active.links))

    def covariance(self, variances: Effects) -> Float[Array, "row row"]:
        """J diag(variances) Jᵀ, for the kinds of effect that are given. Cells may have one each."""
        terms, parts, rough = self.pairs.terms, [], self.rough
        if cells := [self._cell_loading(k, variances[k]) for k in CELLS if k in variances]:
            loaded = product(self.to_loading, sum(cells[1:], cells[0]), rough)
            parts.append(product(loaded, self.to_loading.T, rough))
        if factors := [kind for kind in self.factors if kind in variances]:

            def weighted(row: Array) -> Array:
                sums = {k: variances[k] * self.factors[k].transposed(row) for k in factors}
                return sum_terms({kind: self.factors[kind] for kind in factors}, sums)

            parts.append(product(self.to_cost, jax.vmap(weighted)(self.to_cost).T, rough))
        moves = [
            jnp.sqrt(variances[kind]) * self._moves(kind)
            for kind in variances
            if kind in self.to_scalar or (kind in terms and kind not in CELLS)
        ]
        if moves:
            parts.append(cross_product(jnp.vstack(moves), rough))
        total = sum(parts[1:], parts[0])
        return add_diagonal(total, _ROUNDING * jnp.diag(total)) if rough else total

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
        loading = self.loading(self.pairs.terms[kind], self.slope)
        return product(self.to_loading, loading.T, self.rough and len(loading) > 1).T

    def _cell_loading(self, kind: str, variance: Array) -> Float[Array, "active active"]:
        term = self.pairs.terms[kind]
        if kind == self.pairs.own_cell or self.pooled_loading is None:
            return self.gram(variance * term.weighted(self.slope) ** 2)
        weight = jnp.broadcast_to(variance, term.shape)
        return self.pooled_loading.gram(weight, self.active.place, len(self.active.links))


class Response(NamedTuple):
    """The model about an equilibrium: the `jacobian` of some rows, and how all flows move.

    `per_factor` and `per_scalar` are the changes in the links' disutilities.
    """

    jacobian: Sensitivity
    readings: list[Readings]
    congestion: Congestion
    demand: Float[Array, " pair"]
    per_factor: Float[Array, " link"]
    per_scalar: dict[str, Float[Array, " link"]]

    def flows(self, change: Effects) -> Float[Array, " link"]:
        """Every link's change of flow."""
        jacobian = self.jacobian
        dearer = self.per_factor * sum_terms(jacobian.factors, change)
        dearer += sum(column * change[kind] for kind, column in self.per_scalar.items())
        lost = jacobian.shares.diverted(self.demand, dearer)
        return self.congestion.settled(jacobian.loaded(change) - lost)


def total_covariance(covariances: Effects, variances: Effects) -> Float[Array, "row row"]:
    """J diag(variances) Jᵀ, for one variance to each kind of effect."""
    parts = (
        variances[kind] * (part if part.ndim == 2 else jnp.outer(part, part))
        for kind, part in covariances.items()
    )
    return sum(parts, jnp.zeros(()))


def respond(
    problem: Problem,
    effects: Effects,
    flow: Float[Array, " link"],
    last_elasticity: Float[Array, ""],
    pace: Float[Array, ""] | float,
    links: Int[Array, " chosen"] | None = None,
    others: Int[Array, " other"] | None = None,
) -> Response:
    """Linearise the flows on `links`, or the counted ones, and then the sources.

    `others` must include the uncounted among those links. The elasticity moves from its last
    value by the share `pace` of the way to its new one.
    """
    indices, pairs, behaviour = problem.indices, problem.pairs, problem.behaviour
    cost_function, theta = behaviour.link_cost(effects), behaviour.theta(effects)
    cost, cost_slope, demand = cost_function(flow), cost_function.slope(flow), pairs.demand(effects)
    probability, _ = behaviour.route_choice(effects).choose(indices.routes.options, cost)
    shares = indices.pair_shares(probability)
    read = jnp.concatenate([problem.counted, *(source.links for source in problem.sources)])
    active = stiffest(shares, demand, cost_slope, read, problem.n_active)
    active = active if others is None else active.widened(others)
    links = problem.counted if links is None else links
    congestion = factor_congestion(
        active, problem.n_active, shares, demand, theta, cost_slope, flow, problem.rough
    )
    elasticity = congestion.elasticity(behaviour.cost_error(effects), cost)
    pull = Pull(effects["theta"], last_elasticity + pace * (elasticity - last_elasticity))

    def disutility(scalars: Effects, flow: Array, log_factor: Array) -> Array:
        moved = pull.kept(effects | scalars)
        return behaviour.theta(moved) * behaviour.link_cost(moved, log_factor)(flow)

    scalars = {k: value for k, value in effects.items() if k not in pairs.terms | behaviour.factors}
    here = scalars, flow, jnp.zeros_like(flow)
    readings = [source.readings(indices, behaviour, effects, flow) for source in problem.sources]
    direct, by_flow, by_factor = _read(readings, effects, disutility, here)
    to_loading, to_disutility = congestion.responses(links, by_flow)

    def after_links(part: Array, n_rows: int) -> Array:
        return jnp.concatenate([jnp.zeros((n_rows - len(part), *part.shape[1:])), part])

    per_factor, per_scalar = theta * cost, jax.jacfwd(disutility)(*here)
    route_probability, slope = indices.routes.of_route(probability), pairs.slope(effects)
    pooled_loading = None
    if indices.pooled_shares is not None:
        of_route = take(pairs.terms["cell"].weighted(slope), indices.routes.pair)
        pooled_loading = indices.pooled_shares.rows(of_route * route_probability)
    jacobian = Sensitivity(
        to_loading=to_loading,
        to_cost=to_disutility * per_factor[None] + after_links(by_factor, len(to_disutility)),
        to_scalar={
            kind: to_disutility @ change + after_links(direct[kind], len(to_disutility))
            for kind, change in per_scalar.items()
        },
        active=active,
        pull=pull,
        shares=shares,
        pooled_loading=pooled_loading,
        slope=slope,
        pairs=pairs,
        factors=behaviour.factors,
        preconditioner=congestion.preconditioner,
        rough=problem.rough,
    )
    return Response(jacobian, readings, congestion, demand, per_factor, per_scalar)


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
