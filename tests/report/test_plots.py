"""Each plot is read back from its SVG, as a reader would: by its axes, legend and hover text."""

import dataclasses
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxdta import InputError, Network
from jaxdta.report.chart import axis
from jaxdta.report.count_plots import plot_counts, plot_geh, plot_outliers
from jaxdta.report.drawing import BLUE, ORANGE, RED
from jaxdta.report.estimate_plots import plot_forecast, plot_parameters
from jaxdta.report.layout import lay_out
from jaxdta.report.maps import plot_map
from jaxdta.report.matrix_plots import mean_costs, plot_zones, trip_lengths, zone_totals
from tests.report import made_up

NETWORK = made_up.grid()
RESULT = made_up.fit(NETWORK, noise=0.15)


def numbers(text):
    return np.array(re.findall(r"-?\d*\.?\d+", text), float)


class Picture:
    def __init__(self, plot):
        root = ElementTree.fromstring(plot.svg)
        self.paths = root.findall(".//{*}path")
        self.labels = [(t.text, numbers(t.get("transform", ""))) for t in root.findall("{*}text")]
        self.hovers = {path[0].text: numbers(path.get("d")) for path in self.paths if len(path)}

    def drawn(self, colour):
        """The first path of a colour; the legend comes later."""
        return next(path.get("d") for path in self.paths if path.get("stroke") == colour)

    def values(self, x, y):
        """Turn pixels into values, by the ticks."""
        ticks = [(t, *at) for t, at in self.labels if re.fullmatch(r"[\d,.]+", t or "")]
        ticks = np.array([(float(t.replace(",", "")), a, b) for t, a, b in ticks])
        across = ticks[:, 2] == ticks[:, 2].max()
        return (
            np.polyval(np.polyfit(ticks[across, 1], ticks[across, 0], 1), x),
            np.polyval(np.polyfit(ticks[~across, 2], ticks[~across, 0], 1), y),
        )

    def entry(self, link):
        """What the legend says of the colour in which a link is drawn."""
        at = next(at for text, at in self.hovers.items() if text.startswith(f"Link {link}:"))
        segment = "M{:g} {:g}l{:g} {:g}".format(*at)
        colour = next(p.get("stroke") for p in self.paths if segment + "M" in p.get("d") + "M")
        key = numbers([p for p in self.paths if p.get("stroke") == colour][-1].get("d"))
        return next(t for t, at in self.labels[1:] if np.allclose(at[:2], key[:2] + np.r_[20, 0]))


@pytest.mark.parametrize("column", ["flow", "left_out"])
def test_each_counted_link_lies_at_its_count_and_flow(column):
    picture = Picture(plot_counts(RESULT.links, left_out=column == "left_out"))
    counted = RESULT.links.dropna(subset="count").set_index("link_id")
    assert len(picture.hovers) == len(counted)
    for text, (x, y, *_) in picture.hovers.items():
        expected = counted.loc[re.match(r"Link (\w+)", text)[1], ["count", column]]
        np.testing.assert_allclose(picture.values(x, y), expected.to_numpy(float), atol=3)


def test_links_that_miss_the_geh_limit_are_marked_by_the_hour():
    for hours in 1, 2:
        missed = (RESULT.links["geh"] / np.sqrt(hours) >= 5).sum()
        assert Picture(plot_counts(RESULT.links, hours=hours)).drawn(ORANGE).count("M") == missed


def test_the_geh_curve_passes_through_the_share_below_5():
    picture = Picture(plot_geh(RESULT.links))
    limit, below = picture.values(*numbers(picture.drawn(BLUE)).reshape(-1, 2).T)
    expected = 100 * (RESULT.links["geh"].dropna() < 5).mean()
    assert below[abs(limit - 5).argmin()] == pytest.approx(expected, abs=0.2)


