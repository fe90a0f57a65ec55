import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from jaxdta.model.moments import index_links
from jaxdta.model.route_index import index_routes
from jaxdta.network import route_set as module
from jaxdta.network.route_set import RouteSet, distinct, hash_rows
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


@pytest.mark.parametrize("block", [1, 7, 1000])
def test_working_in_blocks_of_routes_changes_nothing(monkeypatch, block):
    monkeypatch.setattr(module, "_BLOCK", block)
    network, routes, _ = town()
    links, length = np.array([5, 0, 2, 5]), network.free_flow_time
    assert_array_equal(routes.crossings(links).toarray(), routes.incidence.toarray()[:, links])
    assert_allclose(np.exp(routes.log_path_size(length)), dense_path_size(routes, length))


def test_an_entry_of_two_in_a_given_matrix_crosses_its_link_twice():
    routes = RouteSet(sparse.csr_array([[2.0, 0, 1], [0, 0, 0]]), np.zeros(2, int), 1)
    assert routes.along(np.array([1.0, 10, 100])).tolist() == [102, 0]
    assert routes.n_entries == 3
    assert_array_equal(routes.hashes(), hash_rows(routes.incidence))
    assert routes.used_links().tolist() == [True, False, True]
    assert not routes.select(np.array([False, True])).used_links().any()


def test_a_union_adds_only_the_routes_that_their_pairs_lack():
    union = route_set([[0, 1], [2]], [0, 1], 3).union(route_set([[0, 1], [2], [2]], [0, 0, 1], 3))
    assert (link_lists(union), union.pair.tolist()) == ([[0, 1], [2], [2]], [0, 1, 0])


def test_distinct_keys_are_numbered_as_they_first_appear():
    first, kind = distinct(np.array([9, 9, 4, 9, 2**63 + 1, 4, 2**63], np.uint64))
    assert (first.tolist(), kind.tolist()) == ([0, 2, 4, 6], [0, 0, 1, 0, 2, 1, 3])


def test_moved_routes_take_the_links_of_a_wider_network():
    moved = route_set([[1, 0], []], [0, 1], 2).moved(3, 6)
    assert (link_lists(moved), moved.incidence.shape) == ([[4, 3], []], (2, 6))
