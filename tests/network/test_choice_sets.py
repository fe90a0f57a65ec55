import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jaxdta.network.choice_sets import choice_sets
from tests.builders import route_set, town


@pytest.mark.parametrize("seed", range(5))
def test_each_route_is_its_base_route_plus_its_detour(seed):
    routes = town(seed).routes
    sets = choice_sets(routes)
    detours = sets.detours.toarray()[sets.option_detour[sets.route_option]]
    rebuilt = routes.incidence.toarray()[sets.base[routes.pair]] + detours
    assert_array_equal(rebuilt, routes.incidence.toarray())
    assert_array_equal(sets.option_set[sets.route_option], sets.pair_set[routes.pair])


def test_only_pairs_that_face_the_same_choice_share_a_set():
    pair_set = choice_sets(town().routes).pair_set
    assert pair_set[0] == pair_set[1]
    assert len(set(pair_set.tolist())) == len(pair_set) - 1


def test_pairs_whose_routes_differ_in_traits_share_no_set():
    routes = route_set([[0], [1], [2, 0], [2, 1]], [0, 0, 1, 1], 3)
    assert len(choice_sets(routes, np.array([1.0, 2, 1, 2])).option_set) == 2
    assert len(choice_sets(routes, np.array([1.0, 2, 2, 1])).option_set) == 4


def test_repeated_routes_keep_their_own_traits():
    routes, traits = route_set([[0]] * 4, [0, 0, 1, 1], 1), np.array([1.0, 2, 2, 1])
    sets = choice_sets(routes, traits)
    assert_array_equal(traits[sets.option_route][sets.route_option], traits)


@pytest.mark.parametrize("keep", [[True, False, True], [True, True, False]])
def test_a_pair_without_a_route_is_refused(keep):
    routes = route_set([[0], [1], [2]], [0, 1, 2], 3).select(np.array(keep))
    with pytest.raises(ValueError, match="no route"):
        choice_sets(routes)
