"""The linearised posterior of the flows, given the counts' means and the other sources."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float, Int

from jaxdta.inference.congestion import NO_LINK, Active, rows_at
from jaxdta.inference.linearised import Linearised
from jaxdta.inference.posterior import Metric, Posterior
from jaxdta.inference.response import Response
from jaxdta.inference.sensitivity import Sensitivity
from jaxdta.inference.terms import Effects
from jaxdta.likelihood.linalg import cholesky, product
from jaxdta.model.sparse import take

# Stands in for no prior. A wider one would lose the answer to rounding.
FLAT_VARIANCE = 25.0
# In single precision, a wider prior on the scale would do that too, and it says next to nothing.
_WIDEST_SCALE = 1.0
_ROUNDINGS = 16
# The flows of a network with more links than the first are linearised a part at a time.
_MOST_WHOLE, _PART = 5000, 3072


def rounding_of(values: Array) -> float:
    """The share of a variance that may be lost in sums of this precision."""
    return _ROUNDINGS * float(jnp.finfo(values.dtype).eps)


class FlowCovariance(NamedTuple):
    """The covariance of the flows on some `links`: the sum of each left @ rightᵀ of `factors`.

    Links that are not active add their `own` loading's, given as a matrix and their places in it.
    """

    links: Int[Array, " some"]
    factors: list[tuple[Float[Array, "some _"], Float[Array, "some _"]]]
    own: tuple[Float[Array, "n n"], Int[Array, " some"]] | None

    def diagonal(self) -> Float[Array, " some"]:
        parts = [jnp.sum(left * right, axis=1) for left, right in self.factors]
        if self.own is not None:
            loading, place = self.own
            parts.append(rows_at(jnp.diag(loading), place))
        terms = jnp.stack(parts).astype(float)
        # The terms nearly cancel, so rounding must err towards doubt.
        return jnp.sum(terms + rounding_of(parts[0]) * abs(terms), axis=0)

    def rows(self, at: Int[Array, " few"]) -> Float[Array, "few some"]:
        parts = [product(take(left, at), right.T) for left, right in self.factors]
        if self.own is not None:
            loading, place = self.own
            parts.append(rows_at(rows_at(loading, take(place, at)).T, place).T)
        return sum((part.astype(float) for part in parts), jnp.zeros(()))


class LinkSpace(NamedTuple):
    """`root` whitens the prior covariance of the data's rows.

    `given_means` multiplies by the effects' posterior covariance. `flows` covers all links, or in a
    large network the least certain.
    """

    prior: Effects
    response: Response
    given_means: Metric
    root: Float[Array, "row row"]
    flows: FlowCovariance
    flow_variance: Float[Array, " link"]

    @property
    def jacobian(self) -> Sensitivity:
        return self.response.jacobian


def link_space(
    posterior: Posterior, response: Response, linear: Linearised, at_once: int | None = None
) -> LinkSpace:
    prior = posterior.expected_parts
    if posterior.assumptions.flat:
        prior = jax.tree.map(lambda variance: FLAT_VARIANCE * variance, prior)
    if response.jacobian.to_cost.dtype == jnp.float32:
        prior = prior | {"scale": jnp.minimum(prior["scale"], _WIDEST_SCALE)}
    factor = cholesky(linear.of_effects(prior, posterior.outliers) + posterior.noise.of_mean)
    prior = linear.variances_by_kind(prior, posterior.outliers)
    root = solve_triangular(factor, jnp.eye(len(factor)), lower=True)

    def of_some(links: Int[Array, " some"]) -> FlowCovariance:
        return _given_data(response, prior, root, links)

    n_links = len(response.per_factor)
    at_once = at_once or (_MOST_WHOLE if n_links <= _MOST_WHOLE else _PART)
    if n_links <= at_once:
        flows = of_some(jnp.arange(n_links))
        variance = flows.diagonal()
    else:
        n_parts = -(-n_links // at_once)
        parts = jnp.pad(jnp.arange(n_links), (0, -n_links % n_parts), constant_values=NO_LINK)
        variance = jax.lax.map(lambda part: of_some(part).diagonal(), parts.reshape(n_parts, -1))
        variance = variance.ravel()[:n_links]
        flows = of_some(jnp.sort(jax.lax.top_k(variance, at_once)[1]))
    given_means = Metric(response.jacobian, prior, factor)
    return LinkSpace(prior, response, given_means, root, flows, variance)


def _given_data(
    response: Response, prior: Effects, root: Float[Array, "row row"], links: Int[Array, " some"]
) -> FlowCovariance:
    """Each flow is its `Sensitivity`'s row, plus its own loading if its link is not active."""
    flows, data = response.of_links(links), response.jacobian
    active, kind, factors, own = data.active, data.to_loading.dtype, [], None
    involved = active.including(links)
    spread = jnp.sqrt(data.pairs.broad_variances(prior))[:, None].astype(kind)
    broad = (spread * involved.columns(response.broad_loading)).T
    loading = (data.cell_loading(prior, involved) + product(broad, broad.T)).astype(kind)
    if len(active.links) == len(active.place):
        with_loading = product(flows.to_loading, loading)
    else:
        among = Active.of(take(involved.place, active.links), len(involved.links))
        outside = jnp.where(active.positions(links) == -1, involved.positions(links), NO_LINK)
        of_active = among.columns(loading)
        of_outside = rows_at(of_active, outside)
        with_loading = product(flows.to_loading, take(of_active, among.links)) + of_outside
        factors.append((flows.to_loading, of_outside))
        own = loading, outside

    def columns(rows: Sensitivity) -> list[Array]:
        scalars = [jnp.sqrt(prior[kind]) * column for kind, column in rows.to_scalar.items()]
        return [rows.to_loading, rows.to_cost, jnp.stack(scalars, axis=1)]

    weighted = [with_loading, flows.with_costs(prior), columns(flows)[-1]]
    with_data = sum(
        product(left, right.T) for left, right in zip(weighted, columns(data), strict=True)
    )
    explained = product(jnp.asarray(with_data, kind), root.T)
    factors += [*zip(weighted, columns(flows), strict=True), (-explained, explained)]
    return FlowCovariance(links, factors, own)
