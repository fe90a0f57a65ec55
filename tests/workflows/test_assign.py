from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import brentq
from scipy.sparse.csgraph import dijkstra
from scipy.special import expit

import jaxdta

FREE = np.inf


def network_of(*links, **rest):
    """Links as (from, to, time, capacity), numbered from 1, with the usual BPR curve."""
    tail, head, time, capacity = map(np.array, zip(*links, strict=True))
    ones = np.ones(len(links))
    return jaxdta.Network(
        np.arange(len(links)) + 1, tail, head, time, capacity, 0.15 * ones, 4 * ones, **rest
    )


def demand_of(**trips):
    """`ab=5` is five trips from a to b."""
    origin, destination = zip(*trips, strict=True)
    return jaxdta.Demand(np.array(origin), np.array(destination), np.array(list(trips.values())))


def flows(network, demand, theta=1.0, **options):
    result = jaxdta.assign(network=network, demand=demand, theta=theta, **options)
    assert result.summary["converged"]
    return result.links["flow"].to_numpy()


@pytest.fixture
def routes_file(tmp_path):
    def write(*routes):
        rows = [f"r{number},a,b,{links}\n" for number, links in enumerate(routes)]
        (tmp_path / "routes.csv").write_text("route_id,origin,destination,links\n" + "".join(rows))
        return tmp_path / "routes.csv"

    return write


PARALLEL = network_of(
    ("a", "b", 10, 400), ("a", "b", 12, 600), attributes={"toll": np.array([50, 0])}
)


@pytest.mark.parametrize(("theta", "toll"), [(0, 0), (0.5, 0), (200, 0), (0.5, 0.04)])
def test_parallel_links_share_trips_by_logit_on_congested_and_weighted_cost(theta, toll):
    def costs(x):
        return 10 * (1 + 0.15 * (x / 400) ** 4) + 50 * toll, 12 * (
            1 + 0.15 * ((1e3 - x) / 600) ** 4
        )

    first = brentq(lambda x: x - 1e3 * expit(-theta * np.subtract(*costs(x))), 0, 1e3)
    links = jaxdta.assign(
        network=PARALLEL, demand=demand_of(ab=1e3), theta=theta, weights={"toll": toll}
    ).links
    assert_allclose(links["flow"], [first, 1e3 - first], rtol=1e-7)
    assert_allclose(links["cost"], costs(first), rtol=1e-7)


def test_three_hours_of_trips_meet_three_hours_of_capacity():
    hourly = flows(PARALLEL, demand_of(ab=1e3))
    assert_allclose(flows(PARALLEL, demand_of(ab=3e3), hours=3), 3 * hourly, rtol=1e-7)


def test_no_route_passes_through_a_closed_zone():
    network = network_of(("a", "z", 1, FREE), ("z", "b", 1, FREE), ("a", "b", 100, FREE))
    demand = demand_of(ab=10, az=2, zb=3)
    assert_allclose(flows(network, demand), [12, 13, 0], atol=1e-9)
    assert_allclose(flows(network, demand, close_zones=True), [2, 3, 10])
    assert_allclose(flows(replace(network, closed_nodes={"z"}), demand), [2, 3, 10])


def test_links_of_no_time_carry_trips_and_their_loops_do_not():
    network = network_of(("a", "m", 0, 1), ("m", "a", 0, 1), ("m", "n", 5, FREE), ("n", "b", 0, 1))
    result = jaxdta.assign(network=network, demand=demand_of(ab=10), theta=1)
    assert result.routes[["links", "flow", "cost"]].to_numpy().tolist() == [["1 3 4", 10, 5]]


def test_a_closed_link_carries_no_trips_on_generated_or_given_routes(routes_file):
    network, demand = network_of(("a", "b", np.inf, FREE), ("a", "b", 9, FREE)), demand_of(ab=10)
    assert_allclose(flows(network, demand), [0, 10])
    given = jaxdta.assign(network=network, demand=demand, routes=routes_file("1", "2"), theta=0)
    assert given.routes[["flow", "cost"]].to_numpy().tolist() == [[0, np.inf], [10, 9]]
    (warning,) = given.summary["warnings"]
    assert "use a closed link, so they carry no trips" in warning


