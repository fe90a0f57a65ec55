"""Installs use this environment's build backend and dependencies, so they need no network."""

import json
import os
import shutil
import subprocess
import sys

import pytest

PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--no-cache-dir"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def built_wheel(source):
    run(*PIP, "wheel", *OFFLINE, "--wheel-dir", source / "dist", source)
    (wheel,) = (source / "dist").iterdir()
    return wheel


def git_url(source):
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    # Without the user's settings, and without the repository of a hook that runs the tests.
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for words in (["init"], ["add", "."], [*author, "commit", "-m", "Add the package"]):
        run("git", *words, cwd=source, env=env)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [built_wheel, git_url])
def test_fit_runs_outside_the_checkout_once_installed(pytestconfig, town, tmp_path, package):
    source, target, work = (tmp_path / name for name in ("source", "target", "work"))
    shutil.copytree(pytestconfig.rootpath / "jaxdta", source / "jaxdta")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(pytestconfig.rootpath / name, source)
    run(*PIP, "install", *OFFLINE, "--target", target, package(source))
    shutil.rmtree(source)

    shutil.copytree(town, work)
    outside = {"cwd": work, "env": os.environ | {"PYTHONPATH": str(target)}}
    found = run(sys.executable, "-c", "import jaxdta; print(jaxdta.__file__)", **outside)
    assert found.strip() == str(target / "jaxdta" / "__init__.py")
    assert (target / "jaxdta" / "py.typed").exists()
    options = "--network links.csv --demand demand.csv --counts counts.csv --out out"
    run(target / "bin" / "jaxdta", "fit", *options.split(), **outside)
    assert json.loads((work / "out" / "summary.json").read_text())["converged"]
