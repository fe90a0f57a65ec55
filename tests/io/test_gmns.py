import shutil
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxdta import road_graph, shortest_routes
from jaxdta.errors import InputError, InputWarning
from jaxdta.io import read_counts, read_demand, read_network
from tests.builders import link_lists

LINKS = "link_id,from_node_id,to_node_id,length,free_speed"
NODES = "node_id,x_coord,y_coord,zone_id,node_type\n"
# Zones 1, 2 and 3 hang on the road 11-12-13, and the way through zone 2 is a short cut.
ROAD = [(1, 11, 1), (11, 12, 9), (12, 13, 9), (13, 3, 1), (11, 2, 1), (2, 13, 1)]


@pytest.fixture
def gmns(file, tmp_path):
    def read(links, nodes=None, config=None):
        for name, content in (("link", links), ("node", nodes), ("config", config)):
            if content:
                file(content, f"{name}.csv", "utf-8-sig")
        return read_network(tmp_path)

    return read


def route(network, origin, destination):
    graph = road_graph(network, np.array([origin]), np.array([destination]))
    (links,) = link_lists(shortest_routes(graph, network.free_flow_time))
    return network.link_ids[list(links)].tolist()


def road(kind=lambda start, end: ""):
    rows = (f"{a}-{b},{a},{b},{length},60,{kind(a, b)}" for a, b, length in ROAD)
    return "\n".join([LINKS + ",facility_type", *rows])


def nodes(zones, types=("",) * 6):
    rows = zip((1, 2, 3, 11, 12, 13), zones, types, strict=True)
    return NODES + "".join(f"{node},0,0,{zone},{kind}\n" for node, zone, kind in rows)


@pytest.mark.parametrize(
    ("units", "length", "speed"),
    [
        (None, 1, 30),
        ("mile,mph", 1, 30),
        ("Feet,MPH", 5280, 30),
        ("meter,km/h", 1000, 30),
        ("km,m/s", 1.2, 10),
        ("kilometres,mph", 1.609344, 30),
        ("km,", 1, 30),
    ],
)
def test_time_is_in_minutes_whatever_the_units(gmns, units, length, speed):
    network = gmns(
        f"{LINKS}\n1,a,b,{length},{speed}", None, units and f"long_length,speed\n{units}"
    )
    assert_allclose(network.free_flow_time, 2)
    assert network.attributes["length"].tolist() == [length]


@pytest.mark.parametrize(
    ("row", "config", "message"),
    [
        ("277,25", "long_length,speed\nmile,mph", "664.8 minutes.* in mile.* feet or metres"),
        ("150,50", None, "No config.csv.* feet or metres"),
        ("0.4,25", "long_length,speed\nfoot,mph", "miles or kilometres"),
        ("1,25", "long_length,speed\nleague,mph", "'league', an unknown unit"),
        ("1,", None, "row 2: link 1 has no travel time"),
        ("1,0", None, "row 2: link 1 has no travel time"),
    ],
)
def test_times_that_cannot_be_right_are_refused_with_the_cause(gmns, row, config, message):
    with pytest.raises(InputError, match=message):
        gmns(f"{LINKS}\n1,a,b,{row}", None, config)


def test_capacity_is_per_lane_unless_path4gmns_columns_override_it(gmns):
    header = LINKS + ",capacity,lanes,VDF_fftt1,VDF_cap1,VDF_alpha1,VDF_beta1,toll\n"
    rows = "1,a,b,1,60,900,2,NaN,,,,\n2,a,b,1,60,900,2,7,500,0.5,2,3\n3,a,b,1,60,,2,,,,,\n"
    network = gmns(header + rows)
    assert network.free_flow_time.tolist() == [1, 7, 1]
    assert network.capacity.tolist() == [1800, 500, np.inf]
    assert (network.alpha.tolist(), network.beta.tolist()) == ([0.15, 0.5, 0.15], [4, 2, 4])
    assert network.attributes["toll"].tolist() == [0, 3, 0]


