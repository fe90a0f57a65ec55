"""Arrange a static fit's counts and times for the day-to-day fit that starts from it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxdta.errors import InputError
from jaxdta.inference.learning.variation import Series
from jaxdta.model.autoregression import Autoregression
from jaxdta.network.calendar import Calendar
from jaxdta.network.values import Counts
from jaxdta.workflows.fitting.calibration import Calibration
from jaxdta.workflows.fitting.plain_counts import UsedCounts
from jaxdta.workflows.given.periods import Period

# The modes come from a dense matrix over all links, and the filter is cubic in the counted ones.
MAX_LINKS, MAX_COUNTED = 6_000, 2_000
_FEWEST_DAYS = 5
# The rates are fitted to as many readings as keep days × readings³ near this, and no fewer.
_WORK, _FEWEST_READINGS = 100 * 64**3, 48
_FEEDBACK_SHARE, _LEAST_NOISE = 0.75, 0.01
_TIME_ROUNDING = 1e-3


def check_periods(periods: Sequence[Period]) -> None:
    for period in periods:
        counts, n_links = period.counts, period.n_links
        if n_links > MAX_LINKS or len(counts.links) > MAX_COUNTED:
            raise InputError(
                f"--dynamics learning takes at most {MAX_LINKS:,} links, {MAX_COUNTED:,} of them "
                f"counted, not {n_links:,} and {len(counts.links):,}. Cut them to the study area."
            )
        if np.count_nonzero(Calendar.of(counts.days, counts.series).gaps()) < _FEWEST_DAYS - 1:
            raise InputError(
                f"--dynamics learning needs counts on {_FEWEST_DAYS} days or more of a series. "
                "Give more days, or leave the option out."
            )


def fitted_series(fit: Calibration, counts: Counts, used: UsedCounts, calendar: Calendar) -> Series:
    """The counts that the static fit used, then any travel times in units of perceived cost."""
    links, values, least = used.links, used.values, used.least_variance
    if (times := fit.period.times) is not None:
        of_days = pd.DataFrame(times.values, _labels(times)).reindex(_labels(counts)).to_numpy()
        kept = np.isin(times.links, fit.period.study.congestible) & (
            np.isfinite(of_days).sum(0) > 1
        )
        mode = fit.solution.estimate.mode
        factor = np.exp(fit.of_links(mode.cost_error) - mode.parameters["time_scale"])
        of_days = (of_days * factor[times.links])[:, kept]
        links, values = np.append(links, times.links[kept]), np.hstack([values, of_days])
        least = np.append(least, (_TIME_ROUNDING * np.nanmean(of_days, axis=0)) ** 2)
    timed = np.arange(len(links)) >= len(used.links)
    return Series(links, timed, values[calendar.order], calendar.gaps(), least)


def _labels(counts: Counts) -> pd.MultiIndex:
    series = np.full(len(counts.days), "") if counts.series is None else counts.series
    return pd.MultiIndex.from_arrays([series, counts.days])


def telling_readings(model: Autoregression, series: Series) -> Int[np.ndarray, " kept"]:
    """As many readings as can be afforded: most for their feedback, then counts of all sizes."""
    days, n = series.values.shape
    most = max(_FEWEST_READINGS, round((_WORK / days) ** (1 / 3)))
    if n <= most:
        return np.arange(n)
    seen = np.isfinite(series.values).mean(axis=0)
    chosen = _showing_feedback(model, series, seen, round(_FEEDBACK_SHARE * most))
    rest = np.setdiff1d(np.flatnonzero(~series.timed), chosen)
    rest = rest[seen[rest] >= seen[rest].max(initial=0) / 2]
    rest = rest[np.argsort(np.nanmean(series.values[:, rest], axis=0), kind="stable")]
    places = np.linspace(0, len(rest) - 1, min(most - len(chosen), len(rest)))
    return np.union1d(chosen, rest[places.round().astype(int)])


def _showing_feedback(
    model: Autoregression, series: Series, seen: Float[np.ndarray, " reading"], most: int
) -> Int[np.ndarray, " chosen"]:
    """Take in turn the reading that says most that is new of the modes' flows and of their pull."""
    n, feedback = model.n_modes, np.asarray(model.modes.feedback)
    joint, response = np.asarray(model.covariance), np.asarray(model.response)
    of_flow, of_modes = np.diag(joint)[n:], np.diag(joint)[:n] + np.finfo(float).tiny
    signal = np.hstack([joint[n:, :n] * feedback / of_modes**0.5, response[n:] * feedback**0.5])
    # A reading that is often missing counts as a noisy one.
    total = np.maximum(np.nanvar(series.values, axis=0), of_flow) + series.least_variance
    covariance = joint[n:, n:] + np.diag(total * (_LEAST_NOISE + 1 / seen) - of_flow)
    chosen: list[int] = []
    while len(chosen) < most:
        gain = np.sum(signal**2, axis=1) / np.maximum(np.diag(covariance), _LEAST_NOISE * total)
        gain[chosen] = 0
        if gain[best := int(gain.argmax())] == 0:
            break
        weight = covariance[best] / covariance[best, best]
        signal, covariance = (part - np.outer(weight, part[best]) for part in (signal, covariance))
        chosen.append(best)
    return np.array(chosen, int)
