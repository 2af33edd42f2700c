"""A page takes known harm, one series that moved far, or several that moved together."""

from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import run, run_json
from support.services import NOW, STEP, add_row, edit_row, references, report, service, wave
from twogate.base.times import DAY, HOUR, iso
from twogate.detect.together import added_up, moves_of

TIMES = wave(days=15)[0]
AT = ("--at", iso(NOW))


def columns(count):
    """Series of no known kind, near 100. Their ordinary move is 10, and their record limit 12."""
    return {f"m{n:02}": wave(days=15, swing=0, noise=0.01, seed=n)[1] for n in range(1, count + 1)}


def lifted(series, names, by, ago=0, samples=4):
    stop = len(TIMES) - ago // STEP
    for name in names:
        series[name][stop - samples : stop] += by
    return series


def paged(target="api"):
    return sorted(finding["subject"] for finding in report(target)["findings"])


def explained(subject):
    return run("explain", "api", subject, *AT).stdout


@pytest.fixture(params=["api", "api.csv"])
def target(request):
    return request.param


def test_a_slight_move_of_one_series_is_context_and_a_far_one_pages(home, target):
    service(home, TIMES, **lifted(columns(4), ["m01"], 18))
    (context,) = report(target, code=0)["context"]
    assert (context["subject"], context["why"]) == ("m01", "not-enough")
    service(home, TIMES, **lifted(columns(4), ["m01"], 40))
    assert paged(target) == ["m01"]


def test_the_same_slight_move_pages_alone_as_known_harm_or_under_a_pin(home):
    series = lifted(columns(3), ["m01"], 18)
    service(home, TIMES, "one", m01=series["m01"])
    assert paged("one") == ["m01"]
    service(home, TIMES, "named", latency_ms=series["m01"], m02=series["m02"])
    assert paged("named") == ["latency_ms"]
    service(home, TIMES, **series)
    edit_row(home, "| api | m01 |", c5="112")
    assert paged() == ["m01"]


def test_several_that_move_at_once_page_though_none_would_alone(home, target):
    names = [f"m{n:02}" for n in range(1, 9)]
    service(home, TIMES, **lifted(columns(10), names, 18, samples=1))
    assert paged(target) == names
    series = columns(10)
    for place, name in enumerate(names):
        lifted(series, [name], 18, ago=2 * place * STEP, samples=1)
    service(home, TIMES, **series)
    assert paged(target) == []


def test_what_moves_together_on_most_days_takes_more_to_page(home, target):
    names, series = [f"m{n:02}" for n in range(1, 25)], columns(24)
    for day in range(1, 13):  # each series jumps too seldom for that to be its ordinary move
        lifted(series, names[day % 3 :: 3], 20, ago=day * DAY + day * HOUR, samples=1)
    service(home, TIMES, **lifted(series, names[::3], 18, samples=1))
    assert paged(target) == []
    service(home, TIMES, **lifted(series, names[1::3], 18, samples=1))
    assert len(paged(target)) == 16


def test_a_series_that_stops_for_an_hour_pages_however_noisy_it_is(home):
    series = columns(3)
    series["m01"] = np.random.default_rng(0).lognormal(3, 1, len(TIMES))
    series["m01"][-4:] = 0
    service(home, TIMES, **series)
    assert paged() == []
    series["m01"][-13:] = 0
    service(home, TIMES, **series)
    assert paged() == ["m01"]


def test_most_of_a_component_going_flat_pages(home):
    series = {name: np.round(values) for name, values in columns(8).items()}
    for values in series.values():
        values[300:330] = 100  # so that standing still is not in itself unusual
    for name in list(series)[:5]:
        series[name][-9:] = 111
    service(home, TIMES, **series)
    assert len(paged()) == 5 and "5 series of its component stand still" in explained("m01")
    series["m05"][-9:] = 100
    service(home, TIMES, **series)
    assert paged() == []


