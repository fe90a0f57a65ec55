"""Most fits here have the town's shapes, and so share its compiled code."""

from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from numpy.testing import assert_allclose

from jaxdta.inference.estimate import estimate

TABLES = {"od.csv", "links.csv", "parameters.csv", "outliers.csv"}
INTERVAL = ["sd", "lower", "upper"]


@pytest.fixture(scope="module")
def fitted(cli, tmp_path_factory):
    return cli("fit", out=tmp_path_factory.mktemp("fit") / "out")


def test_the_town_converges_without_warnings(fitted):
    assert fitted.status == 0 and fitted.stdout.startswith("Converged")
    assert fitted.json()["converged"] is True
    assert fitted.json()["warnings"] == []


def test_fit_writes_its_files_with_their_columns_and_keys(fitted):
    assert fitted.files() == TABLES | {"summary.json", "report.html", "fit.nc", "flows.geojson"}
    for name, columns in {
        "od.csv": ["origin", "destination", "prior", "estimate", *INTERVAL],
        "links.csv": ["link_id", "flow", *INTERVAL, "cost", "count", "geh"],
        "parameters.csv": ["name", "estimate", *INTERVAL],
    }.items():
        assert list(fitted.table(name))[: len(columns)] == columns
    summary = fitted.json()
    assert summary.keys() >= {"format_version", "options", "versions", "timings"}
    assert (summary["method"], summary["likelihood"], summary["seed"]) == ("map", "gaussian", 0)
    assert np.isfinite(summary["log_likelihood"])
    assert "theta" in set(fitted.table("parameters.csv")["name"])


@pytest.mark.parametrize(
    ("name", "column"),
    [("od.csv", "estimate"), ("links.csv", "flow"), ("parameters.csv", "estimate")],
)
def test_every_estimate_lies_inside_a_finite_interval(fitted, name, column):
    table = fitted.table(name)
    assert np.isfinite(table[[column, *INTERVAL]]).all(axis=None)
    assert table[column].between(table["lower"], table["upper"]).all()
    assert (table["sd"] > 0).all()


def test_every_link_is_reported_and_counted_ones_have_their_mean_and_geh(fitted, town):
    links = fitted.table("links.csv").set_index("link_id")
    assert list(links.index) == list(pd.read_csv(town / "links.csv")["link_id"])
    count = pd.read_csv(town / "counts.csv").groupby("link_id")["count"].mean().reindex(links.index)
    assert_allclose(links["count"], count, rtol=1e-6)
    geh = np.sqrt(2 * (links["flow"] - count) ** 2 / (links["flow"] + count))
    assert_allclose(links["geh"], geh, atol=1e-4)


def test_the_towns_matrix_beats_its_prior_and_its_intervals_cover_the_truth(fitted, town):
    od, truth = fitted.table("od.csv"), pd.read_csv(town / "true_demand.csv")["demand"]
    assert np.linalg.norm(od["estimate"] - truth) < 0.65 * np.linalg.norm(od["prior"] - truth)
    error = np.sqrt(0.95 * 0.05 / len(od))
    assert truth.between(od["lower"], od["upper"]).mean() > 0.95 - 3 * error


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="a GPU adds in no fixed order")
def test_the_same_seed_gives_the_same_files(cli, fitted, tmp_path):
    again = cli("fit", out=tmp_path, seed=0)
    for name in TABLES:
        assert (again.out / name).read_bytes() == (fitted.out / name).read_bytes()
    assert again.json() | {"timings": None} == fitted.json() | {"timings": None}


def test_a_fit_that_stops_early_exits_3_with_its_results_marked(cli, fitted, tmp_path):
    done = cli("fit", out=tmp_path, max_rounds=1)
    assert done.status == 3 and done.files() == fitted.files()
    assert done.json()["converged"] is False
    assert any("did not converge" in warning for warning in done.json()["warnings"])
    assert done.stdout.startswith("FAILED") and "warning: " in done.stderr
    assert np.isfinite(done.table("od.csv")["estimate"]).all()


def shown_verdict(done):
    """The summary's grade, once the terminal and the page are seen to give the same verdict."""
    grade, headline, advice = done.json()["verdict"].values()
    assert f"Verdict ({grade}): {headline} {advice}" in done.stdout
    page = BeautifulSoup((done.out / "report.html").read_text("utf-8"), "html.parser")
    assert page.select_one(f".verdict.{grade} .headline").text == headline
    return grade


def test_terminal_summary_and_page_give_one_verdict(fitted):
    assert shown_verdict(fitted) == "good"


def test_a_fit_that_collapses_has_failed_everywhere(cli, tmp_path, monkeypatch):
    def collapsed(*arguments):
        found = estimate(*arguments)
        return replace(found, mode=found.mode._replace(flow=found.mode.flow / 40))

    monkeypatch.setattr("jaxdta.workflows.fitting.calibrate.estimate", collapsed)
    done = cli("fit", out=tmp_path)
    assert done.status == 3 and shown_verdict(done) == "failed"
    assert done.json()["converged"] is False and "Converged" not in done.stdout
    assert "more than the rescaled prior" in done.json()["verdict"]["headline"]
    assert "--max-rounds" not in done.stderr


