"""A short table for reading."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxdta.report.text import ABSENT, interval, number, render

ROWS = 10


class Listing(NamedTuple):
    """The first `names` columns are words and the rest figures. `total` includes unshown rows."""

    caption: str
    headers: list[str]
    rows: list[tuple[str, ...]]
    total: int
    names: int

    def __html__(self) -> str:
        return render("listing.html", listing=self)


def listing(
    caption: str, columns: Mapping[Any, Iterable[Any]], *, total: int = 0, names: int = 1
) -> Listing:
    rows = list(zip(*([cell(value) for value in c] for c in columns.values()), strict=True))
    return Listing(caption, list(map(str, columns)), rows, max(total, len(rows)), names)


def cell(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, Real):
        return number(float(value))
    if isinstance(value, Mapping):
        value = [name if v is None else f"{name} = {cell(v)}" for name, v in value.items()]
    if isinstance(value, list | tuple):
        return ", ".join(map(cell, value)) or ABSENT
    return ABSENT if value is None or value is pd.NA else str(value)


def intervals(rows: pd.DataFrame) -> Iterable[str]:
    return map(interval, rows["lower"], rows["upper"])
