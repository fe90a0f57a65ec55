"""Averages over replicates, each with its Monte Carlo standard error."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from numpy.typing import ArrayLike

# A difference of fewer standard errors than this is not called one.
_CLEAR = 2


class Estimate(NamedTuple):
    value: float
    se: float

    @classmethod
    def at(cls, row: Any, name: str) -> "Estimate":
        """Read what `columns` wrote."""
        return cls(float(row[name]), float(row[f"{name}_se"]))

    def columns(self, name: str) -> dict[str, float]:
        return {name: self.value, f"{name}_se": self.se}

    def __format__(self, spec: str) -> str:
        return f"{self.value:{spec}} ± {self.se:{spec.lstrip('+')}}"


def average(values: ArrayLike) -> Estimate:
    values = np.asarray(values, float)
    return Estimate(float(values.mean()), float(values.std(ddof=1) / np.sqrt(len(values))))


def jackknife(
    statistic: Callable[[np.ndarray], Any], values: Float[np.ndarray, "replicate *part"]
) -> Estimate:
    """A smooth function of the replicates' mean, with its error from leaving out each in turn."""
    n, total = len(values), values.sum(axis=0)
    without = [statistic((total - one) / (n - 1)) for one in values]
    return Estimate(float(statistic(total / n)), float(np.std(without) * np.sqrt(n - 1)))


def compare(squares: Mapping[str, Float[np.ndarray, " replicate"]]) -> dict[str, dict[str, float]]:
    """Each rival's root mean square `error`, and its `excess` over the least.

    The rivals met the same data, so an excess is often known much better than either error.
    """
    least = min(squares.values(), key=np.mean)
    return {
        name: jackknife(np.sqrt, own).columns("error")
        | jackknife(lambda means: np.subtract(*np.sqrt(means)), np.c_[own, least]).columns("excess")
        for name, own in squares.items()
    }


def ranking(rows: pd.DataFrame, by: str, form: str) -> str:
    """Put rows from `compare` into words: the errors from the least, and if that is a clear win."""
    best, *others = ordered = rows.sort_values("error").to_dict("records")
    listed = ", ".join(f"{row[by]} {Estimate.at(row, 'error'):{form}}" for row in ordered)
    level = " or ".join(row[by] for row in others if row["excess"] <= _CLEAR * row["excess_se"])
    return f"{listed}. Best: {best[by]}" + (
        f", but not clearly ahead of {level}." if level else "."
    )
