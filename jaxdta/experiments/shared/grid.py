"""Thousands of one-parameter fits at once, from log-likelihoods on an even grid."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy import special

# A 95% likelihood ratio interval holds the values that are within this of the maximum.
_FALL = float(special.chdtri(1, 0.05)) / 2


class Peaks(NamedTuple):
    """`covers` says if the 95% likelihood ratio interval holds the truth."""

    estimate: Float[np.ndarray, " fit"]
    covers: Bool[np.ndarray, " fit"]
    converged: Bool[np.ndarray, " fit"]


def peaks(
    grid: Float[np.ndarray, " point"],
    values: Float[np.ndarray, "fit point"],
    at_truth: Float[np.ndarray, " fit"],
    *,
    from_boundary: bool,
) -> Peaks:
    """Refine each maximum by a parabola.

    One at an end of the grid has not converged, unless the grid starts `from_boundary`.
    """
    best, last = values.argmax(axis=1), len(grid) - 1
    near = np.clip(best[:, None] + np.arange(-1, 2), 0, last)
    before, top, after = np.take_along_axis(values, near, axis=1).T
    inside = (best > 0) & (best < last)
    bend = np.where(inside, 2 * top - before - after, 1)
    shift = np.where(inside, after - before, 0) / (2 * bend)
    converged = (inside | (best == 0) & from_boundary) & np.isfinite(values).all(axis=1)
    highest = top + bend * shift**2 / 2
    return Peaks(grid[best] + shift * (grid[1] - grid[0]), highest - at_truth <= _FALL, converged)
