"""Find the days and single counts that are too odd to be typical traffic.

A count is about its link's level times its day's. What is left, on a square-root scale, is a
mixture of Student's t and of faults that could be anything. The tails and the share of faults are
learned, so clean counts lose nothing.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import gammaln

from jaxdta.network.day_effects import DayEffects, day_effects
from jaxdta.network.values import Counts

# Fewer values than this cannot show which of them is odd.
_FEWEST = 5
# A link's own scatter counts for its days, and that of links of its size for this many more.
_BORROWED_DAYS = 10
_TAIL_DEGREES = (3, 5, 10, 30)
_ODD_DAY_SHARE = 0.5
# The median absolute deviation of a standard normal.
NORMAL_MAD = 0.6745
_BUSY = 50


@dataclass(frozen=True, eq=False)
class Screening:
    """`counts` are those kept, less their day effects. The arrays cover all the days given."""

    counts: Counts
    effects: DayEffects
    odd_day: Bool[np.ndarray, " day"]
    odd_count: Bool[np.ndarray, "day counted"]
    expected: Float[np.ndarray, "day counted"]


def screen(counts: Counts) -> Screening:
    seen = ~np.isnan(counts.values)
    # A day of nothing but zeros on a busy network is an outage, however many such days there are.
    totals = np.nansum(counts.values, axis=1)
    usual_total = seen @ np.nanmean(counts.values, axis=0)
    outage = (totals == 0) & (usual_total > _BUSY)
    values = np.where(outage[:, None], np.nan, counts.values)
    with warnings.catch_warnings():
        # The median of no values is NaN, which is what is wanted here.
        warnings.filterwarnings("ignore", "All-NaN", RuntimeWarning)
        link_level, day_level = _levels(values)
        # With few links a day's level is too rough to judge its counts by, but serves a regression.
        rough = np.nansum(values, axis=1) / np.maximum(~np.isnan(values) @ link_level, 1)
        rough = np.where((seen.sum(axis=0).max() >= _FEWEST) & (rough > 0), rough, np.nan)
        level = np.where(np.isnan(day_level) & bool(counts.covariates), rough, day_level)
        effects = day_effects(counts, np.log(np.maximum(level, 1e-3)))
        usual = np.exp(effects.of_day) / np.exp(effects.of_day).mean()
        expected = np.outer(np.where(np.isnan(day_level), usual, day_level), link_level)
        odd_count = _odd_counts(values, expected)
        odd_day = _odd_levels(day_level / usual, np.median(np.nansum(values, axis=1)))
    odd_day |= outage
    odd_day |= odd_count.sum(axis=1) > np.maximum(_ODD_DAY_SHARE * seen.sum(axis=1), _FEWEST)
    odd_count = seen & (odd_count | odd_day[:, None])
    # A link keeps its counts if it would otherwise have none.
    odd_count &= (seen & ~odd_count).any(axis=0)
    kept = counts.select(seen & ~odd_count, counts.values / usual[:, None])
    return Screening(kept, effects, odd_day, odd_count, expected)


def _levels(
    values: Float[np.ndarray, "day counted"],
) -> tuple[Float[np.ndarray, " counted"], Float[np.ndarray, " day"]]:
    """Median polish. A day's level comes from the busier links, and is NaN if it has too few."""
    link_level = np.nan_to_num(np.nanmedian(values, axis=0))
    repeated = (~np.isnan(values)).sum(axis=0) >= _FEWEST
    telling = repeated & (link_level > max(np.quantile(link_level, 0.25) - 1, 0))
    day_level = np.full(len(values), np.nan)
    if telling.sum() < _FEWEST:
        return link_level, day_level
    for _ in range(3):
        ratio = values[:, telling] / np.maximum(link_level[telling], 0.5)
        enough = (~np.isnan(ratio)).sum(axis=1) >= _FEWEST
        day_level = np.where(enough, np.nanmedian(ratio, axis=1), np.nan)
        link_level = np.nanmedian(values / np.where(day_level > 0, day_level, 1)[:, None], axis=0)
    return link_level, day_level


def _odd_counts(
    values: Float[np.ndarray, "day counted"], expected: Float[np.ndarray, "day counted"]
) -> Bool[np.ndarray, "day counted"]:
    number = (~np.isnan(values)).sum(axis=0)
    judged, odd = number >= _FEWEST, np.zeros(values.shape, bool)
    if not judged.any():
        return odd
    # On this scale a Poisson count has standard deviation 1.
    root, centre = (2 * np.sqrt(part[:, judged] + 3 / 8) for part in (values, expected))
    size, number = np.median(centre, axis=0), number[judged]
    own = np.log(np.maximum(np.nanmedian(abs(root - centre), axis=0) / NORMAL_MAD, 1))
    design = np.column_stack([np.ones(len(size)), np.log(size)])
    trend = design @ np.linalg.lstsq(design, own)[0]
    scale = np.exp((number * own + _BORROWED_DAYS * trend) / (number + _BORROWED_DAYS))
    # A link that scatters more than its peers is not held to their standard.
    scale = np.maximum(scale, np.exp(own))
    odd[:, judged] = _faults((root - centre) / scale, np.maximum(2 * size / scale, 20))
    return odd


def _odd_levels(level: Float[np.ndarray, " day"], total: float) -> Bool[np.ndarray, " day"]:
    if np.isfinite(level).sum() < _FEWEST:
        return np.zeros(len(level), bool)
    residual = level / max(float(np.nanmedian(level)), 1e-3) - 1
    # A few per cent up or down is never odd, nor is what chance does to a small total.
    least = max(0.03, 2 / np.sqrt(total + 1))
    scale = max(float(np.nanmedian(abs(residual))) / NORMAL_MAD, least)
    return _faults(residual / scale, np.maximum(2 / scale, 20))


def _faults(
    standard: Float[np.ndarray, " *value"], width: Float[np.ndarray, " *#value"]
) -> Bool[np.ndarray, " *value"]:
    """Mark values more likely to be faults, which are uniform over `width`, than Student's t."""
    seen = np.isfinite(standard)
    square, of_fault = standard[seen] ** 2, 1 / np.broadcast_to(width, standard.shape)[seen]
    best, odd = -np.inf, np.zeros(standard.shape, bool)
    for degrees in _TAIL_DEGREES:
        peak = np.exp(gammaln((degrees + 1) / 2) - gammaln(degrees / 2)) / np.sqrt(degrees * np.pi)
        usual, share = peak * (1 + square / degrees) ** (-(degrees + 1) / 2), 0.02
        density = chance = usual
        for _ in range(20):
            density = share * of_fault + (1 - share) * usual
            chance = share * of_fault / density
            # The prior is worth 20 values, with a fiftieth of them faults.
            share = min((chance.sum() + 0.4) / (len(chance) + 20), 0.2)
        if (fit := np.log(density).sum()) > best:
            best, odd[seen] = fit, chance > 0.5
    return odd
