import random
import subprocess
import sys
import warnings
from contextlib import suppress

import pytest

from jaxdta.errors import InputError, InputWarning
from jaxdta.io import layout, read_counts, read_demand, read_network, read_routes, text

HEADER = "origin,destination,demand\n"
CLEAN = HEADER + "Zürich,007,1200.5\nNA,007,3\n"
SEMICOLONS = CLEAN.replace(",", ";")
SAVED = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows": CLEAN.encode("cp1252"),
    "semicolons": SEMICOLONS,
    "separator hint": "sep=;\n" + SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace("1200.5", "1.200,5"),
    "thousands commas": CLEAN.replace("1200.5", '"1,200.5"'),
    "thousands spaces": CLEAN.replace("1200.5", "1\u00a0200.5"),
    "spaces": CLEAN.replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "titles": "Demand, morning peak\nexported today\n\n" + CLEAN,
    "quotes": '"origin","destination","demand"\n"Zürich","007","1200.5"\n"NA", "007","3"\n',
    "header style": "DEMAND, Destination ,Origin\n1200.5,007,Zürich\n3,007,NA\n",
    "index column": ",origin,destination,demand\n0,Zürich,007,1200.5\n1,NA,007,3\n",
}


@pytest.fixture(params=["network", "demand", "routes", "counts"])
def read(request, network):
    return {
        "network": read_network,
        "demand": read_demand,
        "routes": lambda path: read_routes(path, network),
        "counts": lambda path: read_counts(path, network),
    }[request.param]


@pytest.mark.parametrize("form", SAVED)
def test_the_way_a_file_is_saved_does_not_change_its_content(file, form):
    demand = read_demand(file(SAVED[form]))
    assert demand.origin.tolist() == ["Zürich", "NA"]
    assert demand.destination.tolist() == ["007", "007"]
    assert demand.trips.tolist() == [1200.5, 3]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER + "1,2,3,5\n", "row 2: there are more cells"),
        (HEADER + '1,2,3\n"1,3,4\n2,1,5\n', "row 3: a quote"),
        (HEADER + "1,2,NaN\n", "row 2: demand is 'NaN'"),
        (HEADER + "1,2,1_0\n", "row 2: demand is '1_0'"),
        (HEADER + '1,2,"1,234"\n', "row 2: .* ambiguous"),
        ("origin;destination;demand\n1;2;7\n1;3;1.234\n", "row 3: .* ambiguous"),
        ("origin\tdestination\tdemand\n1\t3\t1.234\n", "row 2: .* ambiguous"),
        ("origin;destination;demand\n1;2;1.5\n1;3;2,5\n", "row 3: .* decimal comma"),
        ("origin,destination,demand,Demand\n1,2,3,4\n", "row 1: .* more than one column demand"),
        ("Title\norigin,destination,trips\n1,2,3\n", "row 2: no column is named demand"),
        (HEADER, "no data"),
        ('Title\n\norigin,destination,demand,note\n1,2,3,"a\nb"\n\n1,3,-1,\n', "row 7: demand"),
    ],
)
def test_a_fault_is_named_with_the_line_an_editor_shows(file, content, message):
    with pytest.raises(InputError, match=r"input\.csv.*" + message):
        read_demand(file(content))


def test_other_columns_settle_the_decimal_mark(file):
    content = "link_id;from_node;to_node;free_flow_time;capacity\n1.5;A;B;0,5;1.800\n"
    assert read_network(file(content)).capacity.tolist() == [1800]


def test_rows_that_end_early_or_stand_above_the_header_are_pointed_out(file, network):
    with pytest.warns(InputWarning, match="rows 3 end early"):
        read_counts(file("day,link_id,count\n1,3,5\n2,3\n"), network)
    with pytest.warns(InputWarning, match="rows 1 stand above"):
        read_demand(file("1,2,3\n" + CLEAN))


@pytest.mark.parametrize(
    "content", [b"", b" \n", b",,\n", b"\xff\xfe", b"\xff\xfe\n\0", b"PK\3\4\0", b'"', b"x"]
)
def test_a_file_without_a_table_is_bad_input(file, read, content, caplog):
    with pytest.raises(InputError, match=r"input\.csv"):
        read(file(content))
    assert not caplog.records


def test_a_folder_or_a_missing_file_is_bad_input(tmp_path, read):
    with pytest.raises(InputError, match="is a folder"):
        read(tmp_path)
    with pytest.raises(InputError, match=r"absent\.csv cannot be read"):
        read(tmp_path / "absent.csv")


@pytest.mark.parametrize(("module", "limit"), [(text, "MOST_BYTES"), (layout, "MOST_CELLS")])
def test_a_file_over_a_limit_is_refused(file, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 5)
    with pytest.raises(InputError, match="over the limit of 5"):
        read_demand(file(CLEAN))


def test_a_damaged_file_raises_nothing_but_input_errors(file, network):
    samples = [
        (read_demand, CLEAN),
        (read_demand, ";1;2\n1;0;2,5\n2;3;0\n"),
        (read_demand, "<TOTAL OD FLOW> 3\nOrigin 1\n2 : 1.0; 3 : 2;\n"),
        (read_network, "<FIRST THRU NODE> 2\n1 2 9 1 1 0.15 4 0;\n2 3 9 1 1 0.15 4 0;\n"),
        (read_network, "link_id,from_node,to_node,free_flow_time,capacity,toll\n1,A,B,1,,2\n"),
        (read_routes, "route_id,origin,destination,links\n1,A,C,007 NA\n2,A,C,3\n"),
        (lambda p: read_routes(p, network), "route_id,origin,destination,links\n1,A,C,007 NA\n"),
        (lambda p: read_counts(p, network), "date,period,3,4\n2024-01-13,a,1,\n13/2/24,b,,2\n"),
        (lambda p: read_counts(p, network), "day,from_node,to_node,count\n1,A,B,2\n2,B,C,\n"),
    ]
    pieces = [*'\n\n,,;;\t" :.-~<{}09²', "", "", "inf", "nan", "1e999", "9" * 400]
    rng = random.Random(0)
    warnings.simplefilter("ignore", InputWarning)
    for read, content in samples * 40:
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(content))
            content = content[:at] + rng.choice(pieces) + content[at + rng.randrange(3) :]
        with suppress(InputError):
            read(file(content))


def test_reading_files_does_not_load_jax():
    code = "import sys, jaxdta.io; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
