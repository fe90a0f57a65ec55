import pytest

from jaxdta.errors import InputError, InputWarning
from jaxdta.io import read_demand, read_demands


def pairs(demand):
    return list(zip(demand.origin, demand.destination, demand.trips, strict=True))


def test_every_pair_is_kept_in_file_order(file):
    demand = read_demand(file("origin,destination,demand\n2,1,0\n1,1,4\n"))
    assert pairs(demand) == [("2", "1", 0), ("1", "1", 4)]


@pytest.mark.parametrize("corner", ["", "zone", "origin", "Demand, 2024\nBy zone, hourly\n\nO/D"])
@pytest.mark.parametrize("separator", ",;\t")
def test_a_matrix_is_read_by_its_labels(file, corner, separator):
    demand = read_demand(file(corner + ",b,A\nA,1,2\nb,0,4.5\n".replace(",", separator)))
    assert pairs(demand) == [("A", "b", 1), ("A", "A", 2), ("b", "b", 0), ("b", "A", 4.5)]


def test_a_matrix_with_a_very_long_header_is_read(file):
    zones = [f"{at:0100}" for at in range(60)]
    rows = [",".join(["", *zones]), *(zone + ",1" * 60 for zone in zones)]
    assert read_demand(file("\n".join(rows))).trips.sum() == 3600


def test_empty_cells_of_a_matrix_are_zeros_with_a_warning(file):
    with pytest.warns(InputWarning, match="empty cells"):
        assert read_demand(file(",1,2\n1,,2\n2,3,\n")).trips.tolist() == [0, 2, 3, 0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("origin,destination,demand\n1,2,3\n\n1,2,4", "rows 2 and 4: the pair 1 to 2"),
        ("origin,destination,demand\n1,2,inf", "row 2: demand is infinite"),
        (",1,2\n1,0,2\n2,-3,0", "row 3: demand is -3"),
        (",1,2\n1,0,2\n3,3,0", "only on one side: '2', '3'"),
        (",1,Total\n1,2,2\nTotal,2,2", "row 3: 'Total' is not a zone"),
        ("from,to,trips\n1,2,3", "must have origin, destination and demand"),
    ],
)
def test_bad_demand_is_named_by_its_row(file, content, message):
    with pytest.raises(InputError, match=message):
        read_demand(file(content))


def test_each_period_has_a_matrix_on_one_list_of_pairs(file):
    path = file("period,origin,destination,demand\npm,1,2,5\nam,2,1,3\nam,1,2,4\n")
    assert {period: pairs(demand) for period, demand in read_demands(path).items()} == {
        "am": [("1", "2", 4), ("2", "1", 3)],
        "pm": [("1", "2", 5), ("2", "1", 0)],
    }
    with pytest.raises(InputError, match=r"periods am, pm, .* Keep one period"):
        read_demand(path)
    assert list(read_demands(file("origin,destination,demand,period\n1,2,3,\n"))) == [None]


@pytest.mark.parametrize("header", ["o_zone_id,d_zone_id,volume", "orig_taz,dest_taz,total"])
def test_gmns_names_are_read(file, header):
    demand = read_demand(file(header + "\n1,2,3\n"))
    assert (pairs(demand), demand.file.form) == ([("1", "2", 3)], "gmns")


def test_a_matrix_may_have_its_labels_anywhere_in_any_case_and_remarks(file):
    with pytest.warns(InputWarning, match="not read: 'Notes'"):
        demand = read_demand(file("ZÜRICH,b,zone,Notes\n1,2,Zürich,new\n3,4,b,"))
    assert (demand.destination.tolist(), demand.trips.tolist()) == (
        ["Zürich", "b"] * 2,
        [1, 2, 3, 4],
    )
