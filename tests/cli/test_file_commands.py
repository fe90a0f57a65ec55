"""From the files a modeller has to the files that other programs read."""

import json
import runpy

import h5py
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from typer.testing import CliRunner

from jaxdta import fit, read_counts, read_demand, read_network
from jaxdta.cli import app


@pytest.fixture(scope="module")
def agency(town):
    return town.parent / "agency"


def command(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def test_gmns_omx_and_a_workbook_give_a_report_an_omx_matrix_and_a_map(cli, agency, tmp_path):
    files = {"network": "network", "demand": "prior.omx", "counts": "counts.xlsx"}
    files = {name: agency / file for name, file in files.items()}
    done = cli("fit", "--export", "gmns", out=tmp_path, **files)
    assert (done.status, done.json()["warnings"]) == (0, [])
    assert "report.html" in done.files()
    estimate = done.table("od.csv")["estimate"]
    with h5py.File(tmp_path / "estimate.omx") as file:
        assert_allclose(file["data/car"][()].ravel(), estimate, rtol=1e-11)
        assert file["lookup/taz"][()].tolist() == list(range(101, 113))
    assert_array_equal(done.table("estimate.csv")["volume"], estimate)
    features = json.loads((tmp_path / "flows.geojson").read_text())["features"]
    assert_allclose(
        [one["properties"]["flow"] for one in features], done.table("links.csv")["flow"]
    )


def test_frames_give_the_same_fit_as_their_files(town):
    files = {"network": "links.csv", "demand": "demand.csv", "counts": "counts.csv"}
    from_files = fit(**{name: town / file for name, file in files.items()})
    from_frames = fit(**{name: pd.read_csv(town / file) for name, file in files.items()})
    pd.testing.assert_frame_equal(from_frames.od, from_files.od)


def test_an_export_that_cannot_be_written_is_refused_before_the_fit(cli, tmp_path):
    done = cli("fit", "--export", "tntp", out=tmp_path)
    assert done.status == 2 and "whole numbers" in done.stderr
    (tmp_path / "estimate.omx").write_text("mine")
    assert cli("fit", "--export", "omx", out=tmp_path).status == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_check_exits_0_or_else_2_with_a_line_for_each_fault(town, tmp_path):
    study = "check", "--network", town / "links.csv", "--demand", town / "demand.csv", "--counts"
    done = command(*study, town / "counts.csv")
    assert done.exit_code == 0 and "Ready to fit (errors: 0, warnings: 0)" in done.stdout
    (tmp_path / "bad.csv").write_text("link_id,count\nA1-B1,-1\nZ9,5\n")
    done = command(*study, tmp_path / "bad.csv")
    first, second = (line for line in done.stderr.splitlines() if line.startswith("error: "))
    assert done.exit_code == 2 and "bad.csv, row 2" in first and "bad.csv, row 3" in second


def test_prepared_counts_are_counts(agency, tmp_path):
    options = "--detectors", agency / "detectors.csv", "--window", "am=7-9", "--out", tmp_path
    assert command("prepare-counts", agency / "readings.csv", *options).exit_code == 2
    done = command("prepare-counts", agency / "readings.csv", *options, "--missing", "-1")
    assert done.exit_code == 0 and "--hours 2" in done.stdout
    (counts,) = read_counts(tmp_path / "counts.csv", read_network(agency / "network"))
    assert (counts.period, pd.notna(counts.values).sum()) == ("am", 3)


def test_the_agencys_files_are_what_their_script_makes(agency, tmp_path):
    runpy.run_path(str(agency.parent / "make_agency_files.py"))["main"](tmp_path)
    for file in agency.rglob("*.csv"):
        assert (tmp_path / file.relative_to(agency)).read_text() == file.read_text()
    assert_array_equal(*(read_demand(own / "prior.omx").trips for own in (agency, tmp_path)))
    pd.testing.assert_frame_equal(
        *(pd.read_excel(own / "counts.xlsx") for own in (agency, tmp_path))
    )
