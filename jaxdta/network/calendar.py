"""When counts were taken, and which days come next."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Int, Shaped

_WEEK, _WORKING_WEEK = 7, 5
# Dates that span less than this do not show which days of the week are ever counted.
_TELLING_SPAN = 14


@dataclass(frozen=True, eq=False)
class Calendar:
    """Day labels in their series. `time` counts days; if `dated`, from 1 January 1970."""

    series: Int[np.ndarray, " day"]
    time: Int[np.ndarray, " day"]
    dated: bool

    @classmethod
    def of(
        cls, days: Shaped[np.ndarray, " day"], series: Shaped[np.ndarray, " day"] | None = None
    ) -> "Calendar":
        """Labels that are neither ISO dates nor whole numbers are taken as consecutive days."""
        labels = pd.Series(days, dtype=object)
        codes = np.zeros(len(days), int) if series is None else pd.factorize(series)[0]
        dates = pd.to_datetime(labels, format="%Y-%m-%d", errors="coerce")
        time, dated = labels.groupby(codes).cumcount().to_numpy(), bool(dates.notna().all())
        if dated:
            time = dates.to_numpy().astype("datetime64[D]").astype(int)
        elif labels.str.fullmatch(r"-?\d{1,15}").all():
            time = labels.astype(int).to_numpy()
        return cls(codes, time, dated)

    @property
    def order(self) -> Int[np.ndarray, " day"]:
        """The days' positions, by series and then by time."""
        return np.lexsort((self.time, self.series))

    @property
    def weekday(self) -> Int[np.ndarray, " day"]:
        return weekday_of(self.time)

    @property
    def skips_weekends(self) -> bool:
        """Whether the dates span a weekend and none falls on one."""
        working = self.dated and (self.weekday < _WORKING_WEEK).all()
        return bool(working and (self.gaps(True) != self.gaps(False)).any())

    @property
    def mixes_weekends(self) -> bool:
        """Whether some dates fall on a weekend, and some do not."""
        return self.dated and len(np.unique(self.weekday < _WORKING_WEEK)) > 1

    def gaps(self, working_days: bool = False) -> Int[np.ndarray, " day"]:
        """In `order`, the days or working days since the day before; 0 where a series begins."""
        time, series = _ticks(self.time[self.order], working_days), self.series[self.order]
        return np.where(np.diff(series, prepend=-1) == 0, np.diff(time, prepend=0), 0)

    def following(
        self, days: int, working_days: bool = False
    ) -> tuple[Int[np.ndarray, " next"], Int[np.ndarray, " next"]]:
        """The `time` of the days after the last series, and how far ahead of its end each is.

        Days of the week on which nothing was ever counted are passed over. Over a short span, any
        working day stands for the others, but a Saturday or a Sunday only for itself.
        """
        last = self.time[self.order[-1]]
        time = last + np.arange(1, _WEEK * days + 1)
        if self.dated and np.ptp(self.time) >= _TELLING_SPAN:
            time = time[np.isin(weekday_of(time), self.weekday)]
        elif self.dated:
            time = time[np.isin(_day_type(time), _day_type(self.time))]
        return time[:days], _ticks(time[:days], working_days) - _ticks(last, working_days)


def weekday_of(time: Int[np.ndarray, " day"]) -> Int[np.ndarray, " day"]:
    """Monday is 0. The first of January 1970 was a Thursday."""
    return (time + 3) % _WEEK


def _day_type(time: Int[np.ndarray, " day"]) -> Int[np.ndarray, " day"]:
    """One number for all working days, and one each for Saturday and Sunday."""
    return np.maximum(weekday_of(time), _WORKING_WEEK - 1)


def _ticks(time: Int[np.ndarray, " *day"], working_days: bool) -> Int[np.ndarray, " *day"]:
    return np.busday_count("1970-01-01", time.astype("datetime64[D]")) if working_days else time
