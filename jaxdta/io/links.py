"""Read a network."""

import numpy as np

from jaxdta.io import tntp
from jaxdta.io.sources import Source, plain_text, read_table
from jaxdta.network.values import Network

_LABELS = ("link_id", "from_node", "to_node")
_COSTS = ("free_flow_time", "capacity", "alpha", "beta")
_TNTP_NAMES = {"b": "alpha", "power": "beta"}


def read_network(path: Source) -> Network:
    """Read a TNTP network or a table of links. Other numeric columns become attributes."""
    text = plain_text(path)
    if text and tntp.is_tntp(str(path), text):
        return tntp.parse_network(str(path), text)
    table = read_table(path, _LABELS, _COSTS, text=text)
    table.require(*_LABELS, "free_flow_time", "capacity")
    table.warn_misspelt(_LABELS + _COSTS, _TNTP_NAMES)
    others = [name for name in table.names if name and name not in _LABELS + _COSTS]
    with table.located():
        return Network(
            link_ids=table["link_id"],
            from_node=table["from_node"],
            to_node=table["to_node"],
            free_flow_time=table.numbers("free_flow_time"),
            capacity=table.numbers("capacity", np.inf),
            alpha=table.numbers("alpha", 0.15),
            beta=table.numbers("beta", 4.0),
            attributes=table.attributes(others),
        )
