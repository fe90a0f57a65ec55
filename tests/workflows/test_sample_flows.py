import json

import numpy as np
import pandas as pd
import pytest
import xarray

from jaxdta.errors import InputError
from jaxdta.workflows.sample_flows import sample_flows

ROUTES = "route_id,origin,destination,links\nz,a,c,x y\n07,a,b,x\nq,b,c,y\nidle,c,a,y\nhome,a,a,\n"
DEMAND = "origin,destination,demand\nb,c,2\na,b,1\na,c,3\nc,a,0\na,a,4\n"
COUNTS = "date,link_id,count\n2024-01-01,x,3\n2024-01-01,y,5\n2024-01-02,x,2\n"


@pytest.fixture
def files(tmp_path):
    for name, text in {"routes": ROUTES, "demand": DEMAND, "counts": COUNTS}.items():
        (tmp_path / f"{name}.csv").write_text(text)
    names = "routes", "demand", "counts"
    return {name: tmp_path / f"{name}.csv" for name in names} | {"out": tmp_path / "out"}


def test_the_files_hold_each_days_flows_in_the_routes_order(files):
    result = sample_flows(**files)
    table = pd.read_csv(files["out"] / "flows.csv", dtype={"route_id": str})
    assert list(table) == ["route_id", "mean", "sd", "lower", "upper", "ess", "rhat", "date"]
    second = table[table["date"] == "2024-01-02"]
    assert second["route_id"].tolist() == ["z", "07", "q", "idle", "home"]
    allowed = 4 * second["sd"] / np.sqrt(second["ess"])
    assert (abs(second["mean"] - [1.5, 0.5, 2, 0, 4]) <= allowed).all()
    draws = xarray.load_dataset(files["out"] / "posterior.nc", group="posterior")["route_flow"]
    assert draws.dims == ("chain", "draw", "day", "route") and draws.shape == (8, 1000, 2, 5)
    assert (draws.sel(route=["z", "07"]).sum("route") == [3, 2]).all()
    summary = json.loads((files["out"] / "summary.json").read_text())
    assert summary["converged"] and summary["sampler"]["max_rhat"] < 1.01
    assert (sample_flows(**files).draws == result.draws).all()
    assert (sample_flows(**files, seed=1).draws != result.draws).any()


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz_opens_the_draws_and_finds_as_many_effective_ones(files):
    import arviz

    result = sample_flows(**files)
    draws = arviz.from_netcdf(files["out"] / "posterior.nc")
    ess = arviz.ess(draws, method="mean")["route_flow"].to_numpy().ravel()
    np.testing.assert_allclose(result.flows["ess"], ess, 0.15)


def test_too_few_draws_are_marked_as_not_converged(files):
    summary = sample_flows(**files, draws=10).summary
    assert not summary["converged"] and "Raise --draws" in summary["warnings"][-1]


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        ((",5", ",5.5"), {}, "2024-01-01 link y has 5.5"),
        ((",5", ",1"), {"demand_law": "fixed"}, r"2024-01-01. Links in conflict: . \(count"),
        (("", ""), {"draws": 10**8}, "Lower --chains"),
        (("", ""), {"chains": 0}, "--chains from 1"),
        (("", ""), {"fix": {"missed": 1}}, "missed < 1"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(files, change, options, words):
    files["counts"].write_text(COUNTS.replace(*change))
    with pytest.raises(InputError, match=words):
        sample_flows(**files, **options)
    assert not files["out"].exists()


@pytest.mark.parametrize("name", ["london_road", "yang"])
def test_the_published_cases_converge_on_every_route(data, name):
    files = {kind: data / name / f"{kind}.csv" for kind in ("routes", "demand", "counts")}
    flows = sample_flows(**files).flows
    assert flows["rhat"].max() < 1.01 and flows["ess"].min() > 2000
