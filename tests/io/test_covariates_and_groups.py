import pytest

from jaxdta import InputError, Network
from jaxdta.io import read_counts, read_groups

NETWORK = Network(["a", "b"], ["1", "2"], ["2", "3"], 1.0, 100.0, 0.15, 4.0)


def written(tmp_path, text):
    (tmp_path / "file.csv").write_text(text)
    return tmp_path / "file.csv"


@pytest.mark.parametrize(
    "text",
    [
        "day,link_id,count,rain,term\n2,a,5,5E-01,off\n1,a,7,2,on\n1,b,8,2,on\n",
        "Day;Rain;TERM;a;b\n1;2;on;7;8\n2;0,5;off;5;\n",
    ],
)
def test_covariates_are_read_by_day_as_numbers_or_labels(tmp_path, text):
    (counts,) = read_counts(written(tmp_path, text), NETWORK, ["rain", "term"])
    assert counts.covariates["rain"].tolist() == [2, 0.5]
    assert counts.covariates["term"].tolist() == ["on", "off"]


def test_a_covariate_must_have_one_value_a_day(tmp_path):
    file = written(tmp_path, "day,link_id,count,rain\n1,a,7,2\n1,b,8,3\n")
    with pytest.raises(InputError, match="rows 2 and 3: rain differs"):
        read_counts(file, NETWORK, ["rain"])
    with pytest.raises(InputError, match="no column is named snow"):
        read_counts(file, NETWORK, ["snow"])


def test_groups_name_links_of_the_network(tmp_path):
    file = written(tmp_path, "Group;Link ID\n007;a\n8;a\n8;b\n")
    assert read_groups(file, NETWORK) == [("a", "007"), ("a", "8"), ("b", "8")]
    with pytest.raises(InputError, match="row 2: link c is not in the network"):
        read_groups(written(tmp_path, "link_id,group\nc,1\n"), NETWORK)