@pytest.mark.parametrize(("choice", "size"), [("logit", 1), ("path-size", 0.6)])
def test_path_size_discounts_routes_that_overlap(routes_file, choice, size):
    """All three routes take 10. Two share 8 of it, so each has a size of (8 / 2 + 2) / 10."""
    network = network_of(
        ("a", "b", 10, FREE), ("a", "m", 8, FREE), ("m", "b", 2, FREE), ("m", "b", 2, FREE)
    )
    flow = flows(network, demand_of(ab=1), routes=routes_file("1", "2 3", "2 4"), choice=choice)
    assert_allclose(flow, np.array([1, 2 * size, size, size]) / (1 + 2 * size))


def test_trips_inside_a_zone_are_reported_and_load_no_link():
    result = jaxdta.assign(network=PARALLEL, demand=demand_of(ab=1e3, aa=70), theta=1)
    assert (result.summary["trips"], result.summary["intrazonal_trips"]) == (1070, 70)
    assert result.links["flow"].sum() == pytest.approx(1e3)


@pytest.fixture(scope="module")
def study(town):
    return {"network": town / "links.csv", "demand": town / "demand.csv", "theta": 1.0}


def test_route_flows_add_up_to_the_demand_and_to_the_link_flows(study):
    result, demand = jaxdta.assign(**study), pd.read_csv(study["demand"], index_col=[0, 1])
    routes, links = result.routes, result.links.set_index("link_id")
    by_pair = routes.groupby(["origin", "destination"])["flow"].sum()
    assert_allclose(by_pair[demand.index], demand["demand"])
    by_link = (
        routes.assign(link=routes["links"].str.split()).explode("link").groupby("link")["flow"]
    )
    assert_allclose(by_link.sum()[links.index], links["flow"], atol=1e-4)


def test_no_cheaper_route_remains(study):
    result = jaxdta.assign(**study | {"theta": 20, "hours": 0.5})
    network = pd.read_csv(study["network"])
    nodes = pd.Index(network["from_node"].unique())
    ends = nodes.get_indexer(network["from_node"]), nodes.get_indexer(network["to_node"])
    least = dijkstra(sparse.csr_array((result.links["cost"], ends)))
    best = result.routes.groupby(["origin", "destination"], as_index=False)["cost"].min()
    pairs = nodes.get_indexer(best["origin"]), nodes.get_indexer(best["destination"])
    assert result.summary["converged"]
    assert_allclose(best["cost"], least[pairs], rtol=1e-9)


@pytest.mark.parametrize("joiner", ["-", " to "])
def test_written_routes_read_back_and_give_the_same_flows(study, tmp_path, joiner):
    links = pd.read_csv(study["network"])
    study = study | {"network": links.assign(link_id=links["link_id"].str.replace("-", joiner))}
    first = jaxdta.assign(**study, out=tmp_path)
    again = jaxdta.assign(**study, routes=tmp_path / "routes.csv")
    assert again.summary["warnings"] == []
    pd.testing.assert_frame_equal(again.links, first.links, rtol=1e-6, atol=1e-4)
    pd.testing.assert_frame_equal(again.routes, first.routes, rtol=1e-6, atol=1e-4)


@pytest.mark.parametrize("name", ["SiouxFalls", "Anaheim"])
def test_a_large_theta_gives_the_published_user_equilibrium(data, name):
    stem = data / "tntp" / name / name
    network = jaxdta.read_network(f"{stem}_net.tntp")

    def beckmann(flow):
        delay = network.alpha * (flow / network.capacity) ** network.beta / (network.beta + 1)
        return np.sum(network.free_flow_time * flow * (1 + delay))

    result = jaxdta.assign(network=network, demand=f"{stem}_trips.tntp", theta=100)
    published = beckmann(np.loadtxt(f"{stem}_flow.tntp", skiprows=1, usecols=2))
    assert result.summary["converged"]
    assert result.summary["beckmann"] == pytest.approx(beckmann(result.links["flow"]))
    assert result.summary["beckmann"] == pytest.approx(published, rel=1e-3)
