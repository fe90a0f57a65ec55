"""Means and covariances of one day's link flows."""

import equinox as eqx
import numpy as np
from jaxtyping import Array, Float, Int

from jaxdta.compiled import compiled
from jaxdta.model.demand_laws import DemandLaw
from jaxdta.model.padding import pad_like
from jaxdta.model.sparse import (
    Mixture,
    SharedBlocks,
    SparseRows,
    mixture,
    on_host,
    require_shape,
    shared_blocks,
    sparse_rows,
    sum_by,
    take,
)
from jaxdta.network.route_set import RouteSet, distinct, hash_keys, in_blocks
from jaxdta.precision import require_double_precision


class LinkIndex(eqx.Module):
    """Routes as seen from some of the links. Routes that cross the same ones are merged."""

    merged: SparseRows
    overlaps: SharedBlocks
    merged_row: Int[Array, " route"]
    pair: Int[Array, " route"]
    by_pair: Mixture | None
    n_pairs: int = eqx.field(static=True)

    @property
    def shares(self) -> Mixture:
        """Each pair's shares on the links, given its routes' probabilities."""
        if self.by_pair is None:
            raise ValueError("These links were laid out without the pairs' shares.")
        return self.by_pair

    def poisson_covariance(self, route_flow: Float[Array, " route"]) -> Float[Array, "link link"]:
        """A diag(route_flow) Aᵀ."""
        return self.overlaps.gram(self._merge(route_flow))

    def mean(self, route_flow: Float[Array, " route"]) -> Float[Array, " link"]:
        return self.merged.weighted_sum(self._merge(route_flow))

    def _merge(self, route_flow: Float[Array, " route"]) -> Float[Array, " route"]:
        return sum_by(route_flow, self.merged_row, len(route_flow))


def index_links(routes: RouteSet, links: Int[np.ndarray, " link"] | None = None) -> LinkIndex:
    """Index a route set for the moments of these links, or of all links."""
    return pad_like(lay_out_links(routes, links))


def lay_out_links(
    routes: RouteSet, links: Int[np.ndarray, " link"] | None, *, shares: bool = True
) -> LinkIndex:
    """The index before padding. Poisson demand can do without `shares`, which are most of it."""
    n_links = routes.tree.n_links
    columns = np.arange(n_links) if links is None else links
    keys = np.zeros(n_links, np.uint64)
    keys[columns] = hash_keys(len(columns))
    # Keeping the routes' order keeps neighbouring links together in memory.
    kept, kind = distinct(routes.along(keys))
    merged = in_blocks(lambda block: routes.rows(kept[block], np.int8)[:, columns], len(kept))
    merged_row, pair = on_host(kind, routes.pair)
    by_pair = mixture(merged[kind], routes.pair, routes.n_pairs) if shares else None
    return LinkIndex(
        sparse_rows(merged), shared_blocks(merged), merged_row, pair, by_pair, routes.n_pairs
    )


@compiled
def link_moments(
    links: LinkIndex,
    demand: Float[Array, " pair"],
    probability: Float[Array, " route"],
    law: DemandLaw,
) -> tuple[Float[Array, " link"], Float[Array, "link link"]]:
    """Mean A λ and covariance A diag(λ) Aᵀ + B diag(variance - mean) Bᵀ of the link flows.

    λ is demand × probability, A the link-route incidence and B each pair's share on each link.
    """
    require_double_precision()
    require_shape("demand", demand, links.n_pairs)
    require_shape("probability", probability, len(links.pair))
    route_flow = take(demand, links.pair) * probability
    covariance = links.poisson_covariance(route_flow)
    if (excess := law.excess_variance(demand)) is not None:
        covariance += links.shares.rows(probability).gram(excess)
    return links.mean(route_flow), covariance
