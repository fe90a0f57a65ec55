import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import jaxdta
from jaxdta.cli import app
from jaxdta.inference.learning.variation import sum_terms, unit_terms
from jaxdta.workflows.day_to_day import response
from jaxdta.workflows.day_to_day.scene import changed_scene, fitted_scene
from scripts.study_learning import EIGHT, STUDY, as_counts
from tests.dynamic_builders import eight_process, learning
from tests.quick import unoptimised

DAYS, RUNS = 7, 4000
NETWORK = EIGHT["network"]


def moments(fit, network=None, days=DAYS):
    result = jaxdta.forecast(fit, days=days, network=network)
    assert result.summary["converged"]
    return (result.counts[name].to_numpy().reshape(days, -1) for name in ("mean", "sd"))


def with_period(fit, **changes):
    period = dataclasses.replace(fit.stored.periods[0], **changes)
    return dataclasses.replace(fit, stored=dataclasses.replace(fit.stored, periods=(period,)))


def changed(name, link, value):
    values = getattr(NETWORK, name).copy()
    values[link] = value
    return dataclasses.replace(NETWORK, **{name: values})


@pytest.mark.parametrize("capacity", [160, 120])
def test_the_forecast_has_the_moments_of_the_discrete_process_run_on(learnt, capacity):
    fit, network = learnt.fit.stored.periods[0], changed("capacity", 0, capacity)
    _, process = eight_process(learning(fit.switch_rate, fit.learning_rate), theta=fit.theta)
    process = dataclasses.replace(process, demand=jnp.asarray(fit.demand))
    memory = process.cost(jnp.asarray(fit.flow))[None]
    for day in learnt.counts:
        memory = process.remember(memory, day)
    first, second, third, _ = learnt.counts[-1]
    both = round(first * third / (first + second))
    start = jaxdta.Day(jnp.array([both, first - both, third - both, second - third + both]), memory)
    after = dataclasses.replace(process, cost=jaxdta.bpr(network))
    keys = jax.random.split(jax.random.key(0), RUNS)
    runs = np.asarray(jax.vmap(lambda key: jaxdta.sample_days(key, after, start, DAYS)[1])(keys))

    mean, sd = moments(with_period(learnt.fit, rate_covariance=np.zeros((2, 2))), network)
    # The forecast leaves out what variance adds to mean costs, which moves under a vehicle.
    np.testing.assert_allclose(mean, runs.mean(axis=0), atol=1 + 4 * sd.max() / RUNS**0.5)
    # Both sides are samples, and the forecast adds the small uncertainty of demand and theta.
    np.testing.assert_allclose(sd, runs.std(axis=0), 0.02 + 4 / RUNS**0.5)


def test_uncertain_rates_widen_the_days_on_which_traffic_settles(learnt):
    network, sure = changed("capacity", 0, 80), np.zeros((2, 2))
    _, wide = moments(learnt.fit, network)
    _, narrow = moments(with_period(learnt.fit, rate_covariance=sure), network)
    assert (wide[2:4, 0] > 1.05 * narrow[2:4, 0]).all()


def test_the_same_network_changes_nothing_and_the_file_gives_what_the_result_does(learnt):
    np.testing.assert_allclose([*moments(learnt.fit, NETWORK)], [*moments(learnt.folder)], 1e-6)


def test_after_a_closure_the_displaced_travel_from_the_first_day(learnt):
    mean, sd = moments(learnt.fit, changed("free_flow_time", 1, np.inf))
    assert not mean[:, 1].any() and not sd[:, 1].any()
    np.testing.assert_allclose(mean[:, 0], mean[:, 2] + mean[:, 3])
    np.testing.assert_allclose(mean[:, 0], next(moments(learnt.fit))[:, :2].sum(axis=1))


def test_a_new_link_gains_traffic_as_travellers_switch_and_ends_at_the_equilibrium(learnt):
    columns = dataclasses.astuple(NETWORK)[:7]
    new = "bypass", "a", "c", 24.0, 160, 0.15, 4
    network = jaxdta.Network(*map(np.append, columns, new))
    mean, _ = moments(learnt.fit, network, 100)
    fit = learnt.fit.stored.periods[0]
    demand = dataclasses.replace(EIGHT["demand"], trips=fit.demand)
    settled = jaxdta.assign(network=network, demand=demand, theta=fit.theta).links["flow"]
    # Only those who reconsider can take it, and they have yet to meet its congestion.
    assert 0 < mean[0, 4] < fit.switch_rate * fit.demand[0] and mean[:10, 4].max() > settled[4]
    np.testing.assert_allclose(mean[-1], settled, 1e-4)


