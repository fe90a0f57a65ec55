import numpy as np
import pytest

from jaxdta import Demand
from jaxdta.network.prior_structure import (
    Layout,
    evenness,
    expansion_factor,
    smoothness,
    structure,
    without_sampling_noise,
)

ORIGIN, DESTINATION = np.nonzero(1 - np.eye(40))
LAYOUT = Layout.of(Demand(ORIGIN, DESTINATION, np.ones(len(ORIGIN))))
RANDOM = np.random.default_rng(0)
PLACE, SIZE = RANDOM.uniform(0, 1, (40, 2)), RANDOM.lognormal(0, 0.7, 40)
COST = np.linalg.norm(PLACE[ORIGIN] - PLACE[DESTINATION], axis=1) + 0.1
LOG_COST = np.log(COST / COST.mean())
GRAVITY = 60 * SIZE[ORIGIN] * SIZE[DESTINATION] * np.exp(-2 * COST)
TRUTH = GRAVITY * RANDOM.lognormal(0, 0.4, len(COST))


def sample(factor, seed=1):
    return factor * np.random.default_rng(seed).poisson(TRUTH / factor)


def test_a_gravity_model_is_its_own_structure():
    np.testing.assert_allclose(structure(GRAVITY, LAYOUT, LOG_COST), GRAVITY, 1e-3)


@pytest.mark.parametrize("saved", [np.asarray, np.round, lambda trips: np.maximum(trips, 0.1)])
def test_the_expansion_factor_is_found_however_the_sample_was_saved(saved):
    assert expansion_factor(saved(sample(100 / 3)), LAYOUT) == pytest.approx(100 / 3, rel=0.02)


@pytest.mark.parametrize("factor", [10, 50, 200])
def test_a_sample_is_shrunk_towards_the_truth_with_the_variance_that_is_left(factor):
    given = sample(factor)
    mean, relative = without_sampling_noise(given, LAYOUT, LOG_COST)
    assert (mean > 0).all()
    assert np.std(mean - TRUTH) < 0.9 * np.std(given - TRUTH)
    standard = (TRUTH / mean - 1) / np.sqrt(relative)
    # Cells share their zones' errors, so a share is good to about 1.5%.
    assert np.mean(abs(standard) < 2) > 0.95 - 3 * 0.015
    assert np.mean(standard**2) > 0.5


def test_a_matrix_that_is_no_sample_is_left_as_it_is():
    with_zeros = TRUTH * (np.arange(len(TRUTH)) % 7 > 0)
    rounded_symmetric = 10 * np.ceil((TRUTH + TRUTH[LAYOUT.back]) / 20)
    for given in (TRUTH, np.round(TRUTH, 2), with_zeros, rounded_symmetric):
        mean, relative = without_sampling_noise(given, LAYOUT, LOG_COST)
        np.testing.assert_array_equal(mean, given)
        assert not relative.any()


def test_a_small_matrix_with_decimals_is_no_sample():
    origin, destination = np.nonzero(1 - np.eye(12))
    layout = Layout.of(Demand(origin, destination, np.ones(132)))
    for seed in range(20):
        trips = np.random.default_rng(seed).lognormal(3.5, 0.8, 132).round(1)
        assert expansion_factor(trips, layout) < 0.2


def test_suppressed_cells_get_trips_and_the_others_keep_theirs():
    given = np.where(TRUTH < 8, 0, TRUTH)
    mean, _ = without_sampling_noise(given, LAYOUT, LOG_COST)
    np.testing.assert_allclose(mean[given > 0], given[given > 0])
    assert mean[given == 0].sum() == pytest.approx(TRUTH[given == 0].sum(), rel=0.5)


def test_synthetic_matrices_are_told_from_real_ones():
    flat = np.ones(len(TRUTH))
    assert smoothness(TRUTH, LAYOUT, LOG_COST) == evenness(TRUTH, LAYOUT) == 0
    assert smoothness(GRAVITY, LAYOUT, LOG_COST) == pytest.approx(1, abs=1e-3)
    assert evenness(GRAVITY, LAYOUT) == 0
    assert evenness(flat, LAYOUT) == 1
