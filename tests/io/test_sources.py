import zipfile
from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from openpyxl import Workbook

from jaxdta.errors import InputError, InputWarning
from jaxdta.io import layout, read_counts, read_demand, read_network, read_routes

LONG = pd.DataFrame(
    {
        "Date": pd.to_datetime(["2024-03-01", "2024-03-01", "2024-03-02", "2024-03-02"]),
        "Link ID": ["007", "NA", "007", "NA"],
        "count": [1.234, 0, 7, np.nan],
    }
)
WIDE = LONG.pivot(index="Date", columns="Link ID", values="count")


@pytest.fixture(params=["frame", "xlsx", "parquet"])
def saved(request, tmp_path):
    def save(frame):
        path = tmp_path / f"table.{request.param}"
        if request.param == "xlsx":
            frame.to_excel(path, index=not isinstance(frame.index, pd.RangeIndex))
        elif request.param == "parquet":
            frame.to_parquet(path)
        return frame if request.param == "frame" else path

    return save


@pytest.fixture
def workbook(tmp_path):
    def save(**sheets):
        book = Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return save


@pytest.mark.parametrize("frame", [LONG, WIDE], ids=["long", "wide"])
def test_counts_are_the_same_from_every_kind_of_source(saved, network, frame):
    (counts,) = read_counts(saved(frame), network)
    assert (counts.links.tolist(), counts.days.tolist()) == ([0, 1], ["2024-03-01", "2024-03-02"])
    assert_array_equal(counts.values, [[1.234, 0], [7, np.nan]])


def test_whole_numbers_are_ids_however_they_are_typed(saved):
    links = {"link_id": [1.0, 2.0], "from_node": [1, 2], "to_node": ["2", "3"]}
    costs = {"free_flow_time": [0.1, np.inf], "capacity": [None, 5]}
    network = read_network(saved(pd.DataFrame(links | costs)))
    assert (network.link_ids.tolist(), network.from_node.tolist()) == (["1", "2"], ["1", "2"])
    assert network.free_flow_time.tolist() == [0.1, np.inf]
    assert network.capacity.tolist() == [np.inf, 5]
    routes = pd.DataFrame({"route_id": [1], "origin": [1], "destination": [2], "links": [1]})
    assert read_routes(saved(routes), network)[1].links.tolist() == [0]


def test_a_square_frame_is_a_matrix(saved):
    demand = read_demand(saved(pd.DataFrame([[0, 2], [3, 4]], ["a", "b"], ["b", "a"])))
    assert (demand.destination.tolist(), demand.trips.tolist()) == (list("baba"), [0, 2, 3, 4])


def test_an_index_is_read_only_if_it_says_something(network):
    for frame in (
        LONG.iloc[[2, 0, 1]].assign(tags=[[1], [2], [3]]),
        LONG.set_index(["Date", "Link ID"]),
        LONG.set_index("Date", drop=False),
        LONG.astype({"Link ID": "category", "count": "Float64"}),
        LONG.assign(Date=LONG["Date"].dt.date).convert_dtypes(dtype_backend="pyarrow"),
        WIDE.rename_axis(None).astype("float32"),
    ):
        assert_array_equal(read_counts(frame, network)[0].values, [[1.234, 0], [7, np.nan]])
    assert read_demand(pd.DataFrame(np.eye(2))).origin.tolist() == ["0", "0", "1", "1"]


def test_a_fault_in_a_frame_is_named_by_its_row_from_1(network):
    with pytest.raises(InputError, match="frame of Date, Link ID, count, row 2: the count -1"):
        read_counts(LONG.assign(count=[1, -1, 1, 1]), network)
    with pytest.raises(InputError, match="there is no data"):
        read_counts(pd.DataFrame(), network)
    with pytest.raises(InputError, match="A dict cannot be read"):
        read_demand({})


def test_a_sheet_may_have_titles_margins_and_mixed_cells(workbook, network):
    rows = [["Counts, March"], [], [None, "date", 3, "4"], [None, date(2024, 3, 1), 1.234, "5"], []]
    rows += [[None, "2 March 2024", None, 6], [None, datetime(2024, 3, 3, 8), " 7 "]]
    (counts,) = read_counts(workbook(Notes=[["From the county"]], Data=rows), network)
    assert_array_equal(counts.values, [[1.234, 5], [np.nan, 6], [7, np.nan]])


def test_the_sheet_is_found_by_its_header_or_named(workbook, network):
    am, pm = ([["link_id", "count"], [3, count]] for count in (1, 2))
    with pytest.warns(InputWarning, match="sheet AM is read, and not Sites"):
        read_counts(workbook(Sites=[["site", "road"], [1, "A1"]], AM=am), network)
    path = workbook(AM=am, PM=pm)
    with pytest.raises(InputError, match=r"several sheets .* AM, PM\. Name one"):
        read_counts(path, network)
    assert read_counts(f"{path}:pm", network)[0].values.tolist() == [[2]]
    with pytest.raises(InputError, match="no sheet Noon"):
        read_counts(f"{path}:Noon", network)


@pytest.mark.parametrize("cell", ["=1+2", "#DIV/0!"])
def test_a_formula_without_a_result_is_not_a_missing_count(workbook, network, cell):
    with pytest.raises(InputError, match=r"book\.xlsx:A, row 3: count is '.*', which is not a"):
        read_counts(workbook(A=[["link_id", "count"], [3, 1], [4, cell]]), network)


def test_a_formula_gives_its_saved_result_and_an_id_stays_text(workbook, tmp_path):
    path = workbook(A=[["origin", "destination", "demand"], ["=A1", "<b>", "=1+2"]])
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "new.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"1+2</f>", b"1+2</f><v>3</v>"))
    demand = read_demand(tmp_path / "new.xlsx")
    assert (*demand.origin, *demand.destination, *demand.trips) == ("=A1", "<b>", 3)


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "parquet", "omx"])
@pytest.mark.parametrize("content", [b"", b"link_id,count\n3,1\n", b"PK\3\4\0"])
def test_a_file_that_is_not_what_its_name_says_is_bad_input(file, network, suffix, content):
    with pytest.raises(InputError, match=rf"input\.{suffix}"):
        read_counts(file(content, f"input.{suffix}"), network)


def test_every_kind_of_source_has_the_same_limit(saved, network, monkeypatch):
    monkeypatch.setattr(layout, "MOST_CELLS", 5)
    with pytest.raises(InputError, match="over the limit of 5"):
        read_counts(saved(LONG), network)


def test_text_that_may_have_a_thousands_point_is_not_guessed_at(workbook, network):
    with pytest.raises(InputError, match=r"row 2: count '1\.200' is ambiguous"):
        read_counts(workbook(A=[["link_id", "count"], [3, "1.200"], [4, 5]]), network)