def test_links_are_matched_by_their_ends_when_a_removed_row_shifts_the_ids(learnt):
    closed = next(moments(learnt.fit, changed("free_flow_time", 1, np.inf)))
    rest = (np.delete(column, 1) for column in dataclasses.astuple(NETWORK)[1:7])
    shifted = next(moments(learnt.fit, jaxdta.Network(np.array(["1", "8", "9"]), *rest)))
    np.testing.assert_allclose(shifted, np.delete(closed, 1, axis=1))


@pytest.fixture(scope="module")
def static(learnt):
    with unoptimised():
        return jaxdta.fit(**STUDY, counts=as_counts(learnt.counts), model="plain")


def test_a_static_forecast_is_a_poisson_day_about_an_uncertain_flow(static):
    mean, sd = moments(static)
    np.testing.assert_allclose(mean, np.tile(static.links["flow"], (DAYS, 1)))
    np.testing.assert_allclose(sd[-1] ** 2 - mean[-1], static.links["sd"] ** 2, 0.02)


def test_a_static_fits_uncertainty_is_carried_to_a_changed_network(static):
    network, row = changed("capacity", 0, 80), static.parameters.set_index("name").loc["theta"]
    mean, sd = moments(static, network)
    ((trips, trips_sd),) = static.od[["estimate", "sd"]].to_numpy()

    def moves(network):
        """The flows, and what a standard error in the demand or in theta does to them."""
        flows = []
        for more, higher in [(0, 0), (trips_sd / 100, 0), (0, row["sd"] / 100)]:
            demand = dataclasses.replace(EIGHT["demand"], trips=np.array([trips + more]))
            study = EIGHT | {"network": network, "demand": demand}
            flows.append(jaxdta.assign(**study, theta=row["estimate"] + higher).links["flow"])
        return flows[0], 100 * (flows[1] - flows[0]), 100 * (flows[2] - flows[0])

    _, first, second = moves(NETWORK)
    correlation = np.mean((static.links["sd"] ** 2 - first**2 - second**2) / (2 * first * second))
    settled, first, second = moves(network)
    np.testing.assert_allclose(mean[0], settled, 1e-6)
    wanted = first**2 + second**2 + 2 * correlation * first * second
    np.testing.assert_allclose(sd[0] ** 2 - mean[0], wanted, 0.05)


def test_a_network_too_large_for_a_matrix_over_its_links_is_forecast(static):
    nodes = np.arange(50_001).astype(str)
    idle = np.char.add("idle", nodes[1:]), nodes[:-1], nodes[1:], *np.ones((4, 50_000))
    network = jaxdta.Network(*map(np.append, dataclasses.astuple(NETWORK)[:7], idle))
    large, small = np.array([*moments(static, network, 1)]), [*moments(static, days=1)]
    np.testing.assert_allclose(large[..., :4], small, 1e-6)
    np.testing.assert_allclose(large[..., 4:], 0, atol=1e-6)


@pytest.fixture(scope="module")
def miscounted(town):
    """A fit of the town from badly wrong detectors, its counts, and which of those are Friday's."""
    counts = pd.read_csv(town / "counts.csv")
    link, friday = (
        pd.factorize(counts["link_id"])[0],
        pd.to_datetime(counts["date"]).dt.day_of_week == 4,
    )
    error = np.random.default_rng(0).lognormal(0, 0.6, link.max() + 1)
    counts["count"] *= error[link] * np.where(friday, 1.2, 1)
    fit = jaxdta.fit(network=town / "links.csv", demand=town / "demand.csv", counts=counts)
    return fit, counts, friday


def test_badly_wrong_detectors_are_forecast_at_their_own_level_on_the_weekday(miscounted):
    fit, counts, friday = miscounted
    ahead = jaxdta.forecast(fit, days=5).counts.set_index(["date", "link_id"])["mean"]
    level = counts[~friday].groupby("link_id")["count"].mean()
    assert abs(fit.links.set_index("link_id")["flow"] / level - 1).median() > 0.15
    assert abs(ahead["2024-03-25"] / level - 1).median() < 0.03
    assert ahead["2024-03-29"].sum() / ahead["2024-03-25"].sum() == pytest.approx(1.2, 0.05)


