import equinox as eqx
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import linalg, stats

from jaxdta.likelihood.kalman import Disturbance, kalman_log_likelihood
from jaxdta.likelihood.scan import scan_log_densities
from jaxdta.likelihood.timeline import arrange_timeline
from jaxdta.model.autoregression import autoregression
from jaxdta.model.moments import index_links
from tests.builders import assert_gradient, dense_logit
from tests.dynamic_builders import (
    dense_autocovariances,
    dense_system,
    eight_process,
    learning,
    town_process,
)

GAPS = np.array([0, 1, 1, 3, 1, 20, 0, 2, 1])


def readings(mean, seed=0):
    random = np.random.default_rng(seed)
    values = np.asarray(mean) * random.lognormal(0, 0.05, (len(GAPS), len(mean)))
    return np.where(random.random(values.shape) < 0.25, np.nan, values)


def dense_density(values, mean, block):
    """One Gaussian for all days. `block` gives the covariance of a day with an earlier one."""
    days = range(len(values))
    joint = np.block([[block(i, j) if i >= j else block(j, i).T for j in days] for i in days])
    seen = ~np.isnan(values.ravel())
    law = stats.multivariate_normal(np.tile(mean, len(values))[seen], joint[np.ix_(seen, seen)])
    return law.logpdf(values.ravel()[seen])


@pytest.mark.parametrize("memory", [None, 3])
def test_the_filter_matches_the_dense_joint_gaussian(memory):
    """With uncounted links, travel times, gaps, two series and every kind of disturbance."""
    routes, process = town_process(learning(0.4, 0.3, memory))
    at, counted, timed = process.equilibrium(), np.array([0, 3, 7, 9, 15]), np.array([3, 4])
    model = autoregression(process, index_links(routes), at, counted, timed, n_modes=4)
    reads = np.vstack([np.eye(len(at.flow))[counted], np.diag(process.cost.slope(at.flow))[timed]])
    mean = np.concatenate([at.flow[counted], at.cost[timed]])
    roots = np.random.default_rng(1).normal(size=(3, 7, 7)) * 0.02 * mean[:, None]
    daily, drift, lasting = roots @ roots.transpose(0, 2, 1)
    lagged = reads @ dense_autocovariances(routes, process, GAPS.sum()) @ reads.T
    series, day, values = np.cumsum(GAPS == 0), np.cumsum(GAPS), readings(mean)

    def block(i, j):
        lag = day[i] - day[j]
        return lasting + (series[i] == series[j]) * (
            lagged[lag] + 0.8**lag * drift + (i == j) * daily
        )

    disturbance = Disturbance(daily, drift, 0.8, lasting)
    found = kalman_log_likelihood(model, arrange_timeline(values, GAPS), disturbance)
    assert found == pytest.approx(dense_density(values, mean, block), rel=1e-9)


def test_a_displaced_start_adds_a_fading_covariance():
    routes, process = eight_process(learning(0.4, 0.3))
    model = autoregression(process, index_links(routes), process.equilibrium(), np.arange(3))
    transition, shock = dense_system(routes, process)
    of_day, slope = shock[:4, :4] / (0.4 * 1.6), np.diag(model.modes.slope)
    start = 5.0**2 * linalg.block_diag(of_day, slope @ of_day @ slope)
    lagged, values = dense_autocovariances(routes, process, len(GAPS)), readings(model.mean)

    def block(i, j):
        later, earlier = (np.linalg.matrix_power(transition, day) for day in (i, j))
        return lagged[i - j][:3, :3] + (later @ start @ earlier.T)[:3, :3]

    found = kalman_log_likelihood(model, arrange_timeline(values), Disturbance(start_sd=5.0))
    assert found == pytest.approx(dense_density(values, model.mean, block), rel=1e-9)


def test_gradients_reach_demand_choice_and_learning():
    routes, process = eight_process(learning(0.4, 0.3))
    links, timeline = index_links(routes), arrange_timeline(readings([220, 180, 230]), GAPS)

    def log_likelihood(point):
        moved = eqx.tree_at(lambda p: (p.choice, p.demand, p.learning), process, point)
        model = autoregression(moved, links, moved.equilibrium(), np.arange(3))
        return kalman_log_likelihood(model, timeline)

    assert_gradient(log_likelihood, (process.choice, process.demand, process.learning), 1e-5)


def test_an_unstable_process_has_no_stationary_likelihood():
    routes, process = eight_process(learning(1, 1), theta=2.0)
    model = autoregression(process, index_links(routes), process.equilibrium(), np.arange(3))
    timeline = arrange_timeline(readings(model.mean))
    assert kalman_log_likelihood(model, timeline, Disturbance(start_sd=5.0)) == -np.inf


@pytest.mark.parametrize("gaps", [[1, 1], [0, -1], [0], [0, 1.5]], ids=str)
def test_bad_gaps_are_refused(gaps):
    with pytest.raises(ValueError, match="whole number of days"):
        arrange_timeline(np.ones((2, 3)), np.array(gaps))


def test_the_scan_follows_the_recursion_far_from_equilibrium():
    routes, process = eight_process(learning(0.4, 0.3), theta=2.0)
    uses, kept, cost = routes.incidence.toarray(), np.arange(3), np.array([10.0, 11, 9, 8])
    counts = np.random.default_rng(0).poisson([150, 50, 120, 80], (6, 4)) @ uses
    found = scan_log_densities(process, index_links(routes, kept), kept, counts, jnp.asarray(cost))
    running = 400 * dense_logit(routes, cost, 2.0)
    for today, tomorrow, density in zip(counts, counts[1:], found, strict=False):
        cost = 0.7 * cost + 0.3 * np.asarray(process.cost(today))
        fresh = 0.4 * 400 * dense_logit(routes, cost, 2.0)
        mean, covariance = 0.6 * today + fresh @ uses, uses.T * (0.24 * running + fresh) @ uses
        running = 0.6 * running + fresh
        wanted = stats.multivariate_normal(mean[:3], covariance[:3, :3]).logpdf(tomorrow[:3])
        assert density == pytest.approx(wanted)
