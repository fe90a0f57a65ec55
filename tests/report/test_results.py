"""The page and the notebook display of real results."""

import runpy

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

import jaxdta
from jaxdta.workflows.reporting import encode_page
from tests.report import made_up
from tests.report.made_up import MARKUP

HOLIDAY, DEAD = "2024-03-08", "A1-A2"


@pytest.fixture(scope="module")
def study(town):
    """The town, with a day on which nothing was recorded and a detector that fails for two."""
    counts = pd.read_csv(town / "counts.csv")
    counts.loc[counts["date"] == HOLIDAY, "count"] = 0
    counts.loc[counts.index[counts["link_id"] == DEAD][:2], "count"] = 0
    return {"network": town / "links.csv", "demand": town / "demand.csv", "counts": counts}


def test_a_fit_writes_its_page_and_shows_itself(study, tmp_path, pytestconfig, capsys):
    result = jaxdta.fit(**study, out=tmp_path)
    html = (tmp_path / "report.html").read_text("utf-8")
    assert html == jaxdta.report_page(result, jaxdta.read_network(study["network"]))
    page = BeautifulSoup(html, "html.parser")
    assert page.select_one(".verdict.good") and str(study["network"].parent) not in html
    assert {HOLIDAY, DEAD} <= {cell.text for cell in page.select("#suspects td")}
    assert len(page.select("#map svg")) == 3 and "schematic" not in html
    assert len(page.select("#matrix svg")) == 2
    assert all(row("td")[1].text for row in page.select("#parameters tbody tr"))
    assert page.select_one(".headline").text in result._repr_html_()

    clean = study["counts"].query("count > 0").groupby("link_id")["count"].mean()
    kept = result.links.set_index("link_id")["count_kept"].dropna()
    np.testing.assert_allclose(kept, clean[kept.index], rtol=0.03)

    benchmark = runpy.run_path(pytestconfig.rootpath / "scripts" / "benchmark_report.py")
    benchmark["main"](tmp_path, study["network"])
    assert f"{len(html.encode()) / 1e6:.2f} MB" in capsys.readouterr().out


def test_an_assignment_shows_its_tables_and_has_a_map():
    network = jaxdta.Network([MARKUP], ["a"], ["b"], 1.0, np.inf, 0.15, 4)
    result = jaxdta.assign(network=network, demand=jaxdta.Demand(["a"], ["b"], [5]), theta=1)
    shown = BeautifulSoup(result._repr_html_(), "html.parser")
    assert "Assignment: converged" in shown.text and MARKUP in shown.text
    assert [caption.text for caption in shown("caption")] == [".links", ".routes"]
    assert "flow 5" in jaxdta.plot_map(result.links, network).svg


@pytest.mark.parametrize(
    ("dynamics", "converged", "shown"),
    [("learning", True, True), ("learning", False, False), ("none", True, False)],
)
def test_only_a_converged_fit_of_learning_is_forecast(monkeypatch, dynamics, converged, shown):
    network = made_up.grid()
    result = jaxdta.Fit(**vars(made_up.fit(network)))
    result.summary["options"]["dynamics"], result.summary["converged"] = dynamics, converged
    scores = {"learning_log_score": -15, "static_log_score": -17, "learning_error": 4.5}
    result.summary["periods"][0]["later_days"] = scores | {"static_error": 6.5, "days": 30}
    ahead = jaxdta.Forecast(made_up.forecast(result), {"warnings": ["Unstable."]})
    monkeypatch.setattr("jaxdta.workflows.forecast.forecast", lambda fit, days, seed: ahead)
    page = encode_page(result, network).decode()
    for words in "Forecast for link", "Forecasts: Unstable.", "tested on the last 30 days":
        assert (words in page) == shown
    assert result.summary["warnings"] == ["Check link L0."]
