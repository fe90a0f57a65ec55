import numpy as np
import pandas as pd
import pytest

from jaxdta.errors import InputError, InputWarning
from jaxdta.io import read_demand, read_demands
from jaxdta.network.values import mean_demand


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
        ("origin,destination,demand,sd\n1,2,3,\n2,1,3,-1", "row 3: sd is -1. Give a finite"),
        ("origin,destination,demand,sd\n1,2,3,inf", "row 2: sd is inf. .* leave it empty"),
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


def test_sd_is_read_by_period_and_is_nan_where_it_is_to_be_learned(file):
    text = "period,origin,destination,demand,SD\nam,1,2,5,0\nam,2,1,3,2\nam,1,3,1,\npm,1,2,4,3\n"
    am, pm = read_demands(file(text)).values()
    np.testing.assert_array_equal([am.sd, pm.sd], [[0, 2, np.nan], [3, np.nan, np.nan]])
    np.testing.assert_array_equal(mean_demand([am, pm]).sd, [1.5, np.nan, np.nan])
    np.testing.assert_array_equal(am.select(np.array([1])).sd, [2])
    assert read_demand(file("origin,destination,demand\n1,2,3\n")).sd is None


def test_sd_is_read_from_a_frame():
    frame = pd.DataFrame({"origin": [1, 2], "destination": 3, "demand": 5, "sd": [np.nan, 2]})
    np.testing.assert_array_equal(read_demand(frame).sd, [np.nan, 2])


def test_a_zone_may_be_named_sd(file):
    demand = read_demand(file("origin,ND,SD\nND,0,2\nSD,3,0\n"))
    assert (demand.trips.tolist(), demand.sd) == ([0, 2, 3, 0], None)


def test_a_fit_s_od_table_gives_its_estimate_and_sd(file):
    text = "origin,destination,prior,estimate,sd,lower,upper\n1,2,3,4,0.5,3,5\n2,1,3,6,inf,0,inf\n"
    demand = read_demand(file(text))
    assert (pairs(demand), demand.file.form) == ([("1", "2", 4), ("2", "1", 6)], "table")
    np.testing.assert_array_equal(demand.sd, [0.5, np.nan])
