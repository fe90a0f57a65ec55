import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpyro import distributions
from numpyro.infer import MCMC, NUTS, Gibbs
from scipy import stats

from jaxdta.errors import InputError
from jaxdta.model.count_error import CountError
from jaxdta.model.demand_laws import Fixed, NegativeBinomial, Poisson
from jaxdta.network.feasibility import Infeasible, enumerate_flows
from jaxdta.sampling.chains import draw_block
from jaxdta.sampling.diagnostics import summarise_draws
from jaxdta.sampling.flows import flow_sampler
from jaxdta.sampling.kernel import FlowKernel
from scripts.study_joint import padded
from tests.small_counts import (
    TRIANGLE,
    box,
    count_probability,
    flow_probability,
    last_flows,
    least_p_value,
    routes_of,
)

LAWS = {"poisson": Poisson(), "fixed": Fixed(), "negative-binomial": NegativeBinomial(0.7)}
PAIR = np.array([0, 0, 0, 1, 1, 1])
# Some 3,000 binomial tests are made in all.
LEVEL = 1e-6


def check_against_enumeration(matrix, flows, mean, law):
    if isinstance(law, Fixed):
        mean = mean * (np.bincount(PAIR, flows) / np.bincount(PAIR, mean))[PAIR]
    counts = matrix @ flows
    sampler = flow_sampler(*routes_of(matrix, PAIR), counts, mean, law)
    draws = np.asarray(last_flows(padded(sampler, 6, 8), 500, 400))[:, 0]
    assert (draws @ matrix.T == counts).all()
    solutions = np.array(list(enumerate_flows(matrix, counts)))
    assert least_p_value(draws, solutions, flow_probability(solutions, mean, PAIR, law)) > LEVEL


@pytest.mark.parametrize("law", LAWS)
@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(
    matrix=arrays(int, (3, 6), elements=st.sampled_from([0, 1, 1, 0, 2]), fill=st.nothing()),
    flows=arrays(int, 6, elements=st.integers(0, 2), fill=st.nothing()),
    mean=arrays(float, 6, elements=st.floats(0.3, 3), fill=st.nothing()),
)
def test_draws_agree_with_enumeration_on_random_systems(law, matrix, flows, mean):
    matrix[0, ~matrix.any(axis=0)] = 1
    check_against_enumeration(matrix, flows + np.array([1, 0, 0, 0, 0, 1]), mean, LAWS[law])


@pytest.mark.parametrize(
    ("matrix", "flows"),
    [
        (np.c_[TRIANGLE, np.eye(3, dtype=int)], [2, 2, 2, 1, 0, 0]),
        (np.array([[2, 3, 5, 7, 11, 13]]), [1, 1, 0, 0, 0, 1]),
        # Two solutions, which differ on every route.
        (np.eye(6, dtype=int) + np.roll(np.eye(6, dtype=int), 1, 0), [1, 0, 1, 0, 1, 0]),
    ],
)
def test_draws_agree_with_enumeration_where_simple_moves_fail(matrix, flows):
    check_against_enumeration(matrix, np.array(flows), np.linspace(0.5, 2, 6), Poisson())


@pytest.mark.parametrize(
    ("law", "error"),
    [("poisson", None), ("negative-binomial", (0.2, 0.3)), ("fixed", (0.3, 0.0))],
)
def test_days_with_gaps_and_count_error_agree_with_brute_force(law, error):
    matrix, pair = np.array([[1, 1, 0, 0], [0, 1, 1, 0], [1, 1, 0, 1]]), np.array([0, 0, 1, 1])
    values = np.array([[2, 1, 3], [np.nan, 2, np.nan], [0, 0, 1], [1, np.nan, 1.0]])
    mean = np.array([1.2, 0.8, 0.3, 0.7])
    # The means of a step replace those that the sampler was built for.
    tuning = mean[[1, 0, 3, 2]]
    sampler = flow_sampler(
        *routes_of(matrix, pair), values, tuning, LAWS[law], error and CountError(*error)
    )
    draws, flows = np.asarray(last_flows(sampler, 1000, 150, mean)), box(4, 15)
    prior = flow_probability(flows, mean, pair, LAWS[law])
    for day, counts in enumerate(values):
        probability = prior * count_probability(flows @ matrix.T, counts, *(error or ()))
        assert least_p_value(draws[:, day], flows, probability) > LEVEL


