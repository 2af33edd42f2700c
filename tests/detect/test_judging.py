"""Each rule on both sides of its boundary, against baselines written by hand."""

from dataclasses import replace

import numpy as np
import pytest

from support.histories import MONDAY, ending_in, passed, seen, series_of, steady
from twogate.base.times import DAY, HOUR, MINUTE
from twogate.detect.learn import learn
from twogate.detect.scan import LOOKBACK_S, scan
from twogate.model.baseline import Band, Baseline, Limit

BAND = Band(90, 100, 110)
UNREACHABLE = {"record": Limit(1e9, 1e9)}


def written(traits=None, **limits):
    return Baseline(
        BAND, {}, {k: Limit(*v) for k, v in limits.items()} or UNREACHABLE, traits or {}
    )


def after_calm(*tail, step_s=300, **metric):
    return series_of([100] * 30 + list(tail), step_s, **metric)


@pytest.mark.parametrize(
    ("rule", "baseline", "just_enough", "not_enough"),
    [
        ("record", written(record=(50, 30)), [111, 151], [111, 150]),
        ("record", written(record=(50, 30)), [69, 89], [70, 89]),
        ("jump", written(jump=(60, 60)), [111, 161], [160, 160]),
        ("jump", written(jump=(60, 20)), [79, 89], [80, 89]),
        ("held", written(held=(200, 50)), [301] * 3, [301, 300, 301]),
        ("held", written(held=(200, 50)), [301] * 3, [900, 900]),
        ("held", written(held=(20, 20)), [201] * 3, [200] * 3),
        ("held", written(held=(500, 500)), [0] * 3, [1] * 3),
        ("held", written(held=(10, 10)), [69] * 3, [69, 70, 69]),
        ("held", written(held=(10, 40)), [59] * 3, [60] * 3),
        ("held", written(held=(10, 10)), [40] * 3, [40] * 2),
        ("drift", written(drift=(30, 30)), [131] * 4, [130] * 9),
    ],
)
def test_a_size_rule_passes_just_beyond_its_written_limit(rule, baseline, just_enough, not_enough):
    assert [found.rule for found in passed(after_calm(*just_enough), baseline)] == [rule]
    assert not passed(after_calm(*not_enough), baseline)


def test_a_slow_slide_is_no_cliff():
    slide = after_calm(*np.linspace(100, 50, 60))
    assert not passed(slide, written(held=(10, 10)))


def test_a_spike_is_held_by_two_hourly_samples():
    baseline = written(held=(200, 50))
    assert passed(after_calm(301, 301, step_s=HOUR), baseline)
    assert not passed(after_calm(900, step_s=HOUR), baseline)


def test_a_fifth_is_a_cliff_only_in_traffic():
    baseline = written(held=(10, 10))
    assert not passed(after_calm(79, 79, 79), baseline)
    assert not passed(after_calm(80, 80, 80, kind="traffic"), baseline)
    (found,) = passed(after_calm(79, 79, 79, kind="traffic"), baseline)
    assert found.kind == "cliff"


def test_the_edge_of_the_band_is_inside_it():
    tight = written(record=(1, 1))
    assert not seen(after_calm(110, 110, 90, 90), tight)
    assert passed(after_calm(110.01, 110.01), tight)


def test_one_stray_sample_is_brief_if_large_and_else_small():
    baseline = written(record=(50, 50))
    assert [found.why for found in seen(after_calm(500, 100), baseline)] == ["brief"]
    assert [found.why for found in seen(after_calm(115, 115), baseline)] == ["small"]


def test_samples_on_opposite_sides_or_apart_do_not_persist():
    baseline = written(record=(50, 50))
    assert not passed(after_calm(500, 1), baseline)
    assert not passed(after_calm(500, 100, 500), baseline)


def test_a_sample_that_covers_an_hour_counts_alone():
    baseline = written(record=(50, 50))
    assert passed(after_calm(500, step_s=HOUR), baseline)
    assert not passed(after_calm(500, step_s=HOUR - 1), baseline)


@pytest.mark.parametrize("needed", [1, 5])
def test_a_metric_can_set_its_persistence(needed):
    baseline = written(record=(50, 50))
    assert passed(after_calm(*[500] * needed, persistence=needed), baseline)
    assert not passed(after_calm(*[500] * (needed - 1), persistence=needed), baseline)