def test_the_modelled_flow_stands_beside_a_wrong_detectors_count(miscounted):
    fit = miscounted[0]
    ahead = jaxdta.forecast(fit, days=5).counts.query("date == '2024-03-29'")
    of_friday = fit.stored.periods[0].weekday_factor[4]
    np.testing.assert_allclose(ahead["flow"], of_friday * fit.links["flow"], 1e-6)
    counted = ahead[fit.links["count"].notna().to_numpy()]
    assert abs(counted["flow"] / counted["mean"] - 1).median() > 0.15


def test_after_learning_the_flow_balances_though_a_detector_is_off_and_drifts(learnt):
    period, error = learnt.fit.stored.periods[0], np.array([30.0, 0, 0])
    off = {"count": period.count + error, "mean_count": period.mean_count + error}
    spreads = {"count_drift": 0.05, "drift_persistence": 0.9, "lasting_sd": error}
    ahead = jaxdta.forecast(with_period(learnt.fit, **off | spreads), days=DAYS).counts
    flow, mean = (ahead[name].to_numpy().reshape(DAYS, -1) for name in ("flow", "mean"))
    np.testing.assert_allclose(flow @ [1, 1, -1, -1], 0, atol=1e-6)
    assert (abs(mean @ [1, 1, -1, -1]) > 10).all()


def test_weekends_are_not_forecast_from_working_days_nor_mixed_with_them_in_silence(static):
    def after(first, last):
        dates = pd.date_range(first, last).strftime("%Y-%m-%d").to_numpy(str)
        return jaxdta.forecast(with_period(static, day=dates), days=2)

    working, week = after("2022-10-10", "2022-10-14"), after("2022-10-08", "2022-10-14")
    assert working.counts["date"].unique().tolist() == ["2022-10-17", "2022-10-18"]
    assert working.summary["warnings"] == []
    assert "no weekday factors" in week.summary["warnings"][0]


SPREADS = {"cost_sd": 0.1, "day_sd": 0.02, "demand_sd": 0.1, "count_sd": 0.03, "drift_sd": 0.01}
SPREADS |= {"demand_noise": 0.7, "count_noise": 0.5, "demand_drift": 0.05, "count_drift": 0.02}


@pytest.fixture(scope="module")
def roadworks(miscounted):
    """A fit with every kind of spread, and its network with a link gone, one new and one narrow."""
    fit = miscounted[0]
    period, old = fit.stored.periods[0], fit.stored.roads.network()
    quiet = {"link_error_sd": 0.0, "link_error_floor": 0.0, "covariate_sd": 0.0}
    factors = {"weekday_factor": np.ones(7), "pair_noise": np.linspace(0.5, 2, len(period.demand))}
    gone, narrow, doubled = np.argsort(np.isfinite(old.capacity) * period.flow)[[-20, -1, -2]]
    order = np.append(doubled, np.delete(np.arange(len(period.flow)), gone))
    ids, *ends, time, capacity, alpha, beta = (one[order] for one in dataclasses.astuple(old)[:7])
    capacity[order == narrow] /= 2
    network = jaxdta.Network(np.append("new", ids[1:]), *ends, time, capacity, alpha, beta)
    return with_period(fit, **SPREADS | quiet | factors), network


def dense_jacobian(scene):
    """The flows' derivatives in the effects, at one prior standard deviation, and in theta."""
    fit, routes, cost = scene.fit, scene.routes, np.asarray(scene.state.cost)
    of_choice = scene.covariance(jaxdta.Fixed())
    slope = np.asarray(scene.cost.slope(scene.state.flow))
    settle = np.linalg.inv(np.eye(len(cost)) + fit.theta * of_choice * slope)
    by_pair = np.eye(routes.n_pairs)[routes.pair] * scene.probability[:, None] * fit.demand
    cells, zones = routes.incidence.toarray().T @ by_pair, np.eye(len(fit.zone_id))
    # The last column is for the one new link.
    costs = -(of_choice * cost) @ np.eye(len(fit.flow) + 1)[scene.old_link]
    loads = [fit.pair_sd * cells, fit.scale_sd * cells.sum(axis=1, keepdims=True)]
    loads += [fit.origin_sd * cells @ zones[fit.origin], fit.cost_sd * fit.theta * costs]
    loads += [fit.destination_sd * cells @ zones[fit.destination]]
    return settle @ np.hstack(loads), settle @ costs.sum(axis=1)


