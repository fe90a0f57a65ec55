import shutil

import pytest

TOWN = """
[defaults]
network = "town/links.csv"
demand = "town/demand.csv"
counts = "town/counts.csv"
"""


@pytest.fixture
def study(town, tmp_path):
    """Write a study on a copy of the town. Each keyword is a case's name, with its lines."""
    shutil.copytree(town, tmp_path / "town")

    def write(**cases):
        tables = [f'[[case]]\nname = "{name}"\n{lines}\n' for name, lines in cases.items()]
        (tmp_path / "study.toml").write_text(TOWN + "".join(tables))
        return tmp_path / "study.toml"

    return write
