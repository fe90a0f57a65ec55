"""The page as headless Chromium lays it out, on a phone and on a desktop."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from bs4 import BeautifulSoup

from tests.report.made_up import MARKUP

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--allow-file-access-from-files",
    # Chromium does not start as root with its sandbox.
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
]

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")


@pytest.fixture(scope="module")
def views(full_page, tmp_path_factory):
    folder = tmp_path_factory.mktemp("browser")
    (folder / "report.html").write_text(full_page, "utf-8")
    probe = Path(shutil.copy(Path(__file__).with_name("probe.html"), folder))
    command = [CHROMIUM, *FLAGS, f"--user-data-dir={folder / 'user'}", "--dump-dom", probe.as_uri()]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300)
    assert done.returncode == 0, done.stderr
    narrow, wide = json.loads(BeautifulSoup(done.stdout, "html.parser").pre.text)
    return narrow, wide


def test_markup_in_ids_does_nothing_and_nothing_is_requested(views):
    for view in views:
        assert (view["title"], view["images"], view["requests"]) == ("Calibration report", 0, [])


def test_the_page_fits_the_window_and_its_plots_are_legible(views):
    for view, smallest in zip(views, (7, 9), strict=True):
        assert view["plots"] >= 15 and view["overflow"] == 0 and view["clipped"] == []
        assert view["smallest"] >= smallest


def test_choosing_a_period_shows_that_period_alone(views):
    for view in views:
        assert (view["first"], view["last"]) == ([f"Period am{MARKUP}"], ["Period pm"])
