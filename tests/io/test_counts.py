import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jaxdta.errors import InputError, InputWarning
from jaxdta.io import read_counts, read_routes


@pytest.mark.parametrize(
    "content",
    [
        "day,link_id,count\n10,NA,2.5\n9,NA,0\n9,007,7\n11,NA,\n",
        "day,from_node,to_node,count\n10,B,C,2.5\n9,B,C,0\n09,A,B,7\n10,A,B,\n",
        "day,NA,007\n10,2.5,\n9,0,7\n",
        "Date,today\n\nday;NA;007\n10;2,5;\n9;0;7\n",
    ],
)
def test_long_and_wide_counts_agree_with_zero_kept_and_empty_missing(file, network, content):
    (counts,) = read_counts(file(content), network)
    assert (counts.links.tolist(), counts.days.tolist()) == ([0, 1], ["9", "10"])
    assert_array_equal(counts.values, [[7, 0], [np.nan, 2.5]])
    assert counts.period is None and counts.series is None


def test_without_dates_a_long_file_is_one_day_and_a_wide_file_a_day_a_row(file, network):
    assert read_counts(file("link_id,count\n3,1\n4,2\n"), network)[0].values.tolist() == [[1, 2]]
    assert read_counts(file("3,4\n1,2\n5,6\n"), network)[0].days.tolist() == ["1", "2"]


def test_each_period_has_its_own_rows_by_series_and_day(file, network):
    rows = "16,10,1,3,1\n16,2,2,3,2\n16,2,1,3,3\n8,2,1,4,4\n"
    early, late = read_counts(file("period,series,day,link_id,count\n" + rows), network)
    assert (early.period, early.links.tolist(), late.period) == ("8", [3], "16")
    assert (late.series.tolist(), late.days.tolist()) == (["2", "2", "10"], ["1", "2", "1"])
    assert late.values.tolist() == [[3], [2], [1]]


@pytest.mark.parametrize(
    "dates",
    [
        ("2024-03-14", "2024-03-01"),
        ("2024/3/14", "2024/3/1"),
        ("20240314", "20240301"),
        ("14/03/2024", "01/03/2024"),
        ("3/14/24", "3/1/24"),
        ("14.03.2024", "01.03.2024"),
        ("14-Mar-24", "1 March 2024"),
        ("Thursday, March 14th, 2024", "Mar 1, 2024"),
        ("2024-03-14T08:00:00Z", "2024-03-01 00:00"),
        ("45365", "45352"),
    ],
)
def test_dates_in_any_clear_spelling_become_sorted_iso_dates(file, network, dates):
    (counts,) = read_counts(file('date,3\n"{}",1\n"{}",2\n'.format(*dates)), network)
    assert counts.days.tolist() == ["2024-03-01", "2024-03-14"]
    assert counts.values.tolist() == [[2], [1]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("link_id,count\n3,-1", "row 2: the count -1 .* Leave a missing count empty"),
        ("day,3,4\n1,1,1\n2,1,inf", "row 3: the count inf"),
        ("day,link_id,count\n1,3,1\n2,3,1\n1,3,", "rows 2 and 4: link 3 is given twice"),
        ("day,3\n1,1\n1,2", "rows 2 and 3: link 3 is given twice"),
        ("link_id,count\n3,1\n7,1", "row 3: link 7 is not in the network"),
        ("day,3,7\n1,1,1", "row 1: link 7 is not in the network"),
        ("from_node,to_node,count\nA,C,1", "row 2: parallel links"),
        ("from_node,to_node,count\nB,A,1", "row 2: no link runs from node B to node A"),
        ("link_id,from_node,count\n3,B,1", "row 2: link 3 has from_node B here, but A"),
        ("date,3\n01/01/2024,1\n01/02/2024,1", "row 3: date '01/02/2024' is ambiguous"),
        ("date,3\n2024-02-28,1\n2024-02-30,1", "row 3: date '2024-02-30' is not a date"),
        ("date,3\n2024-02-28,1\n,1", "row 3: date is empty"),
        ("link,volume\n3,1", "It needs link_id and count"),
        ("link_id,count\n3,", "has no counts"),
    ],
)
def test_a_bad_count_is_named_by_its_row(file, network, content, message):
    with pytest.raises(InputError, match=message):
        read_counts(file(content), network)


def test_a_count_on_no_route_is_refused_when_there_is_no_network(file):
    network, _ = read_routes(file("route_id,origin,destination,links\n1,a,b,1 2"), None)
    with pytest.raises(InputError, match="row 2: no route uses link 3"):
        read_counts(file("link_id,count\n3,5"), network)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("link_id,count\n3,1\n4,", "links 4 have no counts"),
        ("link_id,count,period\n3,1,am\n3,,pm", "links 3 have no counts in period pm"),
        ("link_id,count,peroid\n3,1,am", "'peroid' is not read as period"),
        ("link_id,count,period\n3,1,am\n4,1,AM", "AM, am look alike"),
        ("day,3\n1,5\n2,NA", "'NA' as count is read as an empty cell"),
    ],
)
def test_nothing_is_passed_over_silently(file, network, content, message):
    with pytest.warns(InputWarning, match=message):
        read_counts(file(content), network)


def test_a_wide_header_may_be_in_another_case_and_have_remarks(file, network):
    with pytest.warns(InputWarning, match="not read: 'Weather'"):
        (counts,) = read_counts(file("DAY,na,Weather\n1,5,wet\n2,6,"), network)
    assert (counts.links.tolist(), counts.values.tolist()) == ([1], [[5], [6]])


def test_a_run_of_nines_far_above_the_rest_is_pointed_out(file, network):
    with pytest.warns(InputWarning, match="9999 is read as a count"):
        read_counts(file("link_id,count\n3,9999\n4,120"), network)
    read_counts(file("link_id,count\n3,999\n4,800"), network)