def test_the_limits_are_written_and_a_persons_edit_holds(home):
    service(home, TIMES, **lifted(columns(4), ["m01"], 18))
    assert "| api | 2 | 4 |" in references(home)
    assert "Not enough for a page:** its strength is 1." in explained("m01")
    edit_row(home, "| api | 2 | 4 |", c2="1.2")
    run("refresh", "--at", iso(NOW - 3 * HOUR), code=0)
    assert paged() == ["m01"] and "**Enough for a page:**" in explained("m01")
    assert run_json("backtest", "api", "--from", iso(NOW - HOUR), *AT)["reports"][0]["alerts"]


@pytest.mark.parametrize("row", ["| api | 9 | 9 | |", "| other | far | 4 | |"])
def test_a_faulty_paging_row_is_named_and_stops_no_page(home, row):
    service(home, TIMES, **lifted(columns(4), ["m01"], 400))
    line = add_row(home, "Paging", row)
    assert paged() == ["m01"]
    assert any(f"baselines.md:{n}" in run("doctor", *AT).output for n in (line, line + 1))


def test_a_dismissal_raises_what_another_series_takes_alone(home):
    series = lifted(lifted(columns(4), ["m01"], 40, ago=DAY), ["m02"], 40)
    service(home, TIMES, refreshed=NOW - 2 * DAY, **series)
    assert paged() == ["m02"]
    for at in (NOW - DAY, NOW - DAY + 3 * HOUR):
        run("check", "--record", "--at", iso(at))
    run("incident", "dismiss", "INC-001", code=0)
    run("refresh", "--at", iso(NOW - 3 * HOUR), code=0)
    assert paged() == []


def test_a_backtest_pages_once_at_the_moment_that_a_check_does(home):
    series = lifted(columns(10), [f"m{n:02}" for n in range(1, 9)], 18, ago=HOUR, samples=1)
    service(home, TIMES, **series)
    replayed = run_json("backtest", "api", "--from", iso(NOW - DAY), *AT)["reports"][0]
    assert replayed["alerts"] == [iso(NOW - HOUR)]
    report(at=NOW - HOUR - STEP, code=0)
    report(at=NOW - HOUR, code=1)


def alerts(since=NOW - DAY):
    return run_json("backtest", "api", "--from", iso(since), *AT)["reports"][0]["alerts"]


def spreading(*waves):
    """Of 48 series, each wave moves some that have not moved yet: how many, and how long ago."""
    series, names = columns(48), iter(columns(48))
    for count, ago in waves:
        lifted(series, list(islice(names, count)), 18, ago=ago, samples=1)
    return series


def test_a_fault_that_keeps_spreading_is_one_page(home):
    service(home, TIMES, **spreading(*((8, n * 20 * 60) for n in range(5))))
    assert alerts() == [iso(NOW - 80 * 60)]


def test_a_spreading_fault_pages_again_when_it_has_doubled(home):
    service(home, TIMES, **spreading((8, HOUR), (8, 2400), (12, 1200), (20, 0)))
    assert alerts() == [iso(NOW - HOUR), iso(NOW)]


