"""What is news, as timelines: the data of some hours in, and the messages out."""

import numpy as np
import pytest

from support import run
from support.loopback import Response
from support.oncall import HIGH, MINOR, MISSING, SERIOUS, at, declared, every, history
from support.services import NOW, add_row, replace_in, service, wave
from twogate.base.times import DAY

FIRST = (0, 1, SERIOUS)
TOLD_AND_CLEARED = {0.5: "new", 3: "cleared"}


def test_a_clean_day_is_silent(oncall):
    oncall.service(p99=[])
    assert oncall.news(range(0, 48, 2)) == {}


def test_the_all_clear_comes_within_an_hour_and_before_the_finding_leaves_the_window(oncall):
    oncall.service(p99=[FIRST])
    assert oncall.news(every(15, 0.25, 4)) == {0.25: "new", 1.75: "cleared"}
    assert f"api at {at(0.25)}\nNew: p99\n" in oncall.texts[0]
    assert oncall.sent[1]["verdict"] == "findings"


def test_the_all_clear_counts_from_the_last_spell_and_not_the_strongest(oncall):
    oncall.service(p99=[(0, 0.25, SERIOUS), (0.75, 1, HIGH)])
    assert oncall.news([0.2, 1.5, 1.75]) == {0.2: "new", 1.75: "cleared"}


def test_no_all_clear_is_given_on_a_sample_outside_the_band(oncall):
    oncall.service(p99=[FIRST, (3, 3.05, MINOR)])
    assert oncall.news([0.5, 1.25, 3, 3.25]) == {0.5: "new", 3.25: "cleared"}


def test_a_move_the_other_way_does_not_hold_the_all_clear_back(oncall):
    oncall.service(toml=declared("p99", worse="high"), p99=[FIRST, (1, 9, 10)])
    assert oncall.news([0.5, 2]) == {0.5: "new", 2: "cleared"}


def test_a_serious_return_after_the_all_clear_is_told_again(oncall):
    oncall.service(p99=[FIRST, (8, 9, SERIOUS)])
    assert oncall.news([0.5, 3, 8.5, 10]) == TOLD_AND_CLEARED | {8.5: "new", 10: "cleared"}


def test_a_minor_repeat_within_a_day_is_recorded_but_neither_told_nor_cleared(oncall):
    oncall.service(p99=[FIRST, (8, 9, MINOR)])
    assert oncall.news([0.5, 3, 8.5, 10]) == TOLD_AND_CLEARED
    assert [row["id"] for row in oncall.rows] == ["INC-001", "INC-002"]


@pytest.mark.parametrize(("kind", "left"), [("other", 5), ("traffic", 40)])
def test_a_fall_to_almost_nothing_or_of_most_traffic_is_never_a_minor_repeat(oncall, kind, left):
    oncall.service(toml=declared("p99", kind=kind), p99=[(0, 1, left), (8, 9, left)])
    assert oncall.news([0.5, 3, 8.5]) == TOLD_AND_CLEARED | {8.5: "new"}


def test_a_dismissed_joint_move_that_grew_after_its_page_is_not_told_again_that_day(oncall):
    times, values = wave(swing=0, noise=0.01, end=NOW + DAY)
    hours = (times - NOW) / 3600
    values *= np.select(
        [hours < 0, hours == 0, hours < 1, hours < 5, hours < 6], [1, 2, 3, 1, 2.7], 1
    )
    service(oncall.home, times, **{f"m{n}": values for n in range(8)})
    assert oncall.news([0, 0.5, 3]) == {0: "new", 3: "cleared"}
    run("incident", "dismiss", "INC-001", code=0)
    assert oncall.news([5, 5.5]) == {}


def test_a_level_that_settled_is_not_called_back_to_normal(oncall):
    times, values = wave(end=NOW + 2 * DAY)
    service(oncall.home, times, jobs=np.where(times >= NOW, 3, 1) * values)
    assert oncall.news([0.5]) == {0.5: "new"}
    run("refresh", "--at", at(30), code=0)
    assert "cleared" in oncall.news([30, 32]).values()
    assert "All clear: jobs of api, settled at a new level" in oncall.texts[-1]


def test_passing_a_hard_threshold_again_is_never_a_minor_repeat(oncall):
    oncall.service(p99=[(0, 1, 140), (8, 9, 140)])
    add_row(oncall.home, "Hard thresholds", "| api | p99 | > 130 |")
    assert oncall.news([0.5, 3, 8.5]) == TOLD_AND_CLEARED | {8.5: "new"}


