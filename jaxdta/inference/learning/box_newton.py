"""Minimise a costly function of a few bounded numbers, and profile it. This runs on the host."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.optimize import lsq_linear

Vector = Float[np.ndarray, " n"]
Matrix = Float[np.ndarray, "n n"]

_MAX_STEPS, _MAX_BACKTRACKS, _PROFILE_STEPS = 80, 20, 12
_LONGEST_STEP, _DIFFERENCE_STEP = 1.0, 1e-5
_LEAST_CURVATURE = 0.05
# An interval's end is accepted when it is within this share of the way from the minimum.
_END_TOLERANCE = 0.05


class Minimum(NamedTuple):
    """`curvature` approximates the Hessian. `gain` is how far the value fell from the start."""

    point: Vector
    value: float
    gradient: Vector
    curvature: Matrix
    gain: float
    converged: bool


@dataclass(frozen=True)
class Box:
    """`objective` gives a value, which may be infinite, and a gradient. Equal bounds hold a number.

    A step of 1 in any number should be a large one.
    """

    objective: Callable[[Vector], tuple[float, Vector]]
    lower: Vector
    upper: Vector

    @property
    def free(self) -> Bool[np.ndarray, " n"]:
        return self.lower < self.upper

    def holding(self, place: int, value: float) -> "Box":
        here = np.arange(len(self.lower)) == place
        return Box(
            self.objective, *(np.where(here, value, end) for end in (self.lower, self.upper))
        )

    def curvature(self, point: Vector, gradient: Vector) -> Matrix:
        """The Hessian by differences of the gradient, made positive definite."""
        hessian = np.eye(len(point))
        for place in np.flatnonzero(self.free):
            # Downwards if there is room, since feedback grows unstable upwards.
            step = _DIFFERENCE_STEP * (-1 if point[place] > self.lower[place] + 1e-3 else 1)
            moved = point + step * (np.arange(len(point)) == place)
            hessian[place] = (self.objective(moved)[1] - gradient) / step
        hessian = np.where(np.outer(self.free, self.free), hessian, np.eye(len(point)))
        values, vectors = np.linalg.eigh(np.nan_to_num(hessian + hessian.T) / 2)
        return vectors * np.maximum(abs(values), _LEAST_CURVATURE) @ vectors.T

    def minimise(
        self, start: Vector, curvature: Matrix | None = None, tolerance: float = 0.005
    ) -> Minimum:
        """Take quasi-Newton steps until less than `tolerance` is left to gain."""
        point = np.clip(start, self.lower, self.upper)
        value, gradient = self.objective(point)
        if not math.isfinite(value):
            return Minimum(point, math.inf, gradient, np.eye(len(point)), 0.0, False)
        first, converged = value, False
        curvature = self.curvature(point, gradient) if curvature is None else curvature
        for _ in range(_MAX_STEPS):
            step = self._step(point, gradient, curvature)
            if converged := -step @ (gradient + curvature @ step / 2) < tolerance:
                break
            for _ in range(_MAX_BACKTRACKS):
                moved = np.clip(point + step, self.lower, self.upper)
                tried, slope = self.objective(moved)
                if tried <= value + 1e-4 * gradient @ step:
                    break
                step = step / 3
            else:
                break
            curvature = _updated(curvature, step, slope - gradient)
            point, value, gradient = moved, tried, slope
        return Minimum(point, value, gradient, curvature, first - value, bool(converged))

    def covariance(self, at: Minimum) -> Matrix:
        """The inverse curvature of the free numbers, with zeros for the held ones."""
        both = np.outer(self.free, self.free)
        return both * np.linalg.inv(np.where(both, at.curvature, np.eye(len(both))))

    def reach(self, at: Minimum, place: int, direction: int, errors: float) -> float:
        """Where the profile of one number has risen by `errors`² / 2, or else its bound."""
        along = self.covariance(at)[place]
        room = abs((self.lower if direction < 0 else self.upper)[place] - at.point[place])
        inside, outside, distance = 0.0, math.inf, min(errors * math.sqrt(along[place]), room)
        for _ in range(_PROFILE_STEPS * bool(distance)):
            start = at.point + along * direction * distance / along[place]
            held = self.holding(place, start[place])
            found = held.minimise(start, at.curvature, 0.05)
            if math.isinf(found.value):
                found = held.minimise(at.point, at.curvature, 0.05)
            # The root of the rise is nearly linear in the distance.
            share = math.sqrt(2 * max(found.value - at.value, 1e-9)) / errors
            inside, outside = (distance, outside) if share < 1 else (inside, distance)
            distance = min(distance / share, 3 * distance, room)
            if abs(share - 1) < _END_TOLERANCE or inside == room:
                break
            if not inside < distance < outside:
                distance = (inside + outside) / 2
        return at.point[place] + direction * distance

    def _step(self, point: Vector, gradient: Vector, curvature: Matrix) -> Vector:
        """The least of the quadratic within the bounds."""
        free, step = self.free, np.zeros(len(point))
        if free.any():
            root = np.linalg.cholesky(curvature[np.ix_(free, free)])
            ends = np.clip([self.lower - point, self.upper - point], -_LONGEST_STEP, _LONGEST_STEP)
            target = -np.linalg.solve(root, gradient[free])
            step[free] = lsq_linear(root.T, target, tuple(ends[:, free]), method="bvls").x
        return step


def _updated(curvature: Matrix, step: Vector, change: Vector) -> Matrix:
    """The BFGS update, with Powell's damping to keep it positive definite."""
    expected = curvature @ step
    was, now = step @ expected, step @ change
    if now < 0.2 * was:
        change = expected + 0.8 * was / (was - now) * (change - expected)
    kept = curvature - np.outer(expected, expected) / was
    return kept + np.outer(change, change) / (step @ change) + 1e-9 * np.diag(np.diag(curvature))
