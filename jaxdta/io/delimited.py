"""Read CSV and its relatives into a table."""

import csv
import re
from collections.abc import Mapping, Sequence
from io import BytesIO
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Int, Shaped

from jaxdta.errors import name_some
from jaxdta.io.faults import row_error, warn
from jaxdta.io.layout import MOST_TITLE_LINES, Columns, arrange, check_size, first_full_row
from jaxdta.io.table import Table

# Commas come last because they also occur inside numbers.
_SEPARATORS = "\t;|,"
_BLOCK_BYTES = 1 << 24


def parse_table(
    path: str | Path,
    text: str,
    labels: Sequence[str],
    numbers: Sequence[str],
    aliases: Mapping[str, str] | None = None,
) -> Table:
    """Split a file whose known columns are `labels` (ids and dates) and `numbers`."""
    columns = Columns(labels, numbers, aliases or {})
    top = [line[1] for line in islice(re.finditer(r"(.*)\n?", text), MOST_TITLE_LINES + 1)]
    separator, skipped = _find_header(top, columns)
    start = sum(len(line) + 1 for line in top[:skipped])
    cells, lines, widths = _split(path, text[start:].rstrip("\n").encode(), separator, skipped + 1)
    # Where 1.234 means 1234, commas are kept for decimals: they separate nothing, or are quoted.
    mark = "." if separator == "," and not re.search(r'"\d+,\d+"', text) else None
    overflow = f"Name every column, and put quotes around a value that holds {separator!r}."
    table = arrange(path, cells, lines, columns, mark, overflow)
    width = len(table.header)
    short = lines[widths < width] if len(widths) == len(lines) else lines[:0]
    if len(short := short[np.isin(short, table.lines)]):
        warn(path, f"rows {name_some(short)} end early; their last cells are read as empty.")
    if above := [at + 1 for at in range(skipped) if len(_fields(top[at], separator)) >= width]:
        warn(path, f"rows {name_some(above)} stand above the header and are not read.")
    return table


def _find_header(top: list[str], columns: Columns) -> tuple[str, int]:
    """The separator, and how many lines of titles stand above the header."""
    parsed = {mark: [_fields(line, mark) for line in top] for mark in _SEPARATORS}
    scores = {
        (mark, at): columns.score(fields)
        for mark, rows in parsed.items()
        for at, fields in enumerate(rows)
    }
    if max(scores.values()) > 1:
        return max(scores, key=scores.__getitem__)
    # A matrix or a wide table has ids for names, and a title may well hold one known word.
    split = {mark: sum(len(fields) > 1 for fields in rows) for mark, rows in parsed.items()}
    separator = next((mark for mark in _SEPARATORS if split[mark] > 1), ",")
    return separator, first_full_row([len(fields) for fields in parsed[separator]])


def _fields(line: str, separator: str) -> list[str]:
    # Only a line's start is needed, and the csv module refuses very long fields.
    start = line[:5_000].rstrip(separator + " ")
    return next(csv.reader([start], delimiter=separator, skipinitialspace=True), [])


def _split(
    path: str | Path, data: bytes, separator: str, first_line: int
) -> tuple[Shaped[np.ndarray, "row column"], Int[np.ndarray, " row"], Int[np.ndarray, " _"]]:
    """Stripped cells, each row's line number, and each row's own number of cells."""
    n_lines = data.count(b"\n") + 1
    check_size(path, n_lines, 1)
    widths = _widths(data, separator)
    check_size(path, len(widths), int(widths.max()))
    try:
        frame = pd.read_csv(
            BytesIO(data),
            sep=separator,
            header=None,
            names=range(widths.max()),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except ValueError:
        unpaired = (at for at, line in enumerate(BytesIO(data)) if line.count(b'"') % 2)
        line = first_line + next(unpaired, 0)
        raise row_error(path, 'a quote (") is not closed. Close it or remove it.', line) from None
    del data
    cells = np.full((max(len(frame), 1), frame.shape[1]), "", dtype=object, order="F")
    heights = np.ones(len(cells), int)
    for at in range(frame.shape[1] if len(frame) else 0):
        column = frame[at].to_numpy()
        if len(cells) != n_lines:
            heights += [cell.count("\n") for cell in column]
        np.frompyfunc(str.strip, 1, 1)(column, out=cells[:, at])
    return cells, first_line + np.cumsum(heights) - heights, widths


def _widths(data: bytes, separator: str) -> Int[np.ndarray, " row"]:
    """Each row's number of cells. Taking a block at a time keeps the memory small."""
    quoted = re.compile(rf'"(?<![^{separator}\n "]")[^"]*"'.encode())
    others = bytes(set(range(256)) - {ord(separator), ord("\n")})
    stream, marks = BytesIO(data), []
    while block := stream.read(_BLOCK_BYTES) + stream.readline():
        if block.count(b'"') % 2:  # It may end inside quotes.
            block += stream.read()
        marks.append(quoted.sub(b"", block).translate(None, others))
    ends = np.flatnonzero(np.frombuffer(b"".join([*marks, b"\n"]), np.uint8) == ord("\n"))
    return np.diff(ends, prepend=-1)