def test_a_forecast_follows_its_links_means():
    forecast = made_up.forecast(RESULT)
    picture = Picture(plot_forecast(forecast.sample(frac=1, random_state=0), "L3"))
    drawn = picture.values(*numbers(picture.drawn(BLUE)).reshape(-1, 2).T)
    expected = forecast.query("link_id == 'L3'")[["day", "mean"]].T
    np.testing.assert_allclose(drawn, expected, rtol=0.005)


def test_parameters_show_open_held_and_negative_intervals():
    texts = {text for text, _ in Picture(plot_parameters(RESULT.parameters)).labels}
    assert {"theta", "0.8", "0.5 to ∞", "held", "-0.05 to 0.01"} <= texts


def test_counts_set_aside_are_told_apart_as_low_and_high():
    picture = Picture(plot_outliers(RESULT.outliers))
    assert [picture.drawn(colour).count("M") for colour in (BLUE, RED)] == [6, 1]
    assert "2024-03-01" in picture.hovers


def test_zone_totals_are_the_matrixs_row_and_column_sums():
    matrix = RESULT.od.pivot(index="origin", columns="destination", values="estimate")
    totals = zone_totals(RESULT.od).set_index(["end", "zone"])["estimate"]
    np.testing.assert_allclose(totals["From"][matrix.index], matrix.sum(axis=1))
    np.testing.assert_allclose(totals["To"][matrix.columns], matrix.sum(axis=0))
    assert len(Picture(plot_zones(RESULT.od)).hovers) == len(totals)


def test_trip_lengths_hold_every_trip_that_has_a_cost():
    od = made_up.od(range(30), np.random.default_rng(1))
    od.loc[1, "cost"] = 1e6
    bands = trip_lengths(od)
    assert 8 <= len(bands) <= 26
    for band in bands.assign(end=[*bands["end"][:-1], np.inf]).itertuples():
        inside = od[(band.start <= od["cost"]) & (od["cost"] < band.end)]
        assert (band.prior, band.estimate) == pytest.approx(inside[["prior", "estimate"]].sum())
    two = pd.DataFrame({"cost": [10, 20, np.nan], "prior": [3, 1, 9], "estimate": [1, 3, 9]})
    assert mean_costs(two) == (12.5, 17.5)
    assert mean_costs(two.assign(cost=0)) is None


@pytest.mark.parametrize(
    ("show", "row", "entry"),
    [
        ("residual", {"flow": 900, "count": 500, "geh": 15}, "high, 5 or more"),
        ("residual", {"flow": 440, "count": 500, "geh": 2.8}, "low, 2 to 5"),
        ("residual", {"count": np.nan, "geh": np.nan}, "not counted"),
        ("uncertainty", {"flow": 100, "lower": 80, "upper": 120}, "10 to 25%"),
        ("uncertainty", {"flow": 100, "lower": 0, "upper": np.inf}, "50% or more"),
        ("uncertainty", {"flow": 0, "lower": 0, "upper": 0}, "no flow or interval"),
        ("flow", {"flow": np.nan}, "unknown"),
        ("count_next", {"count": np.nan, "count_next": 0.5}, "count next"),
    ],
)
def test_a_link_on_a_map_has_the_colour_of_its_entry_in_the_legend(show, row, entry):
    links = RESULT.links.copy()
    links.loc[6, list(row)] = list(row.values())
    assert Picture(plot_map(links[::-1], NETWORK, show)).entry("L6") == entry


def test_a_links_class_of_flow_holds_its_flow():
    picture = Picture(plot_map(RESULT.links, NETWORK))
    for link, flow in RESULT.links[["link_id", "flow"]].to_numpy():
        entry = picture.entry(link).replace("under", "0 to").replace("or more", "to 99999")
        low, high = numbers(entry.replace(",", ""))
        assert low <= flow < high


def test_north_is_up_and_opposite_and_parallel_links_lie_side_by_side():
    network = Network(["up", "up2", "down"], list("aab"), list("bba"), 1.0, np.inf, 0.15, 4)
    network = dataclasses.replace(network, coordinates={"a": (0, 0), "b": (0, 500)})
    links = pd.DataFrame({"link_id": network.link_ids, "flow": 10.0})
    hovers = Picture(plot_map(links, network)).hovers
    up, up2, down = (hovers[f"Link {link}: flow 10"] for link in network.link_ids)
    assert up[3] < 0 < down[3]
    assert down[0] + 1 < up[0] < up2[0] - 1


