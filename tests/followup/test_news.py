import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.ledger import service_report, spike
from support.services import NOW
from twogate.base.times import DAY, HOUR
from twogate.followup.news import announce
from twogate.followup.told import NotifyState
from twogate.model.check_limits import CheckLimits
from twogate.model.report import Context, Finding, Reading, Report, SkillHealth, Unknown
from twogate.model.series import Metric


def check(hours, state, **fields):
    at = NOW + hours * HOUR
    finding = Finding("p99", "spike", "high", at, "", side="high", strength=3)
    parts = {
        "bad": {"findings": (replace(finding, **fields),)},
        "fine": {"readings": (Reading("p99", "impact", 1),)},
        "blind": {"unknown": (Unknown("p99", "no samples"),)},
        "muted": {"context": (Context("p99", "spike", "low", 0, "", why="chronic"),)},
    }
    return Report("api", at, 2 * HOUR, **parts[state])


def notices(reports, **limits):
    """What is said, by the hour at which it is. The memory goes through JSON each time."""
    memory, said = NotifyState(), {}
    for report in reports:
        memory, notice = announce(memory, report, CheckLimits(**limits))
        memory = NotifyState.from_json(json.loads(json.dumps(memory.to_json())))
        if notice:
            said[(report.at - NOW) / HOUR] = " ".join(k for k, v in vars(notice).items() if v)
    return said


def test_a_clean_day_is_silent():
    assert notices(check(hour, "fine") for hour in range(48)) == {}


def test_the_all_clear_comes_within_an_hour_of_recovery():
    reports = [check(0, "bad"), check(1, "bad"), *(check(n / 4, "fine") for n in range(5, 200))]
    assert notices(reports) == {0: "new", 1.75: "cleared"}


def test_the_all_clear_does_not_wait_for_the_finding_to_leave_the_window():
    over = {"start": NOW, "end": NOW + HOUR}
    reports = [check(0.5, "bad"), *(check(hour, "bad", **over) for hour in (1.5, 2, 2.5))]
    assert notices(reports) == {0.5: "new", 2: "cleared"}


def test_the_all_clear_counts_from_the_last_spell_and_not_the_strongest():
    over = {"start": NOW, "end": NOW + HOUR / 4, "spells": (Finding(end=NOW + HOUR),)}
    reports = [check(0, "bad"), check(1.5, "bad", **over), check(1.75, "bad", **over)]
    assert notices(reports) == {0: "new", 1.75: "cleared"}


@pytest.mark.parametrize(
    "still",
    [
        {"context": (Context("p99", "shift", "low", NOW, "", why="no-impact", side="high"),)},
        {"readings": (Reading("p99", "impact", 100, low=40, high=60),)},
    ],
)
def test_a_metric_that_is_still_outside_its_band_gets_no_all_clear(still):
    reports = [check(0, "bad"), *(replace(check(hour, "fine"), **still) for hour in range(1, 60))]
    assert notices([*reports, check(60, "fine")]) == {0: "new", 60: "cleared"}


def test_a_move_the_other_way_does_not_hold_the_all_clear_back():
    faster = {"context": (Context("p99", "shift", "low", NOW, "", why="no-impact", side="low"),)}
    assert notices([check(0, "bad"), replace(check(1, "fine"), **faster)])[1] == "cleared"


MINOR = {"severity": "medium", "strength": 1.2}
TOLD_AND_CLEARED = [check(0, "bad"), check(3, "fine")]


def test_a_serious_return_after_the_all_clear_is_told_again():
    said = notices([*TOLD_AND_CLEARED, check(8, "bad"), check(10, "fine")])
    assert said == {0: "new", 3: "cleared", 8: "new", 10: "cleared"}


def test_a_minor_repeat_within_a_day_is_neither_told_nor_cleared():
    said = notices([*TOLD_AND_CLEARED, check(8, "bad", **MINOR), check(10, "fine")])
    assert said == {0: "new", 3: "cleared"}


def test_a_fall_to_almost_nothing_is_never_a_minor_repeat():
    stopped = {"side": "low", "kind": "cliff", "measures": {"value": 5, "median": 100}, **MINOR}
    assert notices([*TOLD_AND_CLEARED, check(8, "bad", **stopped)])[8] == "new"


def test_losing_most_traffic_or_passing_a_limit_again_is_never_a_minor_repeat():
    lost = {
        "side": "low",
        "metric": Metric("", kind="traffic"),
        "measures": {"value": 40, "median": 100},
    }
    for fields in (lost, {"kind": "threshold"}, {"kind": "full"}):
        assert (
            notices(
                [check(0, "bad", **fields), check(3, "fine"), check(8, "bad", **MINOR, **fields)]
            )[8]
            == "new"
        )


def test_a_weaker_return_of_high_severity_is_told_once_it_has_lasted_an_hour():
    repeat = [check(hour, "bad", start=NOW + 8 * HOUR, strength=2) for hour in (8, 8.5, 9)]
    assert notices([*TOLD_AND_CLEARED, *repeat]) == {0: "new", 3: "cleared", 9: "new"}


def test_a_minor_repeat_that_lasts_gets_its_reminder_and_then_an_all_clear():
    repeat = [check(hour, "bad", start=NOW + 8 * HOUR, **MINOR) for hour in range(8, 30)]
    said = notices([*TOLD_AND_CLEARED, *repeat, check(31, "fine")])
    assert said == {0: "new", 3: "cleared", 24: "reminders", 31: "cleared"}


def test_a_minor_repeat_of_finely_sampled_data_is_news_after_six_hours():
    fine_step = {"measures": {"step_s": 60}, **MINOR}
    assert 5 not in notices([*TOLD_AND_CLEARED, check(5, "bad", **fine_step)])
    assert notices([*TOLD_AND_CLEARED, check(7, "bad", **fine_step)])[7] == "new"


