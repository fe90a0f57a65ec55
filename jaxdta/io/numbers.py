"""Read numbers as spreadsheets in different countries write them."""

import re
from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd
from jaxtyping import Float, Shaped

from jaxdta.network.checks import refuse

_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(?:[{other}'\u2019\s]\d{{3}})+(?:[{mark}]\d*)?")
    for mark, other in (".,", ",.")
}


def parse_numbers(
    cells: Shaped[np.ndarray, " cell"], name: str, usual_mark: Callable[[], str | None]
) -> Float[np.ndarray, " cell"]:
    """Floats, with NaN for an empty cell.

    The cells settle the decimal mark if they can. Where they cannot, as with 1,234 alone,
    `usual_mark` is asked for the file's.
    """
    codes, distinct = pd.factorize(cells)
    texts = distinct.tolist()
    point, comma = (np.array([parse_number(text, mark) for text in texts]) for mark in ".,")
    not_point, not_comma = (np.isnan(values) & (distinct != "") for values in (point, comma))
    refuse(
        (not_point & not_comma)[codes],
        f"{name} is '{{}}', which is not a number. Give a plain number; a missing value is an "
        "empty cell.",
        cells,
    )
    if not_comma.any():
        example = distinct[not_comma][0]
        refuse(
            not_point[codes],
            f"{name} '{{}}' has a decimal comma, but '{example}' has a point. Use one mark.",
            cells,
        )
        return point[codes]
    if not_point.any():
        return comma[codes]
    differ = (point != comma) & (distinct != "")
    mark = usual_mark() if differ.any() else "."
    if mark is None:
        refuse(
            differ[codes],
            f"{name} '{{}}' is ambiguous: its mark may stand before decimals or between "
            "thousands. Save the file with commas between columns, decimal points and no "
            "thousands separators.",
            cells,
        )
    return (comma if mark == "," else point)[codes]


def parse_plain(cells: Shaped[np.ndarray, " cell"], mark: str | None) -> np.ndarray | None:
    """The quick way, for cells that are all empty or plainly numbers; otherwise None."""
    empty = cells == ""
    try:
        values = np.where(empty, np.nan, cells).astype(float)
    except ValueError:
        return None
    # Python's float() also takes "nan" and "1_0", and 1.234 may mean 1234.
    joined = "".join(cells.tolist())
    if np.isnan(values).sum() > empty.sum() or "_" in joined:
        return None
    decimals = ("." in text and not _GROUPED[","].fullmatch(text) for text in cells)
    return values if mark == "." or "." not in joined or any(decimals) else None


def parse_number(text: str, mark: str) -> float:
    """The number that `text` spells with this decimal mark, or NaN."""
    if _GROUPED[mark].fullmatch(text):
        text = re.sub(rf"[^\d{mark}+-]", "", text)
    elif "_" in text or ("," if mark == "." else ".") in text:
        return np.nan
    try:
        return float(text.replace(",", ".").replace("\u2212", "-"))
    except ValueError:
        return np.nan


def marks_shown(texts: Iterable[str]) -> set[str]:
    """The decimal marks that some text needs in order to be a number."""
    marks = set()
    for text in texts:
        possible = [mark for mark in ".," if not np.isnan(parse_number(text, mark))]
        if len(possible) == 1:
            marks.update(possible)
    return marks
