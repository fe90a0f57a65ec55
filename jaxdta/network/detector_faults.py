"""Find the runs of days on which a detector is dead or stuck.

Either fault is a run of equal values that a sound detector would all but never give. A run of zeros
is judged by its link's positive counts, and any other by how much links of that size vary. Neither
is judged by a statistic that the run itself could drag, so a fault may last for most of the days.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from jaxdta.network.calendar import Calendar

# The median absolute deviation of a standard normal.
NORMAL_MAD = 0.6745
# The prior odds that a fault begins on a given day. A run that is rarer by chance is a fault.
_FAULT_ODDS = 1e-4
# Smaller counts come in bursts too often for any run among them to be telling.
_SIZEABLE = 10
# However large the count, two equal days are not taken for a fault.
_SHORTEST_STUCK = 3
_PEERS = 15
_ROUNDINGS = (1000, 500, 100, 50, 25, 20, 10, 5, 4, 2)


class DetectorFaults(NamedTuple):
    dead: Bool[np.ndarray, "day counted"]
    stuck: Bool[np.ndarray, "day counted"]


def detector_faults(values: Float[np.ndarray, "day counted"], calendar: Calendar) -> DetectorFaults:
    """Mark the faulty runs. A gap does not end a run, and a link of nothing but zeros has none."""
    dead, stuck = np.zeros((2, *values.shape), bool)
    live = np.flatnonzero((values > 0).any(axis=0))
    if len(live) and len(values) > 1:
        own = np.ix_(calendar.order, live)
        dead[own], stuck[own] = _faulty_runs(values[own], calendar.series[calendar.order])
    return DetectorFaults(dead, stuck)


def _faulty_runs(
    values: Float[np.ndarray, "day live"], series: Int[np.ndarray, " day"]
) -> DetectorFaults:
    positive = np.where(values > 0, values, np.nan)
    level, change = _median(positive), _changes(positive, series)
    # Variance over mean. Up to half a step of a typical change is due to rounding.
    step = _rounding(change)
    typical = np.maximum(_median(abs(change)) - step / 2, 0)
    dispersion = typical**2 / (2 * NORMAL_MAD**2 * level)
    of_peers = _among_peers(dispersion, level)

    seen = ~np.isnan(values)
    day, link = np.nonzero(seen.T)[::-1]
    count = values[day, link]
    begins = _changes(values, series)[day, link] != 0
    run = np.cumsum(begins) - 1
    length, value, owner = np.bincount(run), count[begins], link[begins]

    # A run's total is negative binomial, with a variance that allows for the level's own error.
    day_level = np.fmin(_median((positive / level).T), 1)
    mean = np.bincount(run, day_level[day] * level[link])
    ratio = np.fmax(np.fmax(dispersion, of_peers), 1)[owner]
    ratio *= 1 + length / (values > 0).sum(axis=0)[owner]
    log_of_zeros = -mean * np.log(ratio) / (ratio - 1)

    # A repeat is a change of under half a rounding step. It says nothing if most links repeat too.
    variance = 2 * np.nan_to_num(of_peers)[link] * count
    of_repeat = step / np.maximum(np.sqrt(2 * np.pi * variance), step)
    varied = (abs(change) > 0).sum(axis=1) >= (change == 0).sum(axis=1)
    log_of_repeats = np.bincount(run, np.log(of_repeat) * (~begins & varied[day]))

    rare = np.where(value == 0, log_of_zeros, log_of_repeats) < np.log(_FAULT_ODDS)
    telling = np.maximum(value, level[owner]) >= _SIZEABLE
    faulty = np.zeros(values.shape, bool)
    faulty[day, link] = (rare & telling & ((value == 0) | (length >= _SHORTEST_STUCK)))[run]
    return DetectorFaults(faulty & (values == 0), faulty & (values > 0))


def _changes(
    values: Float[np.ndarray, "day live"], series: Int[np.ndarray, " day"]
) -> Float[np.ndarray, "day live"]:
    """Each value less its link's last one in the same series. NaN if there is none."""
    before = pd.DataFrame(values).groupby(series).ffill().groupby(series).shift()
    return values - before.to_numpy()


def _median(values: Float[np.ndarray, "row column"]) -> Float[np.ndarray, " column"]:
    return pd.DataFrame(values).median().to_numpy()


def _among_peers(
    values: Float[np.ndarray, " live"], level: Float[np.ndarray, " live"]
) -> Float[np.ndarray, " live"]:
    """The lower median over the links nearest in level, of those that have a value."""
    known = np.flatnonzero(~np.isnan(values))
    if not len(known):
        return values
    known, width = known[np.argsort(level[known])], min(_PEERS, len(known))
    windows = np.lib.stride_tricks.sliding_window_view(values[known], width)
    first = np.clip(np.searchsorted(level[known], level) - width // 2, 0, len(windows) - 1)
    return np.quantile(windows, 0.5, axis=1, method="lower")[first]


def _rounding(change: Float[np.ndarray, "day live"]) -> int:
    """The step in which most counts change. Changes show it even if the counts have an offset."""
    moves = change[abs(change) > 0]
    return next((step for step in _ROUNDINGS if np.sum(moves % step == 0) > 0.75 * len(moves)), 1)
