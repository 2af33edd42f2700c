"""What needs no history, and what is never called healthy, on bare paths and in homes."""

import numpy as np
import pytest

from support import run, run_json
from support.services import NOW, report, write_csv, write_healthcheck
from twogate.base.times import DAY, HOUR, MINUTE, iso, parse_time


def steps(span_s, step_s=5 * MINUTE):
    return np.arange(NOW - span_s, NOW + 1, step_s)


def bare(folder, times, code, **columns):
    write_csv(folder / "m.csv", times, **columns)
    return run_json("check", folder / "m.csv", "--at", iso(NOW), code=code)["reports"][0]


@pytest.mark.parametrize(
    ("name", "values"),
    [("error_ratio", (0.4, 0.4)), ("errors_pct", (9, 8)), ("availability", (80, 79))],
)
def test_plain_harm_in_a_file_of_two_rows_is_a_finding(tmp_path, name, values):
    (found,) = bare(tmp_path, steps(5 * MINUTE), 1, **{name: values})["findings"]
    assert found["subject"] == name


def test_harm_that_the_whole_history_holds_is_a_finding_until_a_person_allows_it(home):
    times = steps(3 * DAY)
    write_csv(
        home / "api.csv", times, errors_pct=np.random.default_rng(1).normal(20, 1, len(times))
    )
    metric = '[[metric]]\nname = "errors_pct"\nkind = "errors"\nunit = "%"'
    write_healthcheck(home, "api", metric)
    run("refresh", "--at", iso(NOW))
    report(code=1)
    run("accept", "api", "errors_pct", "--since", iso(NOW - 3 * DAY), "--at", iso(NOW), code=0)
    report(code=0)


def test_harm_that_was_always_there_is_not_said_to_have_risen_or_fallen(tmp_path):
    times = steps(3 * DAY)
    write_csv(tmp_path / "m.csv", times, uptime_pct=80 + np.arange(len(times)) % 3)
    assert "uptime_pct is at 8" in run("check", tmp_path / "m.csv", "--at", iso(NOW), code=1).stdout


def test_one_bad_sample_is_not_healthy_while_it_is_the_newest(tmp_path):
    times = steps(3 * DAY)
    assert bare(tmp_path, times, 3, error_ratio=np.where(times == NOW, 0.5, 0.001))["unknown"]
    bare(tmp_path, times, 0, error_ratio=np.where(times == NOW - HOUR, 0.5, 0.001))


def test_two_failures_among_few_requests_are_not_harm(tmp_path):
    times = steps(3 * DAY)
    failed = np.where(times > NOW - 10 * MINUTE, 0.25, 0)
    bare(tmp_path, times, 0, error_ratio=failed, requests=4 + 0 * times)


def test_a_server_that_is_down_is_not_excused_for_having_no_requests(home):
    times = steps(3 * DAY)
    is_up = 1.0 * (times <= NOW - 10 * MINUTE)
    write_csv(home / "api.csv", times, cache_up=is_up, commands=40 * is_up)
    up = '[[metric]]\nname = "cache_up"\nkind = "availability"\nunit = "ratio"\n'
    write_healthcheck(home, "api", up + '[[metric]]\nname = "commands"\nkind = "traffic"')
    assert [found["subject"] for found in report(code=1)["findings"]] == ["cache_up"]


def test_memory_in_percent_has_a_limit(tmp_path):
    assert bare(tmp_path, steps(HOUR), 1, memory_pct=[100] * 13)["findings"][0]["kind"] == "full"


@pytest.mark.parametrize(
    ("name", "level", "code"),
    [
        ("MemoryUtilization", 100, 1),
        ("disk_utilization", 1, 0),
        ("disk_space_utilization", 100, 1),
        ("memory_usage", 100, 0),
        ("CPUUtilization", 100, 0),
        ("fd_pct", 100, 1),
        ("connections_used_percent", 100, 1),
        ("thread_pool_usage_ratio", 1, 1),
        ("queue_full_pct", 100, 1),
        ("idle_connections_pct", 100, 0),
        ("thread_cpu_usage_pct", 100, 0),
        ("availability_zones", 3, 0),
    ],
)
def test_a_share_has_a_limit_though_its_name_has_no_unit(tmp_path, name, level, code):
    bare(tmp_path, steps(DAY), code, **{name: level + 0 * steps(DAY)})