def test_a_reopen_that_a_person_set_holds_for_serious_returns_and_for_the_all_clear():
    reports = [*TOLD_AND_CLEARED, check(8, "bad"), check(19, "fine"), check(20, "fine")]
    assert notices(reports, reopen_s=12 * HOUR) == {0: "new", 20: "cleared"}


def test_a_return_after_a_day_is_new_even_with_no_check_between():
    assert notices([check(0, "bad"), check(25, "bad")])[25] == "new"


def test_passing_a_ceiling_or_a_hard_threshold_is_worse():
    for limit in ("ceiling", "threshold"):
        assert notices([check(0, "bad"), check(0.1, "bad", measures={limit: 9})])[0.1] == "worse"


def test_reminders_come_on_days_1_3_and_7_and_then_weekly():
    reports = [check(hour, "bad", start=NOW) for hour in range(0, 22 * 24, 6)]
    assert [hour / 24 for hour in notices(reports)] == [0, 1, 3, 7, 14, 21]
    assert [hour / 24 for hour in notices(reports, daily_reminders=True)] == list(range(22))


def test_a_finding_that_was_already_over_is_announced_once_and_needs_no_all_clear():
    over = {"start": NOW - 2 * HOUR, "end": NOW - HOUR}
    assert notices([check(0, "bad", **over), check(1, "bad", **over), check(30, "fine")]) == {
        0: "new"
    }


def test_missing_data_is_neither_a_recovery_nor_a_second_opening():
    said = notices([check(0, "bad"), check(1, "blind"), check(30, "blind"), check(31, "bad")])
    assert said == {0: "new", 30: "unknown", 31: "reminders"}


def test_the_end_of_a_mute_does_not_repeat_what_was_known():
    assert notices([check(0, "bad"), check(1, "muted"), check(1.6, "bad")]) == {0: "new"}


def test_an_unknown_is_announced_once_it_has_lasted():
    assert notices(check(hour, "blind") for hour in range(20)) == {6: "unknown"}


def test_stale_baselines_are_announced_once():
    reports = (replace(check(hour, "fine"), stale_age_s=15 * DAY) for hour in range(3))
    assert notices(reports) == {0: "stale"}


def test_a_skill_clears_at_once_but_not_from_a_report_on_another_skill():
    skills = {"digest": SkillHealth("HEALTHY")}
    failing = Report("f", NOW, 1, (Finding("digest", "failing", "high", NOW, ""),), skills=skills)
    narrowed = Report("f", NOW + HOUR, 1, skills={}, only_skill="other")
    assert notices([failing, narrowed, Report("f", NOW + 2 * HOUR, 1, skills=skills)]) == {
        0: "new",
        2: "cleared",
    }


@pytest.mark.parametrize("stored", [{"told": []}, {"told": {"a": {}}}, {"news_at": "x"}])
def test_a_damaged_memory_is_refused(stored):
    with pytest.raises(ValueError, match=r"form|convert"):
        NotifyState.from_json(stored)


def test_trouble_that_was_over_when_told_and_then_returns_gets_its_all_clear():
    over = check(0, "bad", start=NOW - 2 * HOUR, end=NOW - HOUR)
    lasting = [check(2, "bad", **MINOR), check(25, "bad", start=NOW, **MINOR), check(50, "fine")]
    assert notices([over, *lasting]) == {0: "new", 25: "reminders", 50: "cleared"}
    assert notices([over, check(1, "bad"), check(3, "fine")]) == {0: "new", 1: "new", 3: "cleared"}


def test_a_hole_before_a_recovery_does_not_hide_the_next_incident():
    reports = [check(0, "bad"), check(1, "blind"), check(3, "fine"), check(30, "bad")]
    assert notices(reports)[30] == "new"


def incident_of(hours, **starts):
    """Each keyword is a subject, with its severity and the hour at which it began."""
    findings = [spike(s, NOW + hour * HOUR, level) for s, (level, hour) in starts.items()]
    return service_report(NOW + hours * HOUR, *findings, healthy=("a", "b"))


@pytest.mark.parametrize(
    ("first", "second", "told"),
    [
        ("high", ("critical", 0.25), False),
        ("medium", ("medium", 0.25), False),
        ("medium", ("high", 0.25), True),
        ("high", ("medium", 0.75), True),
    ],
)
def test_a_metric_that_joins_is_news_only_if_late_or_the_first_serious_one(first, second, told):
    said = notices([incident_of(0, a=(first, 0)), incident_of(1, a=(first, 0), b=second)])
    assert (1 in said) is told


def test_a_quiet_repeat_that_is_part_of_a_new_incident_is_cleared_with_it():
    state = NotifyState()
    both = incident_of(5, a=("medium", 5), b=("high", 5))
    for report in (incident_of(0, a=("medium", 0)), incident_of(2), both):
        state, _ = announce(state, report, CheckLimits())
    assert state.told["a"].incident == state.told["b"].incident


@given(st.lists(st.sampled_from(["bad", "fine", "fine", "blind"]), max_size=60))
def test_the_last_word_is_never_all_clear_while_a_serious_finding_stands(states):
    state, thought_over = NotifyState(), True
    for step, seen in enumerate(states):
        state, notice = announce(state, check(step / 4, seen), CheckLimits())
        if notice and notice.cleared:
            assert (seen, thought_over) == ("fine", False)
            assert "bad" not in states[max(step - 2, 0) : step]
        if notice and (notice.new or notice.cleared):
            thought_over = bool(notice.cleared)
        assert not (seen == "bad" and thought_over)
