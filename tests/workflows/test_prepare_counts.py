import numpy as np
import pandas as pd
import pytest

from jaxdta import InputError
from jaxdta.workflows.prepare_counts import prepare_counts

DETECTORS = pd.DataFrame(
    {"detector": ["d1", "d2", "d3"], "link_id": ["A", "A", "B"], "scale": [1, 1, 1.5]}
)
# A Thursday to a Saturday. Each reading is its quarter of an hour's number, from 0 at midnight.
STAMPS = pd.date_range("2024-03-14", periods=3 * 96, freq="15min", name="timestamp")
WIDE = pd.DataFrame(dict.fromkeys(DETECTORS["detector"], np.arange(3 * 96) % 96), STAMPS)
LONG = WIDE.melt(var_name="station", value_name="volume", ignore_index=False).reset_index()
SPLIT = LONG.assign(
    date=LONG["timestamp"].dt.strftime("%d.%m.%Y"), time=LONG["timestamp"].dt.strftime("%H:%M")
).drop(columns="timestamp")
SEVEN_TO_EIGHT = 28 + 29 + 30 + 31


def prepare(exports=LONG, **options):
    return prepare_counts(exports, **{"detectors": DETECTORS, "windows": "07:00-08:00"} | options)


def days(counts, link):
    return [date[-2:] for date in counts["date"][counts["link_id"] == link]]


@pytest.mark.parametrize(
    ("exports", "options"),
    [
        (LONG, {}),
        (WIDE, {}),
        (SPLIT, {}),
        (SPLIT.assign(time=LONG["timestamp"].dt.strftime("%H%M").astype(int)), {}),
        (SPLIT.pivot(index=["station", "date"], columns="time", values="volume"), {}),
        (LONG.assign(timestamp=LONG["timestamp"].dt.strftime("%m/%d/%Y %I:%M:%S %p")), {}),
        (LONG.assign(timestamp=LONG["timestamp"].dt.strftime("%Y-%m-%dT%H:%M:%S+01:00")), {}),
        (LONG.assign(timestamp=45365 + np.tile(np.arange(3 * 96), 3) / 96), {}),
        (LONG.set_axis(["when", "where", "n"], axis=1), {"column": "n"}),
        (WIDE.shift(freq="15min"), {"stamped": "end"}),
        (WIDE.shift(freq="-20s"), {"minutes": 15}),
        ([WIDE[["d1"]], WIDE[["d2", "d3"]][:200], WIDE[["d2", "d3"]][100:]], {}),
        ([WIDE[["d1", "d2"]], WIDE[["d3"]].resample("h").sum()], {}),
    ],
)
def test_every_layout_gives_the_same_scaled_sums(exports, options):
    counts = prepare(exports, **options).counts
    assert days(counts, "A") == days(counts, "B") == ["14", "15", "16"]
    assert counts["count"].tolist() == [2 * SEVEN_TO_EIGHT, 1.5 * SEVEN_TO_EIGHT] * 3


def test_sums_match_pandas_with_random_gaps():
    random = np.random.default_rng(0)
    holed = (WIDE * random.random(WIDE.shape)).mask(random.random(WIDE.shape) < 0.05)
    hourly = holed.resample("h").sum(min_count=4)
    expected = pd.DataFrame({"A": hourly["d1"] + hourly["d2"], "B": 1.5 * hourly["d3"]})
    result = prepare(holed, windows=[f"{hour}={hour}-{hour + 1}" for hour in range(24)])
    counts = result.counts.astype({"period": int})
    found = counts.pivot(index=["date", "period"], columns="link_id", values="count")
    np.testing.assert_allclose(found, expected.dropna(how="all"))
    assert len(result.gaps) == expected.isna().sum(axis=None) > 20


@pytest.mark.parametrize("fault", ["absent", "empty", "-1.0", "X", "status", "conflict"])
def test_a_partly_missing_window_gives_no_count(fault):
    export, at = LONG.astype({"volume": object}).assign(status="ok"), 96 + 29
    if fault == "absent":
        export = export.drop(at)
    elif fault == "status":
        export.loc[at, "status"] = "down"
    elif fault == "conflict":
        export = pd.concat([export, export.loc[[at]].assign(volume=3)])
    else:
        export.loc[at, "volume"] = None if fault == "empty" else fault
    result = prepare(export, missing=[-1, "x", "Status=down"])
    assert (days(result.counts, "A"), days(result.counts, "B")) == (
        ["14", "16"],
        ["14", "15", "16"],
    )
    assert result.gaps.to_numpy().tolist() == [["2024-03-15", "07:00-08:00", "A", 7, 8]]
    assert "1 of 6 windows lack readings" in result.summary["warnings"][-1]


def test_a_link_has_no_count_without_all_its_detectors_and_zero_is_a_count():
    result = prepare(0 * WIDE.rename(columns={"d2": "d9"}))
    assert (days(result.counts, "A"), result.counts["count"].tolist()) == ([], [0, 0, 0])
    notes = " ".join(result.summary["warnings"])
    assert all(part in notes for part in ("not used: 'd9'", "readings: d2", "complete window: A"))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"weekdays": "mon-fri"}, ["14", "15"]),
        ({"weekdays": "Sat-Mon, thursday"}, ["14", "16"]),
        ({"dates": "2024-03-15..2024-12-31"}, ["15", "16"]),
        ({"dates": ["2024-03-14,2024-03-15"], "skip_dates": "2024-03-14"}, ["15"]),
        ({"windows": "23:00-01:00"}, ["14", "15"]),
    ],
)
def test_days_can_be_chosen(options, expected):
    assert days(prepare(**options).counts, "A") == expected


