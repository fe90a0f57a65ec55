import numpy as np
import pytest

from jaxdta.workflows.fitting.misfit import misses_more

TRUTH = np.geomspace(30, 3000, 40)


def counted(seed):
    random = np.random.default_rng(seed)
    return random.poisson(TRUTH * random.lognormal(0, 0.05, len(TRUTH))).astype(float)


@pytest.mark.parametrize("factor", [0.02, 5])
def test_a_fit_far_from_all_its_counts_loses_to_a_poor_prior(factor):
    prior = TRUTH * np.random.default_rng(0).lognormal(0, 0.5, len(TRUTH))
    assert misses_more(factor * TRUTH, prior, counted(0))


@pytest.mark.parametrize("links", [1, 3, 40])
def test_a_fit_at_noise_level_does_not_lose_to_a_prior_that_is_right(links):
    for seed in range(50):
        assert not misses_more(1.03 * TRUTH[-links:], TRUTH[-links:], counted(seed)[-links:])


def test_a_fit_may_ignore_faulty_detectors_that_the_prior_misses_less():
    count = counted(0)
    count[-10:] *= 2
    prior = TRUTH * count.sum() / TRUTH.sum()
    assert np.linalg.norm(TRUTH - count) > np.linalg.norm(prior - count)
    assert not misses_more(TRUTH, prior, count)


def test_links_that_count_nothing_neither_fail_a_fit_nor_save_it():
    count = np.where(np.arange(40) < 30, 0, counted(0))
    assert not misses_more(TRUTH, count, count)
    assert misses_more(TRUTH / 50, TRUTH, count)
