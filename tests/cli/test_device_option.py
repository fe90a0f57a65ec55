import os
import subprocess
import sys

import jax
import pytest
from typer.testing import CliRunner

import jaxdta
from jaxdta.cli import app

COMMANDS = {
    "fit": "--counts c",
    "validate": "--counts c",
    "assign": "--demand d --theta 1",
    "simulate": "--demand d --days 1",
    "sample-flows": "--routes r --demand d --counts c",
}


@pytest.mark.skipif(jax.default_backend() == "gpu", reason="there is a GPU")
@pytest.mark.parametrize("command", COMMANDS)
def test_an_absent_gpu_is_one_error_that_names_the_extra(command, tmp_path):
    words = [command, *COMMANDS[command].split(), "--device", "gpu", "--out", str(tmp_path)]
    result = CliRunner().invoke(app, words, catch_exceptions=False)
    (line,) = result.stderr.splitlines()
    assert result.exit_code == 2 and ".[cuda]" in line
    assert not any(tmp_path.iterdir())


def test_the_summary_names_the_device_used(cli, tmp_path):
    assert cli("assign", out=tmp_path).json()["device"] == jax.default_backend()
    assert cli("assign", device="cpu", out=tmp_path).json()["device"] == "cpu"


def test_an_unknown_device_is_refused(town):
    with pytest.raises(jaxdta.InputError, match="Use one of: cpu, gpu"):
        jaxdta.assign(network=town / "links.csv", demand=town / "demand.csv", theta=1, device="tpu")


def test_on_the_cpu_a_command_starts_no_other_backend(tmp_path):
    """Were JAX to start the platform named here, it would raise."""
    command = "-m jaxdta assign --demand d.csv --theta 1 --out out --device cpu"
    options = {"cwd": tmp_path, "env": os.environ | {"JAX_PLATFORMS": "absent"}, "text": True}
    done = subprocess.run([sys.executable, *command.split()], capture_output=True, **options)
    assert done.returncode == 2 and "nothing to travel on" in done.stderr
