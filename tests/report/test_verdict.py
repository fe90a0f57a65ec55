import numpy as np
import pytest

from jaxdta.report.verdict import findings, judge
from tests.report import made_up


def close_fit(**options):
    return made_up.fit(made_up.grid(), noise=0.01, **options)


@pytest.mark.parametrize(
    ("columns", "grade", "words"),
    [
        ({}, "good", "predicts links it has not seen"),
        ({"flow": lambda t: 1.3 * t["flow"]}, "bad", "does not match the counts"),
        ({"left_out": lambda t: 1.3 * t["flow"]}, "caution", "predicts other links less well"),
        ({"left_out": np.nan}, "caution", "untested"),
        ({"count": lambda t: t["count"].where(t.index < 12)}, "caution", "Too few links"),
        ({"count": 10.0, "flow": 20.0, "left_out": 20.0}, "caution", "too small"),
    ],
)
def test_the_verdict_follows_the_evidence(columns, grade, words):
    result = close_fit()
    result.links = result.links.assign(**columns)
    verdict = judge(result.links, 1, None)
    assert verdict.grade == grade and words in verdict.headline


def test_a_fit_that_failed_is_rejected_however_close():
    verdict = judge(close_fit().links, 1, "the fit did not converge")
    assert verdict[:2] == ("failed", "Do not use these results: the fit did not converge.")


def test_one_bad_period_is_not_hidden_by_many_good_ones():
    result = close_fit(periods=list("abcdefghij"))
    result.links.loc[result.links["period"] == "c", "flow"] *= 2
    verdict = judge(result.links, 1, None)
    assert verdict.grade == "bad" and "in 1 of 10 periods" in verdict.headline
    assert "240 link counts, 90% are matched" in findings(result)["Fit to the counts"]


def test_counts_that_were_set_aside_do_not_fail_the_model_but_are_disclosed():
    result = close_fit()
    result.links = result.links.assign(
        count_kept=lambda t: t["count"], count=lambda t: t["count"] / 2
    )
    verdict = judge(result.links, 1, None)
    assert verdict.grade == "good"
    assert findings(result)["Set aside"].startswith("31 suspect counts. With them, 0% are matched")


def test_the_criteria_are_hourly():
    result = close_fit()
    result.links[["count", "flow", "left_out"]] = [12_000.0, 13_000, 13_000]
    assert judge(result.links, 1, None).grade == "bad"
    assert judge(result.links, 24, None).grade == "good"


def test_the_typical_interval_is_that_of_the_median_trip():
    result = close_fit(zones=2)
    rows = [[10, 100, 50, 200], [10, 1, 0, np.inf], [10, 1, 0, np.inf], [0, 0, 0, 0]]
    result.od[["prior", "estimate", "lower", "upper"]] = np.array(rows)
    trips = findings(result)["Trips"]
    assert "102, against 30 in the prior matrix (+240.0%)" in trips and "0.5 to 2 times" in trips
    result.od.loc[0, "upper"] = np.inf
    assert "no upper bound" in findings(result)["Trips"]