def dense_variance(before, after, count):
    """Of a day's counts on `after`, by matrices over all links and all effects."""
    fit, counted = before.fit, before.fit.counted_link
    factor = np.zeros((len(counted), len(counted)))
    factor[np.tril_indices(len(counted))] = fit.error_factor
    data, data_theta = (part[counted] for part in dense_jacobian(before))
    precision = np.linalg.inv(data @ data.T + factor @ factor.T)

    def of_level(scene):
        jacobian, to_theta = dense_jacobian(scene)
        share = scene.share_kept()[:, None] * (scene.old_link[:, None] == counted)
        cross = jacobian @ data.T + share * fit.lasting_sd**2
        prior = (jacobian**2).sum(axis=1) + share**2 @ fit.lasting_sd**2
        by_theta = fit.theta_sd * (to_theta - cross @ precision @ data_theta)
        return prior - np.diag(cross @ precision @ cross.T) + by_theta**2

    worked, stored = of_level(before), fit.flow_sd**2
    stored[counted] = worked[counted]
    scale = np.minimum(stored / worked, 4)
    level = of_level(after) * after.carried(scale, 1.0)
    level += after.share_kept() ** 2 * after.carried(stored - scale * worked)
    at = fit.demand, fit.pair_noise, after.probability, after.flow, count
    daily, drift = sum_terms(unit_terms(after.links, *at), SPREADS, len(count))
    return level + np.diag(fit.flow_noise**2 * after.covariance(after.law) + daily + drift)


@pytest.mark.parametrize(("change", "law"), [(False, "fixed"), (True, "poisson")])
def test_the_intervals_are_those_of_dense_algebra(roadworks, monkeypatch, change, law):
    fit, network = roadworks
    roads = dataclasses.replace(fit.stored.roads, demand_law=law)
    fit = dataclasses.replace(fit, stored=dataclasses.replace(fit.stored, roads=roads))
    before = fitted_scene(roads, fit.stored.periods[0])
    after = changed_scene(before, network, lambda scene: [])[0] if change else before
    assert (after.old_link < 0).sum() == change and after.flow[0] > 1
    monkeypatch.setattr(response, "_AT_ONCE", 7)
    monkeypatch.setattr(response, "_DENSE_GAIN", 10)
    (mean,), (sd,) = moments(fit, network if change else None, 1)
    np.testing.assert_allclose(sd**2, dense_variance(before, after, mean), 1e-6)


def test_leaving_out_the_least_congested_links_changes_the_intervals_little(roadworks, monkeypatch):
    _, exact = moments(*roadworks, 1)
    monkeypatch.setattr(response, "USUAL_ACTIVE", 0)
    _, sd = moments(*roadworks, 1)
    assert 0 < abs(sd / exact - 1).max() < 0.02


def test_a_flow_whose_spread_the_fit_could_not_give_still_has_an_interval(roadworks):
    fit, _ = roadworks
    unknown = np.full_like(fit.stored.periods[0].flow_sd, np.inf)
    assert np.isfinite([*moments(with_period(fit, flow_sd=unknown), days=1)]).all()


def test_the_command_needs_only_the_stored_file_and_may_write_beside_it(learnt, tmp_path):
    (tmp_path / "fit.nc").write_bytes((learnt.folder / "fit.nc").read_bytes())
    done = CliRunner().invoke(
        app, ["forecast", str(tmp_path), "--days", "7", "--out", str(tmp_path)]
    )
    table = pd.read_csv(tmp_path / "forecast.csv")
    assert done.exit_code == 0 and "7 days on 4 links" in done.stdout
    assert list(table) == ["day", "link_id", "mean", "sd", "lower", "upper", "flow"]
    assert table["day"].tolist() == np.repeat(range(1, 8), 4).tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"days": 0}, "--days must be from 1"),
        ({"days": 10**7}, "--days must be from 1"),
        ({"network": changed("free_flow_time", [0, 1], np.inf)}, "no route, between .* a -> c"),
    ],
)
def test_bad_options_are_refused(learnt, options, message):
    with pytest.raises(jaxdta.InputError, match=message):
        jaxdta.forecast(learnt.fit, **{"days": 1} | options)