def test_a_weaker_return_of_high_severity_is_told_once_it_has_lasted_an_hour(oncall):
    oncall.service(p99=[FIRST, (8, 12, HIGH)])
    assert oncall.news([0.5, 3, 8.25, 8.5, 9]) == TOLD_AND_CLEARED | {9: "new"}


def test_a_minor_repeat_that_lasts_gets_its_reminder_and_then_an_all_clear(oncall):
    oncall.service(p99=[FIRST, (8, 30, MINOR)])
    said = oncall.news([0.5, 3, 9, 20, 25, 29, 31])
    assert said == TOLD_AND_CLEARED | {25: "reminders", 31: "cleared"}


def test_a_minor_return_after_a_day_is_new_even_with_no_check_between(oncall):
    oncall.service(p99=[FIRST, (26, 27, MINOR)])
    assert oncall.news([0.5, 26.5])[26.5] == "new"


def test_passing_a_hard_threshold_is_worse_at_once(oncall):
    oncall.service(p99=[(0, 0.3, MINOR), (0.3, 2, 180)])
    add_row(oncall.home, "Hard thresholds", "| api | p99 | > 175 |")
    assert oncall.news([0.25, 0.5]) == {0.25: "new", 0.5: "worse"}


def test_twice_as_far_out_is_worse_once_half_an_hour_has_passed(oncall):
    oncall.service(p99=[(0, 0.3, HIGH), (0.3, 5, SERIOUS)])
    assert oncall.news(every(15, 0.25, 2)) == {0.25: "new", 0.75: "worse"}


