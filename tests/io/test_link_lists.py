import pytest

from jaxdta.io.link_lists import as_item, split_items


@pytest.mark.parametrize(
    "ids",
    [
        ["1", "2"],
        ["High St", "2", "Mill\tLane  north"],
        ['the "new" road', '12"', '"quoted"', '"too"'],
        ["a b", '"'],
    ],
)
def test_a_list_of_ids_reads_back_as_it_was(ids):
    assert split_items(" ".join(map(as_item, ids))) == ids


def test_only_ids_with_spaces_are_quoted():
    assert [as_item(name) for name in ("A1", '12"', "High St")] == ["A1", '12"', '"High St"']
