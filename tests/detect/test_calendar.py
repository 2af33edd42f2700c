"""Local time, holidays, single weekdays, growth and slow steps, through the real commands."""

from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from support import run, run_json
from support.histories import MONDAY, passed, seen, series_of, steady
from support.services import edit_row, references, report, service, write_csv, write_healthcheck
from twogate.base.times import DAY, HOUR, iso, parse_time
from twogate.detect.learn import learn
from twogate.detect.scan import scan
from twogate.detect.timing import local_times
from twogate.model.baseline import MONDAY_ROWS


def office(start, days, zone="UTC", shut=(), step=900):
    """100 requests when shut, and 1,000 from 09:00 to 17:00 on working days."""
    times = parse_time(start) + np.arange(0, days * DAY, step)
    clocks = [datetime.fromtimestamp(time, ZoneInfo(zone)) for time in times]
    busy = [c.weekday() < 5 and 9 <= c.hour < 17 and f"{c:%F}" not in shut for c in clocks]
    return times, np.where(busy, 1000, 100) * noise(times)


def noise(times, size=0.03, seed=0):
    return np.random.default_rng(seed).normal(1, size, len(times))


def alerts(*arguments, at="2027-06-01"):
    return run_json("backtest", *arguments, "--at", at, code=0)["reports"][0]["alerts"]


def during(times, start, hours):
    return (times >= parse_time(start)) & (times < parse_time(start) + hours * HOUR)


@pytest.mark.parametrize("zone", ["Australia/Brisbane", "America/New_York", "Asia/Kolkata"])
def test_office_hours_are_quiet_in_their_zone_and_across_a_clock_change(home, zone):
    times, values = office("2026-02-16", 30, zone)
    service(home, times, toml=f'timezone = "{zone}"', requests=values, refreshed=None)
    assert alerts("api", "--from", "2026-03-02") == []


@pytest.mark.parametrize("zone", ["America/New_York", "Australia/Lord_Howe", "America/St_Johns"])
def test_local_times_match_the_zones_own_clock(zone):
    times = parse_time("2026-01-01") + np.arange(0, 365 * DAY, 1700.0)
    offsets = [datetime.fromtimestamp(t, ZoneInfo(zone)).utcoffset().total_seconds() for t in times]
    assert (local_times(times, zone) - times).tolist() == offsets


def test_a_pinned_hour_keeps_its_meaning_when_a_zone_is_set(home):
    times, values = office("2026-03-02", 16)
    service(home, times, requests=values, refreshed=times[-1])
    edit_row(home, "| 11 |", c4="5000")
    write_healthcheck(home, "api", 'timezone = "Asia/Tokyo"')
    assert "stay in UTC" in run("refresh", "--at", iso(times[-1]), code=0).stdout
    assert report(at=parse_time("2026-03-17T11:30Z"))["readings"][0]["high"] == 5000
    run("unpin", "api", "requests", "--at", iso(times[-1]), code=0)
    assert "Asia/Tokyo" in references(home)


@pytest.mark.parametrize("calendar", ['"US"', '["2026-05-25"]'])
@pytest.mark.parametrize("shut", [(), ("2026-05-25",)])
def test_a_holiday_may_look_like_a_weekday_or_a_weekend(home, calendar, shut):
    times, values = office("2026-05-09", 25, shut=shut)
    service(home, times, toml=f"holidays = {calendar}", requests=values, refreshed=None)
    assert alerts("api", "--from", "2026-05-23") == []


@pytest.mark.parametrize(
    ("shut", "left"), [(("2026-05-25",), 0), (("2026-05-25",), 0.05), ((), 0), ((), 0.1)]
)
def test_an_outage_on_a_holiday_is_found(home, shut, left):
    times, values = office("2026-05-09", 17, shut=shut)
    values[during(times, "2026-05-25T13:00Z", 2)] *= left
    service(home, times, toml='holidays = "US"', requests=values, refreshed=times[-96])
    report(at=parse_time("2026-05-25T12:45Z"), code=0)
    report(at=parse_time("2026-05-25T14:00Z"), code=1)


