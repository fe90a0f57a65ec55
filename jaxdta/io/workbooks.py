"""Read one sheet of an Excel workbook into a table."""

import re
import warnings
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import ZipFile

import numpy as np

from jaxdta.errors import InputError, name_some
from jaxdta.io.faults import warn
from jaxdta.io.frames import cell_text
from jaxdta.io.layout import MOST_TITLE_LINES, Columns, arrange, check_size, first_full_row
from jaxdta.io.table import Table
from jaxdta.io.text import MOST_BYTES, opened

Rows = list[list[str]]


class _Grouped(str):
    """A cell of text such as 1.200, which unlike a number may mean 1200."""


def read_sheet(path: Path, sheet: str | None, columns: Columns) -> Table:
    """The sheet named, or else the one whose header fits best."""
    with opened(path) as stream, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # About styles and extensions.
        try:
            sheet, rows = _read(path, stream, sheet, columns)
        except InputError:
            raise
        except Exception as error:  # A damaged workbook raises errors of a dozen kinds.
            raise InputError(
                f"{path} cannot be read as a workbook: {error}. Save it as .xlsx, with no password."
            ) from None
    name = f"{path}:{sheet}"
    cells = np.full((max(len(rows), 1), max([1, *map(len, rows)])), "", dtype=object)
    for at, row in enumerate(rows):
        cells[at, : len(row)] = row
    top = _header(rows[: MOST_TITLE_LINES + 1], columns)[1]
    sizes = (cells[: top + 1] != "").sum(1)
    if len(above := np.flatnonzero(sizes[:-1] >= max(sizes[-1], 1)) + 1):
        warn(name, f"rows {name_some(above)} stand above the header and are not read.")
    mark = None if any(type(cell) is _Grouped for row in rows for cell in row) else "."
    return arrange(name, cells[top:], np.arange(top, len(cells)) + 1, columns, mark)


def _read(path: Path, stream: BinaryIO, sheet: str | None, columns: Columns) -> tuple[str, Rows]:
    from openpyxl import load_workbook

    if sum(entry.file_size for entry in ZipFile(stream).infolist()) > MOST_BYTES:
        raise InputError(f"{path} unpacks to over the limit of {MOST_BYTES:,} bytes. Use CSV.")
    book = load_workbook(stream, read_only=True)
    sheet = _choose(path, book.worksheets, sheet, columns)
    rows, width = [], 0
    # Formatting alone can stretch a sheet to a million empty rows.
    for line, row in enumerate(_rows(book[sheet]), 1):
        if row:
            check_size(path, line, width := max(width, len(row)))
            rows += [[] for _ in range(line - 1 - len(rows))] + [row]
    if any(cell.startswith("=") for row in rows for cell in row):
        _put_results(rows, load_workbook(stream, read_only=True, data_only=True)[sheet])
    return sheet, rows


def _rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # Some programs state them wrongly.
    for values in sheet.iter_rows(values_only=True):
        row = [_text(value) for value in values]
        while row and not row[-1]:
            row.pop()
        yield row


def _text(value: object) -> str:
    if isinstance(value, str) and re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", value.strip()):
        return _Grouped(value.strip())
    # Array formulas come as the library's own objects.
    return "=" if type(value).__module__.startswith("openpyxl") else cell_text(value)


def _put_results(rows: Rows, sheet: Any) -> None:
    """Replace formulas by their saved results. One that was never calculated stays as text."""
    sheet.reset_dimensions()
    for row, cells in zip(rows, sheet.iter_rows(), strict=False):
        for at, cell in enumerate(cells[: len(row)]):
            if cell.value is not None or cell.data_type == "str":
                row[at] = cell_text(cell.value)


def _header(top: Rows, columns: Columns) -> tuple[int, int]:
    """How well these rows fit the format, and which is the header."""
    scores = [columns.score(row) for row in top]
    if max(scores, default=0) > 1:
        return max(scores), int(np.argmax(scores))
    margin = min((next(at for at, cell in enumerate(row) if cell) for row in top if row), default=0)
    widths = [max(len(row) - margin, 0) for row in top] or [0]
    is_table = sum(width > 1 for width in widths) > 1
    return int(is_table) - (not any(widths)), first_full_row(widths)


def _choose(path: Path, sheets: Iterable[Any], wanted: str | None, columns: Columns) -> str:
    by_name = {sheet.title: sheet for sheet in sheets}
    if wanted is not None:
        if found := [name for name in by_name if name.lower() == wanted.lower()]:
            return found[0]
        raise InputError(f"{path} has no sheet {wanted}. Name one of: {name_some(by_name)}.")
    scores = {
        name: _header(list(islice(_rows(sheet), MOST_TITLE_LINES + 1)), columns)[0]
        for name, sheet in by_name.items()
        if sheet.sheet_state == "visible"
    }
    best = [name for name, score in scores.items() if score == max(scores.values())]
    if len(best) > 1 and scores[best[0]] > 0:
        raise InputError(
            f"{path} has several sheets that could be meant: {name_some(best)}. Name one, as in "
            f"{path}:{best[0]}."
        )
    if others := [name for name, score in scores.items() if score > 0 and name != best[0]]:
        warn(path, f"sheet {best[0]} is read, and not {name_some(others)}.")
    return best[0]
