"""One way in for every table: delimited text, an Excel sheet, Parquet or a frame."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from jaxdta.errors import InputError
from jaxdta.io.delimited import parse_table
from jaxdta.io.frames import frame_table, read_parquet
from jaxdta.io.layout import Columns
from jaxdta.io.table import Table
from jaxdta.io.text import read_text
from jaxdta.io.workbooks import read_sheet

Source = str | os.PathLike | pd.DataFrame

_KINDS = {
    **dict.fromkeys((".xlsx", ".xlsm"), "workbook"),
    **dict.fromkeys((".xls", ".xlsb", ".ods"), "other workbook"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".omx", ".h5", ".hdf5"), "omx"),
}
_PART = re.compile(r"(.*?\.(?:xls[xm]|omx|h5|hdf5)):(.+)", re.IGNORECASE)


def read_table(
    source: Source,
    labels: Sequence[str],
    numbers: Sequence[str],
    aliases: Mapping[str, str] | None = None,
    text: str | None = None,
) -> Table:
    """Read a table whose known columns are `labels` (ids and dates) and `numbers`.

    `aliases` maps other names for them to these. `text` is the content, if it is already read.
    """
    columns = Columns(labels, numbers, aliases or {})
    kind = kind_of(source)
    if isinstance(source, pd.DataFrame):
        return frame_table(source, columns)
    path, part = split_part(source)
    if kind == "text":
        return parse_table(path, text or read_text(path), labels, numbers, aliases)
    if kind == "workbook":
        return read_sheet(path, part, columns)
    if kind == "parquet":
        return read_parquet(path, columns)
    if kind == "omx":
        raise InputError(f"{path} holds matrices, which serve only as demand. Give a table here.")
    raise InputError(f"{path} is a kind of workbook that is not read. Save it as .xlsx or CSV.")


def kind_of(source: Source) -> str:
    if isinstance(source, pd.DataFrame):
        return "frame"
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"A {type(source).__name__} cannot be read. Give a path or a DataFrame.")
    return _KINDS.get(split_part(source)[0].suffix.lower(), "text")


def plain_text(source: Source) -> str:
    """The content of a text file, and nothing for any other source."""
    if kind_of(source) != "text" or isinstance(source, pd.DataFrame):
        return ""
    return read_text(Path(source))


def split_part(source: str | os.PathLike[str]) -> tuple[Path, str | None]:
    """The file, and the sheet or matrix named after a colon, as in counts.xlsx:March."""
    named = _PART.fullmatch(os.fspath(source))
    return (Path(named[1]), named[2]) if named else (Path(source), None)
