"""The small networks that experiments run on."""

import numpy as np
from jaxtyping import Int
from scipy import sparse

from jaxdta.network.route_set import RouteSet, incidence_matrix
from jaxdta.network.values import Network, Routes

# One pair, whose routes take one of the links 0 and 1, and then one of 2 and 3.
FIGURE_OF_EIGHT = RouteSet(
    incidence_matrix(np.arange(0, 9, 2), np.array([0, 2, 0, 3, 1, 2, 1, 3]), 4), np.zeros(4, int), 1
)


def separate_routes(uses: Int[np.ndarray, "link route"]) -> RouteSet:
    """Routes that each have a pair of their own."""
    n_routes = uses.shape[1]
    return RouteSet(sparse.csr_array(uses.T * 1.0), np.arange(n_routes), n_routes)


def uncongested(
    uses: Int[np.ndarray, "link route"], origin: np.ndarray, destination: np.ndarray
) -> dict[str, Network | Routes]:
    """`fit`'s network and routes, where every link costs 1."""
    n_links, n_routes = uses.shape
    ones, rows = np.ones(n_links), separate_routes(uses).incidence
    network = Network(np.arange(n_links), None, None, ones, np.inf * ones, 0 * ones, ones)
    routes = Routes(np.arange(n_routes), origin, destination, rows.indptr, rows.indices)
    return {"network": network, "routes": routes}