def test_ids_come_back_as_given(cli, town, tmp_path):
    zones = {"Ashby": "007", "Brook": "7", "Castle": "NA", "Docks": "1e3", "Elms": "Île, nord"}
    counted = pd.read_csv(town / "counts.csv")["link_id"].unique()
    new_ids = zones | dict(zip(counted, ["01", "1", "1.0", "null", "9" * 25], strict=False))
    given, files = {}, {"network": "links.csv", "demand": "demand.csv", "counts": "counts.csv"}
    for name in files.values():
        given[name] = pd.read_csv(town / name, dtype=str).replace(new_ids)
        given[name].to_csv(tmp_path / name, index=False)
    done = cli("fit", out=tmp_path / "out", **{key: tmp_path / name for key, name in files.items()})
    assert done.status == 0
    for column in ("origin", "destination"):
        assert list(done.table("od.csv")[column]) == list(given["demand.csv"][column])
    assert list(done.table("links.csv")["link_id"]) == list(given["links.csv"]["link_id"])


def test_intrazonal_trips_are_reported_and_pass_through(cli, fitted, town, tmp_path):
    demand = tmp_path / "demand.csv"
    demand.write_text((town / "demand.csv").read_text() + "Lea,Lea,120.5\nKiln,Kiln,0\n")
    done = cli("fit", out=tmp_path / "out", demand=demand)
    estimate = done.table("od.csv")["estimate"]
    assert list(estimate[-2:]) == [120.5, 0]
    assert_allclose(estimate[:-2], fitted.table("od.csv")["estimate"], rtol=1e-6)
    assert done.json()["intrazonal_trips"] == 120.5 and "120.5" in done.stdout


def test_each_period_has_its_own_rows_and_can_be_fitted_apart(cli, fitted, town, tmp_path):
    counts = pd.read_csv(town / "counts.csv")
    evening = counts.assign(period="pm", count=(0.8 * counts["count"]).round())
    pd.concat([counts.assign(period="am"), evening]).to_csv(tmp_path / "counts.csv", index=False)
    done = cli("fit", "--no-pool", out=tmp_path / "out", counts=tmp_path / "counts.csv")
    assert done.status == 0
    for name in TABLES:
        rows = len(fitted.table(name))
        assert done.table(name)["period"].tolist() == ["am"] * rows + ["pm"] * rows
    estimate = dict(list(done.table("od.csv").groupby("period")["estimate"]))
    assert_allclose(estimate["am"], fitted.table("od.csv")["estimate"], rtol=1e-6)
    flow = done.table("links.csv").dropna(subset="count").groupby("period")["flow"].sum()
    assert flow["pm"] / flow["am"] == pytest.approx(0.8, abs=0.02)


def test_simulated_counts_feed_fit_with_given_routes_and_no_network(cli, tmp_path):
    truth = np.array([300.0, 120.0])
    routes = tmp_path / "routes.csv"
    routes.write_text("route_id,origin,destination,links\nn,a,c,x z\ns,a,c,y z\nb,b,c,z\n")
    for name, trips in {"truth": truth, "prior": [200, 200]}.items():
        table = pd.DataFrame({"origin": ["a", "b"], "destination": "c", "demand": trips})
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    given = {"network": None, "routes": routes, "out": tmp_path / "out"}
    assert cli("simulate", demand=tmp_path / "truth.csv", days=50, **given).status == 0
    done = cli(
        "fit",
        demand=tmp_path / "prior.csv",
        counts=tmp_path / "out" / "counts.csv",
        model="plain",
        **given,
    )
    assert done.status == 0
    od, links, error = done.table("od.csv"), done.table("links.csv"), np.sqrt(truth / 50)
    assert (abs(od["estimate"] - truth) < 4 * error).all()
    assert_allclose(od["sd"], error, rtol=0.1)
    assert list(links["link_id"]) == ["x", "y", "z"]
    assert links["flow"][0] == pytest.approx(links["flow"][1])


def test_real_counts_from_fresno_converge(cli, data, tmp_path):
    folder = data / "fresno"
    done = cli(
        "fit",
        network=folder / "links.csv",
        routes=folder / "routes.csv",
        demand=folder / "demand.csv",
        counts=folder / "counts_2019_16h_scaled.csv",
        out=tmp_path,
    )
    assert done.status == 0 and done.json()["converged"]
    assert done.files() == TABLES | {"summary.json", "report.html", "fit.nc", "flows.geojson"}
    od = done.table("od.csv")
    assert len(od) == len(pd.read_csv(folder / "demand.csv"))
    assert np.isfinite(od[["estimate", *INTERVAL]]).all(axis=None)
