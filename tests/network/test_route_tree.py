from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxdta.network import route_tree as module
from jaxdta.network.route_tree import join_trees, listed_tree, route_tree

N_LINKS = 9


def grown(seed, n_nodes):
    """A tree with shuffled nodes whose routes end anywhere, and those routes as lists."""
    random = np.random.default_rng(seed)
    parent = [0] + [random.integers(max(node - 3, 0), node) for node in range(1, n_nodes)]
    link, lists = random.integers(N_LINKS, size=n_nodes), [[]]
    for node in range(1, n_nodes):
        lists.append([*lists[parent[node]], link[node]])
    order = np.append(0, 1 + random.permutation(n_nodes - 1))
    place, end = np.argsort(order), np.append(random.integers(n_nodes, size=5), order)
    tree = route_tree(place[parent][order], link[order], place[end], N_LINKS)
    return tree, [lists[node] for node in end]


def lists_of(tree, *routes):
    starts, links = tree.listed(*routes)
    return [links[start:stop].tolist() for start, stop in pairwise(starts)]


@pytest.mark.parametrize("n_nodes", [1, 2, 40, 700])
def test_sums_over_a_tree_match_those_over_its_lists(monkeypatch, n_nodes):
    monkeypatch.setattr(module, "_WALKERS", 16)
    tree, lists = grown(0, n_nodes)
    assert lists_of(tree) == lists
    assert lists_of(tree, np.array([4, 0, 4])) == [lists[4], lists[0], lists[4]]
    dense = np.array([np.bincount(np.array(own, int), minlength=N_LINKS) for own in lists])
    cost, flow = np.linspace(1, 2, N_LINKS), np.linspace(0, 3, len(lists))
    assert_allclose(tree.node_sums(cost)[tree.end], dense @ cost)
    assert_allclose(tree.loading(flow), flow @ dense)


def test_joined_trees_of_any_depths_keep_their_routes_in_turn():
    trees, lists = zip(*map(grown, range(4), [30, 1, 80, 5]), strict=True)
    none = trees[0].select(np.array([], int))
    assert lists_of(join_trees([*trees, none])) == [own for part in lists for own in part]


def test_a_selection_keeps_no_node_that_its_routes_do_not_pass():
    tree, lists = grown(1, 200)
    one = tree.select(np.array([2]))
    assert (lists_of(one), len(one.parent)) == ([lists[2]], 1 + len(lists[2]))
    assert lists_of(tree.select(np.arange(len(lists)) % 3 == 0)) == lists[::3]


def test_lists_may_be_empty_anywhere():
    tree = listed_tree(np.array([0, 0, 2, 2, 3, 3]), np.array([4, 4, 0]), N_LINKS)
    assert lists_of(tree) == [[], [4, 4], [], [0], []]
    assert [links.tolist() for links in tree.outer_links()] == [[4, 0], [4, 0]]


def test_a_route_begins_on_its_first_link_and_ends_on_its_last():
    first, last = listed_tree(np.array([0, 3]), np.array([7, 1, 2]), N_LINKS).outer_links()
    assert (first.tolist(), last.tolist()) == ([7], [2])


def test_values_for_another_number_of_links_are_refused():
    with pytest.raises(ValueError, match="each of 9 links"):
        grown(0, 5)[0].node_sums(np.ones(10))
