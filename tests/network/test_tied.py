from itertools import product
from math import comb

import numpy as np
import pytest

from jaxdta.network.paths import road_graph
from jaxdta.network.tied import tied_routes
from tests import builders


def grid(side, times=lambda n: np.ones(n)):
    nodes = list(product(range(side), repeat=2))
    ends = [
        (f"{a}-{b}", f"{c}-{d}")
        for (a, b), (c, d) in product(nodes, nodes)
        if abs(a - c) + abs(b - d) == 1
    ]
    return builders.network_of(ends, times(len(ends)))


def routes_between(network, origin, destination):
    graph = road_graph(network, np.array([origin]), np.array([destination]))
    return builders.link_lists(tied_routes(graph, network.free_flow_time).routes)


@pytest.mark.parametrize("free", [0.0, 0.3])
def test_a_few_ties_are_all_found_and_nothing_else_is(free):
    random = np.random.default_rng(0)
    network = grid(4, lambda n: 1.0 * (random.random(n) >= free))
    every = builders.all_routes(network, "0-0", "3-3")
    cost = np.array([network.free_flow_time[route].sum() for route in every])
    shortest = {tuple(route) for route, own in zip(every, cost, strict=True) if own == cost.min()}
    found = set(map(tuple, routes_between(network, "0-0", "3-3")))
    # Of the ties between links of no cost, only one is followed.
    assert found <= shortest if free else found == shortest


def test_many_ties_are_drawn_with_equal_chances():
    network, n = grid(11), 10
    routes = routes_between(network, "0-0", "10-10")
    halfway = network.to_node[[route[n - 1] for route in routes]]
    for a in range(n + 1):
        chance = comb(n, a) ** 2 / comb(2 * n, n)
        error = np.sqrt(chance / len(routes)) + 1 / len(routes)
        assert abs(np.mean(halfway == f"{a}-{n - a}") - chance) < 4 * error


def test_a_pair_with_one_shortest_route_gets_none():
    assert not routes_between(grid(3), "0-0", "0-2")
