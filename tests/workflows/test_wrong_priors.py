"""Priors and detectors that are wrong in the ways that real ones are, on the example town."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpyro import handlers
from numpyro.distributions import LogNormal

import jaxdta
from jaxdta import Counts
from jaxdta.report.scores import percent_error


@pytest.fixture(scope="module")
def given(town):
    """The true matrix as the prior, and each link's mean count."""
    network = jaxdta.read_network(town / "links.csv")
    (days,) = jaxdta.read_counts(town / "counts.csv", network)
    counts = Counts(days.links, [np.nanmean(days.values, axis=0).round()], ["1"])
    truth = jaxdta.read_demand(town / "true_demand.csv")
    return {"network": network, "demand": truth, "counts": counts}


def with_prior(given, trips, sd=None):
    return given | {"demand": replace(given["demand"], trips=trips, sd=sd)}


def covered(od, truth):
    return np.mean((od["lower"] <= truth) & (truth <= od["upper"]))


@pytest.mark.parametrize("zone", ["Castle", "Grove"])
def test_a_zone_that_has_grown_is_found_and_no_detector_is_blamed(given, zone):
    truth = given["demand"]
    grown = truth.origin == zone
    result = jaxdta.fit(**with_prior(given, np.where(grown, truth.trips / 3.5, truth.trips)))
    assert not any("less weight" in note for note in result.summary["warnings"])
    assert result.od["estimate"][grown].sum() == pytest.approx(truth.trips[grown].sum(), rel=0.25)
    assert covered(result.od[grown], truth.trips[grown]) > 0.9


@pytest.mark.parametrize("days", ["one", "all"])
def test_a_quarter_of_the_detectors_dead_are_named_and_are_as_if_never_counted(town, given, days):
    (counts,) = jaxdta.read_counts(town / "counts.csv", given["network"])
    counts = given["counts"] if days == "one" else counts
    dead = (np.arange(len(counts.links)) % 4 == 0) & (given["counts"].values[0] > 50)
    inputs = given | {"demand": town / "demand.csv"}
    result = jaxdta.fit(**inputs | {"counts": replace(counts, values=counts.values * ~dead)})
    without = jaxdta.fit(**inputs | {"counts": counts.select(np.isfinite(counts.values) & ~dead)})
    named = result.outliers.query("reason == 'dead detector'")["link_id"]
    assert set(named) == set(given["network"].link_ids[counts.links[dead]])
    assert any("always read 0" in note for note in result.summary["warnings"])
    assert result.summary["error_in_sample"] < 10
    assert (abs(result.od["estimate"] - without.od["estimate"]) <= without.od["sd"] / 2).all()


def test_one_count_on_a_link_of_no_shortest_route_scales_a_low_prior(given):
    truth, link = given["demand"].trips, list(given["network"].link_ids).index("A2-B2")
    counts = Counts([link], [[243]], ["1"])
    result = jaxdta.fit(**with_prior(given, truth / 6) | {"counts": counts})
    assert result.summary["converged"]
    assert covered(result.od, truth) > 0.9


@pytest.fixture(scope="module")
def sample(given):
    return 50.0 * np.random.default_rng(0).poisson(given["demand"].trips / 50)


def test_zeros_of_a_sample_get_trips_whether_or_not_they_are_listed(given, sample):
    truth, inputs = given["demand"].trips, with_prior(given, sample)
    result = jaxdta.fit(**inputs)
    od = result.od
    assert any("looks like a sample" in note for note in result.summary["warnings"])
    assert (od["estimate"][sample == 0] > 0).all()
    assert percent_error(od["estimate"], truth) < 0.6 * percent_error(sample, truth)
    assert covered(od, truth) > 0.9
    short = jaxdta.fit(**inputs | {"demand": inputs["demand"].select(np.flatnonzero(sample))}).od
    both = od.merge(short, on=["origin", "destination"], validate="1:1")
    assert len(both) == len(od)
    assert (abs(both["estimate_x"] - both["estimate_y"]) < both["sd_x"] / 10).all()


@pytest.mark.parametrize("options", [{}, {"method": "gls"}, {"model": "plain", "links": 8}])
def test_sd_freezes_a_cell_or_bounds_it(given, sample, options):
    place = np.arange(len(sample)) % 4
    sd = np.select([place == 0, place == 1], [0.0, 2.0], np.nan)
    counts, options = given["counts"], dict(options)
    few = np.arange(len(counts.links))[None] % options.pop("links", 1) == 0
    od = jaxdta.fit(**with_prior(given, sample, sd) | {"counts": counts.select(few)}, **options).od
    frozen, stated = od[sd == 0], od[(sd == 2) & (sample > 0)]
    assert (frozen["prior"] == 0).any()
    for name in ("estimate", "lower", "upper"):
        np.testing.assert_allclose(frozen[name], frozen["prior"], 0.01 * ("method" in options))
    assert stated["sd"].between(1.5, 2.2).all()
    assert (abs(stated["estimate"] - stated["prior"]) < 3 * 2).all()
    assert (od[(sd == 2) & (sample == 0)][["estimate", "sd"]] > 0).all(axis=None)


