import numpy as np
import pytest

from jaxdta.errors import InputError, InputWarning
from jaxdta.io import read_network

HEADER = "link_id,from_node,to_node,free_flow_time,capacity"


def test_empty_cells_take_defaults_and_numeric_columns_become_attributes(file):
    network = read_network(file(HEADER + ",beta,Toll,name\n007,A,B,1,,,,High\nNA,B,A,2,9,1,3,Low"))
    assert network.link_ids.tolist() == ["007", "NA"]
    assert network.capacity.tolist() == [np.inf, 9]
    assert network.alpha.tolist() == [0.15, 0.15]
    assert network.beta.tolist() == [4, 1]
    assert list(network.attributes) == ["toll"]
    np.testing.assert_array_equal(network.attributes["toll"], [np.nan, 3])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,A,B,1,9\n2,A,B,1,9\n1,B,A,1,9", "rows 2 and 4: link 1 is given twice"),
        ("1,A,B,1,0", "row 2: capacity is 0"),
        ("1,A,B,-1,9", "row 2: free_flow_time is -1"),
        ("1,A,B,,9", "row 2: free_flow_time is missing"),
        ("1,A,,1,9", "row 2: to_node is empty"),
    ],
)
def test_a_bad_link_is_named_by_its_row(file, rows, message):
    with pytest.raises(InputError, match=message):
        read_network(file(f"{HEADER}\n{rows}"))


@pytest.mark.parametrize("column", ["alpah", "B", "bpr_alpha"])
def test_a_column_that_seems_meant_as_a_known_one_is_pointed_out(file, column):
    with pytest.warns(InputWarning, match="not read as alpha"):
        read_network(file(f"{HEADER},{column}\n1,A,B,1,9,0.5"))


def test_an_attribute_with_a_stray_word_is_not_lost_silently(file):
    with pytest.warns(InputWarning, match="row 3: toll is 'two'.*left out"):
        read_network(file(HEADER + ",toll\n1,A,B,1,9,1\n2,B,A,1,9,two"))
