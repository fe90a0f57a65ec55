"""A small seeded version of `scripts/study_evidence.py`, with all the sources in one fit."""

import pytest
from scipy import stats

import jaxdta
from scripts import study_evidence as study

SEEDS = range(5)


@pytest.fixture(scope="module")
def world():
    return study.town()


def scores(world, names, given):
    truths = [study.truth_for(names, world, seed) for seed in SEEDS]
    return study.scores([(truth, [study.CASES[name](truth) for name in given]) for truth in truths])


def assert_recovered(table):
    assert table["converged"].all()
    parameters = table.filter(regex="^(?!width|converged|demand|flows)")
    assert (parameters == 0).to_numpy().sum() <= stats.binom(parameters.size, 0.05).ppf(0.999)
    assert (parameters.sum() >= 3).all()  # Fewer of five has a chance of 0.1%.
    for name in ("demand", "flows"):
        assert table[name].mean() > 0.95 - 4 * table[name].sem()


def test_all_sources_together_recover_their_biases_and_narrow_every_interval(world):
    names = ["times", "weights", "survey", "turns", "screenlines", "zone_totals"]
    both, alone = scores(world, names, names), scores(world, [], [])
    assert_recovered(both)
    assert (both.filter(like="width") < alone.filter(like="width")).all(axis=None)


def test_a_period_borrows_from_the_links_that_others_count(world):
    pooled, alone = scores(world, [], ["periods"]), scores(world, [], [])
    assert_recovered(pooled)
    assert (pooled["width of flows"] < alone["width of flows"]).all()


def test_a_gravity_prior_recovers_its_decay(world):
    assert_recovered(scores(world, ["gravity"], ["gravity"]))


def test_totals_that_disagree_are_listed_and_named(world):
    truth = study.truth_for(["gravity"], world, 0)
    totals = study.zone_totals(truth).arguments["zone_totals"]
    inputs = {"network": world.network, "routes": world.routes, "counts": truth.counts}
    faulty = totals.assign(production=totals["production"] * [10, *[1] * (len(totals) - 1)])
    result = jaxdta.fit(zone_totals=faulty, **inputs)
    name, rows = f"production of {totals['zone'][0]}", result.evidence.set_index("name")
    assert any("less weight" in note and name in note for note in result.summary["warnings"])
    leaving = result.od.groupby("origin")["estimate"].sum()[totals["zone"][0]]
    assert rows.loc[name, "fitted"] == pytest.approx(leaving)
    daily = totals.assign(
        production=10 * totals["production"], attraction=10 * totals["attraction"]
    )
    notes = jaxdta.fit(zone_totals=daily, **inputs).summary["warnings"]
    assert any("zone values are typically" in note for note in notes)
