"""Codes that stand for a missing count."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Shaped

from jaxdta.io.faults import warn
from jaxdta.io.numbers import parse_number

_NINES = [10.0**digits - 1 for digits in range(3, 11)]
# A run of nines is a code if it is this many times the next largest value.
_APART = 3


def is_coded(cells: Shaped[np.ndarray, "..."], codes: Sequence[str]) -> Bool[np.ndarray, "..."]:
    """Mark the cells that spell one of `codes`, as text or as a number: -1 is also -1.0."""
    if not codes:
        return np.zeros(cells.shape, bool)
    wanted = {form for code in codes for form in _forms(code.strip())}
    places, texts = pd.factorize(cells.ravel())
    return np.array([bool(_forms(text) & wanted) for text in texts])[places].reshape(cells.shape)


def warn_if_coded(path: str | Path, values: Float[np.ndarray, " cell"], remedy: str) -> None:
    largest = np.nanmax(values, initial=0)
    if largest in _NINES and 0 < _APART * values[values < largest].max(initial=0) < largest:
        warn(path, f"{largest:.0f} is read as a count, but looks like a code for none. {remedy}.")


def _forms(text: str) -> set[str | float]:
    number = parse_number(text.replace(",", "."), ".")
    return {text.lower() if np.isnan(number) else number}