@pytest.mark.parametrize(
    ("cells", "message", "time"),
    [
        ('900,1,"WALK, BIKE",', "allow no cars", np.inf),
        ("0,1,all,", "no capacity or no lanes", np.inf),
        ("900,0,,", "no capacity or no lanes", np.inf),
        ('900,,"bus, auto",', "no number of lanes", 1),
    ],
)
def test_a_link_is_not_closed_or_given_lanes_silently(gmns, cells, message, time):
    header = LINKS + ",capacity,lanes,allowed_uses,facility_type\n"
    with pytest.warns(InputWarning, match=f"links 1 .*{message}"):
        network = gmns(f"{header}1,a,b,1,60,{cells}\n2,b,c,1,60,0,0,,centroid connector")
    assert network.free_flow_time.tolist() == [time, 1]


def test_an_undirected_link_is_two_links_and_dir_flag_changes_nothing(gmns, file):
    flags = ["", "TRUE", "1", "0", "false"]
    rows = "".join(f"{at},a{at},b{at},1,60,{flag},-1\n" for at, flag in enumerate(flags))
    network = gmns(f"{LINKS},directed,dir_flag\n{rows}")
    assert network.link_ids.tolist() == [*"01234", "3_reverse", "4_reverse"]
    assert (route(network, "a0", "b0"), route(network, "b3", "a3")) == (["0"], ["3_reverse"])
    counts = file("link_id,from_node,to_node,count\n3,b3,a3,7\n3,a3,b3,5")
    assert read_counts(counts, network)[0].links.tolist() == [3, 5]
    with pytest.warns(InputWarning, match="links 4 run both ways"):
        read_counts(file("link_id,count\n3,1\n3_reverse,1\n4,1"), network)
    with pytest.raises(InputError, match="row 2: directed is 'both'"):
        gmns(f"{LINKS},directed\n1,a,b,1,60,both")


def test_no_route_passes_through_a_centroid(gmns):
    around, through = ["1-11", "11-12", "12-13", "13-3"], ["1-11", "11-2", "2-13", "13-3"]
    zones = ["A", "B", "C", "", "", ""]
    assert route(gmns(road(), nodes(zones, ["centroid"] * 3 + [""] * 3)), "A", "C") == around
    connectors = road(lambda a, b: "connector" if min(a, b) < 10 else "arterial")
    assert route(gmns(connectors, nodes(zones)), "A", "C") == around
    with pytest.warns(InputWarning, match="nodes 2 are taken as centroids"):
        assert route(gmns(road(), nodes(zones)), "A", "C") == around
    assert route(gmns(road(), nodes(zones, ["junction"] * 6)), "A", "C") == through
    assert route(gmns(road(), nodes("ABCDEF")), "A", "C") == through
    only_way = road().replace("12-13,12,13", "12-13,13,12")
    assert route(gmns(only_way, nodes(zones)), "A", "C") == through


def test_zones_need_not_be_node_ids(gmns):
    network = gmns(road(), nodes([3.0, 2.0, 1.0, 0, 0, 0], ["centroid"] * 3 + [""] * 3))
    assert (route(network, "3", "2"), network.zones) == (["1-11", "11-2"], ("1", "2", "3"))
    assert route(network, "11", "12") == ["11-12"]
    with pytest.raises(InputError, match="not the zone_id of any linked node: 12"):
        route(network, "3", "12")


def test_measurements_go_by_nodes_and_other_kinds_are_pointed_out(file, network):
    header = "measurement_type,upper_bound_flag,link_id,from_node_id,to_node_id,count\n"
    rows = "link,0,4,A,B,1\nlink,,4,B,C,2\nlink,0,4,A,C,3\nlink,1,3,A,C,9\nproduction,0,,,,9\n"
    with pytest.warns(InputWarning) as notes:
        (counts,) = read_counts(file(header + rows), network)
    assert (counts.links.tolist(), counts.values.tolist()) == ([0, 1, 3], [[1, 2, 3]])
    assert "rows 6 are not counts" in str(notes[0].message)
    assert "rows 5 are only upper bounds" in str(notes[1].message)


