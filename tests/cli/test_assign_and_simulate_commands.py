import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxdta


def test_assign_writes_links_and_routes_with_flow_and_cost(cli, town, tmp_path):
    done = cli("assign", out=tmp_path)
    assert done.status == 0
    assert done.files() == {"links.csv", "routes.csv", "flows.geojson", "summary.json"}
    links, routes = done.table("links.csv"), done.table("routes.csv")
    assert list(links) == ["link_id", "flow", "cost"]
    assert list(routes) == ["route_id", "origin", "destination", "links", "flow", "cost"]
    assert list(links["link_id"]) == list(pd.read_csv(town / "links.csv")["link_id"])
    assert done.json()["converged"] is True and done.json()["warnings"] == []


def test_assign_passes_its_options_to_the_python_function(cli, town, tmp_path):
    options = {"theta": 0.5, "hours": 2, "choice": "path-size", "seed": 3}
    done = cli("assign", "--close-zones", weight="length=0.3", out=tmp_path, **options)
    options |= {"close_zones": True, "weights": {"length": 0.3}}
    direct = jaxdta.assign(network=town / "links.csv", demand=town / "demand.csv", **options)
    assert_allclose(done.table("links.csv")["flow"], direct.links["flow"], rtol=1e-6)
    assert done.json()["options"] == direct.summary["options"]


def test_simulate_writes_whole_counts_for_every_link_and_day(cli, town, tmp_path):
    done = cli("simulate", "--fix", "theta=0.7", "--fix", "link_error_sd=0.1", out=tmp_path)
    assert done.status == 0 and done.files() == {"counts.csv", "routes.csv", "simulation.json"}
    counts, links = done.table("counts.csv"), pd.read_csv(town / "links.csv")["link_id"]
    assert list(counts) == ["day", "link_id", "count"]
    for day in (1, 2, 3):
        assert list(counts[counts["day"] == day]["link_id"]) == list(links)
    assert counts["count"].dtype == int and counts["count"].min() >= 0
    assert done.json("simulation.json")["parameters"] == {"theta": 0.7, "link_error_sd": 0.1}


@pytest.mark.parametrize(
    ("command", "name", "random"),
    [("assign", "routes.csv", False), ("simulate", "counts.csv", True)],
)
def test_a_rerun_replaces_its_results_and_only_draws_follow_the_seed(
    cli, tmp_path, command, name, random
):
    (tmp_path / "notes.txt").write_text("mine")
    contents = []
    for seed in (0, 1, 0):
        assert cli(command, out=tmp_path, seed=seed).status == 0
        contents.append((tmp_path / name).read_bytes())
    assert contents[0] == contents[2]
    assert (contents[0] != contents[1]) == random
    assert (tmp_path / "notes.txt").read_text() == "mine"
