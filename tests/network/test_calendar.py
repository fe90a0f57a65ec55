import numpy as np
import pytest

from jaxdta.network.calendar import Calendar


def calendar(days, series=None):
    return Calendar.of(np.array(days), None if series is None else np.array(series))


def test_numbered_days_are_ordered_within_their_series():
    found = calendar(["10", "2", "9", "1"], ["x", "y", "x", "y"])
    assert found.order.tolist() == [2, 0, 3, 1] and found.gaps().tolist() == [0, 1, 0, 1]
    assert [part.tolist() for part in found.following(2)] == [[3, 4], [1, 2]]


def test_other_labels_are_consecutive_days():
    assert calendar(["b", "a", "c"]).gaps().tolist() == [0, 1, 1]


def test_a_weekend_is_a_gap_unless_only_working_days_count():
    found = calendar(["2024-03-07", "2024-03-08", "2024-03-12"])
    assert found.skips_weekends and found.weekday.tolist() == [3, 4, 1]
    assert found.gaps().tolist() == [0, 1, 4] and found.gaps(True).tolist() == [0, 1, 2]
    assert not calendar(["2024-03-08", "2024-03-09", "2024-03-12"]).skips_weekends


def test_the_next_days_are_those_of_the_week_that_have_counts():
    found = calendar(["2024-03-05", "2024-03-14", "2024-03-19", "2024-03-21"])
    time, ahead = found.following(2, working_days=True)
    assert time.astype("datetime64[D]").astype(str).tolist() == ["2024-03-26", "2024-03-28"]
    assert ahead.tolist() == [3, 5] and found.following(2)[1].tolist() == [5, 7]


@pytest.mark.parametrize(
    ("counted", "following"),
    [
        ([10, 11, 12, 13, 14], [17, 18, 19]),
        ([11, 12], [13, 14, 17]),
        ([13, 14, 15], [17, 18, 19]),
        ([8, 9], [15, 16, 22]),
    ],
)
def test_a_few_days_stand_only_for_days_of_their_type(counted, following):
    # The 10th is a Monday.
    time, ahead = calendar([f"2022-10-{day:02}" for day in counted]).following(3)
    assert time.astype("datetime64[D]").astype(str).tolist() == [f"2022-10-{d}" for d in following]
    assert ahead.tolist() == [day - counted[-1] for day in following]
