"""Read the groups in which links are held out together."""

from jaxdta.io.counted_links import link_positions
from jaxdta.io.sources import Source, read_table
from jaxdta.network.values import Network

_COLUMNS = ("link_id", "group")


def read_groups(path: Source, network: Network) -> list[tuple[str, str]]:
    """Each row's link id and group. A link may be in several groups."""
    table = read_table(path, _COLUMNS, ())
    table.require(*_COLUMNS)
    with table.located():
        link_positions(table.filled("link_id"), network)
    return list(zip(table["link_id"], table.filled("group"), strict=True))
