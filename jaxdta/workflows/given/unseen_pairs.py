"""The pairs that have no trips in the prior, and may have some in truth."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from jaxtyping import Bool

from jaxdta.network.paths import road_graph, shortest_routes, zone_meaning, zone_members
from jaxdta.network.prior_structure import FEWEST_PAIRS, Layout, expansion_factor, resolution
from jaxdta.network.values import Demand, Network, Routes
from jaxdta.workflows.given.limits import MAX_ZONES

Priors = dict[str | None, Demand]


def with_unseen_pairs(
    priors: Mapping[str | None, Demand], network: Network, routes: Routes | None, close_zones: bool
) -> tuple[Priors, Bool[np.ndarray, " pair"]]:
    """The priors with such pairs listed, and which they are. One with no route stays at 0.

    A zero may hide trips if the prior is too coarse to show them, or if its `sd` is above 0.
    """
    listed = next(iter(priors.values()))
    large = len(pd.unique(listed.origin)) * len(pd.unique(listed.destination)) >= FEWEST_PAIRS
    if coarse := large and any(map(_is_coarse, priors.values())):
        origin, destination = _unlisted(listed)
        priors = {label: _extended(prior, origin, destination) for label, prior in priors.items()}
    elif listed.sd is None:
        return dict(priors), np.zeros(len(listed.trips), bool)
    pairs, *_ = every = list(priors.values())
    unseen = np.any([_doubtful(prior, coarse) for prior in every], axis=0)
    empty = np.all([prior.trips == 0 for prior in every], axis=0)
    unseen &= empty & (pairs.origin != pairs.destination)
    if unseen.any():
        unseen[unseen] = _have_routes(pairs, unseen, network, routes, close_zones)
    kept = np.flatnonzero(unseen | (np.arange(len(unseen)) < len(listed.trips)))
    return {label: prior.select(kept) for label, prior in priors.items()}, unseen[kept]


def _is_coarse(prior: Demand) -> bool:
    between = prior.origin != prior.destination
    trips, layout = prior.trips[between], Layout.of(prior.select(np.flatnonzero(between)))
    return bool(resolution(trips) or expansion_factor(trips, layout))


def _doubtful(prior: Demand, coarse: bool) -> Bool[np.ndarray, " pair"]:
    if prior.sd is None:
        return np.full(len(prior.trips), coarse)
    return np.where(np.isnan(prior.sd), coarse, prior.sd > 0)


def _unlisted(listed: Demand) -> Sequence[np.ndarray]:
    """The other pairs of the listed origins and destinations."""
    (row, origins), (column, destinations) = map(pd.factorize, (listed.origin, listed.destination))
    if len(origins) * len(destinations) > MAX_ZONES**2:
        return listed.origin[:0], listed.destination[:0]
    missing = np.ones((len(origins), len(destinations)), bool)
    missing[row, column] = False
    row, column = np.nonzero(missing)
    return origins[row], destinations[column]


def _extended(prior: Demand, origin: np.ndarray, destination: np.ndarray) -> Demand:
    more = 0, len(origin)
    return replace(
        prior,
        origin=np.append(prior.origin, origin),
        destination=np.append(prior.destination, destination),
        trips=np.pad(prior.trips, more),
        sd=None if prior.sd is None else np.pad(prior.sd, more, constant_values=np.nan),
    )


def _have_routes(
    pairs: Demand,
    chosen: Bool[np.ndarray, " pair"],
    network: Network,
    routes: Routes | None,
    close_zones: bool,
) -> Bool[np.ndarray, " chosen"]:
    ends = pairs.origin[chosen], pairs.destination[chosen]
    if routes is not None:
        closed = np.isin(routes.links, np.flatnonzero(np.isinf(network.free_flow_time)))
        usable = np.diff(np.append(0, closed.cumsum())[routes.starts]) == 0
        routed = pd.MultiIndex.from_arrays([routes.origin[usable], routes.destination[usable]])
        return pd.MultiIndex.from_arrays(ends).isin(routed)
    zones = pd.unique(np.concatenate([pairs.origin, pairs.destination]))
    members = zone_members(network, zones, zone_meaning(network, zones))
    placed = zones[[bool(own) for own in members]]
    found = pd.Index(ends[0]).isin(placed) & pd.Index(ends[1]).isin(placed)
    if found.any():
        graph = road_graph(network, ends[0][found], ends[1][found], zones if close_zones else ())
        reached = shortest_routes(graph, np.zeros(graph.n_links)).pair
        found[found] = np.bincount(reached, minlength=found.sum()) > 0
    return found