def test_a_frame_or_the_file_of_links_may_stand_for_the_folder(gmns, tmp_path):
    whole = gmns(road(), nodes("ABCDEF"), "long_length,speed,crs\nkm,kph,32619")
    assert read_network(tmp_path / "link.csv").crs == "32619"
    framed = read_network(*(pd.read_csv(tmp_path / name) for name in ("link.csv", "node.csv")))
    assert_array_equal(framed.free_flow_time, whole.free_flow_time)
    assert (framed.zone_nodes, framed.coordinates) == (whole.zone_nodes, whole.coordinates)


def test_the_nodes_beside_any_network_give_its_coordinates(file):
    links = file("link_id,from_node,to_node,free_flow_time,capacity\n1,1,2,1,", "Links.csv")
    net = file("1 2 9 1 1 0.15 4;", "Town_net.tntp")
    assert read_network(links).coordinates == read_network(net).coordinates == {}
    file("Node ID;Lon;Lat\n1;0,5;1\n2;;\n", "Nodes.csv")
    assert read_network(links).coordinates == {"1": (0.5, 1)}
    for header in ("", "Node\tX\tY\t;\n"):
        file(header + "01 0.5 1;\n2 3 4 ;", "Town_node.tntp")
        assert read_network(net).coordinates == {"1": (0.5, 1), "2": (3, 4)}
    faulty = file("node_id,x,y\n1,east,1\n2,1,1", "Nodes.csv")
    with pytest.warns(InputWarning, match="row 2: x is 'east'.* not used"):
        read_network(links)
    with pytest.raises(InputError, match="row 2: x is 'east'"):
        read_network(links, faulty)


def test_sioux_falls_is_the_same_in_gmns_tntp_and_omx(data):
    folder = data / "gmns" / "Sioux_Falls"
    ours, theirs = map(read_network, (folder, data / "tntp/SiouxFalls/SiouxFalls_net.tntp"))
    for name in ("from_node", "to_node", "free_flow_time", "capacity", "alpha", "beta"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name))
    assert (ours.coordinates, ours.closed_nodes) == (theirs.coordinates, set())
    trips = read_demand(data / "omx" / "SiouxFalls_demand.omx").trips
    assert_array_equal(read_demand(folder / "demand.csv").trips, trips)


def test_anaheims_centroids_are_recognised_without_marks(data):
    known = read_network(data / "tntp/Anaheim/Anaheim_net.tntp")
    ends = {"from_node_id": known.from_node, "to_node_id": known.to_node}
    links = pd.DataFrame({"link_id": known.link_ids, "free_flow_time": 1} | ends)
    ids = pd.Series(sorted(known.nodes()))
    with pytest.warns(InputWarning, match="taken as centroids"):
        found = read_network(
            links, pd.DataFrame({"node_id": ids, "zone_id": ids[ids.isin(known.zones)]})
        )
    # A zone with one neighbour is left open, since no route could pass through it.
    assert {"1", "38"} <= found.closed_nodes <= known.closed_nodes


def test_chicagos_measurements_are_all_kept(data):
    folder = data / "gmns" / "Chicago_Sketch"
    (counts,) = read_counts(folder / "measurement.csv", read_network(folder))
    assert counts.values.shape == (1, 374)
    assert counts.values.sum() == pytest.approx(
        pd.read_csv(folder / "measurement.csv")["count"].sum()
    )


def test_arlington_has_two_links_for_each_undirected_one(data):
    with pytest.warns(InputWarning):
        network = read_network(data / "gmns" / "Arlington_Signals")
    assert (len(network.link_ids), np.isfinite(network.free_flow_time).sum()) == (40, 10)


def test_lima_is_refused_for_its_units_and_all_its_trips_travel_once_they_are_right(data, tmp_path):
    with pytest.raises(InputError, match=r"lengths in mile .* look like feet"):
        read_network(data / "gmns" / "Lima")
    for name in ("link.csv", "node.csv"):
        shutil.copy(data / "gmns" / "Lima" / name, tmp_path)
    (tmp_path / "config.csv").write_text("long_length,speed\nfoot,mph")
    warnings.simplefilter("ignore", InputWarning)
    network, demand = read_network(tmp_path), read_demand(data / "gmns" / "Lima" / "demand.csv")
    graph = road_graph(network, demand.origin, demand.destination)
    assert demand.trips[shortest_routes(graph, network.free_flow_time).pair].sum() == 32_041
