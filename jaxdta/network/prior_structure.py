"""What a prior matrix says about its own errors, before any count is seen.

A matrix is a gravity model's smooth structure times each pair's own departure from it. A sample
adds noise to those departures, and a synthetic matrix lacks them.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy import optimize
from scipy.special import expit, gammaln

from jaxdta.network.values import Demand

# With fewer pairs, a sample cannot be told from round numbers, nor a structure from chance.
FEWEST_PAIRS, _FEWEST_SMALL = 50, 10
# Steps of up to this many times the smallest are whole multiples of it if within this much.
_MOST_MULTIPLE, _WHOLE = 5.5, 0.15
# Real matrices have at least these relative spreads: of cells about their structure, and of zones.
_REAL_ROUGHNESS, _REAL_SPREAD = 0.25, 0.3
_SWEEPS = 15
# Shares of the mean cell and of all trips below which noise, and unseen trips, do not matter.
_SLIGHT_NOISE, _FEW_UNSEEN = 0.01, 0.001


class Layout(NamedTuple):
    """The positions of each pair's zones among all zones, and of its way `back`, or else -1."""

    origin: Int[np.ndarray, " pair"]
    destination: Int[np.ndarray, " pair"]
    back: Int[np.ndarray, " pair"]

    @classmethod
    def of(cls, pairs: Demand) -> "Layout":
        codes, zones = pd.factorize(np.concatenate([pairs.origin, pairs.destination]))
        origin, destination = codes.reshape(2, -1)
        there, back = origin * len(zones) + destination, destination * len(zones) + origin
        return cls(origin, destination, pd.Index(there).get_indexer(pd.Index(back)))


def structure(
    trips: Float[np.ndarray, " pair"],
    layout: Layout,
    log_cost: Float[np.ndarray, " pair"],
    unseen: float = 0.0,
) -> Float[np.ndarray, " pair"]:
    """The gravity model with Tanner's deterrence that fits the trips, and `unseen` more a zone."""
    features = np.stack([log_cost, np.exp(log_cost)])
    fitted = np.full(len(trips), trips.mean())
    for _ in range(_SWEEPS):
        centred = features - (features @ fitted / fitted.sum())[:, None]
        step = np.linalg.lstsq(centred * fitted @ centred.T, centred @ (trips - fitted))[0]
        fitted *= np.exp(np.clip(step @ centred, -1, 1))
        for zone in layout[:2]:
            ends = np.bincount(zone, trips) + unseen
            fitted *= ends[zone] / np.bincount(zone, fitted)[zone].clip(1e-300)
    return fitted.clip(1e-9 * trips.mean())


def smoothness(
    trips: Float[np.ndarray, " pair"], layout: Layout, log_cost: Float[np.ndarray, " pair"]
) -> float:
    """From 0, if the cells depart from their structure as far as real ones do, up to 1."""
    if len(trips) < FEWEST_PAIRS:
        return 0.0
    smooth = structure(trips, layout, log_cost)
    roughness = np.sum((trips - smooth) ** 2 / smooth) / trips.sum()
    return max(1 - float(roughness) / _REAL_ROUGHNESS**2, 0.0)


def evenness(trips: Float[np.ndarray, " pair"], layout: Layout) -> float:
    """From 0, if the zones' sizes differ as real ones do, up to 1."""
    if len(trips) < FEWEST_PAIRS:
        return 0.0
    sizes = (pd.Series(trips).groupby(zone).mean() for zone in (layout.origin, layout.destination))
    return max(1 - max(float(np.std(size) / np.mean(size)) for size in sizes) / _REAL_SPREAD, 0.0)


def resolution(trips: Float[np.ndarray, " pair"]) -> float:
    """The smallest cell, if zeros are likely to hide trips below it, and otherwise 0.

    As Good and Turing showed, they hide about as many as there are in the smallest cells.
    """
    if len(seen := trips[trips > 0]) < _FEWEST_SMALL:
        return 0.0
    smallest = float(seen.min())
    number = np.sum(seen < 2 * smallest)
    hiding = number >= _FEWEST_SMALL and smallest * number > _FEW_UNSEEN * seen.sum()
    return smallest if hiding else 0.0


