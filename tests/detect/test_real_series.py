import runpy

import pytest

from benchmarks import labelled, systems
from support import real_data
from support.histories import series_of
from twogate.base.times import DAY, HOUR, parse_time
from twogate.detect.deviation import deviations
from twogate.detect.learn import learn
from twogate.detect.scan import scan


@pytest.fixture(autouse=True)
def _needs_the_series():
    real_data("series")


def passed_at(name, time):
    series, at = labelled.series(name), parse_time(time)
    baseline = learn(series.between(at - 2 * HOUR - 14 * DAY, at - 2 * HOUR))
    return [found for found in deviations(scan(series, baseline), at, 2 * HOUR) if found.passed]


def test_a_cpu_jump_passes_and_the_days_before_it_do_not():
    name = "nab/ec2_cpu_utilization_ac20cd"
    assert [found.kind for found in passed_at(name, "2014-04-15T02:00Z")] == ["spike"]
    assert not passed_at(name, "2014-04-12T12:00Z")


@pytest.mark.parametrize("day", range(6, 16))
def test_the_taxis_night_trough_is_ordinary(day):
    assert not passed_at("nab/nyc_taxi", f"2014-10-{day:02}T05:00Z")


@pytest.mark.parametrize("hour", range(8, 22))
def test_the_blizzard_passes_all_through_the_day(hour):
    found = passed_at("nab/nyc_taxi", f"2015-01-27T{hour:02}:00Z")
    assert found and found[-1].side == "low"


def test_nine_in_ten_clear_faults_are_caught():
    """A sample of what `injected.py` measures through the command line."""
    build = runpy.run_path(str(labelled.FOLDER / "injected.py"))["build"]
    baselines, caught = {}, []
    for case in build(labelled.FOLDER, sites=1, seed=0)[0]:
        times, first, stop, values = case["t"], case["i"], case["j"], case["x"].copy()
        if case["name"] == "none":
            history = series_of(values, times=times).between(0, times[first] - 2 * HOUR)
            baselines[case["site"]] = learn(history)
        elif case["tier"] == "clear":
            values[first:stop] = case["new"]
            scanned = scan(series_of(values, times=times), baselines[case["site"]])
            caught.append(scanned.passing[first : stop + 2].any())
    assert len(caught) > 150 and sum(caught) >= 0.9 * len(caught)


def test_a_server_that_goes_flat_for_twelve_hours_is_paged():
    real_data("systems")
    start, end = parse_time("2021-02-13T23:20Z"), parse_time("2021-02-14T11:25Z")
    assert any(start <= at <= end for at in systems.replay("asd/server-1").alerts)
