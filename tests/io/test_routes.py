from dataclasses import replace

import numpy as np
import pytest

from jaxdta.errors import InputError, InputWarning
from jaxdta.io import read_counts, read_network, read_routes

HEADER = "route_id,origin,destination,links\n"


def test_links_become_positions_and_zones_need_not_be_nodes(file, network):
    same, routes = read_routes(file(HEADER + "a,west,east,007  NA\nb,west,east,4\n"), network)
    assert same is network
    assert (routes.starts.tolist(), routes.links.tolist()) == ([0, 2, 3], [0, 1, 3])


def test_routes_alone_give_a_free_network_in_natural_order(file):
    network, routes = read_routes(file(HEADER + "1,1,1,10 2\n2,2,2,x 2\n"), None)
    assert network.link_ids.tolist() == ["2", "10", "x"]
    assert network.from_node is None
    assert not network.free_flow_time.any() and np.isinf(network.capacity).all()
    assert routes.links.tolist() == [1, 0, 2, 0]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,A,C,3\nb,A,C,3\nc,A,C,007 7", "row 4: link 7 is not in the network"),
        ("a,A,C,3\nb,A,C,007 3", "row 3: link 007 ends at node B, but the next link, 3,"),
        ("a,A,C,3\na,A,C,4", "rows 2 and 3: route a is given twice"),
        ("a,A,C,3\nb,A,C,", "row 3: route b has no links"),
    ],
)
def test_a_bad_route_is_named_by_its_row(file, network, rows, message):
    with pytest.raises(InputError, match=message):
        read_routes(file(HEADER + rows), network)


def test_links_joined_by_commas_are_not_taken_for_one_id(file):
    with pytest.raises(InputError, match="Separate link ids with spaces"):
        read_routes(file(HEADER + 'a,A,C,"1,2"'), None)


@pytest.mark.parametrize(
    ("row", "changes", "message"),
    [
        ("a,A,C,007", {}, "do not run from their origin"),
        ("a,A,C,007 NA", {"closed_nodes": {"A", "B"}}, "pass through a zone"),
        ("a,A,C,3", {"free_flow_time": np.inf}, "use a closed link"),
    ],
)
def test_a_doubtful_route_is_kept_with_a_warning(file, network, row, changes, message):
    with pytest.warns(InputWarning, match="rows 2 " + message):
        read_routes(file(HEADER + row), replace(network, **changes))


def test_fresno_is_read_in_full(data):
    folder = data / "fresno"
    network, routes = read_routes(folder / "routes.csv", read_network(folder / "links.csv"))
    assert len(routes.route_ids) == 18289
    assert [c.values.shape for c in read_counts(folder / "counts.csv", network)] == [(62, 141)] * 3
