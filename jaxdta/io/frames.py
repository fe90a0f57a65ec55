"""Read typed cells into a table: pandas frames and Parquet files."""

from datetime import datetime, time
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Shaped

from jaxdta.errors import InputError, name_some
from jaxdta.io.layout import Columns, arrange, check_size
from jaxdta.io.table import Table
from jaxdta.io.text import opened


def frame_table(frame: pd.DataFrame, columns: Columns, name: str | Path | None = None) -> Table:
    """Rows count from 1. An index that says anything becomes the first columns."""
    header = [cell_text(title) for title in frame.columns]
    name = name or f"the frame of {name_some(header, 4)}"
    check_size(name, *frame.shape)
    own = [(title, frame.iloc[:, at]) for at, title in enumerate(header)]
    content = [*_index_columns(frame, header), *own]
    cells = np.full((len(frame) + 1, max(len(content), 1)), "", dtype=object, order="F")
    for at, (title, column) in enumerate(content):
        cells[0, at], cells[1:, at] = title, _texts(column)
    return arrange(name, cells, np.arange(len(cells)), columns)


def read_parquet(path: Path, columns: Columns) -> Table:
    from pyarrow import ArrowException, parquet

    with opened(path) as stream:
        try:
            file = parquet.ParquetFile(stream)
            check_size(path, file.metadata.num_rows, file.metadata.num_columns)
            frame = file.read().to_pandas(integer_object_nulls=True)
        except (ArrowException, OSError) as error:
            raise InputError(f"{path} cannot be read as Parquet: {error} Save it again.") from None
    return frame_table(frame, columns, path)


def cell_text(value: object) -> str:
    """A value as a CSV file would hold it, with 7.0 as 7 and dates in ISO form."""
    if isinstance(value, float | np.floating):
        return str(value).removesuffix(".0")
    if isinstance(value, datetime):
        return value.date().isoformat() if value.time() == time() else value.isoformat(" ")
    if isinstance(value, bytes):
        return value.decode(errors="replace").strip()
    return "" if value is None else str(value).strip()


def _index_columns(frame: pd.DataFrame, header: list[str]) -> list[tuple[str, pd.Index]]:
    found = []
    for level in map(frame.index.get_level_values, range(frame.index.nlevels)):
        title = cell_text(level.name) or ("date" if level.dtype.kind == "M" else "")
        square = len(level) == len(header) and set(_texts(level)) == set(header)
        # Whole numbers with no name are pandas' own row numbers, unless they label a matrix.
        if square or ((title or level.dtype.kind not in "iu") and title not in header):
            found.append((title, level))
    return found


def _texts(column: pd.Series | pd.Index) -> Shaped[np.ndarray, " row"]:
    try:
        codes, distinct = column.factorize()
    except (TypeError, NotImplementedError):  # Lists and the like, in a column that is not needed.
        codes, distinct = column.map(str).factorize()
    # Single precision keeps its own shortest digits only as NumPy's type.
    values = np.asarray(distinct) if distinct.dtype == np.float32 else distinct.tolist()
    return np.array([*map(cell_text, values), ""], dtype=object)[codes]
