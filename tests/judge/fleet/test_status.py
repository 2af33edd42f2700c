from dataclasses import replace
from itertools import groupby
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.fleets import DAILY, NOON, TODAY, fleet, judge, runs, scored
from twogate.base.times import DAY, HOUR, MINUTE, WEEK
from twogate.model.runs import Counters, Fleet, Run, Schedule, Totals
from twogate.model.series import Missing
from twogate.model.skill_limits import MEASURES, SkillLimits

SLOT = TODAY - 5 * MINUTE
WEEKLY, HOURLY = "0 6 * * 1", "0 * * * *"


def status(watched, at=NOON, **limits):
    return judge(watched, at, skills=SkillLimits(**limits)).skills["digest"].status


def snapshot(schedule=DAILY, **counters):
    schedules = (Schedule("digest", None, schedule),)
    return Fleet((), schedules, {"digest": Counters(**counters)}, full_history=False)


@pytest.mark.parametrize(
    ("pattern", "expected"), [("F", "WARNING"), ("FF", "WARNING"), ("FFF", "CRITICAL")]
)
def test_three_failures_in_a_row_are_critical(pattern, expected):
    watched = fleet(runs("SSSS."), runs(pattern, last=NOON, gap=HOUR))
    assert status(watched) == expected
    assert judge(watched).verdict == ("findings" if expected == "CRITICAL" else "healthy")


def test_a_failure_is_critical_once_it_has_stood_for_a_day():
    watched = fleet(runs("SSSF"))
    assert status(watched, TODAY + DAY - 1) == "WARNING"
    assert status(watched, TODAY + DAY) == "CRITICAL"


def test_a_failure_is_critical_once_there_is_no_success_for_three_days():
    watched = fleet(runs("SF", gap=2.5 * DAY))
    assert status(watched, TODAY + DAY / 2 - 1) == "WARNING"
    assert status(watched, TODAY + DAY / 2) == "CRITICAL"


@pytest.mark.parametrize(
    ("schedule", "gap", "silent_after"),
    [
        (DAILY, DAY, DAY + 3 * HOUR),
        (WEEKLY, WEEK, DAY),
        (HOURLY, HOUR, 12 * HOUR),
        ("0 */6 * * *", 6 * HOUR, DAY),
    ],
)
def test_silence_takes_enough_missed_slots_and_enough_time(schedule, gap, silent_after):
    watched = fleet(runs("SS.", gap=gap), schedule=schedule)
    assert status(watched, SLOT + 3 * HOUR - 1) == "HEALTHY"
    assert status(watched, SLOT + 3 * HOUR) == status(watched, SLOT + silent_after - 1) == "WARNING"
    [found] = judge(watched, SLOT + silent_after).findings
    assert (found.kind, found.start, found.action) == ("silent", SLOT, "DISPATCH-SKILL")


def test_silence_counts_from_enabling_and_a_repeated_row_does_not_restart_it():
    def enabled(*times):
        rows = (
            Schedule("digest", None, DAILY, False),
            *(Schedule("digest", t, DAILY) for t in times),
        )
        return fleet(runs("S" + "." * 20), schedules=rows)

    assert status(enabled(NOON - HOUR)) == "HEALTHY"
    assert status(enabled(NOON - 3 * DAY, NOON - HOUR)) == "SILENT"


def test_neither_a_dispatch_nor_a_cancelled_run_is_an_outcome():
    assert status(snapshot(last_success=TODAY - 3 * DAY, last_dispatch=NOON - 60)) == "SILENT"
    assert "2 runs cancelled" in judge(fleet(runs("SCC"))).findings[0].evidence


def test_a_dispatch_is_a_warning_after_45_minutes():
    watched = snapshot(last_success=TODAY, last_dispatch=NOON)
    assert status(watched, NOON + 45 * MINUTE) == "HEALTHY"
    assert status(watched, NOON + 46 * MINUTE) == "WARNING"


def test_a_skill_that_is_warming_up_changes_the_verdict_only_when_it_is_alone():
    new = Schedule("new", NOON - HOUR, DAILY)
    assert judge(Fleet(schedules=(new,))).verdict == judge(Fleet()).verdict == "unknown"
    report = judge(fleet(runs("SS"), schedules=(new,)))
    assert (report.verdict, report.skills["new"].status) == ("healthy", "NO DATA")


def test_a_disabled_skill_is_not_judged():
    rows = (Schedule("digest", None, DAILY, enabled=False),)
    assert list(judge(fleet(runs("FFFF"), runs("S", "other"), schedules=rows)).skills) == ["other"]


@pytest.mark.parametrize(
    ("failures", "expected"), [(2, "HEALTHY"), (3, "WARNING"), (4, "WARNING"), (5, "DEGRADED")]
)
def test_the_rate_of_the_last_ten_runs(failures, expected):
    assert status(fleet(runs("S" * 20 + "F" * failures + "SS"))) == expected


