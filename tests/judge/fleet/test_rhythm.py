"""Jobs as they really run: with no schedule, slowly, retried, cancelled, or by another clock."""

from dataclasses import replace

import numpy as np
import pytest

from support.fleets import NOON, TODAY, detailed, fleet, judge, runs
from twogate.base.times import DAY, HOUR, MINUTE, WEEK, weekday
from twogate.model.runs import Counters, Fleet, Run, Schedule
from twogate.model.series import Missing
from twogate.model.skill_limits import SkillLimits

WEEKLY = "0 6 * * 1"
SLOT = TODAY - 5 * MINUTE


def at_times(times, **more):
    """`digest` has no schedule, and `other` keeps the log alive."""
    history = [Run("digest", float(time), "success") for time in sorted(times)]
    return fleet(history, runs("S" * 40, "other", NOON + 20 * DAY), schedules=(), **more)


def status(watched, at=NOON):
    return judge(watched, at).skills["digest"].status


@pytest.mark.parametrize(
    ("gap", "stopped"),
    [(5 * MINUTE, DAY), (HOUR, 6 * DAY), (HOUR, 20 * DAY), (DAY, 3 * DAY), (WEEK, 9 * DAY)],
)
def test_a_regular_job_that_stops_is_silent(gap, stopped):
    jitter = np.random.default_rng(0).uniform(0, min(gap / 6, HOUR), 200)
    watched = at_times(NOON - stopped - np.arange(200) * gap - jitter)
    [found] = judge(watched).findings
    assert (found.subject, found.kind) == ("digest", "silent")
    assert "no schedule, but used to run about every" in found.evidence
    assert status(watched, NOON - stopped + gap) == "HEALTHY"


@pytest.mark.parametrize("hours", [[6], [8, 14], range(9, 18)])
def test_nights_and_weekends_are_part_of_a_rhythm(hours):
    days = [day for n in range(1, 29) if weekday(day := NOON - 12 * HOUR - n * DAY) < 5]
    watched = at_times([day + hour * HOUR for day in days for hour in hours])
    checks = np.arange(NOON - 19 * DAY, NOON - 6 * HOUR, 5 * HOUR).tolist()
    assert {status(watched, at) for at in checks} == {"HEALTHY"}
    assert status(watched, NOON + 3 * DAY) == "SILENT"


def test_one_past_outage_does_not_excuse_the_next():
    times = [NOON - 2 * DAY - n * HOUR for n in range(500) if not 100 < n < 220]
    assert status(at_times(times)) == "SILENT"


def test_a_skill_that_people_call_when_they_like_is_not_silent():
    for seed in range(100):
        rng = np.random.default_rng(seed)
        times = NOON - 10 * DAY - rng.uniform(0, 30 * DAY, rng.integers(3, 80))
        assert status(at_times(times)) == "HEALTHY"


def test_nor_is_one_that_is_said_to_be_on_demand():
    times = NOON - 6 * DAY - np.arange(50) * HOUR
    assert status(at_times(times, on_demand=True)) == "HEALTHY"
    manual = replace(at_times(times), schedules=(Schedule("digest", None, "manual"),))
    assert status(manual) == "HEALTHY"


@pytest.mark.parametrize("before", ["", "S", "SF"])
@pytest.mark.parametrize("gap", [HOUR, DAY])
def test_runs_that_are_all_cancelled_are_a_finding(before, gap):
    [found] = judge(fleet(runs(before + "C" * 120, gap=gap), schedule="")).findings
    assert "120 runs in a row cancelled" in found.evidence


def test_a_few_quick_cancellations_are_not():
    watched = fleet(runs("S" + "C" * 6, last=NOON, gap=MINUTE), schedule="")
    assert (judge(watched).verdict, status(watched)) == ("healthy", "WARNING")


@pytest.mark.parametrize("delay", [MINUTE, 5 * HOUR])
def test_a_failure_that_its_own_retry_put_right_does_not_count(delay):
    firsts = detailed(pattern="SSSSSFSFSFS", run_id=[str(n) for n in range(11)])
    retries = [
        replace(r, ts=r.ts + delay, status="success", attempt=2)
        for r in firsts
        if r.status == "failed"
    ]
    health = judge(fleet(firsts, retries)).skills["digest"]
    assert (health.status, health.measures["success_rate"]) == ("HEALTHY", 1)
    assert status(fleet(firsts, [replace(run, run_id="other") for run in retries])) == "FLAPPING"


@pytest.mark.parametrize("schedule", ["0 6 * * *", ""])
def test_a_burst_of_failures_at_set_up_is_over_once_it_is_over(schedule):
    set_up = runs("FSFSFSFS", last=TODAY - 3 * DAY, gap=2.5 * MINUTE)
    watched = fleet(set_up, runs("SSS"), schedule=schedule)
    assert status(watched, TODAY - 3 * DAY + MINUTE) in ("DEGRADED", "FLAPPING")
    assert status(watched) == "HEALTHY"


