"""The parts of travel times, traces and a survey that a study can use. The rest are named."""

import numpy as np
from jaxtyping import Bool, Float

from jaxdta.errors import InputError, name_some
from jaxdta.network.values import Counts, Demand
from jaxdta.workflows.given.study import GivenRoutes, Study
from jaxdta.workflows.running import warn

# Times this far from the free-flow times, on the quickest links, are in other units.
_OTHER_UNITS = 8.0
_QUICKEST = 0.1
# Pairs or zones that a survey leaves out were not asked, if they should report this many each.
_TELLING_ABSENCE = 3.0


def usable_times(study: Study, times: Counts | None, counts: Counts) -> Counts | None:
    """Positive times on timed links, from the counts' days if they have any in common."""
    if times is None:
        return None
    if not len(study.congestible):
        raise InputError("--times needs links whose time rises with flow. Give them a capacity.")
    free = study.network.free_flow_time[times.links]
    keep = (times.values > 0) & (free > 0) & np.isfinite(free)
    if (unfit := (np.isfinite(times.values) & ~keep).any(axis=0)).any():
        ids = name_some(study.network.link_ids[times.links[unfit]])
        warn(
            f"Travel times of 0, or on links that are closed or take no time, are not used: {ids}."
        )
    counted = np.isin(times.days, counts.days)
    # A lone day's label may be one that the reader made up.
    if keep[counted].any() and not counted.all() and counts.days.tolist() != ["1"]:
        warn(
            f"Travel times on days without counts are not used: {name_some(times.days[~counted])}."
        )
        keep &= counted[:, None]
    if not keep.any():
        raise InputError("--times has no travel time that can be used. Give some above 0.")
    times = times.select(keep)
    ratio = np.quantile(
        np.nanmedian(times.values, axis=0) / study.network.free_flow_time[times.links], _QUICKEST
    )
    if not 1 / _OTHER_UNITS < ratio < _OTHER_UNITS:
        raise InputError(
            f"Even on the quickest links the travel times are {ratio:.3g} times the free-flow "
            "times. Give both in the same unit."
        )
    return times


def usable_traces(
    given: GivenRoutes, traced: Float[np.ndarray, " given"]
) -> Float[np.ndarray, " usable"]:
    idle = np.setdiff1d(np.flatnonzero(traced), given.positions)
    if len(idle):
        warn(
            "Traces on these routes are not used, since they are closed or their pair has no "
            f"trips: {name_some(given.routes.route_ids[idle])}."
        )
    return traced[given.positions]


def usable_survey(
    study: Study, reported: Float[np.ndarray, " given"], listed: Bool[np.ndarray, " given"]
) -> Float[np.ndarray, " pair"]:
    """A pair that is not listed reported no trips, unless too many would have to be missing."""
    if unused := np.nansum(np.delete(reported, study.pairs)):
        warn(
            f"{unused:,.6g} surveyed trips are not used: they stay in a zone, or their prior is 0."
        )
    reported, absent, prior = reported[study.pairs], ~listed[study.pairs], study.trips
    if not np.nansum(reported):
        raise InputError("The survey reports no trips between zones. Give some, or leave it out.")
    asked = _in_surveyed_zones(study.travelling, reported, absent)
    expected = prior[absent & asked] * np.nansum(reported) / prior[~np.isnan(reported)].sum()
    if len(expected) and expected.mean() > _TELLING_ABSENCE:
        asked = ~absent
    if (left_out := absent & ~asked).any():
        warn(
            f"The survey lacks {left_out.sum():,} pairs that should have reported trips, so they "
            "are taken as not surveyed. List them with 0 if they reported none."
        )
    return np.where(absent & asked, 0.0, reported)


def _in_surveyed_zones(
    pairs: Demand, reported: Float[np.ndarray, " pair"], absent: Bool[np.ndarray, " pair"]
) -> Bool[np.ndarray, " pair"]:
    """Leave out the zones with no row at all, if on average they should have had several."""
    ends = [np.isin(zone, zone[~absent]) for zone in (pairs.origin, pairs.destination)]
    rate = np.nansum(reported) / pairs.trips[ends[0] & ends[1]].sum()
    asked = np.ones(len(absent), bool)
    for zone, listed in zip((pairs.origin, pairs.destination), ends, strict=True):
        expected = rate * pairs.trips[~listed & asked].sum()
        if expected > _TELLING_ABSENCE * len(set(zone[~listed])):
            asked &= listed
    return asked
