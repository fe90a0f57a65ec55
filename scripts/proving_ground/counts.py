"""Where and when links are counted, how days vary, and how detectors fail."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

# The least and the greatest share of the links that are counted.
EXTENTS = {
    "one-link": (0.0, 0.0),
    "few-links": (0.05, 0.15),
    "some-links": (0.15, 0.6),
    "all-links": (1.0, 1.0),
}
DAYS = {"1-day": 1, "3-days": 3, "5-days": 5, "20-days": 20, "60-days": 60, "years": 3}
LASTING_FAULTS = ("dead", "stuck", "doubled", "swapped")
OUTAGES = ("zero-runs", "gaps")


class Noise(NamedTuple):
    """Relative standard deviations, but for `dispersion`, a pair's variance over its mean."""

    dispersion: float
    pair_sd: float
    day_sd: float
    detector_sd: float
    lasting_sd: float


def draw_noise(random: Generator) -> Noise:
    return Noise(*random.uniform([1, 0, 0.01, 0, 0], [3, 0.15, 0.07, 0.04, 0.05]))


def choose_links(
    extent: str, flow: np.ndarray, connector: np.ndarray, random: Generator
) -> np.ndarray:
    """Busy roads are counted more often, and connectors only if all links are."""
    if extent == "all-links":
        return np.arange(len(flow))
    roads = np.flatnonzero(~connector & (flow >= 1))
    share = random.uniform(*EXTENTS[extent])
    number = 1 if extent == "one-link" else max(4, round(share * len(roads)))
    weight = flow[roads] ** random.uniform(0, 1)
    return np.sort(random.choice(roads, number, replace=False, p=weight / weight.sum()))


def draw_calendar(kind: str, n_links: int, random: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Weekdays, and the level of demand on each day and link: NaN where it is not counted.

    Over "years" each link is counted in one of three, and the truth is the middle year's.
    """
    if kind != "years":
        return np.busday_offset("2024-03-05", np.arange(DAYS[kind])), np.ones((DAYS[kind], n_links))
    year = np.arange(-1, 2)
    growth = random.uniform(1.03, 1.12) ** year
    own = random.permutation(n_links) % 3 == np.arange(3)[:, None]
    return np.busday_offset("2024-03-05", 260 * year), np.where(own, growth[:, None], np.nan)


def draw_counts(
    trips: np.ndarray, shares: np.ndarray, n_days: int, noise: Noise, random: Generator
) -> np.ndarray:
    """Readings by day and link, before rounding and lasting errors."""
    mean = trips * random.lognormal(0, noise.day_sd, (n_days, 1)) + 1e-9
    excess = (noise.dispersion - 1) / mean + noise.pair_sd**2
    travelling = random.poisson(random.gamma(1 / excess, mean * excess))
    # Route choice adds binomial variance, which is drawn for each link by itself.
    flow = random.normal(travelling @ shares, np.sqrt(travelling @ np.abs(shares * (1 - shares))))
    return np.maximum(flow, 0) * random.lognormal(0, noise.detector_sd, flow.shape)


def add_faults(kind: str, values: np.ndarray, random: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Spoil up to a quarter of the detectors. `values` is by period, day and link.

    Returns the new values, and which detectors gave wrong readings.
    """
    _, n_days, n_links = values.shape
    spoilt, faulty = values.copy(), np.zeros(n_links, dtype=bool)
    if kind == "no-fault":
        return spoilt, faulty
    number = max(1, int(random.uniform(0.05, 0.25) * n_links))
    order = random.permutation(n_links).tolist()
    while number > 0:
        fault = random.choice(LASTING_FAULTS) if kind == "mixed-faults" else kind
        hit = [order.pop() for _ in range(1 + (fault == "swapped"))]
        link, number = hit[0], number - len(hit)
        faulty[hit] = fault != "gaps"
        if fault == "dead":
            spoilt[..., link] = 0
        elif fault == "stuck":
            spoilt[..., link] = values.mean() * random.lognormal(-0.5, 0.8)
        elif fault == "doubled":
            spoilt[..., link] *= 2
        elif fault == "swapped":
            spoilt[..., hit] = values[..., hit[::-1]]
        else:
            length = max(1, int(random.uniform(0.2, 0.7) * n_days))
            first = random.integers(n_days - length + 1)
            spoilt[:, first : first + length, link] = 0 if fault == "zero-runs" else np.nan
    return spoilt, faulty
