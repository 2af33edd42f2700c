import pytest

from support.fleets import DAILY, NOON, TODAY, fleet, judge, runs, scored
from twogate.base.times import DAY, HOUR
from twogate.model.conditions import parse_condition
from twogate.model.rules import ChronicEntry, Threshold
from twogate.model.runs import Schedule

SLICE = '9f","total_cost_usd":0,"usage":{"input_tokens":0'


def broken(*names, error=""):
    return [run for name in names for run in runs("SFFF", name, error=error)]


def working(count):
    return [run for n in range(count) for run in runs("SSSSSSSS", f"ok-{n}")]


def groups(watched, at=NOON, **rules):
    return sorted(sorted(i.subjects) for i in judge(watched, at, **rules).incidents)


def known(subject, ceiling, error=""):
    return {
        "chronic": (ChronicEntry("Known", "fleet", subject, parse_condition(ceiling), error=error),)
    }


@pytest.mark.parametrize(
    ("down", "up", "outage"),
    [(1, 0, False), (2, 0, True), (2, 1, False), (3, 1, True), (3, 2, False), (4, 2, True)],
)
def test_an_outage_is_enough_skills_down_for_those_working(down, up, outage):
    report = judge(fleet(broken(*"abcd"[:down], error=SLICE), working(up)))
    assert [i.kind for i in report.incidents] == (["outage"] if outage else ["failing"] * down)


def test_an_outage_takes_in_failing_and_silent_skills_and_names_the_error_once():
    [outage] = judge(fleet(broken("a", "b", error=SLICE), runs("S...", "c"))).incidents
    assert (outage.subjects, outage.systemic) == (("a", "b", "c"), True)
    assert outage.cause == "model never reached"


def test_an_outage_begins_after_the_last_success_however_long_one_skill_had_failed():
    [outage] = judge(fleet(broken("a", "b"), runs("S" + "F" * 30, "c"))).incidents
    assert (outage.kind, outage.start) == ("outage", TODAY - 2 * DAY)


def test_an_outage_does_not_take_its_cause_from_a_skill_that_has_left_it():
    down = [run for name in "abc" for run in runs("S" + "F" * 7, name)]
    [outage] = judge(fleet(down, runs("SFFFFFFS", "d", error="disk full"))).incidents
    assert (len(outage.subjects), outage.cause) == (4, "no usable error")


def test_a_shared_host_or_signature_is_one_incident():
    watched = fleet(
        broken("a", error="https://api.example.com/x returned 503"),
        broken("b", error="timeout from api.example.com"),
        broken("c", "d", error="NEWS_API_KEY is not set"),
        broken("e", error="disk full"),
        working(5),
    )
    assert groups(watched) == [["a", "b"], ["c", "d"], ["e"]]


def test_a_shared_dependency_is_one_incident_with_the_needed_skill_first():
    needs = {"a": ("fetch",), "b": ("fetch",), "c": ("other",)}
    report = judge(fleet(broken("a", "b", "c", "fetch"), working(5), dependencies=needs))
    assert [i.subjects for i in report.incidents] == [("fetch", "a", "b"), ("c",)]


def test_skills_left_degraded_by_an_outage_still_belong_to_it():
    recovered = [run for name in "abc" for run in runs("SFFFFFS", name)]
    [incident] = judge(fleet(recovered)).incidents
    assert (len(incident.subjects), incident.kind, incident.aftermath) == (3, "outage", True)


def test_the_same_failures_outside_an_outage_stay_apart():
    recovered = [run for name in "abc" for run in runs("SFFFFFS", name)]
    assert groups(fleet(recovered, working(2))) == [["a"], ["b"], ["c"]]


def test_weekly_skills_that_missed_their_slot_in_an_outage_belong_to_it():
    weekly = [run for name in "xy" for run in runs("S", name, last=TODAY - 10 * DAY)]
    daily = [run for name in "abc" for run in runs("SSSS.....SS", name)]
    rows = [Schedule(n, None, "0 6 * * 5" if n in "xy" else DAILY) for n in "abcxy"]
    assert groups(fleet(weekly, daily, schedules=tuple(rows))) == [["x", "y"]]


