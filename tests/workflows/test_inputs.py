"""Matching the evidence with the counts' periods, and the gravity prior, without fitting."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import jaxdta
from jaxdta import Counts, Demand, InputError, InputWarning, Network
from jaxdta.io import sources
from jaxdta.workflows.fitting.stack import Stack
from jaxdta.workflows.given.inputs import Inputs, load_periods
from jaxdta.workflows.given.periods import pooled_runs

LINE = Network(list("1234"), list("abbc"), list("bacb"), [2, 2, 6, 6], 500, 0.15, 4)
DEMAND = Demand(list("aabb"), list("bcca"), [100, 200, 300, 4])
AM, PM = (Counts([0], [[300], [310]], [1, 2], period=label) for label in ("am", "pm"))


def load(counts=AM, demand=DEMAND, **others):
    tables = {name: pd.DataFrame(columns) for name, columns in others.items()}
    return load_periods(Inputs(counts, LINE, demand, evidence=tables))


def test_each_period_gets_its_own_prior_and_evidence():
    priors = {"origin": "a", "destination": list("bcb"), "demand": [1, 2, 3]}
    turns = {"from_link": "1", "to_link": "3", "count": [5, 6], "period": ["pm", "night"]}
    with pytest.warns(InputWarning, match="periods night have no counts"):
        am, pm = load([AM, PM], pd.DataFrame(priors | {"period": ["am", "am", "pm"]}), turns=turns)
    assert (am.study.trips.tolist(), pm.study.trips.tolist()) == ([1, 2], [3, 0])
    assert not am.tallies
    assert pm.tallies[0].values.item() == 5


def test_evidence_that_names_no_period_is_refused_for_several():
    turns = {"from_link": ["1"], "to_link": "3", "count": 5}
    assert load(turns=turns)[0].tallies
    with pytest.raises(InputError, match=r"--turns has the periods \(none\), but the counts have"):
        load([AM, PM], turns=turns)


def test_unlisted_pairs_reported_nothing_unless_that_is_implausible():
    survey = {"origin": list("aab"), "destination": list("bcc"), "count": [9, 22, 31]}
    assert load(survey=survey)[0].survey.tolist() == [9, 22, 31, 0]
    with pytest.warns(InputWarning, match="taken as not surveyed"):
        (period,) = load(survey=pd.DataFrame(survey)[:1])
    np.testing.assert_array_equal(period.survey, [9, np.nan, np.nan, np.nan])


def test_times_from_other_days_or_in_other_units_are_not_used_silently():
    times = {"link_id": "1", "day": [1, 7], "travel_time": [2.5, 9]}
    with pytest.warns(InputWarning, match="days without counts are not used: 7"):
        assert load(times=times)[0].times.values.tolist() == [[2.5]]
    with pytest.raises(InputError, match="same unit"):
        load(times={"link_id": ["1"], "travel_time": 150})


def test_traces_need_given_routes():
    with pytest.raises(InputError, match="Give those routes with --routes"):
        load(route_sample={"route_id": ["1"], "count": 3})


def gravity_trips(capacity):
    with pytest.warns(InputWarning, match="each of its 3 nodes"):
        (period,) = load_periods(Inputs(AM, replace(LINE, capacity=capacity)))
    demand = period.study.demand
    pairs = np.strings.add(demand.origin, demand.destination)
    return period, dict(zip(pairs, demand.trips, strict=True))


def test_the_gravity_prior_fills_roads_in_proportion_to_their_capacity():
    _, trips = gravity_trips([2000, 2000, 200, 200])
    on_wide, on_narrow = trips["ab"] + trips["ac"], trips["ac"] + trips["bc"]
    assert on_wide / on_narrow == pytest.approx(10, rel=0.05)


def test_the_gravity_prior_decays_with_cost_at_the_level_of_the_counts():
    period, trips = gravity_trips(np.inf)
    assert trips["ab"] + trips["ac"] == pytest.approx(305)
    assert trips["ac"] / trips["ab"] == pytest.approx(np.exp(-6 * period.decay))


def test_periods_too_large_to_pool_go_in_even_runs():
    (period,) = load()
    wide = Network(np.arange(4000), None, None, 1, np.inf, 0, 1)
    with pytest.warns(InputWarning, match="2 at a time"):
        runs = pooled_runs([replace(period, study=replace(period.study, network=wide))] * 5)
    assert list(map(len, runs)) == [2, 2, 1]


@pytest.mark.parametrize("names", [["cell_sd"], ["theta", "theta"], ["theta", "scale", "exponent"]])
def test_only_one_or_two_free_parameters_can_be_profiled(names):
    with pytest.raises(InputError, match="--profile takes one or two"):
        jaxdta.fit(network=LINE, demand=DEMAND, counts=AM, profile=names)


def test_a_survey_serves_its_own_period_or_else_all_together():
    survey = {"origin": list("aab"), "destination": list("bcc"), "count": [10, 22, 30]}
    am, pm = load([AM, PM], survey=survey | {"period": "pm"})
    assert (am.survey, pm.survey.tolist()) == (None, [10, 22, 30, 0])
    periods = load([AM, PM], survey=survey)
    assert Stack(periods).survey()[1].tolist() == [10, 22, 30, 0]
    with pytest.raises(InputError, match="not fitted together"):
        Stack(periods[:1]).survey()


def test_zones_that_a_sparse_survey_never_names_were_not_surveyed():
    zones = np.arange(20).astype(str)
    ends = np.r_[zones, np.roll(zones, 1)], np.r_[np.roll(zones, 1), zones]
    ring = Network(np.arange(40), *ends, 1, 500, 0.15, 4)
    origin, destination = zones[np.array(np.nonzero(1 - np.eye(20)))]
    count = np.random.default_rng(0).poisson(0.8, len(origin)) * np.isin(origin, zones[:5])
    survey = pd.DataFrame({"origin": origin, "destination": destination, "count": count})
    inputs = Inputs(
        AM, ring, Demand(origin, destination, 20), evidence={"survey": survey[count > 0]}
    )
    with pytest.warns(InputWarning, match="lacks 285 pairs"):
        (period,) = load_periods(inputs)
    np.testing.assert_array_equal(
        period.survey, np.where(np.isin(origin, zones[:5]), count, np.nan)
    )


def test_a_prior_for_another_period_is_refused():
    prior = pd.DataFrame({"origin": ["a"], "destination": "b", "demand": 5, "period": "pm"})
    with pytest.raises(InputError, match="--demand has the periods pm, but the counts have am"):
        load(demand=prior)


def test_a_gravity_prior_takes_its_zones_from_the_totals_and_each_periods_own_level():
    night = replace(PM, values=PM.values / 10)
    totals = {"zone": list("ac"), "productions": [300, 280], "period": "am"}
    am, pm = load([AM, night], None, zone_totals=totals)
    assert am.study.demand.origin.tolist() == ["a", "c"]
    np.testing.assert_allclose(pm.study.trips, am.study.trips / 10)


def test_a_gravity_prior_reads_the_files_that_name_its_zones_once(monkeypatch):
    read, frame_table = [], sources.frame_table
    monkeypatch.setattr(sources, "frame_table", lambda *at: read.append(1) or frame_table(*at))
    survey = {"origin": list("ab"), "destination": list("ca"), "count": 1}
    (period,) = load(AM, None, survey=survey, zone_totals={"zone": ["c"], "production": 280})
    assert len(read) == 2 and pd.unique(period.study.demand.origin).tolist() == list("cab")


def test_evidence_that_gives_away_held_out_links_or_days_is_cut():
    turns = {"from_link": list("114"), "to_link": list("332"), "day": [1, 2, 2], "count": [5, 6, 7]}
    times = {"link_id": list("113"), "day": [1, 2, 2], "travel_time": [2, 3, 7]}
    (period,) = load(turns=turns, times=times)
    by_link, by_day = period.without([0], []), period.without([], ["2"])
    assert (by_link.times.links.tolist(), by_link.tallies[0].names.tolist()) == ([2], ["4 -> 2"])
    assert (by_day.times.values.tolist(), by_day.tallies[0].values.tolist()) == ([[2]], [[5]])
    nothing = period.without([], ["1", "2"])
    assert (nothing.times, nothing.tallies) == (None, ())
