from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxdta import GeneralisedCost, Logit, PathSizeLogit, bpr, equilibrium, index_routes
from tests.builders import (
    assert_gradient,
    central_difference,
    dense_cost,
    dense_equilibrium,
    dense_loading,
    dense_logit,
    dense_path_size,
    route_set,
    town,
)

TOWN = town()
INDEX, COST, DEMAND = index_routes(TOWN.routes), bpr(TOWN.network), TOWN.demand
N_LINKS = len(TOWN.network.link_ids)
PROBE = np.random.default_rng(0).normal(size=N_LINKS)
THETAS = [0, 1e-9, 0.01, 1, 10, 100, 500]


def solve(theta, case=TOWN, start=None, **options):
    choice = Logit(jnp.asarray(theta, float))
    return equilibrium(INDEX, bpr(case.network), choice, case.demand, start, **options)


def assert_settled(state, theta, case=TOWN):
    assert state.converged, (state.gap, state.steps)
    assert (state.flow >= 0).all()
    loading = dense_loading(case, theta, state.flow)
    assert np.linalg.norm(loading - state.flow) <= 1e-8 * np.linalg.norm(loading)


def awkward_town(seed):
    """Powers from 0 to 6, and links that take no time or are never congested."""
    random = np.random.default_rng(seed)
    network = replace(
        TOWN.network,
        free_flow_time=random.uniform(0.2, 4, N_LINKS) * (random.random(N_LINKS) > 0.15),
        capacity=np.where(random.random(N_LINKS) < 0.2, np.inf, random.uniform(30, 90, N_LINKS)),
        alpha=random.choice([0, 0.15, 1], N_LINKS),
        beta=random.choice([0, 0.5, 1, 2.5, 4, 6], N_LINKS),
    )
    return TOWN._replace(network=network, demand=DEMAND * (random.random(len(DEMAND)) > 0.15))


@pytest.mark.parametrize("theta", [0, 0.3, 1])
def test_equilibrium_matches_a_general_root_finder(theta):
    state, flow = solve(theta), dense_equilibrium(TOWN, theta)
    cost = dense_cost(TOWN.network, flow)
    probability = dense_logit(TOWN.routes, cost, theta)
    assert_allclose(state.flow, flow, 1e-8, 1e-8)
    assert_allclose(state.cost, cost, 1e-8)
    assert_allclose(state.probability, probability, 1e-7)
    assert_allclose(state.route_flow, DEMAND[TOWN.routes.pair] * probability, 1e-7)


def test_path_size_equilibrium_matches_a_general_root_finder():
    length = TOWN.network.free_flow_time
    state = equilibrium(index_routes(TOWN.routes, length), COST, PathSizeLogit(0.5), DEMAND)
    offset = np.log(dense_path_size(TOWN.routes, length))
    assert_allclose(state.flow, dense_equilibrium(TOWN, 0.5, offset), 1e-8, 1e-8)


@pytest.mark.parametrize("theta", THETAS)
@pytest.mark.parametrize("scale", [1e-3, 1, 2])
def test_a_cold_start_converges(theta, scale):
    case = TOWN._replace(demand=scale * DEMAND)
    assert_settled(solve(theta, case), theta, case)


@pytest.mark.parametrize("theta", THETAS)
def test_a_cold_start_converges_on_awkward_costs(theta):
    for seed in range(30):
        case = awkward_town(seed)
        assert_settled(solve(theta, case), theta, case)


@pytest.mark.parametrize("theta", THETAS)
def test_a_poor_warm_start_converges(theta):
    for seed in range(10):
        case = awkward_town(seed)
        for start in jnp.zeros(N_LINKS), jnp.asarray(300 * abs(PROBE)), solve(0.1).flow:
            assert_settled(solve(theta, case, start), theta, case)


def test_a_good_warm_start_saves_steps():
    cold = solve(100)
    assert solve(100, start=cold.flow).steps == 0
    assert solve(101, start=cold.flow).steps < cold.steps / 2


