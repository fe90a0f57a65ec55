from dataclasses import replace
from itertools import permutations, product

import numpy as np
import pytest

from jaxdta import InputError, Network, cheaper_routes, road_graph, shortest_routes
from jaxdta.network import paths
from tests.builders import all_routes, link_lists, network_of, route_set


def graph_of(network, pairs, **options):
    return road_graph(network, *np.array(pairs).astype(str).T, **options)


def shortest(network, pairs, **options):
    routes = shortest_routes(graph_of(network, pairs, **options), network.free_flow_time)
    return dict(zip(routes.pair.tolist(), link_lists(routes), strict=True))


def random_network(seed):
    """With parallel links, self-loops, ties, and links and nodes that are free or closed."""
    random = np.random.default_rng(seed)
    ends = [(n, random.integers(7)) for n in range(7)] + random.integers(7, size=(14, 2)).tolist()
    time = random.choice([0, 0, 1, 1.5, 2, 3.25, np.inf], len(ends))
    return network_of(ends, time, closed=range(seed % 4))


@pytest.mark.parametrize("seed", range(24))
def test_shortest_routes_match_brute_force(seed):
    network, pairs = random_network(seed), list(permutations("0123456", 2))
    found = shortest(network, pairs)
    for number, pair in enumerate(pairs):
        possible = all_routes(network, *pair)
        assert (number in found) == bool(possible)
        if possible:
            assert found[number] in possible
            costs = [network.free_flow_time[route].sum() for route in possible]
            assert network.free_flow_time[found[number]].sum() == min(costs)


def test_routing_origins_in_blocks_changes_no_route(monkeypatch):
    network, pairs = random_network(1), list(permutations("0123456", 2))
    whole = shortest(network, pairs)
    monkeypatch.setattr(paths, "_TABLE_CELLS", 16)
    assert shortest(network, pairs) == whole


def test_links_come_in_travel_order_over_the_cheapest_parallel_link():
    network = network_of([(2, 3), (0, 1), (1, 2), (0, 1)], [0, 2, 0, 1])
    assert shortest(network, [(0, 3)]) == {0: [3, 2, 0]}


def test_a_closed_zone_ends_and_starts_routes_but_carries_none():
    network, pairs = network_of([(0, 1), (1, 2), (0, 2)], [1, 1, 5]), [(0, 2), (0, 1), (1, 2)]
    assert shortest(network, pairs)[0] == [0, 1]
    assert shortest(network, pairs, also_closed=["1"]) == {0: [2], 1: [0], 2: [1]}


@pytest.mark.parametrize("closed", [(), (0,)])
def test_a_trip_within_a_zone_uses_no_link(closed):
    assert shortest(network_of([(0, 1), (1, 0)], [1, 1], closed), [(0, 0)]) == {0: []}


def test_a_network_of_closed_links_has_no_routes():
    assert shortest(network_of([(0, 1)], [np.inf]), [(0, 1)]) == {}


def test_no_pairs_have_no_routes():
    network, none = network_of([(0, 1)], [1]), np.array([], str)
    assert len(shortest_routes(road_graph(network, none, none), np.ones(1))) == 0


def test_only_a_strictly_cheaper_route_is_new():
    graph = graph_of(network_of([(0, 1), (1, 2), (0, 2)], [1, 1, 1]), [(0, 2), (0, 1)])
    known = route_set([[0, 1], [0]], [0, 1], 3)
    assert len(cheaper_routes(graph, known, np.array([0.1, 0.2, 0.3]))) == 0
    assert len(cheaper_routes(graph, known, np.zeros(3))) == 0
    new = cheaper_routes(graph, known, np.array([0.1, 0.2, 0.29]))
    assert (link_lists(new), new.pair.tolist()) == ([[2]], [0])


@pytest.mark.parametrize("cost", [-1.0, np.nan])
def test_a_negative_or_undefined_cost_is_refused(cost):
    graph = graph_of(network_of([(0, 1), (1, 2)], [1, 1]), [(0, 2)])
    with pytest.raises(ValueError, match="0 or more"):
        shortest_routes(graph, np.array([1, cost]))


def test_a_zone_that_is_no_node_is_named():
    with pytest.raises(InputError, match=r"not nodes.*7"):
        graph_of(network_of([(0, 1)], [1]), [(0, 7)])


def test_routing_needs_nodes():
    with pytest.raises(InputError, match="without nodes"):
        graph_of(Network(np.array(["a"]), None, None, *np.ones((4, 1))), [(0, 1)])


@pytest.mark.parametrize("seed", range(12))
def test_a_route_between_zones_of_several_nodes_is_the_best_between_any_of_them(seed):
    zones = {"a": tuple("036"), "b": tuple("14"), "c": ("5",)}
    plain = random_network(seed)
    pairs = list(permutations(zones, 2))
    found = shortest(replace(plain, zone_nodes=zones), pairs)
    for at, (start, end) in enumerate(pairs):
        options = shortest(plain, list(product(zones[start], zones[end]))).values()
        assert (at in found) == bool(options)
        if options:
            links = list(found[at])
            best = min(plain.free_flow_time[list(route)].sum() for route in options)
            assert plain.free_flow_time[links].sum() == best
            assert (
                plain.from_node[links[0]] in zones[start] and plain.to_node[links[-1]] in zones[end]
            )


def test_closing_a_zone_closes_its_node_and_not_its_namesake():
    network = network_of([(0, 1), (1, 3), (0, 2), (2, 3)], [1, 1, 2, 2])
    network = replace(network, zone_nodes={"a": ("0",), "2": ("1",), "b": ("3",)})
    assert list(shortest(network, [("a", "b")], also_closed=["2"])[0]) == [2, 3]
