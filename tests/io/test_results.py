import json
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from jaxdta.errors import InputError
from jaxdta.io import check_destination, write_results

OLD, NEW = pd.DataFrame({"flow": [1.0]}), pd.DataFrame({"flow": [2.0]})


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_ids_come_back_exactly_and_numbers_to_twelve_digits(tmp_path):
    ids = ["007", "NA", 'a,"b"', "Zürich %s"]
    flows = [1 / 3, np.nan, np.inf, 1e-300]
    write_results(tmp_path, "fit", {"links.csv": pd.DataFrame({"id": ids, "flow": flows})})
    back = pd.read_csv(
        tmp_path / "links.csv", dtype={"id": str}, keep_default_na=False, na_values=[""]
    )
    assert back["id"].tolist() == ids
    np.testing.assert_allclose(back["flow"], flows, rtol=1e-11)


def test_json_is_strict_and_takes_arrays_and_paths(tmp_path):
    summary = {"a": np.array([1, np.nan]), "b": (np.True_, np.inf), "c": {"d": Path("x")}}
    write_results(tmp_path, "fit", {"summary.json": summary})
    back = json.loads((tmp_path / "summary.json").read_text())
    assert back == {"a": [1, None], "b": [True, None], "c": {"d": "x"}}


def test_checking_creates_nothing_and_refuses_a_file_as_folder(tmp_path, file):
    check_destination(tmp_path / "new" / "out", "fit", ["od.csv"])
    assert not snapshot(tmp_path)
    with pytest.raises(InputError, match="is not a folder"):
        check_destination(file("x") / "out", "fit", ["od.csv"])


def test_a_rerun_replaces_its_results_and_removes_only_untouched_outdated_ones(tmp_path, file):
    write_results(tmp_path, "fit", dict.fromkeys(["again", "outdated", "edited", "input"], OLD))
    write_results(tmp_path, "assign", {"other": OLD})
    file("mine", "edited")
    write_results(tmp_path, "fit", {"again": NEW}, [tmp_path / "input"])
    assert {path.name for path in tmp_path.glob("[!.]*")} == {"again", "edited", "input", "other"}
    assert (tmp_path / "again").read_text() == "flow\n2\n"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("mine", "is not an earlier result"),
        ("edited", "has been edited"),
        ("input", "is an input"),
        ("other", "is a result of assign"),
    ],
)
def test_no_other_file_is_replaced(tmp_path, file, name, message):
    write_results(tmp_path, "fit", {"edited": OLD, "input": OLD})
    write_results(tmp_path, "assign", {"other": OLD})
    file("x", "mine"), file("x", "edited")
    before = snapshot(tmp_path)
    with pytest.raises(InputError, match=message):
        write_results(tmp_path, "fit", {"fresh": NEW, name: NEW}, [tmp_path / "input"])
    assert snapshot(tmp_path) == before


def test_a_damaged_manifest_protects_every_file(tmp_path, file):
    write_results(tmp_path, "fit", {"od.csv": OLD})
    file("[", ".jaxdta-results.json")
    with pytest.raises(InputError, match="is not an earlier result"):
        check_destination(tmp_path, "fit", ["od.csv"])


@pytest.mark.parametrize("step", range(5))
@pytest.mark.parametrize("fault", [OSError, KeyboardInterrupt])
def test_a_failure_at_any_rename_leaves_the_folder_as_it_was(tmp_path, monkeypatch, step, fault):
    write_results(tmp_path, "fit", {"again": OLD, "outdated": OLD})
    before, calls, rename = snapshot(tmp_path), count(), Path.replace

    def faulty(source, target):
        now = next(calls) == step
        if not (now and fault is OSError):
            rename(source, target)
        if now:
            raise fault

    monkeypatch.setattr(Path, "replace", faulty)
    with pytest.raises(InputError if fault is OSError else fault):
        write_results(tmp_path, "fit", {"again": NEW, "fresh": NEW})
    assert snapshot(tmp_path) == before


def test_a_failed_first_run_leaves_no_folder(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full)
    with pytest.raises(InputError, match="No space left"):
        write_results(tmp_path / "new" / "out", "fit", {"od.csv": NEW})
    assert not snapshot(tmp_path)