def test_poor_output_is_no_part_of_an_outage():
    assert groups(fleet(broken(*"abc"), scored([4, 1], "d"))) == [["a", "b", "c"], ["d"]]


def test_a_chronic_skill_is_context_until_its_ceiling_and_makes_no_outage():
    watched = fleet(broken("a", "b"))
    report = judge(watched, **known("a", "consecutive_failures >= 4"))
    assert [(c.subject, c.why, c.entry) for c in report.context] == [("a", "chronic", "Known")]
    assert [(i.subjects, i.kind) for i in report.incidents] == [(("b",), "failing")]
    assert groups(watched, **known("a", "consecutive_failures >= 3")) == [["a", "b"]]


def test_an_entry_mutes_only_its_own_error():
    watched = fleet(broken("a", error="HTTP 429"))
    assert not groups(watched, **known("a", "consecutive_failures >= 9", "429"))
    assert groups(watched, **known("a", "consecutive_failures >= 9", "disk full"))


def test_an_entry_for_failures_does_not_hide_silence_or_poor_output():
    entry = known("digest", "consecutive_failures >= 9")
    assert groups(fleet(runs("S....")), **entry)
    assert groups(fleet(scored([4, 1])), **entry)
    assert not groups(fleet(runs("S....")), **known("digest", "missed_slots > 4"))


@pytest.mark.parametrize(
    "history", [runs("S...."), runs("SFFF"), scored([4, 1])], ids=["silent", "failing", "quality"]
)
def test_an_entry_for_another_kind_of_trouble_is_named_with_a_ceiling_that_works(history):
    [note] = judge(fleet(history), **known("digest", "broken_runs > 9")).notes
    assert note.startswith('"Known" does not mute digest')
    assert not groups(fleet(history), **known("digest", note.rpartition(": ")[2]))


def test_failures_that_an_entry_mutes_do_not_hide_that_the_skill_then_stopped():
    entry = known("digest", "consecutive_failures >= 9")
    [found] = judge(fleet(runs("SFFF....")), **entry).findings
    assert found.kind == "silent"


@pytest.mark.parametrize(
    ("subject", "condition", "breached"),
    [
        ("digest", "consecutive_failures >= 1", True),
        ("*", "consecutive_failures >= 2", False),
        ("digest", "consecutive_failures >= 1 for 5h", True),
        ("digest", "consecutive_failures >= 1 for 6h", False),
        ("digest", "hours_since_success > 24 for 5h", True),
        ("digest", "hours_since_success > 24 for 6h", False),
        ("digest/duration_s", "> 600", True),
        ("digest/duration_s", "> 700", False),
    ],
)
def test_a_hard_threshold_on_a_skill(subject, condition, breached):
    watched = fleet(scored([4, 4], last=TODAY - DAY, duration_s=[90, 700]), runs("F"))
    rule = Threshold("fleet", subject, parse_condition(condition))
    findings = judge(watched, NOON, thresholds=(rule,)).findings
    assert [(f.subject, f.kind) for f in findings] == [("digest", "threshold")] * breached


def test_a_finding_holds_steady_while_its_failures_mount():
    watched = fleet(runs("S" + "F" * 30, last=NOON, gap=HOUR, error=SLICE))
    seen = [judge(watched, NOON - back * HOUR).findings[0] for back in (25, 10, 0)]
    assert len({(f.kind, f.severity, f.strength, f.start, f.cause) for f in seen}) == 1


@pytest.mark.parametrize(
    ("first", "second", "together"),
    [
        ("KeyError: 'price'", "disk full", False),
        (SLICE, SLICE, False),
        ("HTTP 503 from api.example.com", "disk full", False),
        ("HTTP 503 from api.example.com", "HTTP 502", True),
    ],
)
def test_a_host_that_skills_only_name_is_their_cause_only_if_the_errors_point_to_it(
    first, second, together
):
    named = dict.fromkeys("ab", ("api.example.com",))
    both = broken("a", error=first), broken("b", error=second), working(5)
    assert len(groups(fleet(*both, dependencies=named, mentions=named))) == 2 - together


def test_what_a_slice_says_is_noted_once_for_all_who_have_it():
    [note] = judge(fleet(broken("a", "b", error=SLICE))).notes
    assert note.startswith("a, b: The run used no tokens") and "has credit" in note
