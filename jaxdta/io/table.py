"""A table of text cells that knows its file and rows. Every format is read through it."""

import re
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int, Shaped

from jaxdta.errors import InputError, InputWarning, name_some
from jaxdta.io.faults import faulty_rows, located, row_error, warn
from jaxdta.io.numbers import marks_shown, parse_numbers, parse_plain
from jaxdta.network.checks import refuse

_NO_VALUE = ("NA", "N/A", "n/a", "#N/A", "NULL", "null")


@dataclass(frozen=True, eq=False)
class Table:
    """Stripped cells under a header. `lines` holds each row's line number in the file.

    `header` is as written, and `names` has the format's own spelling for the columns it knows.
    `labels` names the columns that hold ids or dates. `mark` is the decimal mark to assume when
    no cell shows one.
    """

    path: str | Path
    header: Sequence[str]
    names: Sequence[str]
    cells: Shaped[np.ndarray, "row column"]
    lines: Int[np.ndarray, " row"]
    header_line: int = 1
    labels: Sequence[str] = ()
    mark: str | None = "."

    def __contains__(self, name: str) -> bool:
        return name in self.names

    def __getitem__(self, name: str) -> Shaped[np.ndarray, " row"]:
        if self.names.count(name) > 1:
            raise self.header_error(f"there is more than one column {name}. Keep one.")
        return self.cells[:, self.names.index(name)]

    def require(self, *names: str) -> None:
        """Raise unless every one of these columns is present."""
        if missing := [name for name in names if name not in self]:
            found = name_some(repr(title[:40]) for title in self.header)
            raise self.header_error(
                f"no column is named {', '.join(missing)}. The header has {found}; "
                f"it needs {', '.join(names)}."
            )

    def warn_misspelt(self, known: Sequence[str], synonyms: Mapping[str, str]) -> None:
        """Point out columns that seem meant as a known one that is absent."""
        absent = [name for name in known if name not in self]
        for name in self.names:
            guesses = [synonyms.get(name), *re.findall("[a-z]+", name)]
            guesses += get_close_matches(name, absent, 1, 0.74)
            meant = next((guess for guess in guesses if guess in absent), None)
            if meant and name not in known:
                self.warn(f"column '{name}' is not read as {meant}. Rename it if it is that.")

    def filled(self, name: str) -> Shaped[np.ndarray, " row"]:
        """A column of text that may have no empty cell."""
        with self.located():
            refuse(self[name] == "", f"{name} is empty. Fill it in, or remove the row.")
        return self[name]

    def optional(self, name: str) -> Shaped[np.ndarray, " row"]:
        """A column of text, which is empty if it is absent."""
        return self[name] if name in self else np.full(len(self.lines), "", dtype=object)

    def matches(self, name: str, pattern: str) -> Bool[np.ndarray, " row"]:
        """Mark the cells of an optional column that are this pattern, in any letter case."""
        codes, texts = pd.factorize(self.optional(name))
        return np.array([re.fullmatch(pattern, text.lower()) is not None for text in texts])[codes]

    def without(self, code: str) -> "Table":
        """The table with this code for a missing value emptied."""
        return replace(self, cells=np.where(self.cells == code, "", self.cells))

    def with_whole_ids(self, *names: str) -> "Table":
        """The table with 7.0 as 7 in these columns, as pandas saves ids beside empty cells."""
        cells = self.cells.copy()
        for at in (at for at, name in enumerate(self.names) if name in names):
            codes, texts = pd.factorize(cells[:, at])
            cells[:, at] = np.array([re.sub(r"^(\d+)\.0+$", r"\1", t) for t in texts], object)[
                codes
            ]
        return replace(self, cells=cells)

    def without_remarks(self, wanted: Collection[str]) -> "Table":
        """The table less the columns that hold only words, and whose titles are not `wanted`."""
        remarks = [
            at
            for at, (title, name) in enumerate(zip(self.header, self.names, strict=True))
            if title not in wanted and name not in wanted and _only_words(self.cells[:, at])
        ]
        if not remarks:
            return self
        titles = name_some(repr(self.header[at][:40]) for at in remarks)
        self.warn(f"these columns hold no numbers, and are not read: {titles}.")
        header, names = (
            np.delete(np.array(own, object), remarks).tolist() for own in (self.header, self.names)
        )
        return replace(self, header=header, names=names, cells=np.delete(self.cells, remarks, 1))

    def groups(self, name: str) -> tuple[Int[np.ndarray, " row"], np.ndarray | None]:
        """Each row's place among an optional column's labels, and those in order, if it has any."""
        if name not in self or (self[name] == "").all():
            return np.zeros(len(self.lines), int), None
        places, labels = rank(self.filled(name))
        folded = pd.Index([_fold(label).strip(".") for label in labels])
        if (alike := folded.duplicated(keep=False)).any():
            self.warn(
                f"the {name} labels {name_some(labels[alike])} look alike, but are kept apart."
            )
        return places, labels

    def numbers(self, name: str, empty: float = np.nan) -> Float[np.ndarray, " row"]:
        """A column of numbers, with `empty` for empty cells, or throughout if it is absent."""
        if name not in self:
            return np.full(len(self.lines), empty)
        values = self.parse(self[name], name)
        return np.where(np.isnan(values), empty, values)

    def attributes(self, names: Sequence[str]) -> dict[str, Float[np.ndarray, " row"]]:
        """Those of these columns that hold numbers. Columns of words are passed over."""
        found = {}
        for name in names:
            try:
                found[name] = self.numbers(name)
            except InputError as error:
                texts = self.cells[:, self.names.index(name)]
                numeric = [re.fullmatch(r"[\d.,+-]+", text) is not None for text in texts if text]
                if 2 * sum(numeric) >= len(numeric):
                    message = f"{error} The column {name} is left out."
                    warnings.warn(message, InputWarning, stacklevel=2)
        return found

    def parse(self, cells: Shaped[np.ndarray, "row ..."], name: str) -> Float[np.ndarray, "..."]:
        """One or more whole columns as numbers, with NaN for empty cells."""
        if (faulty := faulty_rows(self.path, self.lines)).any():
            cells = cells.copy()
            cells[faulty] = "1"
        flat = cells.ravel()
        if (values := parse_plain(flat, self.mark)) is not None:
            return values.reshape(cells.shape)
        coded = pd.Series(flat, dtype=object).isin(_NO_VALUE).to_numpy()
        known = np.where(coded, "", flat)
        if (values := parse_plain(known, self.mark)) is None:
            with self.located(np.repeat(self.lines, len(flat) // len(self.lines))):
                values = parse_numbers(known, name, lambda: self._usual_mark)
        if coded.any():
            self.warn(f"'{flat[coded][0]}' as {name} is read as an empty cell.")
        return values.reshape(cells.shape)

    @cached_property
    def _usual_mark(self) -> str | None:
        columns = [at for at, name in enumerate(self.names) if name not in self.labels]
        shown = marks_shown(set(self.cells[:, columns].flat))
        return shown.pop() if len(shown) == 1 else None

    def located(self, lines: Int[np.ndarray, " entry"] | None = None) -> AbstractContextManager:
        """Give a fault at an array's position its file and row: by default, this table's."""
        return located(self.path, self.lines if lines is None else lines)

    def select(self, rows: Bool[np.ndarray, " row"]) -> "Table":
        return replace(self, cells=self.cells[rows], lines=self.lines[rows])

    def header_error(self, problem: str) -> InputError:
        return row_error(self.path, problem, self.header_line)

    def warn(self, problem: str) -> None:
        warn(self.path, problem)


def respelt(texts: Iterable[str], known: Collection[str]) -> list[str]:
    """Each text, or else the one of `known` that differs only in case or in Unicode form."""
    alike = defaultdict(list)
    for name in set(known):
        alike[_fold(name)].append(name)
    found = ((text, alike[_fold(text)]) for text in texts)
    return [own[0] if len(own) == 1 else text for text, own in found]


def _fold(text: str) -> str:
    return normalize("NFKC", text).casefold()


def _only_words(cells: Shaped[np.ndarray, " row"]) -> bool:
    texts = [text for text in pd.unique(cells) if text and text not in _NO_VALUE]
    return bool(texts) and not any(re.fullmatch(r"[\d\s.,'+-]+", text) for text in texts)


def rank(labels: Shaped[np.ndarray, " entry"]) -> tuple[Int[np.ndarray, " entry"], np.ndarray]:
    """Each label's place among the distinct labels, and those in natural order: 2 before 10."""
    codes, distinct = pd.factorize(labels)
    keys = [(re.sub(r"\d+", lambda run: run[0].zfill(30), text), text) for text in distinct]
    order = sorted(range(len(keys)), key=keys.__getitem__)
    return np.argsort(order)[codes], distinct[order]
