import numpy as np
import pytest
from scipy import optimize

from jaxdta.inference.learning.box_newton import Box

WIDE = np.full(2, 10.0)


def banana(point):
    return optimize.rosen(point), optimize.rosen_der(point)


def test_the_minimum_may_lie_on_a_bound_or_beside_infinite_values():
    def walled(point):
        return (np.inf, np.zeros(2)) if point[1] > 0.3 else banana(point)

    found = Box(walled, -WIDE, np.array([0.5, 10])).minimise(np.array([-0.3, 0]), tolerance=1e-12)
    assert found.converged
    np.testing.assert_allclose(found.point, [0.5, 0.25], atol=1e-5)


def test_a_start_without_a_value_has_not_converged():
    assert not Box(lambda point: (np.inf, point), -WIDE, WIDE).minimise(np.zeros(2)).converged


def test_a_profile_ends_where_it_has_risen_enough_or_at_the_bound():
    def skewed(point):
        """Its profile in the first number is 4 (exp(x) - x)."""
        x, gap = point[0], point[1] - point[0]
        return 4 * (np.exp(x) - x) + gap**2, np.array([4 * (np.exp(x) - 1) - 2 * gap, 2 * gap])

    box = Box(skewed, -WIDE, np.array([0.5, 10]))
    found = box.minimise(np.zeros(2))
    wanted = optimize.brentq(lambda x: 4 * (np.exp(x) - x - 1) - 2, -5, 0)
    assert box.reach(found, 0, -1, 2.0) == pytest.approx(wanted, 0.02)
    assert box.reach(found, 0, 1, 2.0) == 0.5
