"""Checks on counts that must be whole vehicles on whole routes, in the user's ids."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager

import numpy as np
from jaxtyping import Float, Shaped

from jaxdta.errors import InputError, name_some
from jaxdta.network.feasibility import Infeasible
from jaxdta.network.values import Counts

_MOST_NAMED = 40


def day_names(counts: Counts) -> list[str]:
    """Each day as a message names it."""
    series = [""] * len(counts.days) if counts.series is None else " of series " + counts.series
    period = "" if counts.period is None else f" in period {counts.period}"
    return [f"day {day}{run}{period}" for day, run in zip(counts.days, series, strict=True)]


@contextmanager
def whole_vehicles(
    values: Float[np.ndarray, "day link"],
    days: Sequence[str],
    link_ids: Shaped[np.ndarray, " link"],
    remedy: str,
) -> Generator[None]:
    """Refuse a fractional count, and name the counts that the block finds no flows to produce."""
    for day, link in np.argwhere(values % 1 > 0)[:1]:
        raise InputError(
            f"On {days[day]} link {link_ids[link]} has {values[day, link]:g}, which is not a whole "
            "number of vehicles. Give the counts as counted, not averaged or scaled."
        )
    try:
        yield
    except Infeasible as conflict:
        day = conflict.day
        named = (f"{link_ids[link]} (count {values[day, link]:g})" for link in conflict.columns)
        raise InputError(
            f"No route flows can produce the counts of {days[day]}. Links in conflict: "
            f"{name_some(named, _MOST_NAMED)}. Correct the counts or the routes, or {remedy}."
        ) from None
