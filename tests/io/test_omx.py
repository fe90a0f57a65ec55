import h5py
import numpy as np
import pytest

from jaxdta.errors import InputError, InputWarning
from jaxdta.io import omx, read_demand

TRIPS = np.array([[0, 2], [3, 4]])
TAZ = {"taz": [20, 10]}


@pytest.fixture
def saved(tmp_path):
    def save(matrices, lookups=TAZ, version=b"0.2", **attributes):
        with h5py.File(tmp_path / "in.omx", "w") as file:
            file.attrs["OMX_VERSION"] = version
            for name, values in matrices.items():
                file.create_dataset(f"data/{name}", data=values).attrs.update(attributes)
            for name, values in lookups.items():
                file[f"lookup/{name}"] = values
        return tmp_path / "in.omx"

    return save


@pytest.mark.parametrize("version", [np.bytes_(b"0.2"), "0.2"])
@pytest.mark.parametrize(
    "lookups",
    [
        {"NO": np.uint32([20, 10])},
        {"anything": [20.0, 10.0]},
        {"id": np.array([b"20", b"10"])},
        {"id": ["20", "10"]},
        {"district": [1, 1], "name": ["a", "b"], "zone_number": [20, 10], "long": [1, 2, 3]},
    ],
)
def test_rows_are_origins_labelled_by_the_lookup(saved, lookups, version):
    demand = read_demand(saved({"car": TRIPS}, lookups, version))
    assert demand.origin.tolist() == ["20", "20", "10", "10"]
    assert (demand.destination.tolist(), demand.trips.tolist()) == (["20", "10"] * 2, [0, 2, 3, 4])


def test_a_matrix_and_a_lookup_can_be_named(saved):
    path = saved({"am": TRIPS, "time": 2 * TRIPS}, {"a": [1, 2], "b": [3, 4]})
    demand = read_demand(f"{path}:time:b")
    assert (demand.origin[0], demand.trips.sum()) == ("3", 18)
    with pytest.raises(InputError, match="no matrix pm"):
        read_demand(f"{path}:pm")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"matrices": {"am": TRIPS, "pm": TRIPS}}, r"several matrices: am, pm.*in\.omx:am"),
        ({"matrices": {"m": TRIPS}, "lookups": {"a": [1, 2], "b": [3, 4]}}, "several lookups"),
        ({"matrices": {"m": TRIPS}, "lookups": {"a": [1, 1]}}, "no lookup gives 2 distinct zones"),
        ({"matrices": {"m": TRIPS}, "MATRIXTYPE": "MATRIXTYPE_SKIM"}, "skims .* not demand"),
        ({"matrices": {"SOV_TIME": TRIPS, "dist": TRIPS}}, "skims .* not demand"),
        ({"matrices": {"m": [[0, 999999], [999999, 0]]}}, "999999 in 2 cells.* not demand"),
        ({"matrices": {"m": -TRIPS}}, "from 20 to 10 is -2"),
        ({"matrices": {"m": np.ones((2, 3))}}, "square matrix"),
        ({"matrices": {}}, "no matrices"),
    ],
)
def test_a_matrix_is_refused_with_the_cause(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_demand(saved(**content))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"matrices": {"m": TRIPS}, "lookups": {}}, "taken as 1 to 2"),
        ({"matrices": {"m": [[np.nan, 2], [3, 4]]}}, "empty cells"),
        ({"matrices": {"m": [[-1, 2], [3, 4]]}, "NA": -1}, "empty cells"),
        ({"matrices": {"m": TRIPS, "time": TRIPS + 1}}, "m is read, and not the skims time"),
    ],
)
def test_nothing_is_assumed_silently(saved, content, message):
    with pytest.warns(InputWarning, match=message):
        assert read_demand(saved(**content)).trips.tolist() == [0, 2, 3, 4]


def test_too_many_zones_are_refused_before_they_are_read(tmp_path):
    with h5py.File(tmp_path / "in.omx", "w") as file:
        file.create_dataset("data/m", (10**6, 10**6), float, chunks=(100, 100))
    with pytest.raises(InputError, match=f"limit of {omx.MOST_ZONES:,} zones"):
        read_demand(tmp_path / "in.omx")


def test_a_file_cut_short_is_bad_input(saved, file):
    whole = saved({"m": TRIPS}).read_bytes()
    for size in range(0, len(whole) - 100, 500):
        with pytest.raises(InputError, match="cannot be read as OMX"):
            read_demand(file(whole[:size], "cut.omx"))


@pytest.mark.parametrize("part", ["", ":IVT", ":TRANSFERS"])
def test_visums_skims_are_not_taken_for_demand(data, part):
    with pytest.raises(InputError, match=r"skims .* not demand"):
        read_demand(f"{data}/omx/example.omx{part}")
