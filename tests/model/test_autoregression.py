import numpy as np
import pytest

from jaxdta.model.autoregression import (
    autocovariances,
    autoregression,
    horizon_moments,
    stationary_moments,
)
from jaxdta.model.demand_laws import Fixed, Poisson
from jaxdta.model.moments import index_links
from tests.dynamic_builders import (
    dense_autocovariances,
    dense_system,
    eight_process,
    learning,
    town_process,
)


def linearised(routes, process, **options):
    return autoregression(process, index_links(routes), process.equilibrium(), **options)


@pytest.mark.parametrize(
    ("memory", "law", "n_modes"), [(None, Poisson(), 4), (3, Fixed(), None)], ids=["modes", "full"]
)
def test_autocovariances_match_dense_algebra(memory, law, n_modes):
    # A grid of four blocks has four independent ways round.
    routes, process = town_process(learning(0.6, 0.3, memory), law)
    found = autocovariances(linearised(routes, process, n_modes=n_modes), 3)
    np.testing.assert_allclose(found, dense_autocovariances(routes, process, 3), atol=1e-8)


def test_horizon_moments_match_the_dense_recursion():
    routes, process = eight_process(learning(0.6, 0.3, 2))
    model, random = linearised(routes, process), np.random.default_rng(0)
    transition, shock = dense_system(routes, process)
    state, spread = random.normal(size=12), np.zeros((12, 12))
    memory = model.modes.cost + state[4:].reshape(2, 4)
    means, covariances = horizon_moments(model, model.mean + state[:4], memory, 5)
    for mean, covariance in zip(means, covariances, strict=True):
        state, spread = transition @ state, transition @ spread @ transition.T + shock
        np.testing.assert_allclose(mean, model.mean + state[:4])
        np.testing.assert_allclose(covariance, spread[:4, :4], atol=1e-8)


def test_an_unstable_process_has_an_infinite_covariance_and_no_nan():
    model = linearised(*eight_process(learning(1, 1), theta=2.0))
    mean, covariance = stationary_moments(model)
    assert not model.stable() and np.isfinite(mean).all() and np.isposinf(covariance).all()
