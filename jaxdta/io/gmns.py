"""Read a network in the General Modeling Network Specification, with Path4GMNS's columns."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from jaxdta.errors import name_some
from jaxdta.io.layout import Columns
from jaxdta.io.nodes import file_named, read_nodes, with_nodes
from jaxdta.io.sources import Source
from jaxdta.io.table import Table, rank
from jaxdta.io.units import Units, check_times, read_units
from jaxdta.network.checks import as_amounts, refuse
from jaxdta.network.values import ALPHA, BETA, Network, jammed

# The second direction of an undirected link has its id with this ending.
REVERSE = "_reverse"
COLUMNS = Columns(
    ("link_id", "from_node_id", "to_node_id", "directed", "allowed_uses", "facility_type"),
    (
        "length",
        "free_speed",
        "capacity",
        "lanes",
        "VDF_fftt1",
        "VDF_cap1",
        "VDF_alpha1",
        "VDF_beta1",
    ),
    {
        **{f"VDF_{name}": f"VDF_{name}1" for name in ("fftt", "cap", "alpha", "beta")},
        **{"free_flow_time": "VDF_fftt1", "alpha": "VDF_alpha1", "beta": "VDF_beta1"},
        **{"allowed_use": "allowed_uses", "link_type_name": "facility_type"},
    },
)
_DIRECTED, _UNDIRECTED = r"|true|t|yes|y|1(\.0*)?", r"false|f|no|n|0(\.0*)?"
_NO_CARS = r"(\W*(walk|ped|pedestrian|w|bike|bicycle|b|bus|transit|rail|tram|none)\b)+\W*"
_NOT_ATTRIBUTES = r"(?i)|.*_id|name|geometry|dir_flag|vdf_.*"


def is_gmns(table: Table) -> bool:
    names = COLUMNS.names(table.header)
    return "from_node_id" in names and "from_node" not in table


def parse_network(table: Table, folder: Path | None, nodes: Source | None) -> Network:
    """The links of `table`, with the units in `folder`. Times are in minutes."""
    table = replace(table, names=COLUMNS.names(table.header), labels=COLUMNS.labels).without("NaN")
    table.require(*COLUMNS.labels[:3])
    table = table.with_whole_ids("from_node_id", "to_node_id")
    units = read_units(folder and file_named(folder, "config.csv"))
    ids, tail, head = map(table.filled, COLUMNS.labels[:3])
    connector = table.matches("facility_type", r".*(connector|centroid).*")
    time, capacity, alpha, beta = _costs(table, units, connector)
    known = {*COLUMNS.labels, "capacity"}
    others = [n for n in table.names if n not in known and not re.fullmatch(_NOT_ATTRIBUTES, n)]
    attributes = table.attributes([name for name in others if (table.optional(name) != "").any()])
    if "toll" in attributes:
        attributes["toll"] = np.nan_to_num(attributes["toll"])

    back = np.flatnonzero(_undirected(table))
    row = np.concatenate([np.arange(len(ids)), back])
    with table.located(table.lines[row]):
        network = Network(
            np.concatenate([ids, ids[back] + REVERSE]),
            np.concatenate([tail, head[back]]),
            np.concatenate([head, tail[back]]),
            *(values[row] for values in (time, capacity, alpha, beta)),
            attributes={name: values[row] for name, values in attributes.items()},
            crs=units.crs,
        )
    if nodes is None:
        return network
    listed = read_nodes(nodes).with_whole_ids("node_id")
    return _close_centroids(with_nodes(network, listed), listed, connector[row])


def _costs(
    table: Table, units: Units, connector: Bool[np.ndarray, " row"]
) -> tuple[Float[np.ndarray, " row"], ...]:
    """Time, capacity, alpha and beta. Path4GMNS's columns come first, where they are filled."""
    ids, no_cars = table["link_id"], table.matches("allowed_uses", _NO_CARS)
    length, speed, given = map(table.numbers, ("length", "free_speed", "VDF_fftt1"))
    derived = np.isnan(given) & ~no_cars
    with table.located():
        refuse(
            derived & ~((length == 0) | ((length > 0) & np.isfinite(length) & (speed > 0))),
            "link {} has no travel time. Give it a length and a free_speed above 0, or minutes "
            "in a column free_flow_time.",
            ids,
        )
        lanes = as_amounts(table.numbers("lanes", 1), "lanes", len(ids))
    with np.errstate(all="ignore"):
        time = np.where(derived, units.minutes * length / np.where(length == 0, 1, speed), given)
        capacity = np.where(lanes == 0, 0, table.numbers("capacity", np.inf) * lanes)
    check_times(table.path, time[derived], units)
    whole = table.numbers("VDF_cap1")
    capacity = np.where(np.isnan(whole), capacity, whole)
    capacity[connector & (capacity == 0)] = np.inf
    alpha, beta = table.numbers("VDF_alpha1", ALPHA), table.numbers("VDF_beta1", BETA)

    time[no_cars] = np.inf
    shut = jammed(time, capacity, alpha, beta)
    time[shut] = np.inf
    unsure = np.isnan(whole) & np.isfinite(time + capacity) & (table.optional("lanes") == "")
    for links, fact in (
        (no_cars, "allow no cars, and are read as closed"),
        (shut, "have no capacity or no lanes, and are read as closed"),
        (unsure & ("lanes" in table), "have no number of lanes, and are given one"),
    ):
        if links.any():
            table.warn(f"links {name_some(ids[links])} {fact}.")
    return time, capacity, alpha, beta


def _undirected(table: Table) -> Bool[np.ndarray, " row"]:
    undirected = table.matches("directed", _UNDIRECTED)
    with table.located():
        refuse(
            ~undirected & ~table.matches("directed", _DIRECTED),
            "directed is '{}'. Write TRUE, or FALSE for a link that runs both ways.",
            table.optional("directed"),
        )
    return undirected


def _close_centroids(
    network: Network, nodes: Table, connector: Bool[np.ndarray, " link"]
) -> Network:
    """Close the zones that only connectors reach, or all if they are laid out as centroids are."""
    from jaxdta.network.centroids import look_like_centroids

    ends, ids = rank(np.array([network.from_node, network.to_node], object).ravel())
    tail, head = ends.reshape(2, -1)
    shared = {node for own in network.zone_nodes.values() if len(own) > 1 for node in own}
    zone = pd.Index(ids).isin(set(network.zones) - shared)
    on_road = np.bincount(np.concatenate([tail[~connector], head[~connector]]), minlength=len(ids))
    closed = network.closed_nodes.union(ids[zone & (on_road == 0)])
    typed = set(nodes["node_id"][nodes.optional("node_type") != ""])
    # Closing a node with one neighbour would change no route.
    neighbours = np.bincount(np.unique([[*tail, *head], [*head, *tail]], axis=1)[0])
    unmarked = [node for node in ids[zone & (neighbours > 1)] if node not in typed]
    if unmarked and not closed and look_like_centroids(tail, head, zone):
        nodes.warn(
            f"nodes {name_some(unmarked)} are taken as centroids, which no route may pass "
            "through. Fill in node_type to say which nodes are: centroid, or any other word."
        )
        closed = frozenset(unmarked)
    return replace(network, closed_nodes=closed)
