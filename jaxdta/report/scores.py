"""Measures of how well flows match counts, and the criteria that modellers judge a fit by."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

GEH_LIMIT = 5
# The share of counted links that should meet each criterion.
TARGET = 0.85


class Criteria(NamedTuple):
    """The number of links judged, and the shares that meet the GEH and the flow criterion."""

    links: int
    geh: float
    flow: float

    @property
    def met(self) -> bool:
        return self.geh >= TARGET and self.flow >= TARGET


def geh(flow: ArrayLike, count: ArrayLike, hours: float) -> np.ndarray:
    """The GEH statistic, which is defined on hourly flows."""
    total = np.add(flow, count)
    return np.sqrt(2 * np.subtract(flow, count) ** 2 / np.where(total == 0, 1, total) / hours)


def geh_band(count: np.ndarray, hours: float) -> tuple[np.ndarray, np.ndarray]:
    """The two flows whose GEH against `count` is at the limit. The lower may be negative."""
    shift = GEH_LIMIT**2 * hours / 4
    reach = np.sqrt(shift**2 + 4 * shift * count)
    return count + shift - reach, count + shift + reach


def within_tolerance(flow: ArrayLike, count: ArrayLike, hours: float) -> np.ndarray:
    """Within 100 an hour of a count under 700, 15% of one up to 2,700, and 400 of one above."""
    hourly = np.divide(count, hours)
    allowed = np.select([hourly < 700, hourly <= 2700], [100, 0.15 * hourly], 400)
    return abs(np.subtract(flow, count)) / hours <= allowed


def criteria(flow: ArrayLike, count: ArrayLike, hours: float) -> Criteria:
    """Judge the entries that have both a flow and a count. With none, the shares are NaN."""
    flow, count = np.asarray(flow, float), np.asarray(count, float)
    known = np.isfinite(flow) & np.isfinite(count)
    if not known.any():
        return Criteria(0, np.nan, np.nan)
    # A linearised prediction can be negative.
    flow, count = np.maximum(flow[known], 0), count[known]
    passes = geh(flow, count, hours) < GEH_LIMIT, within_tolerance(flow, count, hours)
    return Criteria(len(flow), *(float(passed.mean()) for passed in passes))


def covers(intervals: pd.DataFrame, truth: ArrayLike) -> np.ndarray:
    """Whether each row's `lower` and `upper` hold the truth. An infinite interval never does."""
    lower, upper = (intervals[end].to_numpy(float) for end in ("lower", "upper"))
    truth = np.asarray(truth, float)
    return np.isfinite(lower) & np.isfinite(upper) & (lower <= truth) & (truth <= upper)


def with_kept_counts(links: pd.DataFrame, hours: float) -> pd.DataFrame:
    """Make `count` and `geh` those of the counts that the fit kept: an outage is not a misfit."""
    if "count_kept" not in links:
        return links
    count = links["count_kept"].fillna(links["count"])
    return links.assign(count=count, geh=geh(links["flow"], count, hours))


def percent_error(flow: ArrayLike, count: ArrayLike) -> float | None:
    """The root mean square error in per cent of the mean count, over the entries that have both."""
    error = np.asarray(np.subtract(flow, count))
    known = ~np.isnan(error)
    if not (total := np.asarray(count)[known].sum()):
        return None
    return float(100 * np.sqrt(np.sum(error[known] ** 2) * known.sum()) / total)
