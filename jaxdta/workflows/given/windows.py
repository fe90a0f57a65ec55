"""The times of day, weekdays and dates that a user chooses."""

import re
from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from jaxdta.errors import InputError
from jaxdta.io.clock import DAY, clock_text, seconds_of

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_EPOCH = date(1970, 1, 1)


class Window(NamedTuple):
    """`start` and `length` are in seconds. A window past midnight belongs to its first day."""

    name: str
    start: int
    length: int


def parse_windows(texts: Sequence[str]) -> list[Window]:
    """Each is 07:00-09:00 or am=07:00-09:00. With none, the window is the whole day."""
    windows = []
    for text in texts or ["00:00-24:00"]:
        name, _, span = text.rpartition("=")
        times = [seconds_of(part) for part in span.split("-")]
        if len(times) != 2 or min(times) < 0 or times[0] in (times[1], DAY):
            raise InputError(f"--window {text}: write two times, as in 07:00-09:00 or am=7-9.")
        name = name.strip() or "-".join(map(clock_text, times))
        if name in (window.name for window in windows):
            raise InputError(f"--window names {name} twice. Give it once.")
        windows.append(Window(name, times[0], (times[1] - times[0]) % DAY or DAY))
    return windows


def chosen_days(
    days: Int[np.ndarray, " day"],
    weekdays: str | None,
    dates: Sequence[str],
    skipped: Sequence[str],
) -> Bool[np.ndarray, " day"]:
    """Mark the days, counted from 1970, that all three choices allow."""
    chosen = ~_within(days, skipped, "--skip-dates")
    if dates:
        chosen &= _within(days, dates, "--dates")
    if weekdays is not None:
        chosen &= np.isin((days + _EPOCH.weekday()) % 7, _weekdays(weekdays))
    return chosen


def _weekdays(text: str) -> list[int]:
    def number(word: str) -> int:
        found = [at for at, day in enumerate(_WEEKDAYS) if day.startswith(word.strip().lower())]
        if len(found) != 1:
            raise InputError(f"--weekdays {text}: write them as mon-fri or tue,wed,thu.")
        return found[0]

    spans = [[number(word) for word in part.split("-", 1)] for part in text.split(",")]
    return [(own[0] + step) % 7 for own in spans for step in range((own[-1] - own[0]) % 7 + 1)]


def _within(
    days: Int[np.ndarray, " day"], texts: Sequence[str], option: str
) -> Bool[np.ndarray, " day"]:
    within = np.zeros(len(days), bool)
    for span in (part for text in texts for part in text.split(",")):
        try:
            ends = [
                date.fromisoformat(end.strip()) for end in re.split(r"\.\.|:", span, maxsplit=1)
            ]
        except ValueError:
            ends = []
        if not ends or ends[0] > ends[-1]:
            raise InputError(f"{option} {span}: write 2024-03-01, or 2024-03-01..2024-03-31.")
        within |= (days >= (ends[0] - _EPOCH).days) & (days <= (ends[-1] - _EPOCH).days)
    return within