def test_degrees_of_longitude_are_shortened():
    network = Network(["1", "2"], ["o", "o"], ["east", "north"], 1.0, np.inf, 0.15, 4)
    coordinates = {"o": (10, 60), "east": (10.02, 60), "north": (10, 60.01)}
    east, north, origin = lay_out(dataclasses.replace(network, coordinates=coordinates)).places
    assert abs(east - origin) == pytest.approx(abs(north - origin), rel=1e-3)


def test_a_schematic_layout_recovers_a_grid():
    layout = lay_out(made_up.grid(12, coordinates=False))
    true = lay_out(made_up.grid(12)).places
    apart = [abs(places[:, None] - places).ravel() for places in (layout.places, true)]
    scaled = apart[0] * apart[1].mean() / apart[0].mean()
    assert layout.schematic and np.sqrt(np.mean((scaled - apart[1]) ** 2)) < 0.1 * apart[1].mean()


@pytest.mark.parametrize(
    ("tails", "heads"), [("a", "a"), ("a", "b"), ("abx", "bcy"), ("oooo", "abcd"), ("ab", "ab")]
)
@pytest.mark.parametrize("time", [0.0, 1.0, np.inf])
def test_a_schematic_layout_keeps_the_nodes_of_any_network_apart(tails, heads, time):
    network = Network(range(len(tails)), list(tails), list(heads), time, np.inf, 0.15, 4)
    places = lay_out(network).places
    assert (abs(places[:, None] - places) + np.eye(len(places)) > 0.1).all()
    links = pd.DataFrame({"link_id": network.link_ids, "flow": 1.0})
    assert len(Picture(plot_map(links, network)).hovers) == len(tails)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.floats(-1e15, 1e15) | st.sampled_from([np.nan, np.inf]), max_size=4))
def test_an_axis_covers_its_finite_values_with_a_few_ticks(values):
    scale = axis("", values)
    known = np.array([value for value in values if np.isfinite(value)])
    slack = 1e-6 * (scale.high - scale.low)
    assert 2 <= len(scale.ticks) <= 9
    assert ((scale.low - slack <= known) & (known <= scale.high + slack)).all()


def test_a_plot_of_several_periods_needs_one_named():
    links = made_up.fit(NETWORK, ["7", "8"]).links
    alone = links[links["period"] == "8"]
    assert plot_counts(links, period=8) == plot_counts(alone) != plot_counts(links, period="7")
    with pytest.raises(InputError, match="several periods: 7, 8"):
        plot_counts(links)
    with pytest.raises(InputError, match="no rows for period 9"):
        plot_counts(links, period="9")


def test_a_plot_of_the_wrong_things_is_refused():
    with pytest.raises(InputError, match="not in the network: L8"):
        plot_map(RESULT.links, made_up.grid(2))
    with pytest.raises(InputError, match="cannot show 'speed'"):
        plot_map(RESULT.links, NETWORK, "speed")
    with pytest.raises(InputError, match="has no nodes"):
        plot_map(RESULT.links, dataclasses.replace(NETWORK, from_node=None, to_node=None))
    with pytest.raises(InputError, match="no link L99"):
        plot_forecast(made_up.forecast(RESULT), "L99")


def test_a_saved_plot_is_well_formed_whatever_its_ids(tmp_path):
    link = f"{made_up.MARKUP}]]>Straße"
    plot = plot_counts(RESULT.links[:1].assign(link_id=link + "\x0b"))
    plot.save(tmp_path / "plot.svg")
    title = ElementTree.parse(tmp_path / "plot.svg").find(".//{*}title")
    assert title.text.startswith(f"Link {link}\N{REPLACEMENT CHARACTER}:")
    assert plot._repr_svg_() == plot.svg and "<svg" not in repr(plot)
