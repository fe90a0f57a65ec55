"""Each pair's shares on the links, without a pairs-by-links matrix."""

import equinox as eqx
from jaxtyping import Array, Float, Int

from jaxdta.model.route_index import RouteIndex
from jaxdta.model.sparse import Mixture, Products, mixture, sum_by, sum_products, take
from jaxdta.network.choice_sets import ChoiceSets


class PairShares(eqx.Module):
    """The matrix M whose row for a pair is the mean of its routes' rows under `probability`.

    It has the methods of `SparseRows`. `set_detours` gives each choice set's mean detour.
    """

    routes: RouteIndex
    set_detours: Mixture
    probability: Float[Array, " option"]

    @property
    def n_columns(self) -> int:
        return self.routes.rows.n_columns

    def dot(self, vector: Float[Array, " link"], n_rows: int) -> Float[Array, " pair"]:
        """M @ vector."""
        parts = self.routes.of_route(self.probability) * self.routes.route_cost(vector)
        return sum_by(parts, self.routes.pair, n_rows)

    def weighted_sum(self, weight: Float[Array, " pair"]) -> Float[Array, " link"]:
        """Mᵀ @ weight."""
        return self.routes.link_flow(self._split(weight))

    def grouped_sum(
        self, weight: Float[Array, " pair"], group: Int[Array, " pair"], n_groups: int
    ) -> Float[Array, "group link"]:
        """`weighted_sum` for each group of pairs."""
        of_route = take(group, self.routes.pair)
        return self.routes.rows.grouped_sum(self._split(weight), of_route, n_groups)

    def gram(self, weight: Float[Array, " pair"]) -> Float[Array, "link link"]:
        """Mᵀ diag(weight) M."""
        return sum_products(self.products(weight), self.n_columns)[0]

    def choice_covariance(
        self, travellers: Float[Array, " pair"], n_blocks: int
    ) -> Float[Array, "block width width"]:
        """Ψ, the covariance of these travellers' link flows that route choice alone causes."""
        return sum_products(self.choice_products(travellers), self.n_columns, n_blocks)

    def products(self, weight: Float[Array, " pair"]) -> list[Products]:
        """The terms of `gram`: the square of a mean is the mean square less the variance."""
        return [self.routes.rows.products(self._split(weight)), *self.choice_products(-weight)]

    def choice_products(self, travellers: Float[Array, " pair"]) -> list[Products]:
        """The terms of `choice_covariance`."""
        options, of_set = self.routes.options, self.routes.set_demand(travellers)
        on_detour = sum_by(options.of_set(of_set) * self.probability, options.detour, len(options))
        means = self.set_detours.rows(self.probability)
        return [options.detours.products(on_detour), means.products(-of_set)]

    def _split(self, weight: Float[Array, " pair"]) -> Float[Array, " route"]:
        return take(weight, self.routes.pair) * self.routes.of_route(self.probability)


def lay_out_set_detours(sets: ChoiceSets) -> Mixture:
    """`set_detours` before padding."""
    return mixture(sets.detours[sets.option_detour], sets.option_set, len(sets.option_set))
