import numpy as np
import pytest
from scipy import stats

from jaxdta.inference.outliers import Outliers, reconsidered

USUAL, NOISE = 0.05, 0.2


def settled(readings, silent=False):
    """Each case is read once, directly, with normal noise."""
    found = Outliers(*np.full((3, len(readings)), USUAL))
    for _ in range(60):
        precision = 1 / (NOISE**2 + found.share)
        found, _ = reconsidered(found, USUAL, precision * readings, precision, silent)
    return found


def test_the_shares_give_the_mean_and_variance_of_the_mixtures_posterior():
    readings = np.array([0.0, 0.1, -0.3, 0.45, 2.0])
    found = settled(readings)
    share = (found.chance.sum() + 30 * USUAL) / (len(readings) + 30)
    error = np.linspace(-6, 6, 24_001)[:, None]
    step = error[1] - error[0]
    far = share * stats.norm.pdf(error) * stats.norm.pdf(readings, error, NOISE) * step
    total = far.sum(axis=0) + (1 - share) * stats.norm.pdf(readings, 0, NOISE)
    mean, square = ((far * error**power).sum(axis=0) / total for power in (1, 2))
    np.testing.assert_allclose(found.chance, far.sum(axis=0) / total, 1e-6)
    np.testing.assert_allclose(readings * found.share / (NOISE**2 + found.share), mean, 1e-6, 1e-12)
    np.testing.assert_allclose(1 / (1 / found.wide + 1 / NOISE**2), square - mean**2, 1e-6)


def test_many_outliers_make_another_more_likely():
    few, many = (settled(np.r_[0.5, np.full(n, 3.0), np.zeros(40 - n)]) for n in (0, 10))
    assert many.chance[0] > 3 * few.chance[0]


@pytest.mark.parametrize(("flow", "dead"), [(0.0, False), (0.1, False), (0.7, True)])
def test_a_zero_is_a_dead_detector_only_where_there_should_be_traffic(flow, dead):
    assert (settled(np.array([-flow]), silent=True).chance > 0.5) == dead
