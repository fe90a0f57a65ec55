import shutil
from inspect import signature

import pytest

import jaxdta
from jaxdta.cli.commands import fit as fit_command
from jaxdta.workflows.batching.cases import read_cases
from jaxdta.workflows.batching.records import fingerprint


@pytest.fixture
def case(study, tmp_path):
    return lambda lines="": read_cases(study(a=lines), tmp_path / "out")[0]


@pytest.mark.parametrize(
    ("spellings", "name", "value"),
    [
        (['demand-law = "fixed"', 'demand_law = "fixed"'], "demand_law", "fixed"),
        (
            ['fix = ["theta=1", "demand"]', "fix = {theta = 1, demand = true, scale = false}"],
            "fix",
            {"theta": 1.0, "demand": None},
        ),
        (['weight = "toll = 2"', "weights.toll = 2.0"], "weights", {"toll": 2.0}),
        (['covariate = "rain"', 'covariates = ["rain"]'], "covariates", ["rain"]),
        (["no-pool = true", "pool = false"], "pool", False),
        (["hours = 2", "hours = 2.0"], "hours", 2.0),
        (["max-rounds = 5", '"--max-rounds" = 5.0'], "max_rounds", 5),
        (["demand = false"], "demand", None),
    ],
)
def test_keys_are_read_as_on_the_command_line_or_as_in_python(case, spellings, name, value):
    cases = [case(lines) for lines in spellings]
    assert {repr(one.keywords[name]) for one in cases} == {repr(value)}
    assert len({fingerprint(one) for one in cases}) == 1


def test_every_option_of_the_fit_command_is_a_key(case):
    options = set(signature(fit_command).parameters) - {"out", "weight"} | {"weights"}
    assert set(case().keywords) == options


def test_paths_start_from_the_study_and_keep_their_part(case, tmp_path):
    keywords = case("demand = 'in\\prior.omx:am'\nroute-sample = '../t.csv'").keywords
    assert keywords["demand"] == tmp_path / "in" / "prior.omx:am"
    assert keywords["route_sample"] == tmp_path / ".." / "t.csv"


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ('netwrok = "x"', "Did you mean network?"),
        ("zzz = 1", "Use one of: network"),
        ('out = "x"', "out is set by batch"),
        ('hours = "2"', "Give a number"),
        ("hours = true", "Give a number"),
        ("seed = 1.5", "Give a whole number"),
        ('pool = "no"', "Give true or false"),
        ("counts = 3", "Give a path"),
        ('network = "town\\network.csv"', "Write paths with /"),
        ("counts = false", "has no counts"),
        ('fix = "theta=x"', "write a number"),
        ("fix = 3", "Give text"),
        ("max_rounds = 1\nmax-rounds = 2", "a second time"),
    ],
)
def test_a_fault_in_a_cases_keys_stays_with_the_case(case, lines, message):
    assert message in case(lines).fault


def test_a_fault_in_the_defaults_is_the_studys(tmp_path):
    (tmp_path / "s.toml").write_text("[defaults]\nhour = 'x'\n[[case]]\nname = 'a'")
    with pytest.raises(jaxdta.InputError, match=r"\[defaults\]: hour cannot be"):
        read_cases(tmp_path / "s.toml", tmp_path)


@pytest.mark.parametrize(
    ("lines", "file", "matters"),
    [
        ("", "town/counts.csv", True),
        ("", "town/nodes.csv", True),
        ("", "town/true_demand.csv", False),
        *[
            ("network = 'agency/network'", f"agency/network/{name}.csv", name != "other")
            for name in ("link", "node", "config", "other")
        ],
        ("demand = 'agency/prior.omx:am'", "agency/prior.omx", True),
    ],
)
def test_the_fingerprint_follows_the_files_that_are_read(
    case, town, tmp_path, lines, file, matters
):
    shutil.copytree(town.parent / "agency", tmp_path / "agency")
    before = fingerprint(case(lines))
    with (tmp_path / file).open("ab") as stream:
        stream.write(b"\n")
    assert (fingerprint(case(lines)) != before) == matters


def test_the_fingerprint_follows_options_and_parts_but_not_places(case, tmp_path):
    others = ["seed = 1", "demand = 'town/links.csv'", "demand = 'p.omx:a'", "demand = 'p.omx:b'"]
    (tmp_path / "p.omx").write_text("x")
    assert len({fingerprint(case(lines)) for lines in ["", *others]}) == 5
    shutil.copytree(tmp_path / "town", tmp_path / "moved")
    assert fingerprint(case("network = 'moved/links.csv'\nseed = 0")) == fingerprint(case())
