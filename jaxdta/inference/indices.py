"""A fit's route set on the device."""

from typing import NamedTuple

from jaxtyping import Array, Float

from jaxdta.model.moments import LinkIndex
from jaxdta.model.route_index import RouteIndex
from jaxdta.model.shares import PairShares
from jaxdta.model.sparse import Mixture


class Indices(NamedTuple):
    """`set_detours` gives each set's mean detour.

    `pooled_shares` gives a pair's links in all periods together, if there are several.
    """

    routes: RouteIndex
    counted: LinkIndex
    set_detours: Mixture
    pooled_shares: Mixture | None = None

    def pair_shares(self, probability: Float[Array, " option"]) -> PairShares:
        return PairShares(self.routes, self.set_detours, probability)
