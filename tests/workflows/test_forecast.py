import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import jaxdta
from jaxdta.cli import app
from scripts.study_learning import EIGHT, STUDY, as_counts
from tests.dynamic_builders import eight_process, learning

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


def test_badly_wrong_detectors_are_forecast_at_their_own_level_on_the_weekday(town):
    counts = pd.read_csv(town / "counts.csv")
    link, friday = (
        pd.factorize(counts["link_id"])[0],
        pd.to_datetime(counts["date"]).dt.day_of_week == 4,
    )
    error = np.random.default_rng(0).lognormal(0, 0.6, link.max() + 1)
    counts["count"] *= error[link] * np.where(friday, 1.2, 1)
    fit = jaxdta.fit(network=town / "links.csv", demand=town / "demand.csv", counts=counts)
    ahead = jaxdta.forecast(fit, days=5).counts.set_index(["date", "link_id"])["mean"]
    level = counts[~friday].groupby("link_id")["count"].mean()
    assert abs(fit.links.set_index("link_id")["flow"] / level - 1).median() > 0.15
    assert abs(ahead["2024-03-25"] / level - 1).median() < 0.03
    assert ahead["2024-03-29"].sum() / ahead["2024-03-25"].sum() == pytest.approx(1.2, 0.05)


def test_the_command_needs_only_the_stored_file_and_may_write_beside_it(learnt, tmp_path):
    (tmp_path / "fit.nc").write_bytes((learnt.folder / "fit.nc").read_bytes())
    done = CliRunner().invoke(
        app, ["forecast", str(tmp_path), "--days", "7", "--out", str(tmp_path)]
    )
    table = pd.read_csv(tmp_path / "forecast.csv")
    assert done.exit_code == 0 and "7 days on 4 links" in done.stdout
    assert list(table) == ["day", "link_id", "mean", "sd", "lower", "upper"]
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
