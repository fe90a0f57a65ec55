import dataclasses
import re
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

from jaxdta import Network
from jaxdta.inference.learning.rates import OWN_SPREADS
from jaxdta.inference.priors import PAIR_SPREADS, SCALARS, SPREADS
from jaxdta.report.notebook import show
from jaxdta.report.page import report_page
from jaxdta.report.parameter_listings import parameter_table, split_parameters
from jaxdta.report.verdict import judge
from tests.report import made_up

NETWORK = made_up.grid()
ALWAYS = ["counts", "criteria", "map", "matrix", "parameters", "suspects", "next", "run"]


def parse(html):
    return BeautifulSoup(html, "html.parser")


def words(element):
    return " ".join(element.get_text(" ").split())


def table(page, caption):
    found = next(t for t in page("table") if t.caption.text.startswith(caption))
    return [[cell.text for cell in row("td")] for row in found.tbody("tr")]


@pytest.fixture(scope="module")
def result():
    return made_up.fit(NETWORK, noise=0.15)


@pytest.fixture(scope="module")
def page(result):
    return parse(report_page(result, NETWORK))


def test_the_page_opens_with_the_verdict_and_then_the_warnings(page):
    verdict, warnings = page.main.find_all(recursive=False)[:2]
    assert words(verdict).startswith("The model does not match the counts")
    assert "Check link L0." in words(warnings)


def test_forecasts_validation_and_the_sampler_appear_only_when_they_apply(page, full_page):
    assert [section["id"] for section in page("section")] == ALWAYS
    full = parse(full_page)
    sections = [section["id"] for section in full("section")]
    assert set(sections) == {*ALWAYS, "forecast", "validation", "sampler"}
    assert [link["href"] for link in full.nav("a")] == [f"#{name}" for name in sections]
    assert all(section.svg for section in full("section") if section["id"] != "run")


def test_the_tables_put_what_matters_most_first(page, result):
    links, od = result.links.set_index("link_id"), result.od.set_index(["origin", "destination"])
    assert table(page, "Links furthest")[0][0] == links["geh"].idxmax()
    assert table(page, "The busiest")[0][0] == links["flow"].idxmax()
    assert tuple(table(page, "Pairs that")[0][:2]) == abs(od["estimate"] - od["prior"]).idxmax()
    suggested = table(page, "The best links")
    assert suggested[0][:2] == ["1", links["count_next"].idxmax()]
    assert suggested[-1][-1] == f"{links['count_next'].sum():.1%}"
    assert "Pairs that changed most (10 of 25)" in words(page)


def test_suspect_days_and_detectors_are_named(page):
    ((day, _, level),) = table(page, "Days set aside")
    assert (day, level) == ("2024-03-01", "-50.0%")
    detectors = [["L0", "2024-03-10", "6", "0"], ["L46", "2024-03-20", "0", "1"]]
    assert table(page, "Single counts") == detectors


def test_parameters_have_a_meaning_and_an_interval(page):
    rows = {name: rest for name, *rest in table(page, "Travel and demand")}
    assert all(meaning for meaning, *_ in rows.values())
    assert rows["theta"][1:] == ["0.8", "0.5 to ∞"] and rows["switch_rate"][2] == "held"


def test_every_parameter_of_the_model_has_a_meaning():
    names = pd.DataFrame(
        {
            "name": [*SCALARS, *SPREADS, *PAIR_SPREADS, *OWN_SPREADS],
            "estimate": 1,
            "lower": 0,
            "upper": 2,
        }
    )
    for part in split_parameters(names):
        assert [name for name, meaning, *_ in parameter_table("", part).rows if not meaning] == []


def test_the_parameters_of_other_data_take_their_meanings_from_the_summary():
    result = made_up.fit(NETWORK)
    result.parameters.loc[:1, "name"] = ["plate_scale", "plate_error_sd"]
    result.summary["meanings"] = {"plate_scale": "Share read", "plate_error_sd": "Of cameras"}
    page = parse(report_page(result, NETWORK))
    assert table(page, "Travel and demand")[0][:2] == ["plate_scale", "Share read"]
    assert table(page, "Sizes of errors and daily variation")[0][1] == "Of cameras"


