"""Which whole, non-negative route flows can produce one day's counts."""

from collections.abc import Iterator
from typing import NoReturn

import numpy as np
import scipy  # which loads its optimisers on first use
from jaxtyping import Bool, Float, Int
from scipy import sparse

from jaxdta.errors import InputError
from jaxdta.network.lattice import reduce_columns
from jaxdta.network.route_set import n_columns

# Routes times counted links. The lattice is reduced as a dense matrix of this size.
MAX_ENTRIES = 20_000_000
MAX_COUNT = 1_000_000
# Integer programs are hard in general. Those of road networks take well under a second.
_SECONDS = 60
_INFEASIBLE = 2

Matrix = Int[np.ndarray, "row column"]
Target = Int[np.ndarray, " row"]


class TooLarge(InputError):
    """The job is past a stated size."""


class Infeasible(InputError):
    """No route flows produce the counts of `day` in these `columns`, but fewer of them can be."""

    def __init__(self, day: int, columns: Int[np.ndarray, " conflicting"]) -> None:
        self.day, self.columns = day, columns
        super().__init__(
            f"No route flows can produce the counts in row {day}, columns {columns.tolist()}."
        )


def whole_counts(values: Float[np.ndarray, "day link"]) -> Int[np.ndarray, "day link"]:
    """Counts as integers, with -1 for a missing one."""
    values = np.atleast_2d(np.asarray(values, float))
    given = values[~np.isnan(values)]
    if values.ndim > 2 or (given < 0).any() or (given != np.round(given)).any():
        raise InputError("Give whole counts of 0 or more as days by links, with NaN for a gap.")
    if (given > MAX_COUNT).any():
        raise TooLarge(f"A count is {given.max():,.0f}, and the limit is {MAX_COUNT:,}.")
    return np.nan_to_num(values, nan=-1).astype(np.int64)


def dense_counts_matrix(incidence: sparse.csr_array) -> Matrix:
    """Links by routes, from the routes-by-links `incidence`."""
    if (size := (len(incidence.indptr) - 1) * n_columns(incidence)) > MAX_ENTRIES:
        raise TooLarge(f"Routes times counts is {size:,}, and the limit is {MAX_ENTRIES:,}.")
    return incidence.T.toarray().astype(np.int64)


def possible_columns(matrix: Matrix, target: Target) -> Bool[np.ndarray, " column"]:
    """The columns that are positive in some solution in real numbers of 0 or more."""
    n, columns = matrix.shape[1], sparse.csr_array(matrix)
    # Solutions may be scaled up freely, so each column that can be positive can reach 1.
    cone = scipy.optimize.LinearConstraint(
        sparse.hstack([columns, columns, -target[:, None]]), 0, 0
    )
    limits = scipy.optimize.Bounds(
        np.r_[np.zeros(2 * n), 1], np.r_[np.ones(n), np.full(n + 1, np.inf)]
    )
    found = scipy.optimize.milp(
        np.r_[-np.ones(n), np.zeros(n + 1)], constraints=cone, bounds=limits
    )
    return np.zeros(n, bool) if found.x is None else found.x[:n] > 0.5


def flows_near(
    matrix: Matrix, target: Target, wanted: Int[np.ndarray, " column"], most: np.ndarray
) -> Int[np.ndarray, " column"] | None:
    """A solution of at `most` these flows, not far from `wanted`. None if there is none."""
    n, wanted = matrix.shape[1], np.minimum(wanted, most)
    if not n:
        return None if target.any() else np.zeros(0, np.int64)
    # The unknowns are the rise and the fall of each flow.
    cost, limits = np.tile(1 / np.sqrt(1 + wanted), 2), np.r_[most - wanted, wanted]
    found = _solve(np.hstack([matrix, -matrix]), target - matrix @ wanted, cost, limits)
    if found.status == _INFEASIBLE:
        return None
    if found.x is None:
        raise TooLarge(f"No route flows that produce the counts were found in {_SECONDS} s.")
    rise, fall = np.rint(found.x).astype(np.int64).reshape(2, n)
    return wanted + rise - fall


def is_feasible(matrix: Matrix, target: Target) -> bool:
    """False only if it is proven that there is no solution."""
    # Branch and bound is slow to see a wrong parity, which the lattice shows at once.
    if not reduce_columns(matrix).holds(target):
        return False
    n = matrix.shape[1]
    return not n or _solve(matrix, target, np.zeros(n), np.inf).status != _INFEASIBLE


def raise_conflict(
    day: int, matrix: Matrix, target: Target, links: Int[np.ndarray, " link"]
) -> NoReturn:
    """Name counts that have no solution, none of which can be spared.

    The first rows are the counts on `links`. Any further rows always hold.
    """
    always = list(range(len(links), len(target)))

    def needed(kept: list[int], rows: list[int]) -> list[int]:
        if not is_feasible(matrix[kept], target[kept]):
            return []
        if len(rows) <= 1:
            return rows
        early, late = rows[: len(rows) // 2], rows[len(rows) // 2 :]
        of_late = needed(kept + early, late)
        return needed(kept + of_late, early) + of_late

    raise Infeasible(day, links[needed(always, list(range(len(links))))])


def enumerate_flows(matrix: Matrix, target: Target) -> Iterator[tuple[int, ...]]:
    """Every solution, for tiny cases. No entry may be negative, and no column all zero."""
    if not matrix.shape[1]:
        yield from [()] * (not target.any())
    elif not target[~matrix.any(axis=1)].any():
        column = matrix[:, 0]
        for flow in range((target[column > 0] // column[column > 0]).min() + 1):
            for rest in enumerate_flows(matrix[:, 1:], target - flow * column):
                yield (flow, *rest)


def _solve(
    matrix: Matrix, target: Target, cost: np.ndarray, most: object
) -> "scipy.optimize.OptimizeResult":
    return scipy.optimize.milp(
        cost,
        constraints=scipy.optimize.LinearConstraint(sparse.csr_array(matrix), target, target),
        integrality=np.ones(len(cost)),
        bounds=scipy.optimize.Bounds(0, most),
        options={"time_limit": _SECONDS, "mip_rel_gap": 0.5},
    )