def test_a_long_gap_breaks_persistence():
    times = MONDAY + np.r_[300 * np.arange(31), 3 * DAY]
    baseline = written(record=(50, 50))
    assert not passed(after_calm(500, 500, times=times), baseline)


def test_a_single_ten_among_zeros_is_the_only_deviation_and_too_brief():
    values = np.zeros(5000)
    values[-5] = 10
    series = series_of(values)
    (found,) = seen(series)
    assert (found.value, found.why) == (10, "brief")
    assert np.flatnonzero(scan(series, learn(series)).side).tolist() == [4995]


def test_one_sample_back_inside_does_not_end_a_deviation_but_two_do():
    baseline = written(record=(50, 50))
    (found,) = seen(after_calm(200, 200, 100, 120), baseline)
    assert (found.passed, found.end, found.outside, found.samples) == (True, None, 3, 24)
    first, second = seen(after_calm(200, 200, 100, 100, 120), baseline)
    assert (first.passed, first.end, second.passed) == (True, MONDAY + 32 * 300, False)


def test_a_small_shift_passes_once_it_has_lasted_eighteen_hours():
    assert not passed(after_calm(*[115] * 217), written())
    assert [found.rule for found in passed(after_calm(*[115] * 218), written())] == ["lasting"]


@pytest.mark.parametrize(("level", "kind"), [(60, "floor"), (140, "shift")])
def test_a_step_keeps_passing_however_old_its_jump_is(level, kind):
    baseline = written(jump=(20, 20))
    series = after_calm(*[level] * 2000)
    assert scan(series, baseline).passing[31:].all()
    recent = series.between(series.times[-1] - 2 * HOUR - LOOKBACK_S, np.inf)
    assert [found.kind for found in passed(recent, baseline)] == [kind]


@pytest.mark.parametrize(
    ("value", "samples", "kind"),
    [(200, 3, "spike"), (199, 3, "shift"), (70, 3, "shift"), (69, 24, "cliff"), (69, 25, "floor")],
)
def test_shapes_are_named_by_size_and_by_when_they_began(value, samples, kind):
    (found,) = passed(after_calm(*[value] * samples), written(record=(20, 20)))
    assert found.kind == kind


def test_a_pinned_band_decides_alone():
    series = ending_in(steady(), [300, 300])
    learned = learn(steady())
    assert passed(series, learned)
    assert not seen(series, replace(learned, pooled=Band(0, 100, 300, pinned=True)))
    narrow = replace(learned, pooled=Band(90, 100, 105, pinned=True))
    assert passed(ending_in(series, [106, 106]), narrow)
    assert not passed(ending_in(series, [100, 106]), narrow)


def test_a_pinned_hour_leaves_the_other_hours_to_their_limits():
    baseline = replace(written(), hours={3: Band(90, 100, 110, pinned=True)})
    passing = scan(series_of([120] * 72), baseline).passing
    assert passing[36:48].all() and not passing[:36].any()


def test_with_every_limit_deleted_the_band_decides():
    assert passed(after_calm(111, 111), Baseline(BAND))
    assert not passed(after_calm(111, 111), written())


def test_a_value_that_stops_moving_is_a_frozen_floor():
    assert not passed(ending_in(steady(), [100.5] * 6))
    (found,) = passed(ending_in(steady(), [100.5] * 7))
    assert (found.kind, found.side, found.outside, found.end) == ("floor", "frozen", 7, None)
    assert found.last - found.start == 30 * MINUTE


def test_stillness_that_the_history_has_shown_is_not_frozen():
    series = steady()
    series.values[500:512] = 100
    assert not passed(ending_in(series, [100.5] * 20))
    assert "frozen after (s)" not in learn(series_of(np.full(4032, 7))).traits


def test_nothing_is_frozen_under_a_pin_or_for_errors_at_zero():
    baseline = Baseline(Band(0, 2, 9), {}, UNREACHABLE, {"frozen after (s)": 1800})
    assert passed(series_of([0] * 9), baseline)
    assert not passed(series_of([0] * 9, worse="high"), baseline)
    assert passed(series_of([3] * 9, worse="high"), baseline)
    assert not passed(series_of([3] * 9), replace(baseline, pooled=Band(0, 2, 9, pinned=True)))


