"""The model linearised about an equilibrium."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxdta.inference.congestion import Active, Congestion, factor_congestion, rows_at, stiffest
from jaxdta.inference.pairs import CELLS
from jaxdta.inference.problem import Problem
from jaxdta.inference.sensitivity import Pull, Sensitivity, kept_positive
from jaxdta.inference.sources import Readings
from jaxdta.inference.terms import Effects, sum_terms
from jaxdta.likelihood.linalg import product
from jaxdta.model.sparse import take


class Response(NamedTuple):
    """The model about an equilibrium: the `jacobian` of the data's rows, and how all flows move.

    `per_factor` and `per_scalar` are the changes in the links' disutilities. `parts` has each
    effect's share in each part of the variance of cells and costs, by kind of effect.
    """

    jacobian: Sensitivity
    congestion: Congestion
    demand: Float[Array, " pair"]
    broad_loading: Float[Array, "effect link"]
    per_factor: Float[Array, " link"]
    per_scalar: dict[str, Float[Array, " link"]]
    parts: dict[str, Effects]

    def flows(self, change: Effects) -> Float[Array, " link"]:
        """Every link's change of flow."""
        jacobian = self.jacobian
        dearer = self.per_factor * sum_terms(jacobian.factors, change)
        dearer += sum(column * change[kind] for kind, column in self.per_scalar.items())
        lost = jacobian.shares.diverted(self.demand, dearer)
        return self.congestion.settled(jacobian.loaded(change) - lost)

    def broad_columns(self) -> Effects:
        """The columns of J for each broad kind of effect on demand."""
        jacobian = self.jacobian
        moves = product(jacobian.to_loading, jacobian.active.columns(self.broad_loading).T)
        columns = {kind: moves[:, place] for kind, place in jacobian.pairs.places().items()}
        # A scalar's variance may dwarf all else, so sums with it need every digit.
        terms = jacobian.pairs.terms
        return {k: own if terms[k].shape else own.astype(float) for k, own in columns.items()}

    def covariances(self) -> Effects:
        """For each kind of effect, or part of its variance, the rows' covariance if that is 1.

        A scalar has its column of J in place of that column's outer product.
        """
        jacobian = self.jacobian
        terms, found = jacobian.pairs.terms, dict(jacobian.to_scalar)
        for kind, own in self.broad_columns().items():
            found[kind] = kept_positive(product(own, own.T)) if terms[kind].shape else own[:, 0]
        for name, part in self.parts.items():
            if part.keys() & jacobian.factors:
                found[name] = kept_positive(product(jacobian.with_costs(part), jacobian.to_cost.T))
            else:
                found[name] = jacobian.of_cells(part)
        return found

    def of_links(self, links: Int[Array, " chosen"]) -> Sensitivity:
        """The Jacobian of these links' flows, short of the loading of any that is not active."""
        congestion, n_links = self.congestion, len(self.per_factor)
        at, kind = congestion.active.positions(links), congestion.choice_rows.dtype
        if len(congestion.choice_rows) == n_links:
            of_choice = rows_at(congestion.choice_rows, at)
        else:
            place = Active.of(links, n_links).place
            of_choice = self.jacobian.shares.choice_rows(self.demand, place, len(links), kind)
        own = jax.nn.one_hot(at, len(congestion.choice_rows), dtype=kind)
        to_loading, to_disutility = congestion.responses(own, of_choice)
        to_cost, to_scalar = _by_effect(to_disutility, self.per_factor, self.per_scalar)
        return replace(self.jacobian, to_loading=to_loading, to_cost=to_cost, to_scalar=to_scalar)


def respond(
    problem: Problem,
    effects: Effects,
    flow: Float[Array, " link"],
    last_elasticity: Float[Array, ""],
    pace: Float[Array, ""] | float,
    of_capacity: bool = False,
) -> tuple[Response, list[Readings]]:
    """Linearise the counted links' flows, and then the sources' readings.

    The elasticity moves from its last value by the share `pace` of the way to its new one.
    If `of_capacity`, the costs' variance has a part for errors in the capacities.
    """
    indices, pairs, behaviour = problem.indices, problem.pairs, problem.behaviour
    cost_function, theta = behaviour.link_cost(effects), behaviour.theta(effects)
    cost, cost_slope, demand = cost_function(flow), cost_function.slope(flow), pairs.demand(effects)
    probability, _ = behaviour.route_choice(effects).choose(indices.routes.options, cost)
    shares = indices.pair_shares(probability)
    read = jnp.concatenate([problem.counted, *(source.links for source in problem.sources)])
    active = stiffest(shares, demand, cost_slope, read, problem.n_active)
    congestion, preconditioner = factor_congestion(
        active, shares, demand, theta, cost_slope, flow, problem.rough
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
    at, choice_rows = active.positions(problem.counted), congestion.choice_rows
    by_active = active.columns(by_flow).astype(choice_rows.dtype)
    to_loading, to_disutility = congestion.responses(
        jnp.vstack([jax.nn.one_hot(at, len(choice_rows), dtype=choice_rows.dtype), by_active]),
        jnp.vstack([rows_at(choice_rows, at), product(by_active, choice_rows)]),
    )

    def after_links(rows: Array, direct: Array) -> Array:
        return rows.at[len(at) :].add(direct.astype(rows.dtype)) if readings else rows

    per_factor, per_scalar = theta * cost, jax.jacfwd(disutility)(*here)
    through_choice = _by_effect(to_disutility, per_factor, per_scalar)
    to_cost, to_scalar = jax.tree.map(after_links, through_choice, (by_factor, direct))
    route_probability, slope = indices.routes.of_route(probability), pairs.slope(effects)
    pairs, pooled_loading = pairs.about(effects), None
    if indices.pooled_shares is not None:
        of_route = take(pairs.terms["cell"].weighted(slope), indices.routes.pair)
        pooled_loading = indices.pooled_shares.rows(of_route * route_probability)
    jacobian = Sensitivity(
        to_loading=to_loading,
        to_cost=to_cost,
        to_scalar=to_scalar,
        active=active,
        pull=pull,
        shares=shares,
        pooled_loading=pooled_loading,
        slope=slope,
        pairs=pairs,
        factors=behaviour.factors,
        preconditioner=preconditioner,
    )
    broad = jacobian.broad_loading(slope).astype(to_loading.dtype)
    kinds = [*behaviour.factors, *(kind for kind in CELLS if kind in pairs.terms)]
    parts = {kind: {kind: jnp.ones(())} for kind in kinds} | pairs.parts
    if of_capacity:
        # A capacity that is 1% too low acts on the cost as 1% more flow does.
        by_road, steepness = behaviour.factors["cost"], flow * cost_slope / (abs(cost) + 1e-300)
        copies = jnp.maximum(by_road.transposed(1.0 * (cost != 0)), 1)
        parts["capacity"] = {"cost": by_road.transposed(steepness**2) / copies}
    return Response(jacobian, congestion, demand, broad, per_factor, per_scalar, parts), readings


def _by_effect(
    to_disutility: Float[Array, "row link"], per_factor: Float[Array, " link"], per_scalar: Effects
) -> tuple[Float[Array, "row link"], Effects]:
    """The derivatives in the log costs, and in each scalar."""
    to_scalar = {
        kind: product(to_disutility, change).astype(float) for kind, change in per_scalar.items()
    }
    return to_disutility * per_factor[None].astype(to_disutility.dtype), to_scalar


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
