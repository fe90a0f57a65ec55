"""Turn what a caller gives into checked arrays. The values and the file readers share these."""

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from jaxdta.errors import InputError

# Every id in an array takes the room of the longest.
MOST_ID_CHARACTERS = 200


class EntryError(InputError):
    """A fault at known positions of an array, which a reader can turn into rows of its file."""

    def __init__(self, problem: str, *positions: int) -> None:
        super().__init__(problem, *positions)
        self.problem = problem
        self.positions = positions

    def __str__(self) -> str:
        return f"At index {' and '.join(map(str, self.positions))}: {self.problem}"


def refuse(bad: Bool[np.ndarray, "..."] | np.bool, problem: str, *shown: np.ndarray) -> None:
    """Raise at the first bad entry, filling each `{}` of `problem` from one array of `shown`."""
    if bad.any():
        at = int(bad.argmax())
        for array in shown:
            problem = problem.replace("{}", _brief(array.flat[at]), 1)
        others = int(bad.sum()) - 1
        raise EntryError(problem + (f" ({others:,} more like this.)" if others else ""), at)


def refuse_repeats(subject: str, remedy: str, *keys: Shaped[np.ndarray, " entry"]) -> None:
    """Raise, naming both places, if two entries agree in every one of `keys`."""
    columns = [key.tolist() for key in keys]
    if len(set(columns[0] if len(keys) == 1 else zip(*columns, strict=True))) == len(keys[0]):
        return
    seen: dict[tuple[object, ...], int] = {}
    for at, key in enumerate(zip(*columns, strict=True)):
        if seen.setdefault(key, at) != at:
            raise EntryError(f"{subject.format(*key)} is given twice. {remedy}", seen[key], at)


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
