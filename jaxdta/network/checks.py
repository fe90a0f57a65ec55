"""Turn what a caller gives into checked arrays. The values and the file readers share these."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int, Shaped

from jaxdta.errors import InputError

# Every id in an array takes the room of the longest.
MOST_ID_CHARACTERS = 200
# Faults of one kind that are described one by one.
MOST_LISTED = 1_000


class EntryError(InputError):
    """A fault at known positions of an array, which a reader can turn into rows of its file.

    `every` has the position of each fault of this kind, and `each` describes the first of them.
    """

    def __init__(self, problem: str, *positions: int) -> None:
        super().__init__(problem, *positions)
        self.problem = problem
        self.positions = positions
        self.every = np.array(positions[-1:])
        self.each: list[tuple[str, tuple[int, ...]]] = []

    def __str__(self) -> str:
        return f"At index {' and '.join(map(str, self.positions))}: {self.problem}"


def refuse(bad: Bool[np.ndarray, "..."] | np.bool, problem: str, *shown: np.ndarray) -> None:
    """Raise at the first bad entry, filling each `{}` of `problem` from one array of `shown`."""

    def describe(at: int) -> tuple[str, tuple[int, ...]]:
        first, *rest = problem.split("{}", len(shown))
        parts = (_brief(array.flat[at]) + text for array, text in zip(shown, rest, strict=False))
        return first + "".join(parts), (at,)

    _raise_at(np.flatnonzero(bad), describe)


def refuse_repeats(subject: str, remedy: str, *keys: Shaped[np.ndarray, " entry"]) -> None:
    """Raise, naming both places, if two entries agree in every one of `keys`."""
    codes = combined_codes(*keys)
    refuse_repeated_codes(codes, lambda at: subject.format(*(key[at] for key in keys)), remedy)


def refuse_repeated_codes(
    codes: Int[np.ndarray, " entry"], subject: Callable[[int], str], remedy: str, scope: str = ""
) -> None:
    """As `refuse_repeats`, where `subject` describes the entry at a position."""
    if (np.diff(np.sort(codes)) != 0).all():
        return
    _, first, own = np.unique(codes, return_index=True, return_inverse=True)
    _raise_at(
        np.flatnonzero(first[own] != np.arange(len(codes))),
        lambda at: (f"{subject(at)} is given twice{scope}. {remedy}", (int(first[own[at]]), at)),
    )


def combined_codes(*keys: Shaped[np.ndarray, " entry"]) -> Int[np.ndarray, " entry"]:
    """Number the distinct combinations of `keys` in order of first appearance."""
    codes = pd.factorize(keys[0])[0]
    for key in keys[1:]:
        own, distinct = pd.factorize(key)
        codes = pd.factorize(codes * len(distinct) + own)[0]
    return codes


def _raise_at(
    every: Int[np.ndarray, " fault"], describe: Callable[[int], tuple[str, tuple[int, ...]]]
) -> None:
    if len(every):
        each = [describe(at) for at in every[:MOST_LISTED].tolist()]
        (problem, positions), others = each[0], len(every) - 1
        error = EntryError(problem + f" ({others:,} more like this.)" * bool(others), *positions)
        error.every, error.each = every, each
        raise error


def as_ids(given: object, name: str, size: int | None = None) -> Shaped[np.ndarray, " entry"]:
    """Ids as text. A whole number gives its digits, whether it comes as 7 or as 7.0."""
    typed = isinstance(given, np.ndarray) and given.dtype.kind in "US"
    ids = _array(given, name, str if typed else object, size)
    if not typed:
        texts = [item if type(item) is str else _as_text(item) for item in ids.tolist()]
        refuse(
            np.fromiter(map(len, texts), int, len(texts)) > MOST_ID_CHARACTERS,
            f"{name} '{{}}' is over {MOST_ID_CHARACTERS} characters long. Use a shorter id.",
            ids,
        )
        ids = np.array(texts, dtype=str)
    refuse(ids == "", f"{name} is empty. Fill it in.")
    return ids


def as_numbers(given: object, name: str, size: int) -> Float[np.ndarray, " entry"]:
    """One float an entry; a single number stands for all."""
    return _array([given] * size if np.isscalar(given) else given, name, float, size)


def as_amounts(
    given: object, name: str, size: int, *, infinite: bool = False
) -> Float[np.ndarray, " entry"]:
    """Numbers of zero or more, finite unless `infinite`."""
    amounts = as_numbers(given, name, size)
    refuse(np.isnan(amounts), f"{name} is missing. Give a number of 0 or more.")
    refuse(amounts < 0, f"{name} is {{}}. Give a number of 0 or more.", amounts)
    if not infinite:
        refuse(np.isinf(amounts), f"{name} is infinite. Give a finite number.")
    return amounts


def as_deviations(given: object, name: str, size: int) -> Float[np.ndarray, " entry"]:
    """Standard deviations: finite numbers of zero or more, and NaN for one that is not known."""
    deviations = as_numbers(given, name, size)
    refuse(
        (deviations < 0) | np.isinf(deviations),
        f"{name} is {{}}. Give a finite number of 0 or more, or leave it empty to have it learned.",
        deviations,
    )
    return deviations


def as_counts(given: object, shape: tuple[int, ...]) -> Float[np.ndarray, "..."]:
    """Finite numbers of zero or more, and NaN for a missing count."""
    counts = _convert(given, "counts", float)
    if counts.shape != shape:
        raise InputError(f"The counts have shape {counts.shape}. Give {shape}: days by links.")
    refuse(
        (counts < 0) | np.isinf(counts),
        "the count {} is not a number of vehicles. Leave a missing count empty (NaN in an array).",
        counts,
    )
    return counts


def as_positions(given: object, name: str, size: int | None = None) -> Int[np.ndarray, " entry"]:
    """Whole numbers from zero."""
    positions = _array(given, name, None, size)
    if positions.size and positions.dtype.kind not in "iu":
        raise InputError(f"{name} must hold integer positions, not ids or fractions.")
    refuse(positions < 0, f"{name} holds {{}}. Positions start at 0.", positions)
    return positions.astype(np.int64, copy=False)


def _convert(given: object, name: str, dtype: type | None) -> np.ndarray:
    try:
        return np.array(given, dtype=dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be a regular array of numbers: {error}.") from None


def _array(given: object, name: str, dtype: type | None, size: int | None) -> np.ndarray:
    array = _convert(given, name, dtype)
    if array.ndim != 1 or size not in (None, len(array)):
        length = "" if size is None else f" of length {size:,}"
        raise InputError(f"{name} has shape {array.shape}. Give a flat list{length}.")
    return array


def _as_text(item: object) -> str:
    if isinstance(item, float | np.floating):
        return "" if np.isnan(item) else str(item).removesuffix(".0")
    return "" if item is None else str(item)


def _brief(item: object) -> str:
    text = _as_text(item).replace("\n", " ")
    return text if len(text) <= 60 else text[:57] + "..."
