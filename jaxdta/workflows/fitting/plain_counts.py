"""The counts that a model without noise can use."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxdta.errors import InputError, name_some
from jaxdta.network.dependence import Conflict, independent_columns, independent_counts
from jaxdta.network.route_set import RouteSet
from jaxdta.network.values import Counts
from jaxdta.workflows.fitting.specification import Specification
from jaxdta.workflows.given.study import Study

# The variance of rounding to whole vehicles. It keeps a link without flow from being certain.
_ROUNDING = 1 / 12


class UsedCounts(NamedTuple):
    """`singular` says whether the links' flows are dependent, though no one day's counts are.

    `conflict` describes any counts that the plain model cannot produce.
    """

    links: Int[np.ndarray, " kept"]
    values: Float[np.ndarray, "day kept"]
    least_variance: Float[np.ndarray, " kept"]
    singular: bool = False
    conflict: str | None = None


def used_counts(
    study: Study, counts: Counts, specification: Specification, routes: RouteSet
) -> UsedCounts:
    """Without noise, a count that follows from others adds nothing, or contradicts them."""
    if specification.robust or specification.least_squares:
        return UsedCounts(counts.links, counts.values, np.full(len(counts.links), _ROUNDING))
    seen = varying = routes.crossings(counts.links)
    certain = np.zeros(len(counts.links))
    if specification.law == "fixed":
        first = np.unique(routes.pair, return_index=True)[1]
        varying = seen - seen[first[routes.pair]]
        if specification.hold_demand:
            seen, certain = varying, seen[first].T @ study.trips
    keep, conflicts = independent_counts(seen, counts.values - certain)
    conflict = _describe(study, counts, conflicts) if conflicts else None
    kept = np.flatnonzero(keep.any(axis=0))
    if not len(kept):
        raise InputError(conflict or "No count can vary in the plain model. Use --model robust.")
    values = np.where(keep, counts.values, np.nan)[:, kept]
    # Enough to survive rounding where a route's probability underflows.
    least_variance = np.full(len(kept), 1e-13 * (1 + np.nanmean(values)))
    if seen is not varying:
        # Fixed demand makes some sums of counts certain. These measure the demand itself.
        measuring = np.setdiff1d(np.arange(len(kept)), independent_columns(varying[:, kept]))
        least_variance[measuring] = _ROUNDING
    singular = len(independent_columns(seen[:, kept])) < len(kept)
    return UsedCounts(counts.links[kept], values, least_variance, singular, conflict)


def _describe(study: Study, counts: Counts, conflicts: list[Conflict]) -> str:
    ids, first = study.network.link_ids[counts.links], conflicts[0]
    count = counts.values[first.day, first.column]
    basis = f"the counts on {name_some(ids[first.others])}" if len(first.others) else "the routes"
    links = pd.unique(ids[[conflict.column for conflict in conflicts]])
    return (
        f"The counts cannot balance, which the plain model does not allow. On day "
        f"{counts.days[first.day]} link {ids[first.column]} has {count:g}, but {basis} imply "
        f"{count - first.excess:.6g}. Links in conflict: {name_some(links)}. Correct the counts or "
        "the routes, or use the default model, which allows for errors in both."
    )