def test_holidays_are_not_learned_from(home):
    times, values = office("2026-05-11", 16)
    values[during(times, "2026-05-25", 24)] *= 9
    service(home, times, toml='holidays = "US"', requests=values, refreshed=times[-1])
    (highest,) = (row for row in references(home).splitlines() if "long-term highest" in row)
    assert float(highest.split("|")[2]) < 1200


@pytest.mark.parametrize(("start", "hours"), [(2, 2), (2.5, 1), (23, 2)])
def test_a_weekly_job_is_learned_for_its_own_day_alone(start, hours):
    series = steady(days=21, swing=30, noise=2)
    job = (series.times - MONDAY - 6 * DAY - start * HOUR) % (7 * DAY) < hours * HOUR
    weekly = series_of(np.where(job, 3, 1) * series.values)
    baseline = learn(weekly.between(MONDAY + 4 * DAY, MONDAY + 18 * DAY))
    assert not scan(weekly, baseline).passing.any()
    assert not scan(series, baseline).passing.any()  # a week without the job is no fault
    for wrong in (np.where(np.roll(job, -288), 3, 1), np.where(job, 9, 1)):
        assert scan(series_of(wrong * series.values), baseline).passing[-600:].any()


def test_a_weekday_that_is_always_busier_is_expected_to_be():
    series = steady(days=21, swing=30, noise=2)
    friday = (series.times - MONDAY) // DAY % 7 == 4
    busy = series_of(np.where(friday, 3, 1) * series.values)
    baseline = learn(busy.between(0, MONDAY + 14 * DAY))
    assert not scan(busy, baseline).passing.any()
    assert scan(series, baseline).passing[friday].any()


def test_bursts_that_meet_by_chance_get_no_weekday_rows():
    random = np.random.default_rng(0)
    bursts = np.repeat(random.random(14 * 24) < 0.15, 12) * random.uniform(50, 60, 14 * 288)
    assert max(learn(series_of(steady().values + bursts)).hours, default=0) < MONDAY_ROWS


