import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxdta import Fixed, NegativeBinomial, Poisson, index_links, link_moments
from jaxdta.model.moments import lay_out_links
from jaxdta.model.padding import pad_like
from tests.builders import assert_gradient, dense_logit, dense_moments, route_set, town

NETWORK, ROUTES, DEMAND = town()
CHANCE = dense_logit(ROUTES, NETWORK.free_flow_time, 1)
BY_PAIR = np.linspace(0, 0.3, len(DEMAND))
LAWS = {
    "fixed": (Fixed(), 0 * DEMAND),
    "poisson": (Poisson(), DEMAND),
    "negative binomial": (NegativeBinomial(0.1), DEMAND + 0.1 * DEMAND**2),
    "dispersion by pair": (NegativeBinomial(BY_PAIR), DEMAND + BY_PAIR * DEMAND**2),
}
INDEX = index_links(ROUTES)


@pytest.mark.parametrize("name", LAWS)
@pytest.mark.parametrize("links", [None, [20, 3, 0, 15, 7], [20]], ids=["all", "some", "unused"])
def test_moments_match_the_law_of_total_variance(name, links):
    law, variance = LAWS[name]
    mean, covariance = dense_moments(ROUTES, DEMAND, variance, CHANCE)
    ours = link_moments(index_links(ROUTES, links), DEMAND, CHANCE, law)
    seen = np.arange(len(mean)) if links is None else links
    assert_allclose(ours[0], mean[seen], atol=1e-10)
    assert_allclose(ours[1], covariance[np.ix_(seen, seen)], atol=1e-10)


def test_a_route_that_repeats_a_link_counts_twice():
    routes = route_set([[0, 1, 0], [1], [], [0, 1]], [0, 0, 1, 1], 2)
    demand, chance = np.array([5.0, 3]), np.array([0.3, 0.7, 0.4, 0.6])
    ours = link_moments(index_links(routes), demand, chance, Fixed())
    for mine, theirs in zip(ours, dense_moments(routes, demand, 0 * demand, chance), strict=True):
        assert_allclose(mine, theirs)


def test_moment_gradients_match_finite_differences():
    probe = np.random.default_rng(0).normal(size=(22, 21))
    point = DEMAND, CHANCE, NegativeBinomial(BY_PAIR)
    assert_gradient(lambda at: jnp.vdot(jnp.vstack(link_moments(INDEX, *at)), probe), point)


def test_moments_map_over_demand():
    demands = np.stack([DEMAND, DEMAND[::-1]])
    _, mapped = jax.vmap(lambda demand: link_moments(INDEX, demand, CHANCE, Fixed()))(demands)
    expected = [dense_moments(ROUTES, demand, 0 * demand, CHANCE)[1] for demand in demands]
    assert_allclose(mapped, expected, atol=1e-10)


@pytest.mark.parametrize("at", [(DEMAND[:-1], CHANCE), (DEMAND, CHANCE[:1])])
def test_arrays_of_the_wrong_length_are_refused(at):
    with pytest.raises(ValueError, match="must have shape"):
        link_moments(INDEX, *at, Poisson())


def test_single_precision_is_refused_with_the_remedy():
    with jax.enable_x64(False), pytest.raises(RuntimeError, match="jax_enable_x64"):
        link_moments(INDEX, DEMAND, CHANCE, Poisson())


def test_only_poisson_demand_can_do_without_the_shares():
    links = pad_like(lay_out_links(ROUTES, None, shares=False))
    _, covariance = link_moments(links, DEMAND, CHANCE, Poisson())
    assert_allclose(covariance, dense_moments(ROUTES, DEMAND, DEMAND, CHANCE)[1], atol=1e-10)
    with pytest.raises(ValueError, match="without the pairs' shares"):
        link_moments(links, DEMAND, CHANCE, Fixed())
