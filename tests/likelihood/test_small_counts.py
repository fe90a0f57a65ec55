import re

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from jaxdta.likelihood.exact import arrange_exact, exact_log_likelihood
from jaxdta.likelihood.saddlepoint import (
    arrange_saddlepoint,
    saddlepoint_log_likelihood,
    unsound_links,
)
from jaxdta.model.count_error import CountError
from jaxdta.network.feasibility import Infeasible, TooLarge
from tests.builders import assert_gradient, central_difference
from tests.small_counts import (
    SHARED_ROAD,
    TRIANGLE,
    box,
    count_probability,
    enumerated_log_likelihood,
    flow_probability,
    routes_of,
)

# Two groups of links. Link 3 repeats link 0, one route loops, two are alike and one is never seen.
MATRIX = np.array(
    [
        [1, 1, 0, 1, 0, 0, 0, 0],
        [0, 1, 1, 0, 2, 0, 0, 0],
        [1, 0, 1, 1, 0, 0, 0, 0],
        [1, 1, 0, 1, 0, 0, 0, 0],
        [0, 0, 0, 0, 0, 1, 1, 0],
    ]
)
MEAN = np.linspace(0.4, 2, 8)
VALUES = (np.random.default_rng(0).poisson(MEAN, (12, 8)) @ MATRIX.T).astype(float)
VALUES[np.random.default_rng(1).random(VALUES.shape) < 0.2] = np.nan
VALUES[0], VALUES[1] = 0, VALUES[2]
EXACT = arrange_exact(*routes_of(MATRIX), VALUES)
SADDLE = arrange_saddlepoint(*routes_of(MATRIX), VALUES)


def test_the_exact_likelihood_is_the_sum_over_all_flows_and_passes_through_vmap():
    means = np.array([MEAN, 10 * MEAN[::-1]])
    expected = [enumerated_log_likelihood(MATRIX, VALUES, mean) for mean in means]
    assert_allclose(jax.vmap(exact_log_likelihood, (0, None))(means, EXACT), expected, 1e-12)


@pytest.mark.parametrize(
    ("likelihood", "days"), [(exact_log_likelihood, EXACT), (saddlepoint_log_likelihood, SADDLE)]
)
def test_first_and_second_derivatives_match_finite_differences(likelihood, days):
    direction = np.cos(np.arange(8.0))
    at = jax.jit(
        lambda x: jax.jvp(jax.value_and_grad(lambda m: likelihood(m, days)), (x,), (direction,))
    )
    (_, gradient), (_, curvature) = at(MEAN)
    slope, bend = central_difference(lambda mean: at(mean)[0], MEAN, direction)
    assert_allclose(gradient @ direction, slope, 1e-7)
    assert_allclose(curvature, bend, 1e-6, 1e-8)
    # A route that is not needed may have a mean of zero.
    edge, unit = MEAN * (np.arange(8) != 3), np.eye(8)[3]
    (value, gradient), _ = at(edge)
    assert_allclose(gradient[3], (at(edge + 1e-7 * unit)[0][0] - value) / 1e-7, 1e-4, 1e-5)


def test_the_exact_likelihood_neither_overflows_nor_underflows():
    days = arrange_exact(*routes_of(np.ones((1, 1), int)), np.array([[900.0]]))
    for mean in 1e-30, 900.0, 1e6:
        found = exact_log_likelihood(np.array([mean]), days)
        assert_allclose(found, stats.poisson.logpmf(900, mean), 1e-11)


@pytest.mark.parametrize("count", [60.0, 6000.0])
def test_the_exact_likelihood_refuses_large_counts(count):
    with pytest.raises(TooLarge):
        arrange_exact(*routes_of(box(5, 1)[1:].T), np.full((1, 5), count), most_work=10**6)


@pytest.mark.parametrize("arrange", [arrange_exact, arrange_saddlepoint])
@pytest.mark.parametrize("counts", [[1, 1, 1], [1, 1, 4]])
def test_counts_that_no_flows_produce_are_refused(arrange, counts):
    with pytest.raises(Infeasible) as caught:
        arrange(*routes_of(TRIANGLE), np.array([[2, 2, 2], counts]))
    assert (caught.value.day, caught.value.columns.tolist()) == (1, [0, 1, 2])


