"""Arrange a static fit's counts and times for the day-to-day fit that starts from it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Int

from jaxdta.errors import InputError
from jaxdta.inference.variation import Series
from jaxdta.model.autoregression import Autoregression
from jaxdta.network.calendar import Calendar
from jaxdta.network.values import Counts
from jaxdta.workflows.calibration import Calibration
from jaxdta.workflows.periods import Period
from jaxdta.workflows.plain_counts import UsedCounts

# The modes come from a dense matrix over all links, and the filter is cubic in the counted ones.
MAX_LINKS, MAX_COUNTED = 6_000, 2_000
_FEWEST_DAYS = 5
# The rates are fitted to as many readings as keep days × readings³ near this, and no fewer.
_WORK, _FEWEST_READINGS = 100 * 80**3, 48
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
    """As many readings as can be afforded: half for their feedback, half counts of all sizes."""
    days, n = series.values.shape
    most = max(_FEWEST_READINGS, round((_WORK / days) ** (1 / 3)))
    if n <= most:
        return np.arange(n)
    seen = np.isfinite(series.values).sum(axis=0)
    of_modes, response = np.diag(model.covariance)[: model.n_modes], np.asarray(model.response)
    variance = np.nanvar(series.values, axis=0) + np.diag(model.covariance)[model.n_modes :]
    signal = (
        (seen - 1)
        * (response[model.n_modes :] ** 2 @ of_modes)
        / (variance + series.least_variance)
    )
    strongest = np.argsort(-signal, kind="stable")[: most // 2]
    rest = np.setdiff1d(np.flatnonzero(~series.timed), strongest)
    rest = rest[seen[rest] >= np.median(seen[rest]) / 2] if len(rest) else rest
    rest = rest[np.argsort(np.nanmean(series.values[:, rest], axis=0), kind="stable")]
    places = np.linspace(0, len(rest) - 1, min(most - len(strongest), len(rest)))
    return np.union1d(strongest, rest[places.round().astype(int)])