@pytest.mark.parametrize(("name", "whole"), [("MemoryUtilization", 100), ("memory_usage", 1)])
def test_add_gives_such_a_share_its_limit(home, name, whole):
    times = steps(2 * DAY)
    used = whole * np.where(times > NOW - HOUR, 1, 0.4)
    write_csv(home / "api.csv", times, p99_ms=200 + 0 * times, **{name: used})
    run("add", "api", "api.csv", "--at", iso(NOW - DAY), code=0)
    run("refresh", "--at", iso(NOW - DAY), code=0)
    assert [each["kind"] for each in report(code=1)["findings"]] == ["full"]


def test_nothing_left_of_nothing_is_not_full(tmp_path):
    times = steps(3 * DAY)
    bare(tmp_path, times, 0, inodes_free=0 * times)
    bare(tmp_path, times, 1, inodes_free=np.where(times > NOW - HOUR, 0, 5000))


def test_a_column_that_only_rises_is_a_counter_whose_restart_is_no_fall(tmp_path):
    times = steps(3 * DAY)
    added = np.random.default_rng(1).poisson(300, len(times))
    totals = added.cumsum() - (times > NOW - HOUR) * added[times <= NOW - HOUR].sum()
    assert bare(tmp_path, times, 0, orders=totals)["readings"][0]["value"] == added[-1]
    bare(tmp_path, times, 1, orders=(added * (times <= NOW - HOUR)).cumsum())


@pytest.mark.parametrize(("silent_s", "code"), [(12 * HOUR, 0), (4 * DAY, 1)])
def test_traffic_whose_band_reaches_zero_is_not_healthy_for_ever_with_none(home, silent_s, code):
    times = steps(19 * DAY)
    orders = np.random.default_rng(1).poisson(0.02, len(times)) * (times < NOW - silent_s)
    write_csv(home / "api.csv", times, orders=orders)
    write_healthcheck(home, "api", '[[metric]]\nname = "orders"\nkind = "traffic"')
    run("refresh", "--at", iso(NOW - DAY), code=0)
    said = [found["evidence"] for found in report(code=code)["findings"]]
    assert all("without events" in each for each in said), said


@pytest.mark.parametrize(("holidays", "code"), [('["2026-03-18"]', 0), ('["2026-03-19"]', 3)])
def test_silence_on_a_holiday_is_expected(home, holidays, code):
    times = steps(9 * DAY)
    hours, days = times % DAY / HOUR, (times // DAY + 3) % 7
    times = times[(hours >= 9) & (hours < 17) & (days < 5) & (times < parse_time("2026-03-18"))]
    write_csv(home / "api.csv", times, p99=np.random.default_rng(1).normal(100, 2, len(times)))
    write_healthcheck(home, "api", f'expect = "Mon-Fri 09:00-17:00"\nholidays = {holidays}')
    run("refresh", "--at", iso(NOW - DAY), code=0)
    report(code=code)


def test_explain_says_that_no_weekend_has_been_learned(tmp_path):
    saturday = parse_time("2026-03-14")
    times = np.arange(saturday - 4 * DAY, saturday + 6 * HOUR, 5 * MINUTE)
    visits = np.random.default_rng(1).normal(1000, 10, len(times)) * np.where(
        times < saturday, 1, 0.4
    )
    write_csv(tmp_path / "m.csv", times, visits=visits)
    said = run("explain", tmp_path / "m.csv", "visits", "--at", iso(saturday + HOUR)).output
    assert "passes: no weekend has been learned yet" in said
