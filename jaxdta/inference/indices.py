"""A fit's route set on the device."""

from typing import NamedTuple

from jaxtyping import Array, Float

from jaxdta.model.moments import LinkIndex
from jaxdta.model.route_index import RouteIndex
from jaxdta.model.sparse import Mixture, sum_by


class Indices(NamedTuple):
    """The mixtures give each set's mean detour, and each pair's links.

    `pooled_shares` gives a pair's links in all periods together, if there are several.
    """

    routes: RouteIndex
    counted: LinkIndex
    set_detours: Mixture
    pair_shares: Mixture
    pooled_shares: Mixture | None = None

    def choice_covariance(
        self, probability: Float[Array, " option"], travellers: Float[Array, " pair"], n_blocks: int
    ) -> Float[Array, "block width width"]:
        """Ψ, the covariance of these travellers' link flows that route choice alone causes."""
        options, of_set = self.routes.options, self.routes.set_demand(travellers)
        on_detour = sum_by(options.of_set(of_set) * probability, options.detour, len(options))
        of_means = self.set_detours.rows(probability).block_gram(of_set, n_blocks)
        return options.detours.block_gram(on_detour, n_blocks) - of_means
