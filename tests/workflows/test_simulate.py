"""Two pairs: a to c by link x or y and then z, and b to c by z alone."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxdta
from jaxdta.inference.priors import TAIL_DEGREES

DAYS, THETA = 4000, 0.5
TRIPS = np.array([300.0, 200.0])
SHARE = 1 / (1 + np.exp(-THETA))
# Each pair's share on each link, and each route's links and flow.
SHARES = np.array([[SHARE, 0], [1 - SHARE, 0], [1, 1]])
INCIDENCE = np.array([[1, 0, 0], [0, 1, 0], [1, 1, 1]])
ROUTE_FLOW = np.array([SHARE * TRIPS[0], (1 - SHARE) * TRIPS[0], TRIPS[1]])
MEAN = SHARES @ TRIPS
POISSON = INCIDENCE * ROUTE_FLOW @ INCIDENCE.T


def uncongested(ids, tail, head, time):
    ones = np.ones(len(ids))
    return jaxdta.Network(*map(np.array, (ids, tail, head, time)), np.inf * ones, ones, ones)


STUDY = {
    "network": uncongested(["x", "y", "z"], ["a", "a", "b"], ["b", "b", "c"], [10, 11, 1]),
    "demand": jaxdta.Demand(np.array(["a", "b"]), np.array(["c", "c"]), TRIPS),
}


def counts_of(law="poisson", **fix):
    result = jaxdta.simulate(**STUDY, days=DAYS, demand_law=law, fix={"theta": THETA} | fix)
    return result.counts.pivot(index="day", columns="link_id", values="count").to_numpy()


def through_pairs(variance):
    return SHARES * variance @ SHARES.T


def assert_mean(draws, expected):
    """Within four Monte Carlo standard errors."""
    error = draws.std(axis=0) / np.sqrt(len(draws))
    np.testing.assert_array_less(abs(draws.mean(axis=0) - expected), 4 * error + 1e-9)


def assert_moments(counts, covariance):
    assert_mean(counts, MEAN)
    assert_mean((counts - MEAN)[:, :, None] * (counts - MEAN)[:, None, :], covariance)


@pytest.mark.parametrize(
    ("law", "fix", "excess"),
    [
        ("poisson", {}, 0 * TRIPS),
        ("fixed", {}, -TRIPS),
        ("negative-binomial", {"dispersion": 0.02}, 0.02 * TRIPS**2),
    ],
)
def test_counts_have_the_moments_of_their_demand_law(law, fix, excess):
    assert_moments(counts_of(law, **fix), POISSON + through_pairs(excess))


@pytest.mark.parametrize(
    ("name", "value", "unit_covariance"),
    [
        ("day_sd", 0.1, np.outer(MEAN, MEAN)),
        ("demand_sd", 0.1, through_pairs(TRIPS**2)),
        ("demand_noise", 1.5, through_pairs(TRIPS)),
        ("count_sd", 0.1, np.diag(MEAN**2)),
        ("count_noise", 1.5, np.diag(MEAN)),
    ],
)
def test_a_daily_spread_adds_its_covariance(name, value, unit_covariance):
    assert_moments(counts_of(**{name: value}), POISSON + value**2 * unit_covariance)


def test_days_are_independent():
    deviation = counts_of(day_sd=0.1) - MEAN
    assert_mean(deviation[1:] * deviation[:-1], 0)


def separate_roads():
    """Many pairs, each joined by its own link of time 10."""
    origin, destination = (np.array([f"{end}{pair}" for pair in range(400)]) for end in "od")
    return {
        "network": uncongested(np.arange(400), origin, destination, np.full(400, 10)),
        "demand": jaxdta.Demand(origin, destination, np.tile([1e4, 3e4], 200)),
        "demand_law": "fixed",
        "days": 2,
    }


@pytest.mark.parametrize("name", ["link_error_sd", "link_error_floor"])
def test_a_link_error_lasts_over_days_and_has_its_scale(name):
    study = separate_roads()
    first, second = jaxdta.simulate(**study, fix={name: 0.02}).counts["count"].values.reshape(2, -1)
    flow = study["demand"].trips
    scale = 0.02 * (flow if name == "link_error_sd" else flow.mean())
    assert (first == second).all()
    assert stats.kstest((first - flow) / scale, stats.t(TAIL_DEGREES).cdf).pvalue > 1e-3


def test_cost_sd_is_the_spread_of_the_links_log_costs():
    routes = jaxdta.simulate(**separate_roads(), fix={"cost_sd": 0.2}).routes
    assert stats.kstest(np.log(routes["cost"] / 10) / 0.2, stats.norm.cdf).pvalue > 1e-3


def test_without_spreads_the_routes_are_those_of_assign():
    result = jaxdta.simulate(**STUDY, days=DAYS)
    assigned = jaxdta.assign(**STUDY, theta=result.summary["parameters"]["theta"])
    assert_allclose(result.routes["flow"], assigned.routes["flow"])


def test_the_plain_model_has_no_spreads():
    with pytest.raises(jaxdta.InputError, match="no such parameter"):
        jaxdta.simulate(**STUDY, days=1, model="plain", fix={"day_sd": 0.1})


def test_written_counts_read_back_in_the_order_of_their_days(tmp_path):
    result = jaxdta.simulate(**STUDY, days=DAYS, out=tmp_path)
    (counts,) = jaxdta.read_counts(tmp_path / "counts.csv", STUDY["network"])
    assert counts.values.ravel().tolist() == result.counts["count"].tolist()
