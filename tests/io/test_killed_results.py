import shutil
from pathlib import Path

import pytest

from jaxdta.io import check_destination, write_results

OLD = dict.fromkeys(["summary.json", "again", "outdated"], b"old")
NEW = dict.fromkeys(["summary.json", "again", "fresh"], b"new")


def results(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*") if path.name != "other"}


@pytest.mark.parametrize("earlier", [{}, OLD])
def test_a_kill_at_any_rename_mixes_no_runs_and_blocks_no_rerun(tmp_path, monkeypatch, earlier):
    out, rename, killed = tmp_path / "out", Path.replace, []
    write_results(out, "assign", {"other": b"other"})
    write_results(out, "fit", earlier)

    def copying(source, target):
        """A kill leaves the folder as it is at that moment."""
        killed.append(shutil.copytree(out, tmp_path / str(len(killed))))
        rename(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", copying)
        write_results(out, "fit", NEW)
    assert len(killed) == len(earlier) + len(NEW) + 1
    for folder in killed:
        left = results(folder)
        assert len(set(left.values())) <= 1
        assert "summary.json" not in left or left in (OLD, NEW)
        check_destination(folder, "assign", ["other"])
        write_results(folder, "fit", NEW)
        assert results(folder) == NEW
        assert not list(folder.glob(".jaxdta-stage*"))