@pytest.mark.parametrize(
    ("counts", "conflict"),
    [([1, 1, 1, 4, 0], [0, 1, 2]), ([1, 1, 4, 4, 0], [0, 1, 2]), ([2, 2, 2, 4, 1], [4])],
    ids=["parity", "sign", "no route"],
)
def test_impossible_counts_are_named_and_no_others(counts, conflict):
    matrix = np.zeros((5, 4), int)
    matrix[:3, :3], matrix[3, 3] = TRIANGLE, 1
    with pytest.raises(Infeasible) as caught:
        flow_sampler(*routes_of(matrix), np.array([[2, 2, 2, 1, 0], counts]), np.ones(4))
    assert (caught.value.day, caught.value.columns.tolist()) == (1, conflict)


@pytest.mark.parametrize(
    ("counts", "mean", "options", "words"),
    [
        ([1.5], 1, {}, "whole counts"),
        ([2e6], 1, {}, "limit"),
        ([1], -1, {}, "0 or more"),
        ([1], 0.7, {"law": Fixed()}, "whole number of trips"),
        ([1], 1, {"error": CountError(1.0)}, "missed < 1"),
    ],
)
def test_bad_input_is_refused(counts, mean, options, words):
    with pytest.raises(InputError, match=words):
        flow_sampler(
            *routes_of(np.ones((1, 2), int)), np.array(counts), np.full(2, mean), **options
        )


def test_the_kernel_in_numpyros_gibbs_finds_a_conjugate_posterior():
    """Two routes share a link, so its counts are Poisson(3 × rate)."""
    share, counts = jnp.array([1.0, 2.0]), np.array([[4.0], [7.0]])
    sampler = flow_sampler(*routes_of(np.ones((1, 2), int)), counts, np.asarray(share))

    def model():
        rate = numpyro.sample("rate", distributions.Gamma(2, 1))
        numpyro.sample("route_flow", distributions.Poisson(rate * share).expand([2, 2]))

    flows = FlowKernel(sampler, lambda sites: sites["rate"] * share, sweeps=2)
    kernel = Gibbs([(flows, ["route_flow"]), (NUTS(model), None)])
    run = MCMC(kernel, num_warmup=200, num_samples=2000, progress_bar=False)
    run.run(jax.random.key(0))
    draws = run.get_samples(group_by_chain=True)
    expected = {"rate": stats.gamma.mean(13, scale=1 / 7), "route_flow": counts * [1 / 3, 2 / 3]}
    for name, mean in expected.items():
        found = summarise_draws(np.asarray(draws[name]))
        np.testing.assert_array_less(abs(found.mean - mean), 4 * found.sd / np.sqrt(found.ess))


def test_a_block_of_draws_makes_no_trip_to_the_host():
    flows = np.array([1, 0, 2, 1, 3, 1])[: TRIANGLE.shape[1]]
    pair = np.arange(len(flows))
    sampler = flow_sampler(*routes_of(TRIANGLE, pair), TRIANGLE @ flows, flows + 0.5, Poisson())
    key = jax.random.key(0)
    arguments = jax.device_put((sampler, key, sampler.init(key, 2), np.int64(1), np.int64(2)))
    with jax.transfer_guard("disallow"):
        _, draws, _ = draw_block(*arguments)
    assert (np.asarray(draws) @ TRIANGLE.T == TRIANGLE @ flows).all()
    assert "callback" not in str(jax.make_jaxpr(draw_block)(*arguments))
