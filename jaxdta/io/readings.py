"""Read an agency's export: a row a reading, a column a detector, or a column a time of day."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int, Shaped

from jaxdta.errors import InputError, name_some
from jaxdta.io.clock import is_stamp, parse_clock, parse_stamps, seconds_of
from jaxdta.io.detectors import DETECTOR_NAMES
from jaxdta.io.layout import title_key
from jaxdta.io.missing import is_coded, warn_if_coded
from jaxdta.io.sources import Source, read_table
from jaxdta.io.table import Table, respelt
from jaxdta.network.checks import refuse

_OTHER_NAMES = {
    "link_id": "detector",
    **DETECTOR_NAMES,
    **dict.fromkeys(("timestamp", "datetime", "datum"), "date"),
    **dict.fromkeys(("start_time", "time_of_day", "hour", "uhrzeit", "zeit"), "time"),
    **dict.fromkeys(("volume", "flow", "total_flow", "vehicles", "value"), "count"),
}
_DATE_IN_TITLE = r"\d{1,4}[-_./]\d{1,2}[-_./]\d{1,4}"
# A column of counts may hold a few numbers that a spreadsheet would show as dates.
_SAMPLE = 20


@dataclass(frozen=True, eq=False)
class Readings:
    """Each cell of an export that is for a count, NaN if it has none, and its row in `table`."""

    table: Table
    row: Int[np.ndarray, " reading"]
    detector: Shaped[np.ndarray, " reading"]
    day: Int[np.ndarray, " reading"]
    second: Int[np.ndarray, " reading"]
    value: Float[np.ndarray, " reading"]


def read_readings(
    source: Source,
    detectors: Collection[str] | None = None,
    column: str | None = None,
    missing: Sequence[str] = (),
    date_order: str | None = None,
) -> Readings:
    """`detectors` are the names to look for, and `column` is the title of a long file's counts.

    `missing` has codes for no count, or COLUMN=CODE for a row that has none.
    """
    table = read_table(source, ("date", "time", "detector"), ("count",), _OTHER_NAMES)
    table = replace(table, header=respelt(table.header, detectors or ()))
    date = _date_column(table)
    clock = table.names.index("time") if "time" in table else None
    free = [at for at in range(len(table.header)) if at not in (date, clock)]
    titles = np.array(table.header, object)
    hours = [at for at in free if ":" in titles[at] and seconds_of(titles[at]) >= 0]
    named = _detector_column(table, [at for at in free if at not in hours], detectors, bool(hours))
    if named is None:
        columns = _detector_titles(table, free, detectors)
    else:
        columns = hours or [_count_column(table, column)]

    n_rows, width = len(table.lines), len(columns)
    row = np.arange(n_rows).repeat(width)
    day, second = (part[row] for part in _stamps(table, date, clock, date_order))
    if named is None:
        detector = np.tile(titles[columns], n_rows)
    else:
        codes, names = pd.factorize(table.cells[:, named])
        detector = np.array(respelt(names, detectors or ()), object)[codes[row]]
        if hours:
            second = np.tile([seconds_of(title) for title in titles[hours]], n_rows)
    return Readings(table, row, detector, day, second, _values(table, columns, missing))


def _date_column(table: Table) -> int | None:
    if "date" in table:
        return table.names.index("date")
    for at, (name, cells) in enumerate(zip(table.names, table.cells[:_SAMPLE].T, strict=True)):
        if name not in ("detector", "count") and all(map(is_stamp, cells)):
            return at
    return None


def _stamps(
    table: Table, date: int | None, clock: int | None, order: str | None
) -> tuple[Int[np.ndarray, " row"], Int[np.ndarray, " row"]]:
    if date is not None:
        cells, lines = table.cells[:, date], table.lines
    elif found := re.search(_DATE_IN_TITLE, table.header[0]):
        cells, lines = (
            np.full(len(table.lines), found[0], object),
            0 * table.lines + table.header_line,
        )
    else:
        raise table.header_error("no column holds dates. Add a column date, as YYYY-MM-DD.")
    with table.located(lines):
        day, second = parse_stamps(cells, order)
        if clock not in (None, date) and not second.any():
            second = parse_clock(table["time"], "time")
    if second.any() and cells[0].upper().endswith(("Z", "UTC", "+00:00")):
        table.warn("the times are in UTC, so the windows are too. Shift them to suit.")
    return day, second


def _detector_column(
    table: Table, free: list[int], detectors: Collection[str] | None, needed: bool
) -> int | None:
    """The column that holds the detectors' names, unless the header does."""
    if detectors is not None and not needed and set(table.header) & set(detectors):
        return None
    if "detector" in table:
        return table.names.index("detector")
    if detectors is not None:
        free = [at for at in free if table.names[at] != "count"]
        # Any column of numbers holds a few ids by chance, among many other values.
        found = [set(pd.unique(table.cells[:, at])) for at in free]
        shares = [len(own & set(detectors)) / len(own | set(detectors)) for own in found]
        if any(shares):
            return free[int(np.argmax(shares))]
    return free[0] if needed and free else None


def _detector_titles(table: Table, free: list[int], detectors: Collection[str] | None) -> list[int]:
    columns = [at for at in free if detectors is None or table.header[at] in detectors]
    if not columns:
        raise table.header_error(
            f"no detector is named in the header or in a column. The header has "
            f"{name_some(repr(title[:60]) for title in table.header)}. Spell the detectors in "
            "--detectors as this file does."
        )
    if unused := [repr(table.header[at][:60]) for at in free if at not in columns]:
        table.warn(f"these columns are on no link, and are not used: {name_some(unused)}.")
    return columns


def _count_column(table: Table, column: str | None) -> int:
    if column is not None:
        return _titled(table, column, "--column")
    if "count" not in table:
        found = name_some(repr(title[:40]) for title in table.header)
        raise table.header_error(f"no column is named count. Choose one with --column: {found}.")
    return table.names.index("count")


def _titled(table: Table, title: str, option: str) -> int:
    keys = [title_key(own) for own in table.header]
    if title_key(title) not in keys:
        raise InputError(
            f"{option}: {table.path} has no column {title!r}. It has {name_some(table.header)}."
        )
    return keys.index(title_key(title))


def _values(table: Table, columns: list[int], missing: Sequence[str]) -> Float[np.ndarray, " cell"]:
    cells = table.cells[:, columns]
    gone: Bool[np.ndarray, "row column"] = is_coded(cells, [c for c in missing if "=" not in c])
    for title, _, code in (code.rpartition("=") for code in missing if "=" in code):
        gone |= is_coded(table.cells[:, [_titled(table, title, "--missing")]], [code])
    try:
        values = table.parse(np.where(gone, "", cells), "count").ravel()
        with table.located(table.lines.repeat(len(columns))):
            refuse((values < 0) | np.isinf(values), "{} is not a number of vehicles.", values)
    except InputError as error:
        raise InputError(f"{error} If it is a code for no count, give it as --missing.") from None
    warn_if_coded(table.path, values, "If so, give it as --missing")
    return values
