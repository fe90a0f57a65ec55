import dataclasses
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray

import jaxdta
from jaxdta.io.netcdf import encode_fit, read_fit
from jaxdta.io.stored import RETIRED, upgraded

# A default day-to-day fit of simulated counts on the figure of eight. Never write it anew.
VERSION_1 = Path(__file__).with_name("fit_version_1.nc")
# A static fit there, by commit 1015842: two periods of weekdays, conical cost and C-logit. Ditto.
VERSION_2 = Path(__file__).with_name("fit_version_2.nc")


@pytest.fixture
def copy(tmp_path):
    return Path(shutil.copy(VERSION_1, tmp_path / "fit.nc"))


def test_a_version_1_file_gives_the_forecast_that_it_always_gave():
    ahead = jaxdta.forecast(VERSION_1, days=1).counts
    np.testing.assert_allclose(ahead["mean"], [217.21, 189.09, 227.24, 177.67], atol=0.01)
    # The spread is that of 8,192 draws.
    np.testing.assert_allclose(ahead["sd"], [13.6, 12.7, 14.0, 13.6], 4 / 8192**0.5)


def test_version_1_means_bpr_with_its_factors_and_the_logit_that_its_lengths_imply():
    stored = read_fit(VERSION_1)
    assert (stored.roads.cost, stored.roads.choice) == ("bpr", "logit")
    assert stored.periods[0].factors() == {"alpha": 1, "beta": 1}
    assert upgraded({"path_length": np.ones(4)}, 1)["choice"] == "path-size"
    assert upgraded({"alpha_factor": 2.0, "beta_factor": 0.5}, 1)["factor"].tolist() == [2, 0.5]


def test_a_version_2_file_gives_the_forecast_that_it_always_gave():
    friday = jaxdta.forecast(VERSION_2, days=5).counts.query("date == '2024-03-29'")
    assert friday["period"].tolist() == ["am"] * 4 + ["pm"] * 4
    mean = [220.362, 196.236, 234.089, 197.294, 160.127, 137.754, 167.220, 137.156]
    sd = [23.812, 22.139, 24.591, 24.315, 19.132, 17.548, 19.614, 19.219]
    np.testing.assert_allclose(friday[["mean", "sd"]].T, [mean, sd], atol=0.001)


@pytest.mark.parametrize(("path", "version"), [(VERSION_1, 1), (VERSION_2, 2)])
def test_every_variable_of_an_earlier_version_is_read(path, version):
    stored = read_fit(path)
    assert stored.failure is None
    with xarray.open_datatree(path, engine="h5netcdf") as tree:
        assert tree.attrs["format_version"] == version
        for node, record in zip(tree.subtree, (stored.roads, *stored.periods), strict=True):
            for name in node.variables.keys() - {*RETIRED}:
                np.testing.assert_array_equal(getattr(record, name), node[name])


@pytest.mark.parametrize("version", [1, 2])
def test_an_earlier_fit_that_did_not_converge_has_failed(version):
    assert upgraded({"converged": 0}, version)["failure"] == "the fit did not converge"


def test_every_field_comes_back_as_it_was_written(tmp_path):
    stored = read_fit(VERSION_1)
    labels = np.array(["007", "Öst <1>", "=a b", "4"])
    roads = dataclasses.replace(stored.roads, link_id=labels, from_node=None, to_node=None)
    columns = {"column_name": np.array(["toll"]), "column_value": np.array([[1, np.nan, 0, -2]])}
    roads = dataclasses.replace(roads, cost="conical", choice="c-logit", **columns)
    days = len(stored.periods[0].day)
    periods = (
        dataclasses.replace(stored.periods[0], period="kväll", memory=3, series=np.full(days, "x")),
        dataclasses.replace(stored.periods[0], period="08", count=None, origin=np.array([70_000])),
    )
    periods = periods[0], dataclasses.replace(periods[1], failure="the fit broke down")
    (tmp_path / "fit.nc").write_bytes(encode_fit(type(stored)(roads, periods)))
    found = read_fit(tmp_path)
    assert found.failure == "the fit broke down"
    for one, other in zip((found.roads, *found.periods), (roads, *periods), strict=True):
        np.testing.assert_equal(vars(one), vars(other))


def test_xarray_opens_it_and_every_variable_says_what_it_is():
    with xarray.open_datatree(VERSION_1, engine="h5netcdf") as tree:
        assert tree.attrs["format_version"] == 1
        assert tree["period_1/count"].dims == ("day", "counted")
        assert all(v.attrs["long_name"] for node in tree.subtree for v in node.variables.values())


def test_a_newer_file_is_refused(copy):
    with h5py.File(copy, "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(jaxdta.InputError, match=r"format version 99.*Upgrade"):
        read_fit(copy)


@pytest.mark.parametrize("length", [0, 7, 20_000])
def test_a_file_cut_short_is_refused(copy, length):
    copy.write_bytes(copy.read_bytes()[:length])
    with pytest.raises(jaxdta.InputError, match="is damaged"):
        read_fit(copy)


def test_a_changed_value_is_noticed(copy):
    with h5py.File(copy, "r+") as file:
        file["period_1/route_links"][0] = 200
    with pytest.raises(jaxdta.InputError, match="is damaged"):
        read_fit(copy)


def test_a_folder_without_a_fit_is_refused(tmp_path):
    with pytest.raises(jaxdta.InputError, match=r"fit\.nc does not exist"):
        read_fit(tmp_path)
