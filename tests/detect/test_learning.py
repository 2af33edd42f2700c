from dataclasses import replace

import numpy as np
import pytest

from support.histories import MONDAY, ending_in, passed, seen, series_of, steady
from twogate.base.times import DAY, HOUR
from twogate.detect.learn import learn, learn_all
from twogate.detect.scan import scan
from twogate.detect.timing import step_of


def test_a_full_day_is_needed():
    assert learn(series_of(np.arange(287))) is None
    assert learn(series_of(np.arange(288))) is not None
    assert learn(series_of([])) is None


def test_the_declared_step_wins_over_the_spacing():
    assert step_of(series_of([1, 2, 3, 4], times=[0, 60, 120, 9000])) == 60
    assert step_of(replace(series_of([1, 2]), metric=replace(steady(1).metric, step_s=30))) == 30


@pytest.mark.parametrize("step_s", [60, 300, HOUR])
def test_hourly_rows_appear_only_with_a_daily_pattern(step_s):
    assert learn(steady(step_s=step_s)).hours == {}
    baseline = learn(steady(step_s=step_s, swing=50))
    assert list(baseline.hours) == list(range(24))
    assert baseline.hours[6].low > baseline.hours[18].high
    assert baseline.pooled.low == min(band.low for band in baseline.hours.values())
    assert baseline.pooled.high == max(band.high for band in baseline.hours.values())


def test_a_quiet_saturday_is_healthy_and_the_same_tuesday_is_not():
    series = steady(days=30, level=1000, noise=15)
    weekend = (series.times - MONDAY) // DAY % 7 >= 5
    series = replace(series, values=series.values - 700 * weekend)
    saturday, tuesday = (series.between(0, MONDAY + day * DAY + 12 * HOUR) for day in (26, 29))
    assert len(learn(saturday).hours) == 48
    assert not passed(saturday)
    assert passed(ending_in(tuesday, [300, 301, 299]))


def test_a_weekend_is_not_held_against_the_hour_at_which_it_starts():
    series = steady(days=28, level=1000, noise=15)
    weekend = (series.times - MONDAY) // DAY % 7 >= 5
    series = replace(series, values=series.values - 700 * weekend)
    assert not scan(series, learn(series.between(0, MONDAY + 14 * DAY))).passing.any()


@pytest.mark.parametrize(("start", "end"), [(2, 3), (2, 2.3), (2, 2.75), (2.5, 3.5)])
def test_a_nightly_job_is_learned_without_blinding_the_other_hours(start, end):
    series = steady(days=20)
    nightly = (series.times % DAY >= start * HOUR) & (series.times % DAY < end * HOUR)
    series = replace(series, values=series.values + 150 * nightly)
    baseline = learn(series.between(0, MONDAY + 14 * DAY))
    assert not scan(series, baseline).passing.any()
    assert passed(ending_in(series, [250, 251, 249]), baseline)


def test_the_value_under_test_is_outside_a_band_learned_before_it():
    (found,) = seen(series_of([100, 101, 99, 125], DAY), learn(series_of([100, 101, 99], DAY)))
    assert found.passed and found.high < 125


def test_a_metric_that_was_never_negative_has_no_negative_low():
    counts = series_of(np.random.default_rng(1).poisson(1, 4032))
    assert learn(counts).pooled.low == 0
    assert learn(steady(level=0)).pooled.low < 0


def test_zero_is_outside_the_band_of_a_noisy_metric_that_never_gets_there():
    noisy = series_of(np.random.default_rng(1).lognormal(3, 1, 4032))
    assert learn(noisy).pooled.low > 0
    assert not passed(ending_in(noisy, [0, 0]))
    assert passed(ending_in(noisy, [0, 0, 0]))


def test_a_margin_of_its_own_lets_a_small_move_on_a_high_level_pass():
    def dip(**metric):
        return passed(ending_in(steady(level=99.95, noise=0.005, **metric), [99.5, 99.4]))

    assert not dip()
    assert dip(margin=0)


def test_a_narrow_band_on_a_high_level_keeps_its_digits():
    band = learn(steady(level=1e6, noise=0.01, margin=0)).pooled
    assert band.low < band.median < band.high < band.low + 0.1


def test_a_percentile_band_is_those_percentiles():
    series = steady(noise=10, percentiles=(5, 95))
    baseline = learn(series)
    assert baseline.pooled[:3] == pytest.approx(np.percentile(series.values, [5, 50, 95]), abs=0.1)
    assert baseline.limits == {}
    assert passed(ending_in(series, [100] * 24 + [118, 118]), baseline)
    assert not passed(ending_in(series, [100] * 24 + [118]), baseline)


def test_one_past_incident_does_not_hide_a_smaller_one():
    for history in (steady(), series_of(np.zeros(4032))):
        history.values[1000:1012] += 5000
        assert passed(ending_in(history, [400, 410, 405]))


def test_two_outages_in_a_short_history_do_not_hide_a_cliff():
    series = steady(days=4.5, step_s=60)
    series.values[1500:1600] = series.values[3000:3100] = series.values[4400:4500] = 1
    assert [found.rule for found in passed(ending_in(series, [50, 51, 49]))] == ["held"]


def test_rare_counts_that_fall_together_are_no_surprise():
    counts = np.zeros(4032)
    counts[::100] = 1
    assert not passed(ending_in(series_of(counts), [1, 1, 1]))
    assert passed(ending_in(series_of(counts), [6, 6, 6]))


@pytest.mark.parametrize("step_s", [60, 300, HOUR])
@pytest.mark.parametrize(("noise", "swing"), [(1, 0), (5, 50), (15, 30)])
def test_normal_noise_stays_healthy_for_a_fortnight(step_s, noise, swing):
    series = steady(28, step_s, noise=noise, swing=swing)
    assert not scan(series, learn(series.between(0, MONDAY + 14 * DAY))).passing.any()


def test_two_days_of_hourly_samples_do_not_pass_for_a_perfect_fit():
    alarms = 0
    for seed in range(40):
        series = steady(3, HOUR, noise=15, swing=50, seed=seed)
        alarms += scan(series, learn(series.between(0, MONDAY + 2 * DAY - 1))).passing.any()
    assert alarms <= 4


def test_a_series_learns_the_same_in_a_matrix_as_alone():
    chance, base = np.random.default_rng(4), steady(days=15)
    weekend, hour = (base.times - MONDAY) // DAY % 7 >= 5, base.times % DAY // HOUR
    shapes = [1, 1 - 0.6 * weekend, 1 + 2 * (hour == 3), 1 + 2 * (weekend & (hour == 3))]
    shapes += [np.linspace(1, 2, len(base)), 0, -1, 1e200, chance.random(len(base)) < 0.01]
    every = [
        series_of(steady(15, swing=swing, seed=seed).values * shape, **metric)
        for seed, shape in enumerate(shapes)
        for swing in (0, 40)
        for metric in ({}, {"percentiles": (5, 95)}, {"kind": "latency", "margin": 0.01})
    ]
    every += [each.between(MONDAY + DAY, np.inf) for each in every[:3]] + [steady(days=0.5)]
    assert learn_all(every) == [learn(each) for each in every]


@pytest.mark.parametrize("metric", [{}, {"margin": 0}])
def test_a_large_counter_keeps_every_digit(metric):
    series = series_of(9e14 + 1000 * np.arange(4032), **metric)
    traits = learn(series).traits
    assert 0 <= series.values[0] - traits["long-term lowest"] <= 1e5
    assert traits["frozen after (s)"] == 1800
    if metric:
        assert traits["growth a day"] == 288_000
