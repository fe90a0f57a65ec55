"""Lay the periods of one fit side by side, as copies of the network with routes of their own.

All periods' links come first. After them each turn, screenline or zone total is a link of no cost
that every route which counts towards it crosses.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import ArrayLike, Float, Int, Shaped

from jaxdta.errors import InputError
from jaxdta.lockstep import agreed_lengths, sizes_differ
from jaxdta.model.padding import rounded_up
from jaxdta.network.route_set import RouteSet
from jaxdta.network.route_tree import join_trees
from jaxdta.network.tallies import Tally
from jaxdta.workflows.given.periods import Period

# Networks below these sizes all share one room, and larger ones share with those of an octave.
_SMALL_ROADS, _SMALL_PAIRS = 128, 256


class Room(NamedTuple):
    """What each period is padded to, so that different networks can be fitted together.

    The spare links have no cost and no route, and the spare pairs no trips.
    """

    roads: int
    pairs: int
    zones: int


@dataclass(frozen=True, eq=False)
class Stack:
    periods: Sequence[Period]
    room: Room | None = None

    def sizes(self) -> Room:
        """One period's, without padding."""
        study = self.periods[0].study
        ends = study.travelling.origin, study.travelling.destination
        zones = len(pd.unique(np.concatenate(ends)))
        return Room(len(study.network.link_ids), len(study.pairs), zones)

    def padded(self) -> "Stack":
        """With the room of the batch's networks of about this size, if any differ from it."""
        sizes = self.sizes()
        size_class = max(sizes.roads // _SMALL_ROADS, sizes.pairs // _SMALL_PAIRS).bit_length()
        if not sizes_differ(size_class, sizes):
            return self
        room = agreed_lengths(("room", size_class), sizes, list(map(rounded_up, sizes)))
        return Stack(self.periods, Room(*room))

    @property
    def pooled(self) -> bool:
        return len(self.periods) > 1

    @property
    def roads_a_period(self) -> int:
        return self.room.roads if self.room else self._real_roads

    @property
    def _real_roads(self) -> int:
        return len(self.periods[0].study.network.link_ids)

    @property
    def pairs_a_period(self) -> int:
        return self.room.pairs if self.room else len(self.periods[0].study.pairs)

    @property
    def n_roads(self) -> int:
        return len(self.periods) * self.roads_a_period

    @property
    def n_links(self) -> int:
        return self.n_roads + sum(period.n_links - self._real_roads for period in self.periods)

    def links(self, values: Shaped[ArrayLike, "*period road"], rest: float = 0) -> np.ndarray:
        """A value for each link, from those of one period's roads or of each period's."""
        links = np.full(self.n_links, rest, np.asarray(values).dtype)
        self.roads_by_period(links)[:] = values
        return links

    def roads_by_period(self, values: Shaped[ArrayLike, " link"]) -> np.ndarray:
        roads = np.asarray(values)[: self.n_roads].reshape(len(self.periods), -1)
        return roads[:, : self._real_roads]

    def by_period(self, values: Shaped[ArrayLike, " pair"]) -> np.ndarray:
        pairs = np.asarray(values).reshape(len(self.periods), -1)
        return pairs[:, : len(self.periods[0].study.pairs)]

    def tallies(self) -> Iterator[tuple[int, Tally, Int[np.ndarray, " item"]]]:
        """Each tally with its period and the links that stand for its items."""
        start = self.n_roads
        for at, period in enumerate(self.periods):
            for tally in period.tallies:
                yield at, tally, np.arange(start, start := start + len(tally.names))

    def survey(self) -> tuple[list[int], Float[np.ndarray, " pair"]]:
        """The places of the periods that were surveyed, and the trips reported in all of them."""
        surveys = {at: one.survey for at, one in enumerate(self.periods) if one.survey is not None}
        if max(period.survey_spans for period in self.periods) > len(self.periods):
            raise InputError(
                "The survey covers all periods, but they are not fitted together. Give it a column "
                "period, with the counts' labels."
            )
        return list(surveys), np.sum(list(surveys.values()), axis=0)

    def routes(self, of_periods: Sequence[RouteSet]) -> RouteSet:
        parts = [
            routes.moved(at * self.roads_a_period, self.n_links)
            for at, routes in enumerate(of_periods)
        ]
        for at, tally, links in self.tallies():
            own, pairs = of_periods[at], self.periods[at].study.travelling
            items = RouteSet(tally.crossings(own, pairs), own.pair, own.n_pairs)
            crossed = items.moved(int(links[0]), self.n_links).incidence
            parts[at] = RouteSet(parts[at].incidence + crossed, own.pair, own.n_pairs)
        n_pairs = self.pairs_a_period
        pair = np.concatenate([routes.pair + at * n_pairs for at, routes in enumerate(of_periods)])
        return RouteSet(join_trees([part.tree for part in parts]), pair, len(parts) * n_pairs)
