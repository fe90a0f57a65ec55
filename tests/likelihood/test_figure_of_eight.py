"""The layers together, on the example of Hazelton's talk and in a user's own code."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import optax
import pytest
from numpy.testing import assert_allclose
from numpyro import distributions
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS
from scipy.optimize import brentq

import jaxdta
from jaxdta.likelihood.exact import arrange_exact, exact_log_likelihood
from jaxdta.likelihood.saddlepoint import arrange_saddlepoint, saddlepoint_log_likelihood
from tests.builders import figure_of_eight

ROUTES, COST = figure_of_eight()
INDICES = jaxdta.index_routes(ROUTES), jaxdta.index_links(ROUTES, np.array([1, 3]))
TALK = jaxdta.arrange_days(np.array([[2.0, 2.0]]))


@jax.jit
def log_likelihood(demand, theta, indices, days):
    routes, links = indices
    probability = jaxdta.Logit(theta).probabilities(routes, COST)
    moments = jaxdta.link_moments(links, jnp.reshape(demand, 1), probability, jaxdta.Poisson())
    return jaxdta.gaussian_log_likelihood(*moments, days)


@pytest.fixture(scope="module")
def days():
    """Simulated with a demand of 200 and theta 0.5."""
    route_flow = 200 * np.asarray(jaxdta.Logit(0.5).probabilities(INDICES[0], COST))
    counts = np.random.default_rng(0).poisson(route_flow, (400, 4)) @ ROUTES.incidence
    return jaxdta.arrange_days(counts[:, [1, 3]])


@pytest.mark.parametrize(
    ("demand", "theta", "expected"),
    [
        (4.0, 0.0, -2.3871832107434003),
        (6.0, 0.5, -2.6012170691055285),
        (10.0, 1.2, -2.6843990637480055),
    ],
)
def test_the_gaussian_likelihood_has_its_reference_values(demand, theta, expected):
    assert_allclose(log_likelihood(demand, theta, INDICES, TALK), expected, 0, 1e-9)


def test_the_best_demand_at_a_theta_of_zero_has_its_reference_value():
    slope = jax.jit(jax.grad(log_likelihood))
    assert_allclose(brentq(slope, 1.0, 9.0, args=(0.0, INDICES, TALK)), 2.772002, 0, 1e-6)


@pytest.mark.parametrize(
    ("arrange", "likelihood", "expected", "best"),
    [
        (
            arrange_exact,
            exact_log_likelihood,
            [-2.4403842120645773, -2.5587420417254405, -2.6251480255217055],
            3.778618,
        ),
        (
            arrange_saddlepoint,
            saddlepoint_log_likelihood,
            [-2.3871832107434003, -2.486711856883905, -2.544933124204306],
            3.829706,
        ),
    ],
    ids=["exact", "saddlepoint"],
)
def test_the_small_count_likelihoods_have_their_reference_values(
    arrange, likelihood, expected, best
):
    days = arrange(ROUTES, np.array([1, 3]), np.array([[2.0, 2.0]]))

    @jax.jit
    @jax.value_and_grad
    def at(demand, theta):
        return likelihood(demand * jaxdta.Logit(theta).probabilities(INDICES[0], COST), days)

    found = [at(*point)[0] for point in [(4.0, 0.0), (6.0, 0.5), (10.0, 1.2)]]
    assert_allclose(found, expected, 0, 1e-9)
    assert_allclose(brentq(lambda demand: at(demand, 0.0)[1], 1.0, 9.0), best, 0, 1e-6)


def test_an_optax_loop_recovers_the_truth_within_its_standard_errors(days):
    def loss(at):
        return -log_likelihood(jnp.exp(at[0]), at[1], INDICES, days)

    optimiser = optax.lbfgs()

    @jax.jit
    def step(at, state):
        value, gradient = jax.value_and_grad(loss)(at)
        update, state = optimiser.update(
            gradient, state, at, value=value, grad=gradient, value_fn=loss
        )
        return optax.apply_updates(at, update), state, gradient

    at = jnp.array([np.log(100), 0.1])
    state = optimiser.init(at)
    for _ in range(80):
        at, state, gradient = step(at, state)
    assert abs(gradient).max() < 1e-3
    error = np.sqrt(np.diag(np.linalg.inv(jax.jit(jax.hessian(loss))(at))))
    np.testing.assert_array_less(abs(at - np.array([np.log(200), 0.5])), 4 * error)


def test_nuts_in_a_numpyro_model_matches_quadrature(days):
    def model(indices, days):
        theta = numpyro.sample("theta", distributions.Uniform(0, 1))
        numpyro.factor("counts", log_likelihood(200.0, theta, indices, days))

    run = MCMC(
        NUTS(model), num_warmup=300, num_samples=1000, progress_bar=False, jit_model_args=True
    )
    run.run(jax.random.key(0), INDICES, days)
    draws, grid = np.asarray(run.get_samples()["theta"]), np.linspace(0.4, 0.6, 401)
    weight = jax.nn.softmax(jax.vmap(lambda t: log_likelihood(200.0, t, INDICES, days))(grid))
    error = draws.std() / np.sqrt(effective_sample_size(draws[None]))
    assert abs(draws.mean() - weight @ grid) < 4 * error