def test_a_low_rate_needs_five_runs_to_be_a_finding():
    assert status(fleet(runs("FFFS"))) == "WARNING"
    assert status(fleet(runs("FFFFS"))) == "DEGRADED"


@pytest.mark.parametrize(
    ("setback", "needed"), [("F" * 40, 3), ("FFFFFSSSSFFFFSSSSFFFFFFFF", 11), ("FS" * 9 + "F", 5)]
)
def test_a_low_rate_lasts_until_the_successes_outdo_any_streak_within_it(setback, needed):
    def after(successes):
        return status(fleet(runs("S" * 30 + setback + "S" * successes)))

    assert {after(count) for count in range(1, needed)} == {"DEGRADED"}
    assert after(needed) == "HEALTHY"


@pytest.mark.parametrize("seed", range(3))
def test_a_job_that_fails_half_of_its_runs_is_never_cleared(seed):
    pattern = "S" * 2000 + "".join(Random(seed).choices("SF", k=600))
    watched = fleet(runs(pattern, last=NOON, gap=10 * MINUTE), schedule="*/10 * * * *")
    assert all(judge(watched, NOON - hours * HOUR).findings for hours in range(90))


def test_a_job_near_the_line_of_flapping_crosses_it_only_a_few_times_a_month():
    pattern = "".join(Random(1).choices("SF", (9, 1), k=720))
    watched = fleet(runs(pattern, last=NOON, gap=HOUR), schedule=HOURLY)
    spells = [name for name, _ in groupby(status(watched, NOON - n * HOUR) for n in range(720))]
    assert 1 <= spells.count("FLAPPING") <= 3


def test_three_runs_in_a_row_that_end_on_a_failed_step_are_a_finding_with_its_error():
    history = runs("S" * 20 + "PPP")
    history[-1] = replace(history[-1], error="NEWS_API_KEY is not set")
    [found] = judge(fleet(history)).findings
    assert (found.kind, found.category) == ("failing", "missing-secret")


def test_a_cause_is_kept_for_as_long_as_its_streak():
    known = runs("F" * 30, last=TODAY - 400 * HOUR, gap=HOUR, error="disk full")
    sliced = runs("F" * 400, gap=HOUR, error='":{"spawned":0,"requested":{"background":0')
    assert judge(fleet(known, sliced)).findings[0].cause == "disk full"
    earlier = runs("FS", last=TODAY - 400 * HOUR, error="disk full")
    assert judge(fleet(earlier, sliced)).findings[0].cause == "no usable error"


@pytest.mark.parametrize("gap", [HOUR, 6 * HOUR])
def test_a_burst_of_retries_is_over_once_the_skill_has_recovered(gap):
    burst = runs("F" * 20, last=TODAY - 8 * DAY, gap=gap)
    watched = fleet(burst, runs("S" * 8), schedule="0 6 * * 1")
    assert status(watched) == "HEALTHY"
    assert status(watched, lifetime_rates=True) == "DEGRADED"


def test_partial_runs_count_as_half():
    assert status(fleet(runs("SSSSP"))) == "WARNING"
    assert status(fleet(runs("PPPPP"))) == "DEGRADED"


def test_flapping_is_three_changes_in_a_fifth_of_the_weeks_runs():
    assert status(fleet(runs("S" * 11 + "FSS"))) == "HEALTHY"
    assert status(fleet(runs("S" * 11 + "FSF"))) == "FLAPPING"
    assert status(fleet(runs("S" * 16 + "FSFS", gap=5 * HOUR))) == "FLAPPING"
    assert status(fleet(runs("S" * 17 + "FSFS", gap=5 * HOUR))) == "HEALTHY"


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([2, 2, 3], "DEGRADED"),
        ([1, 3], "WARNING"),
        ([2, 2, 3, 3], "WARNING"),
        ([3, 3, 3], "HEALTHY"),
    ],
)
def test_the_mean_score(scores, expected):
    assert status(fleet(scored(scores))) == expected


def test_one_failure_of_an_unscheduled_skill_is_only_a_warning():
    assert status(fleet(runs("SF....."), schedule="")) == "WARNING"
    assert status(fleet(runs("SFF...."), schedule="")) == "CRITICAL"


@pytest.mark.parametrize(("on_demand", "expected"), [(False, "CRITICAL"), (True, "WARNING")])
def test_time_does_not_end_a_failure(on_demand, expected):
    old = runs("SFFF" + "." * 60)
    assert status(fleet(old, schedule="", on_demand=on_demand)) == expected
    assert status(fleet(old, runs("SSSSS"), schedule="", on_demand=on_demand)) == "HEALTHY"


def test_a_log_in_which_nothing_has_run_for_a_week_is_unknown():
    [unknown] = judge(fleet(runs("SSS" + "." * 7), schedule="")).unknown
    assert "no skill has run in the last 7d" in unknown.why