def test_a_start_that_is_not_finite_is_ignored():
    """An optimiser may hand back the flows of a failed trial."""
    assert_settled(solve(1, start=jnp.full(N_LINKS, jnp.nan, float)), 1)


def test_at_a_large_theta_only_the_cheapest_routes_are_used():
    state, routes = solve(500), TOWN.routes
    cost = routes.incidence @ np.asarray(state.cost)
    assert state.route_flow @ cost < (1 + 1e-4) * DEMAND @ routes.least(cost)


def test_no_demand_gives_no_flow():
    state = solve(1, TOWN._replace(demand=0 * DEMAND))
    assert state.converged
    assert not state.flow.any()


def test_pairs_without_a_choice_load_their_only_routes():
    index = index_routes(route_set([[0, 1], [1], []], [0, 1, 2], N_LINKS))
    state = equilibrium(index, COST, Logit(3), np.array([2, 5, 7]))
    assert state.converged
    assert_allclose(state.flow[:3], [2, 7, 0])


@pytest.mark.parametrize("theta", [0.01, 100])
def test_running_out_of_steps_is_reported(theta):
    state = solve(theta, max_steps=1)
    assert not state.converged
    assert state.steps == 1
    assert state.gap > 1e-10
    assert np.isfinite(state.flow).all()


@pytest.mark.parametrize(("theta", "demand"), [(np.nan, 1), (1, np.nan), (np.inf, 1)])
def test_undefined_input_is_reported_as_not_converged(theta, demand):
    assert not solve(theta, TOWN._replace(demand=demand * DEMAND)).converged


def test_single_precision_is_refused_with_the_remedy():
    with jax.enable_x64(False), pytest.raises(RuntimeError, match="jax_enable_x64"):
        equilibrium(INDEX, COST, Logit(1.0), DEMAND)


def test_demand_for_another_number_of_pairs_is_refused():
    with pytest.raises(ValueError, match="7"):
        equilibrium(INDEX, COST, Logit(1.0), DEMAND[:-1])


def outcome(at):
    demand, theta, cost = at
    state = equilibrium(INDEX, cost, Logit(theta), demand, tolerance=1e-12)
    return state.flow @ PROBE + state.cost @ PROBE + jnp.sum(state.route_flow**2) / 100


def point(theta, cost=COST):
    return DEMAND, np.float64(theta), GeneralisedCost(cost, np.ones(N_LINKS), np.ones(N_LINKS))


@pytest.mark.parametrize("theta", [0.5, 50])
def test_reverse_gradients_match_finite_differences(theta):
    assert_gradient(outcome, point(theta), rtol=1e-5)


def test_forward_and_reverse_gradients_agree_at_any_theta_and_on_awkward_costs():
    @jax.jit
    def both(at):
        return jax.jacfwd(outcome)(at), jax.grad(outcome)(at)

    for theta in 0, 1, 100:
        for cost in COST, *(bpr(awkward_town(seed).network) for seed in range(5)):
            forward, reverse = map(jax.tree.leaves, both(point(theta, cost)))
            for ours, theirs in zip(forward, reverse, strict=True):
                assert_allclose(ours, theirs, 1e-6, 1e-6, equal_nan=False)


def test_second_derivatives_match_finite_differences_of_the_gradient():
    gradient = jax.grad(lambda at: outcome((*at, COST)))
    with_curvature = jax.jit(lambda at, way: jax.jvp(gradient, (at,), (way,)))
    at, way = (DEMAND, np.float64(2)), (PROBE[: len(DEMAND)], np.float64(0.3))
    expected = central_difference(lambda at: with_curvature(at, way)[0], at, way, 1e-4)
    for ours, theirs in zip(with_curvature(at, way)[1], expected, strict=True):
        assert_allclose(ours, theirs, 1e-5, 1e-8)


def test_equilibrium_maps_over_theta():
    thetas = [0.0, 1.0, 100.0]
    states = jax.vmap(solve)(jnp.array(thetas))
    assert states.converged.all()
    assert_allclose(states.flow, [solve(theta).flow for theta in thetas], 1e-8, 1e-8)
