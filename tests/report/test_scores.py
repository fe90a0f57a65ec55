import numpy as np
import pandas as pd
import pytest

from jaxdta.report.scores import covers, criteria, geh, geh_band, within_tolerance
from jaxdta.report.text import change, interval, number, share


@pytest.mark.parametrize("hours", [1, 3])
@pytest.mark.parametrize(
    ("count", "allowed"), [(150, 100), (699, 100), (700, 105), (2700, 405), (2701, 400)]
)
def test_the_tolerance_depends_on_the_hourly_count(count, allowed, hours):
    flows = count + np.array([allowed - 0.1, 0.1 - allowed, allowed + 0.1, -allowed - 0.1])
    passed = within_tolerance(flows * hours, count * hours, hours)
    assert passed.tolist() == [True, True, False, False]


@pytest.mark.parametrize("hours", [0.25, 1, 24])
def test_the_bands_edges_have_a_geh_of_5(hours):
    count = hours * np.array([20.0, 300, 9000])
    lower, upper = geh_band(count, hours)
    assert (lower < count).all() and (count < upper).all()
    np.testing.assert_allclose(geh([lower, upper], count, hours), 5)


def test_criteria_judge_only_links_with_a_flow_and_a_count():
    # Both pass; only the tolerance; neither; and a negative prediction, which counts as 0.
    scores = criteria([100, 190, 900, -50, np.nan, 7], [100, 100, 500, 1, 100, np.nan], 1)
    assert scores == (4, 0.5, 0.75) and not scores.met
    assert not criteria([np.nan], [1], 1).met


@pytest.mark.parametrize(("close", "met"), [(17, True), (16, False)])
def test_the_criteria_are_met_from_85_per_cent(close, met):
    assert criteria([500] * close + [900] * (20 - close), [500] * 20, 1).met == met


def test_a_near_miss_is_not_rounded_up_to_the_target():
    shares = [share(value) for value in (0.8496, 0.85, 0.967, 0.9999, 1, np.nan)]
    assert shares == ["84.9%", "85%", "97%", "99.9%", "100%", "\N{EN DASH}"]


def test_numbers_are_written_for_reading():
    values = [1234567.8, 99.96, 0.012345, 1.0042, -0.0, np.inf]
    assert list(map(number, values)) == ["1,234,568", "100", "0.0123", "1.004", "0", "∞"]
    assert interval(0, np.inf) == "0 to ∞"
    assert [change(200, 150), change(1, 1 - 1e-9)] == ["-25.0%", "+0.0%"]
    assert change(0, 5) == number(None) == number(np.nan)


def test_only_a_finite_interval_covers():
    ends = [(1, 3), (2, 2), (3, 4), (0, np.inf), (-np.inf, 3), (np.nan, np.nan)]
    intervals = pd.DataFrame(ends, columns=["lower", "upper"])
    assert covers(intervals, 2).tolist() == [True, True, False, False, False, False]