def comes_and_goes(times, calm=1, value=500):
    return ([100] * calm + [value]) * times


@pytest.mark.parametrize("calm", [1, 2])
def test_five_large_strays_close_together_are_one_deviation_that_passes(calm):
    baseline = written(record=(50, 50))
    assert not passed(after_calm(*comes_and_goes(4, calm)), baseline)
    (found,) = seen(after_calm(*comes_and_goes(5, calm)), baseline)
    assert (found.passed, found.outside) == (True, 5)
    assert found.start == MONDAY + (30 + calm) * 300


def test_the_five_strays_must_fall_within_fifteen_samples():
    baseline = written(record=(50, 50))
    assert passed(after_calm(*comes_and_goes(4, 2), *comes_and_goes(1, 4)), baseline)
    assert not passed(after_calm(*comes_and_goes(4, 2), *comes_and_goes(1, 5)), baseline)


def test_strays_beyond_the_held_limit_make_a_burst_where_spikes_have_raised_the_others():
    baseline = written(held=(200, 50))
    (found,) = passed(after_calm(*comes_and_goes(5, value=301)), baseline)
    assert found.rule == "held"
    assert not passed(after_calm(*comes_and_goes(4, value=301)), baseline)
    assert not passed(after_calm(*comes_and_goes(12, value=300)), baseline)


def test_a_burst_survives_calm_samples_that_are_slightly_under_the_band():
    (found,) = passed(after_calm(*[500, 85] * 6), written(record=(50, 50)))
    assert (found.side, found.outside, found.end) == ("high", 6, None)


def test_strays_that_are_small_or_change_sides_make_no_burst():
    baseline = written(record=(50, 50))
    assert not passed(after_calm(*comes_and_goes(12, value=150)), baseline)
    assert not passed(after_calm(*[500, 100, 1, 100] * 6), baseline)


def test_a_metric_that_sets_its_persistence_needs_them_in_a_row():
    assert not passed(after_calm(*comes_and_goes(12), persistence=2), written(record=(50, 50)))


def test_under_a_pinned_band_a_burst_is_three_and_a_half_times_as_far_out_as_its_edge():
    pinned = Baseline(Band(90, 100, 110, pinned=True))
    assert passed(after_calm(*comes_and_goes(5, value=136)), pinned)
    assert not passed(after_calm(*comes_and_goes(12, value=135)), pinned)


@pytest.mark.parametrize("calm", [1, 2])
def test_a_burst_is_not_over_until_it_misses_its_turn(calm):
    baseline, burst = written(record=(50, 50)), comes_and_goes(6, calm)
    assert passed(after_calm(*burst, *[100] * calm), baseline)[0].end is None
    assert passed(after_calm(*burst, *[100] * (calm + 1)), baseline)[0].end is not None


def test_a_burst_changes_no_earlier_verdict():
    baseline, tail = written(record=(50, 50)), comes_and_goes(8, 2)
    whole = scan(after_calm(*tail), baseline)
    for length in range(len(tail)):
        part = scan(after_calm(*tail[:length]), baseline)
        assert part.stretch.tolist() == whole.stretch[: 30 + length].tolist()
        assert part.passing.tolist() == whole.passing[: 30 + length].tolist()


NOISE = {"dismissed rise": 400, "dismissed rise lasts (s)": HOUR, "dismissed fall": 500}


@pytest.mark.parametrize(
    ("excused", "too_much"),
    [([500] * 3, [500, 501, 500]), ([500] * 12, [500] * 13), ([11] * 3, [10] * 3)],
)
def test_a_stretch_is_dismissed_only_so_far_so_long_and_never_near_zero(excused, too_much):
    baseline = written(NOISE, record=(50, 50))
    assert [found.why for found in seen(after_calm(*excused), baseline)] == ["dismissed"]
    assert passed(after_calm(*too_much), baseline)


def test_a_dismissed_rise_excuses_no_fall_and_nothing_under_a_pinned_band():
    baseline = written({"dismissed rise": 400}, record=(50, 50))
    assert passed(after_calm(40, 40), baseline)
    assert passed(after_calm(200, 200), replace(baseline, pooled=Band(90, 100, 110, pinned=True)))
