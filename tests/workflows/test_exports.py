import json
from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pytest

from jaxdta import Demand, InputError, Network
from jaxdta.io import read_demand, read_demands, write_results
from jaxdta.network.values import DemandFile
from jaxdta.workflows.exports import plan_exports

NETWORK = Network(["=a", "<b>"], ["10", "2"], ["2", "3"], 1.0, 100.0, 0.15, 4.0)
PRIOR = Demand(["10", "2", "10"], ["2", "10", "10"], [1, 1, 1])
OD = pd.DataFrame(
    {"origin": PRIOR.origin, "destination": PRIOR.destination, "estimate": [1.25, 0, 3]}
)
LINKS = pd.DataFrame({"link_id": NETWORK.link_ids, "flow": [5.0, 6.0], "cost": [np.inf, np.nan]})


@pytest.fixture
def export(tmp_path):
    def write(asked=None, network=NETWORK, prior=PRIOR, periods=(None,), od=OD):
        plan = plan_exports(network, prior, periods, asked)
        write_results(tmp_path, "fit", files := plan.files(od, LINKS))
        assert sorted(files) == sorted(plan.names)
        return [tmp_path / name for name in sorted(files)]

    return write


def trips(demand):
    rows = zip(demand.origin, demand.destination, demand.trips, strict=True)
    return {(origin, destination): amount for origin, destination, amount in rows if amount}


@pytest.mark.parametrize("form", ["omx", "tntp", "gmns"])
def test_an_estimate_reads_back_and_is_written_in_its_priors_form_by_default(export, form):
    (path,) = export([form])
    back = read_demand(path)
    assert (trips(back), back.file.form) == ({("10", "2"): 1.25, ("10", "10"): 3}, form)
    assert export(prior=back) == [path]
    assert export() == []


def test_omx_follows_its_specification_and_keeps_the_priors_names_and_order(export):
    prior = replace(PRIOR, file=DemandFile("prior.omx", "omx", None, "car", "NO"))
    with h5py.File(*export(prior=prior)) as file:
        assert (file.attrs["OMX_VERSION"], file.attrs["SHAPE"].tolist()) == (b"0.2", [2, 2])
        assert file["lookup/NO"][()].tolist() == [10, 2]
        assert file["data/car"][()].tolist() == [[3, 1.25], [0, 0]]
        assert file["data/car"].chunks and file["data/car"].compression == "gzip"


def test_zones_that_are_words_go_to_omx_but_not_to_tntp(export):
    od = OD.replace({"10": "Zürich", "2": "007"})
    prior = Demand(od["origin"], od["destination"], od["estimate"])
    assert trips(read_demand(*export("omx", prior=prior, od=od))) == trips(prior)
    with pytest.raises(InputError, match=r"--export tntp .* unlike 007, Zürich"):
        export(["tntp"], prior=prior)


def test_each_period_has_its_own_matrix_under_a_harmless_name(export):
    periods = ["../7:00", "../7.00"]
    od = pd.concat([OD.assign(period=periods[0]), OD.assign(period=periods[1], estimate=2)])
    *tables, omx = export(["omx", "gmns"], periods=periods, od=od)
    assert [read_demand(path).trips.sum() for path in tables] == [4.25, 6]
    assert {period: own.trips.sum() for period, own in read_demands(omx).items()} == {
        "../7:00": 4.25,
        "../7.00": 6,
    }


def test_flows_are_lines_between_their_nodes(export):
    (path,) = export(network=replace(NETWORK, coordinates={"10": (0, 1), "2": (2, 3)}, crs="3735"))
    content = json.loads(path.read_text(), parse_constant=pytest.fail)
    placed, unplaced = content["features"]
    assert placed["geometry"] == {"type": "LineString", "coordinates": [[0, 1], [2, 3]]}
    assert placed["properties"].items() >= {"link_id": "=a", "flow": 5, "cost": None}.items()
    assert (unplaced["geometry"], unplaced["properties"]["link_id"]) == (None, "<b>")
    assert content["crs"]["properties"]["name"].endswith("EPSG::3735")
