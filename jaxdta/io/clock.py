"""Read times of day and timestamps, as seconds on the clock."""

import re

import numpy as np
import pandas as pd
from jaxtyping import Int, Shaped

from jaxdta.io.dates import is_date, parse_days
from jaxdta.network.checks import refuse

MINUTE, HOUR, DAY = 60, 3_600, 86_400

_CLOCK = re.compile(
    r"(\d{1,2})(?:[:.h]?([0-5]\d)(?::([0-5]\d)(?:[.,]\d+)?)?)?\s*(?:([ap])\.?m\.?|h|uhr)?"
    # A time zone, or the end of a span.
    r"\s*(?:z|utc|gmt|(?:[+\u2013-]|to)\s*\d[\d:.]*\s*(?:[ap]\.?m\.?|h|uhr)?)?"
)
_STAMP = re.compile(r"(.*?\d)[T\s,]+(\d{1,2}:\d\d.*)")
_SPREADSHEET_STAMP = re.compile(r"([3-6]\d{4})[.,](\d+)")


def seconds_of(text: str) -> int:
    """The time of day in 7, 07:15, 0715, 7:15 pm or 07:15-07:30; -1 if there is none."""
    if not (found := _CLOCK.fullmatch(text.strip().lower())):
        return -1
    hour, minute, second = (int(part or 0) for part in found.groups()[:3])
    if found[4]:
        hour = hour % 12 + 12 * (found[4] == "p")
    seconds = hour * HOUR + minute * MINUTE + second
    return seconds if seconds <= DAY else -1


def clock_text(seconds: int) -> str:
    return f"{seconds // HOUR:02}:{seconds % HOUR // MINUTE:02}"


def parse_clock(cells: Shaped[np.ndarray, " row"], name: str) -> Int[np.ndarray, " row"]:
    codes, texts = pd.factorize(cells)
    # Beside 1315, 15 is a quarter past midnight.
    if all(text.isdigit() for text in texts) and max(map(len, texts)) > 2:
        texts = [text.zfill(4) for text in texts]
    seconds = np.array([seconds_of(text) for text in texts])[codes]
    refuse(seconds < 0, f"{name} '{{}}' is not a time of day. Write it as HH:MM.", cells)
    return seconds


def is_stamp(text: str) -> bool:
    return is_date(_split(text)[0])


def parse_stamps(
    cells: Shaped[np.ndarray, " row"], order: str | None
) -> tuple[Int[np.ndarray, " row"], Int[np.ndarray, " row"]]:
    """Days since 1970, and seconds on the clock as written, which are 0 for a date alone."""
    codes, texts = pd.factorize(cells)
    dates, clocks = zip(*map(_split, texts), strict=True)
    seconds = np.array(clocks)[codes]
    refuse(seconds < 0, "the time in '{}' cannot be read. Write YYYY-MM-DD HH:MM.", cells)
    remedy = ", or give --date-order dmy or mdy"
    place, days = parse_days(np.array(dates, object)[codes], "date", order, remedy)
    dated = np.array([is_date(day) and "-" in day[1:] for day in days])
    refuse(~dated[place], "'{}' is not a date. Write it as YYYY-MM-DD.", cells)
    return days.astype("datetime64[D]").astype(int)[place], seconds


def _split(text: str) -> tuple[str, int]:
    if found := _SPREADSHEET_STAMP.fullmatch(text):
        return found[1], round(float(f"0.{found[2]}") * DAY / MINUTE) * MINUTE
    found = _STAMP.fullmatch(text)
    return (found[1], seconds_of(found[2])) if found else (text, 0)
