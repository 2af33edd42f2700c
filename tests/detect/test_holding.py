"""Trouble is not learned as normal, however long it lasts, until a person accepts it."""

from dataclasses import replace

import numpy as np
import pytest

from support import run, run_json
from support.histories import MONDAY, ending_in, passed, series_of, steady
from support.services import report, service, write_csv
from twogate.base.times import DAY, HOUR, iso
from twogate.detect.history import LearningHistory
from twogate.detect.learn import learn
from twogate.detect.relearn import relearn_all
from twogate.detect.scan import scan
from twogate.model.incident_rows import Exclusion, IncidentRow

FAULT = MONDAY + 15 * DAY + 10 * HOUR
TIMES = MONDAY + np.arange(0, 42 * DAY, 900)
NOISE = np.random.default_rng(0).normal(1, 0.02, len(TIMES))
WAVE = (1 + 0.6 * np.sin(2 * np.pi * (TIMES / DAY - 0.25))) * NOISE
WORKING = ((TIMES - MONDAY) // DAY % 7 < 5) & (TIMES % DAY >= 9 * HOUR) & (TIMES % DAY < 17 * HOUR)
OFFICE = np.where(WORKING, 1000, 100) * NOISE
RATE = {"kind": "availability", "worse": "low", "bounds": (0, 100)}
FAULTS = {
    "success rate": (100 - 0.1 * NOISE, 100 - 15 * NOISE, RATE),
    "success rate of no kind": (100 - 0.1 * NOISE, 100 - 15 * NOISE, {"worse": "low"}),
    "latency": (200 * WAVE, 800 * WAVE, {"kind": "latency"}),
    "traffic": (1000 * WAVE, 750 * WAVE, {"worse": "low"}),
    "office traffic": (OFFICE, np.where(WORKING, 0.6, 1) * OFFICE, {"worse": "low"}),
}


def relearn(series, old, *rest):
    return relearn_all([series], [old], *rest)[0]


def faulty(name, days=99):
    normal, bad, metric = FAULTS[name]
    lasts = (TIMES >= FAULT) & (FAULT + days * DAY > TIMES)
    return series_of(np.where(lasts, bad, normal), times=TIMES, **metric)


def days_with_findings(series, learning=None, stored=True):
    """With a refresh at each midnight, from day 14 on."""
    learning, baseline, days = learning or LearningHistory(14 * DAY), None, []
    for day in range(14, 42):
        at = MONDAY + day * DAY
        old = baseline if stored else None
        baseline = relearn(series, old, learning, at - 2 * HOUR, at).baseline
        scanned = scan(series.between(at - 2 * DAY, at + DAY - 1), baseline)
        days += [day] if scanned.passing[scanned.series.times >= at].any() else []
    return days


@pytest.mark.parametrize("name", FAULTS)
def test_lasting_trouble_is_still_a_finding_after_weeks_of_refreshes(name):
    working_days = {day for day in range(15, 42) if day % 7 < 5}
    assert set(days_with_findings(faulty(name))) >= working_days


@pytest.mark.parametrize("name", FAULTS)
@pytest.mark.parametrize("days", [2, 9, 16])
def test_a_recovery_from_long_trouble_is_no_finding(name, days):
    assert max(days_with_findings(faulty(name, days))) in (14 + days, 15 + days)


@pytest.mark.parametrize("name", ["success rate of no kind", "latency", "traffic"])
def test_with_no_stored_baseline_an_open_incident_row_says_what_not_to_learn(name):
    row = IncidentRow("INC-001", "api", "m", "shift", FAULT, None, None, None)
    learning = LearningHistory(14 * DAY, incidents=[row])
    assert days_with_findings(faulty(name), learning, stored=False) == list(range(15, 42))


@pytest.mark.parametrize("name", ["success rate", "latency", "traffic"])
@pytest.mark.parametrize("accepted_on", [15.75, 20, 33])
def test_an_accepted_change_is_normal_from_then_on(name, accepted_on):
    series, baseline = faulty(name), None
    for day in sorted({*range(14, 42), accepted_on}):
        at = MONDAY + day * DAY
        accepted = [Exclusion("api", "m", 0, FAULT)] if day >= accepted_on else []
        learning = LearningHistory(14 * DAY, accepted=accepted)
        baseline = relearn(series, baseline, learning, at - 2 * HOUR, at).baseline
        assert not (accepted and scan(series.between(at, at + DAY), baseline).passing.any()), day


def test_the_old_level_is_no_finding_in_the_window_after_an_accept(home):
    service(home, TIMES, requests=OFFICE * np.where(TIMES >= FAULT, 2.5, 1), refreshed=FAULT - HOUR)
    report(at=FAULT + HOUR, code=1)
    run("accept", "api", "requests", "--at", iso(FAULT + HOUR), code=0)
    report(at=FAULT + HOUR, code=0)


@pytest.mark.parametrize("name", ["success rate", "latency", "traffic"])
def test_with_nothing_stored_harm_is_found_though_it_fills_most_of_the_history(name):
    assert set(days_with_findings(faulty(name), stored=False)) >= set(range(15, 29))


@pytest.mark.parametrize(
    "level",
    [0.98 ** ((TIMES - MONDAY) / DAY), np.where(abs(TIMES - FAULT) < 2 * DAY, 2, 1)],
    ids=["a slow decline", "a promotion"],
)
def test_with_nothing_stored_a_better_past_is_not_always_harm(level):
    series = series_of(1000 * WAVE * level, times=TIMES, kind="traffic", worse="low")
    assert not {*days_with_findings(series, stored=False)} & {*range(22, 32)}


@pytest.mark.parametrize("target", ["api", "api.csv"])
@pytest.mark.parametrize("days", [0.2, 2, 9, 12])
@pytest.mark.parametrize(("usual", "stuck"), [(WAVE, 0.77), (NOISE, 0.85), (WAVE, 0)])
def test_a_series_of_no_known_kind_that_is_stuck_never_settles(home, target, days, usual, stuck):
    times, at = TIMES[: 15 * 96], TIMES[15 * 96 - 1]
    jobs = 100 * np.where(times > at - days * DAY, stuck, usual[: len(times)])
    service(home, times, jobs=jobs, other=NOISE[-len(times) :], refreshed=at - days * DAY)
    run("refresh", "--at", iso(at), code=0)
    assert [found["subject"] for found in report(target, at=at)["findings"]] == ["jobs"]


def test_a_move_that_stays_needs_less_size_than_a_short_one():
    series = steady(noise=5)
    baseline = learn(series)
    baseline = replace(baseline, limits={"drift": baseline.limits["drift"]})
    moved = steady(noise=0.1, level=100 + 0.9 * baseline.limits["drift"].rise, days=1).values
    assert not passed(ending_in(series, moved[:12]), baseline)
    assert passed(ending_in(series, moved[:20]), baseline)


def test_a_job_that_runs_during_every_refresh_does_not_stop_the_learning():
    job = (TIMES > FAULT) & ((TIMES + HOUR) % DAY < 2 * HOUR)
    assert max(days_with_findings(series_of(np.where(job, 300, 100) * NOISE, times=TIMES))) < 30


def test_a_query_that_changes_its_unit_is_relearned_and_not_held(home):
    service(home, TIMES, latency=200 * WAVE, refreshed=FAULT)
    write_csv(home / "api.csv", TIMES, latency=200_000 * WAVE)
    assert "1 moved" in run("refresh", "--at", iso(FAULT + DAY), code=0).stdout
    report(at=FAULT + DAY, code=0)


def with_record(series):
    return relearn(series, None, LearningHistory(14 * DAY), series.times[-25], series.times[-1])


def test_high_sensitivity_lets_one_large_sample_pass():
    assert not passed(ending_in(steady(), [300]))
    assert passed(ending_in(steady(sensitivity="high"), [300]))
    assert not passed(ending_in(steady(sensitivity="high"), [112]))


@pytest.mark.parametrize(("tail", "passes"), [(220, False), (600, True), (40, True)])
def test_low_sensitivity_needs_a_long_term_record(tail, passes):
    for sensitivity in ("normal", "low"):
        series = steady(days=40, noise=8, sensitivity=sensitivity)
        series.values[500:510] = 500  # long before the learning window
        series = ending_in(series, tail + np.arange(6))
        assert bool(passed(series, with_record(series).baseline)) == (
            passes or sensitivity != "low"
        )


def test_at_a_fine_step_one_bad_day_does_not_hide_a_smaller_spike():
    series = steady(step_s=60, noise=5)
    series.values[5000:5003] = series.values[9000:9003] = 2000
    assert [found.rule for found in passed(ending_in(series, [240, 241]))] == ["jump"]
    assert not passed(ending_in(series, [125, 126]))


def test_the_end_of_a_surge_that_settled_in_two_steps_is_no_loss(home):
    times = MONDAY + np.arange(0, 45 * DAY, HOUR)
    days = (times - MONDAY) / DAY
    level = np.select([days < 15.4, days < 17.6, days < 20.3], [100, 600, 300], 100)
    service(home, times, requests=level * NOISE[: len(times)], refreshed=None)
    episodes = run_json("backtest", "api", "--at", iso(times[-1]))["reports"][0]["episodes"]
    assert episodes and all((each["end"] or "9") < iso(MONDAY + 24 * DAY) for each in episodes)
