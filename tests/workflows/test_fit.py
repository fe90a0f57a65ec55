import dataclasses

import numpy as np
import optax
import pandas as pd
import pytest
from scipy import optimize, stats

import jaxdta
from jaxdta import Counts, Demand, InputError, Network, Routes

EIGHT = Network(list("1234"), list("aabb"), list("bbcc"), [4, 5, 4, 5], np.inf, 0.15, 4)
ROUTES = Routes(list("1234"), ["a"] * 4, ["c"] * 4, [0, 2, 4, 6, 8], [0, 2, 0, 3, 1, 2, 1, 3])


def fit_eight(prior, values=((2, 2),), links=(1, 3), **options):
    counts = Counts(links, values, range(len(values)))
    options = {
        "network": EIGHT,
        "routes": ROUTES,
        "method": "mle",
        "likelihood": "gaussian",
    } | options
    return jaxdta.fit(demand=Demand(["a"], ["c"], [prior]), counts=counts, **options)


def eight_log_likelihood(demand, theta, values):
    """Links 2 and 4 are each chosen with probability q, independently."""
    q = 1 / (1 + np.exp(theta))
    law = stats.multivariate_normal([demand * q] * 2, demand * np.array([[q, q * q], [q * q, q]]))
    return np.sum(law.logpdf(values))


def eight_days(demand, theta, days, seed):
    p = np.exp(-theta * np.array([8, 9, 9, 10]))
    flows = np.random.default_rng(seed).poisson(demand * p / p.sum(), (days, 4))
    return flows @ np.array([[1, 0, 1, 0], [1, 0, 0, 1], [0, 1, 1, 0], [0, 1, 0, 1]])


def row(result, name):
    return result.parameters.set_index("name").loc[name]


@pytest.mark.parametrize(
    ("demand", "theta", "expected"),
    [(4, 0, -2.3871832107434003), (6, 0.5, -2.6012170691055285), (10, 1.2, -2.6843990637480055)],
)
def test_figure_of_eight_has_hazeltons_gaussian_likelihood(demand, theta, expected):
    result = fit_eight(demand, fix={"demand": None, "theta": theta})
    assert result.summary["log_likelihood"] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(("prior", "routes"), [(4, ROUTES), (50, ROUTES), (4, None)])
def test_figure_of_eight_has_its_maximum_on_the_boundary(prior, routes):
    result = fit_eight(prior, routes=routes)
    assert result.summary["converged"]
    assert result.od["estimate"].item() == pytest.approx(2.772002, abs=1e-6)
    # One day never rules out a large theta: the profile levels off 0.2 below its peak.
    assert row(result, "theta")[["estimate", "lower", "upper"]].tolist() == [0, 0, np.inf]


def test_maximum_likelihood_matches_a_general_optimiser():
    values = eight_days(200, 0.7, 100, seed=0)[:, [1, 3]]
    best = optimize.minimize(
        lambda x: -eight_log_likelihood(np.exp(x[0]), x[1], values),
        [5, 1],
        method="Nelder-Mead",
        options={"xatol": 1e-9, "fatol": 1e-12},
    )
    result = fit_eight(120, values)
    assert result.od["estimate"].item() == pytest.approx(np.exp(best.x[0]), rel=1e-4)
    assert row(result, "theta")["estimate"] == pytest.approx(best.x[1], abs=1e-4)
    assert result.summary["log_likelihood"] == pytest.approx(-best.fun, abs=1e-7)


def test_the_boundary_interval_is_the_profile_likelihoods():
    values = eight_days(200, -0.3, 100, seed=1)[:, [1, 3]]

    def profile(theta):
        return optimize.minimize_scalar(
            lambda log: -eight_log_likelihood(np.exp(log), theta, values), (5, 6)
        ).fun

    upper = optimize.brentq(lambda theta: profile(theta) - profile(0) - 1.920729, 0, 3)
    theta = row(fit_eight(120, values), "theta")
    assert theta["estimate"] == 0
    assert theta["upper"] == pytest.approx(upper, rel=3e-3)


def test_a_users_optax_optimiser_finds_the_same_maximum():
    values = eight_days(200, 0.7, 100, seed=0)[:, [0, 1]]
    default, own = (
        fit_eight(120, values, (0, 1), optimiser=optimiser)
        for optimiser in (None, optax.adam(0.02))
    )
    assert own.summary["converged"]
    assert own.od["estimate"].item() == pytest.approx(default.od["estimate"].item(), rel=1e-4)