def test_without_detectors_or_windows_the_names_are_links_and_the_sums_are_days():
    for export in (LONG, WIDE):
        counts = prepare_counts(export).counts
        assert list(counts) == ["date", "link_id", "count"]
        assert (days(counts, "d2"), set(counts["count"])) == (["14", "15", "16"], {95 * 48})


def test_a_column_in_both_files_tells_classes_apart():
    export = pd.concat([LONG.assign(kind="car"), LONG.assign(kind="bus", volume=1)])
    with pytest.raises(InputError, match=r"detector d1 is given twice for one time. If a column"):
        prepare(export)
    detectors = {
        "site": "d1",
        "kind": ["car", "bus"],
        "from_node": 1,
        "to_node": 2,
        "scale": [1, 2],
    }
    counts = prepare(export, detectors=pd.DataFrame(detectors)).counts
    assert counts.iloc[0, 2:].tolist() == ["1", "2", SEVEN_TO_EIGHT + 8]


@pytest.mark.parametrize(
    ("export", "options", "message"),
    [
        (WIDE - 1, {}, "row 1: -1 is not a number of vehicles.* --missing"),
        (WIDE, {"windows": "07:05-08:05"}, "15 minutes do not fit the window"),
        (WIDE, {"minutes": 60}, "60 minutes do not fit the window"),
        (WIDE, {"minutes": 5}, "No window has all its readings: the first has 8 of 24"),
        (WIDE.resample("D").sum(), {}, "1440 minutes do not fit the window"),
        (WIDE.iloc[[28, 68]], {"windows": "7-9"}, "Give --minutes"),
        (SPLIT.replace({"time": {"00:00": "24:00"}}), {}, "--stamped end"),
        (SPLIT.assign(date="01/03/2024"), {}, "ambiguous.* --date-order"),
        (SPLIT.assign(time="noon"), {}, "row 1: time 'noon' is not a time"),
        (WIDE.reset_index(drop=True), {}, "no column holds dates"),
        (WIDE.add_prefix("x"), {}, "no detector is named"),
        (LONG.rename(columns={"volume": "n"}), {}, "--column"),
        (WIDE, {"weekdays": "mon"}, "No reading is in the windows and days chosen"),
        (WIDE, {"weekdays": "t"}, "--weekdays t"),
        (WIDE, {"dates": "14/03/2024"}, "--dates 14/03/2024"),
        (WIDE, {"windows": "morning"}, "--window morning"),
        (WIDE, {"detectors": DETECTORS.assign(scale=0)}, "row 1: scale is 0"),
        (WIDE, {"detectors": DETECTORS.iloc[[0, 0]]}, "rows 1 and 2: detector d1 is given twice"),
    ],
)
def test_what_cannot_be_added_up_is_refused_with_the_remedy(export, options, message):
    with pytest.raises(InputError, match=message):
        prepare(export, **options)


def test_the_order_of_dates_can_be_given():
    export = SPLIT[SPLIT["date"] == "14.03.2024"].assign(date="01/03/2024")
    assert set(prepare(export, date_order="mdy").counts["date"]) == {"2024-01-03"}


def test_an_undeclared_run_of_nines_is_pointed_out():
    assert "9999 is read as a count" in prepare(WIDE.replace(3, 9999)).summary["warnings"][0]


def test_agencies_exports_give_the_sums_of_their_own_rows(data):
    def counts(name, detector, **options):
        detectors = pd.DataFrame({"detector": [detector], "link_id": "x"})
        found = prepare_counts(data / "raw_counts" / name, detectors=detectors, **options).counts
        return found.set_index("date")["count"]

    montreal = counts("montreal_bikes_2012.csv", "Côte-Sainte-Catherine")
    assert (len(montreal), montreal["2012-01-03"]) == (310, 2)
    bikes = "101034980 (Hammer Straße stadteinwärts)"
    assert counts("muenster_bikes_2019-10.csv", bikes, windows="0:00-0:45")["2019-10-01"] == 12
    cars = counts("muenster_cars_2015-01-13.csv", "MQ_03020_FV4_L (MQ1)", windows="7-9")
    assert cars.to_dict() == {"2015-01-13": 401 + 387}
    pems = counts("pems_5min_2016.csv", "Lane 1 Flow (Veh/5 Minutes)", windows="0:00-0:15")
    assert (len(pems), pems["2016-03-04"]) == (15, 37)

    rows = pd.read_csv(zurich := data / "raw_counts" / "zurich_canton_daily_2020.csv")
    sites = rows[["variable_long", "variable_short"]].drop_duplicates()
    detectors = sites.rename(columns={"variable_long": "detector"})
    result = prepare_counts(zurich, detectors=detectors.assign(link_id=detectors["detector"]))
    sums = rows.groupby(["date", "variable_long"])["value"].sum()
    found = result.counts.set_index(["date", "link_id"])["count"]
    assert (found == sums[found.index]).all() and len(found) + len(result.gaps) == len(sums)
