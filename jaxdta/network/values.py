"""A network, routes, demand and counts as immutable values on the host.

Each value turns what it is given into read-only arrays, with ids as text, and raises `InputError`
if a rule is broken.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from jaxdta.errors import InputError
from jaxdta.network.checks import (
    as_amounts,
    as_counts,
    as_deviations,
    as_ids,
    as_numbers,
    as_positions,
    refuse,
    refuse_repeats,
)

# The usual BPR parameters.
ALPHA, BETA = 0.15, 4.0


@dataclass(frozen=True, eq=False)
class Network:
    """Directed links with BPR costs. Ids are text; an infinite capacity means no congestion.

    A link with an infinite free-flow time is closed. No generated route passes through one of
    `closed_nodes`. A network known only from its routes has no nodes. Capacities are
    positive: a zero is replaced where it cannot affect the cost, and refused elsewhere.
    `zones` lists the nodes where trips may begin and end, if the file says. `coordinates` gives
    the x and y of the nodes that have them, in the reference system `crs` if that is known.
    `zone_nodes` gives each zone's nodes, where zones have ids of their own.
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
    zones: tuple[str, ...] = ()
    coordinates: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    zone_nodes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    crs: str | None = None

    def __post_init__(self) -> None:
        link_ids = as_ids(self.link_ids, "link_id")
        size = len(link_ids)
        if size == 0:
            raise InputError("The network has no links. Give at least one.")
        refuse_repeats("link {}", "Give each link its own link_id.", link_ids)
        if (self.from_node is None) != (self.to_node is None):
            raise InputError("The network has only one of from_node and to_node. Give both.")
        if self.from_node is not None:
            _store(self, from_node=as_ids(self.from_node, "from_node", size))
            _store(self, to_node=as_ids(self.to_node, "to_node", size))
        time = as_amounts(self.free_flow_time, "free_flow_time", size, infinite=True)
        capacity = as_amounts(self.capacity, "capacity", size, infinite=True)
        alpha = as_amounts(self.alpha, "alpha", size)
        beta = as_amounts(self.beta, "beta", size)
        refuse(
            jammed(time, capacity, alpha, beta),
            "capacity is 0, so any flow would take for ever. For a link without congestion leave "
            "capacity empty (inf); to close a link set free_flow_time to inf.",
        )
        # With beta 0 the cost is time * (1 + alpha) at any finite capacity.
        unused = np.where((beta == 0) & (alpha > 0), 1.0, np.inf)
        _store(
            self,
            link_ids=link_ids,
            free_flow_time=time,
            capacity=np.where(capacity == 0, unused, capacity),
            alpha=alpha,
            beta=beta,
            attributes={name: as_numbers(v, name, size) for name, v in self.attributes.items()},
            closed_nodes=frozenset(as_ids(list(self.closed_nodes), "closed_nodes").tolist()),
            zones=tuple(as_ids(list(self.zones), "zones").tolist()),
            coordinates={
                str(node): (float(x), float(y)) for node, (x, y) in self.coordinates.items()
            },
            zone_nodes={str(zone): tuple(map(str, own)) for zone, own in self.zone_nodes.items()},
        )

    def nodes(self) -> set[str]:
        """The ids at the links' ends."""
        ends = (self.from_node, self.to_node)
        return {node for end in ends if end is not None for node in end.tolist()}


@dataclass(frozen=True, eq=False)
class DemandFile:
    """Where a matrix came from: to name a pair's row, and to write an estimate in the same form.

    `form` is "table", "gmns", "tntp" or "omx". `matrix` and `lookup` are names within an OMX file.
    """

    name: str
    form: str
    rows: Int[np.ndarray, " pair"] | None = None
    matrix: str = "demand"
    lookup: str = "zone"


@dataclass(frozen=True, eq=False)
class Demand:
    """Mean trips for distinct origin-destination pairs, whose ids are text.

    `sd` is a prior's standard deviation for each pair, in trips. 0 freezes the pair, and NaN leaves
    its standard deviation to be learned, as None does for all.
    """

    origin: Shaped[np.ndarray, " pair"]
    destination: Shaped[np.ndarray, " pair"]
    trips: Float[np.ndarray, " pair"]
    file: DemandFile | None = None
    sd: Float[np.ndarray, " pair"] | None = None

    def __post_init__(self) -> None:
        origin = as_ids(self.origin, "origin")
        destination = as_ids(self.destination, "destination", len(origin))
        trips = as_amounts(self.trips, "demand", len(origin))
        refuse_repeats("the pair {} to {}", "Give each pair once.", origin, destination)
        _store(self, origin=origin, destination=destination, trips=trips)
        if self.sd is not None:
            _store(self, sd=as_deviations(self.sd, "sd", len(origin)))

    def select(self, rows: Int[np.ndarray, " kept"]) -> "Demand":
        """The pairs at these positions."""
        sd = None if self.sd is None else self.sd[rows]
        return Demand(self.origin[rows], self.destination[rows], self.trips[rows], self.file, sd)