@pytest.mark.parametrize(("daily", "days"), [("no", [0, 1, 3, 7, 14]), ("yes", range(15))])
def test_reminders_come_on_days_1_3_and_7_and_then_weekly(oncall, daily, days):
    oncall.service(step=3600, hours=15 * 24, p99=[(0, 999, SERIOUS)])
    oncall.setting("daily_reminders", daily)
    said = oncall.news(range(1, 15 * 24, 24))
    told = [hour // 24 for hour, kinds in said.items() if kinds != "stale"]
    assert told == list(days)
    assert "Reminder, still open: p99" in oncall.texts[1]


def test_trouble_that_was_already_over_is_told_once_and_needs_no_all_clear(oncall):
    oncall.service(p99=[FIRST])
    assert oncall.news([2, 2.5, 30]) == {2: "new"}


def test_trouble_that_was_over_when_told_and_then_returns_gets_its_all_clear(oncall):
    oncall.service(p99=[FIRST, (2.5, 3.5, SERIOUS)])
    assert oncall.news([2, 3, 5]) == {2: "new", 3: "new", 5: "cleared"}


def test_missing_data_is_neither_a_recovery_nor_a_second_opening(oncall):
    oncall.service(p99=[(0, 40, SERIOUS), (1, 30, MISSING)])
    said = oncall.news([0.5, 1.25, 2, 2.75, 12, 29, 31, 33])
    assert said == {0.5: "new", 1.25: "unknown", 31: "reminders"}
    assert "Lost sight of open trouble: p99 (no samples since 12:55Z)" in oncall.texts[1]
    assert oncall.rows[-1]["end"] is None


def test_a_hole_before_a_recovery_does_not_hide_the_next_incident(oncall):
    oncall.service(p99=[FIRST, (1, 4, MISSING), (32, 33, MINOR)])
    assert oncall.news([0.5, 3.5, 6, 32.5])[32.5] == "new"


def test_a_mute_is_no_all_clear_and_its_end_does_not_repeat_what_was_known(oncall):
    oncall.service(p99=[(0, 9, SERIOUS)])
    assert oncall.news([0.5]) == {0.5: "new"}
    chronic = oncall.home / "references" / "known-chronic.md"
    mute = ("--match", "api / p99", "--cause", "Known.", "--ceiling", "> 2000", "--at", at(0))
    run("chronic", "add", "Slow", *mute, code=0)
    assert oncall.news([1, 3]) == {}
    assert oncall.last.exit_code == 0
    chronic.unlink()
    assert oncall.news([4]) == {}


def test_an_unknown_is_announced_once_it_has_lasted_six_hours(oncall):
    oncall.service(p99=[(0, 99, MISSING)])
    assert oncall.news(range(1, 12)) == {7: "unknown"}


def test_stale_baselines_are_announced_once_with_the_command_that_fixes_them(oncall):
    oncall.service(step=3600, hours=21 * 24, p99=[])
    assert oncall.news([480, 481, 482]) == {480: "stale"}
    assert "20 days old. Run: twogate refresh api" in oncall.texts[0]


@pytest.mark.parametrize(
    ("first", "second", "told"),
    [
        (HIGH, (0.35, 9, SERIOUS), False),
        (MINOR, (0.35, 9, MINOR), False),
        (MINOR, (0.35, 9, HIGH), True),
        (HIGH, (0.9, 9, MINOR), True),
    ],
)
def test_a_metric_that_joins_is_news_only_if_late_or_the_first_serious_one(
    oncall, first, second, told
):
    oncall.service(a=[(0, 9, first)], b=[second])
    assert (1.25 in oncall.news([0.25, 1.25])) is told


def test_of_an_incidents_recoveries_only_the_first_and_the_last_are_told(oncall):
    oncall.service(
        **{name: [(0, end, SERIOUS)] for name, end in zip("abcd", (1, 3, 5, 7), strict=True)}
    )
    assert oncall.news(every(30, 0.5, 9)) == {0.5: "new", 2.5: "cleared", 8: "cleared"}
    assert oncall.texts[1].startswith("Recovered: a of api, back to normal since 13:00Z")
    assert "Still open: b, c, d" in oncall.texts[1]
    assert oncall.texts[2].startswith("All clear")


def test_a_minor_repeat_that_is_part_of_a_new_incident_is_cleared_with_it(oncall):
    oncall.service(a=[(0, 1, MINOR), (5, 6, MINOR)], b=[(5, 6, HIGH)])
    assert oncall.news([0.5, 3, 5.5, 7]) == TOLD_AND_CLEARED | {5.5: "new", 7: "cleared"}
    assert sorted(oncall.sent[-1]["changes"]["cleared"]) == ["a", "b"]


@pytest.mark.parametrize("seed", range(3))
def test_the_last_word_is_never_all_clear_while_serious_trouble_goes_on(oncall, seed):
    values = np.random.default_rng(seed).choice([SERIOUS, 100, 100, 100, MISSING], 24)
    oncall.service(p99=[(n / 2, n / 2 + 0.5, value) for n, value in enumerate(values)])
    thought_over = True
    for n, value in enumerate(values):
        kinds = oncall.news([n / 2 + 0.45]).get(n / 2 + 0.45, "")
        if "cleared" in kinds:
            assert (value, thought_over) == (100, False)
            assert values[n - 1] != SERIOUS
        if "new" in kinds or "cleared" in kinds:
            thought_over = "cleared" in kinds
        assert not (value == SERIOUS and thought_over)
    assert oncall.sent


def test_a_skill_clears_at_once_but_not_from_a_check_of_another_skill(oncall):
    oncall.fleet(history("digest", "FFF" + "S" * 9), history("other", "S" * 12))
    assert oncall.news([3.5]) == {3.5: "new"}
    assert oncall.news([12.25], "--skill", "other") == {}
    assert oncall.news([12.5]) == {12.5: "cleared"}


def failing(skill, critical_at, back_at):
    return (
        history(skill, "FFF", critical_at - 0.3, 0.1) + history(skill, "S" * 9, back_at, 0.01)[10:]
    )


def changes(oncall, hours):
    sent = [(hour, message["changes"]) for hour in hours for message in oncall.check(hour + 0.2)]
    return [(hour, sorted(each["new"]), each["cleared"]) for hour, each in sent]


def test_an_outage_is_announced_once_and_then_its_first_and_last_recovery(oncall):
    down = [failing("a", 1, 5), failing("b", 1, 6), failing("c", 2, 7), failing("d", 3, 8)]
    oncall.fleet(*(runs[10:] for runs in down))
    assert changes(oncall, range(1, 10)) == [(1, ["a", "b"], []), (5, [], ["a"]), (8, [], ["d"])]


def test_skills_that_fail_apart_from_an_outage_are_each_news(oncall):
    oncall.fleet(history("x", "SS"), history("y", "SS"), failing("a", 1, 4), failing("b", 2, 5))
    assert [hour for hour, *_ in changes(oncall, range(1, 7))] == [1, 2, 4, 5]


def test_an_outage_between_two_checks_is_told_and_recorded_once(oncall):
    oncall.service(p99=[(1, 4, SERIOUS)])
    assert oncall.news([0, 7, 8]) == {7: "new"}
    assert [(row["start"], row["end"]) for row in oncall.rows] == [(at(1), at(4))]


def test_an_outage_between_two_checks_is_not_hidden_by_a_later_one_that_goes_on(oncall):
    oncall.service(a=[(1, 4, SERIOUS), (11, 20, MINOR)], b=[(1, 4, SERIOUS), (11, 20, MINOR)])
    assert oncall.news([0, 11.5]) == {11.5: "new"}
    assert "It also happened since the last check: 13:00Z to 16:00Z." in oncall.texts[0]
    spans = {(row["id"], row["start"], row["end"]) for row in oncall.rows}
    assert spans == {("INC-001", at(1), at(4)), ("INC-002", at(11), None)}


@pytest.mark.parametrize("broken", ["source", "channel"])
def test_an_outage_while_the_source_or_channel_was_down_is_told_afterwards(oncall, broken):
    oncall.service(p99=[(1, 2, SERIOUS)])
    oncall.check(0)
    data, handler = oncall.home / "api.csv", oncall.chat.handler
    if broken == "source":
        data.rename("away.csv")
    else:
        oncall.chat.handler = lambda _: Response(400)
    oncall.news([1.5, 3, 5])
    oncall.chat.handler = handler
    if broken == "source":
        (oncall.home / "away.csv").rename(data)
    assert oncall.news([5.5, 6]) == {5.5: "new"}


def test_a_level_that_only_lasts_is_never_worse(oncall):
    times, values = wave(end=NOW + 12 * 3600, level=1, swing=0, noise=0, step=60)
    service(oncall.home, times, toml=declared("up", kind="availability"), up=values * (times < NOW))
    assert oncall.news([*every(5, 0.1, 1.5), 5, 11]) == {0.1: "new"}


@pytest.mark.parametrize("reopen", ["24h", "1439m", "3d"])
def test_reopen_does_not_move_the_all_clear_or_hide_a_serious_return(oncall, reopen):
    oncall.service(p99=[FIRST, (8, 9, SERIOUS)])
    oncall.setting("reopen", reopen)
    assert oncall.news([0.5, 1.5, 1.75, 8.5]) == {0.5: "new", 1.75: "cleared", 8.5: "new"}


def test_all_clear_sets_the_wait_and_a_return_within_it_is_the_same_incident(oncall):
    oncall.service(p99=[FIRST, (8, 9, SERIOUS)])
    oncall.setting("all_clear", "12h")
    assert oncall.news([0.5, 3, 8.5, 20, 21]) == {0.5: "new", 21: "cleared"}
    assert [(row["start"], row["end"]) for row in oncall.rows] == [(at(0), at(9))]


def test_live_samples_get_a_quick_all_clear_until_the_trouble_has_come_back(oncall):
    oncall.service(step=30, hours=3, p99=[(0, 0.1, SERIOUS), (0.5, 0.6, SERIOUS)])
    said = oncall.news([0.05, 0.15, 0.2, 0.55, 0.75, 1.2, 1.3])
    assert said == {0.05: "new", 0.2: "cleared", 0.55: "new", 1.3: "cleared"}
    assert [row["id"] for row in oncall.rows] == ["INC-001", "INC-002"]


@pytest.mark.parametrize("ahead", [40, 24 * 400], ids=["with samples", "beyond them"])
def test_what_was_remembered_under_a_wrong_clock_silences_nothing(oncall, ahead):
    oncall.service(p99=[(2, 3, MINOR), (39, 45, SERIOUS)], dark=[(1, 20, MISSING)])
    oncall.news([0, ahead, ahead + 0.1])
    assert oncall.news([2.5, 4, 9]) == {2.5: "new", 4: "cleared", 9: "unknown"}
    assert (at(2), at(3)) in [(row["start"], row["end"]) for row in oncall.rows]
    assert all(row["issue"] for row in oncall.rows)


def test_a_metric_that_is_removed_in_trouble_gets_a_last_word_and_no_all_clear(oncall):
    oncall.service(p99=[(0, 9, SERIOUS)], cpu=[])
    oncall.check(0.5)
    replace_in(oncall.home / "healthchecks" / "api.md", declared("p99"), "")
    assert oncall.news([1, 2]) == {1: "dropped"}
    assert oncall.texts[1].startswith("No longer watched: p99")


def test_only_a_success_ends_a_failure(oncall):
    oncall.fleet(history("digest", "FFF"), history("digest", "S" * 9, 60 * 24)[10:])
    said = oncall.news([4, 20 * 24, 59 * 24, 60 * 24 + 8.5])
    assert [hour for hour, kinds in said.items() if "cleared" in kinds] == [60 * 24 + 8.5]


def test_what_becomes_a_finding_long_after_the_page_is_not_swallowed_by_it(oncall):
    oncall.service(a=[(0, 9, SERIOUS)], b=[(0, 9, 140)])
    add_row(oncall.home, "Hard thresholds", "| api | b | > 130 for 2h |")
    assert oncall.news([0.25, 1, 1.75, 2.5]) == {0.25: "new", 2.5: "new"}
    assert oncall.sent[1]["changes"]["new"] == ["b"]
