import pytest

from jaxdta.io import read_counts, read_demand, read_network
from jaxdta.io.faults import gather
from jaxdta.network import checks


def rows_at_fault(read, *arguments):
    value, faults = gather(lambda: read(*arguments))
    return value, sorted(fault.rows for fault in faults)


def test_every_kind_of_fault_in_counts_is_found_in_one_go(file, network):
    rows = ["1,3,5", "1,9,5", "2,3,-1", "2,8,many", "1,3,6", ",4,5", "3,4,5,6", "3,3,7"]
    path = file("\n".join(["day,link_id,count", *rows]))
    (counts,), faults = gather(lambda: read_counts(path, network))
    assert [(fault.rows, fault.problem.split(".")[0]) for fault in faults] == [
        ((8,), "there are more cells than the header's 3"),
        ((3,), "link 9 is not in the network"),
        ((5,), "link 8 is not in the network"),
        ((4,), "the count -1 is not a number of vehicles"),
        ((7,), "day is empty"),
        ((2, 6), "link 3 is given twice for one day"),
    ]
    assert counts.days.tolist() == ["1", "2", "3"]


def test_a_link_with_a_faulty_number_can_still_be_referred_to(file):
    rows = "1,A,B,-1,9\n2,A,B,1,x\n3,A,B,1,0\n1,B,A,1,9"
    path = file("link_id,from_node,to_node,free_flow_time,capacity\n" + rows)
    network, found = rows_at_fault(read_network, path)
    assert (network.link_ids.tolist(), found) == (["1", "2", "3"], [(2,), (2, 5), (3,), (4,)])


def test_an_unknown_column_hides_no_fault_in_the_others(file, network):
    assert rows_at_fault(read_counts, file("day,3,9\n1,-1,1"), network)[1] == [(1,), (2,)]


def test_tntp_links_keep_their_ids_past_a_broken_row(file):
    path = file("1 2 9 1;\n1 2 9 1 1 -1 4;\n2 3 9 1 1 1 4;", "net.tntp")
    network, found = rows_at_fault(read_network, path)
    assert (network.link_ids.tolist(), found) == (["2", "3"], [(1,), (2,)])


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        (",1,2\n1,-1,2\n2,x,0", [(2,), (3,)]),
        ("<TOTAL OD FLOW> 7\nOrigin 1\n2 : -4;\n3 :\n4 : 3;", [(3,), (4,)]),
        ("origin,destination\n1,2", [(1,)]),
    ],
)
def test_reading_on_invents_no_faults(file, content, rows):
    assert rows_at_fault(read_demand, file(content))[1] == rows


def test_faults_past_the_limit_are_counted(file, network, monkeypatch):
    monkeypatch.setattr(checks, "MOST_LISTED", 2)
    path = file("day,3\n" + "".join(f"{day},-1\n" for day in range(5)))
    *listed, rest = gather(lambda: read_counts(path, network))[1]
    assert (len(listed), rest.problem[:16]) == (2, "3 more like this")