@pytest.mark.parametrize(
    ("before", "hours_ago", "expected"),
    [("", 1, "WARNING"), ("S", 1, "CRITICAL"), ("S", 99, "WARNING")],
)
def test_an_unknown_skill_is_a_finding_only_if_it_was_there_and_is_still_asked_for(
    before, hours_ago, expected
):
    asked = runs(before + "FFF", last=NOON - hours_ago * HOUR, error="Unknown skill: digest")
    assert status(fleet(asked, schedule="", on_demand=True)) == expected
    assert status(fleet(asked, schedule="")) == "CRITICAL"


def test_a_skill_whose_only_run_was_interrupted_did_run():
    stopped = Run("digest", TODAY, "cancelled", interrupted=True)
    report = judge(fleet([stopped], schedule="", on_demand=True))
    assert (report.verdict, report.skills["digest"].status) == ("healthy", "WARNING")
    assert "interrupted" in report.context[0].evidence


def test_lifetime_counters_count_for_a_week_after_the_last_failure():
    watched = snapshot(
        last_success=TODAY, last_failed=NOON - WEEK, total_runs=58, total_successes=29
    )
    assert status(watched, NOON - 1) == "DEGRADED"
    assert status(watched) == "HEALTHY"
    assert status(watched, lifetime_rates=True) == "DEGRADED"


def test_a_log_of_our_own_or_saved_totals_outrank_lifetime_counters():
    watched = snapshot(
        last_success=TODAY, last_failed=TODAY - DAY, total_runs=99, total_successes=20
    )
    assert status(watched) == "DEGRADED"
    assert status(replace(watched, runs=tuple(runs("SSSSSSSSFS")))) == "HEALTHY"
    assert (
        status(replace(watched, totals={"digest": Totals(NOON - WEEK, NOON, 6, 1, 0)})) == "HEALTHY"
    )


def test_a_snapshot_with_no_counters_shows_that_no_slot_has_succeeded_since():
    assert status(snapshot(last_success=TODAY - DAY, last_failed=TODAY)) == "WARNING"
    assert status(snapshot(last_success=TODAY - 2 * DAY, last_failed=TODAY)) == "CRITICAL"


def test_a_snapshot_from_a_later_time_is_unknown():
    report = judge(snapshot(last_success=NOON + DAY, last_failed=NOON - 9 * DAY))
    assert (report.verdict, report.skills["digest"].status) == ("unknown", "NO DATA")


def test_a_merged_repair_restarts_the_failure_count():
    repaired = {"restarts": {"digest": TODAY - HOUR}}
    assert status(fleet(runs("SFFFFF"), **repaired)) == "WARNING"
    assert status(fleet(runs("SFFFFF"), **repaired), TODAY - 2 * HOUR) == "CRITICAL"
    counted = snapshot(last_failed=TODAY, consecutive_failures=9, total_runs=9, total_successes=0)
    assert status(replace(counted, **repaired)) == "WARNING"


def test_what_the_source_lacks_is_unknown_and_hides_no_finding():
    gaps = (Missing("quiet", "unreadable"),)
    report = judge(fleet(runs("FFF"), runs("S....", "quiet"), missing=gaps))
    assert [found.subject for found in report.findings] == ["digest"]
    assert [gap.subject for gap in report.unknown] == ["quiet"]


def test_a_schedule_that_cannot_run_is_unknown():
    assert "cannot run" in judge(fleet(runs("SS"), schedule="often")).unknown[0].why


def test_skills_come_worst_first():
    watched = fleet(
        runs("S", "fine"),
        runs("SFFFF", "many", gap=HOUR),
        runs("S......FFF", "long"),
        runs("S....", "quiet"),
    )
    assert list(judge(watched).skills) == ["long", "many", "quiet", "fine"]


def test_every_measure_can_be_named():
    details = {"duration_s": 1, "input_tokens": 1, "output_tokens": 1, "score": 4}
    details |= {"cached_tokens": 1, "cost_usd": 1, "tool_calls": 1, "tool_errors": 0}
    details |= {"error": "HTTP 401", "run_again": True}
    watched = fleet([replace(run, **details) for run in runs("SSSSSC")])
    assert set(judge(watched).skills["digest"].measures) == set(MEASURES)


@given(st.lists(st.text("SFPC.", max_size=20), min_size=1, max_size=4), st.integers(0, 300))
def test_later_runs_change_nothing_and_each_finding_is_in_one_incident(patterns, hours_back):
    at = NOON - hours_back * HOUR
    whole = fleet(*(runs(pattern, f"s{n}") for n, pattern in enumerate(patterns)))
    cut = replace(whole, runs=tuple(run for run in whole.runs if run.ts <= at))
    report = judge(whole, at)
    assert report == judge(cut, at)
    in_incidents = sorted(s for incident in report.incidents for s in incident.subjects)
    assert in_incidents == sorted({found.subject for found in report.findings})


def test_a_run_that_died_after_the_snapshot_adds_to_its_count():
    watched = snapshot(last_success=TODAY - DAY, last_failed=TODAY, consecutive_failures=2)
    assert status(watched) == "WARNING"
    assert status(replace(watched, runs=(Run("digest", NOON, "failed"),))) == "CRITICAL"
