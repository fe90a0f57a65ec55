import json
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from jaxdta.cli import app

IDS = dict.fromkeys(["link_id", "route_id", "origin", "destination", "links", "period"], str)


@dataclass(frozen=True)
class Run:
    status: int
    stdout: str
    stderr: str
    out: Path

    def table(self, name):
        return pd.read_csv(self.out / name, dtype=IDS, keep_default_na=False, na_values=[""])

    def json(self, name="summary.json"):
        return json.loads((self.out / name).read_text())

    def files(self):
        return {path.name for path in self.out.iterdir() if not path.name.startswith(".")}


@pytest.fixture(scope="session")
def cli(town):
    """Run a command on the town, in this process so that compiled code is reused.

    Keywords replace the town's options, and None removes one. An uncaught exception is raised.
    """
    study = {"network": town / "links.csv", "demand": town / "demand.csv"}
    own = {"fit": {"counts": town / "counts.csv"}, "assign": {"theta": 1}, "simulate": {"days": 3}}

    def run(command, *arguments, out, **options):
        words = [command, "--out", str(out), *arguments]
        for name, value in (study | own[command] | options).items():
            if value is not None:
                words += ["--" + name.replace("_", "-"), str(value)]
        result = CliRunner().invoke(app, words, catch_exceptions=False)
        return Run(result.exit_code, result.stdout, result.stderr, Path(out))

    return run