def test_a_count_that_follows_from_the_others_adds_nothing():
    values = eight_days(200, 0.7, 30, seed=2).astype(float)
    three = fit_eight(120, values[:, :3], (0, 1, 2))
    values[np.arange(20), np.arange(20) % 4] = np.nan
    patchy = fit_eight(120, values, (0, 1, 2, 3))
    assert patchy.summary["log_likelihood"] == pytest.approx(three.summary["log_likelihood"])
    assert patchy.od["estimate"].item() == pytest.approx(three.od["estimate"].item(), rel=1e-6)


def test_the_plain_model_names_counts_that_cannot_balance():
    with pytest.raises(InputError, match=r"cannot balance.*day 1 link"):
        fit_eight(10, [[5, 3, 4, 4], [5, 3, 4, 6]], (0, 1, 2, 3))


@pytest.mark.parametrize("law", ["fixed", "negative-binomial"])
def test_other_demand_laws_are_recovered_from_their_simulation(law):
    truth = {"theta": 0.6} | ({"dispersion": 0.02} if law == "negative-binomial" else {})
    table = jaxdta.simulate(
        network=EIGHT, routes=ROUTES, demand=Demand(["a"], ["c"], [300]), days=200,
        demand_law=law, fix=truth,
    ).counts  # fmt: skip
    result = fit_eight(200, table["count"].to_numpy().reshape(-1, 4), range(4), demand_law=law)
    assert result.summary["converged"]
    assert abs(result.od["estimate"].item() - 300) < 4 * result.od["sd"].item() < 20
    for name, value in truth.items():
        assert abs(row(result, name)["estimate"] - value) < 4 * row(result, name)["sd"] < value


@pytest.fixture(scope="module")
def inputs(town):
    network = jaxdta.read_network(town / "links.csv")
    (counts,) = jaxdta.read_counts(town / "counts.csv", network)
    return {"network": network, "demand": jaxdta.read_demand(town / "demand.csv"), "counts": counts}


def one_count_a_link(counts, factor=1.0):
    return Counts(counts.links, [np.nanmean(counts.values, axis=0).round() * factor], ["1"])


def test_a_faulty_detector_is_named_and_does_not_bend_the_matrix(inputs):
    clean = one_count_a_link(inputs["counts"])
    busiest = clean.values[0].argmax()
    faulty = one_count_a_link(clean, np.where(np.arange(len(clean.links)) == busiest, 0.3, 1))
    before, after = (jaxdta.fit(**inputs | {"counts": counts}) for counts in (clean, faulty))
    name = inputs["network"].link_ids[clean.links[busiest]]
    assert any("less weight" in note and name in note for note in after.summary["warnings"])
    assert (abs(after.od["estimate"] - before.od["estimate"]) <= after.od["sd"]).all()


def test_a_prior_in_other_units_is_rescaled_and_reported(inputs):
    inputs = inputs | {"counts": one_count_a_link(inputs["counts"])}
    small = dataclasses.replace(inputs["demand"], trips=inputs["demand"].trips / 4)
    usual, rescaled = jaxdta.fit(**inputs), jaxdta.fit(**inputs | {"demand": small})
    assert any("length of time" in note for note in rescaled.summary["warnings"])
    between = usual.od["origin"] != usual.od["destination"]
    assert (abs(rescaled.od["estimate"] - usual.od["estimate"]) <= usual.od["sd"] / 2)[
        between
    ].all()


@pytest.mark.parametrize(
    ("name", "links", "matrix"), [("SiouxFalls", 0.6 * 16.6, 47.3), ("Anaheim", 3.25, 0.6 * 65)]
)
def test_planning_cases_beat_the_published_peer_errors(data, name, links, matrix):
    case, source = data / "planning" / name, data / "tntp" / name
    result = jaxdta.fit(
        network=source / f"{name}_net.tntp", demand=case / "demand.csv", counts=case / "counts.csv"
    )
    trips = jaxdta.read_demand(source / f"{name}_trips.tntp")
    od = result.od.query("prior > 0").merge(pd.DataFrame(vars(trips)).drop(columns=["file", "sd"]))
    hidden = pd.read_csv(case / "uncounted_flows.csv", dtype={"link_id": str})
    flows = hidden.merge(result.links, on="link_id", suffixes=("_true", ""))

    def error(found, true):
        return 100 * np.sqrt(np.mean((found - true) ** 2)) / true.mean()

    assert result.summary["converged"]
    assert error(flows["flow"], flows["flow_true"]) < links
    assert error(od["estimate"], od["trips"]) < matrix
    assert 0.90 <= od["trips"].between(od["lower"], od["upper"]).mean() <= 0.99