def test_a_second_wave_after_a_calm_hour_pages_while_the_first_is_still_open(home):
    series = spreading((8, 3 * HOUR), (8, 0))
    service(home, TIMES, **lifted(series, ["m01"], 40, samples=3 * HOUR // STEP + 1))
    assert alerts() == [iso(NOW - 3 * HOUR), iso(NOW)]


@pytest.mark.parametrize("later", [2000, 1, None], ids=["far higher", "stopped", "frozen"])
def test_series_that_are_already_in_trouble_page_again_for_a_new_wave(home, later):
    series = lifted(columns(8), list(columns(8)), 80, samples=5 * HOUR // STEP + 1)
    for values in series.values():
        values[-12:] = values[-12] if later is None else values[-12:] * later / 180
    service(home, TIMES, **series)
    first, second = alerts()
    assert first == iso(NOW - 5 * HOUR) and second > iso(NOW - HOUR)


def test_a_joint_move_that_sways_is_one_page(home):
    series, sway = columns(8), 1 + 0.2 * np.cos(np.arange(144) * STEP / HOUR * np.pi)
    for values in series.values():
        values[-144:] *= 2.5 * sway
    service(home, TIMES, **series)
    assert len(alerts()) == 1


def test_a_series_that_nearly_stops_pages_though_it_spiked_earlier_that_day(home):
    series = lifted(columns(3), ["m01"], 400, ago=6 * HOUR)
    service(home, TIMES, **lifted(series, ["m01"], -96))
    assert len(alerts()) == 2


def test_a_backtest_pages_when_an_open_fall_nearly_stops(home):
    series = lifted(columns(3), ["m01"], -50, samples=60)
    service(home, TIMES, **lifted(series, ["m01"], -45, samples=12))
    assert alerts() == [iso(NOW - 58 * STEP), iso(NOW - 11 * STEP)]


def test_known_harm_is_not_swallowed_by_the_page_for_a_series_of_no_known_kind(home):
    series = lifted(lifted(columns(3), ["m01"], 100, samples=12), ["m02"], 900, samples=8)
    series["latency_ms"] = series.pop("m02")
    service(home, TIMES, **series)
    assert alerts() == [iso(NOW - 10 * STEP), iso(NOW - 6 * STEP)]


def test_a_series_that_stays_far_out_makes_no_page_of_a_stray_beside_it(home):
    series = lifted(columns(3), ["m02"], 14, samples=1)
    series["m01"][-60:] *= 100
    series["m01"][-1] *= 1.05
    service(home, TIMES, **series)
    assert paged() == ["m01"] and len(alerts()) == 1


def reviewed(home, number, subject, ago, peak, review):
    times = f"{iso(NOW - ago - 3 * STEP)} | {iso(NOW - ago + STEP)}"
    cells = f"{subject} | shift | {times} | {peak} | 100 | {review}"
    add_row(home, "Incidents", f"| INC-{number} | api | {cells} | |")


def test_a_dismissal_does_not_hide_the_return_of_what_was_confirmed(home):
    series = lifted(lifted(columns(3), ["m01"], 40, ago=4 * DAY), ["m02"], 40, ago=2 * DAY)
    service(home, TIMES, refreshed=NOW - 5 * DAY, **lifted(series, ["m01"], 40))
    reviewed(home, 1, "m01", 4 * DAY, 140, "confirmed")
    reviewed(home, 2, "m02", 2 * DAY, 140, "dismissed")
    run("refresh", "--at", iso(NOW - 3 * HOUR), code=0)
    assert paged() == ["m01"]


def test_confirmed_incidents_do_not_raise_what_a_page_takes(home):
    names, series = [f"m{n:02}" for n in range(1, 25)], columns(24)
    moments = [day * DAY + day * HOUR for day in range(1, 10)]
    for day, ago in enumerate(moments):
        lifted(series, names[day % 3 :: 3], 20, ago=ago, samples=1)
    service(home, TIMES, **lifted(series, names[::3], 18, samples=1))
    assert paged() == []
    for day, ago in enumerate(moments):
        reviewed(home, day, "m01", ago, 120, "confirmed")
    run("refresh", "--at", iso(NOW - 3 * HOUR), code=0)
    assert paged() == names[::3]


def test_a_refresh_does_not_page_a_move_that_was_not_enough_when_it_began(home):
    series = columns(3)
    lifted(series, ["m01"], 30, ago=14 * DAY + 16 * HOUR)  # it leaves the window at midnight
    service(home, TIMES, **lifted(series, ["m01"], 45, samples=15 * HOUR // STEP))
    assert alerts() == []


@given(st.lists(st.dictionaries(st.integers(0, 40), st.integers(0, 4), min_size=1), min_size=1))
def test_moves_at_uneven_times_add_up_as_the_newest_sample_of_each(all_samples):
    moves = []
    for samples in all_samples:
        times, weights = np.array(sorted(samples.items()), dtype=float).T
        moves.append(moves_of(times, np.arange(len(times)), weights, step_s=5))
    for time, total in zip(*added_up(moves), strict=True):
        recent = ([t for t in samples if time - 5 < t <= time] for samples in all_samples)
        pairs = zip(all_samples, recent, strict=True)
        assert total == sum(samples[max(its)] for samples, its in pairs if its)
