"""Read CSV and its relatives into a table."""

import csv
import re
from collections.abc import Sequence
from io import BytesIO
from itertools import repeat
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Int, Shaped

from jaxdta.errors import InputError, name_some
from jaxdta.io.table import Table, row_error, warn

MOST_CELLS = 50_000_000
MOST_COLUMNS = 100_000
MOST_TITLE_LINES = 100
# Commas come last because they also occur inside numbers.
_SEPARATORS = "\t;|,"


def parse_table(
    path: str | Path, text: str, labels: Sequence[str], numbers: Sequence[str]
) -> Table:
    """Split a file whose known columns are `labels` (ids and dates) and `numbers`."""
    known = {_key(name): name for name in (*labels, *numbers)}
    top = text.split("\n", MOST_TITLE_LINES + 1)
    separator, skipped = _find_header(top[: MOST_TITLE_LINES + 1], known)
    cells, lines, widths = _split(path, "\n".join(top[skipped:]), separator, skipped + 1)
    filled = cells != ""
    width = int(np.flatnonzero(filled[0]).max(initial=0)) + 1
    if (extra := filled[:, width:].any(1)).any():
        raise row_error(
            path,
            f"there are more cells than the header's {width}. Name every column, and put quotes "
            f"around a value that holds {separator!r}.",
            int(lines[extra.argmax()]),
        )
    rows = np.flatnonzero(filled.any(1))[1:]
    if len(rows) == 0:
        raise row_error(path, "there is no data. Give a header and rows below it.", skipped + 1)
    if len(widths) == len(lines) and len(short := lines[rows[widths[rows] < width]]):
        warn(path, f"rows {name_some(short)} end early; their last cells are read as empty.")
    columns = np.flatnonzero(filled.any(0))
    header = [str(title) for title in cells[0, columns]]
    names = [known.get(_key(title), title.lower()) for title in header]
    if above := [at + 1 for at in range(skipped) if len(_fields(top[at], separator)) >= width]:
        warn(path, f"rows {name_some(above)} stand above the header and are not read.")
    # Where 1.234 means 1234, commas are kept for decimals: they separate nothing, or are quoted.
    mark = "." if separator == "," and not re.search(r'"\d+,\d+"', text) else None
    body = cells[np.ix_(rows, columns)]
    return Table(path, header, names, body, lines[rows], skipped + 1, labels, mark)


def _key(title: str) -> str:
    return re.sub(r"[\s_-]", "", title.lower())


def _find_header(top: list[str], known: dict[str, str]) -> tuple[str, int]:
    """The separator, and how many lines of titles stand above the header."""
    parsed = {mark: [_fields(line, mark) for line in top] for mark in _SEPARATORS}
    scores = {
        (mark, at): len(known.keys() & set(map(_key, fields)))
        for mark, rows in parsed.items()
        for at, fields in enumerate(rows)
    }
    if max(scores.values()) > 1:
        return max(scores, key=scores.__getitem__)
    # A matrix or a wide table has ids for names, and a title may well hold one known word.
    split = {mark: sum(len(fields) > 1 for fields in rows) for mark, rows in parsed.items()}
    separator = next((mark for mark in _SEPARATORS if split[mark] > 1), ",")
    # Its header is the first line as wide as a typical row, or wider than any title.
    widths = np.array([min(len(fields), 20) for fields in parsed[separator]])
    typical = np.sort(widths)[-max(split[separator] // 2, 1)]
    return separator, int((widths >= typical).argmax())


def _fields(line: str, separator: str) -> list[str]:
    # Only a line's start is needed, and the csv module refuses very long fields.
    start = line[:5_000].rstrip(separator + " ")
    return next(csv.reader([start], delimiter=separator, skipinitialspace=True), [])


def _split(
    path: str | Path, text: str, separator: str, first_line: int
) -> tuple[Shaped[np.ndarray, "row column"], Int[np.ndarray, " row"], Int[np.ndarray, " _"]]:
    """Stripped cells, each row's line number, and each row's own number of cells."""
    text = text.rstrip("\n")
    bare = re.sub(rf'"(?<![^{separator}\n "]")[^"]*"', "", text) if '"' in text else text
    rows = bare.count("\n") + 1
    too_large = InputError(
        f"{path} is over the limit of {MOST_CELLS:,} cells or {MOST_COLUMNS:,} columns. "
        "Use a part of it."
    )
    if rows + bare.count(separator) > MOST_CELLS:
        raise too_large
    widths = np.fromiter(map(str.count, bare.split("\n"), repeat(separator)), int, rows) + 1
    if rows * widths.max() > MOST_CELLS or widths.max() > MOST_COLUMNS:
        raise too_large
    try:
        frame = pd.read_csv(
            BytesIO(text.encode()),
            sep=separator,
            header=None,
            names=range(widths.max()),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        )
    except ValueError:
        unpaired = (at for at, line in enumerate(text.split("\n")) if line.count('"') % 2)
        line = first_line + next(unpaired, 0)
        raise row_error(path, 'a quote (") is not closed. Close it or remove it.', line) from None
    raw = frame.to_numpy()
    heights = np.ones(len(raw), int)
    if len(raw) != text.count("\n") + 1:
        heights += [sum(cell.count("\n") for cell in row) for row in raw]
    cells = np.asarray(np.frompyfunc(str.strip, 1, 1)(raw))
    return cells, first_line + np.cumsum(heights) - heights, widths
