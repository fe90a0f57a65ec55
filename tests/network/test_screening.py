import numpy as np
import pandas as pd
import pytest

from jaxdta import Counts, InputError
from jaxdta.network.day_effects import day_factors
from jaxdta.network.screening import screen

DAYS, LINKS = 40, 50
DATES = pd.bdate_range("2024-03-04", periods=DAYS)


def traffic(seed, factor=1.0):
    random = np.random.default_rng(seed)
    level = np.outer(factor * random.lognormal(0, 0.02, DAYS), np.geomspace(30, 3000, LINKS))
    return random.poisson(level * random.lognormal(0, 0.04, level.shape)).astype(float)


def counts_of(values, **more):
    return Counts(range(values.shape[1]), values, DATES.strftime("%Y-%m-%d")[: len(values)], **more)


@pytest.mark.parametrize("seed", range(5))
def test_clean_counts_are_nearly_all_kept(seed):
    result = screen(counts_of(traffic(seed)))
    assert not result.odd_day.any()
    assert result.odd_count.sum() <= 2


def test_outages_and_spikes_are_set_aside_and_gaps_are_not_faults():
    values, random = traffic(0), np.random.default_rng(1)
    wild = random.random(values.shape) < 0.05
    values = np.where(wild, values * random.choice([0, 3], values.shape), values)
    values[random.random(values.shape) < 0.2] = np.nan
    result = screen(counts_of(values))
    wild &= ~np.isnan(values)
    assert result.odd_count[wild].all()
    assert result.odd_count[~wild].mean() < 0.005
    assert np.isfinite(result.counts.values).sum() == (~np.isnan(values) & ~result.odd_count).sum()


def test_a_holiday_is_set_aside_whole():
    result = screen(counts_of(traffic(0, np.where(np.arange(DAYS) == 7, 0.55, 1))))
    assert np.flatnonzero(result.odd_day).tolist() == [7]
    assert "2024-03-13" not in result.counts.days


def test_weekday_and_own_covariates_are_learned_and_taken_out():
    rain = np.random.default_rng(2).exponential(3, DAYS)
    term = np.where(np.arange(DAYS) < 25, "school", "holiday")
    factor = np.exp(0.2 * (DATES.day_of_week == 4) - 0.02 * rain - 0.15 * (term == "holiday"))
    values = traffic(3, factor)
    result = screen(counts_of(values, covariates={"rain": rain, "term": term}))
    effect = dict(zip(result.effects.names, result.effects.effect, strict=True))
    # Days scatter by 0.02, so a contrast of 8 days with 8 has a standard error of 0.01.
    assert effect["weekday=Friday"] - effect["weekday=Monday"] == pytest.approx(0.2, abs=0.04)
    assert effect["term=school"] - effect["term=holiday"] == pytest.approx(0.15, abs=0.04)
    rain_sd = np.sqrt(result.effects.variance[result.effects.names.index("rain")])
    assert abs(effect["rain"] + 0.02) < 4 * rain_sd < 0.01
    assert not result.odd_day.any()
    assert np.nanmean(result.counts.values) == pytest.approx(values.mean(), rel=0.005)
    assert np.log(np.nansum(result.counts.values, axis=1)).std() < 0.04


@pytest.mark.parametrize("shape", [(1, 50), (4, 50), (40, 1), (40, 3)])
def test_few_days_or_links_pass_through(shape):
    values = traffic(0)[: shape[0], -shape[1] :]
    np.testing.assert_array_equal(screen(counts_of(values)).counts.values, values)


def test_counts_that_are_all_zero_pass_through():
    assert not screen(counts_of(np.zeros((DAYS, 8)))).odd_count.any()


def test_a_covariate_with_a_label_for_every_day_is_refused():
    labels = {"note": [f"note {day}" for day in range(60)]}
    with pytest.raises(InputError, match="60 different values"):
        screen(Counts([0], np.ones((60, 1)), range(60), covariates=labels))


def test_days_of_zeros_are_outages_even_when_they_are_most_days():
    values = traffic(0)
    values[:25] = 0
    assert screen(counts_of(values)).odd_day.tolist() == [True] * 25 + [False] * 15


def test_a_series_at_another_level_is_kept():
    series = np.where(np.arange(DAYS) < 4, "fair", "usual")
    result = screen(counts_of(traffic(0, np.where(series == "fair", 1.5, 1)), series=series))
    assert not result.odd_day.any()


