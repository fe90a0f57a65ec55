"""What an experiment consists of."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from jaxdta.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Tables = Mapping[str, pd.DataFrame]
Progress = Callable[[str], None]


class Option(NamedTuple):
    """A number that the user may set. It is whole if its default is."""

    default: float
    least: float
    most: float

    def checked(self, name: str, value: float) -> float:
        whole = isinstance(self.default, int)
        if isinstance(value, Integral if whole else Real) and self.least <= value <= self.most:
            return int(value) if whole else float(value)
        kind = "a whole number" if whole else "a number"
        raise InputError(
            f"--{name} needs {kind} from {self.least:,} to {self.most:,}, not {value}."
        )


class Experiment(NamedTuple):
    """`run(seed, progress, **options)` gives the `tables`, from which all else is worked out.

    A table of estimates counts them in the columns `fits` and `not_converged`.
    """

    options: Mapping[str, Option]
    run: Callable[..., Tables]
    tables: Sequence[str]
    findings: Callable[[Tables], Sequence[str]]
    figures: Mapping[str, Callable[[Figure, Tables], None]]
