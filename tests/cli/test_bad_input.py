import errno
import shutil
from pathlib import Path

import pytest

COMMANDS = ["fit", "assign", "simulate"]


@pytest.fixture
def refused(cli, tmp_path):
    """Run a command that must exit 2 with one error and change no file. Give the error."""

    def disk():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    def run(command, *arguments, out=tmp_path / "new" / "out", **options):
        before = disk()
        done = cli(command, *arguments, out=out, **options)
        # Slow machines print progress, and the parser's errors follow the usage.
        lines = [line for line in done.stderr.splitlines() if line]
        (error,) = (line for line in lines if not line.startswith(("[", "Usage:", "Try ")))
        assert (done.status, done.stdout) == (2, "")
        assert error.lower().startswith("error: ")
        assert disk() == before
        return error

    return run


@pytest.mark.parametrize(
    ("command", "option", "value"),
    [
        *[("fit", "fix", fix) for fix in ("speed=1", "theta", "theta=x", "theta=-1", "demand=2")],
        *[("simulate", "fix", fix) for fix in ("speed=1", "day_sd=nan", "dispersion=1")],
        *[(command, "hours", hours) for command in COMMANDS for hours in (0, -1, "nan", "inf")],
        *[("assign", "theta", theta) for theta in (-1, "nan", "inf", "fast", None)],
        *[("assign", "weight", weight) for weight in ("length", "length=-9", "length=far")],
        *[("simulate", "days", days) for days in (0, -1, 10**12)],
        *[(command, "seed", -1) for command in COMMANDS],
        ("fit", "max_rounds", 0),
        ("fit", "model", "fancy"),
        ("fit", "network", None),
    ],
)
def test_a_bad_option_is_named(refused, command, option, value):
    assert "--" + option.replace("_", "-") in refused(command, **{option: value})


def test_a_parameter_cannot_be_held_twice(refused):
    assert "theta twice" in refused("fit", "--fix", "theta=1", "--fix", "theta=2")


def test_a_weight_needs_its_column(refused):
    assert "'toll'" in refused("assign", weight="toll=1")


@pytest.mark.parametrize("option", ["network", "routes", "demand", "counts"])
def test_a_missing_file_is_named(refused, tmp_path, option):
    assert "absent.csv" in refused("fit", **{option: tmp_path / "absent.csv"})


@pytest.mark.parametrize(
    ("option", "text", "named"),
    [
        ("counts", "", "bad.csv"),
        ("counts", "link_id,count\nZ9-Z8,5\n", "Z9-Z8"),
        ("counts", "link_id,count\nA1-B1,-1\n", "row 2"),
        ("demand", "origin,destination,demand\nAshby,Brook,many\n", "row 2"),
        ("demand", "origin,destination,demand\nAshby,Atlantis,5\n", "Ashby -> Atlantis"),
        ("demand", "origin,destination,demand\nAshby,Ashby,5\n", "no trips between zones"),
        ("network", "link_id,from_node,to_node,capacity\n1,a,b,5\n", "free_flow_time"),
        ("routes", "route_id,origin,destination,links\n1,Ashby,Brook,Z9-Z8\n", "Z9-Z8"),
    ],
)
def test_a_fault_in_a_file_is_named(refused, tmp_path, option, text, named):
    (tmp_path / "bad.csv").write_text(text)
    assert named in refused("fit", **{option: tmp_path / "bad.csv"})


@pytest.mark.parametrize("command", COMMANDS)
def test_unreachable_demand_is_an_error_that_names_the_pairs(refused, town, tmp_path, command):
    rows = (town / "links.csv").read_text().splitlines()
    network, demand = tmp_path / "links.csv", tmp_path / "demand.csv"
    network.write_text("\n".join(row for row in rows if not row.startswith("A1-Ashby,")))
    demand.write_text("origin,destination,demand\nAshby,Lea,1\nLea,Ashby,2\nKiln,Ashby,3\n")
    error = refused(command, network=network, demand=demand)
    assert "Lea -> Ashby" in error and "Kiln -> Ashby" in error and "Ashby -> Lea" not in error


@pytest.mark.parametrize("command", ["fit", "assign"])
@pytest.mark.parametrize("is_input", [True, False])
def test_a_users_links_file_is_never_replaced(refused, town, tmp_path, command, is_input):
    own = shutil.copy(town / "links.csv", tmp_path)
    network = own if is_input else town / "links.csv"
    assert "links.csv" in refused(command, network=network, out=tmp_path)


def test_a_users_counts_file_is_never_replaced(refused, town, tmp_path):
    shutil.copy(town / "counts.csv", tmp_path)
    assert "counts.csv" in refused("simulate", out=tmp_path)


def test_earlier_results_outlast_bad_input_and_other_commands(cli, refused, tmp_path):
    assert cli("assign", out=tmp_path).status == 0
    assert "absent.csv" in refused("assign", demand=tmp_path / "absent.csv", out=tmp_path)
    assert "result of assign" in refused("fit", out=tmp_path)


def test_out_must_be_a_folder(refused, tmp_path):
    (tmp_path / "file").touch()
    assert "not a folder" in refused("fit", out=tmp_path / "file")


def test_a_full_disk_leaves_earlier_results_whole(cli, refused, tmp_path, monkeypatch):
    def fill(path, content):
        raise OSError(errno.ENOSPC, "No space left on device")

    assert cli("assign", out=tmp_path).status == 0
    monkeypatch.setattr(Path, "write_bytes", fill)
    assert "No space left" in refused("assign", theta=2, out=tmp_path)