def test_a_covariate_is_learned_from_few_links_too():
    rain = np.arange(DAYS) % 2
    values = traffic(0, 0.6**rain)[:, -3:]
    effects = screen(counts_of(values, covariates={"rain": rain})).effects
    at = effects.names.index("rain")
    assert abs(effects.effect[at] - np.log(0.6)) < 4 * np.sqrt(effects.variance[at]) < 0.1


def test_later_days_get_the_factors_of_their_weekdays():
    dates = pd.date_range("2024-01-01", periods=31)
    level = np.where(dates.day_of_week == 6, 0.5, 1.0)
    values = np.random.default_rng(0).poisson(np.outer(level, np.full(20, 5000)))
    counts = Counts(np.arange(20), values, dates.strftime("%Y-%m-%d"))
    early, late = (counts.select(((dates.day <= 27) == first)[:, None]) for first in (True, False))
    found = day_factors(screen(early).effects, early, late)
    np.testing.assert_allclose(found, level[27:] / level[:27].mean(), rtol=0.01)


@pytest.mark.parametrize(("days", "dead_days"), [(2, 1), (3, 2), (15, 8), (15, 14), (40, 30)])
def test_a_dead_detector_s_zeros_are_set_aside_however_many_they_are(days, dead_days):
    values = traffic(0)[:days]
    values[-dead_days:, ::4] = 0
    result = screen(counts_of(values))
    assert result.odd_count[values == 0].all()
    assert result.odd_count[values > 0].sum() <= 1
    assert (result.reasons() == "dead detector").sum() == (values == 0).sum()


def test_a_day_on_which_most_detectors_are_dead_keeps_the_others():
    values = traffic(0)
    values[3, :40] = 0
    assert not screen(counts_of(values)).odd_count[3, 40:].any()


@pytest.mark.parametrize("days", [2, 5, 40])
@pytest.mark.parametrize("burstiness", [1e-6, 0.5])
def test_zeros_and_repeats_among_small_counts_are_no_faults(days, burstiness):
    random = np.random.default_rng(0)
    mean = np.geomspace(0.05, 4, LINKS) * random.gamma(1 / burstiness, burstiness, (days, LINKS))
    assert not np.any(screen(counts_of(random.poisson(mean))).faults)


def test_small_counts_are_not_set_aside_in_favour_of_zeros():
    values = traffic(0)
    values[:, 0] = np.where(np.arange(DAYS) < 30, 0, 7 + np.arange(DAYS) % 3)
    assert not screen(counts_of(values)).odd_count[:, 0].any()


def test_a_zero_on_a_day_when_all_is_quiet_is_a_count():
    values = traffic(0, np.where(np.arange(DAYS) == 1, 0.01, 1))[:3]
    assert (values == 0).any()
    assert not screen(counts_of(values)).odd_count.any()


@pytest.mark.parametrize("factor", [1, 3])
@pytest.mark.parametrize(("days", "stuck_days"), [(5, 4), (15, 8), (40, 30)])
def test_a_stuck_detector_s_run_is_set_aside_across_gaps(days, stuck_days, factor):
    values, stuck = traffic(0)[:days], np.zeros((days, LINKS), bool)
    stuck[-stuck_days:, 20::4] = True
    values = np.where(stuck, factor * values[-1], values)
    values[-2, -2], stuck[-2, -2] = np.nan, False
    result = screen(counts_of(values))
    assert result.odd_count[stuck].all()
    assert result.odd_count[~stuck].sum() <= 2
    assert (result.reasons() == "stuck detector").sum() == stuck.sum()


def test_a_link_that_is_stuck_throughout_keeps_one_count():
    values = traffic(0)
    values[:, 30] = 500
    assert np.isfinite(screen(counts_of(values)).counts.values[:, 30]).sum() == 1


def test_repeats_that_are_made_up_rounded_or_by_chance_are_no_faults():
    copied, offset = traffic(0), 100 * traffic(0) + 1
    by_chance = np.random.default_rng(0).poisson(offset).astype(float)
    copied[10:20] = copied[10]
    by_chance[1, -1] = by_chance[0, -1]
    for values in (traffic(0)[[0] * DAYS], traffic(0).round(-1), copied, offset, by_chance):
        assert not np.any(screen(counts_of(values)).faults)


def test_links_that_always_read_zero_stay_and_change_nothing_for_the_others():
    values = traffic(0)
    values[5, ::7] *= 1.3
    alone = screen(counts_of(values))
    result = screen(counts_of(np.column_stack([values, np.zeros((DAYS, 30))])))
    assert not result.odd_count[:, LINKS:].any()
    np.testing.assert_allclose(result.counts.values[:, :LINKS], alone.counts.values)