@pytest.mark.parametrize("shape", ["office", "half", "flat"])
def test_a_first_weekend_is_no_finding_and_is_then_learned(home, shape):
    times, values = office("2026-03-03", 14)
    if shape != "office":
        wave = 1 + (shape == "half") * 0.4 * np.sin(2 * np.pi * times / DAY)
        values = 1000 * wave * noise(times) * np.where((times - MONDAY) // DAY % 7 >= 5, 0.5, 1)
    service(home, times, requests=values, refreshed=parse_time("2026-03-07"))
    assert alerts("api") == []
    context = report(at=parse_time("2026-03-07T12:00Z"), code=0)["context"]
    assert [each["why"] for each in context] == ["first-weekend"]


@pytest.mark.parametrize(("start", "step"), [("03-02", 1800), ("03-05", 1800), ("03-05", 3600)])
def test_an_office_with_counted_requests_is_quiet_from_its_first_days(home, start, step):
    times, values = office(f"2026-{start}", 22, "Europe/Berlin", step=step)
    counts = np.random.default_rng(0).poisson(np.where(values > 500, 1000, 100))
    service(home, times, toml='timezone = "Europe/Berlin"', requests=counts, refreshed=None)
    assert alerts("api") == []


@pytest.mark.parametrize(("start", "left"), [(0, 0), (14, 0.4)])
def test_an_outage_on_a_first_weekend_is_found(start, left):
    series = steady(days=5 + (start + 1) / 24, swing=30)
    series.values[series.times >= MONDAY + 5 * DAY + start * HOUR] *= left
    assert passed(series, learn(series.between(0, MONDAY + 5 * DAY - 1)))


@pytest.mark.parametrize(("days", "start"), [(2, 0), (5, 1e5), (15, 0), (15, 1e6), (40, 5e4)])
def test_a_count_that_grows_steadily_is_healthy_until_it_falls(tmp_path, days, start):
    times = MONDAY + np.arange(0, days * DAY, 600)
    rows = start + 1000 * (times - MONDAY) / HOUR + 50 * noise(times, 1)
    report(write_csv(tmp_path / "a.csv", times, row_count=rows), at=times[-1], code=0)
    rows[-6:] /= 2
    report(write_csv(tmp_path / "b.csv", times, row_count=rows), at=times[-1], code=1)


def test_growth_is_still_expected_a_week_after_the_refresh_and_may_pause():
    flat = steady(days=21, swing=40, noise=2)
    grown = 1.03 ** ((flat.times - MONDAY) / DAY)
    baseline = learn(series_of(flat.values * grown).between(0, MONDAY + 14 * DAY))
    for values in (flat.values * grown, flat.values * grown.clip(max=grown[14 * 288])):
        assert not scan(series_of(values), baseline).passing.any()


def test_a_running_total_may_rest_at_night_and_at_weekends(home):
    times, requests = office("2026-03-02", 24)
    service(home, times, rows=1e5 + np.cumsum(requests), refreshed=None)
    assert alerts("api") == []


def test_a_step_is_not_taken_for_growth():
    series = steady()
    series.values[7 * 288 :] += 50
    assert "growth a day" not in learn(series).traits


def test_latency_that_creeps_is_reported_until_it_is_accepted(home):
    times = MONDAY + np.arange(0, 62 * DAY, 1800)
    latency = 200 * 1.015 ** np.maximum((times - MONDAY) / DAY - 14, 0) * noise(times, seed=1)
    service(home, times, latency_ms=latency, refreshed=None)
    (episode,) = run_json("backtest", "api", "--at", iso(times[-1]))["reports"][0]["episodes"]
    assert (episode["kind"], episode["end"]) == ("creep", None)
    assert 40 < (parse_time(episode["start"]) - MONDAY) / DAY < 45
    at = ("--at", iso(times[-1]))
    assert report(home / "api.csv", at=times[-1], code=1)["findings"][0]["kind"] == "creep"
    run("refresh", *at, code=0)
    assert "from a long-term 200 ms" in report(at=times[-1], code=1)["findings"][0]["evidence"]
    run("accept", "api", "latency_ms", *at, code=0)
    report(at=times[-1], code=0)


@pytest.mark.parametrize(("daily", "seed"), [(1.015, 0), (1.03, 1)])
def test_creep_that_outruns_the_band_is_reported_sooner_and_stays_open(home, daily, seed):
    times = MONDAY + np.arange(0, 40 * DAY, 1800)
    latency = 200 * daily ** np.maximum((times - MONDAY) / DAY - 14, 0) * noise(times, seed=seed)
    service(home, times, latency_ms=latency, refreshed=None)
    episodes = run_json("backtest", "api", "--at", iso(times[-1]))["reports"][0]["episodes"]
    assert episodes[-1]["end"] is None and parse_time(episodes[0]["start"]) > MONDAY + 14 * DAY


def test_creep_is_over_as_soon_as_the_metric_is_back(home):
    times = MONDAY + np.arange(0, 62 * DAY, 1800)
    latency = 200 * 1.015 ** np.maximum((times - MONDAY) / DAY - 14, 0) * noise(times)
    latency[-24:] = 200 * noise(times)[:24]
    service(
        home,
        times,
        toml='[[metric]]\nname = "p99"\nkind = "latency"',
        p99=latency,
        refreshed=times[-30],
    )
    report(at=times[-26], code=1)
    report(at=times[-1], code=0)


def test_daily_noise_gives_at_most_two_false_episodes_in_half_a_year(tmp_path):
    times = MONDAY + DAY * np.arange(182)
    paths = [
        write_csv(tmp_path / f"{seed}.csv", times, orders=1000 * noise(times, 0.1, seed))
        for seed in range(8)
    ]
    reports = run_json("backtest", *paths, "--at", iso(times[-1]))["reports"]
    assert max(len(each["episodes"]) for each in reports) <= 2


@pytest.mark.parametrize(("count", "step_days"), [(10, 1), (20, 1), (100, 1), (80, 7), (48, 30)])
def test_the_newest_period_is_judged_and_not_learned(home, count, step_days):
    times = MONDAY + step_days * DAY * np.arange(count)
    orders = 3000 * noise(times, 0.15, seed=3)
    orders[-45:-40:5] /= 10  # in the longer histories, it has happened before
    orders[-1] = 300
    at = times[-1] + step_days * DAY + 9 * HOUR
    service(home, times, orders=orders, refreshed=at - 8 * HOUR)
    for target in ("api", home / "api.csv"):
        assert report(target, at=at, code=1)["findings"][0]["kind"] in ("cliff", "floor")


def test_daily_totals_learn_their_weekend():
    days = np.arange(57)
    totals = np.where(days % 7 >= 5, 1600, 4000) * noise(days, 0.05)
    assert not seen(series_of(totals[:56], DAY))  # a Sunday
    totals[-1] = 1600
    assert passed(series_of(totals, DAY))  # the same total on a Monday


def test_a_sample_every_four_hours_still_has_a_daily_pattern():
    series = steady(days=15, step_s=4 * HOUR, swing=60)
    series.values[-5] = 45  # ordinary at 20:00, but this is 04:00
    assert passed(series.between(0, series.times[-5]))


@pytest.mark.parametrize("start", ["03-06T18:00Z", "03-07", "03-07T20:00Z"])
def test_traffic_whose_history_begins_with_a_weekend_may_be_busier_on_working_days(home, start):
    times, values = office(f"2026-{start}", 12)
    service(home, times, requests=values, refreshed=parse_time("2026-03-09T08:00Z"))
    assert alerts("api") == []
    context = report(at=parse_time("2026-03-09T12:00Z"), code=0)["context"]
    assert [each["why"] for each in context] == ["first-weekday"]


@pytest.mark.parametrize(("metric", "factor"), [("requests", 0), ("p99_ms", 10)])
def test_a_fault_on_a_first_working_day_is_found(home, metric, factor):
    times = parse_time("2026-03-07") + np.arange(0, 2.5 * DAY, 900)
    values = 100 * noise(times) * np.where(during(times, "2026-03-09T11:00Z", 1), factor, 1)
    service(home, times, refreshed=parse_time("2026-03-09"), **{metric: values})
    report(at=times[-1], code=1)


def swinging_traffic(home, swing, hours_down):
    """A quarter of it is lost from 10:00 on its 17th day."""
    times = parse_time("2026-03-02") + np.arange(0, 21 * DAY, 900)
    values = 1000 * (1 + swing * np.sin(2 * np.pi * times / DAY - 2)) * noise(times, 0.02)
    values[during(times, "2026-03-18T10:00Z", hours_down)] *= 0.75
    service(home, times, requests=values, refreshed=parse_time("2026-03-18"))


@pytest.mark.parametrize("swing", [0.3, 0.6])
def test_a_fall_in_traffic_does_not_end_each_night(home, swing):
    swinging_traffic(home, swing, hours_down=1000)
    for day in (19, 20, 21, 22):
        run("refresh", "--at", f"2026-03-{day}", code=0)
        [finding] = report(at=parse_time(f"2026-03-{day}T05:00Z"), code=1)["findings"]
        assert finding["start"] < f"2026-03-{day - 1}T11"


def test_traffic_that_returns_in_the_night_is_healthy_at_once(home):
    swinging_traffic(home, 0.6, hours_down=39)
    for day in (19, 20):
        run("refresh", "--at", f"2026-03-{day}", code=0)
    report(at=parse_time("2026-03-20T04:00Z"), code=0)
