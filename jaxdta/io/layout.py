"""Find the header in a grid of cells, whatever kind of file they came from."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from jaxtyping import Int, Shaped

from jaxdta.errors import InputError
from jaxdta.io.faults import NothingLeftError, kept_rows, located, row_error
from jaxdta.io.table import Table
from jaxdta.network.checks import refuse

MOST_CELLS = 100_000_000
MOST_COLUMNS = 100_000
MOST_ZONES = 5_000
MOST_TITLE_LINES = 100
# No title has more cells than this.
_TITLE_WIDTH = 20


@dataclass(frozen=True)
class Columns:
    """The columns that a format knows: `labels` hold ids and dates.

    `aliases` maps other programs' names to ours. One applies only where ours is absent.
    """

    labels: Sequence[str]
    numbers: Sequence[str]
    aliases: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def _own(self) -> dict[str, str]:
        return {title_key(name): name for name in (*self.labels, *self.numbers)}

    @cached_property
    def _others(self) -> dict[str, str]:
        return {title_key(alias): name for alias, name in self.aliases.items()}

    def score(self, titles: Sequence[str]) -> int:
        """How many known columns a row would name if it were the header."""
        return len(set(map(title_key, titles)) & {*self._own, *self._others})

    def names(self, header: Sequence[str]) -> list[str]:
        keys = [title_key(title) for title in header]
        names = [self._own.get(key, title.lower()) for key, title in zip(keys, header, strict=True)]
        for alias, name in self._others.items():
            if name not in names and alias in keys:
                names[keys.index(alias)] = name
        return names


def title_key(title: str) -> str:
    return re.sub(r"[\s_-]", "", title.lower())


def check_size(path: str | Path, rows: int, columns: int) -> None:
    if rows * columns > MOST_CELLS or columns > MOST_COLUMNS:
        raise InputError(
            f"{path} is over the limit of {MOST_CELLS:,} cells or {MOST_COLUMNS:,} columns. "
            "Use a part of it."
        )


def first_full_row(widths: Sequence[int]) -> int:
    """A header of ids is the first row as wide as a typical one, or wider than any title."""
    capped = np.minimum(widths, _TITLE_WIDTH)
    typical = np.sort(capped)[-max(int((capped > 1).sum()) // 2, 1)]
    return int((capped >= typical).argmax())


def arrange(
    path: str | Path,
    cells: Shaped[np.ndarray, "row column"],
    lines: Int[np.ndarray, " row"],
    columns: Columns,
    mark: str | None = ".",
    overflow: str = "Name every column.",
) -> Table:
    """The table under the first row of `cells`, less empty rows and columns.

    `overflow` is the remedy for a row that is longer than the header.
    """
    filled = cells != ""
    kept = kept_rows(path, lines[1:])
    filled[1:][~kept] = False
    width = int(np.flatnonzero(filled[0]).max(initial=0)) + 1
    with located(path, lines):
        refuse(
            filled[:, width:].any(1), f"there are more cells than the header's {width}. {overflow}"
        )
    rows, used = np.flatnonzero(filled[1:].any(1)) + 1, np.flatnonzero(filled.any(0))
    header_line = int(lines[0])
    if len(rows) == 0 and not kept.all():
        raise NothingLeftError
    if len(rows) == 0:
        raise row_error(path, "there is no data. Give a header and rows below it.", header_line)
    header = [str(title) for title in cells[0, used]]
    whole = (len(rows) + 1, len(used)) == cells.shape
    body = cells[1:] if whole else cells[np.ix_(rows, used)]
    names = columns.names(header)
    return Table(path, header, names, body, lines[rows], header_line, columns.labels, mark)
