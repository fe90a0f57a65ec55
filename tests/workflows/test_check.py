import pandas as pd
import pytest

from jaxdta.workflows.check import check

LINKS = "link_id,from_node,to_node,free_flow_time,capacity\na,A,J,1,900\nb,J,B,1,900\nc,B,C,1,900\n"
DEMAND = "origin,destination,demand\nA,B,500\n"
COUNTS = "link_id,count\na,500\nb,500\n"


@pytest.fixture
def checked(tmp_path):
    def run(hours=1, **texts):
        files = {"network": LINKS, "demand": DEMAND, "counts": COUNTS} | texts
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        return check(**{name: tmp_path / name for name in files}, hours=hours, out=tmp_path / "out")

    return run


def places(result):
    return [(error.file.rpartition("/")[2], *error.rows) for error in result.errors]


def test_sound_inputs_have_no_problems_and_are_summed_up(checked):
    result = checked()
    assert result.problems.empty
    assert result.summary.items() >= {"links": 3, "trips": 500, "counts": 2, "days": 1}.items()


def test_every_file_has_all_its_faults_listed_at_once(checked, tmp_path):
    result = checked(
        network=LINKS + "a,J,A,1,900\nd,C,D,-1,900\n",
        demand=DEMAND + "A,C,lots\nB,A,7\nA,Z,3\n",
        counts=COUNTS + "c,-1\nz,5\nd,9\nb,400\n",
        turns="from_link,to_link,count\na,c,5\n",
    )
    assert places(result) == [
        *[("network", 2, 5), ("network", 6)],
        *[("demand", 3), ("demand", 4), ("demand", 5)],
        *[("counts", 3, 7), ("counts", 4), ("counts", 5)],
        ("turns", 2),
    ]
    assert "7 trips B -> A have no route" in result.errors[3].problem
    assert "zone Z is not a node" in result.errors[4].problem
    written = pd.read_csv(tmp_path / "out" / "problems.csv")
    assert written["level"].tolist() == ["error"] * 9 + ["warning"]
    assert "No route uses these counted links" in written["problem"].iloc[-1]


@pytest.mark.parametrize(
    "counts", ["link_id,count\na,-1\n", "from_node,to_node,count\nA,J,-1\n", "day,a\n1,-1\n"]
)
def test_counts_are_checked_even_if_the_network_cannot_be_read(checked, counts):
    result = checked(network="link_id,from_node\na,A\n", counts=counts)
    assert [place for place in places(result) if place[0]] == [("network", 1), ("counts", 2)]


def test_a_pair_that_the_given_routes_leave_out_is_named(checked):
    routes = "route_id,origin,destination,links\n1,A,B,a b\n"
    assert places(checked(routes=routes, demand=DEMAND + "B,C,1\n")) == [("demand", 3)]


def test_what_only_fit_would_refuse_is_an_error_too(checked):
    assert "--hours" in str(*checked(hours=0).errors)
    assert "no trips between zones" in str(*checked(demand=DEMAND.replace("500", "0")).errors)


@pytest.mark.parametrize(
    ("texts", "warning"),
    [
        ({"counts": COUNTS + "c,5\n"}, "No route uses these counted links"),
        ({"counts": "link_id,count\na,600\nb,300\n"}, "cannot balance at these nodes: J (600 in"),
        ({"demand": DEMAND.replace("500", "5000")}, "imply 0.1 times the prior's trips"),
        ({"network": LINKS.replace("900", "90")}, "give --hours"),
    ],
)
def test_inputs_that_do_not_belong_together_give_a_warning(checked, texts, warning):
    result = checked(**texts)
    (message,) = result.summary["warnings"]
    assert warning in message and not result.errors
