"""Counted links whose flows follow from those of other counted links."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse
from scipy.linalg import lapack, solve_triangular


class Conflict(NamedTuple):
    """On `day`, the count in `column` differs from what the counts in `others` imply."""

    day: int
    column: int
    others: Int[np.ndarray, " other"]
    excess: float


def independent_columns(matrix: sparse.csr_array) -> Int[np.ndarray, " kept"]:
    """A largest linearly independent set of columns."""
    return np.sort(_factor((matrix.T @ matrix).toarray())[0])


def independent_counts(
    incidence: sparse.csr_array, values: Float[np.ndarray, "day link"]
) -> tuple[Bool[np.ndarray, "day link"], list[Conflict]]:
    """Mark each day's independent counts, and check the rest against them.

    `incidence` is routes by counted links, and `values` is NaN where a count is missing.
    """
    gram = (incidence.T @ incidence).toarray()
    counted = ~np.isnan(values)
    if len(_factor(gram)[0]) == len(gram):
        return counted, []
    keep, conflicts = np.zeros_like(counted), []
    patterns, day_pattern = np.unique(counted, axis=0, return_inverse=True)
    for number, pattern in enumerate(patterns):
        days, links = np.flatnonzero(day_pattern == number), np.flatnonzero(pattern)
        kept, rest, weights = _factor(gram[np.ix_(links, links)])
        keep[np.ix_(days, links[kept])] = True
        basis = values[np.ix_(days, links[kept])]
        excess = values[np.ix_(days, links[rest])] - basis @ weights
        wrong = abs(excess) > 1e-6 * (1 + abs(basis) @ abs(weights))
        for column in np.flatnonzero(wrong.any(axis=0)):
            day = wrong[:, column].argmax()
            others = np.sort(links[kept[abs(weights[:, column]) > 1e-6]])
            place = int(days[day]), int(links[rest[column]])
            conflicts.append(Conflict(*place, others, float(excess[day, column])))
    return keep, conflicts


def _factor(gram: Float[np.ndarray, "n n"]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """By pivoted Cholesky: independent columns, the rest, and the weights that give the rest."""
    upper, pivots, rank, _ = lapack.dpstrf(gram, tol=1e-10 * gram.max(initial=1))  # pyright: ignore[reportAttributeAccessIssue]
    weights = solve_triangular(upper[:rank, :rank], upper[:rank, rank:])
    return pivots[:rank] - 1, pivots[rank:] - 1, weights
