"""Weeks of refreshes, in which neither a past fault nor a past windfall changes what is found."""

import numpy as np
import pytest

from support import run, run_json
from support.oncall import declared
from support.services import NOW, report, service
from twogate.base.times import DAY, HOUR, iso

TIMES = np.arange(NOW - 24 * DAY, NOW + 14 * DAY, 900)
HOURS, IS_WEEKEND = TIMES % DAY / HOUR, (TIMES // DAY + 3) % 7 >= 5
WAVE = 1 + 0.4 * np.sin(2 * np.pi * (HOURS - 8) / 24)
IS_OPEN = (HOURS >= 9) & (HOURS < 18)
SATURDAY = NOW - 4.5 * DAY


def noise(spread=0.05, seed=0):
    return np.random.default_rng(seed).lognormal(0, spread, len(TIMES))


def during(start, length=np.inf):
    return (start < TIMES) & (start + length >= TIMES)


def replayed(since=NOW - DAY, until=TIMES[-1]):
    return run_json("backtest", "api", "--from", iso(since), "--at", iso(until))["reports"][0]


@pytest.mark.parametrize("factor", [1.5, 2])
@pytest.mark.parametrize("days", [1, 2])
@pytest.mark.parametrize("since", [NOW, NOW - 9 * DAY], ids=["a new home", "an older home"])
def test_a_weekend_promotion_does_not_make_harm_of_ordinary_weekends(home, days, since, factor):
    usual = 1000 * WAVE * np.where(IS_WEEKEND, 0.6, 1) * noise()
    service(home, TIMES, requests=np.where(during(SATURDAY, days * DAY), factor, 1) * usual)
    assert [each for each in replayed(since)["alerts"] if each > iso(NOW)] == []


def test_a_weekend_busier_than_a_weekday_is_a_promotion_with_only_a_fortnight_of_history(home):
    kept = NOW - 14 * DAY < TIMES
    usual = 1000 * WAVE * np.where(IS_WEEKEND, 0.6, 1) * noise()
    service(home, TIMES[kept], requests=(np.where(during(SATURDAY, 2 * DAY), 2, 1) * usual)[kept])
    assert replayed(NOW)["alerts"] == []


@pytest.mark.parametrize("target", ["api", "api.csv"])
@pytest.mark.parametrize("days", [5, 8, 10])
@pytest.mark.parametrize(("name", "factor"), [("latency_ms", 10), ("requests", 0.05)])
def test_harm_at_one_hour_of_each_recent_day_is_not_a_daily_job(home, target, days, name, factor):
    is_harm = during(NOW - days * DAY) & ((NOW - TIMES) % DAY < 2 * HOUR)
    usual = 1000 * WAVE * np.where(IS_WEEKEND, 0.6, 1) * noise()
    service(home, TIMES, **{name: np.where(is_harm, factor, 1) * usual})
    report(target, code=1)


def test_an_office_that_is_silent_all_weekend_does_not_page(home):
    service(home, TIMES, requests=np.random.default_rng(0).poisson(300 * (IS_OPEN & ~IS_WEEKEND)))
    assert replayed()["alerts"] == []


def test_an_outage_beside_an_offices_weekend_does_not_make_later_weekends_page(home):
    is_busy = IS_OPEN & ~IS_WEEKEND & ~during(SATURDAY + 2 * DAY, 12 * HOUR)
    service(home, TIMES, requests=np.random.default_rng(0).poisson(300 * is_busy))
    assert [each[:10] for each in replayed(SATURDAY - DAY)["alerts"]] == ["2026-03-16"]


def test_a_weekend_of_lost_traffic_is_not_taken_for_the_ordinary_one(home):
    is_lost = during(SATURDAY, 2 * DAY) | during(SATURDAY + 7.4 * DAY)
    usual = 1000 * WAVE * np.where(IS_WEEKEND, 0.6, 1) * noise()
    service(home, TIMES, requests=np.where(is_lost, 0.3, 1) * usual)
    report(at=SATURDAY + 7.5 * DAY, code=1)


@pytest.mark.parametrize("name", ["jobs", "queue_depth"])
@pytest.mark.parametrize("day", range(7))
def test_a_gauge_that_rests_on_weekends_is_soon_learned(home, name, day):
    kept = NOW - (10 + day) * DAY < TIMES
    service(home, TIMES[kept], **{name: np.where(IS_WEEKEND, 30, 30 * noise(0.1))[kept]})
    assert [each for each in replayed(TIMES[kept][0])["alerts"] if each > iso(NOW)] == []


def test_a_lag_that_drains_to_zero_is_healthy(home):
    toml = declared("lag_seconds", kind="latency") + declared("errors", kind="errors")
    service(home, TIMES, toml=toml, lag_seconds=40 * noise() * ~during(NOW), errors=0 * TIMES)
    report(at=NOW + 3 * HOUR, code=0)


def test_a_silent_night_is_no_all_clear_for_traffic_that_died(home):
    service(home, TIMES, requests=300 * noise() * IS_OPEN * ~during(NOW, DAY))
    (found,) = report(at=NOW + 14 * HOUR, code=1)["findings"]
    assert found["start"] == iso(NOW + 900) and "it stopped while busy" in found["evidence"]
    replay = replayed()
    cleared = [each["at"] for each in replay["messages"] if "cleared" in each["changes"]]
    assert len(replay["alerts"]) == len(cleared) == 1 and cleared[0] > iso(NOW + DAY)


@pytest.mark.parametrize("seed", range(3))
def test_half_of_noisy_traffic_lost_is_found_within_a_day_and_not_learned(home, seed):
    service(home, TIMES, requests=1000 * WAVE * noise(0.2, seed) * np.where(during(NOW), 0.5, 1))
    replay = replayed()
    assert iso(NOW) < replay["alerts"][0] < iso(NOW + DAY)
    assert replay["episodes"][-1]["end"] is None


@pytest.mark.parametrize("name", ["sessions", "requests"])
def test_each_freeze_is_paged_as_soon_as_the_first(home, name):
    starts = NOW + 3 * DAY * np.arange(4)
    is_stuck = np.any([during(start, 8 * HOUR) for start in starts], axis=0)
    service(home, TIMES, **{name: np.where(is_stuck, 200, 200 * noise(0.1))})
    assert replayed()["alerts"] == [iso(start + HOUR) for start in starts]


@pytest.mark.parametrize("hours", [3, 24, 60])
def test_a_bare_path_that_is_stuck_at_its_median_is_found_though_it_was_stuck_before(home, hours):
    is_stuck = during(NOW) | during(NOW - 5 * DAY, DAY)
    service(home, TIMES, requests=np.where(is_stuck, 200, 200 * noise(0.1)), refreshed=None)
    report("api.csv", at=NOW + hours * HOUR, code=1)


def test_a_service_that_reads_only_zeros_is_never_healthy(home):
    alive = ~during(NOW) * noise()
    toml = declared("p99_ms", kind="latency") + declared("errors", kind="errors")
    service(home, TIMES, toml=toml, p99_ms=200 * alive, errors=20 * alive)
    for day in range(1, 4):
        run("refresh", "--at", iso(NOW + day * DAY), code=0)
        assert "reads 0" in report(at=NOW + day * DAY, code=3)["unknown"][0]["why"]


@pytest.mark.parametrize("day", range(3, 11))
def test_on_a_bare_path_a_launch_and_a_drained_queue_stay_settled(home, day):
    requests = 1000 * WAVE * noise() * np.where(during(NOW), 3, 1)
    service(home, TIMES, requests=requests, queue_depth=40 * noise() * ~during(NOW), refreshed=None)
    report("api.csv", at=NOW + day * DAY + 3 * HOUR, code=0)


def test_a_change_can_be_accepted_again_after_that_was_undone(home):
    service(home, TIMES, p99_ms=200 * noise() * np.where(during(NOW), 2, 1))
    for day, options in enumerate([(), ("--undo",), ()], start=1):
        at = NOW + 2 * day * DAY
        run("refresh", "--at", iso(at - DAY), code=0)
        run("accept", "api", "p99_ms", *options, "--at", iso(at), code=0)
        report(at=at + HOUR, code=len(options))


def test_a_level_that_settles_and_returns_is_not_said_to_be_new(home):
    service(home, TIMES, jobs=40 * noise() * np.where(during(NOW, 5 * DAY), 1.6, 1))
    said = [run("refresh", "--at", iso(NOW + day * DAY), code=0).stdout for day in range(8)]
    assert "as it was before its last change" in "".join(said)
