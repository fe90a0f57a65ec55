"""Find the days and single counts that are too odd to be typical traffic.

Dead and stuck detectors go first, since they may be most of a link's days. Any other count is about
its link's level times its day's. What is left, on a square-root scale, is a mixture of Student's t
and of faults that could be anything. The tails and the share of faults are learned, so clean counts
lose nothing.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Shaped
from scipy.special import gammaln

from jaxdta.network.calendar import Calendar
from jaxdta.network.day_effects import DayEffects, day_effects
from jaxdta.network.detector_faults import NORMAL_MAD, DetectorFaults, detector_faults
from jaxdta.network.values import Counts

# Fewer values than this cannot show which of them is odd.
_FEWEST = 5
# A link's own scatter counts for its days, and that of links of its size for this many more.
_BORROWED_DAYS = 10
_TAIL_DEGREES = (3, 5, 10, 30)
_ODD_DAY_SHARE = 0.5
_BUSY = 50


@dataclass(frozen=True, eq=False)
class Screening:
    """`counts` are those kept, less their day effects. The arrays cover all the days given.

    `odd_count` marks every count that was set aside, for whatever reason.
    """

    counts: Counts
    effects: DayEffects
    odd_day: Bool[np.ndarray, " day"]
    odd_count: Bool[np.ndarray, "day counted"]
    expected: Float[np.ndarray, "day counted"]
    faults: DetectorFaults

    def reasons(self) -> Shaped[np.ndarray, " set_aside"]:
        """Why each count was set aside, by day and then by link."""
        day, link = np.nonzero(self.odd_count)
        causes = [self.faults.dead[day, link], self.faults.stuck[day, link], self.odd_day[day]]
        return np.select(causes, ["dead detector", "stuck detector", "odd day"], "odd count")


def screen(counts: Counts) -> Screening:
    seen = ~np.isnan(counts.values)
    # A day of nothing but zeros on a busy network is an outage, however many such days there are.
    totals = np.nansum(counts.values, axis=1)
    usual_total = seen @ np.nanmean(counts.values, axis=0)
    outage = (totals == 0) & (usual_total > _BUSY)
    values = np.where(outage[:, None], np.nan, counts.values)
    faults = detector_faults(values, Calendar.of(counts.days, counts.series))
    faulty = faults.dead | faults.stuck
    # A link that is stuck throughout keeps one count, which may be its last true reading.
    throughout = np.flatnonzero(faulty.any(axis=0) & ~((values > 0) & ~faulty).any(axis=0))
    faulty[faults.stuck[:, throughout].argmax(axis=0), throughout] = False
    # Only the fit can judge a link that never counts anything, and it says nothing of the days.
    values = np.where(faulty | ~(values > 0).any(axis=0), np.nan, values)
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
    judged = (~np.isnan(values)).sum(axis=1)
    odd_day |= odd_count.sum(axis=1) > np.maximum(_ODD_DAY_SHARE * judged, _FEWEST)
    odd_count = seen & (odd_count | odd_day[:, None])
    # A link keeps its odd counts if it would otherwise have none.
    odd_count = faulty | odd_count & (seen & ~odd_count & ~faulty).any(axis=0)
    kept = counts.select(seen & ~odd_count, counts.values / usual[:, None])
    return Screening(kept, effects, odd_day, odd_count, expected, faults)


def _levels(
    values: Float[np.ndarray, "day counted"],
) -> tuple[Float[np.ndarray, " counted"], Float[np.ndarray, " day"]]:
    """Median polish. A day's level comes from the busier links, and is NaN if it has too few."""
    link_level = np.nan_to_num(np.nanmedian(values, axis=0))
    repeated = (~np.isnan(values)).sum(axis=0) >= _FEWEST
    quiet = np.quantile(link_level[repeated], 0.25) if repeated.any() else 0
    telling = repeated & (link_level > max(quiet - 1, 0))
    day_level = np.full(len(values), np.nan)
    if telling.sum() < _FEWEST:
        return link_level, day_level
    for _ in range(3):
        ratio = values[:, telling] / np.maximum(link_level[telling], 0.5)
        enough = (~np.isnan(ratio)).sum(axis=1) >= _FEWEST
        day_level = np.where(enough, np.nanmedian(ratio, axis=1), np.nan)
        link_level = np.nanmedian(values / np.where(day_level > 0, day_level, 1)[:, None], axis=0)
    return np.nan_to_num(link_level), day_level


def _odd_counts(
    values: Float[np.ndarray, "day counted"], expected: Float[np.ndarray, "day counted"]
) -> Bool[np.ndarray, "day counted"]:
    number = (~np.isnan(values)).sum(axis=0)
    # Where most counts are zeros, the median is no level by which to judge the others.
    judged = (number >= _FEWEST) & (2 * (values > 0).sum(axis=0) > number)
    odd = np.zeros(values.shape, bool)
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
