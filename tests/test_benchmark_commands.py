import io
import subprocess
import sys

import pandas as pd

from scripts.probe import covered


def test_spans_that_nest_or_overlap_count_once():
    assert covered([(1, 5), (2, 3), (4, 6), (8, 9)]) == 6


def test_only_a_cold_run_compiles_and_only_a_new_process_imports(pytestconfig):
    script = pytestconfig.rootpath / "scripts" / "benchmark_commands.py"
    options = ["--sizes", "tiny", "--jobs", "help", "assign"]
    printed = subprocess.check_output([sys.executable, script, *options], text=True)
    table = pd.read_csv(io.StringIO(printed), index_col=["job", "run"])
    assert (table["status"] == 0).all() and (table["peak_mib"] > 0).all()
    assert (table.loc["assign", "compilations"] > 0).to_dict() == {
        "cold": True,
        "warm": False,
        "again": False,
    }
    assert table.loc[("assign", "warm"), "importing"] > table.loc[("assign", "again"), "importing"]
    assert table.loc[("help", "cold"), "compiling"] == 0
