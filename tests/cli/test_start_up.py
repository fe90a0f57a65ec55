import os
import subprocess
import sys

import pytest


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


@pytest.mark.parametrize("command", [[], ["fit"], ["assign"], ["simulate"]])
def test_help_imports_no_jax(command):
    done = python("-X", "importtime", "-m", "jaxdta", *command, "--help")
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "Usage: jaxdta" in done.stdout
    assert "jaxdta.cli" in imported
    assert not imported & {"jax", "jaxlib", "pandas", "scipy"}


def test_the_library_changes_no_jax_setting(town):
    script = """
import os, jax
before = dict(jax.config.values), dict(os.environ)
assert not jax.config.jax_enable_x64
from jaxdta import *
assert (dict(jax.config.values), dict(os.environ)) == before
assert assign(network="links.csv", demand="demand.csv", theta=1).links["flow"].dtype == "float64"
assert dict(jax.config.values) == before[0]
"""
    done = python("-c", script, cwd=town)
    assert done.returncode == 0, done.stderr


def test_a_command_keeps_its_compiled_code_in_the_cache_folder(tmp_path):
    (tmp_path / "routes.csv").write_text("route_id,origin,destination,links\n1,a,b,x\n")
    (tmp_path / "demand.csv").write_text("origin,destination,demand\na,b,5\n")
    env = {name: value for name, value in os.environ.items() if "_CACHE_" not in name}
    env["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    command = "-m jaxdta assign --routes routes.csv --demand demand.csv --theta 1 --out out"
    done = python(*command.split(), cwd=tmp_path, env=env)
    assert done.returncode == 0, done.stderr
    assert any((tmp_path / "cache" / "jaxdta").iterdir())


def test_the_process_exits_2_with_one_line_on_bad_input(tmp_path):
    command = "-m jaxdta fit --network absent.csv --demand d.csv --counts c.csv --out out"
    done = python(*command.split(), cwd=tmp_path)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2 and line.startswith("error: ") and "absent.csv" in line
    assert not any(tmp_path.iterdir())