def test_each_period_has_its_own_figures_and_the_shared_parameters():
    result = made_up.fit(NETWORK, ["am", "pm"])
    result.links.loc[result.links["period"] == "pm", "flow"] *= 3
    result.parameters.loc[0, ["name", "period"]] = ["alpha", None]
    page = parse(report_page(result, NETWORK))
    assert [row[:4] for row in table(page, "By period")] == [
        ["am", "yes", "24", "100%"],
        ["pm", "yes", "24", "0%"],
    ]
    assert [table(p, "Shares")[0][2] for p in page.select("#criteria .period")] == ["100%", "0%"]
    assert [table(p, "Travel")[0][0] for p in page.select("#parameters .period")] == ["alpha"] * 2


def test_ids_stay_text_and_nothing_is_fetched(full_page):
    result = made_up.fit(made_up.grid(mark=made_up.MARKUP), mark=made_up.MARKUP)
    for html in full_page, show(result), show(made_up.validation(result)):
        page = parse(html)
        assert f"L0{made_up.MARKUP}" in page.get_text()
        assert not page.select("img, script, iframe, object, image, use, [src], [onerror]")
        assert all(tag["href"].startswith(("#", "data:")) for tag in page.select("[href]"))
        assert not re.search(r"url\(|@import", html)


@pytest.mark.parametrize(
    ("changes", "maps", "reason"),
    [
        (None, 0, "made without the network"),
        ({"from_node": None, "to_node": None}, 0, "has no nodes"),
        ({"coordinates": {}}, 3, "without coordinates, so the layout is schematic"),
        ({"coordinates": dict.fromkeys(NETWORK.coordinates, (0, 0))}, 3, "schematic"),
        ({"coordinates": dict(list(NETWORK.coordinates.items())[1:])}, 3, "lack 4 links"),
    ],
)
def test_the_page_says_what_its_maps_lack(result, changes, maps, reason):
    network = None if changes is None else dataclasses.replace(NETWORK, **changes)
    html = report_page(result, network)
    section = parse(html).find(id="map")
    assert len(section("svg")) == maps and reason in words(section)
    assert "nan" not in re.findall("[a-z]+", html)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [0.0, np.nan, np.inf, 1e-300, 1e30])
@pytest.mark.parametrize("network", [NETWORK, Network(["1"], ["a"], ["b"], 1.0, np.inf, 0.15, 4)])
def test_a_failed_or_degenerate_fit_still_gets_a_page(network, value):
    result = made_up.fit(network, zones=2, sampled=True)
    result.summary |= {"converged": False, "error_in_sample": np.nan, "error_left_out": None}
    forecast = made_up.forecast(result, days=1)
    estimated = ["flow", "estimate", "mean", "lower", "upper", "left_out", "geh", "cost", "rhat"]
    for frame in result.od, result.links, result.parameters, forecast:
        frame[frame.columns.intersection(estimated)] = value
    result.summary["verdict"] = judge(result.links, 1, "the fit broke down")._asdict()
    html = report_page(result, network, forecast=forecast)
    assert "Do not use these results" in html
    assert not re.search(r"(?<![a-zA-Z])[Ml]?(nan|inf)(?![a-z]{2})", html)


def test_many_periods_on_a_large_network_stay_under_10_mb():
    network = made_up.grid(28)
    html = report_page(made_up.fit(network, list(map(str, range(24))), zones=30), network)
    assert len(network.link_ids) > 3000 and len(html.encode()) < 10e6
    assert html.count("only the 14 busiest periods have maps") == 10


def test_a_notebook_shows_the_verdict_and_the_head_of_each_table(result):
    shown = parse(show(result))
    assert shown.select_one(".verdict.bad") and len(shown("svg")) == 2
    assert [row[0] for row in table(shown, ".links")] == ["L0", "L1", "L2", "L3", "L4"]
    selectors = re.findall(r"([^{};/]+)\{", re.sub(r"@media.*", "", shown.style.text))
    assert all(part.strip().startswith(".jaxdta") for s in selectors for part in s.split(","))
    validation = made_up.validation(result)
    assert table(parse(show(validation)), "Scores")[1][:2] == ["Prior matrix", "30"]
    validation.summary["converged"] = False
    assert "not converged" in show(validation)


def test_a_notebook_plots_a_forecast_and_claims_no_convergence_unless_told(result):
    ahead = SimpleNamespace(counts=made_up.forecast(result), summary={"warnings": []})
    shown = parse(show(ahead))
    assert len(shown("svg")) == 2 and not shown.select(".verdict")


def test_the_report_imports_no_jax():
    script = "import sys, jaxdta.report.notebook; assert 'jax' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", script], timeout=300).returncode == 0
