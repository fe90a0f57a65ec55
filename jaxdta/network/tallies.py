"""Counts of things other than links: turns, screenlines and the trips of zones."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int, Shaped
from scipy import sparse

from jaxdta.network.route_set import RouteSet, entry_rows, n_columns
from jaxdta.network.values import Demand

_BY_DAY = ("values", "days")


@dataclass(frozen=True, eq=False)
class Tally(ABC):
    """Named items of one `kind`, with a row of `values` a day and NaN for a missing one.

    Every other field has a row an item.
    """

    kind: ClassVar[str]
    names: Shaped[np.ndarray, " item"]
    values: Float[np.ndarray, "day item"]
    days: Shaped[np.ndarray, " day"]

    @abstractmethod
    def crossings(self, routes: RouteSet, pairs: Demand) -> sparse.csr_array:
        """How often each route of these `pairs` counts towards each item."""

    def unrouted(self, pairs: Demand) -> Float[np.ndarray, " item"]:
        """What these pairs, which use no link, add to each item."""
        return np.zeros(len(self.names))

    def touches(self, links: Int[np.ndarray, " link"]) -> Bool[np.ndarray, " item"]:
        """Mark the items that are counted on any of these links."""
        return np.zeros(len(self.names), bool)

    def without(self, links: Int[np.ndarray, " link"], days: Shaped[np.ndarray, " day"]) -> Self:
        on_day = ~np.isin(self.days, days)
        items = np.flatnonzero(~self.touches(links) & np.isfinite(self.values[on_day]).any(axis=0))
        own = {name: part[items] for name, part in vars(self).items() if name not in _BY_DAY}
        return replace(self, values=self.values[on_day][:, items], days=self.days[on_day], **own)


@dataclass(frozen=True, eq=False)
class Turns(Tally):
    """Vehicles that leave the link `before` for the link `after`."""

    kind = "turn"
    before: Int[np.ndarray, " item"]
    after: Int[np.ndarray, " item"]

    def touches(self, links: Int[np.ndarray, " link"]) -> Bool[np.ndarray, " item"]:
        return np.isin(self.before, links) | np.isin(self.after, links)

    def crossings(self, routes: RouteSet, pairs: Demand) -> sparse.csr_array:
        route, link = entry_rows(routes.incidence), routes.incidence.indices.astype(np.int64)
        n_links = n_columns(routes.incidence)
        known = pd.Index(self.before * n_links + self.after)
        turn = known.get_indexer(pd.Index(link[:-1] * n_links + link[1:]))
        made = (turn >= 0) & (route[:-1] == route[1:])
        entries = np.ones(made.sum()), (route[1:][made], turn[made])
        return sparse.csr_array(entries, shape=(len(routes), len(known)))


@dataclass(frozen=True, eq=False)
class Screenlines(Tally):
    """The summed flows of each row of `members`."""

    kind = "screenline"
    members: sparse.csr_array

    def touches(self, links: Int[np.ndarray, " link"]) -> Bool[np.ndarray, " item"]:
        return self.members[:, links].sum(axis=1) > 0

    def crossings(self, routes: RouteSet, pairs: Demand) -> sparse.csr_array:
        return sparse.csr_array(routes.incidence @ self.members.T)


@dataclass(frozen=True, eq=False)
class ZoneTotals(Tally):
    """All trips that leave a `zone` or, where `arriving`, that end in it."""

    kind = "zone"
    zone: Shaped[np.ndarray, " item"]
    arriving: Bool[np.ndarray, " item"]

    def crossings(self, routes: RouteSet, pairs: Demand) -> sparse.csr_array:
        return self._of_pairs(pairs)[routes.pair]

    def unrouted(self, pairs: Demand) -> Float[np.ndarray, " item"]:
        return pairs.trips @ self._of_pairs(pairs)

    def _of_pairs(self, pairs: Demand) -> sparse.csr_array:
        n_pairs = len(pairs.trips)
        ends = np.concatenate([pairs.origin, pairs.destination]), np.repeat([False, True], n_pairs)
        known = pd.MultiIndex.from_arrays([self.zone, self.arriving])
        item = known.get_indexer(pd.MultiIndex.from_arrays(ends))
        (end,) = np.nonzero(item >= 0)
        entries = np.ones(len(end)), (end % max(n_pairs, 1), item[end])
        return sparse.csr_array(entries, shape=(n_pairs, len(known)))
