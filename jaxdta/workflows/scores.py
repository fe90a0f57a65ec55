"""Measures of how well flows match counts."""

import numpy as np
from numpy.typing import ArrayLike


def geh(flow: ArrayLike, count: ArrayLike, hours: float) -> np.ndarray:
    """The GEH statistic, which is defined on hourly flows."""
    total = np.add(flow, count)
    return np.sqrt(2 * np.subtract(flow, count) ** 2 / np.where(total == 0, 1, total) / hours)


def percent_error(flow: ArrayLike, count: ArrayLike) -> float | None:
    """The root mean square error in per cent of the mean count, over the entries that have both."""
    error = np.asarray(np.subtract(flow, count))
    known = ~np.isnan(error)
    if not (total := np.asarray(count)[known].sum()):
        return None
    return float(100 * np.sqrt(np.sum(error[known] ** 2) * known.sum()) / total)
