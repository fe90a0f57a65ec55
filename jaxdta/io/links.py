"""Read a network."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from jaxdta.errors import InputError, InputWarning
from jaxdta.io import gmns, tntp
from jaxdta.io.nodes import file_named, node_file_beside, read_nodes, with_nodes
from jaxdta.io.sources import Source, kind_of, plain_text, read_table, split_part
from jaxdta.io.table import Table
from jaxdta.network.values import ALPHA, BETA, Network

_LABELS = ("link_id", "from_node", "to_node")
_COSTS = ("free_flow_time", "capacity", "alpha", "beta")
_TNTP_NAMES = {"b": "alpha", "power": "beta"}


def read_network(path: Source, nodes: Source | None = None) -> Network:
    """Read a GMNS folder, a TNTP network or a table of links.

    Other numeric columns become attributes. `nodes` gives coordinates and zones; by default it
    is the file beside `path` with "node" in place of "link" or "_net" in its name, if any.
    """
    path = _links_in(path)
    file = None if isinstance(path, pd.DataFrame) else split_part(path)[0]
    text, beside = plain_text(path), file and node_file_beside(file)
    if text and tntp.is_tntp(str(path), text):
        network = tntp.parse_network(str(path), text)
    else:
        table = read_table(path, (*_LABELS, "from_node_id", "to_node_id"), _COSTS, text=text)
        if gmns.is_gmns(table):
            return gmns.parse_network(
                table, file and file.parent, beside if nodes is None else nodes
            )
        network = _from_table(table)
    if nodes is not None:
        return with_nodes(network, read_nodes(nodes))
    return network if beside is None else _with_nodes_beside(network, beside)


def _links_in(source: Source) -> Source:
    """A folder stands for its link.csv."""
    if kind_of(source) != "text" or isinstance(source, pd.DataFrame) or not Path(source).is_dir():
        return source
    if links := file_named(Path(source), "link.csv"):
        return links
    raise InputError(
        f"{source} is a folder with no link.csv. Name a GMNS folder, or the file of links itself."
    )


def _from_table(table: Table) -> Network:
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
            alpha=table.numbers("alpha", ALPHA),
            beta=table.numbers("beta", BETA),
            attributes=table.attributes(others),
        )


def _with_nodes_beside(network: Network, path: Path) -> Network:
    """Nobody named this file, so it may be about something else, and no fault in it is fatal."""
    try:
        table = read_nodes(path)
        useful = any(name in table for name in ("x", "zone_id", "node_type"))
        if useful and network.nodes() & set(table.optional("node_id")):
            return with_nodes(network, table)
    except InputError as error:
        warnings.warn(f"{error} The file is not used.", InputWarning, stacklevel=3)
    return network
