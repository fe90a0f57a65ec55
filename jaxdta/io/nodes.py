"""Read a table of nodes: their coordinates, and the zones that they stand for."""

import os
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from jaxdta.errors import name_some
from jaxdta.io import tntp
from jaxdta.io.sources import Source, plain_text, read_table
from jaxdta.io.table import Table
from jaxdta.network.checks import refuse, refuse_repeats
from jaxdta.network.values import Network

_LABELS = ("node_id", "zone_id", "node_type")
_OTHER_NAMES = {
    **dict.fromkeys(("node", "id"), "node_id"),
    **dict.fromkeys(("x_coord", "longitude", "lon", "lng", "easting"), "x"),
    **dict.fromkeys(("y_coord", "latitude", "lat", "northing"), "y"),
}
# Many programs put these on the nodes that are in no zone.
_NO_ZONE = ("0", "-1")
# A numbering that holds for this share of zones is a convention, not chance.
_CONVENTION = 0.9


def node_file_beside(links: Path) -> Path | None:
    """nodes.csv for links.csv, node.csv for link.csv, X_node.tntp for X_net.tntp and so on."""
    name = re.sub(r"link|(?<=_)net(?=\.tntp)", "node", links.name.lower())
    return None if name == links.name.lower() else file_named(links.parent, name)


def file_named(folder: Path, name: str) -> Path | None:
    """The file of this lower-case name, in any letter case."""
    # A study may keep thousands of files in one folder, and a Path for each is slow.
    with suppress(OSError):
        found = [entry for entry in os.listdir(folder) if entry.lower() == name]  # noqa: PTH208
        return folder / max(found) if found else None
    return None


def read_nodes(source: Source) -> Table:
    text = plain_text(source)
    if text and tntp.is_tntp(str(source), text):
        return tntp.parse_nodes(str(source), text)
    table = read_table(source, _LABELS, ("x", "y"), _OTHER_NAMES, text)
    return table.without("NaN").with_whole_ids("zone_id")


def with_nodes(network: Network, table: Table) -> Network:
    """The network with these nodes' coordinates and zones. Marked centroids are closed."""
    table.require("node_id")
    with table.located():
        refuse_repeats("node {}", "Give each node one row.", table.filled("node_id"))
    used = network.nodes()
    if unlisted := sorted(used - set(table["node_id"])):
        table.warn(f"nodes {name_some(unlisted)} have links, but no row here.")
    ids, x, y = table["node_id"], table.numbers("x"), table.numbers("y")
    with table.located():
        refuse(np.isinf(x) | np.isinf(y), "a coordinate is infinite. Correct it or leave it empty.")
    placed = ~np.isnan(x + y) & np.array([node in used for node in ids])
    coordinates = dict(zip(ids[placed], zip(x[placed], y[placed], strict=True), strict=True))

    centroids = set(ids[table.matches("node_type", ".*centroid.*")]) & used
    zone_nodes = _zone_nodes(table, centroids)
    zones = dict.fromkeys(node for own in zone_nodes.values() for node in own if node in used)
    renamed = any(own != (zone,) for zone, own in zone_nodes.items())
    return replace(
        network,
        coordinates=coordinates,
        closed_nodes=network.closed_nodes | centroids,
        zones=tuple(zones) or network.zones,
        zone_nodes=zone_nodes if renamed else {},
    )


def _zone_nodes(table: Table, centroids: set[str]) -> dict[str, tuple[str, ...]]:
    """Where each zone's trips begin and end: at its centroid, or else at any of its nodes."""
    members = defaultdict(list)
    for node, zone in zip(table["node_id"], table.optional("zone_id"), strict=True):
        if zone or node in centroids:
            members[zone or node].append(node)
    if len(members) > 1 and np.median([len(own) for own in members.values()]) == 1:
        members = {z: own for z, own in members.items() if z not in _NO_ZONE or len(own) == 1}
    namesakes = {zone for zone, own in members.items() if zone in own}
    if len(namesakes) < _CONVENTION * len(members):
        namesakes = set()
    return {
        zone: tuple([n for n in own if n in centroids] or ([zone] if zone in namesakes else own))
        for zone, own in members.items()
    }