def test_counts_that_cannot_balance_are_named_by_node(inputs):
    network, clean = inputs["network"], one_count_a_link(inputs["counts"])
    into, out_of = (np.flatnonzero(end == "B2") for end in (network.to_node, network.from_node))
    at_node = dict.fromkeys(into, 800 / len(into)) | dict.fromkeys(out_of, 400 / len(out_of))
    # As many counts as the town has, which need no new compiled code.
    values = pd.Series(dict(zip(clean.links, clean.values[0], strict=True))).drop(
        list(at_node), errors="ignore"
    )
    values = pd.concat([pd.Series(at_node), values]).iloc[: len(clean.links)]
    result = jaxdta.fit(**inputs | {"counts": Counts(values.index, [values], ["1"])})
    assert any("B2 (800 in, 400 out)" in note for note in result.summary["warnings"])


def test_a_missing_value_code_among_single_counts_does_not_move_theta(inputs):
    clean = one_count_a_link(inputs["counts"])
    coded = dataclasses.replace(
        clean, values=np.where(clean.links == clean.links[5], 999999, clean.values)
    )
    before, after = (row(jaxdta.fit(**inputs | {"counts": c}), "theta") for c in (clean, coded))
    assert abs(after["estimate"] - before["estimate"]) < before["sd"]


def test_daily_trips_against_hourly_capacities_are_pointed_out(inputs):
    daily = dataclasses.replace(inputs["demand"], trips=12 * inputs["demand"].trips)
    counts = one_count_a_link(inputs["counts"], 12)
    result = jaxdta.fit(network=inputs["network"], demand=daily, counts=counts, max_rounds=5)
    assert any("--hours" in note for note in result.summary["warnings"])


def test_profiles_match_a_general_optimiser_on_the_likelihood():
    values = eight_days(60, 0.7, 30, seed=1)[:, [1, 3]]
    profile = fit_eight(40, values, profile=["theta"]).profile

    def best(theta):
        found = optimize.minimize_scalar(
            lambda log: -eight_log_likelihood(np.exp(log), theta, values), bounds=(2, 25)
        )
        return -found.fun

    expected = np.array([best(theta) for theta in profile["theta"]])
    assert profile["converged"].all()
    # Each point stops with less than 0.005 to gain.
    np.testing.assert_allclose(profile["log_likelihood"], expected - expected.max(), atol=0.01)


def test_a_profile_of_two_parameters_peaks_at_the_estimate_and_bounds_each_ones_own(inputs):
    result = jaxdta.fit(**inputs, profile=["theta", "scale"])
    grid = result.profile.pivot(index="theta", columns="scale", values="log_likelihood")
    assert grid.shape == (7, 7)
    assert grid.iloc[3, 3] == 0
    # Three standard errors out, a normal profile has fallen by 4.5.
    for ends in (grid.max(axis=0).iloc[[0, -1]], grid.max(axis=1).iloc[[0, -1]]):
        assert ends.between(-9, -2).all()


def test_counts_that_vary_less_than_poissons_do_not_lower_the_matrix(inputs):
    counts = inputs["counts"]
    mean = np.nanmean(counts.values, axis=0)
    steady = dataclasses.replace(counts, values=mean + (counts.values - mean) / 8)
    usual, found = jaxdta.fit(**inputs), jaxdta.fit(**inputs | {"counts": steady})
    assert row(found, "flow_noise")["upper"] < 0.5
    change = row(found, "scale")["estimate"] - row(usual, "scale")["estimate"]
    assert abs(change) < row(usual, "scale")["sd"]


def test_a_pair_that_varies_far_more_than_the_others_is_found():
    zones, random = np.arange(7).astype(str), np.random.default_rng(0)
    line = Network(zones[1:], zones[:-1], zones[1:], 1, np.inf, 0.15, 4)
    origin, destination = np.triu_indices(7, 1)
    spread = np.where((origin == 1) & (destination == 4), 0.25, 0.04)
    trips = random.poisson(400 * random.normal(1, spread, (300, len(origin))).clip(0))
    uses = (origin[:, None] <= np.arange(6)) & (np.arange(6) < destination[:, None])
    demand = Demand(zones[origin], zones[destination], np.full(len(origin), 400))
    counts = Counts(np.arange(6), trips @ uses, np.arange(300))
    od = jaxdta.fit(network=line, demand=demand, counts=counts).od
    assert od["daily_sd"].idxmax() == spread.argmax()
    # A standard deviation from 300 days is good to 4%, and other pairs share this one's links.
    assert od["daily_sd"].max() == pytest.approx(trips.std(axis=0).max(), rel=0.15)
