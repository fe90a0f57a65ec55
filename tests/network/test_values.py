import pickle

import numpy as np
import pytest

from jaxdta.errors import InputError
from jaxdta.network.values import Counts, Demand, Network, Routes


def test_lists_become_arrays_with_ids_as_text():
    network = Network([1, 2.0], [1, "b"], ["b", 10**30], [1, 2], 9, 0.15, 4, {"toll": [0, 1]}, {1})
    assert network.link_ids.tolist() == ["1", "2"]
    assert network.to_node.tolist() == ["b", str(10**30)]
    assert network.capacity.tolist() == [9.0, 9.0]
    assert network.attributes["toll"].dtype == float
    assert network.closed_nodes == {"1"}


def test_a_value_cannot_be_changed_through_its_arrays():
    trips = np.ones(1)
    demand = Demand([1], [2], trips)
    trips[0] = -1
    assert demand.trips[0] == 1
    assert not demand.trips.flags.writeable


def test_counted_links_are_put_in_rising_order_with_their_columns():
    counts = Counts([4, 2], [[1, None], [3, 0]], [1, 2], period=16)
    assert (counts.links.tolist(), counts.period) == ([2, 4], "16")
    np.testing.assert_array_equal(counts.values, [[np.nan, 1], [0, 3]])


def test_a_route_within_its_zone_may_have_no_links():
    assert Routes(["r"], [1], [1], [0, 0], []).links.dtype == np.int64


@pytest.mark.parametrize(
    ("kind", "fields", "message"),
    [
        (Network, ([], None, None, 1, 1, 1, 1), "no links"),
        (Network, ([1, "1"], None, None, 1, 1, 1, 1), "index 0 and 1: link 1 is given twice"),
        (Network, ([1], [1], None, 1, 1, 1, 1), "only one of from_node and to_node"),
        (Network, ([1], None, None, 1, 0, 1, 1), "capacity is 0"),
        (Network, ([1], None, None, 1, 1, np.inf, 1), "alpha is infinite"),
        (Network, ([1], None, None, [1, 2], 1, 1, 1), "flat list of length 1"),
        (Demand, ([1, None], [2, 2], [1, 1]), "index 1: origin is empty"),
        (Demand, (["x" * 201], [2], [1]), "over 200 characters"),
        (Demand, ([1], [2], ["many"]), "array of numbers"),
        (Demand, ([1], [2], [np.nan]), "demand is missing"),
        (Demand, ([1, 1], [2, 2], [1, 1]), "the pair 1 to 2 is given twice"),
        (Routes, ([1], [1], [2], [0, 3], [0, 1]), "starts must rise"),
        (Routes, ([1], [1], [2], [0, 1], ["a"]), "integer positions"),
        (Routes, ([1], [1], [2], [0, 1], [-1]), "Positions start at 0"),
        (Counts, ([0], [[1, 2]], [1]), "days by links"),
        (Counts, ([0], [[-1]], [1]), "Leave a missing count empty"),
        (Counts, ([0, 0], [[1, 2]], [1]), "position 0 is given twice"),
        (Counts, ([0], [[1], [2]], [1, 1], ["a", "a"]), "day 1 of series a is given twice"),
        (Counts, ([0], [[1], [np.nan]], [1, 2]), "day 2 has no counts"),
        (Counts, ([0, 1], [[1, np.nan]], [1]), "position 1 has no counts"),
    ],
)
def test_a_broken_rule_raises_an_input_error(kind, fields, message):
    with pytest.raises(InputError, match=message) as caught:
        kind(*fields)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
