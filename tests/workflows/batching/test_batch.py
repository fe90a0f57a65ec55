"""Every fit here has the town's shapes."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import jaxdta
from jaxdta.cli import app
from jaxdta.workflows.batching import chunks, records


def command(study, out, *options):
    words = ["batch", str(study), "--out", str(out), *options]
    return CliRunner().invoke(app, words, catch_exceptions=False)


def table(out):
    return pd.read_csv(out / "batch.csv", index_col="name")


def visible(folder):
    return {path.name for path in folder.glob("[!.]*")}


def test_each_case_is_fitted_or_fails_alone(study, town, tmp_path, monkeypatch):
    def surprising(**keywords):
        return jaxdta.fit(**keywords) if keywords["seed"] == 0 else {}["surprise"]

    monkeypatch.setattr(chunks, "fit", surprising)
    cases = {"key": "hour_ = 1", "good": "", "file": "counts = 'none.csv'", "bug": "seed = 1"}
    cases |= {"data": "counts = 'town/nodes.csv'", "short": "max-rounds = 1"}
    out, alone = tmp_path / "out", tmp_path / "alone"
    result, rows = command(study(**cases), out), table(out)

    assert result.exit_code == 2 and "1 done, 1 not converged, 4 failed" in result.stdout
    assert list(rows.index) == list(cases)
    assert rows["status"].tolist() == ["failed", "done", *["failed"] * 3, "not converged"]
    for name, text in {"key": "mean hours", "file": "none.csv", "bug": "KeyError"}.items():
        assert text in rows["message"][name] and f"error: Case {name}: " in result.stderr
    assert visible(out) == {"batch.csv", "good", "short"}
    assert rows["seconds"]["good"] > 0
    assert rows["verdict"][["good", "short"]].tolist() == ["good", "failed"]

    files = {name: town / f"{name}.csv" for name in ("demand", "counts")}
    single = jaxdta.fit(network=town / "links.csv", **files, out=alone)
    assert visible(out / "good") == visible(alone)
    od = pd.read_csv(out / "good" / "od.csv")
    assert_allclose((od["estimate"] - single.od["estimate"]) / od["sd"], 0, atol=0.01)
    assert_allclose(rows["trips"]["good"], od["estimate"].sum())
    parameters = pd.read_csv(out / "good" / "parameters.csv", index_col="name")
    assert_allclose(rows["theta"]["good"], parameters["estimate"]["theta"])

    assert command(study(good="", short="max-rounds = 1"), out).exit_code == 3
    assert table(out)["reused"].all()
    assert command(study(good=""), out).exit_code == 0


@pytest.fixture
def rerun(study, tmp_path):
    """Run the case `a` once now, and again on each call."""

    def run(lines=""):
        return jaxdta.batch(study(a=lines), out=tmp_path / "out").cases.iloc[0]

    assert not run()["reused"]
    return run


def test_a_rerun_fits_only_what_is_changed_or_incomplete(rerun, tmp_path, monkeypatch):
    folder = tmp_path / "out" / "a"
    written = (folder / "summary.json").read_bytes()
    assert rerun()["reused"] and (folder / "summary.json").read_bytes() == written
    with (tmp_path / "town" / "counts.csv").open("a") as counts:
        counts.write("\n")
    assert [rerun()["reused"], rerun()["reused"]] == [False, True]
    (folder / "od.csv").unlink()
    assert not rerun()["reused"] and (folder / "od.csv").exists()
    (folder / ".jaxdta-case.json").write_text('{"finger')
    assert not rerun()["reused"]
    monkeypatch.setattr(records, "_version", lambda name: "99")
    assert not rerun()["reused"]


def test_the_results_of_a_case_that_now_fails_are_set_aside(rerun, tmp_path):
    folder = tmp_path / "out" / "a"
    files = visible(folder)
    for lines in ("counts = 'none.csv'", "zzz = 1"):
        assert rerun(lines)["status"] == "failed"
        assert visible(folder) == {"outdated"} and visible(folder / "outdated") == files
    assert rerun()["status"] == "done" and visible(folder) == files

    (folder / "od.csv").write_text("mine")
    assert "has been edited" in rerun()["message"]
    assert (folder / "od.csv").read_text() == "mine" and visible(folder) == files


def prior_from(name):
    return f"demand = 'out/{name}/estimate.csv'"


def test_a_case_is_judged_and_fitted_after_the_case_whose_result_it_reads(study, tmp_path):
    def run(lines):
        cases = {"late": prior_from("early"), "early": f"export = 'gmns'\n{lines}"}
        return jaxdta.batch(study(**cases), out=tmp_path / "out").cases

    def column(case, name):
        return pd.read_csv(tmp_path / "out" / case / "od.csv")[name]

    for lines in ("", "max-rounds = 1"):
        rows = run(lines)
        assert rows["status"][0] == "done" and not rows["reused"].any()
        assert_allclose(column("late", "prior"), column("early", "estimate"))
    assert run("max-rounds = 1")["reused"].all()
    # The seed changes nothing in the matrix.
    assert run("max-rounds = 1\nseed = 1")["reused"].tolist() == [True, False]
    assert "results of early, which failed" in run("zzz = 1")["message"][0]
    assert visible(tmp_path / "out" / "late") == {"outdated"}


def test_cases_that_read_one_anothers_results_fail_but_may_share_own_files(study, tmp_path):
    cases = {"a": prior_from("b"), "b": prior_from("a"), "c": prior_from("b")}
    for name, other in ("de", "ed"):
        (tmp_path / "out" / name).mkdir(parents=True)
        (tmp_path / "out" / name / "mine.csv").write_text("")
        cases[name] = f"counts = 'out/{other}/mine.csv'"
    messages = jaxdta.batch(study(**cases), out=tmp_path / "out").cases["message"]
    assert messages[:3].str.contains("in a circle").all()
    assert messages[3:].str.contains("mine.csv").all()


def test_an_interrupted_study_shows_what_is_pending_and_goes_on(study, tmp_path):
    out, seen = tmp_path / "out", []

    def interrupt(message):
        seen.extend(table(out)["status"])
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        jaxdta.batch(study(a="", b=""), out=out, lanes=1, progress=interrupt)
    assert seen == ["pending", "pending"]
    assert table(out)["status"].tolist() == ["done", "pending"]
    assert jaxdta.batch(study(a="", b=""), out=out).cases["reused"].tolist() == [True, False]


@pytest.mark.parametrize(
    ("cases", "options", "message"),
    [
        ({"a": "", "A": ""}, [], "Give each case its own"),
        ({"a": ""}, ["--workers", "0"], "--workers needs"),
        ({"a": ""}, ["--lanes", "0"], "--lanes must"),
        ({"a": ""}, ["--workers", "2", "--scheduler", "x"], "Leave --workers out"),
    ],
)
def test_a_fault_in_the_study_writes_nothing(study, tmp_path, cases, options, message):
    result = command(study(**cases), tmp_path / "out", *options)
    (line,) = result.stderr.splitlines()
    assert result.exit_code == 2 and message in line
    assert not (tmp_path / "out").exists()


def test_a_users_own_batch_csv_is_kept(study, tmp_path):
    (tmp_path / "batch.csv").write_text("mine")
    assert "not an earlier result" in command(study(a=""), tmp_path).stderr
    assert (tmp_path / "batch.csv").read_text() == "mine"


def test_a_message_is_one_cell_and_no_formula(study, tmp_path):
    command(study(a='"=1+1,\\"x\\n" = 1'), tmp_path / "out")
    assert table(tmp_path / "out")["message"]["a"].startswith('error: =1+1,"x  is not an option')
