"""The ways in which a prior matrix is wrong."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from scripts.proving_ground.loading import user_equilibrium
from scripts.proving_ground.matrices import deterrence, lognormal_errors
from scripts.proving_ground.rivals import spiess
from scripts.proving_ground.roads import Roads


class Travel(NamedTuple):
    """The true `trips`, and those of another time of day if they are known."""

    roads: Roads
    trips: np.ndarray
    other: np.ndarray | None = None


def sampled(travel: Travel, random: Generator) -> np.ndarray:
    rate = _sampling_rate(travel, random)
    return random.poisson(rate * travel.trips) / rate


def sampled_by_origin(travel: Travel, random: Generator) -> np.ndarray:
    """Each origin has its own rate, which its expansion factor gets only roughly right."""
    roads = travel.roads
    rate = _sampling_rate(travel, random) * random.lognormal(0, 0.6, roads.n_zones)
    expansion = random.lognormal(0, 0.15, roads.n_zones) / rate
    return random.poisson(rate[roads.pairs[0]] * travel.trips) * expansion[roads.pairs[0]]


def seeded_zeros(travel: Travel, random: Generator) -> np.ndarray:
    prior = sampled(travel, random)
    return np.where(prior > 0, prior, random.choice([0.01, 0.1, 1.0]))


def seeded_everywhere(travel: Travel, random: Generator) -> np.ndarray:
    return sampled(travel, random) + random.choice([0.1, 0.5, 1.0])


def gravity(travel: Travel, random: Generator) -> np.ndarray:
    """Balanced by Furness's method to trip ends that are 15% off."""
    roads = travel.roads
    prior = deterrence(roads, random.uniform(0.8, 2.2))
    ends = [
        np.bincount(zone, travel.trips) * random.lognormal(0, 0.15, roads.n_zones) + 0.1
        for zone in roads.pairs
    ]
    for _ in range(30):
        for zone, wanted in zip(roads.pairs, ends, strict=True):
            prior *= (wanted / np.bincount(zone, prior))[zone]
    return prior


def outdated(travel: Travel, random: Generator) -> np.ndarray:
    """Some zones have since grown two to four times, and the rest a little."""
    roads = travel.roads
    growth = np.full(roads.n_zones, random.uniform(1, 1.2))
    grown = random.permutation(roads.n_zones)[: round(random.uniform(0.08, 0.2) * roads.n_zones)]
    growth[grown] = random.uniform(2, 4, len(grown))
    factor = np.maximum(*(growth[zone] for zone in roads.pairs))
    return travel.trips / factor * lognormal_errors(roads, 0.05, 0.15, random)


def length_biased(travel: Travel, random: Generator) -> np.ndarray:
    """As from phones: short trips are missed, origins differ, and small cells are suppressed."""
    roads = travel.roads
    seen = 1 - 0.9 * deterrence(roads, random.uniform(0.7, 2))
    seen *= random.lognormal(0, 0.25, roads.n_zones)[roads.pairs[0]]
    prior = travel.trips * seen * lognormal_errors(roads, 0, 0.2, random)
    prior[prior < np.quantile(prior[prior > 0], random.uniform(0.1, 0.4))] = 0
    return prior * travel.trips.sum() / prior.sum() * random.lognormal(0, 0.15)


def districts(travel: Travel, random: Generator) -> np.ndarray:
    """Zones belong to the nearest of a few centres, and each pair of districts is off as one."""
    roads, number = travel.roads, random.integers(3, 6)
    centres = random.permutation(roads.n_zones)[:number]
    district = roads.square(roads.skim(roads.time))[centres].argmin(axis=0)
    factor = random.lognormal(0, random.uniform(0.3, 0.7), (number, number))
    by_pair = factor[district[roads.pairs[0]], district[roads.pairs[1]]]
    return travel.trips * by_pair * lognormal_errors(roads, 0, 0.12, random)


def other_hours(travel: Travel, random: Generator) -> np.ndarray:
    """The real matrix of other hours, or a symmetric one for the whole day, scaled."""
    roads, prior = travel.roads, travel.other
    if prior is None:
        off_peak = travel.trips * deterrence(roads, 1) * lognormal_errors(roads, 0.4, 0.5, random)
        prior = travel.trips + off_peak * travel.trips.sum() / off_peak.sum()
        prior = prior + roads.reverse(prior)
    return prior * travel.trips.sum() / prior.sum() * random.lognormal(0, 0.15)


def transposed(travel: Travel, random: Generator) -> np.ndarray:
    """The other peak."""
    return travel.roads.reverse(travel.trips) * lognormal_errors(travel.roads, 0.1, 0.2, random)


def nearly_right(travel: Travel, random: Generator) -> np.ndarray:
    return travel.trips * lognormal_errors(travel.roads, 0.02, random.uniform(0.03, 0.1), random)


def lognormal(travel: Travel, random: Generator) -> np.ndarray:
    zone_sd, cell_sd = random.uniform(0.05, 0.35), random.uniform(0.2, 0.8)
    return travel.trips * lognormal_errors(travel.roads, zone_sd, cell_sd, random)


def wrong_units(travel: Travel, random: Generator) -> np.ndarray:
    """A day for an hour, persons for vehicles, and the like."""
    factor = random.choice([0.1, 0.25, 0.5, 1.6, 3, 10])
    return factor * travel.trips * lognormal_errors(travel.roads, 0.1, 0.3, random)


def rounded(travel: Travel, random: Generator) -> np.ndarray:
    unit = travel.trips.mean() * random.uniform(0.3, 1.5)
    prior = travel.trips * lognormal_errors(travel.roads, 0.1, 0.2, random)
    return unit * np.round(prior / unit)


def adjusted(travel: Travel, random: Generator) -> np.ndarray:
    """Already adjusted to older counts on a third of the links."""
    roads = travel.roads
    flow = travel.trips @ user_equilibrium(roads, travel.trips, gap=1e-2)
    links = random.permutation(len(flow))[: len(flow) // 3]
    counts = flow[links] * random.uniform(0.8, 1) * random.lognormal(0, 0.12, len(links))
    return spiess(roads, lognormal(travel, random), links, counts, steps=10)


def flat(travel: Travel, random: Generator) -> np.ndarray:
    return np.full(len(travel.trips), travel.trips.mean() * random.lognormal(0, 0.4))


def _sampling_rate(travel: Travel, random: Generator) -> float:
    """From 1% to 20%, but enough for a hundred trips."""
    return max(random.choice([0.01, 0.03, 0.1, 0.2]), 100 / travel.trips.sum())


PRIORS: dict[str, Callable[[Travel, Generator], np.ndarray] | None] = {
    "sampled": sampled,
    "gravity": gravity,
    "outdated": outdated,
    "seeded-zeros": seeded_zeros,
    "length-biased": length_biased,
    "districts": districts,
    "other-hours": other_hours,
    "nearly-right": nearly_right,
    "no-prior": None,
    "sampled-by-origin": sampled_by_origin,
    "lognormal": lognormal,
    "wrong-units": wrong_units,
    "seeded-everywhere": seeded_everywhere,
    "transposed": transposed,
    "rounded": rounded,
    "adjusted": adjusted,
    "flat": flat,
}