def without_sampling_noise(
    trips: Float[np.ndarray, " pair"], layout: Layout, log_cost: Float[np.ndarray, " pair"]
) -> tuple[Float[np.ndarray, " pair"], Float[np.ndarray, " pair"]]:
    """Each pair's mean trips given the whole matrix, and their relative variance."""
    if len(trips) < FEWEST_PAIRS:
        return trips, np.zeros(len(trips))
    factor = expansion_factor(trips, layout)
    if not (unit := max(factor, resolution(trips) * (not trips.all()))):
        return trips, np.zeros(len(trips))
    mean, shape = expected_sample(trips / unit, layout, log_cost)
    own = np.where(trips > 0, factor, unit)
    return (own * shape + trips) / (own * shape / (unit * mean) + 1), own / (own * shape + trips)


def expansion_factor(trips: Float[np.ndarray, " pair"], layout: Layout) -> float:
    """The trips that one sampled trip stands for, or 0 if the matrix is no sample.

    It is the step between an origin's values. Rounding leaves steps too, so it is at most the noise
    that the differences between the two directions allow.
    """
    order = np.lexsort((trips, layout.origin))
    origin, step = layout.origin[order], np.diff(trips[order])
    within = (np.diff(origin) == 0) & (step > 1e-6 * trips[order][1:])
    if not within.any():
        return 0.0
    by_origin = pd.Series(step[within]).groupby(origin[1:][within])
    multiple = step[within] / by_origin.transform("min").to_numpy()
    multiple = np.delete(multiple, by_origin.idxmin().to_numpy())
    whole = abs(multiple - multiple.round())[multiple < _MOST_MULTIPLE] < _WHOLE
    if 3 * whole.sum() <= 2 * len(whole):
        return 0.0
    factor = float(by_origin.min().median())
    there, back = trips[layout.back >= 0], trips[layout.back[layout.back >= 0]]
    # Pairs in which the sample saw nothing may have been given a seed.
    if (seen := np.maximum(there, back) > factor / 2).any():
        factor = min(factor, float(np.mean((there - back)[seen] ** 2 / (there + back)[seen])))
    return factor if factor > _SLIGHT_NOISE * trips[trips > 0].mean() else 0.0


def expected_sample(
    sample: Float[np.ndarray, " pair"], layout: Layout, log_cost: Float[np.ndarray, " pair"]
) -> tuple[Float[np.ndarray, " pair"], Float[np.ndarray, " pair"]]:
    """The mean and shape of a gamma law for each pair's Poisson rate, from the other pairs."""
    smooth = structure(sample, layout, log_cost, unseen=0.5)
    alone, of_zones = smooth.copy(), 0.0
    for zone in layout[:2]:
        seen, fitted = (np.bincount(zone, values)[zone] - values + 1 for values in (sample, smooth))
        alone, of_zones = alone * seen / fitted, of_zones + 1 / seen

    def law(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        relative, clumped = np.exp(parameters[:2])
        shape = 1 / (of_zones + relative + clumped / alone)
        departure = (shape + sample) / (shape + alone) - 1
        of_back = np.where(layout.back < 0, 0, departure[layout.back])
        return alone * (1 + expit(parameters[2]) * of_back), shape

    def misfit(parameters: np.ndarray) -> float:
        mean, shape = law(parameters)
        density = gammaln(sample + shape) - gammaln(shape) - shape * np.log1p(mean / shape)
        density -= sample * np.log1p(shape / mean)
        return (np.sum((parameters - start) ** 2) / 8 - density.sum()) / len(sample)

    start = np.array([-1.5, -1.5, 0.0])
    return law(optimize.minimize(misfit, start, method="L-BFGS-B", bounds=[(-9, 5)] * 3).x)
