"""The whole-number solutions of `matrix @ flows = target`, with signs left free."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Int
from scipy import sparse


class Lattice(NamedTuple):
    """A matrix reduced to a triangle by whole-number column operations.

    `rows` are independent rows, and `triangle` has one column for each. The rows of `moves` are a
    basis of all whole-number changes of flow that change no count.
    """

    rows: Int[np.ndarray, " rank"]
    triangle: Int[np.ndarray, "row rank"]
    moves: sparse.csr_array

    def log_index(self) -> float:
        """Only one in exp(this) of the whole-number vectors on `rows` can be produced."""
        return float(np.log(abs(np.diag(self.triangle[self.rows]))).sum())

    def holds(self, target: Int[np.ndarray, " row"]) -> bool:
        """Whether some whole-number flows, of either sign, produce `target`."""
        for row, column in zip(self.rows, self.triangle.T, strict=True):
            target = target - target[row] // column[row] * column
        return not target.any()


def reduce_columns(matrix: Int[np.ndarray, "row column"]) -> Lattice:
    """Euclid's algorithm on each row in turn, pivoting on the earliest columns.

    A move changes one late column by 1, and otherwise only columns that served as pivots. So put
    the columns with the most flow first.
    """
    n_rows, n = matrix.shape
    # A line holds a column, and then how much of each pivot has been added to it.
    lines = np.zeros((n, 2 * n_rows), np.int64)
    lines[:, :n_rows] = matrix.T
    slots: dict[int, int] = {}
    free, rows, retired = np.ones(n, bool), [], []
    pending = np.count_nonzero(matrix, axis=0) > 0
    while pending.any():
        first = abs(lines[pending.argmax(), :n_rows])
        row = np.flatnonzero(first == first[first > 0].min())[0]
        users = np.flatnonzero(pending & (lines[:, row] != 0))
        touched = users
        while len(users) > 1:
            sizes = abs(lines[users, row])
            # A small entry far down the order is a worse pivot than a large one at its head.
            divides = sizes[1] % sizes[0] == 0 or (sizes % sizes[0] == 0).all()
            pivot = int(users[0 if divides else sizes[:2].argmin()])
            if pivot not in slots:
                slots[pivot] = n_rows + len(slots)
                if slots[pivot] == lines.shape[1]:
                    lines = np.pad(lines, ((0, 0), (0, n_rows)))
                lines[pivot, slots[pivot]] = 1
            others = users[users != pivot]
            times = np.rint(lines[others, row] / lines[pivot, row]).astype(np.int64)
            lines[others] -= np.outer(times, lines[pivot])
            users = users[lines[users, row] != 0]
        rows.append(row)
        retired.append(users[0])
        pending[touched] = lines[touched, :n_rows].any(axis=1)
        pending[users[0]] = free[users[0]] = False

    pivots, kept = np.array(list(slots), int), np.flatnonzero(free)
    added = lines[kept, n_rows : n_rows + len(pivots)]
    move, slot = np.nonzero(added)
    own = np.flatnonzero(~np.isin(kept, pivots))
    entries = np.r_[added[move, slot], np.ones(len(own), np.int64)]
    places = np.r_[move, own], np.r_[pivots[slot], kept[own]]
    moves = sparse.csr_array((entries, places), shape=(len(kept), n))
    return Lattice(np.array(rows, int), lines[np.array(retired, int), :n_rows].T, moves)
