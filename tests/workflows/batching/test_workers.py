import os
import socket
import subprocess
import sys
from pathlib import Path

import dask
import jax
import pandas as pd
import pytest
from distributed import LocalCluster

import jaxdta
from jaxdta.workflows.batching.cases import Case, Row
from jaxdta.workflows.batching.workers import Task, fit_on

CACHE = "JAX_COMPILATION_CACHE_DIR"
# Run in each worker. The case "killer" always kills its process, and "once" does the first time.
SABOTAGE = """
import os, signal
import jaxdta
from jaxdta.workflows.batching import chunks

def fit(*, out, **keywords):
    mark = out.parent / "killed"
    if out.name == "killer" or (out.name == "once" and not mark.exists()):
        mark.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return jaxdta.fit(out=out, **keywords)

chunks.fit = fit
"""


class Fragile:
    """Workers that die with any chunk that holds a case whose name ends in 13."""

    count, runs = 3, 0

    def run(self, work, chunks):
        for chunk in chunks:
            self.runs += 1
            died = any(case.name.endswith("13") for case in chunk)
            yield None if died else [Row(case.name, "done") for case in chunk]


def test_only_the_cases_that_kill_their_worker_fail(tmp_path):
    cases, workers = [Case(tmp_path / str(number)) for number in range(200)], Fragile()
    rows = list(fit_on(workers, Task(None, None), cases))
    assert sorted(int(row.name) for row in rows) == list(range(200))
    assert {row.name for row in rows if row.status == "failed"} == {"13", "113"}
    assert workers.runs < len(cases) / 4


def test_a_worker_that_cannot_see_the_results_folder_says_so(tmp_path):
    with pytest.raises(jaxdta.InputError, match="file system that all share"):
        Task(None, None)([Case(tmp_path / "unseen" / "a")])


def test_local_workers_outlast_a_case_that_kills_them(study, tmp_path):
    study(a="", killer="")
    call = "jaxdta.batch('study.toml', out='out', workers=2)"
    (tmp_path / "run.py").write_text(f"{SABOTAGE}\nif __name__ == '__main__':\n    {call}")
    subprocess.run([sys.executable, "run.py"], cwd=tmp_path, check=True, timeout=600)
    rows = pd.read_csv(tmp_path / "out" / "batch.csv")
    assert rows["status"].tolist() == ["done", "failed"]
    assert "The worker died" in rows["message"][1]


def test_a_study_on_dask_outlasts_a_worker_killed_mid_run(study, tmp_path, monkeypatch):
    study(a="", file="counts = 'none.csv'", once="")
    (tmp_path / "sabotage.py").write_text(SABOTAGE)
    options = {"n_workers": 1, "threads_per_worker": 2, "preload": [str(tmp_path / "sabotage.py")]}
    with (
        # Dask gives up at the first death, so that batch's own retry is tested.
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        LocalCluster(host="127.0.0.1", dashboard_address="127.0.0.1:0", **options) as cluster,
    ):
        monkeypatch.chdir(tmp_path)
        rows = jaxdta.batch("study.toml", out="out", scheduler=cluster.scheduler_address).cases
    assert Path("out/killed").exists()
    assert rows["status"].tolist() == ["done", "failed", "done"]
    assert not rows["reused"].any() and "none.csv" in rows["message"][1]
    assert rows["trips"][0] == pytest.approx(rows["trips"][2])
    assert jaxdta.batch("study.toml", out="out").cases["reused"].tolist() == [True, False, True]


def test_a_scheduler_that_cannot_be_reached_is_one_error(study, tmp_path):
    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(jaxdta.InputError, match="cannot be reached"):
            jaxdta.batch(study(a=""), out=tmp_path / "out", scheduler=address)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("address", "message"), [("127.0.0.1", "missing port"), ("tls://", "needs certificates")]
)
def test_an_unusable_address_is_one_error(study, tmp_path, address, message):
    with pytest.raises(jaxdta.InputError, match=message):
        jaxdta.batch(study(a=""), out=tmp_path / "out", scheduler=address)


def test_a_worker_keeps_compiled_code_where_the_caller_does_unless_told(monkeypatch):
    settings = {"jax_compilation_cache_dir": "there"}
    task, updates = Task(None, None, settings), {}
    assert Task(None, None).cache["jax_compilation_cache_dir"] == os.environ[CACHE]
    monkeypatch.setattr(os, "environ", {CACHE: "own"})
    monkeypatch.setattr(jax.config, "update", updates.__setitem__)
    task.prepare()
    assert not updates and os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"
    del os.environ[CACHE]
    task.prepare()
    assert updates == settings


def test_without_dask_the_error_names_the_extra(study, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, "jaxdta.workflows.batching.cluster", raising=False)
    with pytest.raises(jaxdta.InputError, match=r"\.\[dask\]"):
        jaxdta.batch(study(a=""), out=tmp_path / "out", scheduler="unused")