def test_sd_holds_in_each_of_pooled_periods(given):
    counts, trips = given["counts"], given["demand"].trips
    periods = [
        replace(counts, values=np.round(level * counts.values), period=name)
        for name, level in (("am", 1.0), ("pm", 0.7))
    ]
    sd = np.where(np.arange(len(trips)) % 10 == 0, 0.0, np.nan)
    od = jaxdta.fit(**with_prior(given, trips, sd) | {"counts": periods}).od
    frozen = np.tile(sd == 0, 2)
    np.testing.assert_allclose(od["estimate"][frozen], od["prior"][frozen])
    assert od[~frozen].groupby("period")["estimate"].sum().pct_change()["pm"] < -0.2


def test_periods_that_differ_only_in_level_converge_with_one_theta(town, given):
    (counts,) = jaxdta.read_counts(town / "counts.csv", given["network"])
    periods = [
        replace(counts, values=np.round(level * counts.values), period=name)
        for name, level in (("am", 1.0), ("pm", 0.8))
    ]
    result = jaxdta.fit(**given | {"demand": town / "demand.csv", "counts": periods})
    assert result.summary["converged"]
    assert result.parameters.query("name == 'period_theta_sd'")["estimate"].max() < 0.3


def test_a_survey_leaves_alone_the_cells_that_have_an_sd(given):
    truth = given["demand"]
    sd = np.where(np.arange(len(truth.trips)) == 2, 0.1, np.nan)
    reported = np.round(truth.trips / 2) + 100 * (sd > 0)
    survey = pd.DataFrame({"origin": truth.origin, "destination": truth.destination})
    result = jaxdta.fit(**with_prior(given, truth.trips, sd), survey=survey.assign(count=reported))
    assert result.od["estimate"][2] == pytest.approx(truth.trips[2], abs=0.3)
    assert any("not used for the 1 pairs" in note for note in result.summary["warnings"])


def test_the_numpyro_model_of_a_default_fit_has_the_demand_that_is_drawn(given):
    truth, fit = given["demand"].trips, jaxdta.fit(**given)
    assert "cell_effect" in jaxdta.numpyro_model(fit).priors
    model = jaxdta.numpyro_model(fit, {"demand": LogNormal(np.log(truth), 0.5)})
    values = model.start | {"demand": truth * np.linspace(0.3, 2, len(truth))}
    trace = handlers.trace(handlers.substitute(model, values)).get_trace()
    study = fit.calibrations[0].period.study
    leaving = trace["flow"]["value"][study.network.from_node == "Ashby"].sum()
    assert leaving == pytest.approx(values["demand"][study.travelling.origin == "Ashby"].sum())


def test_left_out_agrees_with_fitting_again_without_the_link(town, given):
    inputs, counts = given | {"demand": town / "demand.csv"}, given["counts"]
    links = jaxdta.fit(**inputs).links
    places = np.arange(0, len(counts.links), 6)
    again = [
        jaxdta.fit(**inputs | {"counts": counts.select(counts.links[None] != link)}).links.loc[link]
        for link in counts.links[places]
    ]
    again, claimed = pd.DataFrame(again), links.loc[counts.links[places]]
    assert (abs(claimed["left_out"] - again["flow"]) < again["sd"]).all()
    errors = (percent_error(one, claimed["count"]) for one in (claimed["left_out"], again["flow"]))
    assert next(errors) == pytest.approx(next(errors), rel=0.25)


def test_mornings_are_found_from_the_whole_days_matrix(data):
    folder = data / "ktm"
    day, truth = (jaxdta.read_demand(folder / f"true_od{end}.csv") for end in ("", "_am"))
    prior = replace(day, trips=day.trips * truth.trips.sum() / day.trips.sum())
    files = {"network": folder / "links.csv", "routes": folder / "routes.csv"}
    od = jaxdta.fit(**files, demand=prior, counts=folder / "counts_am.csv").od
    # Entropy maximising's error.
    assert percent_error(od["estimate"], truth.trips) < 30


def test_five_weekdays_of_freeway_detectors_need_no_prior(data):
    folder = data / "san_jose"
    counts = pd.read_csv(folder / "counts.csv").query("'2022-10-10' <= date <= '2022-10-14'")
    result = jaxdta.fit(network=folder / "links.csv", routes=folder / "routes.csv", counts=counts)
    assert result.summary["converged"]
    assert result.summary["error_in_sample"] < result.summary["error_left_out"] < 40