@dataclass(frozen=True, eq=False)
class Routes:
    """Named routes. Route `r` is `links[starts[r]:starts[r + 1]]`, positions in a network.

    Only a route that stays within its zone may have no links.
    """

    route_ids: Shaped[np.ndarray, " route"]
    origin: Shaped[np.ndarray, " route"]
    destination: Shaped[np.ndarray, " route"]
    starts: Int[np.ndarray, " route+1"]
    links: Int[np.ndarray, " entry"]

    def __post_init__(self) -> None:
        route_ids = as_ids(self.route_ids, "route_id")
        origin = as_ids(self.origin, "origin", len(route_ids))
        destination = as_ids(self.destination, "destination", len(route_ids))
        starts = as_positions(self.starts, "starts", len(route_ids) + 1)
        links = as_positions(self.links, "links")
        lengths = np.diff(starts)
        if starts[0] != 0 or starts[-1] != len(links) or (lengths < 0).any():
            raise InputError(f"starts must rise from 0 to the length of links, {len(links):,}.")
        refuse_repeats("route {}", "Give each route its own route_id.", route_ids)
        refuse(
            (lengths == 0) & (origin != destination),
            "route {} has no links. List them in travel order.",
            route_ids,
        )
        _store(self, route_ids=route_ids, origin=origin, destination=destination)
        _store(self, starts=starts, links=links)


@dataclass(frozen=True, eq=False)
class Counts:
    """One period's counts: a row a day, a column a counted link, NaN where a count is missing.

    `links` holds rising positions in a network. Every row and column has at least one count.
    `covariates` describe the days, by numbers or by labels.
    """

    links: Int[np.ndarray, " counted"]
    values: Float[np.ndarray, "day counted"]
    days: Shaped[np.ndarray, " day"]
    series: Shaped[np.ndarray, " day"] | None = None
    period: str | None = None
    covariates: Mapping[str, Shaped[np.ndarray, " day"]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        links = as_positions(self.links, "links")
        days = as_ids(self.days, "day")
        if len(links) == 0 or len(days) == 0:
            raise InputError("There are no counts. Give at least one link and one day.")
        values = as_counts(self.values, (len(days), len(links)))
        refuse_repeats("the link at position {}", "Give each link one column.", links)
        if self.series is None:
            refuse_repeats("day {}", "Give each day one row.", days)
        else:
            series = as_ids(self.series, "series", len(days))
            refuse_repeats("day {} of series {}", "Give each day one row.", days, series)
            _store(self, series=series)
        missing = np.isnan(values)
        refuse(missing.all(1), "day {} has no counts. Leave it out.", days)
        refuse(missing.all(0), "the link at position {} has no counts. Leave it out.", links)
        order = np.argsort(links)
        period = None if self.period is None else str(self.period)
        _store(self, links=links[order], values=values.take(order, 1), days=days, period=period)
        covariates = {
            name: as_numbers(given, name, len(days))
            if np.asarray(given).dtype.kind in "biuf"
            else as_ids(given, name, len(days))
            for name, given in self.covariates.items()
        }
        for name, given in covariates.items():
            if given.dtype.kind == "f":
                refuse(~np.isfinite(given), f"day {{}} has no finite {name}. Give one.", days)
        _store(self, covariates=covariates)

    @property
    def repeated(self) -> bool:
        """Whether any link is counted more than once."""
        return bool((~np.isnan(self.values)).sum(axis=0).max() > 1)

    def select(
        self,
        keep: Bool[np.ndarray, "#day #counted"],
        values: Float[np.ndarray, "day counted"] | None = None,
    ) -> "Counts":
        """The marked counts, or `values` in their place, without days and links left empty."""
        values = np.where(keep, self.values if values is None else values, np.nan)
        days, links = ~np.isnan(values).all(axis=1), ~np.isnan(values).all(axis=0)
        series = None if self.series is None else self.series[days]
        covariates = {name: given[days] for name, given in self.covariates.items()}
        kept = values[np.ix_(days, links)]
        return Counts(self.links[links], kept, self.days[days], series, self.period, covariates)


def mean_demand(demands: Sequence[Demand]) -> Demand:
    """The mean of matrices on one list of pairs. A pair has an `sd` if it has one in them all."""
    given = [one.sd for one in demands if one.sd is not None]
    sd = np.mean(given, axis=0) if len(given) == len(demands) else None
    return replace(demands[0], trips=np.mean([one.trips for one in demands], axis=0), sd=sd)


def jammed(
    free_flow_time: Float[np.ndarray, " link"],
    capacity: Float[np.ndarray, " link"],
    alpha: Float[np.ndarray, " link"],
    beta: Float[np.ndarray, " link"],
) -> Bool[np.ndarray, " link"]:
    """Mark the open links on which a capacity of zero makes the BPR cost of any flow infinite."""
    timed = (free_flow_time > 0) & np.isfinite(free_flow_time)
    return (capacity == 0) & timed & (alpha > 0) & (beta > 0)


def _store(value: object, **fields: object) -> None:
    for name, content in fields.items():
        if isinstance(content, np.ndarray):
            content.flags.writeable = False
        object.__setattr__(value, name, content)
