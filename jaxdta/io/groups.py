"""Read the groups in which links are held out together."""

from pathlib import Path

from jaxdta.io.counts import link_positions
from jaxdta.io.delimited import parse_table
from jaxdta.io.text import read_text
from jaxdta.network.values import Network

_COLUMNS = ("link_id", "group")


def read_groups(path: str | Path, network: Network) -> list[tuple[str, str]]:
    """Each row's link id and group. A link may be in several groups."""
    table = parse_table(path, read_text(path), _COLUMNS, ())
    table.require(*_COLUMNS)
    with table.located():
        link_positions(table.filled("link_id"), network)
    return list(zip(table["link_id"], table.filled("group"), strict=True))
