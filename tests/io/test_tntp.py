import os
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxdta.errors import InputError, InputWarning
from jaxdta.io import read_demand, read_network, tntp
from jaxdta.io.faults import gather

NODES = st.integers(0, 10**25)
AMOUNTS = st.floats(1e-9, 1e9)
PIECES = st.text(max_size=3) | st.sampled_from(
    [*"\n\t ;:~<>-.,0²", "Origin", "nan", "inf", "1e999", "9" * 5000, "<END OF METADATA>"]
)
FUZZ_EXAMPLES = int(os.environ.get("JAXDTA_FUZZ_EXAMPLES", 100))
NETWORK = """<NUMBER OF ZONES> 1
<FIRST THRU NODE> 2
~ from to capacity length time b power toll
1 2 9 1 1 0.15 4 0;
2 3 9 1 1 0.15 4 0;
"""
QUICK = settings(max_examples=30, deadline=None, derandomize=True, database=None)


@QUICK
@given(
    st.lists(st.tuples(NODES, NODES, *[AMOUNTS] * 5), min_size=1, max_size=5),
    st.sampled_from([" ", "\t"]),
    st.sampled_from([";", "\t;", ""]),
)
def test_a_written_network_reads_back_exactly(rows, gap, end):
    lines = [gap.join(map(str, row)) + end for row in rows]
    network = tntp.parse_network("net", "\n".join(["<END OF METADATA>", "~ links", *lines]))
    columns = [map(int, network.from_node), map(int, network.to_node), network.capacity]
    columns += [network.attributes["length"], network.free_flow_time, network.alpha, network.beta]
    assert list(zip(*columns, strict=True)) == rows
    assert network.link_ids.tolist() == [str(at + 1) for at in range(len(rows))]


@QUICK
@given(st.dictionaries(NODES, st.dictionaries(NODES, AMOUNTS, min_size=1), min_size=1, max_size=4))
def test_written_trips_read_back_exactly(blocks):
    text = "".join(
        f"Origin {origin}\n" + "".join(f"{to}:{trips};" for to, trips in block.items()) + "\n"
        for origin, block in blocks.items()
    )
    demand = tntp.parse_demand("trips", text)
    assert list(zip(demand.origin, demand.destination, demand.trips, strict=True)) == [
        (str(o), str(d), trips) for o, block in blocks.items() for d, trips in block.items()
    ]


@QUICK
@given(st.dictionaries(st.tuples(NODES, NODES), AMOUNTS, min_size=1, max_size=12))
def test_exported_trips_read_back_to_twelve_digits(trips):
    origin, destination = np.array([list(map(str, pair)) for pair in trips]).T
    text = tntp.encode_demand(origin, destination, np.array([*trips.values()])).decode()
    demand = tntp.parse_demand("trips", text)
    pairs = zip(map(int, demand.origin), map(int, demand.destination), strict=True)
    assert dict(zip(pairs, demand.trips, strict=True)) == pytest.approx(trips, rel=1e-11)


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        (tntp.parse_network, NETWORK),
        (tntp.parse_demand, "<TOTAL OD FLOW> 3\n<END OF METADATA>\nOrigin 1\n2 : 1.0; 3 : 2;\n"),
        (tntp.parse_nodes, "Node X Y ;\n1 0.5 2 ;\n2 3 4 ;\n"),
    ],
)
@settings(QUICK, max_examples=FUZZ_EXAMPLES)
@given(st.lists(st.tuples(st.integers(0, 200), st.integers(0, 12), PIECES), max_size=5))
def test_fuzzing_gives_only_errors_that_name_the_file(parse, text, edits):
    for at, size, piece in edits:
        at %= len(text) + 1
        text = text[:at] + piece + text[at + size :]
    warnings.simplefilter("ignore", InputWarning)
    try:
        parse("fuzzed", text)
    except InputError as error:
        assert str(error).startswith("fuzzed")
    assert all(
        str(fault).startswith("fuzzed") for fault in gather(lambda: parse("fuzzed", text))[1]
    )


def test_nodes_below_the_first_thru_node_are_closed(file):
    rows = "1 10 9 1 1 0.15 4;\r\n10 02 9 1 1 0.15 4;\r\n"
    assert read_network(file("<FIRST THRU NODE> 10\r\n" + rows)).closed_nodes == {"1", "2"}
    assert read_network(file(rows, "net.tntp")).closed_nodes == set()


def test_zero_capacity_closes_a_link_only_if_it_affects_the_cost(file):
    rows = "1 2 0 1 3 0 4;\n1 2 0 1 3 0.15 4;\n1 2 0 1 0 0.15 4;\n1 2 0 1 inf 1 4;\n1 2 0 1 3 1 0;"
    with pytest.warns(InputWarning, match="links 2 have capacity 0"):
        net = read_network(file(rows, "net.tntp"))
    cost = net.free_flow_time * (1 + net.alpha * (5 / net.capacity) ** net.beta)
    assert cost.tolist() == [3, np.inf, 0, np.inf, 6]


def test_the_last_columns_take_their_names_from_the_header_comment(file):
    header = "~\tfrom\tto\tcapacity\tlength\ttime\tb\tpower\tToll (cents)\tLanes\t;\n"
    network = read_network(file(header + "1 2 9 1 1 0.15 4 50 2;", "net.tntp"))
    assert {k: v[0] for k, v in network.attributes.items()} == {"length": 1, "toll": 50, "lanes": 2}


def test_header_totals_that_differ_from_the_rows_give_a_warning(file):
    with pytest.warns(InputWarning, match="is 2, but the rows give 1"):
        read_network(file("<NUMBER OF LINKS> 2\n1 2 9 1 1 0.15 4;"))
    with pytest.warns(InputWarning, match="is 9, but the rows give 4"):
        demand = read_demand(file("<TOTAL OD FLOW> 9\nOrigin 1\n\nOrigin 2\n2 : 4; 1 : 0;"))
    assert demand.destination.tolist() == ["2", "1"]


@pytest.mark.parametrize(
    ("read", "content", "message"),
    [
        (read_network, "~\n1 2 9 1 1 0.15 4;\n1 2 9 1;", "row 3: there are 4 values"),
        (read_network, "1 2 9 1 1 -1 4;", "row 1: alpha is -1"),
        (read_network, "1 x 9 1 1 1 4;", "row 1: term node is 'x'"),
        (read_network, "<FIRST THRU NODE> x\n1 2 9 1 1 1 4;", "row 1: <FIRST THRU NODE>"),
        (read_demand, "2 : 1;", "row 1: expected 'Origin 1'"),
        (read_demand, "Origin 1\n2 : 1; 3 :", "row 2: expected"),
        (read_demand, "Origin 1\n2 : 1;\n2 : 5;", "rows 2 and 3: the pair 1 to 2"),
    ],
)
def test_a_bad_row_is_named(file, read, content, message):
    with pytest.raises(InputError, match=message):
        read(file(content, "input.tntp"))


def test_chicago_sketch_has_its_published_size(data):
    folder = data / "tntp" / "Chicago-Sketch"
    network = read_network(folder / "ChicagoSketch_net.tntp")
    assert (len(network.link_ids), (network.free_flow_time == 0).sum()) == (2950, 774)
    trips = read_demand(folder / "ChicagoSketch_trips.tntp").trips
    assert trips.sum() == pytest.approx(1260907.44)
