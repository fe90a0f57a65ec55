"""True matrices, which no gravity model fits exactly."""

import numpy as np

from scripts.proving_ground.roads import Roads

MATRICES = ("lumpy", "tidal", "sparse")


def draw_matrix(kind: str, roads: Roads, random: np.random.Generator) -> np.ndarray:
    origin, destination = roads.pairs
    homes = random.lognormal(0, random.uniform(0.4, 0.9), roads.n_zones)
    if kind == "tidal":
        jobs = random.lognormal(0, random.uniform(0.8, 1.3), roads.n_zones)
    else:
        jobs = homes * random.lognormal(0, 0.2, roads.n_zones)
    trips = homes[origin] * jobs[destination] * deterrence(roads, random.uniform(0.5, 2.5))
    # Ties between places are mostly mutual, and a few are very strong.
    own = np.clip(random.standard_t(5, len(trips)), -4, 4)
    mutual = random.uniform(0.3, 1)
    affinity = (own + mutual * roads.reverse(own)) / np.hypot(1, mutual)
    trips *= np.exp(random.uniform(0.25, 0.6) * affinity)
    if kind == "tidal":
        trips += random.uniform(0.05, 0.3) * roads.reverse(trips)
    if kind == "sparse":
        trips *= random.gamma(0.7, size=len(trips))
        return random.poisson(trips * random.uniform(5, 20) / trips.mean()).astype(float)
    return trips * np.exp(random.uniform(np.log(20), np.log(200))) / trips.mean()


def later_period(roads: Roads, trips: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Mostly the way back, at another level."""
    back = random.uniform(0.5, 0.9)
    mixed = back * roads.reverse(trips) + (1 - back) * trips
    return mixed * random.uniform(0.6, 1.15) * lognormal_errors(roads, 0.1, 0.2, random)


def deterrence(roads: Roads, decay: float) -> np.ndarray:
    """`decay` is per mean free-flow time between zones."""
    time = roads.skim(roads.time)
    return np.exp(-decay * time / time.mean())


def lognormal_errors(
    roads: Roads, zone_sd: float, cell_sd: float, random: np.random.Generator
) -> np.ndarray:
    """Factors of mean one, by origin, destination and cell."""
    origin, destination = roads.pairs
    by_zone = random.normal(-(zone_sd**2) / 2, zone_sd, (2, roads.n_zones))
    by_cell = random.normal(-(cell_sd**2) / 2, cell_sd, len(origin))
    return np.exp(by_zone[0, origin] + by_zone[1, destination] + by_cell)