def test_where_counts_fix_the_flows_the_saddlepoint_is_stirlings_formula():
    """Inside, on a face, on an edge and at zero. The triangle's counts skip every other vector."""
    flows = np.array([[1, 2, 3], [0, 3, 2], [0, 0, 4], [0, 0, 0]])
    days = arrange_saddlepoint(*routes_of(TRIANGLE), flows @ TRIANGLE.T)
    some = flows[flows > 0]
    stirling = special.gammaln(some + 1) - some * np.log(some) + some - np.log(2 * np.pi * some) / 2
    for mean in np.array([[1, 2, 0.5], [1e-9, 1e-3, 1e4]]):
        expected = stats.poisson.logpmf(flows, mean).sum() + stirling.sum()
        assert_allclose(saddlepoint_log_likelihood(mean, days), expected, 1e-9)


def test_a_link_is_unsound_just_where_the_saddlepoint_gives_too_much_probability():
    values = np.array([[6.0, 6], [8, 8], [5, 6]])
    days = arrange_saddlepoint(*routes_of(SHARED_ROAD), values)
    for side, unsound in ((1.0, False), (0.02, True)):
        mean = np.array([side, 6, side])
        exact = enumerated_log_likelihood(SHARED_ROAD, values, mean)
        assert (saddlepoint_log_likelihood(mean, days) > exact + 1) == unsound
        assert unsound_links(mean, days).tolist() == [False, unsound]


def test_the_saddlepoint_makes_no_batch_of_factorisations_that_jaxlib_could_deadlock_on():
    n_links, values = 30, np.arange(1.0, 13)[:, None] + np.zeros(30)
    days = arrange_saddlepoint(*routes_of(np.eye(n_links)), values)
    with jax.default_device(jax.devices("cpu")[0]):
        program = str(jax.make_jaxpr(saddlepoint_log_likelihood)(np.ones(n_links), days))
    sizes = [int(size) for size in re.findall(r"f64\[(\d+),30,30\] = cholesky", program)]
    assert sizes and max(sizes) * n_links**3 < 200_000


def test_the_saddlepoint_follows_the_exact_likelihood_through_gaps_and_dependent_links():
    def ratio(likelihood, days):
        return likelihood(MEAN[::-1].copy(), days) - likelihood(MEAN, days)

    exact = ratio(exact_log_likelihood, EXACT)
    assert abs(exact) > 10
    assert_allclose(ratio(saddlepoint_log_likelihood, SADDLE), exact, 0.05)


@pytest.fixture(scope="module")
def miscounted():
    values = np.array([[3, 0, 9], [4, np.nan, 1], [0, 0, 0.0]])
    return values, arrange_saddlepoint(*routes_of(TRIANGLE), values, with_error=True)


@pytest.mark.parametrize("rates", [(0.2, 0.5), (0.0, 0.5), (0.3, 0.0)])
def test_count_error_is_the_same_as_routes_that_are_seen_in_part(miscounted, rates):
    (values, days), (missed, spurious), mean = miscounted, rates, np.array([2.0, 1, 3])
    parts = np.c_[TRIANGLE, np.eye(3)]
    part_mean = np.r_[mean * (1 - missed) ** 2, TRIANGLE @ mean * missed * (1 - missed) + spurious]
    expected = 0.0
    for counts in values:
        rows, live = parts[counts > 0], part_mean * ~parts[counts == 0].any(axis=0)
        target = counts[counts > 0]
        tilt = np.zeros(len(target))
        if len(target):
            tilt = optimize.fsolve(lambda s: rows @ (live * np.exp(s @ rows)) - target, tilt)  # noqa: B023
        tilted = live * np.exp(tilt @ rows)
        expected += (tilted - part_mean).sum() - tilt @ target
        expected -= np.linalg.slogdet(2 * np.pi * (rows * tilted) @ rows.T)[1] / 2
    found = saddlepoint_log_likelihood(mean, days, CountError(*np.array(rates)[:, None]))
    assert_allclose(found, expected, 1e-8)
    flows = box(3, 25)
    prior = flow_probability(flows, mean)
    exact = sum(np.log(prior @ count_probability(flows @ TRIANGLE.T, c, *rates)) for c in values)
    # Stirling's formula is 0.08 out at a count of 1, and there are four counts.
    assert abs(found - exact) < 4 * 0.08


def test_the_gradient_reaches_the_count_error(miscounted):
    point = np.array([2.0, 1, 3]), CountError(np.full(3, 0.2), np.full(3, 0.5))
    assert_gradient(lambda at: saddlepoint_log_likelihood(at[0], miscounted[1], at[1]), point)
