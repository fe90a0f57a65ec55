"""Run the examples, and the code and commands of each page, in a copy of `examples/`."""

import re
import shlex
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"\s*(?:\S*python3? -m jaxdta|(?:\S*/)?jaxdta)\s(.*)")


def script_of(page):
    """A page as one program: its Python blocks and `jaxdta` commands in order, and nothing else."""
    steps = []
    for language, code in BLOCK.findall(page):
        if language == "python":
            steps.append(textwrap.dedent(code))
        elif language == "sh":
            for command in re.split(r"\n|&&", code.replace("\\\n", " ")):
                if match := COMMAND.fullmatch(command):
                    words = shlex.split(match[1], comments=True)
                    steps.append("from jaxdta.cli import app as _app")
                    steps.append(f"assert not _app({words!r}, standalone_mode=False)")
    return "\n".join(steps)


@pytest.fixture
def python(tmp_path):
    """Run Python in a new process, so that no setting of the tests helps an example."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")

    def run(*arguments):
        command = [sys.executable, *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=900)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_code_and_commands_run(python, tmp_path, page):
    (tmp_path / "page.py").write_text(script_of(page.read_text("utf-8")), "utf-8")
    python("page.py")


def test_only_python_blocks_and_jaxdta_commands_are_taken_from_a_page():
    page = """
```sh
python -m venv .venv && .venv/bin/pip install jaxdta && .venv/bin/jaxdta fit \\
    --out "my out"  # a comment
.venv/bin/python -m pytest
python scripts/benchmark.py
python -m jaxdta assign
```
```text
jaxdta never
```
```python
print(1)
```
"""
    assert [line for line in script_of(page).splitlines() if "import" not in line] == [
        "assert not _app(['fit', '--out', 'my out'], standalone_mode=False)",
        "assert not _app(['assign'], standalone_mode=False)",
        "print(1)",
    ]


def test_a_page_whose_command_fails_is_caught(python):
    page = "```sh\njaxdta assign --demand none.csv --theta 1 --weight toll=x --out out\n```"
    with pytest.raises(AssertionError, match="error: --weight"):
        python("-c", script_of(page))


def test_make_town_makes_the_bundled_town(python, town, tmp_path):
    python("examples/make_town.py", "made")
    for file in town.glob("*.csv"):
        made, bundled = pd.read_csv(tmp_path / "made" / file.name), pd.read_csv(file)
        # The counts drawn depend on JAX's random streams, which may change between its releases.
        columns = bundled.columns.drop("count", errors="ignore")
        assert list(made) == list(bundled)
        pd.testing.assert_frame_equal(made[columns], bundled[columns])


def test_own_objective_beats_the_prior(python):
    errors = dict(re.findall(r"error of the (\w+): (\d+)%", python("examples/own_objective.py")))
    assert int(errors["estimate"]) < 0.75 * int(errors["prior"])
