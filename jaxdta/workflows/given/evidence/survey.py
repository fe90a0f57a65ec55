"""Reported trips: origin, destination, count."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from jaxdta.errors import InputError
from jaxdta.io.evidence import check_zones, column_values, count_table, row_days
from jaxdta.io.table import Table
from jaxdta.network.checks import combined_codes
from jaxdta.network.values import Demand, mean_demand
from jaxdta.workflows.given.evidence_kinds import Evidence
from jaxdta.workflows.given.matching import matched
from jaxdta.workflows.given.study import Study
from jaxdta.workflows.notes import warn

_ENDS = ("origin", "destination")
# Pairs or zones that a survey leaves out were not asked, if they should report this many each.
_TELLING_ABSENCE = 3.0


class Reports(NamedTuple):
    """The trips reported for each pair of a matrix, and which pairs the survey lists."""

    trips: Float[np.ndarray, " pair"]
    listed: Bool[np.ndarray, " pair"]


def _parse(table: Table, demand: Demand) -> dict[str | None, Reports]:
    """Days are added up. A pair with an empty count, on any day, gets NaN."""
    check_zones(table, demand, *_ENDS)
    ends = table.filled("origin"), table.filled("destination")
    known = pd.MultiIndex.from_arrays([demand.origin, demand.destination])
    pair, count = known.get_indexer(pd.MultiIndex.from_arrays(ends)), column_values(table, "count")
    row_days(table, combined_codes(*ends), lambda at: f"the pair {ends[0][at]} to {ends[1][at]}")
    if unknown := np.nansum(count[pair < 0]):
        table.warn(f"{unknown:,.6g} reported trips are not used: the prior lacks their pairs.")
    found, (period, labels) = {}, table.groups("period")
    for at, label in enumerate([None] if labels is None else labels):
        rows = (period == at) & (pair >= 0)
        listed = np.isin(np.arange(len(known)), pair[rows])
        trips = np.bincount(pair[rows], count[rows], len(known))
        found[label] = Reports(np.where(listed, trips, np.nan), listed)
    return found


def usable_surveys(
    found: Mapping[str | None, Reports], studies: Sequence[Study], labels: Sequence[str | None]
) -> tuple[list[Float[np.ndarray, " pair"] | None], int]:
    """Each period's reports, and how many periods share them: all, if the survey names none."""
    if None in found:
        whole = replace(studies[0], demand=mean_demand([study.demand for study in studies]))
        return [_usable(whole, *found[None]) / len(labels)] * len(labels), len(labels)
    by_period = zip(studies, matched(found, labels, "survey"), strict=True)
    return [own and _usable(study, *own) for study, own in by_period], 1


def _usable(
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


EVIDENCE = Evidence(
    open=partial(count_table, labels=_ENDS), parse=_parse, basis="demand", zone_columns=_ENDS
)
