import numpy as np
import pytest

import jaxdta
from jaxdta.network.disturbed import disturbed_routes


@pytest.mark.parametrize("enough", [0, 400, 10_000])
def test_copies_searched_together_give_the_routes_of_one_search_after_another(town, enough):
    network, demand = (
        jaxdta.read_network(town / "links.csv"),
        jaxdta.read_demand(town / "demand.csv"),
    )
    apart = demand.origin != demand.destination
    graph = jaxdta.road_graph(network, demand.origin[apart], demand.destination[apart])
    cost, random = network.free_flow_time, np.random.default_rng(0)
    first = expected = jaxdta.shortest_routes(graph, cost)
    for _ in range(300):
        if len(expected) < enough:
            disturbed = cost * random.lognormal(0, 0.3, len(cost))
            expected = expected.join(jaxdta.cheaper_routes(graph, expected, disturbed))
    found = disturbed_routes(graph, first, cost, enough)
    np.testing.assert_array_equal(found.pair, expected.pair)
    np.testing.assert_array_equal(found.incidence.toarray(), expected.incidence.toarray())