@pytest.mark.parametrize("duration_s", [30 * HOUR, None])
def test_a_slot_allows_for_how_long_the_job_takes(duration_s):
    ended = SLOT - WEEK + 30 * HOUR
    watched = fleet(detailed(ended, WEEK, "SSSS", duration_s=duration_s), schedule=WEEKLY)
    assert status(watched, SLOT + 26 * HOUR) == status(watched, SLOT + 35 * HOUR) == "HEALTHY"
    assert status(watched, SLOT + 2 * DAY) == "SILENT"


def test_a_run_stamped_just_before_its_slot_belongs_to_it():
    watched = fleet(runs("SSS", last=SLOT - 40, gap=WEEK), schedule=WEEKLY)
    assert status(watched, SLOT + 3 * DAY) == "HEALTHY"
    assert status(watched, SLOT + 9 * DAY) == "SILENT"


@pytest.mark.parametrize(
    "counters",
    [
        Counters(success_rate=0.3),
        Counters(last_success=TODAY, success_rate=0.3),
        Counters(last_success=TODAY, total_runs=10, total_successes=3),
        Counters(last_success=TODAY, last_score=1),
    ],
)
def test_a_snapshot_with_only_a_low_rate_or_score_is_a_finding(counters):
    watched = Fleet((), (Schedule("digest", None, "0 6 * * *"),), {"digest": counters}, False)
    assert status(watched) == "DEGRADED"


def test_a_job_whose_runs_are_all_cancelled_is_not_said_to_have_stopped_starting():
    [found] = judge(fleet(runs("S" * 100 + "C" * 120, gap=HOUR), schedule="")).findings
    assert (found.cause, found.action) == ("its runs are cancelled", "INVESTIGATE")


def test_a_skill_whose_latest_runs_could_not_be_read_is_not_called_healthy():
    report = judge(fleet(runs("SSS"), missing=(Missing("digest", "dated in the future"),)))
    assert (report.verdict, report.skills["digest"].status) == ("unknown", "NO DATA")


@pytest.mark.parametrize(("gap", "count"), [(5 * MINUTE, 100), (DAY, 4), (WEEK, 6)])
def test_a_short_but_even_series_of_runs_that_ends_is_a_warning(gap, count):
    last = NOON - 20 * DAY
    watched = at_times(last - np.arange(count) * gap)
    assert status(watched, last + 1.5 * gap) == "HEALTHY"
    report = judge(watched)
    assert (report.skills["digest"].status, report.findings) == ("WARNING", ())
    assert "may have stopped" in report.skills["digest"].evidence


def test_a_stopped_job_with_no_schedule_is_not_said_to_have_slots():
    days = [day for n in range(8, 40) if weekday(day := NOON - n * DAY) < 5]
    [found] = judge(at_times(days)).findings
    assert found.evidence.endswith("about every 24 h, with pauses of up to 3 days")
    assert "slot" not in found.evidence
    assert found.cause == "nothing starts it any more"


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [("S..S..S", "WARNING"), ("SSS.......SSS", "HEALTHY"), ("SS.SS.SS", "HEALTHY")],
)
def test_a_job_that_keeps_skipping_most_slots_is_a_warning(pattern, expected):
    assert status(fleet(runs(pattern))) == expected


@pytest.mark.parametrize("stated", [True, False])
@pytest.mark.parametrize(
    ("schedule", "gap", "silent_after"),
    [("*/5 * * * *", 5 * MINUTE, HOUR), ("0 * * * *", HOUR, 3 * HOUR)],
)
def test_a_punctual_job_is_silent_in_proportion_to_its_schedule(
    stated, schedule, gap, silent_after
):
    watched = fleet(runs("S" * 200, last=NOON + 9, gap=gap), schedule=schedule * stated)
    assert status(watched, NOON + gap + 15 * MINUTE) == "HEALTHY"
    assert status(watched, NOON + gap + silent_after - MINUTE) == "WARNING"
    assert status(watched, NOON + gap + silent_after + MINUTE) == "SILENT"


@pytest.mark.parametrize(("pauses", "expected"), [(1, "SILENT"), (2, "HEALTHY")])
def test_a_job_that_has_paused_twice_is_given_longer(pauses, expected):
    pattern = ("S" * 100 + "." * 30) * pauses + "S" * 500
    watched = fleet(runs(pattern, last=NOON, gap=5 * MINUTE), schedule="*/5 * * * *")
    assert status(watched, NOON + 2 * HOUR) == expected
    assert status(watched, NOON + 13 * HOUR) == "SILENT"


def test_a_wait_that_a_person_has_set_is_not_shortened():
    watched = fleet(runs("S" * 200, last=NOON, gap=5 * MINUTE), schedule="*/5 * * * *")
    assert not judge(
        watched, NOON + 5 * HOUR, skills=SkillLimits(silent_hourly_s=6 * HOUR)
    ).findings
