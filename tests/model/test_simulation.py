import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jaxdta import (
    DailyNoise,
    Fixed,
    NegativeBinomial,
    Poisson,
    index_routes,
    sample_counts,
    sample_route_flows,
)
from jaxdta.model import simulation
from tests.builders import assert_moments, dense_logit, dense_moments, town

NETWORK, ROUTES, DEMAND = town()
INDEX, KEY, DAYS = index_routes(ROUTES), jax.random.key(0), 10_000
CHANCE = dense_logit(ROUTES, NETWORK.free_flow_time, 1)


def draw(law, demand=DEMAND, key=KEY, **options):
    return np.asarray(sample_counts(key, INDEX, demand, CHANCE, law, DAYS, **options))


@pytest.mark.parametrize("scale", [0.1, 1, 1e4, 1e6])
@pytest.mark.parametrize("dispersion", [None, 0.0, 0.2])
def test_counts_have_the_moments_of_a_random_demand(scale, dispersion):
    law = Poisson() if dispersion is None else NegativeBinomial(np.asarray(dispersion))
    demand = scale * DEMAND
    variance = demand + (dispersion or 0) * demand**2
    assert_moments(draw(law, demand), *dense_moments(ROUTES, demand, variance, CHANCE))


@pytest.mark.parametrize("demand", [DEMAND, DEMAND / 10, 1e5 * DEMAND])
def test_fixed_demand_varies_only_by_its_rounding(demand):
    variance = demand % 1 * (1 - demand % 1)
    assert_moments(draw(Fixed(), demand), *dense_moments(ROUTES, demand, variance, CHANCE))


def test_every_traveller_takes_one_route_that_has_a_chance():
    chance, keys = dense_logit(ROUTES, NETWORK.free_flow_time, 2000), jax.random.split(KEY, 50)
    demand = DEMAND * (np.arange(len(DEMAND)) != 2)
    draw_all = jax.jit(jax.vmap(sample_route_flows, (0, None, None, None, None)))
    for probability in CHANCE, chance:
        for flow in np.asarray(draw_all(keys, INDEX, demand, probability, Fixed())):
            assert_array_equal(np.bincount(ROUTES.pair, flow), demand)
            assert not flow[probability == 0].any()


def test_counts_are_whole_and_depend_only_on_the_key():
    counts = draw(Poisson())
    assert counts.shape == (DAYS, 21)
    assert_array_equal(counts, abs(counts.round()))
    assert_array_equal(counts, draw(Poisson()))
    assert (counts != draw(Poisson(), key=jax.random.key(1))).any()


def test_batches_that_do_not_divide_the_days_give_distinct_days(monkeypatch):
    monkeypatch.setattr(simulation, "_BATCH", 3 * len(ROUTES))
    counts = sample_counts(KEY, INDEX, DEMAND, CHANCE, Poisson(), 7)
    assert len(np.unique(counts, axis=0)) == len(counts) == 7


def test_daily_noise_and_bias_add_their_stated_moments():
    demand, noise = 50 * DEMAND, DailyNoise(0.05, 1.5, 0.1, 2.0, 0.03)
    extra = 1.5**2 * demand + 0.1**2 * demand**2
    mean, covariance = dense_moments(ROUTES, demand, demand + (1 + 0.05**2) * extra, CHANCE)
    covariance += 0.05**2 * np.outer(mean, mean) + np.diag(2.0**2 * mean + 0.03**2 * mean**2)
    assert_moments(draw(Poisson(), demand, noise=noise, bias=40.0), mean + 40, covariance)


def test_a_count_is_never_negative():
    assert draw(Poisson(), bias=-60.0).min() == 0


def test_single_precision_is_refused_with_the_remedy():
    with jax.enable_x64(False), pytest.raises(RuntimeError, match="jax_enable_x64"):
        draw(Poisson())
