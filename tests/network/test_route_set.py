import numpy as np
from numpy.testing import assert_allclose

from jaxdta.model.moments import index_links
from jaxdta.model.route_index import index_routes
from jaxdta.network.route_set import hash_rows
from tests.builders import dense_path_size, link_lists, route_set, town


def test_selecting_and_joining_keep_travel_order():
    routes = route_set([[3, 0], [2, 1, 0], [1]], [0, 1, 0], 4)
    joined = routes.select(np.array([False, True, True])).join(routes)
    assert link_lists(joined) == [[2, 1, 0], [1], [3, 0], [2, 1, 0], [1]]
    assert joined.pair.tolist() == [1, 0, 0, 1, 0]


def test_indexing_leaves_the_travel_order_alone():
    routes = town().routes
    before = link_lists(routes)
    index_routes(routes, np.ones(21))
    index_links(routes)
    index_links(routes, np.array([5, 0, 2]))
    assert link_lists(routes) == before


def test_a_pair_without_routes_has_an_infinite_least_value():
    routes = route_set([[0], [1], [0]], [2, 0, 2], 2)
    assert routes.least(np.array([3.0, 5, 2])).tolist() == [5, np.inf, 2]


def test_path_size_matches_its_definition():
    network, routes, _ = town()
    length = network.free_flow_time
    assert_allclose(np.exp(routes.log_path_size(length)), dense_path_size(routes, length))


def test_a_route_of_no_length_has_a_path_size_of_one():
    routes = route_set([[0], [], [1]], [0, 0, 0], 2)
    assert routes.log_path_size(np.array([0.0, 1])).tolist() == [0, 0, 0]


def test_a_lone_route_that_repeats_a_link_has_a_path_size_of_one():
    assert_allclose(route_set([[0, 1, 0]], [0], 2).log_path_size(np.ones(2)), 0, atol=1e-15)


def test_routes_hash_alike_only_if_their_links_are_the_same():
    routes = route_set([[0, 1], [1, 0], [0, 1, 0], [0], [1, 2], []], [0] * 6, 3)
    hashes = hash_rows(routes.incidence)
    assert hashes[0] == hashes[1]
    assert len(set(hashes.tolist())) == 5
