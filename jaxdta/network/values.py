"""A network, routes, demand and counts as immutable values on the host."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Float, Int, Shaped


@dataclass(frozen=True, eq=False)
class Network:
    """Directed links with BPR costs. Ids are text; an infinite capacity means no congestion.

    A link with an infinite free-flow time is closed. No generated route passes through one of
    `closed_nodes`. A network known only from its routes has no nodes.
    """

    link_ids: Shaped[np.ndarray, " link"]
    from_node: Shaped[np.ndarray, " link"] | None
    to_node: Shaped[np.ndarray, " link"] | None
    free_flow_time: Float[np.ndarray, " link"]
    capacity: Float[np.ndarray, " link"]
    alpha: Float[np.ndarray, " link"]
    beta: Float[np.ndarray, " link"]
    attributes: Mapping[str, Float[np.ndarray, " link"]] = field(default_factory=dict)
    closed_nodes: frozenset[str] = frozenset()


@dataclass(frozen=True, eq=False)
class Demand:
    """Mean trips for distinct origin-destination pairs, whose ids are text."""

    origin: Shaped[np.ndarray, " pair"]
    destination: Shaped[np.ndarray, " pair"]
    trips: Float[np.ndarray, " pair"]


@dataclass(frozen=True, eq=False)
class Routes:
    """Named routes. Route `r` is `links[starts[r]:starts[r + 1]]`, positions in a network."""

    route_ids: Shaped[np.ndarray, " route"]
    origin: Shaped[np.ndarray, " route"]
    destination: Shaped[np.ndarray, " route"]
    starts: Int[np.ndarray, " route+1"]
    links: Int[np.ndarray, " entry"]


@dataclass(frozen=True, eq=False)
class Counts:
    """One period's counts: a row a day, a column a counted link, NaN where a count is missing.

    `links` holds rising positions in a network. Every row and column has at least one count.
    """

    links: Int[np.ndarray, " counted"]
    values: Float[np.ndarray, "day counted"]
    days: Shaped[np.ndarray, " day"]
    series: Shaped[np.ndarray, " day"] | None = None
    period: str | None = None
