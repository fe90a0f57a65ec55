"""Draw a case: what a modeller is given, and the truth."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import jaxdta
from scripts.proving_ground import counts, loading, networks
from scripts.proving_ground.families import draw_labels
from scripts.proving_ground.matrices import draw_matrix, later_period
from scripts.proving_ground.priors import PRIORS, Travel
from scripts.proving_ground.published import PUBLISHED, read_published
from scripts.proving_ground.roads import ALPHA, BETA, Roads

PERIODS = ("am", "pm")
# Theta, times the mean free-flow time between zones.
_SHARPNESS = {"diffuse-logit": (1, 3), "logit": (4, 10), "sharp-logit": (12, 30)}


@dataclass(frozen=True, eq=False)
class Case:
    """`roads` is the network as coded. Ids are positions, as text.

    The true `trips` and `prior` are by period and pair, the true mean `flow` by period and link,
    and `counts` by period, date and counted link. `counted` and `faulty` are positions of links.
    """

    seed: int
    labels: dict[str, str]
    roads: Roads
    prior: np.ndarray | None
    counted: np.ndarray
    dates: np.ndarray
    counts: np.ndarray
    trips: np.ndarray
    flow: np.ndarray
    faulty: np.ndarray

    @property
    def periods(self) -> tuple[str | None, ...]:
        return PERIODS if len(self.trips) > 1 else (None,)

    @property
    def digest(self) -> str:
        """Tells apart the cases that two versions of this package draw from one seed."""
        parts = self.counts, self.trips, self.roads.time, self.prior
        rounded = (np.round(part, 3).tobytes() for part in parts if part is not None)
        return "case-" + hashlib.sha256(b"".join(rounded)).hexdigest()[:8]

    @property
    def keywords(self) -> dict[str, Any]:
        """For `jaxdta.fit`."""
        periods = []
        for period, values in zip(self.periods, self.counts, strict=True):
            kept = ~np.isnan(values).all(axis=1)
            dates = self.dates[kept].astype(str)
            periods.append(jaxdta.Counts(self.counted, values[kept], dates, period=period))
        return {"network": self._network(), "demand": self._demand(), "counts": periods}

    def _network(self) -> jaxdta.Network:
        roads, size = self.roads, len(self.roads.time)
        zones = tuple(map(str, range(roads.n_zones)))
        return jaxdta.Network(
            link_ids=np.arange(size).astype(str),
            from_node=roads.tail.astype(str),
            to_node=roads.head.astype(str),
            free_flow_time=roads.time,
            capacity=roads.capacity,
            alpha=np.full(size, ALPHA),
            beta=np.full(size, BETA),
            closed_nodes=frozenset(zones if roads.closed else ()),
            zones=zones,
        )

    def _demand(self) -> pd.DataFrame | None:
        if self.prior is None:
            return None
        origin, destination = (zone.astype(str) for zone in self.roads.pairs)
        pairs = pd.DataFrame({"origin": origin, "destination": destination})
        tables = [
            pairs.assign(demand=trips, **({"period": period} if period else {}))
            for period, trips in zip(self.periods, self.prior, strict=True)
        ]
        return pd.concat(tables, ignore_index=True)


def draw_case(seed: int, data: Path | str | None = None, **chosen: str) -> Case:
    """`data` holds the published networks. `chosen` sets labels, as in network="tree"."""
    labels = draw_labels(seed, data is not None, **chosen)
    # With a stream for each part, choosing another prior or fault leaves the rest as it was.
    world, coding, surveying, counting, failing = np.random.default_rng(seed).spawn(5)
    if labels["network"] in PUBLISHED:
        roads, first, other = read_published(labels["network"], Path(data))
    else:
        roads = networks.draw_times(networks.TOPOLOGIES[labels["network"]](), world)
        first, other = draw_matrix(labels["matrix"], roads, world), None
        roads = networks.draw_capacities(roads, first, world)
    travels = [Travel(roads, first, other)]
    if labels["periods"] == "2-periods":
        travels.append(Travel(roads, later_period(roads, first, world)))
    trips = np.array([travel.trips for travel in travels])
    # Periods replay the same draws: one theta, and priors that are wrong in like ways.
    behaviour_seed, prior_seed = world.integers(2**32), surveying.integers(2**32)
    shares = [_shares(labels["behaviour"], roads, own, behaviour_seed) for own in trips]
    flow = np.array([own @ share for own, share in zip(trips, shares, strict=True)])
    prior = None
    if spoil := PRIORS[labels["prior"]]:
        prior = np.array([spoil(travel, np.random.default_rng(prior_seed)) for travel in travels])

    counted = counts.choose_links(labels["extent"], flow[0], networks.connectors(roads), counting)
    dates, level = counts.draw_calendar(labels["days"], len(counted), counting)
    noise = counts.draw_noise(counting)
    lasting = counting.lognormal(0, noise.lasting_sd, len(counted))
    readings = [
        counts.draw_counts(own, share[:, counted], len(dates), noise, counting)
        for own, share in zip(trips, shares, strict=True)
    ]
    values, faulty = counts.add_faults(labels["fault"], lasting * np.array(readings), failing)
    return Case(
        seed=seed,
        labels=labels,
        roads=networks.miscode(roads, labels["coding"], coding),
        prior=prior,
        counted=counted,
        dates=dates,
        counts=np.round(values * level),
        trips=trips,
        flow=flow,
        faulty=counted[faulty],
    )


def _shares(behaviour: str, roads: Roads, trips: np.ndarray, seed: int) -> np.ndarray:
    random = np.random.default_rng(seed)
    if behaviour in _SHARPNESS:
        theta = random.uniform(*_SHARPNESS[behaviour]) / roads.skim(roads.time).mean()
        return loading.logit(roads, trips, theta)
    if behaviour == "probit":
        return loading.probit(roads, trips, random.uniform(0.1, 0.4), random)
    return loading.user_equilibrium(roads, trips)
